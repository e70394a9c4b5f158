//! Records whether etcd, the apiservers and the load balancers run, by the kernel's word and not by a fault's.

use std::{collections::HashMap, rc::Rc, time::Duration};

use super::logs;
use crate::{
    cluster::{Cluster, Component},
    history::{BalancerRole, Event, ProcessState},
    lab::procs,
    scenario::Program,
};

/// A start must be seen soon however the clients are, since its log is read only from then on.
const INTERVAL: Duration = Duration::from_millis(400);

pub async fn watch(cluster: Rc<Cluster>) {
    let recorder = &cluster.run.recorder;
    let is_watched =
        |program: Program| [Program::ETCD, Program::APISERVER].contains(&program) || program.is_balancer();
    let watched: Vec<_> =
        cluster.components().filter(|component| is_watched(component.supervisor().program)).collect();
    let mut states = HashMap::new();
    let mut pids = HashMap::new();
    loop {
        for (index, component) in watched.iter().enumerate() {
            let supervisor = component.supervisor();
            let program = supervisor.program;
            let node = supervisor.node;
            let new = supervisor
                .process()
                .filter(|process| pids.insert(index, process.pid()) != Some(process.pid()));
            if let Some(process) = &new {
                process.output().listen(logs::listener(recorder.clone(), program, node));
            }
            let state = state(*component);
            if states.insert(index, state) != Some(state) || new.is_some() {
                recorder.record(Event::Process { t: recorder.now(), program, node, state });
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn state(component: &dyn Component) -> ProcessState {
    let supervisor = component.supervisor();
    let Ok(pid) = supervisor.pid() else {
        return if supervisor.is_out.get() { ProcessState::Out } else { ProcessState::Down };
    };
    // A master serves nobody, so what counts is its workers.
    let mut workers = component.reloads().map(|reloads| reloads.processes()).unwrap_or_default();
    workers.retain(|(_, role)| *role == BalancerRole::Worker);
    let is_frozen = if workers.is_empty() {
        procs::is_stopped(pid)
    } else {
        workers.iter().any(|(worker, _)| worker.stopped)
    };
    if is_frozen { ProcessState::Frozen } else { ProcessState::Running }
}
