//! `backend_down`: the load balancer had no backend for the request, or had just marked its backend down.

use super::{Cause, OF_ETCD, Rule, Seen, Trouble, Why, held_at, overload};
use crate::{
    history::Micros,
    judge::episodes::{
        seen::{Marking, padded},
        trouble::{SLACK, STRONG, Stage, Symptom},
    },
    scenario::Node,
};

pub const RULE: Rule = Rule {
    because: "the load balancer had no backend for them",
    meaning: "The load balancer passes each connection to an apiserver that it holds to be up. With none, it \
        closes the connection at once. Nothing that was observed says why it had none.",
    helps: "Add a new backend, and wait until it is up, before you drain or remove the last old one. Read the \
        apiserver's `/readyz?verbose`.",
    example: "lb-no-backend",
    quotes: |_| false,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let why = Why::new(Cause::BackendDown, 0.8 * STRONG, RULE.because);
    let none = without_backend(trouble, seen)
        .map(|since| (since, "the load balancer had no backend to use".to_owned()));
    let Some((node, marking)) = marking(trouble, seen) else { return Some(why.with_all([none?])) };
    let t = marking.span.start;
    let unready = seen.apiservers.looks(node, &marking.span).find(|look| !look.failing.is_empty());
    let leaving = unready.filter(|look| look.is_shutting_down()).map(|_| {
        Why::seen_at(Cause::ApiserverDown, STRONG, t, format!("the apiserver on {node} was shutting down"))
            .on(node)
    });
    let unready = unready
        .map(|look| (look.t, format!("the `/readyz` of {node} failed on {}", look.failing.join(", "))));
    let why = why.with(t, describe(marking)).with_all(none).with_all(unready);

    let causes = [&[Cause::ApiserverDown, Cause::ClientNetwork], &OF_ETCD[..]].concat();
    let checked = Trouble { node: Some(node), from: Node::LB, ..trouble.clone() };
    Some(match held_at(t, &causes, &checked, seen).or(leaving).or_else(|| overload::at(t, seen)) {
        Some(earlier) => Why { strength: 2.0 * STRONG, ..why.after(Some(earlier)) },
        None => why,
    })
}

/// Since when, if a new connection was closed for that.
fn without_backend(trouble: &Trouble, seen: &Seen) -> Option<Micros> {
    let was_turned_away = !trouble.is_direct
        && trouble.stage != Stage::Connected
        && matches!(trouble.symptom, Symptom::Broken | Symptom::Failed);
    let end = trouble.span.end;
    seen.front
        .without_backend
        .past
        .touching(&padded(&(end..end), SLACK))
        .find(|_| was_turned_away)
        .map(|spell| spell.span.start)
}

/// That of the last backend to go, or the one that had the request's own connection closed.
pub fn marking<'a>(trouble: &Trouble, seen: &'a Seen) -> Option<(Node, &'a Marking)> {
    let end = trouble.span.end;
    let mut markings = seen.front.markings(&(end..end));
    if without_backend(trouble, seen).is_some() {
        return markings.next_back();
    }
    let was_cut = !trouble.is_direct && trouble.symptom == Symptom::Broken;
    markings
        .find(|(node, marking)| was_cut && trouble.node == Some(*node) && marking.span.start + SLACK >= end)
}

pub fn describe(marking: &Marking) -> String {
    let ((server, _), reason) = &marking.what;
    format!("the load balancer marked {server} down: {reason}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn with_no_reason_seen_it_is_the_cause_and_otherwise_a_link() {
        observed().backends(12.0, 0).is_turned_away(12.5).blames(&[BackendDown]);
        let mut story = observed();
        story
            .frozen(11.0..20.0, "etcd", "cp1")
            .frozen(11.0..20.0, "etcd", "cp2")
            .marks_down(13.0, "cp3")
            .backends(13.0, 0);
        story.is_turned_away(14.0).blames(&[NoQuorum, BackendDown]);
    }

    #[test]
    fn one_backend_is_enough_and_a_kept_connection_needs_none() {
        observed().backends(12.0, 1).is_turned_away(12.5).blames(&[Unknown]);
        observed().backends(12.0, 0).hangs(12.5, json!({})).blames(&[Unknown]);
    }
}
