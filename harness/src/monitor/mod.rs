//! Samples etcd, the load balancer and the host into the history, for as long as the run lasts.

mod balancer;
mod census;
mod host;
mod leader;

use std::rc::Rc;

use tokio::task::spawn_local;

pub use self::census::Census;
use crate::cluster::Cluster;

pub fn start(cluster: &Rc<Cluster>) {
    spawn_local(leader::watch(cluster.clone()));
    if cluster.site.lab.capabilities().haproxy {
        spawn_local(balancer::watch(cluster.clone()));
    }
    spawn_local(host::watch(cluster.site.clone()));
}
