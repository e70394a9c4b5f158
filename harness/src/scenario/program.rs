//! The programs that run on nodes, and those among them that `chaos tools` installs.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Deserializer, Serialize};

use super::{ClusterSpec, ImageName, Size, Version, name::intern};

/// A program on a node, by its name in a history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Program(pub &'static str);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    Etcd,
    Apiserver,
    Haproxy,
    ControllerManager,
    Scheduler,
    Nginx,
    Envoy,
    Keepalived,
}

/// What a scenario says of one tool, under `cluster`.
pub struct ToolKeys<'a> {
    pub binary: Option<&'a PathBuf>,
    pub version: Option<&'a Version>,
    pub image: Option<&'a ImageName>,
    pub args: &'a [String],
}

impl Program {
    pub const ETCD: Self = Self("etcd");
    pub const APISERVER: Self = Self("apiserver");
    /// The usual load balancer, which also stands for every other in `lb.crashes`.
    pub const BALANCER: Self = Self("haproxy");
    pub const KEEPALIVED: Self = Self("keepalived");
    pub const CONTROLLER_MANAGER: Self = Self("controller_manager");
    pub const SCHEDULER: Self = Self("scheduler");
    /// A replica of one of the scenario's `programs`. Its node tells of which.
    pub const REPLICA: Self = Self("program");

    pub fn tool(self) -> Option<Tool> {
        Tool::all().find(|tool| tool.program() == self)
    }

    pub fn is_balancer(self) -> bool {
        self.tool().is_some_and(|tool| Tool::BALANCERS.contains(&tool))
    }

    /// Whether it is a load balancer, or moves one's address.
    pub fn is_in_front(self) -> bool {
        self.is_balancer() || self == Self::KEEPALIVED
    }

    /// The name of its executable.
    pub fn name(self) -> &'static str {
        match self {
            Self::APISERVER => "kube-apiserver",
            Self::CONTROLLER_MANAGER => "kube-controller-manager",
            Self::SCHEDULER => "kube-scheduler",
            Self(name) => name,
        }
    }
}

impl Tool {
    /// Those of a cluster for which the scenario asks nothing special.
    pub const CORE: [Self; 3] = [Self::Etcd, Self::Apiserver, Self::Haproxy];
    pub const CONTROLLERS: [Self; 2] = [Self::ControllerManager, Self::Scheduler];
    /// Those that kubeadm runs as static pods, in the order in which they start.
    pub const CONTROL_PLANE: [Self; 4] =
        [Self::Etcd, Self::Apiserver, Self::ControllerManager, Self::Scheduler];
    const BALANCERS: [Self; 3] = [Self::Haproxy, Self::Nginx, Self::Envoy];
    /// Those that are installed only when they are needed or asked for.
    pub const EXTRAS: [Self; 3] = [Self::Nginx, Self::Envoy, Self::Keepalived];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::CORE.into_iter().chain(Self::CONTROLLERS).chain(Self::EXTRAS)
    }

    /// All but the load balancers of other kinds.
    pub fn with_keys(cluster: &ClusterSpec) -> impl Iterator<Item = Self> {
        Self::all()
            .filter(|tool| !Self::BALANCERS.contains(tool) || *tool == cluster.load_balancer.kind().tool())
    }

    pub fn used_by(cluster: &ClusterSpec) -> impl Iterator<Item = Self> {
        Self::with_keys(cluster).filter(|tool| match tool {
            Self::ControllerManager | Self::Scheduler => cluster.controllers,
            Self::Keepalived => cluster.load_balancer.replicas.is_some(),
            _ => true,
        })
    }

    pub fn program(self) -> Program {
        match self {
            Self::Etcd => Program::ETCD,
            Self::Apiserver => Program::APISERVER,
            Self::Haproxy => Program::BALANCER,
            Self::ControllerManager => Program::CONTROLLER_MANAGER,
            Self::Scheduler => Program::SCHEDULER,
            Self::Nginx => Program("nginx"),
            Self::Envoy => Program("envoy"),
            Self::Keepalived => Program::KEEPALIVED,
        }
    }

    /// The name of its executable.
    pub fn name(self) -> &'static str {
        self.program().name()
    }

    /// Its key under `cluster`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Keepalived => "load_balancer/keepalived",
            _ if Self::BALANCERS.contains(&self) => "load_balancer",
            _ => self.program().0,
        }
    }

    pub fn memory_limit(self, cluster: &ClusterSpec) -> Option<Size> {
        match self {
            Self::Etcd => cluster.etcd.memory_limit,
            Self::Apiserver => cluster.apiserver.memory_limit,
            _ => None,
        }
    }

    pub fn keys(self, cluster: &ClusterSpec) -> ToolKeys<'_> {
        let ClusterSpec {
            etcd,
            apiserver,
            load_balancer: balancer,
            controller_manager: manager,
            scheduler,
            ..
        } = cluster;
        let (binary, version, image, args) = match self {
            Self::Etcd => (&etcd.binary, &etcd.version, &etcd.image, &etcd.args),
            Self::Apiserver => (&apiserver.binary, &apiserver.version, &apiserver.image, &apiserver.args),
            Self::Haproxy | Self::Nginx | Self::Envoy => {
                (&balancer.binary, &balancer.version, &balancer.image, &balancer.args)
            }
            Self::Keepalived => (&balancer.keepalived.binary, &None, &None, &balancer.keepalived.args),
            Self::ControllerManager => (&manager.binary, &manager.version, &manager.image, &manager.args),
            Self::Scheduler => (&scheduler.binary, &scheduler.version, &scheduler.image, &scheduler.args),
        };
        ToolKeys { binary: binary.as_ref(), version: version.as_ref(), image: image.as_ref(), args }
    }
}

impl<'de> Deserialize<'de> for Program {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(intern(&String::deserialize(deserializer)?, &[])))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
