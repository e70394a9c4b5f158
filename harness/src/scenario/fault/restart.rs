//! The keys of `restart`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec, ProcessSelector};
use crate::scenario::{
    Nodes, Time, Tool, Topology, Version, is_default,
    rule::{Checked, require},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    pub node: Nodes,
    #[serde(default)]
    pub process: ProcessSelector,
    #[serde(default, skip_serializing_if = "is_default")]
    pub binary: Option<PathBuf>,
    /// One of those in the tools folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<Version>,
    /// Added to the command line. A flag given here replaces the one that it had.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// From SIGTERM until SIGKILL; by default a kubelet's.
    #[serde(default = "Restart::grace")]
    pub grace: Time,
}

impl Restart {
    pub const fn grace() -> Time {
        Time::secs(30)
    }

    pub fn changes(&self) -> bool {
        self.binary.is_some() || self.version.is_some() || !self.args.is_empty()
    }

    /// The program of which it names another `binary` or `version`.
    pub fn upgraded(&self) -> Option<Tool> {
        self.process.tool().filter(|_| self.binary.is_some() || self.version.is_some())
    }
}

impl FaultSpec for Restart {
    const IS_PROCEDURE: bool = true;

    fn lasts(&self) -> bool {
        false
    }

    fn check(&self, topology: &Topology) -> Checked {
        let is_worker = matches!(self.process, ProcessSelector::Worker | ProcessSelector::Master);
        require(
            !is_worker,
            "process",
            "a load balancer restarts as a whole\nleave `process` out, or use `reload`",
        )?;
        self.process.check(&self.node, topology)?;
        require(
            self.binary.is_none() || self.version.is_none(),
            "version",
            "give `binary` or `version`, not both",
        )?;
        require(
            !self.changes() || self.process.tool().is_some(),
            "process",
            "`binary`, `version` and `args` change one program of the control plane\n\
             give `process`: etcd, apiserver, controller_manager or scheduler",
        )
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        let victim = dice.victim_for(dice.process)?;
        Some(Drawn::new(json!({"node": victim, "process": dice.process, "grace": "5s"}), [victim]))
    }
}
