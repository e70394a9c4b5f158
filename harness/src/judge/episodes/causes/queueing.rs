//! `queueing`: the apiserver answered 429, or had requests waiting in a priority level while this one did.

use super::{Cause, OF_ETCD, Rule, Seen, Trouble, Why, held_at};
use crate::{
    history::Micros,
    judge::episodes::{
        seen::padded,
        trouble::{STRONG, Symptom},
    },
    judge::words::count,
};

pub const RULE: Rule = Rule {
    because: "the apiserver had no place for them, and held or refused them",
    meaning: "The apiserver works on only so many requests at once, and shares those places among its clients by \
        priority and fairness. When a level's places are taken, its further requests wait in a queue, or get \
        the answer 429.",
    helps: "Give a heavy client a FlowSchema and a priority level of its own, have it watch and not list, or \
        raise `--max-requests-inflight`.",
    example: "list-flood",
    quotes: |_| false,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let nodes = trouble.nodes(seen);
    let looks = seen.apiservers.queues.touching(&padded(&trouble.span, Micros::from_millis(500)));
    let levels = looks
        .filter(|look| nodes.contains(&look.what.node))
        .flat_map(|look| look.what.waiting.iter().map(move |level| (&look.what, level)));
    let longest = levels.max_by_key(|(_, (_, waiting))| **waiting).map(|(look, (level, waiting))| {
        (
            look.t,
            format!(
                "{} waited in the priority level `{level}` on {}",
                count(*waiting as usize, "request"),
                look.node
            ),
        )
    });
    let was_refused = trouble.symptom == Symptom::TooMany;
    if !(was_refused || longest.is_some() && trouble.waited() && trouble.may_be_of_storage()) {
        return None;
    }
    // The places fill up whenever what is behind the apiserver stalls.
    let earlier = held_at(trouble.span.start, &[&[Cause::Webhook], &OF_ETCD[..]].concat(), trouble, seen);
    let strength = if was_refused && earlier.is_some() { STRONG } else { 0.7 * STRONG };
    Some(Why::new(Cause::Queueing, strength, RULE.because).with_all(longest).after(earlier))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    const TOO_MANY: &str = "429 Too many requests, please try again later.";

    #[test]
    fn it_is_refused_or_waits_in_a_queue() {
        observed().fails(11.0, TOO_MANY, json!({})).blames(&[Queueing]);
        let queue = |node: &str| json!({"node": node, "waiting": {"global-default": 9}});
        observed().at(12.0, "queues", queue("cp2")).hangs(11.0, json!({})).blames(&[Queueing]);
        observed().at(12.0, "queues", queue("cp3")).hangs(11.0, json!({})).blames(&[Unknown]);
    }

    #[test]
    fn what_filled_the_queue_comes_first() {
        observed()
            .frozen(11.0..15.0, "etcd", "cp2")
            .fails(13.0, TOO_MANY, json!({}))
            .blames(&[MemberUnreachable, Queueing]);
        observed().uses(10..15, 2.0, 0.0).fails(13.0, TOO_MANY, json!({})).blames(&[Overload]);
    }
}
