//! The control plane under test: how each program starts, and how to ask it things.
//!
//! The harness asks through each node's loopback interface, which no fault on the network touches.

mod apiserver;
pub mod attached;
pub mod balancer;
mod boot;
mod call;
mod command;
mod etcd;
mod health;
mod http;
mod supervisor;
mod objects;
mod retry;
mod pki;
pub mod prometheus;
pub mod protobuf;
mod services;
mod setup;
mod context;

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::select_all;
use nix::unistd::Pid;

use self::balancer::Balancer;
pub use self::{
    apiserver::Apiserver,
    call::{Call, Reply, is_protobuf},
    etcd::{Etcd, Status},
    http::{Client, Endpoint, Stream, describe, was_cut},
    supervisor::Supervisor,
    objects::{Collection, LIMIT, name_of},
    retry::{eventually, poll},
    pki::Pki,
    setup::refused,
    run::{Binaries, RunContext},
};
use crate::{
    history::Exit,
    lab::Disk,
    scenario::{Node, ProcessSelector, Tool, derive_seed},
};

pub struct Cluster {
    pub run: Rc<RunContext>,
    pub etcds: BTreeMap<Node, Etcd>,
    pub apiservers: BTreeMap<Node, Apiserver>,
    pub balancer: Balancer,
}

impl Cluster {
    /// Starts nothing. With `slow_disks`, etcd's syncs can be delayed, at a small cost to each.
    pub fn new(run: Rc<RunContext>, slow_disks: bool) -> Result<Self> {
        let (mut etcds, mut apiservers) = (BTreeMap::new(), BTreeMap::new());
        for node in run.plan.scenario.cluster.control_plane_nodes() {
            let disk = slow_disks.then(|| Disk::new(derive_seed(run.plan.seed(), &format!("disk {node}"))));
            etcds.insert(node, Etcd::new(&run, node, disk)?);
            apiservers.insert(node, Apiserver::new(&run, node)?);
        }
        Ok(Self { balancer: Balancer::new(&run)?, run, etcds, apiservers })
    }

    pub fn supervisors(&self) -> impl Iterator<Item = &Supervisor> {
        let etcds = self.etcds.values().map(|etcd| &etcd.supervisor);
        etcds
            .chain(self.apiservers.values().map(|apiserver| &apiserver.supervisor))
            .chain([&self.balancer.supervisor])
    }

    /// The members that a fault's `node` and `process` mean.
    pub fn supervisors_on(&self, nodes: &[Node], which: ProcessSelector) -> Vec<&Supervisor> {
        let is_meant = |supervisor: &&Supervisor| {
            nodes.contains(&supervisor.node) && which.programs(supervisor.node).contains(&supervisor.program)
        };
        self.supervisors().filter(is_meant).collect()
    }

    /// The processes of a member that a fault's `process` means.
    pub fn pids(&self, supervisor: &Supervisor, which: ProcessSelector) -> Result<Vec<Pid>> {
        let main = supervisor.process().with_context(|| format!("{supervisor} is not running"))?.pid();
        let workers = || anyhow::Ok(self.balancer.workers()?.into_iter().map(|worker| worker.pid));
        Ok(match (supervisor.program, which) {
            (Tool::Haproxy, ProcessSelector::Worker) => workers()?.next_back().into_iter().collect(),
            (Tool::Haproxy, ProcessSelector::All) => [main].into_iter().chain(workers()?).collect(),
            _ => vec![main],
        })
    }

    /// Whether the program itself answers, whatever the state of the others.
    pub async fn answers(&self, supervisor: &Supervisor) -> Result<()> {
        match supervisor.program {
            Tool::Etcd => self.etcds[&supervisor.node].metrics().await.map(drop),
            Tool::Apiserver => {
                self.apiservers[&supervisor.node].check("/livez/ping", Duration::from_secs(1)).await
            }
            Tool::Haproxy => self.balancer.answers().await,
        }
    }

    /// An admin's client that bypasses the network.
    pub fn admin(&self) -> &Client {
        let running = self.apiservers.values().find(|apiserver| apiserver.supervisor.condition().is_none());
        &running.unwrap_or(&self.apiservers[&Node::ControlPlane(1)]).admin
    }
}

/// Waits for one of the members, of which there must be some, to stop unasked.
pub async fn first_crash(supervisors: Vec<&Supervisor>) -> (&Supervisor, Exit) {
    let (exit, index, _) = select_all(supervisors.iter().map(|supervisor| Box::pin(supervisor.crashed()))).await;
    (supervisors[index], exit)
}
