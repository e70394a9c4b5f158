//! `peer_network`: a path that the request's write had to take within etcd, or to it, was slow or lost packets.

use super::{Cause, Rule, Seen, Trouble, Why, path, strongest};
use crate::{
    history::Service,
    judge::episodes::{seen::Route, trouble::PLAUSIBLE},
};

/// Through a follower a write crosses twice, and a conflict makes the apiserver read and write again.
const ROUND_TRIPS: f64 = 5.0;

pub const RULE: Rule = Rule {
    because: "the network between etcd's members was slow or lost packets",
    meaning: "Every write, and every read that must be up to date, travels between etcd's leader and most of its \
        other members before it is answered. Any delay or loss on those paths is in each request, often \
        several times over.",
    helps: "Keep etcd's members within a few milliseconds of each other, on links that lose nothing and agree on \
        their MTU.",
    example: "large-packets-lost",
    quotes: |_| false,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let time = trouble.span.start;
    let leader = seen.etcd.leader(time).filter(|_| trouble.may_be_of_storage())?;
    let nodes = trouble.nodes(seen);
    let is_on_the_way = |route: Route| match route.service {
        Service::Peer => [route.from, route.to].contains(&leader),
        Service::Etcd => nodes.contains(&route.from),
        Service::Api => false,
    };
    let mut flawed = path::flawed(Cause::PeerNetwork, trouble, seen, ROUND_TRIPS, is_on_the_way);
    // A path that stays cut leaves a member unreachable, or brings an election, and those say more.
    flawed.iter_mut().filter(|path| path.is_cut).for_each(|path| path.why.strength = PLAUSIBLE);

    let followers: Vec<_> = seen
        .members(time)
        .into_iter()
        .filter(|&member| flawed.iter().any(|path| path.route.joins(leader, member)))
        .collect();
    let own = trouble.members(seen);
    let matters = |route: Route| {
        route.service == Service::Etcd
            || seen.is_needed(followers.len(), time)
            || own.iter().any(|&member| route.joins(leader, member))
    };
    strongest(flawed.into_iter().filter(|path| matters(path.route)).map(|path| path.why))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn its_members_path_to_the_leader_is_slow_or_loses_packets() {
        for flaw in [json!({"rtt": 0.6}), json!({"resent": 30})] {
            observed()
                .path(11.0..14.0, ["cp1", "cp2", "peer"], flaw)
                .hangs(11.0, json!({}))
                .blames(&[PeerNetwork]);
        }
    }

    #[test]
    fn a_path_that_it_does_not_need_or_a_small_delay_is_not_it() {
        observed()
            .path(11.0..14.0, ["cp1", "cp3", "peer"], json!({"rtt": 0.6}))
            .hangs(11.0, json!({}))
            .blames(&[Unknown]);
        observed()
            .path(11.0..14.0, ["cp1", "cp2", "peer"], json!({"rtt": 0.05, "resent": 6}))
            .hangs(11.0, json!({}))
            .blames(&[Unknown]);
    }
}
