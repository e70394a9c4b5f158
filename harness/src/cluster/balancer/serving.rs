//! Whether a client's request gets through the load balancer.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::OptionFuture;
use indexmap::IndexSet;
use tokio::net::TcpStream;

use super::Server;
use crate::{
    cluster::{Apiserver, Call, Client, Cluster, RunContext, eventually, poll},
    scenario::{Group, Http, Node, User},
};

/// Time for a backend to pass two checks at the usual pace.
const SERVE_LIMIT: Duration = Duration::from_secs(6);

/// A fresh connection to the port of the one on a node, which no fault on the network touches.
pub async fn connect(run: &RunContext, node: Node) -> Result<TcpStream> {
    let address = run.balancer_address();
    let connected = run.lab.host(node).namespace.connect(address).await;
    connected.with_context(|| format!("nothing takes a connection on port {}", address.port()))
}

/// The node whose apiserver a server is, if it is one.
pub fn api_node(run: &RunContext, server: &Server) -> Option<Node> {
    let control_planes = run.plan.topology.group(Group::ControlPlanes);
    control_planes.into_iter().find(|&node| server.address == Some(run.api_address(node)))
}

pub fn is_api(run: &RunContext, server: &Server) -> bool {
    api_node(run, server).is_some()
}

/// A caveat for a server that is down only because the lab has nothing there.
pub fn untested(run: &RunContext, server: &Server, all: &[Server]) -> Option<String> {
    let backend = &server.backend;
    let Some(address) = server.address else {
        return Some(format!(
            "The load balancer's server {backend}/{} went untested: it has no address in the lab.",
            server.name
        ));
    };
    let port = address.port();
    let keys = &run.plan.scenario.cluster;
    if !run
        .plan
        .topology
        .group(Group::ControlPlanes)
        .into_iter()
        .any(|node| run.lab.host(node).address == address.ip())
    {
        return Some(format!(
            "The load balancer's server {backend}/{} went untested: {address} is no control plane of the lab.",
            server.name
        ));
    }
    if !is_api(run, server) && all.iter().any(|other| other.backend == *backend && is_api(run, other)) {
        return Some(format!(
            "The load balancer's server {backend}/{} has the port {port}, unlike the others there, so it reached no apiserver.",
            server.name
        ));
    }
    let is_served =
        port == keys.apiserver.port.get() || keys.services.iter().any(|service| service.port.get() == port);
    (!is_served).then(|| {
        format!(
            "The load balancer's backend `{backend}` went untested: nothing in the lab listens on port {port}. To test it, add \
             `services: [{{port: {port}, tls: …, status: …}}]` under `cluster`, with what its health check expects, and a load \
             `probe: {{port: …}}` on its frontend's port."
        )
    })
}

/// Whether each load balancer that runs, and checks a node's apiserver, holds that to be well.
pub async fn trusts(cluster: &Cluster, node: Node) -> Result<()> {
    let running = cluster.balancers.iter().filter(|balancer| balancer.supervisor().condition().is_none());
    for backends in running.filter_map(|balancer| balancer.backends()) {
        let servers = backends.stats().await?.servers;
        let mut its = servers.iter().filter(|server| server.address == Some(cluster.run.api_address(node)));
        // Another backend may check the same server for something else.
        if let Some(first) = its.clone().next().filter(|_| its.all(|server| !server.up || server.failing)) {
            bail!("the load balancer's check of {node} fails: {}", first.reason);
        }
    }
    Ok(())
}

/// Whether a request on a new connection gets through.
pub async fn serves(run: &RunContext, limit: Duration) -> Result<()> {
    let client = Client::new(run.api(Node::LB, User::Admin, Http::Two));
    client.call(&Call::get("/livez/ping"), limit).await?.success().map(drop)
}

/// Waits until one does. The error says what the load balancer thinks.
pub(super) async fn wait_serving(cluster: &Cluster) -> Result<()> {
    let run = &cluster.run;
    let keys = &run.plan.scenario.cluster.load_balancer;
    let has_users_checks = keys.template.is_some() || keys.append.is_some();
    let servers = async || {
        let mut all = Vec::new();
        for backends in cluster.balancers.iter().filter_map(|balancer| balancer.backends()) {
            all.extend(backends.stats().await?.servers);
        }
        anyhow::Ok(all)
    };
    let settled = async || {
        // A server counts as up until its first check, so a user's wrong check would serve for a moment.
        ensure!(
            !has_users_checks || servers().await?.iter().all(|server| server.checked || !is_api(run, server))
        );
        serves(run, SERVE_LIMIT / 2).await
    };
    if poll(SERVE_LIMIT, Duration::from_millis(100), settled).await.is_ok() {
        return Ok(());
    }
    let Err(error) = serves(run, SERVE_LIMIT / 2).await else { return Ok(()) };
    let mut down = Vec::new();
    let between_checks = async || {
        down = servers().await?.into_iter().filter(|server| !server.up).collect();
        ensure!(!down.iter().any(|server| server.checking));
        Ok(())
    };
    let _ = eventually(Duration::from_secs(1), between_checks).await;
    let describe =
        |server: &Server| format!("; {}/{} is down ({})", server.backend, server.name, server.reason);
    let port = run.plan.scenario.cluster.api_port(Node::LB);
    let first = cluster.serving().next().filter(|_| !down.is_empty());
    let answers = OptionFuture::from(first.map(Apiserver::answers_to_checks)).await;
    bail!(
        "a request to port {port} gave \"{error:#}\"{}{}",
        down.iter().map(describe).collect::<IndexSet<_>>().into_iter().collect::<String>(),
        answers.map(|answers| format!("; {answers}")).unwrap_or_default()
    )
}
