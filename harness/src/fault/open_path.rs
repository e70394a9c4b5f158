//! The path that a fault on the load balancer's links leaves open: pods do not use the load balancer.

use std::collections::BTreeSet;

use super::context::list;
use crate::{
    lab::network::Route,
    scenario::{Group, Node, Plan},
};

/// In words, if a fault on these routes comes between a worker and an apiserver only by way of the load balancer.
pub fn open_path(plan: &Plan, routes: &[Route]) -> Option<String> {
    let is_hit = |one: Node, other: Node, port: u16| {
        let joins = |route: &Route| [(one, other), (other, one)].contains(&(route.from, route.to));
        routes.iter().any(|route| joins(route) && route.port.is_none_or(|hit| hit == port))
    };
    let cluster = &plan.scenario.cluster;
    let mut workers = BTreeSet::new();
    let mut control_planes = BTreeSet::new();
    for worker in plan.topology.founders(Group::Workers) {
        for node in plan.topology.group(Group::ControlPlanes) {
            let port = cluster.api_port(node);
            let is_balancer_hit =
                is_hit(worker, Node::LB, cluster.api_port(Node::LB)) || is_hit(Node::LB, node, port);
            if is_balancer_hit && !is_hit(worker, node, port) {
                workers.insert(worker);
                control_planes.insert(node);
            }
        }
    }
    (!workers.is_empty()).then(|| {
        format!(
            "pods on {} reach the apiserver on {} through the `kubernetes` Service, not through the load balancer. \
             To hit that too, add a fault between those nodes.",
            list(workers),
            list(control_planes)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::{Folder, Overrides, Source};

    #[test]
    fn only_a_fault_on_the_load_balancers_links_leaves_the_pods_path_open() {
        let text = "{cluster: {control_planes: 2}, phases: [{for: 1s}]}".to_owned();
        let source = Source { label: "s".into(), text, folder: Folder::Disk(".".into()) };
        let mut plan = Plan::new(&source, &Overrides::default(), crate::tools::kustomize).unwrap();
        plan.set_workers(2).unwrap();
        let open = |pairs: &[(&str, &str)]| {
            let route = |(from, to): &(&str, &str)| Route {
                larger_than: None,
                from: from.parse().unwrap(),
                to: to.parse().unwrap(),
                port: None,
            };
            open_path(&plan, &pairs.iter().map(route).collect::<Vec<_>>())
        };
        assert!(
            open(&[("worker2", "lb")])
                .unwrap()
                .starts_with("pods on worker2 reach the apiserver on cp1, cp2 ")
        );
        assert!(
            open(&[("lb", "cp1")])
                .unwrap()
                .starts_with("pods on worker1, worker2 reach the apiserver on cp1 ")
        );
        assert_eq!(open(&[("worker1", "lb"), ("worker1", "cp1"), ("cp2", "worker1")]), None);
        assert_eq!(open(&[("client", "lb"), ("cp1", "cp2")]), None);
    }
}
