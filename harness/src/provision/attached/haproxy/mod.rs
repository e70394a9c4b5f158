//! An attached cluster's HAProxy. It has no master socket, so a reload is seen from its processes and its log.

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use nix::{sys::signal::Signal, unistd::Pid};
use tokio::sync::Mutex;

use super::ForeignBalancer;
use crate::{
    cluster::{
        Component, Supervisor,
        balancer::{
            Adapted, Base, Conditions, Recipe, Reloaded, Reloads, adapt, connect,
            haproxy::{self, Control, Reloader, SAFE_LIMIT, Signalled, master::alerts},
            render,
        },
    },
    lab::{
        Backend,
        attached::{Attached, haproxy::FILE},
        procs,
    },
    scenario::{Preset, ProcessSelector},
};

/// HAProxy tries for 2 s to bind a port that is taken. Alerts alone say little: a reload that works has some too.
const NO_WORKER: Duration = Duration::from_secs(3);

pub struct AdoptedHaproxy {
    balancer: ForeignBalancer,
    lab: Rc<Attached>,
    reloader: Reloader,
    own_file: String,
}

impl AdoptedHaproxy {
    pub fn new(balancer: ForeignBalancer, lab: Rc<Attached>, own_file: String) -> Self {
        let mut recipe = Recipe::initial(&balancer.run.plan);
        // `stock` stands for what kind and CAPD give a cluster, and this one has the real thing.
        if matches!(recipe.base, Base::Preset(Preset::Stock)) {
            recipe.base = Base::Given { name: "the cluster's own file".to_owned(), text: own_file.clone() };
        }
        Self { reloader: Reloader::new(&balancer.run, recipe), balancer, lab, own_file }
    }

    /// A file runs here as it is written. Only a preset is ours to fit to the container's descriptor limit.
    fn adapt(&self, recipe: &Recipe) -> Result<Adapted> {
        let run = &self.balancer.run;
        let mut recipe = recipe.clone();
        let lacks_a_backend = recipe.backends.len() < run.plan.scenario.cluster.control_planes.into();
        if matches!(recipe.base, Base::Given { .. }) && lacks_a_backend {
            recipe.base = Base::Preset(Preset::default());
        }
        let addresses = run.addresses();
        let text = render(&recipe, &run.plan.scenario, &addresses)?;
        let conditions = |limit: u64| Conditions {
            addresses: &addresses,
            run_dir: self.lab.scratch(),
            limit,
            nofile: None,
        };
        let limit = self.supervisor().pid().ok().and_then(procs::descriptor_limit);
        let is_bounded = limit.is_some_and(|limit| limit <= SAFE_LIMIT)
            || adapt(&text, conditions(SAFE_LIMIT)).cap.is_some();
        ensure!(
            is_bounded || matches!(recipe.base, Base::Given { .. }),
            "{} has no `maxconn`, and under this container's descriptor limit it could take all of the host's memory",
            recipe.name()
        );
        Ok(match (recipe.base, limit) {
            (Base::Preset(_), Some(limit)) => adapt(&text, conditions(limit)),
            (Base::Given { .. }, _) => Adapted { text, ..Adapted::default() },
            _ => Adapted { text: format!("{}\n", text.trim_end()), ..Adapted::default() },
        })
    }
}

#[async_trait(?Send)]
impl Component for AdoptedHaproxy {
    fn supervisor(&self) -> &Supervisor {
        &self.balancer.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.balancer.answers().await
    }

    async fn start(&self) -> Result<()> {
        self.balancer.start().await?;
        if self.reloader.install(self, &self.reloader.recipe()).await? != self.own_file {
            self.reload(&|recipe| recipe, Signal::SIGHUP).await?;
        }
        Ok(())
    }

    fn pids(&self, which: ProcessSelector) -> Result<Vec<Pid>> {
        haproxy::pids(self.supervisor(), which)
    }

    fn reloads(&self) -> Option<&dyn Reloads> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl Reloads for AdoptedHaproxy {
    async fn reload(&self, change: &dyn Fn(Recipe) -> Recipe, signal: Signal) -> Result<Reloaded> {
        self.reloader.reload(self.supervisor(), self, change, signal).await
    }

    fn turn(&self) -> &Mutex<()> {
        &self.reloader.turn
    }

    fn config_name(&self) -> String {
        self.reloader.config_name()
    }
}

impl Control for AdoptedHaproxy {
    /// The workers.
    type Before = Vec<Pid>;

    fn file_name(&self) -> String {
        FILE.to_owned()
    }

    async fn write(&self, recipe: &Recipe) -> Result<Adapted> {
        let adapted = self.adapt(recipe)?;
        self.lab.configure(&adapted.text).await.map(|()| adapted)
    }

    async fn before(&self) -> Result<Vec<Pid>> {
        Ok(self.supervisor().workers().iter().map(|worker| worker.pid).collect())
    }

    /// From 3.1 a worker exists before it has read the file, so it counts only once it takes a connection.
    async fn outcome(&self, before: &mut Vec<Pid>, signalled: &Signalled) -> Result<Option<u32>> {
        let workers = self.supervisor().workers();
        let Some(worker) = workers.iter().rfind(|worker| !before.contains(&worker.pid)) else {
            let has_failed = signalled.at.elapsed() > NO_WORKER && !alerts(&signalled.lines()).is_empty();
            return has_failed.then_some(None).context("no new worker appeared");
        };
        let worker = worker.inner_pid;
        ensure!(self.takes_connection(worker).await?, "the new worker {worker} takes no connection");
        Ok(Some(worker))
    }

    async fn takes_connection(&self, worker: u32) -> Result<bool> {
        let connection = connect(&self.balancer.run).await?;
        // Its socket belongs to no process until it is accepted.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let port = connection.local_addr()?.port();
        let has_it =
            |found: &procs::Status| found.inner_pid == worker && procs::has_connection_from(found.pid, port);
        Ok(self.supervisor().workers().iter().any(has_it))
    }
}
