//! `liveness`: the part of a kubelet that restarts the control plane's static pods.

use std::rc::Rc;

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::{
    task::spawn_local,
    time::{Instant, MissedTickBehavior, interval_at, timeout},
};

use super::{Cluster, Component, Life};
use crate::{
    history::Event,
    scenario::{Liveness, Time, Tool},
};

/// Until its first success a program may fail so many times as often, as under kubeadm's startup probe.
const AT_STARTUP: u16 = 3;

pub fn start(cluster: &Rc<Cluster>, probes: Liveness) {
    let failing = Time(probes.period.0 * probes.failures.get().into());
    cluster.run.recorder.caveat(format!(
        "No kubelet runs here. The lab makes kubeadm's probes, and restarts a program that has failed them for {failing}."
    ));
    for component in &cluster.components {
        let Some(tool) =
            component.supervisor().program.tool().filter(|tool| Tool::CONTROL_PLANE.contains(tool))
        else {
            continue;
        };
        component.supervisor().is_kept.set(true);
        let cluster = cluster.clone();
        let component = component.clone();
        spawn_local(async move {
            let supervisor = component.supervisor();
            // The controllers are kept running in any case.
            let after_crashes = supervisor
                .keep_running(!Tool::CONTROLLERS.contains(&tool), async |life| _ = life.process.wait().await);
            if let Err(error) = tokio::try_join!(after_crashes, probe(&*component, probes, &cluster)) {
                cluster
                    .run
                    .recorder
                    .doubt(None, format!("{supervisor} could not be started again: {error:#}"));
            }
        });
    }
}

/// Returns only if a start fails.
async fn probe(component: &dyn Component, probes: Liveness, cluster: &Cluster) -> Result<()> {
    let supervisor = component.supervisor();
    let mut lives = supervisor.lives();
    lives.mark_changed();
    loop {
        lives.changed().await?;
        let Some(life) = lives.borrow_and_update().clone() else { continue };
        let reason = tokio::select! {
            _ = life.process.wait() => continue,
            reason = until_it_fails(component, probes, cluster) => reason,
        };
        if !life.was_asked() {
            stop(component, &life, reason, probes, cluster).await;
            if supervisor.is_due_to_start() {
                supervisor.start().await?;
            }
        }
    }
}

async fn until_it_fails(component: &dyn Component, probes: Liveness, cluster: &Cluster) -> String {
    let mut ticks = interval_at(Instant::now() + probes.period.0, probes.period.0);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut allowed = probes.failures.get().saturating_mul(AT_STARTUP);
    let mut failures = 0;
    loop {
        ticks.tick().await;
        // What is left on a node whose member was removed would only crash in a loop.
        if cluster.etcds.get(&component.supervisor().node).is_some_and(|etcd| etcd.supervisor.is_out.get()) {
            continue;
        }
        let Err(error) = component.check_live(probes.timeout.0).await else {
            allowed = probes.failures.get();
            failures = 0;
            continue;
        };
        failures += 1;
        if failures >= allowed {
            return format!("its liveness probe failed {failures} times in a row, last with \"{error:#}\"");
        }
    }
}

async fn stop(component: &dyn Component, life: &Life, reason: String, probes: Liveness, cluster: &Cluster) {
    let supervisor = component.supervisor();
    let recorder = &cluster.run.recorder;
    let t = recorder.now();
    supervisor.expect_stop();
    supervisor.failed_probes.update(|count| count + 1);
    recorder.record(Event::PodStopped {
        t,
        stopped: t,
        program: supervisor.program.to_string(),
        node: supervisor.node,
        killed_for: Some(reason),
        log_tail: life.process.output().log_tail(),
    });
    life.process.signal(Signal::SIGTERM);
    if timeout(probes.grace.0, life.process.wait()).await.is_err() {
        life.process.signal(Signal::SIGKILL);
        life.process.wait().await;
    }
}
