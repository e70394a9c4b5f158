//! `client_network`: a path from the client to the request's apiserver was slow, lost packets, or was cut.

use super::{Cause, Rule, Seen, Trouble, Why, path, strongest};
use crate::{
    history::Service,
    judge::episodes::{seen::Route, trouble::Stage},
    scenario::Node,
};

pub const RULE: Rule = Rule {
    because: "the network between the client and the apiserver was slow or lost packets",
    meaning: "A request crosses the network to the load balancer, and from there to an apiserver. A packet that is \
        lost is sent again after a pause that doubles each time, so requests may go on waiting for a while \
        after the path is whole.",
    helps: "Mend the link, or put clients nearer. Keep connections open, since a new one takes three more round \
        trips.",
    example: "multi-region --set client_rtt=1200ms",
    quotes: |_| false,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    if !trouble.may_be_of_the_way() {
        return None;
    }
    // A large answer takes a second round trip, and a new connection three more.
    let round_trips = if trouble.stage == Stage::Connected { 2.0 } else { 5.0 };
    let nodes = trouble.nodes(seen);
    let flawed = path::flawed(Cause::ClientNetwork, trouble, seen, round_trips, |route| {
        is_on_the_way(route, trouble, &nodes)
    });
    // Its own connections stay unanswered while the load balancer has no room for them.
    let is_queue =
        |route: Route| route.to == Node::LB && seen.front.unaccepted.touching(&trouble.span).nth(1).is_some();
    strongest(flawed.into_iter().filter(|path| !is_queue(path.route)).map(|path| path.why))
}

pub fn is_on_the_way(route: Route, trouble: &Trouble, apiservers: &[Node]) -> bool {
    let is_from_it = route.from == trouble.from || !trouble.is_direct && route.from.is_balancer();
    let is_to_it = apiservers.contains(&route.to) || !trouble.is_direct && route.to.is_balancer();
    route.service == Service::Api && is_from_it && is_to_it
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn either_leg_is_slow_or_cut() {
        observed()
            .path(11.0..14.0, ["client", "lb", "api"], json!({"rtt": 1.1}))
            .hangs(11.0, json!({}))
            .blames(&[ClientNetwork]);
        observed()
            .cut(11.0..15.0, ["lb", "cp2", "api"])
            .dialled(12.0, ["lb", "cp2"], false)
            .hangs(11.0, json!({}))
            .blames(&[ClientNetwork]);
    }

    #[test]
    fn anothers_path_a_small_delay_or_a_machine_that_has_gone_is_not_it() {
        observed()
            .cut(11.0..15.0, ["lb", "cp3", "api"])
            .cut(11.0..15.0, ["op-1", "lb", "api"])
            .hangs(11.0, json!({}))
            .blames(&[Unknown]);
        observed()
            .path(11.0..14.0, ["client", "lb", "api"], json!({"rtt": 0.1}))
            .hangs(11.0, json!({}))
            .blames(&[Unknown]);
        observed()
            .cut(11.0..15.0, ["lb", "cp2", "api"])
            .state(11.0, "apiserver", "cp2", "down")
            .hangs(11.0, json!({}))
            .blames(&[ApiserverDown]);
    }
}
