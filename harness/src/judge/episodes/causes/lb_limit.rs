//! `lb_limit`: a new connection waited while the load balancer left connections waiting, or was closed when it logged a limit.

use super::{Cause, Rule, Seen, Trouble, Why, strongest};
use crate::{
    history::{Micros, Topic},
    judge::episodes::{
        seen::{Track, padded},
        trouble::{CERTAIN, STRONG, Stage},
    },
    judge::words::count,
};

/// On a busy host connections wait too.
const WEIGHT: f64 = 0.9 * STRONG / CERTAIN;

pub const RULE: Rule = Rule {
    because: "the load balancer was at a limit of its own",
    meaning: "The load balancer holds only so many connections at once, and watches keep theirs for good. At that \
        limit it leaves new clients waiting or turns them away, while those that are connected, and the \
        apiservers, are well.",
    helps: "Raise `maxconn` or `worker_connections`, and the descriptor limit with it, to well above the number \
        of clients.",
    example: "lb-connection-limit",
    quotes: |topic| *topic == Topic::Limit,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    if trouble.is_direct || trouble.stage == Stage::Connected || !trouble.may_be_of_the_way() {
        return None;
    }
    let near = padded(&trouble.span, Micros::SECOND);
    let waiting = |track: &Track<u32>, what: &str| {
        // One look may catch a connection in passing.
        let mut looks = track.touching(&near).filter(|_| trouble.waited());
        let most = looks.clone().map(|look| look.what).max()?;
        let span = looks.next()?.span.start..looks.next_back()?.span.end;
        let fact = format!("up to {} waited {what}", count(most as usize, "connection"));
        Some(
            Why::new(Cause::LbLimit, WEIGHT * trouble.blocked_by(&span), RULE.because).with(span.start, fact),
        )
    };
    let logged = seen.said(&Topic::Limit, &near).next().map(|line| {
        Why::new(Cause::LbLimit, STRONG, RULE.because)
            .with(line.t, format!("{} logged that it had reached a limit", line.program))
    });
    let unaccepted = waiting(&seen.front.unaccepted, "for the load balancer to accept them");
    let queued = waiting(&seen.front.queued, "in the load balancer for a place on a backend");
    strongest([logged, unaccepted, queued].into_iter().flatten())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn a_new_connection_waits_to_be_accepted() {
        observed().unaccepted(11.0..14.0).hangs(11.0, json!({"node": null})).blames(&[LbLimit]);
        observed().logs(11.0, "nginx", "lb", json!("limit")).is_turned_away(11.0).blames(&[LbLimit]);
    }

    #[test]
    fn a_kept_connection_one_look_or_a_frozen_load_balancer_is_not_it() {
        observed().unaccepted(11.0..14.0).hangs(11.0, json!({})).blames(&[Unknown]);
        observed().unaccepted(11.0..11.5).hangs(11.0, json!({"node": null})).blames(&[Unknown]);
        observed()
            .unaccepted(11.0..14.0)
            .frozen(11.0..14.0, "nginx", "lb")
            .hangs(11.0, json!({"node": null}))
            .blames(&[LbDown]);
    }
}
