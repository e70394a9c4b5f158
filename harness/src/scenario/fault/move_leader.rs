//! The keys of `move_leader`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec};
use crate::scenario::{
    ClusterSpec, Selector,
    rule::{Checked, control_plane, require},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MoveLeader {
    pub to: Selector,
}

impl Default for MoveLeader {
    fn default() -> Self {
        Self { to: Selector::Follower }
    }
}

impl FaultSpec for MoveLeader {
    const LASTS: bool = false;

    fn check(&self, cluster: &ClusterSpec) -> Checked {
        require(cluster.control_planes > 1, "", "with one control plane the leader has nowhere to go")?;
        let several = matches!(self.to, Selector::ControlPlanes | Selector::Followers);
        require(!several, "to", "name one node, such as `follower` or `cp2`")?;
        control_plane("to", self.to, cluster)
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        dice.others(dice.any).map(|_| Drawn::new(json!({}), dice.nodes))
    }
}
