//! `lb_down`: the load balancer that the client uses did not run, nobody had its address, or its connection's worker went.

use super::{Cause, Rule, Seen, Trouble, Why, strongest};
use crate::{
    judge::episodes::{
        seen::padded,
        trouble::{SLACK, STRONG, Symptom},
    },
    scenario::Node,
};

pub const RULE: Rule = Rule {
    because: "the load balancer had stopped, was frozen, or had lost its address",
    meaning: "Every request passes through the load balancer, and a connection lives in one process of it. When \
        that stops, or its address moves to another machine, clients wait or are cut off, however well the \
        apiservers are.",
    helps: "Run replicas behind a shared address that follows the load balancer's health, or a proxy on each \
        client. Reload it, and do not restart it.",
    example: "vip-failover",
    quotes: |_| false,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    if trouble.is_direct || !trouble.may_be_of_the_way() {
        return None;
    }
    let near = padded(&trouble.span, SLACK);
    let holders = &seen.front.holders.past;
    let halts = seen.processes.all_halts().touching(&near).filter(|halt| halt.what.0.0.is_balancer());
    let halted = halts.filter_map(|halt| {
        let node = halt.what.0.1;
        // Of several replicas, one matters only while it has the address.
        let span = if [Node::LB, trouble.from].contains(&node) {
            halt.span.clone()
        } else {
            let mut held = holders.touching(&halt.span).filter(|spell| spell.what.1.contains(&node));
            let first = held.next()?;
            halt.span.start.max(first.span.start)
                ..halt.span.end.min(held.next_back().unwrap_or(first).span.end)
        };
        Some(Why::seen_at(
            Cause::LbDown,
            trouble.blocked_by(&span),
            halt.span.start,
            seen.processes.describe(halt),
        ))
    });
    let unheld = holders.touching(&near).filter(|spell| spell.what.1.is_empty()).map(|spell| {
        let because = "no replica of the load balancer had the shared address".to_owned();
        Why::seen_at(Cause::LbDown, trouble.blocked_by(&spell.span), spell.span.start, because)
    });

    let was_cut = trouble.symptom == Symptom::Broken && trouble.node.is_some();
    let moved =
        holders.touching(&near).skip(1).filter(|spell| was_cut && !spell.what.1.is_empty()).map(|spell| {
            Why::seen_at(
                Cause::LbDown,
                STRONG,
                spell.span.start,
                "the shared address moved to another replica".to_owned(),
            )
        });
    let end = trouble.span.end;
    let exited = seen.front.worker_exits.at(end).filter(|_| was_cut).map(|exit| {
        Why::seen_at(
            Cause::LbDown,
            STRONG,
            exit.span.start,
            "a worker of the load balancer exited".to_owned(),
        )
    });
    strongest(halted.chain(unheld).chain(moved).chain(exited))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn it_is_frozen_or_nobody_has_its_address() {
        observed().frozen(11.0..14.0, "nginx", "lb").hangs(11.0, json!({})).blames(&[LbDown]);
        let mut story = observed();
        story.at(11.0, "vip", json!({"holders": []})).at(14.0, "vip", json!({"holders": ["lb2"]}));
        story.hangs(11.0, json!({"node": null})).blames(&[LbDown]);
    }

    #[test]
    fn a_spare_replica_and_a_client_that_goes_around_it_do_not_count() {
        let mut story = observed();
        story.at(10.0, "vip", json!({"holders": ["lb1"]})).frozen(11.0..14.0, "nginx", "lb2");
        story.hangs(11.0, json!({})).blames(&[Unknown]);
        let mut story = observing("{load: {api: {requests: {via: cp2}}}, phases: [{for: 60s}]}");
        story.frozen(11.0..14.0, "nginx", "lb").hangs(11.0, json!({})).blames(&[Unknown]);
    }
}
