//! The `process` key of `kill` and `freeze`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::{
    ClusterSpec, Node, Tool, Selector,
    rule::{Checked, exists, require},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Process")]
pub enum ProcessSelector {
    Etcd,
    Apiserver,
    Worker,
    Master,
    #[default]
    All,
}

impl ProcessSelector {
    /// In words, such as "etcd on cp1".
    pub fn on(self, nodes: &str) -> String {
        let what = match self {
            Self::Etcd => "etcd",
            Self::Apiserver => "the apiserver",
            Self::Worker => "the worker",
            Self::Master => "the master",
            Self::All => "everything",
        };
        format!("{what} on {nodes}")
    }

    /// The programs on a node that it means.
    pub fn programs(self, node: Node) -> &'static [Tool] {
        match (self, node) {
            (Self::Etcd, Node::ControlPlane(_)) => &[Tool::Etcd],
            (Self::Apiserver, Node::ControlPlane(_)) => &[Tool::Apiserver],
            (Self::All, Node::ControlPlane(_)) => &[Tool::Etcd, Tool::Apiserver],
            (Self::Worker | Self::Master | Self::All, Node::Lb) => &[Tool::Haproxy],
            _ => &[],
        }
    }

    pub(super) fn check(self, selectors: &[Selector], cluster: &ClusterSpec) -> Checked {
        selectors.iter().try_for_each(|&selector| {
            exists("node", selector, cluster)?;
            let sample = if let Selector::Node(node) = selector { node } else { Node::ControlPlane(1) };
            let hint = "control planes run `etcd` and `apiserver`, and `lb` runs `master` and `worker`";
            require(
                !self.programs(sample).is_empty(),
                "process",
                format!("`{selector}` has no such process\n{hint}"),
            )
        })
    }
}
