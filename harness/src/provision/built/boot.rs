//! Brings etcd and the apiservers up.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::try_join_all;

use crate::{
    cluster::{Cluster, Elected, LIMIT, Supervisor, eventually, first_crash, poll, services},
    history::quote,
    scenario::{Node, Program},
};

/// For each apiserver, so that a large cluster on a small host has time.
const BOOT_LIMIT: Duration = Duration::from_secs(40);
/// How long the next etcd member waits for the one before it, which is only to save time.
const HEAD_START: Duration = Duration::from_secs(1);
const ELECTION_LIMIT: Duration = Duration::from_secs(10);

/// Returns when they are ready, with the first member leading.
pub async fn start_control_planes(cluster: &Cluster) -> Result<()> {
    let supervisors = cluster.components().map(|component| component.supervisor()).collect();
    let (supervisor, exit) = tokio::select! {
        ready = boot(cluster) => return ready,
        crash = first_crash(supervisors) => crash,
    };
    // An apiserver gives up on a silent etcd after 20 s, and the end of its log says little of that.
    if supervisor.program == Program::APISERVER
        && let Err(silent) = etcd_serves(cluster, supervisor.node).await
    {
        bail!("{silent:#}\n{supervisor} {exit}");
    }
    bail!("{supervisor} {exit}")
}

async fn boot(cluster: &Cluster) -> Result<()> {
    // A new member asks each peer whether it has joined before. One that is not up refuses at once and one that
    // is up answers, but members that start together each wait 1 s for every other.
    for etcd in cluster.members().filter(|etcd| !etcd.supervisor.has_started()) {
        etcd.supervisor.start().await?;
        let _ = eventually(HEAD_START, async || etcd.metrics().await).await;
    }
    let apiservers = cluster.serving().map(|apiserver| &apiserver.supervisor);
    try_join_all(apiservers.filter(|one| !one.has_started()).map(Supervisor::start)).await?;
    for (&node, apiserver) in &cluster.apiservers {
        for service in &cluster.run.plan.scenario.cluster.services {
            services::start(&cluster.run, node, service).await?;
        }
        if !apiserver.supervisor.is_out.get() {
            wait_ready(cluster, node).await?;
        }
    }
    cluster.run.recorder.stage("preparing the cluster");
    // Elections are random. With a known first leader, the same seed gives the same roles.
    let first = *cluster.etcds.keys().next().context("etcd has no member")?;
    let lead = async || cluster.move_leader(first).await;
    eventually(LIMIT, lead).await.with_context(|| format!("cannot make {first} the first leader"))?;
    tokio::try_join!(cluster.create_namespace(), cluster.authorise_load()).map(drop)
}

async fn wait_ready(cluster: &Cluster, node: Node) -> Result<()> {
    let apiserver = &cluster.apiservers[&node];
    let limit = BOOT_LIMIT * u32::from(cluster.run.plan.scenario.cluster.control_planes);
    let ready = poll(limit, Duration::from_millis(40), async || apiserver.check("/readyz", LIMIT).await);
    let Err(error) = ready.await else { return Ok(()) };
    etcd_serves(cluster, node).await?;
    bail!(
        "{} was not ready after {limit:?}: {error:#}{}",
        apiserver.supervisor,
        log_tail(&apiserver.supervisor)
    )
}

/// Whether each member does that a node's apiserver uses.
async fn etcd_serves(cluster: &Cluster, node: Node) -> Result<()> {
    for member in cluster.run.plan.topology.etcd_for(node) {
        let etcd = &cluster.etcds[&member];
        let supervisor = &etcd.supervisor;
        let status = tokio::select! {
            status = eventually(ELECTION_LIMIT, async || etcd.gateway.status().await) => status,
            exit = supervisor.crashed() => bail!("{supervisor} {exit}"),
        };
        status.map_err(|error| anyhow!("{supervisor} does not serve: {error:#}{}", log_tail(supervisor)))?;
    }
    Ok(())
}

fn log_tail(supervisor: &Supervisor) -> String {
    quote(&supervisor.process().map(|process| process.output().log_tail()).unwrap_or_default())
}
