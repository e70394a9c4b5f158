//! The keys of `freeze`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec, ProcessSelector};
use crate::scenario::{Nodes, Topology, rule::Checked};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Freeze {
    pub node: Nodes,
    #[serde(default)]
    pub process: ProcessSelector,
}

impl FaultSpec for Freeze {
    fn check(&self, topology: &Topology) -> Checked {
        self.process.check(&self.node, topology)
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        let victim = dice.victim_for(dice.process)?;
        Some(Drawn::new(json!({"node": victim, "process": dice.process}), [victim]))
    }
}
