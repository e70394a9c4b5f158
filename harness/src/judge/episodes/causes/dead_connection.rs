//! `dead_connection`: the request got no answer while a connection on its way was stuck, and new ones on that path worked.

use super::{Cause, Rule, Seen, Trouble, Why, client_network, strongest};
use crate::judge::episodes::{
    seen::Flaw,
    trouble::{CERTAIN, STRONG, Stage, Symptom},
};

/// The connection that is stuck may be another client's.
const WEIGHT: f64 = STRONG / CERTAIN * 1.1;

pub const RULE: Rule = Rule {
    because: "their connection was dead, while new ones worked",
    meaning: "When a firewall or a NAT forgets a connection, neither end is told. A Kubernetes client sends all \
        its requests down one connection, so all of them vanish, and it does not think to open another. The \
        kernel gives up only after a quarter of an hour.",
    helps: "Keep HTTP/2 pings on, which client-go does since 1.19, and shorten them with \
        `HTTP2_READ_IDLE_TIMEOUT_SECONDS` and `HTTP2_PING_TIMEOUT_SECONDS`.",
    example: "dead-connection",
    quotes: |_| false,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    if trouble.stage == Stage::Connecting || trouble.symptom == Symptom::Slow || !trouble.may_be_of_the_way()
    {
        return None;
    }
    let nodes = trouble.nodes(seen);
    let dead = seen.network.flaws.touching(&trouble.span).filter(|spell| {
        spell.what.1 == Flaw::DeadConnection && client_network::is_on_the_way(spell.what.0, trouble, &nodes)
    });
    strongest(dead.map(|spell| {
        let (route, flaw) = spell.what;
        Why::seen_at(
            Cause::DeadConnection,
            WEIGHT * trouble.blocked_by(&spell.span),
            spell.span.start,
            route.describe(flaw),
        )
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn it_takes_a_new_connection_that_works() {
        let mut story = observed();
        story.cut(11.0..16.0, ["client", "lb", "api"]).hangs(11.0, json!({}));
        story.clone().dialled(12.0, ["client", "lb"], true).blames(&[DeadConnection]);
        story
            .dialled(12.0, ["client", "lb"], false)
            .dialled(14.0, ["client", "lb"], true)
            .blames(&[ClientNetwork]);
    }

    #[test]
    fn a_request_that_was_answered_was_on_another() {
        let mut story = observed();
        story.cut(11.0..16.0, ["client", "lb", "api"]).dialled(12.0, ["client", "lb"], true);
        story.request(11.0, 2.0, json!({})).blames(&[Unknown]);
    }
}
