//! The keys of `hold_watch`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Aim, FaultSpec};
use crate::scenario::{Topology, is_default, rule::Checked};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldWatch {
    pub program: String,
    /// By default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource: Option<String>,
    /// The events never come, and the program must list again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expire: bool,
}

impl HoldWatch {
    pub fn aim(&self) -> Aim {
        Aim::of(&self.program, self.resource.as_ref())
    }
}

impl FaultSpec for HoldWatch {
    fn check(&self, topology: &Topology) -> Checked {
        self.aim().check(topology)
    }

    fn aim(&self) -> Option<Aim> {
        Some(Self::aim(self))
    }
}
