//! The keys of `slow_disk`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec};
use crate::scenario::{
    Nodes, Spread, Topology,
    rule::{Checked, etcd_members, within_delay},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SlowDisk {
    pub node: Nodes,
    /// Added to each sync.
    pub fsync: Spread,
}

impl FaultSpec for SlowDisk {
    fn check(&self, topology: &Topology) -> Checked {
        etcd_members("node", &self.node, topology).and(within_delay("fsync", Some(self.fsync.p99)))
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        let (node, fsync) = match dice.variant {
            0 => (dice.victim?, dice.milliseconds(100.0, 2000.0)),
            _ => (dice.any, dice.milliseconds(5.0, 50.0)),
        };
        Some(Drawn::new(json!({"node": node, "fsync": fsync}), [node]))
    }
}
