//! `environment`: delays and slow disks that are confirmed as faults are, and never healed.

use super::{FaultContext, Faults, netem, slow_disk};
use crate::{
    lab::network::{Effect, Impairment, Noise, Route},
    scenario::{Group, Node, Spread},
};

impl Faults {
    pub async fn establish_environment(&self) {
        let environment = &self.cluster.run.plan.scenario.environment;
        let members = self.cluster.run.plan.topology.group(Group::EtcdMembers);
        let context = || FaultContext::standing(self.next_id(), self.cluster.clone(), self.network.clone());
        if let Some(fsync) = environment.fsync {
            let context = context();
            context.begin(format!("fsync {fsync}"), &members);
            context.injected(slow_disk::inject(&members, fsync, &context).await);
        }
        let links = [
            ("peer_rtt", environment.peer_rtt, &members[..]),
            ("client_rtt", environment.client_rtt, &[Node::CLIENT, Node::LB]),
        ];
        for (name, rtt, nodes) in links {
            if let Some(rtt) = rtt.filter(|_| nodes.len() > 1) {
                let context = context();
                context.begin(format!("{name} {rtt}"), nodes);
                context.injected(netem::inject(round_trips(nodes, rtt), &context).await);
            }
        }
    }
}

/// All that varies is put on one direction, so that the round trip has exactly the spread that was asked for.
fn round_trips(nodes: &[Node], rtt: Spread) -> Impairment {
    let each_way = rtt.at(-4.0) / 2;
    let effect = |from: Node, to: Node| {
        let excess = (from < to && !rtt.is_fixed()).then_some(Noise::Excess(rtt, 2 * each_way));
        (
            Route { from, to, port: None },
            Effect { noise: excess.into_iter().collect(), ..Effect::delay(each_way) },
        )
    };
    nodes
        .iter()
        .flat_map(|&from| nodes.iter().filter(move |&&to| to != from).map(move |&to| effect(from, to)))
        .collect()
}
