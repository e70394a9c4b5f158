//! What `chaos status` shows: each node, the load balancer, and the active faults.

use std::{fmt::Write, time::Duration};

use anyhow::Result;

use super::session::Session;

pub(super) const NO_FAULT: &str = "no fault is active\n";

pub(super) async fn describe(session: &Session) -> Result<String> {
    let cluster = &session.cluster;
    let (statuses, mut text) = (cluster.statuses().await, String::new());
    let servers =
        if cluster.balancer.supervisor.is_frozen() { None } else { cluster.balancer.stats().await.ok() }
            .unwrap_or_default()
            .servers;
    writeln!(
        text,
        "{:<5} {:<16} {:<18} {:<10} load balancer's view",
        "node", "address", "etcd", "apiserver"
    )?;
    for (node, apiserver) in &cluster.apiservers {
        let address = cluster.run.lab.host(*node).address;
        let etcd = statuses.get(node).map(|status| {
            format!("{}, term {}", if status.leads() { "leader" } else { "follower" }, status.term)
        });
        let etcd = etcd.unwrap_or(cluster.etcds[node].supervisor.condition().unwrap_or("no answer").to_owned());
        let ready = apiserver.supervisor.condition().is_none()
            && apiserver.check("/readyz", Duration::from_secs(1)).await.is_ok();
        let api = apiserver.supervisor.condition().unwrap_or(if ready { "ready" } else { "not ready" });
        let server = servers.iter().find(|server| {
            cluster.balancer.is_api(server) && server.address.is_some_and(|found| found.ip() == address)
        });
        let view = server.map_or("none".to_owned(), |server| {
            if server.up { "up".to_owned() } else { format!("down: {}", server.reason) }
        });
        writeln!(text, "{:<5} {address:<16} {etcd:<18} {api:<10} {view}", node.to_string())?;
    }
    let workers = cluster.balancer.workers().map_or(0, |workers| workers.len());
    writeln!(
        text,
        "load balancer: {}, workers: {workers}",
        cluster.balancer.supervisor.condition().unwrap_or("running")
    )?;
    let active = session.faults.active();
    for handle in &active {
        writeln!(text, "fault {}: {}", handle.id, handle.progress.borrow().text)?;
    }
    Ok(text + if active.is_empty() { NO_FAULT } else { "" })
}
