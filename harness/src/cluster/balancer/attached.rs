//! The load balancer of an attached cluster. It has no master socket, so all is seen from its processes and its log.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::{sys::signal::Signal, unistd::Pid};
use tokio::time::Instant;

use super::{Adapted, Balancer, Base, Conditions, Recipe, adapt, master::alerts};
use crate::lab::{Process, attached::Attached, procs};

/// HAProxy tries for 2 s to bind a port that is taken. Alerts alone say little: a reload that works has some too.
const NO_WORKER: Duration = Duration::from_secs(3);

impl Balancer {
    pub(super) async fn adopt(&self, attached: &Attached) -> Result<()> {
        if attached.discovered.restarts > 0 {
            self.run.recorder.caveat(format!(
                "The load balancer had crashed before the run, and its restart policy had started it again (restarts: {}).",
                attached.discovered.restarts
            ));
        }
        self.supervisor.start().await?;
        // A file of ours would otherwise move it away from the cluster's own clients.
        self.connect().await.context("`load_balancer.port` must be the attached cluster's")?;
        let Some(own) = &attached.discovered.haproxy else { return Ok(()) };
        let recipe = self.recipe.borrow().clone();
        if self.install(&recipe).await? != *own {
            self.reload(|recipe| recipe, Signal::SIGHUP).await?;
        }
        Ok(())
    }

    /// A file runs here as it is written. Only a preset is ours to fit to the container's descriptor limit.
    pub(super) fn adapt_to_attached(&self, recipe: &Recipe) -> Result<Adapted> {
        let mut recipe = recipe.clone();
        if matches!(recipe.base, Base::Given { .. })
            && recipe.backends.len() < self.run.plan.scenario.cluster.control_planes.into()
        {
            recipe.base = Base::Preset(Default::default());
        }
        let text = self.render(&recipe)?;
        let limit = self.supervisor.process().and_then(|master| procs::descriptor_limit(master.pid()));
        let is_bounded = limit.is_some_and(|limit| limit <= super::SAFE_LIMIT)
            || adapt(&text, self.conditions()).cap.is_some();
        ensure!(
            is_bounded || matches!(recipe.base, Base::Given { .. }),
            "{} has no `maxconn`, and under this container's descriptor limit it could take all of the host's memory",
            recipe.name()
        );
        Ok(match (recipe.base, limit) {
            (Base::Preset(_), Some(limit)) => adapt(&text, Conditions { limit, ..self.conditions() }),
            (Base::Given { .. }, _) => Adapted { text, ..Adapted::default() },
            _ => Adapted { text: format!("{}\n", text.trim_end()), ..Adapted::default() },
        })
    }

    /// The new worker, or none if the reload failed; an error while it is too early to say.
    pub(super) async fn outcome_from_outside(
        &self,
        master: &Process,
        before: &[Pid],
        (mark, signalled): (usize, Instant),
    ) -> Result<Option<u32>> {
        let Some(worker) = self.workers()?.into_iter().rfind(|worker| !before.contains(&worker.pid)) else {
            let has_failed =
                signalled.elapsed() > NO_WORKER && !alerts(&master.output().since(mark)).is_empty();
            return has_failed.then_some(None).context("no new worker appeared");
        };
        let connection = self.connect().await?;
        // Its socket belongs to no process until it is accepted.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let peer = connection.local_addr()?;
        ensure!(
            procs::has_connection_from(worker.pid, peer.port()),
            "the new worker {} takes no connection",
            worker.inner_pid
        );
        Ok(Some(worker.inner_pid))
    }
}
