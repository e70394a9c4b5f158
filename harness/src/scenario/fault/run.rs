//! The keys of `run`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FaultSpec;
use crate::scenario::{
    Nodes, Topology, is_default,
    rule::{Checked, exists, require},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunCommand {
    pub command: Vec<String>,
    /// In whose network it runs, once for each; by default the client's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<Nodes>,
}

impl FaultSpec for RunCommand {
    const IS_PROCEDURE: bool = true;

    fn lasts(&self) -> bool {
        false
    }

    fn check(&self, topology: &Topology) -> Checked {
        require(!self.command.is_empty(), "command", "the command is empty")?;
        self.node.iter().flat_map(|nodes| nodes.iter()).try_for_each(|&node| exists("node", node, topology))
    }
}
