//! `kill`: confirmed by the process's exit, and healed when the program, started again, answers.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use nix::sys::signal::{Signal, kill};
use tokio::time::{sleep, timeout};

use super::context::{FaultContext, list};
use crate::{
    cluster::Component,
    history::{Micros, Proof},
    lab::procs,
    scenario::{Kill, ProcessSelector},
};

/// An apiserver that is asked to stop waits up to a minute for its watches.
const EXIT_LIMIT: Duration = Duration::from_secs(90);

pub async fn play(keys: &Kill, context: &FaultContext) -> Result<()> {
    let (nodes, components) = context.components(&keys.node, keys.process).await?;
    let signal: Signal = format!("SIG{:?}", keys.signal).to_uppercase().parse()?;
    context.begin(format!("{signal} to {}", keys.process.on(&list(&nodes))), &nodes);

    context.injected(stop_all(&components, keys.process, signal, keys.grace.map(|grace| grace.0)).await);
    context.healing().await;
    context.healed(restart_all(&components, keys.process, keys.wipe).await);
    Ok(())
}

/// After `grace` each that still runs gets SIGKILL. They stay down until `restart_all`.
pub async fn stop_all(
    components: &[&dyn Component],
    which: ProcessSelector,
    signal: Signal,
    grace: Option<Duration>,
) -> Result<Proof> {
    let stops = join_all(components.iter().map(|&component| stop(component, which, signal, grace))).await;
    Ok(proof(components, &stops.into_iter().collect::<Result<Vec<_>>>()?))
}

pub async fn restart_all(components: &[&dyn Component], which: ProcessSelector, wipe: bool) -> Result<Proof> {
    let starts = join_all(components.iter().map(|&component| restart(component, which, wipe))).await;
    Ok(Proof::new(true, list(starts.into_iter().collect::<Result<Vec<_>>>()?)))
}

/// How a process ended, and after how long; None if another fault had ended it already.
type Stop = Option<(String, Duration)>;

fn proof(components: &[&dyn Component], stops: &[Stop]) -> Proof {
    let describe = |stop: &Stop| match stop {
        Some((how, took)) if *took >= Duration::from_secs(1) => {
            format!("{how} after {:.1} s", took.as_secs_f64())
        }
        Some((how, _)) => how.clone(),
        None => "was already down".to_owned(),
    };
    let processes: BTreeMap<String, String> = components
        .iter()
        .zip(stops)
        .map(|(component, stop)| (component.supervisor().to_string(), describe(stop)))
        .collect();
    let slowest = stops.iter().flatten().map(|(_, took)| Micros::from(*took)).max();
    Proof::new(
        slowest.is_some(),
        list(processes.iter().map(|(supervisor, how)| format!("{supervisor} {how}"))),
    )
    .with("processes", processes)
    .with("exit_s", slowest)
}

async fn stop(
    component: &dyn Component,
    which: ProcessSelector,
    signal: Signal,
    grace: Option<Duration>,
) -> Result<Stop> {
    let supervisor = component.supervisor();
    let held_down = supervisor.kills.replace(supervisor.kills.get() + 1) > 0;
    let Some(process) = supervisor.process() else {
        ensure!(held_down, "{supervisor} was not running");
        return Ok(None);
    };
    let began = Instant::now();
    let pids = component.pids(which)?;
    match component.replaces_workers().filter(|_| which == ProcessSelector::Worker) {
        Some(master) => master.expect_stops(&pids),
        // Any other master goes with its worker.
        None => supervisor.expect_stop(),
    }
    pids.iter().for_each(|&pid| _ = kill(pid, signal));
    let gone = async || {
        if which != ProcessSelector::Worker {
            return format!("exited with status {}", process.wait().await.status);
        }
        while procs::status(pids[0]).is_some() {
            sleep(Duration::from_millis(10)).await;
        }
        "lost its worker".to_owned()
    };
    if let Some(grace) = grace
        && timeout(grace, gone()).await.is_err()
    {
        pids.iter().for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
        timeout(EXIT_LIMIT, gone())
            .await
            .with_context(|| format!("{supervisor} still runs after SIGKILL"))?;
        return Ok(Some(("outlasted its grace, and was killed".to_owned(), began.elapsed())));
    }
    let how = timeout(EXIT_LIMIT, gone())
        .await
        .ok()
        .with_context(|| format!("{supervisor} still runs after {signal}"))?;
    Ok(Some((how, began.elapsed())))
}

async fn restart(component: &dyn Component, which: ProcessSelector, wipe: bool) -> Result<String> {
    let supervisor = component.supervisor();
    let is_held = supervisor.kills.replace(supervisor.kills.get() - 1) > 1;
    if which == ProcessSelector::Worker
        && component.replaces_workers().is_some()
        && supervisor.process().is_some()
    {
        return component.wait_for_answer().await.map(|()| format!("{supervisor} replaced it by itself"));
    }
    if let Some(remnant) = supervisor.process().filter(|_| !is_held) {
        remnant.signal(Signal::SIGKILL);
        remnant.wait().await;
    }
    if wipe {
        component.wipe()?;
    }
    if is_held {
        return Ok(format!("another fault holds {supervisor} down"));
    }
    if !supervisor.belongs() {
        return Ok(format!("{supervisor} is no part of the cluster now, and stays down"));
    }
    if component.has_ended() {
        return Ok(format!("{supervisor} had ended, and stays so"));
    }
    let process = supervisor.start().await?;
    tokio::select! {
        biased;
        answered = component.wait_for_answer() => answered?,
        exit = process.wait() => bail!("{supervisor} was started again, and {exit}"),
    }
    Ok(supervisor.is_back())
}
