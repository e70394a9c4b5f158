//! Reloads the load balancer as kind and CAPD do, by overwriting its file and signalling the master.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use nix::{sys::signal::Signal, unistd::Pid};
use tokio::time::Instant;

use super::{
    Balancer, Recipe,
    master::{self, Processes},
};
use crate::{cluster::eventually, history::Event, lab::procs, scenario::Node};

/// HAProxy tries for 2 s to bind a port that is taken, and a busy host is slower still.
const LIMIT: Duration = Duration::from_secs(10);
/// How long a master that does not count failures must go without a new worker to have failed.
const NO_WORKER: Duration = Duration::from_millis(500);

pub enum Reloaded {
    /// This new worker took a fresh connection.
    Worker(u32),
    /// With HAProxy's reason.
    Failed(String),
}

impl Balancer {
    /// Reloads take turns, since the master ignores a signal that comes during one. An error means that
    /// neither success nor failure was seen.
    pub async fn reload(&self, change: impl FnOnce(Recipe) -> Recipe, signal: Signal) -> Result<Reloaded> {
        let _turn = self.turn.lock().await;
        let process = self.supervisor.process().context("the load balancer is not running")?;
        let is_attached = self.run.attached.is_some();
        let listed = if is_attached {
            Processes::default()
        } else {
            eventually(LIMIT, async || self.master.processes().await).await?
        };
        let seen: Vec<Pid> = procs::children(process.pid()).iter().map(|worker| worker.pid).collect();
        let recipe = change(self.recipe.borrow().clone());
        self.install(&recipe).await?;
        let (mark, signalled) = (process.output().mark(), Instant::now());
        process.signal(signal);

        let mut workerless_since = None;
        let outcome = async || {
            if is_attached {
                self.outcome_from_outside(&process, &seen, (mark, signalled)).await
            } else {
                self.outcome(&listed, &mut workerless_since).await
            }
        };
        let worker = tokio::select! {
            worker = eventually(LIMIT, outcome) => worker?,
            _ = process.wait() => bail!("the load balancer exited"),
        };
        let (outcome, failure) = match worker {
            Some(worker) => {
                self.recipe.replace(recipe);
                if !is_attached {
                    eventually(LIMIT / 2, async || self.takes_connection(worker).await).await?;
                }
                (Reloaded::Worker(worker), None)
            }
            None => {
                let reason = async || master::reason(&process.output().since(mark)).context("");
                let reason = eventually(NO_WORKER, reason)
                    .await
                    .unwrap_or_else(|_| "HAProxy gave no reason".to_owned());
                let reason = reason.replace(&self.file_name(), &self.config_name());
                (Reloaded::Failed(reason.clone()), Some(reason))
            }
        };
        self.run.recorder.record(Event::Reload { t: self.run.recorder.now(), failure });
        Ok(outcome)
    }

    /// The new worker, or none if the reload failed; an error while it is too early to say.
    async fn outcome(
        &self,
        before: &Processes,
        workerless_since: &mut Option<Instant>,
    ) -> Result<Option<u32>> {
        let now = self.master.processes().await?;
        ensure!(now.reloads > before.reloads, "HAProxy's master did not react to the signal");
        if now.failed > before.failed {
            return Ok(None);
        }
        match now.workers.iter().find(|pid| !before.workers.contains(pid)) {
            // From 3.1 a worker is listed while it still reads the file, and answers only once it has.
            Some(&worker) => self.master.maxsock(worker).await.map(|_| Some(worker)),
            None if now.failed.is_none()
                && workerless_since.get_or_insert_with(Instant::now).elapsed() > NO_WORKER =>
            {
                Ok(None)
            }
            None => bail!("no new worker appeared"),
        }
    }

    /// A fresh connection to its port, which no fault on the network touches.
    pub(super) async fn connect(&self) -> Result<tokio::net::TcpStream> {
        let host = self.run.lab.host(Node::Lb);
        let address = SocketAddr::new(host.address, self.run.plan.scenario.cluster.api_port(Node::Lb));
        host.namespace
            .connect(address)
            .await
            .with_context(|| format!("nothing takes a connection on port {}", address.port()))
    }

    /// Kept connections stay with the old worker, so only a fresh one shows that the new worker serves.
    async fn takes_connection(&self, worker: u32) -> Result<()> {
        let _connection = self.connect().await?;
        ensure!(self.master.stats(worker).await?.accepted > 0, "the new worker {worker} takes no connection");
        Ok(())
    }
}
