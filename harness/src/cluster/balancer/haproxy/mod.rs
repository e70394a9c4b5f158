//! A real HAProxy in master-worker mode, as PID 1 of its own namespace, as kind runs it.

mod adapt;
mod command;
mod config;
mod control;
pub mod master;
mod projection;
mod syntax;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use nix::{sys::signal::Signal, unistd::Pid};

pub use self::{
    adapt::{Adapted, adapt},
    syntax::HaproxySyntax,
};
use self::{command::Command, master::Master};
use super::{
    HasBackends, HasClients, Instance, Recipe, Reloaded, Reloader, Reloads, Stats, instance::START_LIMIT,
};
use crate::{
    cluster::{Component, Supervisor, eventually},
    history::{BalancerRole, UDP_SOCKET},
    lab::procs,
    scenario::ProcessSelector,
};

pub const FILE: &str = "haproxy.cfg";

pub struct Haproxy {
    supervisor: Supervisor,
    instance: Instance,
    master: Master,
    command: Command,
    file: PathBuf,
}

/// The master, its newest worker, and then the older ones.
pub fn processes(supervisor: &Supervisor) -> Vec<(procs::Status, BalancerRole)> {
    let master = supervisor.pid().ok().and_then(procs::status).map(|master| (master, BalancerRole::Master));
    let roles = [BalancerRole::Worker].into_iter().chain(std::iter::repeat(BalancerRole::OldWorker));
    master.into_iter().chain(supervisor.workers().into_iter().rev().zip(roles)).collect()
}

/// The master, its newest worker, or all.
pub fn pids(supervisor: &Supervisor, which: ProcessSelector) -> Result<Vec<Pid>> {
    let master = supervisor.pid()?;
    let mut workers = supervisor.workers().into_iter().map(|worker| worker.pid);
    Ok(match which {
        ProcessSelector::Worker => vec![workers.next_back().context("the load balancer has no worker")?],
        ProcessSelector::All => [master].into_iter().chain(workers).collect(),
        _ => vec![master],
    })
}

impl Haproxy {
    pub(super) fn new(instance: Instance) -> Self {
        let run = &instance.run;
        let file = instance.run_dir.join(FILE);
        let master = Master(instance.run_dir.join("master.sock"));
        let args = &run.plan.scenario.cluster.load_balancer.args;
        let (command, moved) = Command::new(run.binaries.shipped.clone(), args, &instance.run_dir);
        moved.into_iter().for_each(|caveat| run.recorder.caveat(caveat));
        let supervisor = instance.supervisor(command.serve(&file, &master, &instance.spec()));
        Self { supervisor, instance, master, command, file }
    }
}

#[async_trait(?Send)]
impl Component for Haproxy {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.stats().await.map(drop)
    }

    async fn check_config(&self) -> Result<()> {
        self.check().await
    }

    async fn measure_start(&self) {
        // The others have the same files.
        if self.instance.run.plan.topology.balancers().first() == Some(&self.instance.node) {
            self.project_memory().await;
        }
    }

    /// On the boot file first, where there is one.
    async fn start(&self) -> Result<()> {
        let boot = self.boot();
        self.reloader().install(self, boot.as_ref().unwrap_or(&self.reloader().recipe())).await?;
        self.supervisor.start().await?;
        // A signal in its first moments would kill the master.
        eventually(START_LIMIT, async || self.stats().await).await?;
        if boot.is_some() {
            self.reload(&|recipe| recipe, Signal::SIGHUP).await?.record(&self.instance.run);
        }
        Ok(())
    }

    fn pids(&self, which: ProcessSelector) -> Result<Vec<Pid>> {
        pids(&self.supervisor, which)
    }

    fn reloads(&self) -> Option<&dyn Reloads> {
        Some(self)
    }

    fn backends(&self) -> Option<&dyn HasBackends> {
        Some(self)
    }

    fn clients(&self) -> Option<&dyn HasClients> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl Reloads for Haproxy {
    async fn reload(&self, change: &dyn Fn(Recipe) -> Recipe, signal: Signal) -> Result<Reloaded> {
        self.reloader().reload(&self.supervisor, self, change, signal).await
    }

    fn reloader(&self) -> &Reloader {
        &self.instance.reloader
    }

    fn processes(&self) -> Vec<(procs::Status, BalancerRole)> {
        processes(&self.supervisor)
    }
}

#[async_trait(?Send)]
impl HasBackends for Haproxy {
    async fn stats(&self) -> Result<Stats> {
        self.master.stats(self.master.processes().await?.serving().context("HAProxy has no worker")?).await
    }
}

#[async_trait(?Send)]
impl HasClients for Haproxy {
    async fn is_idle(&self) -> Result<bool> {
        Ok(self.stats().await?.open == 0)
    }

    async fn expiring(&self) -> Vec<SocketAddr> {
        let processes = self.master.processes().await.unwrap_or_default();
        let mut clients = Vec::new();
        for &worker in processes.workers.iter().chain(&processes.old_workers) {
            clients.extend(self.master.expiring(worker).await.unwrap_or_default());
        }
        clients
    }

    /// Each thread opens a socket when it first sends a line to a log server.
    async fn overhead(&self, role: BalancerRole) -> Option<(&'static str, u32)> {
        let (process, _) = self.processes().into_iter().find(|(_, found)| *found == role)?;
        Some((UDP_SOCKET, process.threads))
    }
}
