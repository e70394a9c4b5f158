//! Sees how a reload of our own HAProxy went, through its master socket.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::time::Instant;

use super::{
    Haproxy,
    master::{self, Processes},
};
use crate::cluster::balancer::{
    Recipe,
    config::Config,
    connect,
    reload::{Control, Outcome, Signalled},
};

/// How long a master that does not count failures must go without a new worker to have failed.
const NO_WORKER: Duration = Duration::from_millis(500);

pub struct Before {
    processes: Processes,
    workerless_since: Option<Instant>,
}

impl Control for Haproxy {
    type Before = Before;

    fn path(&self, _: &str) -> String {
        self.command.name_of(&self.file)
    }

    async fn write(&self, recipe: &Recipe) -> Result<Config> {
        self.instance.write(recipe)
    }

    async fn before(&self) -> Result<Before> {
        Ok(Before { processes: self.master.processes().await?, workerless_since: None })
    }

    async fn outcome(&self, before: &mut Before, _: &Signalled) -> Result<Outcome> {
        let now = self.master.processes().await?;
        ensure!(now.reloads > before.processes.reloads, "HAProxy's master did not react to the signal");
        if now.failed > before.processes.failed {
            return Ok(Outcome::Failed);
        }
        let Some(&worker) = now.workers.iter().find(|pid| !before.processes.workers.contains(pid)) else {
            if now.failed.is_none()
                && before.workerless_since.get_or_insert_with(Instant::now).elapsed() > NO_WORKER
            {
                return Ok(Outcome::Failed);
            }
            bail!("no new worker appeared");
        };
        // From 3.1 a worker is listed while it still reads the file, and answers only once it has.
        self.master.maxsock(worker).await.map(|_| Outcome::Worked(Some(worker)))
    }

    async fn takes_connection(&self, worker: Option<u32>) -> Result<()> {
        let _connection = connect(&self.instance.run, self.instance.node).await?;
        ensure!(self.master.stats(worker.unwrap_or_default()).await?.accepted > 0, "it has counted none");
        Ok(())
    }

    fn reasons(&self, lines: &[String]) -> Vec<String> {
        master::reasons(lines)
    }
}
