//! The `process` key of `kill`, `freeze` and `restart`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::{
    Group, Program, Selector, Tool, Topology,
    rule::{Checked, exists, require},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Process")]
pub enum ProcessSelector {
    Etcd,
    Apiserver,
    ControllerManager,
    Scheduler,
    Worker,
    Master,
    Keepalived,
    #[default]
    All,
}

impl ProcessSelector {
    /// In words, such as "etcd on cp1".
    pub fn on(self, nodes: &str) -> String {
        let what = match self {
            Self::Etcd => "etcd",
            Self::Apiserver => "the apiserver",
            Self::ControllerManager => "the controller manager",
            Self::Scheduler => "the scheduler",
            Self::Worker => "the worker",
            Self::Master => "the master",
            Self::Keepalived => "keepalived",
            Self::All => "everything",
        };
        format!("{what} on {nodes}")
    }

    pub fn means(self, program: Program) -> bool {
        match self {
            Self::Etcd => program == Program::ETCD,
            Self::Apiserver => program == Program::APISERVER,
            Self::ControllerManager => program == Program::CONTROLLER_MANAGER,
            Self::Scheduler => program == Program::SCHEDULER,
            Self::Worker | Self::Master => program.is_balancer(),
            Self::Keepalived => program == Program::KEEPALIVED,
            Self::All => true,
        }
    }

    /// The one program of the control plane that it means.
    pub fn tool(self) -> Option<Tool> {
        Tool::CONTROL_PLANE.into_iter().find(|tool| self != Self::All && self.means(tool.program()))
    }

    /// The nodes from which `any` draws.
    pub fn group(self) -> Group {
        if self == Self::Etcd { Group::EtcdMembers } else { Group::ControlPlanes }
    }

    pub(super) fn check(self, selectors: &[Selector], topology: &Topology) -> Checked {
        let hint = match self {
            Self::ControllerManager | Self::Scheduler => {
                "control planes run it where `cluster` has `controllers: true`"
            }
            Self::Keepalived => "the replicas of the load balancer run it",
            _ => "control planes run `apiserver`, etcd's members `etcd`, and `lb` runs `master` and `worker`",
        };
        selectors.iter().try_for_each(|&selector| {
            exists("node", selector, topology)?;
            let mut nodes = topology.candidates(selector, self.group()).into_iter();
            let all_have_it =
                nodes.all(|node| topology.programs(node).iter().any(|&program| self.means(program)));
            require(all_have_it, "process", format!("`{selector}` has no such process\n{hint}"))
        })
    }
}
