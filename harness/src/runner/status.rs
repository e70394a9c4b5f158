//! What `chaos status` shows: each node, the load balancer, the programs, and the active faults.

use std::{fmt::Write, time::Duration};

use anyhow::Result;

use super::session::Session;
use crate::{
    cluster::{
        Cluster, Component, Controller,
        balancer::{Server, is_api},
    },
    programs::Replica,
    scenario::Node,
};

pub(super) const NO_FAULT: &str = "no fault is active\n";

pub(super) async fn describe(session: &Session) -> Result<String> {
    let cluster = &session.cluster;
    let statuses = cluster.statuses().await;
    let awake = cluster.balancers.iter().find(|balancer| balancer.supervisor().condition().is_none());
    let servers = match awake.and_then(|balancer| balancer.backends()) {
        Some(backends) => backends.stats().await.unwrap_or_default().servers,
        None => Vec::new(),
    };
    let mut text =
        format!("{:<7} {:<16} {:<18} {:<10} load balancer's view\n", "node", "address", "etcd", "apiserver");
    let topology = &cluster.run.plan.topology;
    let is_listed =
        |node: Node| node != Node::CLIENT && !node.is_balancer() && topology.replica_of(node).is_none();
    let has_never_run = |node: Node| {
        let mut supervisors = cluster.components().map(Component::supervisor).filter(|one| one.node == node);
        topology.is_spare(node) && supervisors.all(|one| !one.has_started())
    };
    for (&node, host) in
        cluster.run.lab.hosts().iter().filter(|(node, _)| is_listed(**node) && !has_never_run(**node))
    {
        let etcd = match (statuses.get(&node), cluster.etcds.get(&node)) {
            (Some(status), _) => {
                format!("{}, term {}", if status.leads() { "leader" } else { "follower" }, status.term)
            }
            (None, Some(etcd)) => etcd.supervisor.condition().unwrap_or("no answer").to_owned(),
            (None, None) => "-".to_owned(),
        };
        let (api, view) = apiserver(cluster, node, &servers).await.unwrap_or(("-", "-".to_owned()));
        writeln!(text, "{:<7} {:<16} {etcd:<18} {api:<10} {view}", node.to_string(), host.address)?;
    }
    let spares: Vec<String> = topology
        .nodes()
        .into_iter()
        .filter(|&node| has_never_run(node))
        .map(|node| node.to_string())
        .collect();
    if !spares.is_empty() {
        writeln!(text, "can join: {}", spares.join(", "))?;
    }
    let holders = cluster.run.vip_holders().await;
    for balancer in cluster.balancers.iter().map(|balancer| balancer.supervisor()) {
        let place = if balancer.node == Node::LB { String::new() } else { format!(" on {}", balancer.node) };
        let condition = balancer.condition().unwrap_or("running");
        let address = cluster.run.balancer_address().ip();
        let holds = if holders.contains(&balancer.node) {
            format!(", has the shared address {address}")
        } else {
            String::new()
        };
        writeln!(text, "load balancer{place}: {condition}, workers: {}{holds}", balancer.workers().len())?;
    }
    for controller in cluster.components_of::<Controller>().filter(|one| !one.supervisor().is_out.get()) {
        let supervisor = controller.supervisor();
        let condition = supervisor
            .condition()
            .map_or("running", |_| if supervisor.is_frozen() { "frozen" } else { "down" });
        writeln!(text, "{supervisor}: {condition}")?;
    }
    for replica in session.programs.replicas() {
        writeln!(text, "{} at {}: {}", replica.node(), replica.address(), state_of(replica))?;
    }
    let active = session.faults.active();
    for handle in &active {
        writeln!(text, "fault {}: {}", handle.id, handle.progress.borrow().text)?;
    }
    Ok(text + if active.is_empty() { NO_FAULT } else { "" })
}

fn state_of(replica: &Replica) -> String {
    let supervisor = replica.supervisor();
    let readiness = match replica.unreadiness() {
        _ if supervisor.is_gone.get() => "gone".to_owned(),
        _ if supervisor.is_frozen() => "frozen".to_owned(),
        None if replica.has_ended() => "ended with status 0".to_owned(),
        None => "ready".to_owned(),
        Some(why) => format!("not ready: {why}"),
    };
    let lease = if replica.holds_lease() { ", holds the lease" } else { "" };
    let exits = replica.state.borrow().exits;
    let restarts =
        if exits > 0 && !replica.has_ended() { format!(", restarts: {exits}") } else { String::new() };
    readiness + lease + &restarts
}

/// The state of a node's apiserver, and what the load balancer thinks of it.
async fn apiserver(cluster: &Cluster, node: Node, servers: &[Server]) -> Option<(&'static str, String)> {
    let apiserver = cluster.apiservers.get(&node)?;
    let state = match apiserver.supervisor.condition() {
        Some(condition) => condition,
        None if apiserver.check("/readyz", Duration::from_secs(1)).await.is_ok() => "ready",
        None => "not ready",
    };
    let address = cluster.run.lab.host(node).address;
    let is_it = |server: &&Server| {
        is_api(&cluster.run, server) && server.address.is_some_and(|found| found.ip() == address)
    };
    let view = match servers.iter().find(is_it) {
        Some(server) if server.up => "up".to_owned(),
        Some(server) => format!("down: {}", server.reason),
        None => "none".to_owned(),
    };
    Some((state, view))
}
