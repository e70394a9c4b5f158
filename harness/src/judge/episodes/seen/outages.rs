//! Outages that no single observation shows: those of an apiserver, and of etcd's quorum.

use std::collections::BTreeSet;

use super::{Seen, Track, padded};
use crate::{
    history::{Micros, ProcessState, Service, Source},
    judge::{spans::Spans, words::seconds},
    scenario::{Node, Program},
};

/// An apiserver is asked within so long once requests fail.
const LOOK: Micros = Micros::SECOND;
/// An election takes up to two election timeouts, and a second round as long again.
const LONGEST_ELECTION: Micros = Micros::from_millis(4000);

/// From when one stopped, froze or closed its port, until it had started up again.
pub fn of_apiservers(seen: &Seen, end: Micros) -> Track<(Node, String)> {
    let halts = seen.processes.all_halts().iter();
    let halts = halts.filter(|halt| halt.what.0.0 == Program::APISERVER && halt.what.1 != ProcessState::Out);
    let halts =
        halts.map(|halt| (halt.span.start, halt.span.clone(), halt.what.0.1, seen.processes.describe(halt)));
    let closed = seen.apiservers.closed().map(|look| {
        (
            look.since,
            look.since - LOOK..look.t,
            look.node,
            format!("the apiserver on {} had closed its port", look.node),
        )
    });
    let mut signs: Vec<_> = halts.chain(closed).collect();
    // By when each was seen, so that a stop is not told as the port that it closed.
    signs.sort_by_key(|(seen_at, ..)| *seen_at);
    let mut outages: Track<(Node, String)> = Track::default();
    for (_, span, node, text) in signs {
        if !outages.at(span.end).any(|known| known.what.0 == node) {
            let back = seen.apiservers.back(node, span.end).unwrap_or(span.end);
            outages.add(span.start..back.min(end), (node, text));
        }
    }
    outages
}

/// From when no member could reach a majority, until there was a leader again.
pub fn of_quorum(seen: &Seen) -> Track<Vec<(Micros, String)>> {
    let halts = seen.processes.all_halts().iter().filter(|halt| halt.what.0.0 == Program::ETCD);
    let cuts =
        seen.network.cuts(&(Micros(0)..Micros::FOREVER)).filter(|cut| cut.what.0.service == Service::Peer);
    let spans = halts.map(|halt| &halt.span).chain(cuts.map(|cut| &cut.span));
    let edges = Vec::from_iter(spans.flat_map(|span| [span.start, span.end]).collect::<BTreeSet<_>>());
    let mut lost: Spans = edges
        .windows(2)
        .filter(|pair| !has_quorum(seen, pair[0] + Micros(1)))
        .map(|pair| pair[0]..pair[1])
        .collect();
    for spell in seen.etcd.leaderless.iter() {
        let is_alone = seen.members(spell.span.start).len() == 1;
        let is_long = spell.span.end - spell.span.start >= LONGEST_ELECTION;
        let is_unexplained =
            !seen.has(Source::Connections) && (is_long || is_alone) && !seen.saturated.covers(&spell.span);
        if lost.touches(&padded(&spell.span, LOOK)) || is_unexplained {
            lost.add(spell.span.start - LOOK..spell.span.end);
        }
    }

    let mut losses = Track::default();
    for span in lost.iter() {
        let halts = seen.processes.all_halts().touching(&span);
        let halts: Vec<_> =
            halts.filter(|halt| halt.what.0.0 == Program::ETCD && halt.what.1 != ProcessState::Out).collect();
        let is_between_running = |node: Node| halts.iter().all(|halt| halt.what.0.1 != node);
        let cuts = seen.network.cuts(&span).filter(|cut| {
            let route = cut.what.0;
            route.service == Service::Peer && is_between_running(route.from) && is_between_running(route.to)
        });
        let mut facts: Vec<_> =
            halts.iter().map(|halt| (halt.span.start, seen.processes.describe(halt))).collect();
        facts.extend(cuts.map(|cut| (cut.span.start, cut.what.0.describe(cut.what.1))));
        facts.extend(seen.etcd.leaderless.touching(&span).take(1).map(|spell| {
            (
                spell.span.start,
                format!("etcd had no leader, for {}", seconds((spell.span.end - spell.span.start).seconds())),
            )
        }));
        losses.add(span, facts);
    }
    losses
}

fn has_quorum(seen: &Seen, time: Micros) -> bool {
    let members = seen.members(time);
    let runs = |node: &&Node| seen.processes.halts(Program::ETCD, **node, &(time..time)).next().is_none();
    let running = || members.iter().filter(runs);
    let reaches =
        |one: Node, other: Node| !seen.network.cuts(&(time..time)).any(|cut| cut.what.0.joins(one, other));
    running().any(|&one| 2 * running().filter(|&&other| reaches(one, other)).count() > members.len())
}
