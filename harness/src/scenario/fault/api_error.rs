//! The keys of `api_error`.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Aim, FaultSpec};
use crate::scenario::{
    Percent, Topology, is_default,
    rule::{Checked, require},
};

/// What any request may meet: a token or a role that is gone, a full queue, and a server in trouble.
const FOR_ANY: [u16; 7] = [401, 403, 429, 500, 502, 503, 504];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiError {
    pub program: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verb: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource: Option<String>,
    /// With `false`, `pods` does not take in `pods/status`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subresources: Option<bool>,
    /// Of the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(default = "internal_error")]
    pub status: u16,
    /// The write takes effect all the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied: bool,
    /// Of those requests; by default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub share: Option<Percent>,
    /// The fault is over once so many have failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub count: Option<NonZeroU32>,
}

fn internal_error() -> u16 {
    500
}

impl ApiError {
    pub fn aim(&self) -> Aim {
        Aim {
            verb: self.verb.clone(),
            name: self.name.clone(),
            is_exact: self.subresources == Some(false),
            ..Aim::of(&self.program, self.resource.as_ref())
        }
    }
}

impl FaultSpec for ApiError {
    fn check(&self, topology: &Topology) -> Checked {
        let aim = self.aim();
        let status = self.status;
        aim.check(topology)?;
        require((400..600).contains(&status), "status", "an error's status is from 400 to 599")?;
        // A webhook may refuse a write with any status.
        let message = format!(
            "a real cluster gives {status} only to a write, or when it is true\n\
             name a `verb` that writes, or use 401, 403, 429, 500, 502, 503 or 504"
        );
        require(FOR_ANY.contains(&status) || aim.is_of_writes(), "status", message)?;
        let message = format!("a write that gets {status} has not taken effect\nuse a 5xx, such as 504");
        require(!self.applied || status >= 500, "applied", message)?;
        require(!self.applied || !aim.is_of_reads(), "applied", "only a write takes effect")?;
        require(self.share != Some(Percent(0)), "share", "with a share of 0 no request would fail")
    }

    fn aim(&self) -> Option<Aim> {
        Some(Self::aim(self))
    }
}
