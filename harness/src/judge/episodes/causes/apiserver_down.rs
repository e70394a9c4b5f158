//! `apiserver_down`: the request's apiserver, or one that the load balancer may have sent it to, could not serve.

use super::{Cause, OF_ETCD, Rule, Seen, Trouble, Why, held_at, strongest};
use crate::{
    history::Micros,
    judge::episodes::{
        seen::padded,
        trouble::{SLACK, Symptom},
    },
};

/// What held so long before an apiserver stopped did not merely stop with it, as its node's etcd may.
const EARLIER: Micros = Micros::from_millis(2000);
/// A load balancer uses a server that it has marked down only if it has too few others.
const AVOIDED: f64 = 0.25;

pub const RULE: Rule = Rule {
    because: "their apiserver had stopped or was frozen",
    meaning: "A client's connection stays with one apiserver. If that stops, what is under way fails. If it \
        freezes or its machine vanishes, nothing tells the client, which waits. New connections go there too \
        until the load balancer has noticed.",
    helps: "Stop apiservers with `--shutdown-delay-duration`. Have the load balancer check often, and end the \
        sessions of a backend that it marks down, as the `hardened` preset does.",
    example: "pinned-to-dead-node",
    quotes: |_| false,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    // One that is starting up refuses requests for want of its roles and its caches.
    if matches!(trouble.symptom, Symptom::Distrusted | Symptom::DatabaseFull | Symptom::Webhook) {
        return None;
    }
    let outages = seen.apiserver_outages.touching(&padded(&trouble.span, SLACK));
    strongest(outages.filter(|outage| trouble.node.is_none_or(|node| node == outage.what.0)).map(|outage| {
        let (node, what) = outage.what.clone();
        let start = outage.span.start;
        let weight = if trouble.nodes(seen).contains(&node) { 1.0 } else { AVOIDED };
        let own = Trouble { node: Some(node), ..trouble.clone() };
        // Its probes have it restarted when its etcd has long been unable to serve.
        let earlier = held_at(start - EARLIER, &OF_ETCD, &own, seen)
            .filter(|_| seen.processes.failed_probes(node, start));
        Why::seen_at(Cause::ApiserverDown, weight * trouble.blocked_by(&outage.span), start, what)
            .on(node)
            .after(earlier)
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn it_is_down_until_it_has_started_up() {
        let mut story = observed();
        story.state(11.0, "apiserver", "cp2", "down").state(12.0, "apiserver", "cp2", "running");
        story.readiness(12.0..16.0, "cp2", &["informer-sync"]).readiness(16.0..20.0, "cp2", &[]);
        story.clone().fails(15.0, "403 forbidden", json!({})).blames(&[ApiserverDown]);
        story.fails(19.0, "403 forbidden", json!({})).blames(&[Unknown]);
    }

    #[test]
    fn one_that_answers_as_it_thaws_is_back() {
        let mut story = observed();
        story.frozen(11.0..13.0, "apiserver", "cp2").at(
            13.1,
            "readiness",
            json!({"since": 12.0, "node": "cp2"}),
        );
        story.readiness(22.0..23.0, "cp2", &[]).fails(18.0, "403 forbidden", json!({})).blames(&[Unknown]);
    }

    #[test]
    fn another_apiserver_is_not_it() {
        observed().frozen(11.0..14.0, "apiserver", "cp3").hangs(11.0, json!({})).blames(&[Unknown]);
    }

    #[test]
    fn one_that_the_load_balancer_no_longer_has_is_not_it() {
        let mut story = observed();
        story.state(11.0, "apiserver", "cp1", "down").marks_down(14.0, "cp2").backends(14.0, 0);
        story.is_turned_away(16.0).blames(&[BackendDown]);
    }

    #[test]
    fn one_that_its_probes_end_has_its_etcd_before_it() {
        let mut story = observed();
        story
            .frozen(11.0..19.0, "etcd", "cp2")
            .state(20.0, "apiserver", "cp2", "down")
            .is_turned_away(22.0)
            .blames(&[ApiserverDown]);
        let killed = json!({"stopped": 20.0, "program": "apiserver", "node": "cp2", "killed_for": "probes", "last_words": []});
        story.at(21.0, "pod_stopped", killed).blames(&[MemberUnreachable, ApiserverDown]);
    }
}
