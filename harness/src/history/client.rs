//! What the harness's own clients felt.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{Micros, Outcome, Traced, event::is_zero};
use crate::scenario::Node;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// When it ended.
    pub t: Micros,
    /// When it was due, from which its latency counts.
    pub due: Micros,
    /// How long after `due` the client got to it.
    #[serde(default)]
    pub late: Micros,
    pub load: String,
    pub verb: String,
    /// The backend that served it, if it reached one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// The resourceVersion in the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// How often it was sent again. Its outcome is that of the last time, and it has a node only if all went there.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub retries: u8,
    /// How the answer was encoded.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub protobuf: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub gzip: bool,
    /// For how long it waited for a connection, if that was a millisecond or more.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub connecting: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traced: Option<Traced>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watched {
    /// A list, at first or after the watch expired. Events up to this version are not expected.
    Listed {
        version: u64,
    },
    /// The server accepted the watch, from this version on.
    Opened {
        version: u64,
    },
    /// An event; `lag` is from when its write was sent.
    Saw {
        version: u64,
        lag: Option<Micros>,
    },
    Cut {
        reason: String,
    },
    /// The load's last phase is over, though the run is not. No event is expected of a later write.
    Closing,
    /// The load is over; `caught_up` if the last write had arrived.
    Closed {
        caught_up: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Leased {
    Acquired,
    Renewed,
    Lost,
}

impl Request {
    pub fn sent(&self) -> Micros {
        self.due + self.late
    }

    /// Its error without its object's name, so that those of different objects read alike.
    pub fn general_error(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        let object = self.object.as_ref().filter(|object| !object.is_empty());
        Some(object.map_or_else(|| error.clone(), |object| error.replace(object, "…")))
    }
}
