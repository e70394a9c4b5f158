//! Samples etcd, the apiservers, the load balancer, the network and the host into the history, for as long as the run lasts.

mod apiservers;
mod balancer;
mod connections;
mod dials;
mod fd_snapshot;
mod host;
mod leader;
mod logs;
mod observe;
mod processes;
mod resources;
mod syncs;
mod traces;
mod vip;

use std::{cell::Cell, rc::Rc};

use tokio::task::spawn_local;

pub use self::{fd_snapshot::FdSnapshot, observe::Observers, resources::Resources};
use crate::cluster::Cluster;

pub struct Monitors {
    /// How many cores the run used in the last second.
    pub cpu: Rc<Cell<f64>>,
    pub resources: Rc<Resources>,
    pub observers: Option<Observers>,
}

pub fn start(cluster: &Rc<Cluster>) -> Monitors {
    let resources = Rc::new(Resources::new(cluster.clone()));
    spawn_local(resources.clone().watch());
    spawn_local(leader::watch(cluster.clone(), resources.clone()));
    spawn_local(balancer::watch(cluster.clone()));
    if !cluster.run.plan.topology.sharing().is_empty() {
        spawn_local(vip::watch(cluster.run.clone()));
    }
    let cpu = Rc::<Cell<f64>>::default();
    spawn_local(host::watch(cluster.run.clone(), cpu.clone()));
    spawn_local(host::watch_self(cluster.run.recorder.clone()));
    Monitors { cpu, resources, observers: Observers::start(cluster) }
}
