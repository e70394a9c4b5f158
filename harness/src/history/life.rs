//! What the events of a cluster's life carry: steps, restores, use of resources, and informers.

use serde::{Deserialize, Serialize};

use super::Micros;
use crate::scenario::{Node, Program};

/// The key of a `restart`'s evidence that is true where the program was changed, and then did not work.
pub const FAILED_UPGRADE: &str = "failed_upgrade";

/// A fault's place in another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The other's id.
    pub of: u32,
    /// For how long it is planned to hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<Micros>,
}

/// etcd's members were stopped at `stopped`, and have the data of a snapshot from `t` on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    pub t: Micros,
    pub stopped: Micros,
    pub name: String,
    /// The snapshot has every write up to this, and no later one.
    pub revision: u64,
    /// When saving it began, and when that ended.
    pub taken: [Micros; 2],
    /// Whether the apiservers were left to believe in what it undid: they ran on, and the revision went back.
    pub is_unnoticed: bool,
}

/// What one program used since the last such event.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub program: Program,
    pub node: Node,
    /// Resident bytes.
    pub memory: u64,
    pub cpu: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub db_size: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Informed {
    /// Each informer has listed once.
    Synced,
    /// One informer's watch ended in such a way that it will list again.
    Relists { informer: u16, node: Option<Node>, reason: String },
    /// Of the times that a cache was wrong about an object, the longest that ended in the last half second.
    Stale { since: Micros, until: Micros },
    /// The load is over. So many caches were still wrong, the first of them from `since` on.
    Closed { wrong: u16, since: Option<Micros>, example: Option<String> },
}
