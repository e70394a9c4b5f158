//! The load balancer's processes, and the memory that it takes at start.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Micros;
use crate::scenario::Node;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BalancerProcess {
    /// Where there is no one node `lb`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    /// As its own log has it.
    pub pid: u32,
    pub role: BalancerRole,
    /// Resident bytes.
    pub memory: u64,
    /// Open descriptors by kind, such as `listener`, `tcp socket` or `file /etc/hosts`.
    pub fds: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BalancerRole {
    Master,
    Worker,
    OldWorker,
}

/// One configuration, started under two descriptor limits to see how its memory follows them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub t: Micros,
    /// Which configuration, in words.
    pub config: String,
    pub starts: [TrialStart; 2],
    /// The limit to project to.
    pub limit: u64,
    pub cap: Option<Cap>,
}

/// Where the load balancer stops following the descriptor limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cap {
    pub descriptors: u64,
    /// The setting that causes it; without one, it is the program's own.
    pub setting: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialStart {
    pub nofile: u64,
    pub maxsock: u64,
    /// Bytes of its own data that the worker had in memory.
    pub memory: u64,
}

/// The kinds under which listening sockets, and other TCP sockets, are counted.
pub const LISTENER: &str = "listener";
pub const UNIX_SOCKET: &str = "unix socket";
pub const UDP_SOCKET: &str = "udp socket";
pub const TCP_SOCKET: &str = "tcp socket";
