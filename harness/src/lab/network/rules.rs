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
    /// Only those above this many bytes, with their IP header.
    pub larger_than: Option<u16>,
}

/// What one fault does: an effect on each of some routes.
pub type Impairment = BTreeMap<Route, Effect>;

/// Routes from one node that share a lane, since the same faults do the same to them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bundle {
    pub from: Node,
    pub to: BTreeSet<Node>,
    pub port: Option<u16>,
    /// Only packets above the first size, and up to the second.
    pub sizes: Option<(u16, u16)>,
}

/// A packet meets one rule at most: that of its port if there is one, and among those that of its size.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules(pub BTreeMap<Bundle, Effect>);

impl Route {
    pub fn any_size(self) -> Self {
        Self { larger_than: None, ..self }
    }

    fn any_port(self) -> Self {
        Self { port: None, ..self }
    }

    /// Whether it has every packet that the other has.
    fn covers(self, other: Self) -> bool {
        (self.from, self.to) == (other.from, other.to)
            && (self.port.is_none() || self.port == other.port)
            && self.larger_than <= other.larger_than
    }
}

impl Bundle {
    /// Whether it has the route's smallest packets.
    pub fn has(&self, route: Route) -> bool {
        let has_size = match (self.sizes, route.larger_than) {
            (Some((above, up_to)), Some(size)) => (above..up_to).contains(&size),
            (sizes, size) => sizes.is_none() && size.is_none(),
        };
        self.from == route.from && self.port == route.port && self.to.contains(&route.to) && has_size
    }
}

impl Rules {
    /// The faults are given by their ids.
    pub fn of(active: &BTreeMap<u32, Impairment>) -> Self {
        let routes = split(active.values().flat_map(|impairment| impairment.keys().copied()).collect());
        let mut rules: Vec<(Bundle, Effect, Vec<u32>)> = Vec::new();
        for &route in &routes {
            let mut effect = Effect::default();
            let mut faults = Vec::new();
            for (&id, impairment) in active {
                let from_any = impairment.range(route.any_port().any_size()..=route);
                for (_, part) in from_any.filter(|(wider, _)| wider.covers(route)) {
                    effect = effect.combine(part);
                    faults.push(id);
                }
            }
            let next = routes.range(route..).nth(1).filter(|next| next.any_size() == route.any_size());
            let sizes = route
                .larger_than
                .map(|above| (above, next.and_then(|next| next.larger_than).unwrap_or(u16::MAX)));
            let own = Bundle { from: route.from, to: [route.to].into(), port: route.port, sizes };
            // A rate is each link's own.
            let shared = rules.iter_mut().filter(|_| effect.rate.is_none()).find(|(bundle, theirs, ids)| {
                (bundle.from, bundle.port, bundle.sizes) == (own.from, own.port, own.sizes)
                    && *theirs == effect
                    && *ids == faults
            });
            match shared {
                Some((bundle, ..)) => _ = bundle.to.insert(route.to),
                None => rules.push((own, effect, faults)),
            }
        }
        Self(rules.into_iter().map(|(bundle, effect, _)| (bundle, effect)).collect())
    }

    /// The rule that the smallest packets on this route meet.
    pub fn matching(&self, route: Route) -> Option<(&Bundle, &Effect)> {
        let narrowest_first = [route, route.any_size(), route.any_port(), route.any_port().any_size()];
        narrowest_first.into_iter().find_map(|route| self.0.iter().find(|(bundle, _)| bundle.has(route)))
    }
}

/// With a route for each port at each size that a fault on all ports singles out, since a port's rule comes first.
fn split(mut routes: BTreeSet<Route>) -> BTreeSet<Route> {
    let sized: Vec<Route> =
        routes.iter().copied().filter(|route| route.port.is_none() && route.larger_than.is_some()).collect();
    for wide in sized {
        let same_link = routes.iter().filter(|route| (route.from, route.to) == (wide.from, wide.to));
        let ports: Vec<Option<u16>> = same_link.map(|route| route.port).collect();
        routes.extend(ports.into_iter().map(|port| Route { port, ..wide }));
    }
    routes
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to {}", self.from, self.to)?;
        self.port.map_or(Ok(()), |port| write!(f, " on port {port}"))?;
        self.larger_than.map_or(Ok(()), |size| write!(f, ", above {size} bytes"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::scenario::Bandwidth;

    fn among(count: u16, effect: &Effect) -> Impairment {
        let nodes = || (1..=count).map(Node::worker);
        let routes =
            nodes().flat_map(|from| nodes().map(move |to| Route { from, to, port: None, larger_than: None }));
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
