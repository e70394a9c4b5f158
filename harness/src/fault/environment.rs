//! `environment`: delays and slow disks that are confirmed as faults are, and never healed.

use super::{Faults, netem, slow_disk};
use crate::{
    lab::network::{Effect, Impairment, Noise, Route},
    scenario::{Group, Node, Spread},
};

impl Faults {
    pub async fn establish_environment(&self) {
        let environment = &self.root.cluster.run.plan.scenario.environment;
        let members = self.root.cluster.run.plan.topology.group(Group::EtcdMembers);
        let context = || self.root.standing(self.root.next_id());
        if let Some(fsync) = environment.fsync {
            let context = context();
            let founders = self.root.plan.topology.founders(Group::EtcdMembers);
            context.begin(format!("fsync {fsync}"), &founders);
            context.injected(slow_disk::inject(&founders, fsync, &context).await);
            slow_disk::prepare_spares(fsync, &context);
        }
        let topology = &self.root.cluster.run.plan.topology;
        let replicas = topology.nodes().into_iter().filter(|&node| topology.replica_of(node).is_some());
        let clients: Vec<Node> = [Node::CLIENT].into_iter().chain(replicas).collect();
        let first_hops = if topology.has_proxy_on_client() {
            topology.group(Group::ControlPlanes)
        } else {
            topology.balancers()
        };
        let links = [
            ("peer_rtt", environment.peer_rtt, &members[..], &members[..]),
            ("client_rtt", environment.client_rtt, &clients, &first_hops),
        ];
        for (name, rtt, one_side, other) in links {
            let impairment = rtt.map(|rtt| round_trips(one_side, other, rtt)).unwrap_or_default();
            if let Some(rtt) = rtt.filter(|_| !impairment.is_empty()) {
                let context = context();
                context.begin(
                    format!("{name} {rtt}"),
                    &netem::ends(&Vec::from_iter(impairment.keys().copied())),
                );
                context.injected(netem::inject(impairment, &context).await);
            }
        }
    }
}

/// All that varies is put on one direction, so that the round trip has exactly the spread that was asked for.
fn round_trips(one_side: &[Node], other: &[Node], rtt: Spread) -> Impairment {
    let each_way = rtt.at(-4.0) / 2;
    let effect = |from: Node, to: Node| {
        let excess = (from < to && !rtt.is_fixed()).then_some(Noise::Excess(rtt, 2 * each_way));
        (
            Route { from, to, port: None, larger_than: None },
            Effect { noise: excess.into_iter().collect(), ..Effect::delay(each_way) },
        )
    };
    let pairs = one_side.iter().flat_map(|&one| other.iter().map(move |&other| (one, other)));
    pairs
        .filter(|(one, other)| one != other)
        .flat_map(|(one, other)| [effect(one, other), effect(other, one)])
        .collect()
}
