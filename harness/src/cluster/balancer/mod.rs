//! The load balancer: what one may be able to do, whichever program it is.

mod all;
pub mod config;
pub mod envoy;
pub mod haproxy;
mod instance;
pub mod keepalived;
mod nginx;
mod recipe;
mod rehearse;
pub mod reload;
mod serving;
mod template;

use std::{net::SocketAddr, rc::Rc};

use anyhow::Result;
use async_trait::async_trait;
use nix::sys::signal::Signal;

pub use self::{
    all::{reload_all, start_all},
    instance::{SAFE_LIMIT, descriptor_limit},
    recipe::{Base, Recipe},
    rehearse::rehearse,
    serving::{api_node, connect, is_api, serves, trusts, untested},
};
use self::{config::Syntax, instance::Instance, reload::Reloader};
use super::{Component, RunContext};
use crate::{
    history::BalancerRole,
    lab::procs,
    scenario::{BalancerKind, Node},
};

/// The one that the scenario asks for, on one of its nodes. Starts nothing.
pub fn new(run: &Rc<RunContext>, node: Node) -> Result<Rc<dyn Component>> {
    let instance = Instance::new(run, node)?;
    Ok(match run.plan.scenario.cluster.load_balancer.kind() {
        BalancerKind::Haproxy => Rc::new(haproxy::Haproxy::new(instance)),
        BalancerKind::Nginx => Rc::new(nginx::Nginx::new(instance)?),
        BalancerKind::Envoy => Rc::new(envoy::Envoy::new(instance)?),
    })
}

fn syntax(kind: BalancerKind) -> &'static dyn Syntax {
    match kind {
        BalancerKind::Haproxy => &haproxy::HaproxySyntax,
        BalancerKind::Nginx => &nginx::NginxSyntax,
        BalancerKind::Envoy => &envoy::EnvoySyntax,
    }
}

/// It takes a new configuration while it runs.
#[async_trait(?Send)]
pub trait Reloads {
    /// An error means that neither success nor failure was seen.
    async fn reload(&self, change: &dyn Fn(Recipe) -> Recipe, signal: Signal) -> Result<Reloaded>;

    fn reloader(&self) -> &Reloader;

    /// Its processes, and what each is to it now.
    fn processes(&self) -> Vec<(procs::Status, BalancerRole)>;
}

pub enum Reloaded {
    /// With what showed it, and the new worker if there is one.
    Worked(String, Option<u32>),
    /// With the program's own reason.
    Failed(String),
    /// It is down, and will start on the new files.
    Later,
}

/// It can be asked about its backends.
#[async_trait(?Send)]
pub trait HasBackends {
    async fn stats(&self) -> Result<Stats>;
}

/// It is known when its clients have gone, so its descriptors can be counted without theirs.
#[async_trait(?Send)]
pub trait HasClients {
    async fn is_idle(&self) -> Result<bool>;

    /// The clients whose connections it would time out if they stayed silent.
    async fn expiring(&self) -> Vec<SocketAddr>;

    /// A kind of descriptor of which a process needs more the more threads, workers or servers it has, and how many.
    async fn overhead(&self, _role: BalancerRole) -> Option<(&'static str, u32)> {
        None
    }
}

/// The current worker's view.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stats {
    pub servers: Vec<Server>,
    /// Connections that its frontends have taken, and that they have now.
    pub accepted: u64,
    pub open: u64,
    /// Connections that wait for a place on a backend.
    pub queued: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Server {
    pub backend: String,
    pub name: String,
    pub address: Option<SocketAddr>,
    pub up: bool,
    /// Whether it is to get no new connection, however well it is.
    pub drained: bool,
    /// Still up, though its last check failed.
    pub failing: bool,
    /// False until its first health check has ended.
    pub checked: bool,
    /// While a check is under way, `reason` may lack the last one's HTTP status.
    pub checking: bool,
    /// The last check's result, in the program's own words.
    pub reason: String,
}
