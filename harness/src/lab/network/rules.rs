//! From the active faults to each node's egress rules. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::Effect;
use crate::scenario::Node;

/// Packets from one node to another; with a port, only those that have it as source or destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub from: Node,
    pub to: Node,
    pub port: Option<u16>,
}

/// What one fault does: an effect on each of some routes.
pub type Impairment = BTreeMap<Route, Effect>;

/// Routes from one node that share a lane, since the same faults do the same to them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bundle {
    pub from: Node,
    pub to: BTreeSet<Node>,
    pub port: Option<u16>,
}

/// A packet meets one rule at most: that of its port if there is one, and else that without a port.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules(pub BTreeMap<Bundle, Effect>);

impl Route {
    fn any_port(self) -> Self {
        Self { port: None, ..self }
    }
}

impl Bundle {
    pub fn has(&self, route: Route) -> bool {
        self.from == route.from && self.port == route.port && self.to.contains(&route.to)
    }
}

impl Rules {
    /// The faults are given by their ids.
    pub fn of(active: &BTreeMap<u32, Impairment>) -> Self {
        let routes: BTreeSet<Route> =
            active.values().flat_map(|impairment| impairment.keys().copied()).collect();
        let mut rules: Vec<(Bundle, Effect, Vec<u32>)> = Vec::new();
        for route in routes {
            let mut effect = Effect::default();
            let mut faults = Vec::new();
            for (&id, impairment) in active {
                for part in
                    BTreeSet::from([route, route.any_port()]).iter().filter_map(|route| impairment.get(route))
                {
                    effect = effect.combine(part);
                    faults.push(id);
                }
            }
            // A rate is each link's own.
            let shared = rules.iter_mut().filter(|_| effect.rate.is_none()).find(|(bundle, theirs, ids)| {
                bundle.from == route.from && bundle.port == route.port && *theirs == effect && *ids == faults
            });
            match shared {
                Some((bundle, ..)) => _ = bundle.to.insert(route.to),
                None => rules.push((
                    Bundle { from: route.from, to: [route.to].into(), port: route.port },
                    effect,
                    faults,
                )),
            }
        }
        Self(rules.into_iter().map(|(bundle, effect, _)| (bundle, effect)).collect())
    }

    /// The rule that packets on this route meet.
    pub fn matching(&self, route: Route) -> Option<(&Bundle, &Effect)> {
        let find = |route: Route| self.0.iter().find(|(bundle, _)| bundle.has(route));
        find(route).or_else(|| find(route.any_port()))
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.from, self.to)?;
        self.port.map_or(Ok(()), |port| write!(f, " on port {port}"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::scenario::Bandwidth;

    fn among(count: u16, effect: &Effect) -> Impairment {
        let nodes = || (1..=count).map(Node::worker);
        let routes = nodes().flat_map(|from| nodes().map(move |to| Route { from, to, port: None }));
        routes.filter(|route| route.from != route.to).map(|route| (route, effect.clone())).collect()
    }

    #[test]
    fn a_fault_among_many_nodes_takes_one_lane_on_each_unless_it_has_a_rate() {
        let delay = Effect::delay(Duration::from_millis(5));
        assert_eq!(Rules::of(&[(1, among(20, &delay))].into()).0.len(), 20);
        assert_eq!(Rules::of(&[(1, among(20, &delay)), (2, among(2, &delay))].into()).0.len(), 22);
        let limited = Effect { rate: Some(Bandwidth(1000)), ..delay };
        assert_eq!(Rules::of(&[(1, among(3, &limited))].into()).0.len(), 6);
    }
}
