//! How well a flaw of the network explains a wait, which is the same for any path.

use super::{Cause, Seen, Trouble, Why, strongest};
use crate::{
    history::{Micros, Service},
    judge::episodes::seen::{Flaw, Route},
    scenario::{Node, Program},
};

/// A late acknowledgement alone can make a round trip look as long as 40 ms.
const SLOW: Micros = Micros::from_millis(45);
/// The kernel's round trip is a moving average, which takes so long to reach a new level.
const CATCHING_UP: Micros = Micros::from_millis(3000);

pub struct Flawed {
    pub route: Route,
    pub is_cut: bool,
    pub why: Why,
}

/// Each plausible one, for a request that takes up to so many round trips.
pub fn flawed(
    cause: Cause,
    trouble: &Trouble,
    seen: &Seen,
    round_trips: f64,
    is_meant: impl Fn(Route) -> bool,
) -> Vec<Flawed> {
    let slow =
        seen.network.round_trips(&trouble.span, &is_meant).into_iter().filter(|look| look.what.1 >= SLOW);
    let slow = slow.map(|look| {
        let (route, rtt) = look.what;
        let later =
            seen.network.round_trips(&(look.span.start..look.span.end + CATCHING_UP), |other| other == route);
        (
            route,
            Flaw::Slow(later.first().map_or(rtt, |look| look.what.1)),
            look.span.start,
            trouble.slowed_by(&look.span, round_trips * rtt.seconds()),
        )
    });
    let losing =
        seen.network.flaws.touching(&trouble.span).filter(|spell| is_meant(spell.what.0) && trouble.waited());
    let losing = losing.filter_map(|spell| {
        let (route, flaw) = spell.what;
        // A machine that has vanished answers no packet, and a program that is frozen takes no new connection.
        let mut halted = seen.processes.all_halts().touching(&spell.span).map(|halt| halt.what.0);
        let is_an_end = |(program, node): (Program, Node)| {
            let is_balancer = program.is_balancer() && route.to == Node::LB && node.is_balancer();
            (is_balancer || [route.from, route.to].contains(&node))
                && (program == Program::ETCD) == (route.service != Service::Api)
        };
        let weight = match flaw {
            _ if halted.any(is_an_end) => return None,
            Flaw::Cut => 0.8,
            Flaw::Lossy(_) => 0.45,
            Flaw::DeadConnection | Flaw::Slow(_) => return None,
        };
        Some((route, flaw, spell.span.start, weight * trouble.blocked_by(&spell.span)))
    });
    let explained = slow.chain(losing).filter_map(|(route, flaw, since, strength)| {
        let why = strongest([Why::seen_at(cause, strength, since, route.describe(flaw))])?;
        // Each link that a client may mend has episodes of its own. Those among etcd's members fail together.
        let link = (Some(route.to), (flaw == Flaw::Cut).then_some(since));
        let why = if route.service == Service::Api { Why { subject: link, ..why } } else { why };
        Some(Flawed { route, is_cut: flaw == Flaw::Cut, why })
    });
    explained.collect()
}
