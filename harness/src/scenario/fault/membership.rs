//! The keys of `join` and `leave`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FaultSpec;
use crate::scenario::{
    Node, Nodes, Program, Selector, Topology,
    rule::{Checked, etcd_members, exists, require},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// A new one, such as `cp4`, or one that has left.
    pub node: Nodes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Leave {
    pub node: Nodes,
}

impl Join {
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.node
            .iter()
            .filter_map(|selector| if let Selector::Node(node) = selector { Some(*node) } else { None })
    }
}

impl FaultSpec for Join {
    const IS_PROCEDURE: bool = true;

    fn lasts(&self) -> bool {
        false
    }

    fn check(&self, topology: &Topology) -> Checked {
        self.node.iter().try_for_each(|&selector| {
            exists("node", selector, topology)?;
            let can_join = matches!(selector, Selector::Node(node)
                if topology.runs(node, Program::APISERVER) || topology.runs(node, Program::ETCD));
            require(
                can_join,
                "node",
                format!("`{selector}` cannot join\nname a new control plane, such as `cp4`"),
            )
        })
    }
}

impl FaultSpec for Leave {
    const IS_PROCEDURE: bool = true;

    fn lasts(&self) -> bool {
        false
    }

    fn check(&self, topology: &Topology) -> Checked {
        etcd_members("node", &self.node, topology)
    }
}
