//! `freeze`: SIGSTOP, confirmed by the kernel's word that the process is stopped and by its silence.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::context::{FaultContext, list};
use crate::{
    cluster::{Component, Supervisor, eventually},
    history::Proof,
    lab::procs,
    scenario::{Freeze, ProcessSelector},
};

/// Many times what an answer takes.
const SILENCE: Duration = Duration::from_millis(100);
const LIMIT: Duration = Duration::from_secs(10);

pub async fn play(keys: &Freeze, context: &FaultContext) -> Result<()> {
    let (nodes, components) = context.components(&keys.node, keys.process).await?;
    let targets =
        components.into_iter().map(|component| Ok((component, component.pids_to_freeze(keys.process)?)));
    let targets: Vec<(&dyn Component, Vec<Pid>)> = targets.collect::<Result<_>>()?;
    let what = keys.process.on(&list(&nodes));
    context.begin(format!("freeze {what}"), &nodes);

    for (component, pids) in &targets {
        component.supervisor().freezes.borrow_mut().extend(pids);
        pids.iter().for_each(|&pid| _ = kill(pid, Signal::SIGSTOP));
    }
    let count: usize = targets.iter().map(|(_, pids)| pids.len()).sum();
    let proof = async {
        try_join_all(targets.iter().map(|(component, pids)| is_frozen(*component, pids, keys.process)))
            .await?;
        Ok(Proof::new(true, "stopped, and gives no answer").with("processes", count))
    };
    let lift = async { targets.iter().for_each(|(component, pids)| thaw(component.supervisor(), pids)) };
    let failed_probes =
        || targets.iter().map(|(component, _)| component.supervisor().failed_probes.get()).sum::<u32>();
    let failed_before = failed_probes();
    // Another fault may kill what this one holds. If its own probes do, that is the cluster's answer to the fault.
    let watch = async {
        loop {
            tokio::time::sleep(SILENCE).await;
            let is_dead = |pids: &[Pid]| pids.iter().all(|&pid| procs::status(pid).is_none());
            if failed_probes() == failed_before && targets.iter().any(|(_, pids)| is_dead(pids)) {
                context.lapse();
            }
        }
    };
    tokio::select! {
        () = context.hold(proof, Duration::ZERO, lift) => {}
        () = watch => {}
    }
    if failed_probes() > failed_before {
        let restarted = try_join_all(targets.iter().map(|(component, _)| component.wait_for_answer())).await;
        context.healed(
            restarted.map(|_| Proof::new(true, "failed probes had ended it sooner, and it answers again")),
        );
        return Ok(());
    }
    let thawed = try_join_all(targets.iter().map(|(component, _)| is_thawed(*component))).await;
    context.healed(thawed.map(|notes| Proof::new(true, list(notes))));
    Ok(())
}

fn thaw(supervisor: &Supervisor, pids: &[Pid]) {
    let mut freezes = supervisor.freezes.borrow_mut();
    for pid in pids {
        let ours = freezes.iter().position(|frozen| frozen == pid);
        ours.map(|index| freezes.remove(index));
        if !freezes.contains(pid) {
            let _ = kill(*pid, Signal::SIGCONT);
        }
    }
}

async fn is_frozen(component: &dyn Component, pids: &[Pid], which: ProcessSelector) -> Result<()> {
    let supervisor = component.supervisor();
    let stopped = || pids.iter().all(|&pid| procs::status(pid).is_none_or(|status| status.stopped));
    eventually(LIMIT, async || stopped().then_some(()).with_context(|| format!("{supervisor} did not stop")))
        .await?;
    ensure!(pids.iter().any(|&pid| procs::status(pid).is_some()), "{supervisor} was not running");
    // A question that the master has passed to a frozen worker blocks the master's socket for seconds.
    let answered = which != ProcessSelector::Worker
        && matches!(tokio::time::timeout(SILENCE, component.answers()).await, Ok(Ok(())));
    ensure!(!answered, "{supervisor} still answers");
    Ok(())
}

async fn is_thawed(component: &dyn Component) -> Result<String> {
    let supervisor = component.supervisor();
    let wakes = async || {
        if supervisor.is_frozen() || supervisor.kills.get() > 0 {
            return Ok(format!("another fault holds {supervisor}"));
        }
        component.answers().await.with_context(|| format!("{supervisor} does not answer"))?;
        Ok(supervisor.is_back())
    };
    eventually(LIMIT, wakes).await
}
