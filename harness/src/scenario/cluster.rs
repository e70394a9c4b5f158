//! The keys under `cluster` and `setup`.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    num::NonZeroU16,
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ImageName, LoadBalancer, Node, Size, Time, Version, forms::Switched, is_default};

pub const ETCD_CLIENT_PORT: u16 = 2379;
pub const ETCD_PEER_PORT: u16 = 2380;
/// Plain HTTP on loopback, as kubeadm has it.
pub const ETCD_METRICS_PORT: u16 = 2381;
/// By which a pod knows the API.
pub const SERVICE_NAMES: [&str; 4] =
    ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];
pub const SERVICE_PORT: u16 = 443;
pub(super) const API_PORT: NonZeroU16 = NonZeroU16::new(6443).unwrap();

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Cluster")]
pub struct ClusterSpec {
    /// 1 to 7 nodes, each an apiserver and, unless etcd is `external`, the etcd member that it uses.
    #[schemars(range(min = 1, max = 7))]
    pub control_planes: u8,
    pub ip_family: IpFamily,
    /// A kind `Cluster` file from which to take the node count and the IP family.
    #[serde(skip_serializing_if = "is_default")]
    pub kind_config: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub etcd: Etcd,
    pub apiserver: Apiserver,
    pub load_balancer: LoadBalancer,
    /// Runs kube-controller-manager and kube-scheduler on each control plane.
    #[serde(skip_serializing_if = "is_default")]
    pub controllers: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub controller_manager: Controller,
    #[serde(skip_serializing_if = "is_default")]
    pub scheduler: Controller,
    /// Nodes whose pods become Ready and go when deleted, but run nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub fake_nodes: u8,
    /// Restarts the control plane's programs when they exit or fail kubeadm's probes, as a kubelet would.
    #[serde(skip_serializing_if = "is_default")]
    pub liveness: Switched<Liveness>,
    /// Further ports on each control plane, which answer any HTTP request with one status.
    #[serde(skip_serializing_if = "is_default")]
    pub services: Vec<Service>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IpFamily {
    #[default]
    Ipv4,
    Ipv6,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Etcd {
    /// 1 to 7 members on nodes of their own, `etcd1`…, all of which each apiserver uses.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 7))]
    pub external: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub binary: Option<PathBuf>,
    /// One of those in the tools folder.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<Version>,
    /// With `--backend docker`; by default one is made from the host's program.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<ImageName>,
    /// Added to the command line. A flag given here wins over the harness's own.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// It is killed once it has had more resident memory than this.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_limit: Option<Size>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Apiserver {
    #[serde(skip_serializing_if = "is_default")]
    pub binary: Option<PathBuf>,
    /// One of those in the tools folder.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<Version>,
    /// With `--backend docker`; by default one is made from the host's program.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<ImageName>,
    /// Added to the command line. A flag given here wins over the harness's own.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// It is killed once it has had more resident memory than this.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_limit: Option<Size>,
    /// The backends' port.
    pub port: NonZeroU16,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Controller {
    #[serde(skip_serializing_if = "is_default")]
    pub binary: Option<PathBuf>,
    /// One of those in the tools folder; by default the apiserver's.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<Version>,
    /// With `--backend docker`.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<ImageName>,
    /// Added to the command line. A flag given here wins over the harness's own.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    pub port: NonZeroU16,
    #[serde(default)]
    pub tls: bool,
    #[serde(default = "ok")]
    pub status: u16,
}

/// The probes' timing. The defaults are kubeadm's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Liveness {
    pub period: Time,
    pub timeout: Time,
    /// So many in a row, and the program is stopped.
    pub failures: NonZeroU16,
    /// From SIGTERM until SIGKILL.
    pub grace: Time,
}

impl Default for Liveness {
    fn default() -> Self {
        Self {
            period: Time::secs(10),
            timeout: Time::secs(15),
            failures: const { NonZeroU16::new(8).unwrap() },
            grace: Time::secs(30),
        }
    }
}

fn ok() -> u16 {
    200
}

/// One of `apply`, `run` and `start`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Step {
    /// A file or a folder of manifests.
    #[serde(skip_serializing_if = "is_default")]
    pub apply: Option<PathBuf>,
    /// Makes this many numbered copies of each object.
    #[serde(skip_serializing_if = "is_default")]
    pub count: Option<u32>,
    /// A command, run in the client's place.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Vec<String>,
    /// One of `programs`, which is started and waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub start: Option<String>,
}

impl IpFamily {
    /// The address of the `kubernetes` Service, and the range that it is the first of.
    pub fn services(self) -> (IpAddr, &'static str) {
        match self {
            Self::Ipv4 => (Ipv4Addr::new(10, 96, 0, 1).into(), "10.96.0.0/16"),
            Self::Ipv6 => (Ipv6Addr::new(0xfd00, 0x10, 0x96, 0, 0, 0, 0, 1).into(), "fd00:10:96::/112"),
        }
    }

    pub fn loopback(self) -> IpAddr {
        if self == Self::Ipv4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() }
    }
}

impl ClusterSpec {
    /// The port on which a node takes API requests.
    pub fn api_port(&self, node: Node) -> u16 {
        if node.is_balancer() { self.load_balancer.port.get() } else { self.apiserver.port.get() }
    }
}

impl Default for ClusterSpec {
    fn default() -> Self {
        Self {
            control_planes: 3,
            ip_family: IpFamily::default(),
            kind_config: None,
            etcd: Etcd::default(),
            apiserver: Apiserver::default(),
            load_balancer: LoadBalancer::default(),
            controllers: false,
            controller_manager: Controller::default(),
            scheduler: Controller::default(),
            fake_nodes: 0,
            liveness: Switched(None),
            services: Vec::new(),
        }
    }
}

impl Default for Apiserver {
    fn default() -> Self {
        Self {
            binary: None,
            version: None,
            image: None,
            args: Vec::new(),
            memory_limit: None,
            port: API_PORT,
        }
    }
}
