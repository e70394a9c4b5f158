//! A request that stalled or failed, as much of it as bears on why.

use std::ops::Range;

use super::seen::{Seen, padded};
use crate::{
    history::{Micros, Outcome},
    judge::samples::STALL,
    scenario::Node,
};

/// Two observers may place one moment so far apart.
pub const SLACK: Micros = Micros::from_millis(300);
/// The strength of something that held for all of a request's wait, or just when it failed.
pub const CERTAIN: f64 = 4.0;
/// Anything weaker is no explanation.
pub const PLAUSIBLE: f64 = 0.5;
/// Anything weaker may be only a sign that the host has no CPU left.
pub const STRONG: f64 = 1.5;
/// A delay that explains so much of a wait explains the rest, since later requests queue behind earlier ones.
const LONGEST_TO_EXPLAIN: Micros = Micros::from_millis(1500);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trouble {
    /// From when it was due until it ended.
    pub span: Range<Micros>,
    pub from: Node,
    /// Whether it went to its apiserver with no load balancer between.
    pub is_direct: bool,
    /// Its apiserver, if that is known.
    pub node: Option<Node>,
    /// Where the question is about one member of etcd, and not about those of an apiserver.
    pub member: Option<Node>,
    pub stage: Stage,
    pub is_write: bool,
    pub symptom: Symptom,
}

/// Where it was for most of its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    Connecting,
    Connected,
    /// A program does not tell the two apart.
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symptom {
    /// It succeeded.
    Slow,
    Unanswered,
    /// Its connection was refused, or was cut.
    Broken,
    /// TLS refused a certificate.
    Distrusted,
    Unauthorized,
    /// 429, from priority and fairness or from a limit on requests in flight.
    TooMany,
    DatabaseFull,
    Webhook,
    /// Any other 5xx.
    ServerError,
    /// Any other 4xx.
    Refused,
    /// A program's own operation failed, in words that could mean anything.
    Failed,
}

impl Symptom {
    /// The words are those of Kubernetes, etcd and the TLS libraries.
    pub fn of(outcome: Outcome, status: Option<u16>, error: &str, is_api_call: bool) -> Self {
        let says = |words: &str| error.contains(words);
        match (outcome, status) {
            (Outcome::Ok, _) => Self::Slow,
            (Outcome::Timeout | Outcome::Running, _) => Self::Unanswered,
            _ if says("database space exceeded") => Self::DatabaseFull,
            _ if says("failed calling webhook \"") || says("admission webhook \"") => Self::Webhook,
            (_, None) if !is_api_call => Self::Failed,
            (_, None) if says("invalid peer certificate") || says("Certificate") => Self::Distrusted,
            (_, None) => Self::Broken,
            (_, Some(401)) => Self::Unauthorized,
            (_, Some(429)) if !says("initializing") && !says("shutting down") && !says("etcdserver") => {
                Self::TooMany
            }
            (_, Some(429 | 500..)) => Self::ServerError,
            (_, Some(_)) => Self::Refused,
        }
    }
}

impl Trouble {
    pub fn wait(&self) -> Micros {
        self.span.end - self.span.start
    }

    /// Otherwise it failed at once.
    pub fn waited(&self) -> bool {
        self.symptom == Symptom::Unanswered || self.wait() > STALL
    }

    /// Whether something before the apiserver could have done this to it.
    pub fn may_be_of_the_way(&self) -> bool {
        matches!(self.symptom, Symptom::Slow | Symptom::Unanswered | Symptom::Broken | Symptom::Failed)
    }

    /// Whether something behind the apiserver could have.
    pub fn may_be_of_storage(&self) -> bool {
        let is_like_it = matches!(
            self.symptom,
            Symptom::Slow | Symptom::Unanswered | Symptom::ServerError | Symptom::Failed
        );
        self.stage != Stage::Connecting && (is_like_it || self.waited() && self.symptom == Symptom::Broken)
    }

    /// The apiservers that it may have gone to.
    pub fn nodes(&self, seen: &Seen) -> Vec<Node> {
        let may_get_it = |node: &Node| !seen.front.avoids(*node, self.span.start);
        self.node.map_or_else(
            || seen.control_planes.iter().copied().filter(may_get_it).collect(),
            |node| vec![node],
        )
    }

    /// The members that their apiservers use.
    pub fn members(&self, seen: &Seen) -> Vec<Node> {
        let of_apiservers =
            || self.nodes(seen).into_iter().flat_map(|node| seen.members_of(node, self.span.start)).collect();
        self.member.map_or_else(of_apiservers, |member| vec![member])
    }

    /// How well it is explained by something that lets no request through while it holds.
    pub fn blocked_by(&self, outage: &Range<Micros>) -> f64 {
        let held_at_the_end = padded(outage, SLACK).contains(&self.span.end);
        if !self.waited() {
            return if held_at_the_end { CERTAIN } else { 0.0 };
        }
        // One that had stalled before the outage began did so for another reason.
        let share = if outage.start <= self.span.start + STALL { self.share_in(outage) } else { 0.0 };
        (CERTAIN * share).max(if held_at_the_end && self.symptom == Symptom::Broken {
            PLAUSIBLE
        } else {
            0.0
        })
    }

    /// How well by something that could add up to so many seconds to each request while it holds.
    pub fn slowed_by(&self, span: &Range<Micros>, seconds: f64) -> f64 {
        let could_explain = seconds / self.wait().min(LONGEST_TO_EXPLAIN).seconds();
        if self.waited() { could_explain.min(0.9 * self.blocked_by(span)) } else { 0.0 }
    }

    /// How much of its wait lies in a span.
    pub fn share_in(&self, span: &Range<Micros>) -> f64 {
        (span.end.min(self.span.end) - span.start.max(self.span.start)).seconds()
            / self.wait().seconds().max(1e-6)
    }

    /// Writes that are imagined to have hung for a second, at a time and shortly before it. What explains one of them
    /// may have led to what happened then.
    pub fn imagined_at(&self, time: Micros) -> [Self; 2] {
        [time - SLACK, time - Micros::from_millis(2500)].map(|start| Self {
            span: start..start + STALL,
            stage: Stage::Either,
            is_write: true,
            symptom: Symptom::Unanswered,
            ..self.clone()
        })
    }
}
