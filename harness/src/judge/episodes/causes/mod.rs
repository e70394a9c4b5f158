//! The causes. Each says how well it explains a trouble, and has the histories for and against it beside it.

mod apiserver_down;
mod backend_down;
mod certificate;
mod client_network;
mod dead_connection;
mod defragment;
mod health_check;
mod lb_down;
mod lb_limit;
mod leader_change;
mod member_unreachable;
mod no_quorum;
mod overload;
mod path;
mod peer_network;
mod queueing;
mod quota;
mod slow_disk;
mod unknown;
mod webhook;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(super) use self::backend_down::describe as describe_marking;
use super::{
    seen::Seen,
    trouble::{STRONG, Trouble},
    why::{Why, strongest},
};
use crate::history::{Micros, Topic};

/// Of two that explain a request about as well, the one that is listed first holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Certificate,
    Quota,
    Webhook,
    LbDown,
    HealthCheck,
    ApiserverDown,
    NoQuorum,
    MemberUnreachable,
    Defragment,
    LeaderChange,
    SlowDisk,
    PeerNetwork,
    BackendDown,
    LbLimit,
    ClientNetwork,
    DeadConnection,
    Queueing,
    Overload,
    /// Also one that a later release named.
    #[serde(other)]
    Unknown,
}

pub struct Rule {
    /// In words that follow "because", and fit any of its episodes.
    pub because: &'static str,
    /// For a reader who does not know how a control plane works.
    pub meaning: &'static str,
    helps: &'static str,
    /// What follows `chaos run` to show it.
    pub example: &'static str,
    /// Whether a line of a log with this topic bears on it.
    pub(super) quotes: fn(&Topic) -> bool,
    explain: fn(&Trouble, &Seen) -> Option<Why>,
}

/// Those that can keep an apiserver from its etcd.
const OF_ETCD: [Cause; 7] = [
    Cause::Certificate,
    Cause::NoQuorum,
    Cause::MemberUnreachable,
    Cause::Defragment,
    Cause::LeaderChange,
    Cause::SlowDisk,
    Cause::PeerNetwork,
];
/// Those that can keep a member that runs from the others.
const OF_A_MEMBER: [Cause; 3] = [Cause::Certificate, Cause::SlowDisk, Cause::PeerNetwork];

impl Cause {
    pub const ALL: [Self; 19] = [
        Self::Certificate,
        Self::Quota,
        Self::Webhook,
        Self::LbDown,
        Self::HealthCheck,
        Self::ApiserverDown,
        Self::NoQuorum,
        Self::MemberUnreachable,
        Self::Defragment,
        Self::LeaderChange,
        Self::SlowDisk,
        Self::PeerNetwork,
        Self::BackendDown,
        Self::LbLimit,
        Self::ClientNetwork,
        Self::DeadConnection,
        Self::Queueing,
        Self::Overload,
        Self::Unknown,
    ];

    pub fn rule(self) -> &'static Rule {
        match self {
            Self::Certificate => &certificate::RULE,
            Self::Quota => &quota::RULE,
            Self::Webhook => &webhook::RULE,
            Self::LbDown => &lb_down::RULE,
            Self::HealthCheck => &health_check::RULE,
            Self::ApiserverDown => &apiserver_down::RULE,
            Self::NoQuorum => &no_quorum::RULE,
            Self::MemberUnreachable => &member_unreachable::RULE,
            Self::Defragment => &defragment::RULE,
            Self::LeaderChange => &leader_change::RULE,
            Self::SlowDisk => &slow_disk::RULE,
            Self::PeerNetwork => &peer_network::RULE,
            Self::BackendDown => &backend_down::RULE,
            Self::LbLimit => &lb_limit::RULE,
            Self::ClientNetwork => &client_network::RULE,
            Self::DeadConnection => &dead_connection::RULE,
            Self::Queueing => &queueing::RULE,
            Self::Overload => &overload::RULE,
            Self::Unknown => &unknown::RULE,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Rule {
    pub fn remedy(&self) -> String {
        if self.example.is_empty() {
            return self.helps.to_owned();
        }
        format!("{} `chaos run {}` shows it.", self.helps, self.example)
    }
}

/// The best explanation but `overload`, which any outage's backlog can bring.
pub(super) fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    among(Cause::ALL.into_iter().filter(|cause| *cause != Cause::Overload), trouble, seen)
}

pub(super) fn last_resort(trouble: &Trouble, seen: &Seen) -> Why {
    strongest((overload::RULE.explain)(trouble, seen)).unwrap_or_else(|| unknown::why(trouble, seen))
}

fn among(causes: impl IntoIterator<Item = Cause>, trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let best = strongest(causes.into_iter().filter_map(|cause| (cause.rule().explain)(trouble, seen)));
    best.filter(|why| why.strength >= STRONG || !overload::holds(trouble, seen))
}

/// Which of some causes held at a time, for a trouble's apiserver or member.
fn held_at(time: Micros, causes: &[Cause], trouble: &Trouble, seen: &Seen) -> Option<Why> {
    trouble.imagined_at(time).iter().find_map(|imagined| among(causes.iter().copied(), imagined, seen))
}
