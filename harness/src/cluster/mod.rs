//! The control plane under test: how each program starts, and how to ask it things.
//!
//! The harness's own eyes are clients on each node's loopback interface, which no fault on the network touches.

mod apiserver;
pub mod attached;
pub mod balancer;
mod boot;
mod call;
mod command;
mod etcd;
mod health;
mod http;
mod member;
mod objects;
mod patience;
mod pki;
pub mod prometheus;
pub mod protobuf;
mod services;
mod setup;
mod site;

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
    member::Member,
    objects::{Collection, LIMIT, name_of},
    patience::{eventually, poll},
    pki::Pki,
    setup::refused,
    site::{Parts, Site},
};
use crate::{
    history::Exit,
    lab::Disk,
    scenario::{Node, Process, Program, derive_seed},
};

pub struct Cluster {
    pub site: Rc<Site>,
    pub etcds: BTreeMap<Node, Etcd>,
    pub apiservers: BTreeMap<Node, Apiserver>,
    pub balancer: Balancer,
}

impl Cluster {
    /// Starts nothing. With `slow_disks`, etcd's syncs can be delayed, at a small cost to each.
    pub fn new(site: Rc<Site>, slow_disks: bool) -> Result<Self> {
        let (mut etcds, mut apiservers) = (BTreeMap::new(), BTreeMap::new());
        for node in site.plan.scenario.cluster.control_plane_nodes() {
            let disk = slow_disks.then(|| Disk::new(derive_seed(site.plan.seed(), &format!("disk {node}"))));
            etcds.insert(node, Etcd::new(&site, node, disk)?);
            apiservers.insert(node, Apiserver::new(&site, node)?);
        }
        Ok(Self { balancer: Balancer::new(&site)?, site, etcds, apiservers })
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        let etcds = self.etcds.values().map(|etcd| &etcd.member);
        etcds
            .chain(self.apiservers.values().map(|apiserver| &apiserver.member))
            .chain([&self.balancer.member])
    }

    /// The members that a fault's `node` and `process` mean.
    pub fn members_on(&self, nodes: &[Node], which: Process) -> Vec<&Member> {
        let is_meant = |member: &&Member| {
            nodes.contains(&member.node) && which.programs(member.node).contains(&member.program)
        };
        self.members().filter(is_meant).collect()
    }

    /// The processes of a member that a fault's `process` means.
    pub fn pids(&self, member: &Member, which: Process) -> Result<Vec<Pid>> {
        let main = member.process().with_context(|| format!("{member} is not running"))?.pid();
        let workers = || anyhow::Ok(self.balancer.workers()?.into_iter().map(|worker| worker.pid));
        Ok(match (member.program, which) {
            (Program::Haproxy, Process::Worker) => workers()?.next_back().into_iter().collect(),
            (Program::Haproxy, Process::All) => [main].into_iter().chain(workers()?).collect(),
            _ => vec![main],
        })
    }

    /// Whether the program itself answers, whatever the state of the others.
    pub async fn answers(&self, member: &Member) -> Result<()> {
        match member.program {
            Program::Etcd => self.etcds[&member.node].metrics().await.map(drop),
            Program::Apiserver => {
                self.apiservers[&member.node].check("/livez/ping", Duration::from_secs(1)).await
            }
            Program::Haproxy => self.balancer.answers().await,
        }
    }

    /// An admin's client that bypasses the network.
    pub fn admin(&self) -> &Client {
        let running = self.apiservers.values().find(|apiserver| apiserver.member.condition().is_none());
        &running.unwrap_or(&self.apiservers[&Node::ControlPlane(1)]).admin
    }
}

/// Waits for one of the members, of which there must be some, to stop unasked.
pub async fn first_crash(members: Vec<&Member>) -> (&Member, Exit) {
    let (exit, index, _) = select_all(members.iter().map(|member| Box::pin(member.crashed()))).await;
    (members[index], exit)
}
