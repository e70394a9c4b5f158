//! Samples the load balancer: its processes from `/proc`, and its view of the backends from itself.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    time::Duration,
};

use tokio::task::spawn_blocking;

use crate::{
    cluster::{
        Cluster,
        balancer::{Server, is_api},
    },
    history::{BalancerProcess, BalancerRole, Event},
    lab::procs::{self, Sockets},
};

const INTERVAL: Duration = Duration::from_millis(250);

pub async fn watch(cluster: Rc<Cluster>) {
    let balancer = &cluster.balancer;
    let recorder = &cluster.run.recorder;
    let Some(reloads) = balancer.reloads() else { return };
    let mut known = HashMap::new();
    loop {
        {
            let _turn = reloads.turn().lock().await;
            let processes = processes(&cluster, false).await;
            // A frozen master would answer all the queued questions when it wakes.
            let stats = match balancer.backends().filter(|_| !balancer.supervisor().is_frozen()) {
                Some(backends) => backends.stats().await.ok(),
                None => None,
            };
            let backends_up = stats.as_ref().map(|stats| {
                let up = stats.servers.iter().filter(|server| server.up && is_api(&cluster.run, server));
                up.map(|server| server.address).collect::<HashSet<_>>().len() as u32
            });
            recorder.record(Event::Balancer { t: recorder.now(), processes, backends_up });
            for server in stats.into_iter().flat_map(|stats| stats.servers) {
                let before = known.insert((server.backend.clone(), server.name.clone()), server.up);
                if let Some(caveat) = untested(&cluster, &server) {
                    if before.is_none() {
                        recorder.caveat(caveat);
                    }
                } else if before.unwrap_or(true) != server.up {
                    let Server { backend, name, up, reason, .. } = server;
                    recorder.record(Event::Backend { t: recorder.now(), backend, server: name, up, reason });
                }
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// A caveat for a server that is down only because the lab has nothing there.
fn untested(cluster: &Cluster, server: &Server) -> Option<String> {
    let run = &cluster.run;
    let backend = &server.backend;
    let Some(address) = server.address else {
        return Some(format!(
            "The load balancer's server {backend}/{} went untested: it has no address in the lab.",
            server.name
        ));
    };
    let port = address.port();
    let keys = &run.plan.scenario.cluster;
    if !cluster.apiservers.keys().any(|&node| run.lab.host(node).address == address.ip()) {
        return Some(format!(
            "The load balancer's server {backend}/{} went untested: {address} is no control plane of the lab.",
            server.name
        ));
    }
    let is_served =
        port == keys.apiserver.port.get() || keys.services.iter().any(|service| service.port.get() == port);
    (!is_served).then(|| {
        format!(
            "The load balancer's backend `{backend}` went untested: nothing in the lab listens on port {port}. To test it, add \
             `services: [{{port: {port}, tls: …, status: …}}]` under `cluster`, with what its health check expects, and a load \
             `probe: {{port: …}}` on its frontend's port."
        )
    })
}

/// The master and its workers. Telling sockets apart is slow, and only a snapshot of descriptors needs it.
pub(super) async fn processes(cluster: &Cluster, by_socket_kind: bool) -> Vec<BalancerProcess> {
    let Some(master) = cluster.balancer.supervisor().process().map(|process| process.pid()) else {
        return Vec::new();
    };
    let read = move || {
        let sockets = by_socket_kind.then(|| Sockets::of(master));
        let mut workers = procs::children(master).into_iter().rev();
        let current = workers.next().map(|worker| (worker, BalancerRole::Worker));
        let all =
            procs::status(master).map(|master| (master, BalancerRole::Master)).into_iter().chain(current);
        let describe = |(process, role): (procs::Status, BalancerRole)| BalancerProcess {
            pid: process.inner_pid,
            role,
            memory: process.resident,
            fds: procs::descriptors(process.pid, sockets.as_ref()),
        };
        all.chain(workers.map(|worker| (worker, BalancerRole::OldWorker))).map(describe).collect()
    };
    spawn_blocking(read).await.unwrap_or_default()
}
