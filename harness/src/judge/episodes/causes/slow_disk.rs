//! `slow_disk`: syncs took long on the request's own member, on the leader, or on too many for a majority.

use super::{Cause, Rule, Seen, Trouble, Why, strongest};
use crate::{
    history::{Micros, Topic},
    judge::words::seconds,
};

/// A write may wait for the sync under way, for its own and for a commit, on the leader and on its own member.
const SYNCS_IN_A_WRITE: f64 = 6.0;
/// Twice what etcd's authors allow.
const SLOW: Micros = Micros::from_millis(20);

pub const RULE: Rule = Rule {
    because: "etcd's syncs to disk were slow",
    meaning: "etcd answers a write only once it is safe on the disks of most members, and a member does nothing \
        else while it waits for its disk. A leader that waits for long enough is taken for dead, and is \
        replaced.",
    helps: "Give etcd a disk of its own, on which 99% of syncs take under 10 ms. Until then a longer \
        `--election-timeout` spares the elections.",
    example: "slow-disk-elections",
    quotes: |topic| *topic == Topic::SlowSync,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    if !trouble.may_be_of_storage() {
        return None;
    }
    let time = trouble.span.start;
    let of_member = |member| {
        let looks = seen
            .etcd
            .syncs
            .touching(&trouble.span)
            .filter(|look| look.what.node == member && look.what.longest >= SLOW);
        let span = looks.clone().next()?.span.start..looks.clone().next_back()?.span.end;
        let longest = looks.clone().map(|look| look.what.longest).max()?.seconds();
        let total: f64 = looks.map(|look| look.what.total.seconds()).sum();
        let fact = format!("syncs on {member} took {} or more", seconds(longest));
        let strength = trouble.slowed_by(&span, (SYNCS_IN_A_WRITE * longest).min(2.0 * total));
        Some((
            member,
            strongest([Why::new(Cause::SlowDisk, strength, RULE.because)
                .with(span.start.max(time - Micros::SECOND), fact)])?,
        ))
    };
    let slow: Vec<_> = seen.members(time).into_iter().filter_map(of_member).collect();
    let needed = [trouble.members(seen), Vec::from_iter(seen.etcd.leader(time))].concat();
    let matters = |member| needed.contains(member) || seen.is_needed(slow.len(), time);
    let facts = slow.iter().flat_map(|(_, why)| why.facts.clone()).collect();
    Some(Why {
        facts,
        ..strongest(slow.iter().filter(|(member, _)| matters(member)).map(|(_, why)| why.clone()))?
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn it_is_its_own_member_or_the_leader() {
        for node in ["cp1", "cp2"] {
            observed().syncs(11.0..14.0, node, 0.5).hangs(11.0, json!({})).blames(&[SlowDisk]);
        }
    }

    #[test]
    fn another_follower_or_a_small_delay_is_not_it() {
        observed().syncs(11.0..14.0, "cp3", 0.5).hangs(11.0, json!({})).blames(&[Unknown]);
        observed().syncs(11.0..14.0, "cp1", 0.05).hangs(11.0, json!({})).blames(&[Unknown]);
    }
}
