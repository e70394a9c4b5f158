//! A run's nodes: their names, groups and addresses, and what runs on each.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use serde::{Deserialize, Serialize};

use super::{ClusterSpec, FaultKind, Group, IpFamily, MAX_CONTROL_PLANES, Node, Program, Scenario, Selector};

/// The name of each node's interface.
pub const INTERFACE: &str = "eth0";
/// The last byte of the shared address. Neither backend gives it to a node.
const SHARED_HOST: u8 = 250;
/// Enough to replace each node of the largest cluster.
const HIGHEST_SPARE: u16 = 2 * MAX_CONTROL_PLANES as u16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Topology {
    machines: Vec<Machine>,
    /// The replicas of each of the scenario's `programs`, and whether they have a lease.
    replicas: BTreeMap<String, (Vec<Node>, bool)>,
    family: IpFamily,
    /// Until it is known where a scenario will run, it may name any worker.
    pub may_gain_workers: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Machine {
    node: Node,
    groups: Vec<Group>,
    programs: Vec<Program>,
    /// Whether it runs nothing until it joins.
    is_spare: bool,
}

impl Topology {
    /// The cluster's nodes, one for each replica of a program, and those that join later.
    pub fn of_scenario(scenario: &Scenario) -> Self {
        let mut topology = Self::of(&scenario.cluster);
        for (name, program) in &scenario.programs {
            let nodes = program.nodes(name);
            let programs = [&[Program::REPLICA], topology.programs(Node::CLIENT)].concat();
            nodes.iter().for_each(|&node| topology.add(node, &[], &programs));
            topology.replicas.insert(name.clone(), (nodes, program.lease.is_some()));
        }
        for (_, kind) in scenario.all_faults() {
            if let FaultKind::Join(keys) = kind {
                keys.nodes().for_each(|node| topology.add_spare(node));
            }
        }
        topology
    }

    /// Makes room for each node of the control plane to be replaced by a new one.
    pub fn add_spares_for_all(&mut self) {
        for group in [Group::ControlPlanes, Group::EtcdMembers] {
            let founders = self.founders(group);
            founders.iter().for_each(|node| self.add_spare(node.after(founders.len() as u16)));
        }
    }

    /// Like the first of its name. It does nothing for a node that is there, or that could not join.
    fn add_spare(&mut self, node: Node) {
        let model =
            self.machines.iter().find(|machine| machine.node.is_like(node) && !machine.groups.is_empty());
        let is_new = !self.nodes().contains(&node) && node.number() <= HIGHEST_SPARE;
        self.machines.extend(model.filter(|_| is_new).map(|model| Machine {
            node,
            is_spare: true,
            ..model.clone()
        }));
    }

    pub fn is_spare(&self, node: Node) -> bool {
        self.machines.iter().any(|machine| machine.node == node && machine.is_spare)
    }

    /// Those of a group with which the cluster starts.
    pub fn founders(&self, group: Group) -> Vec<Node> {
        self.group(group).into_iter().filter(|&node| !self.is_spare(node)).collect()
    }

    /// The nodes that a scenario's `cluster` asks for.
    pub fn of(cluster: &ClusterSpec) -> Self {
        let mut topology = Self::bare([], cluster.ip_family);
        topology.may_gain_workers = true;
        let keys = &cluster.load_balancer;
        let balancer = keys.kind().tool().program();
        if keys.is_on_client() {
            topology.add(Node::CLIENT, &[], &[balancer]);
        } else {
            topology.add(Node::CLIENT, &[], &[]);
            match keys.replicas {
                Some(count) => (1..=count).for_each(|number| {
                    topology.add(Node::balancer(number), &[], &[balancer, Program::KEEPALIVED])
                }),
                None => topology.add(Node::LB, &[], &[balancer]),
            }
        }
        let mut groups = vec![Group::ControlPlanes];
        let mut programs = vec![Program::APISERVER];
        if cluster.etcd.external.is_none() {
            groups.push(Group::EtcdMembers);
            programs.insert(0, Program::ETCD);
        }
        if cluster.controllers {
            programs.extend([Program::CONTROLLER_MANAGER, Program::SCHEDULER]);
        }
        for node in (1..=cluster.control_planes).map(Node::control_plane) {
            topology.add(node, &groups, &programs);
        }
        for node in (1..=cluster.etcd.external.unwrap_or(0)).map(Node::etcd) {
            topology.add(node, &[Group::EtcdMembers], &[Program::ETCD]);
        }
        topology
    }

    /// Nodes that run nothing.
    pub fn bare(nodes: impl IntoIterator<Item = Node>, family: IpFamily) -> Self {
        let mut topology =
            Self { machines: Vec::new(), replicas: BTreeMap::new(), family, may_gain_workers: false };
        nodes.into_iter().for_each(|node| topology.add(node, &[], &[]));
        topology
    }

    pub fn add(&mut self, node: Node, groups: &[Group], programs: &[Program]) {
        self.machines.push(Machine {
            node,
            groups: groups.to_vec(),
            programs: programs.to_vec(),
            is_spare: false,
        });
    }

    /// With this many workers, and never more.
    pub fn with_workers(mut self, count: u16) -> Self {
        (1..=count).for_each(|number| self.add(Node::worker(number), &[Group::Workers], &[]));
        Self { may_gain_workers: false, ..self }
    }

    pub fn family(&self) -> IpFamily {
        self.family
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.machines.iter().map(|machine| machine.node).collect()
    }

    /// With those that may join later.
    pub fn group(&self, group: Group) -> Vec<Node> {
        let machines = self.machines.iter().filter(|machine| machine.groups.contains(&group));
        machines.map(|machine| machine.node).collect()
    }

    pub fn programs(&self, node: Node) -> &[Program] {
        self.machines.iter().find(|machine| machine.node == node).map_or(&[], |machine| &machine.programs)
    }

    pub fn runs(&self, node: Node, program: Program) -> bool {
        self.programs(node).contains(&program)
    }

    /// The nodes that `lb` means.
    pub fn balancers(&self) -> Vec<Node> {
        let has_one = |node: &Node| self.programs(*node).iter().any(|program| program.is_balancer());
        self.nodes().into_iter().filter(has_one).collect()
    }

    /// Those that share an address.
    pub fn sharing(&self) -> Vec<Node> {
        self.nodes().into_iter().filter(|&node| self.runs(node, Program::KEEPALIVED)).collect()
    }

    pub fn has_proxy_on_client(&self) -> bool {
        self.balancers().contains(&Node::CLIENT)
    }

    pub fn user_programs(&self) -> impl Iterator<Item = &String> {
        self.replicas.keys()
    }

    /// Of a user's program. None for any other name.
    pub fn replicas(&self, program: &str) -> &[Node] {
        self.replicas.get(program).map_or(&[], |(nodes, _)| nodes)
    }

    /// The user's program of which a node is a replica.
    pub fn replica_of(&self, node: Node) -> Option<&str> {
        self.user_programs().map(String::as_str).find(|program| self.replicas(program).contains(&node))
    }

    /// The etcd members that a node's apiserver uses: its own where it has one, and otherwise all.
    pub fn etcd_for(&self, node: Node) -> Vec<Node> {
        if self.runs(node, Program::ETCD) { vec![node] } else { self.founders(Group::EtcdMembers) }
    }

    /// Every node that a selector could come to mean. `any` draws from the group given.
    pub fn candidates(&self, selector: Selector, any: Group) -> Vec<Node> {
        let members = self.group(Group::EtcdMembers);
        match selector {
            Selector::Node(Node::LB) if !self.balancers().is_empty() => self.balancers(),
            Selector::VipHolder => self.sharing(),
            Selector::Node(name) if self.replicas.contains_key(&name.to_string()) => {
                self.replicas(&name.to_string()).to_vec()
            }
            Selector::Holder(program) => match self.replicas.get(program) {
                Some((nodes, true)) => nodes.clone(),
                _ => Vec::new(),
            },
            Selector::Node(node) if self.may_gain_workers && node.is_like(Node::worker(1)) => vec![node],
            Selector::Node(node) => self.nodes().into_iter().filter(|known| *known == node).collect(),
            Selector::Group(Group::Workers) if self.may_gain_workers => {
                vec![Node::worker(1), Node::worker(2)]
            }
            Selector::Group(group) => self.group(group),
            Selector::Any => self.group(any),
            Selector::Follower | Selector::Followers if members.len() == 1 => Vec::new(),
            Selector::Leader | Selector::Follower | Selector::Followers => members,
        }
    }

    /// On the native backend. They are the same in every run, which is safe since no two runs share a network.
    pub fn addresses(&self) -> BTreeMap<Node, IpAddr> {
        let address = |host: u8| match self.family {
            IpFamily::Ipv4 => IpAddr::from(Ipv4Addr::new(10, 213, 0, host)),
            IpFamily::Ipv6 => Ipv6Addr::new(0xfd00, 0xc4a0, 0, 0, 0, 0, 0, host.into()).into(),
        };
        // So that cp1 ends in 11.
        let mut others = 11..SHARED_HOST;
        let host = |node: Node| match node {
            Node::CLIENT => Some((node, address(2))),
            _ if node.is_balancer() => Some((node, address(3 + node.number() as u8))),
            _ => Some((node, address(others.next()?))),
        };
        self.nodes().into_iter().filter_map(host).collect()
    }
}

/// The nodes' addresses, and as that of `lb` the one at which clients reach the API, where no node has that name:
/// the shared address, or loopback for a proxy on each client's own node.
pub fn with_front(mut addresses: BTreeMap<Node, IpAddr>) -> BTreeMap<Node, IpAddr> {
    let front = match (addresses.get(&Node::balancer(1)), addresses.values().next()) {
        (Some(IpAddr::V4(first)), _) => {
            Ipv4Addr::from_bits(first.to_bits() & !0xff | u32::from(SHARED_HOST)).into()
        }
        (Some(IpAddr::V6(first)), _) => {
            Ipv6Addr::from_bits(first.to_bits() & !0xff | u128::from(SHARED_HOST)).into()
        }
        (None, Some(IpAddr::V6(_))) => IpFamily::Ipv6.loopback(),
        (None, _) => IpFamily::Ipv4.loopback(),
    };
    addresses.entry(Node::LB).or_insert(front);
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roles_and_apiservers_follow_etcd_to_its_own_nodes() {
        let mut cluster = ClusterSpec { control_planes: 2, ..ClusterSpec::default() };
        let cp2 = Node::control_plane(2);
        assert_eq!(Topology::of(&cluster).etcd_for(cp2), [cp2]);

        cluster.etcd.external = Some(3);
        let topology = Topology::of(&cluster);
        let members = [1, 2, 3].map(Node::etcd);
        assert_eq!(topology.etcd_for(cp2), members);
        assert_eq!(topology.candidates(Selector::Leader, Group::ControlPlanes), members);
        assert_eq!(topology.addresses()[&cp2].to_string(), "10.213.0.12");
    }
}
