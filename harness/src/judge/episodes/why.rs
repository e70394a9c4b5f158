//! One explanation of a trouble: its chain of causes, and what was observed of each.

use super::{Cause, trouble::PLAUSIBLE};
use crate::{history::Micros, scenario::Node};

/// Observers see one outage end at slightly different times, so a smaller lead means nothing.
const CLEARLY: f64 = 1.2;

#[derive(Clone, Debug)]
pub struct Why {
    /// The earliest link first. It is never empty.
    pub chain: Vec<Cause>,
    /// That link, in words that follow "because".
    pub because: String,
    /// The node that it befell, and the moment if it is over in one. Episodes of one cause differ in these.
    pub subject: (Option<Node>, Option<Micros>),
    /// From 0 to `CERTAIN`, or above it where the request's own answer says so.
    pub strength: f64,
    pub facts: Vec<(Micros, String)>,
}

impl Why {
    pub fn new(cause: Cause, strength: f64, because: impl Into<String>) -> Self {
        Self {
            chain: vec![cause],
            because: because.into(),
            subject: (None, None),
            strength,
            facts: Vec::new(),
        }
    }

    /// Its one fact is its reason.
    pub fn seen_at(cause: Cause, strength: f64, t: Micros, because: String) -> Self {
        Self::new(cause, strength, &because).with(t, because)
    }

    pub fn cause(&self) -> Cause {
        self.chain[0]
    }

    pub fn on(self, node: Node) -> Self {
        Self { subject: (Some(node), None), ..self }
    }

    pub fn with(self, t: Micros, fact: impl Into<String>) -> Self {
        self.with_all([(t, fact.into())])
    }

    pub fn with_all(mut self, facts: impl IntoIterator<Item = (Micros, String)>) -> Self {
        self.facts.extend(facts);
        self
    }

    /// With what led to it, if anything did.
    pub fn after(self, earlier: Option<Self>) -> Self {
        let Some(mut earlier) = earlier else { return self };
        earlier.chain.extend(self.chain);
        Self { strength: self.strength, ..earlier.with_all(self.facts) }
    }
}

/// The strongest that is plausible, and of those that are nearly equal the first.
pub fn strongest(all: impl IntoIterator<Item = Why>) -> Option<Why> {
    let plausible = all.into_iter().filter(|why| why.strength >= PLAUSIBLE);
    plausible.reduce(|best, next| if next.strength > CLEARLY * best.strength { next } else { best })
}
