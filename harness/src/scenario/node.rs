//! A node's name, and the names by which a scenario picks nodes. `Topology` says which of them exist.

use std::{cmp::Ordering, fmt, str::FromStr};

use super::{
    OneOrMany,
    forms::written_as_text,
    name::{intern, is_name},
    unknown,
};

/// Also the most members that etcd may have.
pub const MAX_CONTROL_PLANES: u8 = 7;

/// A machine of the lab, such as `lb` or `cp2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    stem: &'static str,
    /// From 1, or 0 where it is the only one of its kind.
    number: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Group {
    ControlPlanes,
    EtcdMembers,
    Workers,
}

/// A node, a group, or a role that is resolved to nodes when a fault starts. A program's name reads as a node's,
/// and `Topology` knows that it means the replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selector {
    Node(Node),
    Group(Group),
    Leader,
    Followers,
    Follower,
    Any,
    /// The replica of this program that holds its lease.
    Holder(&'static str),
    /// The replica of the load balancer that has the shared address.
    VipHolder,
}

pub type Nodes = OneOrMany<Selector>;

impl Node {
    pub const CLIENT: Self = Self::new("client", 0);
    /// In `hosts`, for a server that is gone.
    pub const NONE: Self = Self::new("none", 0);
    pub const LB: Self = Self::new("lb", 0);

    pub const fn new(stem: &'static str, number: u16) -> Self {
        Self { stem, number }
    }

    pub const fn control_plane(number: u8) -> Self {
        Self::new("cp", number as u16)
    }

    /// A replica of the load balancer.
    pub const fn balancer(number: u8) -> Self {
        Self::new("lb", number as u16)
    }

    /// Whether it is `lb` or one of its replicas.
    pub fn is_balancer(self) -> bool {
        self.stem == Self::LB.stem
    }

    /// A member of an external etcd.
    pub const fn etcd(number: u8) -> Self {
        Self::new("etcd", number as u16)
    }

    pub const fn worker(number: u16) -> Self {
        Self::new("worker", number)
    }

    pub fn number(self) -> u16 {
        self.number
    }

    /// The one whose number is so much higher.
    pub fn after(self, count: u16) -> Self {
        Self { number: self.number + count, ..self }
    }

    /// Whether their names differ only in the number.
    pub fn is_like(self, other: Self) -> bool {
        self.stem == other.stem && (self.number == 0) == (other.number == 0)
    }

    /// Those that a cluster of ours may have.
    fn usual_names() -> Vec<String> {
        let numbers = 1..=MAX_CONTROL_PLANES;
        let numbered = numbers.clone().map(Self::control_plane).chain(numbers.map(Self::etcd));
        [Self::LB, Self::CLIENT].into_iter().chain(numbered).map(|node| node.to_string()).collect()
    }
}

/// In the order of a request's way, and then by name and number.
impl Ord for Node {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |node: &Self| {
            (node.stem != Self::CLIENT.stem, node.stem != Self::LB.stem, node.stem, node.number)
        };
        key(self).cmp(&key(other))
    }
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Node {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        if !is_name(name) {
            return Err(unknown("node", text, &Self::usual_names()));
        }
        let (stem, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let (stem, number) = match digits.parse() {
            Ok(number) if !digits.starts_with('0') => (stem, number),
            _ => (name, 0),
        };
        Ok(Self::new(intern(stem, &["cp", "lb", "client", "etcd", "worker"]), number))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            0 => f.write_str(self.stem),
            number => write!(f, "{}{number}", self.stem),
        }
    }
}

impl Selector {
    /// All but single nodes.
    pub(super) const WORDS: [Self; 8] = [
        Self::Group(Group::ControlPlanes),
        Self::Group(Group::EtcdMembers),
        Self::Group(Group::Workers),
        Self::Leader,
        Self::Followers,
        Self::Follower,
        Self::Any,
        Self::VipHolder,
    ];

    fn usual_names() -> Vec<String> {
        Self::WORDS.iter().map(Self::to_string).chain(Node::usual_names()).collect()
    }

    pub fn needs_leader(self) -> bool {
        matches!(self, Self::Leader | Self::Followers | Self::Follower)
    }

    pub fn is_one_node(self) -> bool {
        !matches!(self, Self::Group(_) | Self::Followers)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = Self::WORDS.into_iter().find(|word| word.to_string().eq_ignore_ascii_case(text.trim()));
        let holder = text.trim().strip_suffix(".holder").filter(|name| is_name(name));
        word.or(holder.map(|name| Self::Holder(intern(name, &[]))))
            .or_else(|| text.parse().ok().map(Self::Node))
            .ok_or_else(|| unknown("node", text, &Self::usual_names()))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Node(node) => return node.fmt(f),
            Self::Group(Group::ControlPlanes) => "control-planes",
            Self::Group(Group::EtcdMembers) => "etcd-members",
            Self::Group(Group::Workers) => "workers",
            Self::Leader => "leader",
            Self::Followers => "followers",
            Self::Follower => "follower",
            Self::Any => "any",
            Self::VipHolder => "vip-holder",
            Self::Holder(program) => return write!(f, "{program}.holder"),
        })
    }
}

written_as_text!(Node, "a node, such as cp1", {"enum": Node::usual_names()});
written_as_text!(Selector, "a node or a role, such as cp1 or leader", {
    "anyOf": [{"enum": Selector::usual_names()}, {"type": "string", "pattern": "^[a-z][a-z0-9-]*(\\.holder)?$"}]
});
