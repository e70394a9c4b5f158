//! An attached cluster's HAProxy. It has no master socket, so a reload is seen from its processes and its log.

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use nix::{sys::signal::Signal, unistd::Pid};

use super::ForeignBalancer;
use crate::{
    cluster::{
        Component, Supervisor,
        balancer::{
            Base, Recipe, Reloaded, Reloads, SAFE_LIMIT,
            config::{Conditions, Config, render, weigh},
            connect,
            haproxy::{self, Adapted, adapt, master},
            reload::{Control, Outcome, Reloader, Signalled},
        },
    },
    history::BalancerRole,
    lab::{
        Backend,
        attached::{Attached, haproxy::FILE},
        procs,
    },
    scenario::{Node, Preset, ProcessSelector, Template},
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
            recipe.base = Base::Given(vec![Template::whole("the cluster's own file".to_owned(), &own_file)]);
        }
        Self { reloader: Reloader::new(&balancer.run, Node::LB, recipe), balancer, lab, own_file }
    }

    /// A file runs here as it is written. Only a preset is ours to fit to the container's descriptor limit.
    fn adapt(&self, recipe: &Recipe) -> Result<Adapted> {
        let run = &self.balancer.run;
        let mut recipe = recipe.clone();
        if matches!(recipe.base, Base::Given(_)) && recipe.changes_servers(&run.plan) {
            recipe.base = Base::Preset(Preset::default());
        }
        let addresses = run.addresses();
        let mut files = render(&recipe, &run.plan.scenario, &addresses)?;
        weigh(&mut files, &recipe, &run.plan.scenario, &addresses)?;
        let text = files.remove(0).text;
        let conditions = |limit: u64| Conditions {
            addresses: &addresses,
            run_dir: self.lab.scratch(),
            authority: self.lab.scratch(),
            limit,
            nofile: None,
        };
        let limit = self.supervisor().pid().ok().and_then(procs::descriptor_limit);
        let is_bounded = limit.is_some_and(|limit| limit <= SAFE_LIMIT)
            || adapt(&text, conditions(SAFE_LIMIT)).cap.is_some();
        ensure!(
            is_bounded || matches!(recipe.base, Base::Given(_)),
            "{} has no `maxconn`, and under this container's descriptor limit it could take all of the host's memory",
            recipe.name()
        );
        Ok(match (recipe.base, limit) {
            (Base::Preset(_), Some(limit)) => adapt(&text, conditions(limit)),
            (Base::Given(_), _) => Adapted { text, ..Adapted::default() },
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
        if self.reloader.install(self, &self.reloader.recipe()).await?[0].1 != self.own_file {
            self.reload(&|recipe| recipe, Signal::SIGHUP).await?.record(&self.balancer.run);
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

    fn reloader(&self) -> &Reloader {
        &self.reloader
    }

    fn processes(&self) -> Vec<(procs::Status, BalancerRole)> {
        haproxy::processes(self.supervisor())
    }
}

impl Control for AdoptedHaproxy {
    /// The workers.
    type Before = Vec<Pid>;

    fn path(&self, _: &str) -> String {
        FILE.to_owned()
    }

    async fn write(&self, recipe: &Recipe) -> Result<Config> {
        let Adapted { text, caveats, .. } = self.adapt(recipe)?;
        self.lab.configure(&text).await?;
        Ok(Config { files: vec![(haproxy::FILE, text)], caveats })
    }

    async fn before(&self) -> Result<Vec<Pid>> {
        Ok(self.supervisor().workers().iter().map(|worker| worker.pid).collect())
    }

    /// From 3.1 a worker exists before it has read the file, so it counts only once it takes a connection.
    async fn outcome(&self, before: &mut Vec<Pid>, signalled: &Signalled) -> Result<Outcome> {
        let workers = self.supervisor().workers();
        let Some(worker) = workers.iter().rfind(|worker| !before.contains(&worker.pid)) else {
            let has_failed =
                signalled.at.elapsed() > NO_WORKER && !master::alerts(&signalled.lines()).is_empty();
            return has_failed.then_some(Outcome::Failed).context("no new worker appeared");
        };
        let worker = Some(worker.inner_pid);
        self.takes_connection(worker).await.map(|()| Outcome::Worked(worker))
    }

    async fn takes_connection(&self, worker: Option<u32>) -> Result<()> {
        let connection = connect(&self.balancer.run, Node::LB).await?;
        // Its socket belongs to no process until it is accepted.
        tokio::time::sleep(Duration::from_millis(20)).await;
        let port = connection.local_addr()?.port();
        let has_it = |found: &procs::Status| {
            Some(found.inner_pid) == worker && procs::has_connection_from(found.pid, port)
        };
        ensure!(self.supervisor().workers().iter().any(has_it), "the new worker did not accept it");
        Ok(())
    }

    fn reasons(&self, lines: &[String]) -> Vec<String> {
        master::reasons(lines)
    }
}
