//! Samples the load balancers: their processes from `/proc`, and their view of the backends from themselves.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    time::Duration,
};

use futures_util::future::join_all;
use tokio::task::spawn_blocking;

use crate::{
    cluster::{
        Cluster, Component,
        balancer::{Server, Stats, api_node, is_api, untested},
    },
    history::{BalancerProcess, BalancerRole, Event},
    lab::procs::{self, Sockets},
    scenario::Node,
};

const INTERVAL: Duration = Duration::from_millis(250);

pub async fn watch(cluster: Rc<Cluster>) {
    let run = &cluster.run;
    let recorder = &run.recorder;
    if cluster.balancers.iter().all(|balancer| balancer.reloads().is_none()) {
        return;
    }
    let mut known = HashMap::new();
    loop {
        let looks = join_all(cluster.balancers.iter().map(|balancer| look(&**balancer))).await;
        let (processes, views): (Vec<_>, Vec<_>) = looks.into_iter().unzip();
        let fewest = |counts: fn(&Server) -> bool| {
            let count = |stats: &Stats| {
                let counted = stats.servers.iter().filter(|server| counts(server) && is_api(run, server));
                counted.map(|server| server.address).collect::<HashSet<_>>().len() as u32
            };
            views.iter().flatten().map(count).min()
        };
        let backends_up = fewest(|server| server.up);
        let usable = fewest(|server| server.up && !server.drained);
        recorder.record(Event::Balancer {
            t: recorder.now(),
            processes: processes.concat(),
            backends_up,
            drained: backends_up.zip(usable).map_or(0, |(up, usable)| up - usable),
            queued: views.iter().flatten().map(|stats| stats.queued).sum(),
        });
        for (index, stats) in views.into_iter().enumerate() {
            let servers = stats.unwrap_or_default().servers;
            for server in &servers {
                let before = known.insert((index, server.backend.clone(), server.name.clone()), server.up);
                if let Some(caveat) = untested(run, server, &servers) {
                    if before.is_none() {
                        recorder.caveat(caveat);
                    }
                } else if before.unwrap_or(true) != server.up {
                    let Server { backend, name, up, reason, .. } = server.clone();
                    recorder.record(Event::Backend {
                        t: recorder.now(),
                        backend,
                        server: name,
                        up,
                        reason,
                        node: api_node(run, server),
                    });
                }
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Its processes, and its servers if it tells of them.
async fn look(balancer: &dyn Component) -> (Vec<BalancerProcess>, Option<Stats>) {
    let Some(reloads) = balancer.reloads() else { return Default::default() };
    let _turn = reloads.reloader().turn.lock().await;
    let processes = processes(balancer, false).await;
    // A frozen one would answer all the queued questions when it wakes.
    match balancer.backends().filter(|_| !balancer.supervisor().is_frozen()) {
        Some(backends) => (processes, backends.stats().await.ok()),
        None => (processes, None),
    }
}

/// Telling sockets apart is slow, and only a snapshot of descriptors needs it.
pub(super) async fn processes(balancer: &dyn Component, by_socket_kind: bool) -> Vec<BalancerProcess> {
    let all = balancer.reloads().map(|reloads| reloads.processes()).unwrap_or_default();
    let node = Some(balancer.supervisor().node).filter(|node| *node != Node::LB);
    let read = move || {
        let sockets = all.first().filter(|_| by_socket_kind).map(|(first, _)| Sockets::of(first.pid));
        let describe = |(process, role): (procs::Status, BalancerRole)| BalancerProcess {
            node,
            pid: process.inner_pid,
            role,
            memory: process.resident,
            fds: procs::descriptors(process.pid, sockets.as_ref()),
        };
        all.into_iter().map(describe).collect()
    };
    spawn_blocking(read).await.unwrap_or_default()
}
