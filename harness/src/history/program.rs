//! What a history holds of users' programs.

use std::{fmt, ops::Not};

use serde::{Deserialize, Serialize};

use super::{Exit, Micros, Outcome};
use crate::scenario::{Aim, Node};

/// The key of an `api_error`'s evidence that has the first `ApiCall` to fail.
pub const FAILED_REQUEST: &str = "request";

/// An API request of a replica, as it felt it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgramRequest {
    /// When it ended.
    pub t: Micros,
    /// When it began. The first request on a connection includes the time that it took to connect.
    pub due: Micros,
    pub program: String,
    pub replica: Node,
    /// None for a connection that failed before it carried a request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<ApiCall>,
    /// The backend that served it, if it reached one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Node>,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether the relay itself gave the answer, for an `api_error`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub injected: bool,
    /// For a write of a program with a lease, the resourceVersion in the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
}

/// What a request asks for, in the words of RBAC.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ApiCall {
    pub verb: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// Such as `pods` or `pods/status`. For a path that is no resource's, its first step, such as `/version`.
    pub resource: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub dry_run: bool,
    /// Whether it is a list or a watch that begins with whatever an apiserver's cache has: `resourceVersion=0`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cached: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplicaState {
    Started,
    Ready,
    Unready,
    /// `asked` if a fault had told it to.
    Exited {
        asked: bool,
        exit: Exit,
    },
    /// The run is done with it. `unready` says why it does not count as ready, if it does not.
    Left {
        unready: Option<String>,
        #[serde(rename = "last_words")]
        log_tail: Vec<String>,
    },
}

impl ApiCall {
    /// Whether it asks for a change to something that is stored.
    pub fn is_write(&self) -> bool {
        let is_question = ["authentication.k8s.io", "authorization.k8s.io"].contains(&self.group.as_str());
        let passes_through = ["/token", "/exec", "/attach", "/portforward", "/proxy"];
        ["create", "update", "patch", "delete", "deletecollection"].contains(&self.verb.as_str())
            && !self.dry_run
            && !is_question
            && !self.resource.starts_with('/')
            && !passes_through.iter().any(|subresource| self.resource.ends_with(subresource))
    }

    pub fn is_in(&self, aim: &Aim) -> bool {
        aim.verb.as_ref().is_none_or(|verb| *verb == self.verb)
            && aim.name.as_ref().is_none_or(|name| *name == self.name)
            && aim.takes_resource(&self.group, &self.resource)
    }

    /// Whether it only tells of the program's work, or keeps it the leader.
    pub fn is_bookkeeping(&self) -> bool {
        self.is_of_lease()
            || (self.resource == "events" && ["", "events.k8s.io"].contains(&self.group.as_str()))
    }

    pub fn is_of_lease(&self) -> bool {
        self.group == "coordination.k8s.io" && self.resource == "leases"
    }
}

impl fmt::Display for ApiCall {
    /// Such as "update pods/status default/web".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, resource, namespace, name, .. } = self;
        match (namespace.is_empty(), name.is_empty()) {
            (true, true) => write!(f, "{verb} {resource}"),
            (true, false) => write!(f, "{verb} {resource} {name}"),
            (false, true) => write!(f, "{verb} {resource} in {namespace}"),
            (false, false) => write!(f, "{verb} {resource} {namespace}/{name}"),
        }
    }
}
