//! Whether a client's request gets through the load balancer.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use tokio::net::TcpStream;

use super::Server;
use crate::{
    cluster::{Call, Client, Cluster, RunContext, eventually, poll},
    scenario::{Group, Http, Node, User},
};

/// Time for a backend to pass two checks at the usual pace.
const SERVE_LIMIT: Duration = Duration::from_secs(6);

/// A fresh connection to its port, which no fault on the network touches.
pub async fn connect(run: &RunContext) -> Result<TcpStream> {
    let host = run.lab.host(Node::LB);
    let port = run.plan.scenario.cluster.api_port(Node::LB);
    let connected = host.namespace.connect(SocketAddr::new(host.address, port)).await;
    connected.with_context(|| format!("nothing takes a connection on port {port}"))
}

/// Whether a server is one of the apiservers.
pub fn is_api(run: &RunContext, server: &Server) -> bool {
    let address =
        |node: Node| SocketAddr::new(run.lab.host(node).address, run.plan.scenario.cluster.api_port(node));
    run.plan
        .topology
        .group(Group::ControlPlanes)
        .into_iter()
        .any(|node| server.address == Some(address(node)))
}

/// Whether a request on a new connection gets through.
pub async fn serves(run: &RunContext, limit: Duration) -> Result<()> {
    let client = Client::new(run.api(Node::LB, User::Admin, Http::Two));
    client.call(&Call::get("/livez/ping"), limit).await?.success().map(drop)
}

/// Waits until one does. The error says what the load balancer thinks.
pub async fn wait_serving(cluster: &Cluster) -> Result<()> {
    let run = &cluster.run;
    let backends = cluster.balancer.backends();
    let settled = async || {
        // A server counts as up until its first check, so a user's wrong check would serve for a moment.
        if let Some(backends) = backends.filter(|backends| backends.has_users_checks()) {
            ensure!(
                backends.stats().await?.servers.iter().all(|server| server.checked || !is_api(run, server))
            );
        }
        serves(run, SERVE_LIMIT / 2).await
    };
    if poll(SERVE_LIMIT, Duration::from_millis(100), settled).await.is_ok() {
        return Ok(());
    }
    let Err(error) = serves(run, SERVE_LIMIT / 2).await else { return Ok(()) };
    let mut down = Vec::new();
    let between_checks = async || {
        let Some(backends) = backends else { return Ok(()) };
        down = backends.stats().await?.servers.into_iter().filter(|server| !server.up).collect();
        ensure!(!down.iter().any(|server| server.checking));
        Ok(())
    };
    let _ = eventually(Duration::from_secs(1), between_checks).await;
    let describe =
        |server: &Server| format!("; {}/{} is down ({})", server.backend, server.name, server.reason);
    let port = run.plan.scenario.cluster.api_port(Node::LB);
    bail!("a request to port {port} gave \"{error:#}\"{}", down.iter().map(describe).collect::<String>())
}
