//! What is observed only so that a stall can be explained. No verdict depends on any of it.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};

use super::{Micros, event::is_zero};
use crate::scenario::{Node, Program};

/// As the kernel has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessState {
    Running,
    Frozen,
    Down,
    /// It has yet to join the cluster, or has left it.
    Out,
}

/// An etcd member's own view, at first and whenever it changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberView {
    pub t: Micros,
    pub node: Node,
    /// None while it does not answer.
    pub has_leader: Option<bool>,
    /// Whether it has the alarm `NOSPACE`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_full: bool,
}

/// The syncs of its log that a member finished from `since` until `t`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Syncs {
    pub t: Micros,
    pub since: Micros,
    pub node: Node,
    pub count: u32,
    pub total: Micros,
    /// The longest took at least this.
    pub longest: Micros,
}

/// What an apiserver's `/readyz` answered, on its own node, when it was asked at `since`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readiness {
    pub t: Micros,
    pub since: Micros,
    pub node: Node,
    /// The names of the checks that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failing: Vec<String>,
    /// Why it named no checks, and was not ready either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether its port took no connection.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_closed: bool,
}

/// How many requests wait in each of an apiserver's priority levels, where any do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queues {
    pub t: Micros,
    pub node: Node,
    pub waiting: BTreeMap<String, u32>,
}

/// What the nodes' kernels say of their TCP connections, from `since` until `t`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connections {
    pub t: Micros,
    pub since: Micros,
    /// Only those that are slow, or lose packets.
    pub paths: Vec<PathState>,
    /// Connections that a load balancer's kernel has taken, and that it has not.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unaccepted: u32,
}

/// The connections from one node to a service on another, as both of their ends see them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PathState {
    pub from: Node,
    pub to: Node,
    pub service: Service,
    /// None if nothing was acknowledged.
    pub rtt: Option<Micros>,
    /// Packets with data, and how many of those had been sent before.
    pub sent: u32,
    pub resent: u32,
    /// The ends that still wait for an acknowledgement which is long overdue.
    pub stuck: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    /// On a load balancer or an apiserver.
    Api,
    /// etcd's port for apiservers, and that for its other members.
    Etcd,
    Peer,
}

/// A new connection to the API, tried at `since` beside one that is stuck.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dialled {
    pub t: Micros,
    pub since: Micros,
    pub from: Node,
    pub to: Node,
    pub worked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogLine {
    pub t: Micros,
    pub program: Program,
    pub node: Node,
    pub topic: Topic,
    pub text: String,
}

/// What a line of a log is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// A leader was asked to hand over.
    Handover,
    Election,
    /// An apiserver began to shut down, and fails its `/readyz` from now on.
    Shutdown,
    /// An apiserver gave up on etcd.
    EtcdTimeout,
    SlowSync,
    DefragmentBegan,
    DefragmentEnded,
    Quota,
    Certificate,
    /// An apiserver could not connect to etcd for that.
    EtcdCertificate,
    Webhook {
        name: String,
        call: WebhookCall,
    },
    /// A load balancer is out of connections or descriptors.
    Limit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookCall {
    /// It was a step of a slow request.
    Took(Micros),
    /// Its own time, or its request's, ran out.
    Unanswered,
    Failed,
}

/// It asked the apiserver to trace it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traced {
    pub id: u64,
    /// Whether it is part of the random sample, and not only one that was likely to be slow.
    pub by_chance: bool,
}

/// How long the apiserver had a traced request, and how much of that it spent on what.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub t: Micros,
    pub id: u64,
    pub total: Micros,
    pub queue: Micros,
    pub admission: Micros,
    pub etcd: Micros,
}

/// One that a run may have to do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    All,
    Connections,
    Logs,
    Queues,
    Traces,
}

impl Readiness {
    pub fn is_ready(&self) -> bool {
        self.failing.is_empty() && self.error.is_none()
    }

    pub fn is_shutting_down(&self) -> bool {
        self.failing.iter().any(|check| check == "shutdown")
    }
}
