//! The replica that one of keepalived's files is for.

use std::{collections::BTreeMap, net::IpAddr};

use crate::scenario::{Node, Plan};

#[derive(Clone, Copy)]
pub struct Replica<'a> {
    pub plan: &'a Plan,
    pub node: Node,
    pub addresses: &'a BTreeMap<Node, IpAddr>,
    /// The words that go before each script.
    pub launcher: &'a str,
    /// The name of its load balancer's process.
    pub balancer: &'a str,
    /// A Docker network with no way out drops it.
    pub has_multicast: bool,
}

impl<'a> Replica<'a> {
    /// For a file that is only looked at.
    pub fn on_paper(plan: &'a Plan, node: Node, addresses: &'a BTreeMap<Node, IpAddr>) -> Self {
        let balancer = plan.scenario.cluster.load_balancer.kind().tool().name();
        Self { plan, node, addresses, launcher: "", balancer, has_multicast: true }
    }
}
