//! Sees how a reload of nginx went, from its workers and its log.

use anyhow::{Context, Result, ensure};

use super::{Nginx, log::emergencies};
use crate::cluster::balancer::{
    Recipe,
    config::Config,
    connect,
    reload::{Control, Outcome, Signalled},
};

impl Control for Nginx {
    /// The workers that take connections.
    type Before = Vec<u32>;

    fn path(&self, name: &str) -> String {
        self.0.instance.path(name)
    }

    async fn before(&self) -> Result<Vec<u32>> {
        Ok(self.workers().iter().map(|worker| worker.inner_pid).collect())
    }

    async fn write(&self, recipe: &Recipe) -> Result<Config> {
        self.0.instance.write(recipe)
    }

    async fn outcome(&self, before: &mut Vec<u32>, signalled: &Signalled) -> Result<Outcome> {
        // It tries five times to bind a port, and then says that it gives up.
        if emergencies(&signalled.lines()).iter().any(|text| !text.contains("Address already in use")) {
            return Ok(Outcome::Failed);
        }
        let now = self.before().await?;
        let newest =
            *now.last().filter(|newest| !before.contains(newest)).context("no new worker appeared")?;
        ensure!(now.iter().all(|worker| !before.contains(worker)), "the old workers still take connections");
        Ok(Outcome::Worked(Some(newest)))
    }

    /// By now only the new workers listen.
    async fn takes_connection(&self, _: Option<u32>) -> Result<()> {
        connect(&self.0.instance.run, self.0.instance.node).await.map(drop)
    }

    fn reasons(&self, lines: &[String]) -> Vec<String> {
        emergencies(lines)
    }
}
