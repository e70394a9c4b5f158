//! What `chaos status` shows: each node, the load balancer, and the active faults.

use std::{fmt::Write, time::Duration};

use anyhow::Result;

use super::session::Session;
use crate::{
    cluster::{
        Cluster,
        balancer::{Server, is_api},
    },
    scenario::Node,
};

pub(super) const NO_FAULT: &str = "no fault is active\n";

pub(super) async fn describe(session: &Session) -> Result<String> {
    let cluster = &session.cluster;
    let statuses = cluster.statuses().await;
    let balancer = cluster.balancer.supervisor();
    let servers = match cluster.balancer.backends().filter(|_| !balancer.is_frozen()) {
        Some(backends) => backends.stats().await.unwrap_or_default().servers,
        None => Vec::new(),
    };
    let mut text =
        format!("{:<7} {:<16} {:<18} {:<10} load balancer's view\n", "node", "address", "etcd", "apiserver");
    for (&node, host) in
        cluster.run.lab.hosts().iter().filter(|(node, _)| ![Node::CLIENT, Node::LB].contains(node))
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
    let condition = balancer.condition().unwrap_or("running");
    writeln!(text, "load balancer: {condition}, workers: {}", balancer.workers().len())?;
    let active = session.faults.active();
    for handle in &active {
        writeln!(text, "fault {}: {}", handle.id, handle.progress.borrow().text)?;
    }
    Ok(text + if active.is_empty() { NO_FAULT } else { "" })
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
