//! The keys of `defragment`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec};
use crate::scenario::{
    ClusterSpec, Nodes,
    rule::{Checked, control_planes},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Defragment {
    pub node: Nodes,
}

impl FaultSpec for Defragment {
    const LASTS: bool = false;

    fn check(&self, cluster: &ClusterSpec) -> Checked {
        control_planes("node", &self.node, cluster)
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        Some(Drawn::new(json!({"node": dice.any}), [dice.any]))
    }
}
