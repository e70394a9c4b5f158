//! Brings the control planes up.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::try_join_all;

use super::{Cluster, LIMIT, Supervisor, eventually, first_crash, poll, services};
use crate::{
    history::quote,
    scenario::{Node, Tool},
};

/// For each control plane, so that a large cluster on a small host has time.
const BOOT_LIMIT: Duration = Duration::from_secs(40);
/// How long the next etcd member waits for the one before it, which is only to save time.
const HEAD_START: Duration = Duration::from_secs(1);
const ELECTION_LIMIT: Duration = Duration::from_secs(10);

impl Cluster {
    /// Starts etcd and the apiservers, and waits until they are ready, with `cp1` leading.
    pub async fn start_control_planes(&self) -> Result<()> {
        let supervisors = self.supervisors().filter(|supervisor| supervisor.node != Node::Lb).collect();
        let (supervisor, exit) = tokio::select! {
            ready = self.boot() => return ready,
            crash = first_crash(supervisors) => crash,
        };
        // An apiserver gives up on a silent etcd after 20 s, and the end of its log say little of that.
        if supervisor.program == Tool::Apiserver
            && let Err(silent) = self.etcd_serves(supervisor.node).await
        {
            bail!("{silent:#}\n{supervisor} {exit}");
        }
        bail!("{supervisor} {exit}")
    }

    async fn boot(&self) -> Result<()> {
        // A new member asks each peer whether it has joined before. One that is not up refuses at once and one that
        // is up answers, but members that start together each wait 1 s for every other.
        for etcd in self.etcds.values() {
            etcd.supervisor.start().await?;
            let _ = eventually(HEAD_START, async || etcd.metrics().await).await;
        }
        try_join_all(self.apiservers.values().map(|apiserver| apiserver.supervisor.start())).await?;
        for &node in self.apiservers.keys() {
            for service in &self.run.plan.scenario.cluster.services {
                services::start(&self.run, node, service).await?;
            }
            self.wait_ready(node).await?;
        }
        // Elections are random. With a known first leader, the same seed gives the same roles.
        let lead = async || self.move_leader(Node::ControlPlane(1)).await;
        eventually(LIMIT, lead).await.context("cannot make cp1 the first leader")?;
        tokio::try_join!(self.create_namespace(), self.authorise_load()).map(drop)
    }

    async fn wait_ready(&self, node: Node) -> Result<()> {
        let (apiserver, limit) = (&self.apiservers[&node], BOOT_LIMIT * self.etcds.len() as u32);
        let ready = poll(limit, Duration::from_millis(100), async || apiserver.check("/readyz", LIMIT).await);
        let Err(error) = ready.await else { return Ok(()) };
        self.etcd_serves(node).await?;
        bail!(
            "{} was not ready after {limit:?}: {error:#}{}",
            apiserver.supervisor,
            log_tail(&apiserver.supervisor)
        )
    }

    async fn etcd_serves(&self, node: Node) -> Result<()> {
        let etcd = &self.etcds[&node];
        let status = tokio::select! {
            status = eventually(ELECTION_LIMIT, async || etcd.gateway.status().await) => status,
            exit = etcd.supervisor.crashed() => bail!("{} {exit}", etcd.supervisor),
        };
        status
            .map(drop)
            .map_err(|error| anyhow!("{} does not serve: {error:#}{}", etcd.supervisor, log_tail(&etcd.supervisor)))
    }
}

fn log_tail(supervisor: &Supervisor) -> String {
    quote(&supervisor.process().map(|process| process.output().log_tail()).unwrap_or_default())
}
