//! Sees how a reload of our own HAProxy went, through its master socket.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::time::Instant;

use super::{Adapted, Control, Haproxy, Signalled, adapt, config::write_for_anyone, master::Processes};
use crate::cluster::balancer::{Recipe, connect};

/// How long a master that does not count failures must go without a new worker to have failed.
const NO_WORKER: Duration = Duration::from_millis(500);

pub struct Before {
    processes: Processes,
    workerless_since: Option<Instant>,
}

impl Control for Haproxy {
    type Before = Before;

    fn file_name(&self) -> String {
        self.command.name_of(&self.file)
    }

    async fn write(&self, recipe: &Recipe) -> Result<Adapted> {
        let adapted = adapt(&self.render(recipe)?, self.conditions());
        write_for_anyone(&self.file, &adapted.text).map(|()| adapted)
    }

    async fn before(&self) -> Result<Before> {
        Ok(Before { processes: self.master.processes().await?, workerless_since: None })
    }

    async fn outcome(&self, before: &mut Before, _: &Signalled) -> Result<Option<u32>> {
        let now = self.master.processes().await?;
        ensure!(now.reloads > before.processes.reloads, "HAProxy's master did not react to the signal");
        if now.failed > before.processes.failed {
            return Ok(None);
        }
        let Some(&worker) = now.workers.iter().find(|pid| !before.processes.workers.contains(pid)) else {
            if now.failed.is_none()
                && before.workerless_since.get_or_insert_with(Instant::now).elapsed() > NO_WORKER
            {
                return Ok(None);
            }
            bail!("no new worker appeared");
        };
        // From 3.1 a worker is listed while it still reads the file, and answers only once it has.
        self.master.maxsock(worker).await.map(|_| Some(worker))
    }

    async fn takes_connection(&self, worker: u32) -> Result<bool> {
        let _connection = connect(&self.run).await?;
        Ok(self.master.stats(worker).await?.accepted > 0)
    }
}
