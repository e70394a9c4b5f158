//! `kill`: confirmed by the process's exit, and healed when the program, started again, answers.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use nix::sys::signal::{Signal, kill};

use super::stage::{Stage, list};
use crate::{
    cluster::{Member, eventually, poll},
    history::{Micros, Proof},
    lab::procs,
    scenario::{Kill, Process},
};

/// An apiserver that is asked to stop waits up to a minute for its watches.
const EXIT_LIMIT: Duration = Duration::from_secs(90);
const START_LIMIT: Duration = Duration::from_secs(60);

pub async fn play(keys: &Kill, stage: &Stage) -> Result<()> {
    let nodes = stage.resolve(&keys.node).await?;
    let members = stage.cluster.members_on(&nodes, keys.process);
    let signal: Signal = format!("SIG{:?}", keys.signal).to_uppercase().parse()?;
    stage.begin(format!("{signal} to {}", keys.process.on(&list(&nodes))), &nodes);

    let stops = join_all(members.iter().map(|member| stop(member, keys.process, signal, stage))).await;
    stage.injected(stops.into_iter().collect::<Result<Vec<_>>>().map(|stops| proof(&members, &stops)));
    stage.healing().await;
    let starts: Result<Vec<String>> =
        join_all(members.iter().map(|member| restart(member, stage))).await.into_iter().collect();
    stage.healed(starts.map(|starts| Proof::new(true, list(starts))));
    Ok(())
}

/// How a process ended, and after how long; None if another fault had ended it already.
type Stop = Option<(String, Duration)>;

fn proof(members: &[&Member], stops: &[Stop]) -> Proof {
    let describe = |stop: &Stop| match stop {
        Some((how, took)) if *took >= Duration::from_secs(1) => {
            format!("{how} after {:.1} s", took.as_secs_f64())
        }
        Some((how, _)) => how.clone(),
        None => "was already down".to_owned(),
    };
    let processes: BTreeMap<String, String> =
        members.iter().zip(stops).map(|(member, stop)| (member.to_string(), describe(stop))).collect();
    let slowest = stops.iter().flatten().map(|(_, took)| Micros::from(*took)).max();
    Proof::new(slowest.is_some(), list(processes.iter().map(|(member, how)| format!("{member} {how}"))))
        .with("processes", processes)
        .with("exit_s", slowest)
}

async fn stop(member: &Member, which: Process, signal: Signal, stage: &Stage) -> Result<Stop> {
    let held_down = member.kills.replace(member.kills.get() + 1) > 0;
    let Some(process) = member.process() else {
        ensure!(held_down, "{member} was not running");
        return Ok(None);
    };
    let began = Instant::now();
    let pids = stage.cluster.pids(member, which)?;
    // The load balancer's master goes with its worker.
    member.expect_stop();
    pids.iter().for_each(|&pid| _ = kill(pid, signal));
    let survived = || format!("{member} still runs after {signal}");
    if which == Process::Worker {
        let gone = async || procs::status(pids[0]).is_none().then_some(()).with_context(survived);
        return eventually(EXIT_LIMIT, gone)
            .await
            .map(|()| Some(("lost its worker".to_owned(), began.elapsed())));
    }
    let exit = tokio::time::timeout(EXIT_LIMIT, process.wait()).await.ok().with_context(survived)?;
    Ok(Some((format!("exited with status {}", exit.status), began.elapsed())))
}

async fn restart(member: &Member, stage: &Stage) -> Result<String> {
    if member.kills.replace(member.kills.get() - 1) > 1 {
        return Ok(format!("another fault holds {member} down"));
    }
    if let Some(remnant) = member.process() {
        remnant.signal(Signal::SIGKILL);
        remnant.wait().await;
    }
    let process = member.start().await?;
    let answers = poll(START_LIMIT, Duration::from_millis(50), async || stage.cluster.answers(member).await);
    tokio::select! {
        answered = answers => answered.with_context(|| format!("{member} does not answer"))?,
        exit = process.wait() => bail!("{member} was started again, and {exit}"),
    }
    Ok(format!("{member} answers again"))
}
