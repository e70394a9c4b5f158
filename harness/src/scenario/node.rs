//! The lab's nodes, the programs on them, and the names by which a scenario picks nodes.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{OneOrMany, forms::written_as_text, unknown};

pub const MAX_CONTROL_PLANES: u8 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Client,
    Lb,
    /// Numbered from 1.
    ControlPlane(u8),
}

/// A node, or a role that is resolved to nodes when a fault starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selector {
    Node(Node),
    ControlPlanes,
    Leader,
    Followers,
    Follower,
    Any,
}

pub type Nodes = OneOrMany<Selector>;

/// The programs under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    Etcd,
    Apiserver,
    Haproxy,
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::Etcd, Self::Apiserver, Self::Haproxy];

    /// Its key under `cluster`.
    pub fn key(self) -> &'static str {
        ["etcd", "apiserver", "load_balancer"][self as usize]
    }

    /// The name of its executable.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::Apiserver => "kube-apiserver",
            Self::Haproxy => "haproxy",
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Node {
    pub fn is_control_plane(self) -> bool {
        matches!(self, Self::ControlPlane(_))
    }

    fn names() -> Vec<String> {
        let control_planes = (1..=MAX_CONTROL_PLANES).map(Self::ControlPlane);
        [Self::Lb, Self::Client].into_iter().chain(control_planes).map(|node| node.to_string()).collect()
    }
}

impl FromStr for Node {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().as_bytes() {
            [b'c' | b'C', b'p' | b'P', digit @ b'1'..=b'9'] => Ok(Self::ControlPlane(digit - b'0')),
            name if name.eq_ignore_ascii_case(b"lb") => Ok(Self::Lb),
            name if name.eq_ignore_ascii_case(b"client") => Ok(Self::Client),
            _ => Err(unknown("node", text, &Self::names())),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Client => f.write_str("client"),
            Self::Lb => f.write_str("lb"),
            Self::ControlPlane(number) => write!(f, "cp{number}"),
        }
    }
}

impl Selector {
    const ROLES: [Self; 5] = [Self::ControlPlanes, Self::Leader, Self::Followers, Self::Follower, Self::Any];

    fn names() -> Vec<String> {
        Self::ROLES.iter().map(Self::to_string).chain(Node::names()).collect()
    }

    pub fn needs_leader(self) -> bool {
        matches!(self, Self::Leader | Self::Followers | Self::Follower)
    }

    pub fn is_control_plane(self) -> bool {
        !matches!(self, Self::Node(Node::Lb | Node::Client))
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let role = Self::ROLES.into_iter().find(|role| role.to_string().eq_ignore_ascii_case(text.trim()));
        role.or(text.parse().ok().map(Self::Node)).ok_or_else(|| unknown("node", text, &Self::names()))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(node) => node.fmt(f),
            Self::ControlPlanes => f.write_str("control-planes"),
            Self::Leader => f.write_str("leader"),
            Self::Followers => f.write_str("followers"),
            Self::Follower => f.write_str("follower"),
            Self::Any => f.write_str("any"),
        }
    }
}

written_as_text!(Node, "a node, such as cp1", {"enum": Node::names()});
written_as_text!(Selector, "a node or a role, such as cp1 or leader", {"enum": Selector::names()});
