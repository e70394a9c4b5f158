//! The keys of `power_off`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec, ProcessSelector, kill::check_wipe};
use crate::scenario::{
    Group, Node, Nodes, Topology, is_default,
    rule::{Checked, require},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PowerOff {
    pub node: Nodes,
    /// It never comes back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub for_good: bool,
    /// A replica loses its `CHAOS_DATA`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wipe: bool,
}

impl FaultSpec for PowerOff {
    fn lasts(&self) -> bool {
        !self.for_good
    }

    fn check(&self, topology: &Topology) -> Checked {
        let mut nodes = self.node.iter().flat_map(|&node| topology.candidates(node, Group::ControlPlanes));
        require(
            !topology.has_proxy_on_client() || nodes.all(|node| node != Node::CLIENT),
            "node",
            "the proxy is on the client's own node, which cannot be powered off\nuse `kill`",
        )?;
        ProcessSelector::All.check(&self.node, topology).and(check_wipe(self.wipe, &self.node, topology))
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        Some(Drawn::new(json!({"node": dice.victim?}), [dice.victim?]))
    }
}
