//! The keys of `kill`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec, ProcessSelector};
use crate::scenario::{
    Group, Nodes, Time, Topology, is_default,
    rule::{Checked, require},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kill {
    pub node: Nodes,
    #[serde(default)]
    pub process: ProcessSelector,
    #[serde(default)]
    pub signal: Signal,
    /// SIGKILL follows after this long.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace: Option<Time>,
    /// A replica loses its `CHAOS_DATA`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wipe: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Signal {
    #[default]
    #[serde(alias = "SIGKILL")]
    Kill,
    #[serde(alias = "SIGTERM")]
    Term,
    #[serde(alias = "SIGINT")]
    Int,
    #[serde(alias = "SIGQUIT")]
    Quit,
    #[serde(alias = "SIGABRT")]
    Abrt,
    #[serde(alias = "SIGSEGV")]
    Segv,
    #[serde(alias = "SIGUSR1")]
    Usr1,
}

impl FaultSpec for Kill {
    fn check(&self, topology: &Topology) -> Checked {
        let message = "`grace` is the time until SIGKILL, and that is the signal already\nadd `signal: TERM`";
        require(self.grace.is_none() || self.signal != Signal::Kill, "grace", message)?;
        self.process.check(&self.node, topology).and(check_wipe(self.wipe, &self.node, topology))
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        let victim = dice.victim_for(dice.process)?;
        let signal = if dice.heads { Signal::Kill } else { Signal::Term };
        Some(Drawn::new(json!({"node": victim, "process": dice.process, "signal": signal}), [victim]))
    }
}

pub(super) fn check_wipe(wipe: bool, selectors: &Nodes, topology: &Topology) -> Checked {
    let mut nodes =
        selectors.iter().flat_map(|&selector| topology.candidates(selector, Group::ControlPlanes));
    let fits = !wipe || nodes.all(|node| topology.replica_of(node).is_some());
    require(fits, "wipe", "`wipe` empties a replica's `CHAOS_DATA`, which only `programs` have")
}
