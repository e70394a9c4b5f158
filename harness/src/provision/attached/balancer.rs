//! An attached cluster's load balancer, whichever program it is. All that is seen of it is its processes.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use crate::{
    cluster::{Component, RunContext, Supervisor, balancer::connect},
    lab::procs,
};

pub struct ForeignBalancer {
    pub supervisor: Supervisor,
    pub run: Rc<RunContext>,
    /// How often its restart policy had started it again.
    pub restarts: u32,
}

#[async_trait(?Send)]
impl Component for ForeignBalancer {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        let mut processes =
            procs::status(self.supervisor.pid()?).into_iter().chain(self.supervisor.workers());
        ensure!(processes.all(|process| !process.stopped), "it is stopped");
        Ok(())
    }

    async fn start(&self) -> Result<()> {
        if self.restarts > 0 {
            self.run.recorder.caveat(format!(
                "The load balancer had crashed before the run, and its restart policy had started it again (restarts: {}).",
                self.restarts
            ));
        }
        self.supervisor.start().await?;
        // A file of ours would otherwise move it away from the cluster's own clients.
        connect(&self.run, self.supervisor.node)
            .await
            .map(drop)
            .context("`load_balancer.port` must be the attached cluster's")
    }
}
