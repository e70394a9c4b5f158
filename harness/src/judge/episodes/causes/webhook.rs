//! `webhook`: the answer names one, or the apiserver logged a slow or failed call while a write waited.

use super::{Cause, Rule, Seen, Trouble, Why, strongest};
use crate::{
    history::{Micros, Topic, WebhookCall},
    judge::episodes::{
        seen::padded,
        trouble::{CERTAIN, PLAUSIBLE, Symptom},
    },
    judge::words::seconds,
};

/// Of many calls in a second, only the first few are recorded.
const RECORDED: Micros = Micros::SECOND;

pub const RULE: Rule = Rule {
    because: "an admission webhook held or refused them",
    meaning: "Before the apiserver stores a write, it asks each admission webhook that has registered for it, and \
        waits for the answer. One that is slow or gone holds every such write until its timeout, even if it \
        is set to fail open.",
    helps: "Give the webhook a short `timeoutSeconds`, more than one replica, and rules that leave out Leases \
        and `kube-system`.",
    example: "webhook-eats-lease",
    quotes: |topic| matches!(topic, Topic::Webhook { .. }),
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let is_named = trouble.symptom == Symptom::Webhook;
    if !(is_named || trouble.is_write && trouble.may_be_of_storage()) {
        return None;
    }
    let nodes = trouble.nodes(seen);
    let lines = seen.logs(&padded(&trouble.span, RECORDED)).filter(|line| nodes.contains(&line.what.node));
    let logged = strongest(lines.filter_map(|line| {
        let Topic::Webhook { name, call } = &line.what.topic else { return None };
        let (strength, what) = match call {
            // It may have been any write's, so one that took far less than this write did explains little.
            WebhookCall::Took(took) if trouble.waited() => {
                let share = (took.seconds() / trouble.wait().seconds()).min(1.0);
                (
                    share * trouble.blocked_by(&padded(&line.span, RECORDED)),
                    format!("took {}", seconds(took.seconds())),
                )
            }
            // A client that gives up for another reason may happen to cut a call short.
            WebhookCall::Unanswered
                if trouble.symptom != Symptom::Slow
                    && trouble.waited()
                    && trouble.span.end <= line.span.end + RECORDED =>
            {
                (2.0 * PLAUSIBLE, "did not answer".to_owned())
            }
            // One that fails open at once does no harm. Of a program's request only the status is known.
            WebhookCall::Failed
                if is_named || trouble.symptom == Symptom::ServerError && !trouble.waited() =>
            {
                (PLAUSIBLE, "failed".to_owned())
            }
            _ => return None,
        };
        let fact = format!("the apiserver on {} called the webhook {name}, which {what}", line.what.node);
        Some(
            Why::new(Cause::Webhook, strength, format!("the webhook {name} held or refused them"))
                .with(line.span.start, fact),
        )
    }));
    if is_named {
        return Some(Why {
            strength: CERTAIN + 1.0,
            ..logged.unwrap_or(Why::new(Cause::Webhook, 0.0, RULE.because))
        });
    }
    logged
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    fn called(call: serde_json::Value) -> serde_json::Value {
        json!({"webhook": {"name": "guard", "call": call}})
    }

    #[test]
    fn a_slow_call_or_a_refusal_is_it() {
        let mut story = observed();
        story.request(11.0, 1.6, json!({})).logs(12.6, "apiserver", "cp2", called(json!({"took": 1.5})));
        assert_eq!(story.blames(&[Webhook]).because, "the webhook guard held or refused them");
        observed()
            .hangs(11.0, json!({}))
            .logs(13.0, "apiserver", "cp2", called(json!("unanswered")))
            .blames(&[Webhook]);
        observed()
            .fails(11.0, "400 admission webhook \"guard\" denied the request", json!({}))
            .blames(&[Webhook]);
    }

    #[test]
    fn one_that_is_quick_or_fails_open_is_not_and_none_holds_a_read() {
        observed()
            .request(11.0, 2.0, json!({}))
            .logs(13.0, "apiserver", "cp2", called(json!("unanswered")))
            .blames(&[Unknown]);
        for call in [json!({"took": 0.1}), json!("failed")] {
            observed().hangs(11.0, json!({})).logs(13.0, "apiserver", "cp2", called(call)).blames(&[Unknown]);
        }
        observed()
            .hangs(11.0, json!({"verb": "get"}))
            .logs(13.0, "apiserver", "cp2", called(json!({"took": 2})))
            .blames(&[Unknown]);
    }
}
