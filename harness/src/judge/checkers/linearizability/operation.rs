//! One operation on the loads' objects, reduced to what it tells of the store.

use crate::{
    history::{Micros, Outcome, Request},
    scenario::{Node, Verb},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operation {
    pub sent: Micros,
    pub end: Micros,
    /// None for the reads of all objects before and after the load.
    pub verb: Option<Verb>,
    pub answer: Answer,
    /// Indexes of names. A list has no object.
    pub object: Option<u32>,
    pub load: u16,
    pub node: Option<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    /// A resourceVersion: the object's, or for a list the store's.
    Version(u64),
    Deleted,
    NotFound,
    /// A delete that may take effect at any later time, or never.
    Unknown,
}

impl Answer {
    /// None if it tells nothing. That holds for any other write with no answer: it may land at any time, as may
    /// one by somebody else, so its version is known only from the reads that return it.
    pub fn to(request: &Request, verb: Verb) -> Option<Self> {
        match (verb, request.outcome, request.status) {
            (Verb::Create | Verb::List, _, Some(404)) => None,
            // An earlier try may have taken effect.
            (Verb::Delete, _, Some(400..500)) if request.retries > 0 => Some(Self::Unknown),
            (_, _, Some(404)) => Some(Self::NotFound),
            (Verb::Delete, Outcome::Ok, _) => Some(Self::Deleted),
            (Verb::Delete, _, Some(400..500)) => None,
            (Verb::Delete, ..) => Some(Self::Unknown),
            (_, Outcome::Ok, _) => request.version.map(Self::Version),
            _ => None,
        }
    }
}

impl Operation {
    /// 0 if it has none.
    pub fn version(&self) -> u64 {
        if let Answer::Version(version) = self.answer { version } else { 0 }
    }

    /// Whether it was acknowledged as having made its version.
    pub fn wrote(&self) -> bool {
        self.version() > 0 && self.verb.is_some_and(Verb::is_write)
    }

    pub fn is_read(&self) -> bool {
        self.verb.is_some_and(|verb| !verb.is_write())
    }
}
