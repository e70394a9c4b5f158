//! `freeze`: SIGSTOP, confirmed by the kernel's word that the process is stopped and by its silence.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::stage::{Stage, list};
use crate::{
    cluster::{Member, eventually},
    history::Proof,
    lab::procs,
    scenario::{Freeze, Process},
};

/// Many times what an answer takes.
const SILENCE: Duration = Duration::from_millis(100);
const LIMIT: Duration = Duration::from_secs(10);

pub async fn play(keys: &Freeze, stage: &Stage) -> Result<()> {
    let nodes = stage.resolve(&keys.node).await?;
    let members = stage.cluster.members_on(&nodes, keys.process);
    let targets = members.into_iter().map(|member| Ok((member, stage.cluster.pids(member, keys.process)?)));
    let targets: Vec<(&Member, Vec<Pid>)> = targets.collect::<Result<_>>()?;
    let what = keys.process.on(&list(&nodes));
    stage.begin(format!("freeze {what}"), &nodes);

    for (member, pids) in &targets {
        member.freezes.borrow_mut().extend(pids);
        pids.iter().for_each(|&pid| _ = kill(pid, Signal::SIGSTOP));
    }
    let count: usize = targets.iter().map(|(_, pids)| pids.len()).sum();
    let proof = async {
        try_join_all(targets.iter().map(|(member, pids)| is_frozen(member, pids, keys.process, stage)))
            .await?;
        Ok(Proof::new(true, "stopped, and gives no answer").with("processes", count))
    };
    let lift = async { targets.iter().for_each(|(member, pids)| thaw(member, pids)) };
    // Another fault may kill what this one holds.
    let watch = async {
        loop {
            tokio::time::sleep(SILENCE).await;
            if targets.iter().any(|(_, pids)| pids.iter().all(|&pid| procs::status(pid).is_none())) {
                stage.lapse();
            }
        }
    };
    tokio::select! {
        () = stage.hold(proof, Duration::ZERO, lift) => {}
        () = watch => {}
    }
    let thawed = try_join_all(targets.iter().map(|(member, _)| is_thawed(member, stage))).await;
    stage.healed(thawed.map(|notes| Proof::new(true, list(notes))));
    Ok(())
}

fn thaw(member: &Member, pids: &[Pid]) {
    let mut freezes = member.freezes.borrow_mut();
    for pid in pids {
        let ours = freezes.iter().position(|frozen| frozen == pid);
        ours.map(|index| freezes.remove(index));
        if !freezes.contains(pid) {
            let _ = kill(*pid, Signal::SIGCONT);
        }
    }
}

async fn is_frozen(member: &Member, pids: &[Pid], which: Process, stage: &Stage) -> Result<()> {
    let stopped = || pids.iter().all(|&pid| procs::status(pid).is_none_or(|status| status.stopped));
    eventually(LIMIT, async || stopped().then_some(()).with_context(|| format!("{member} did not stop")))
        .await?;
    ensure!(pids.iter().any(|&pid| procs::status(pid).is_some()), "{member} was not running");
    // A question that the master has passed to a frozen worker blocks the master's socket for seconds.
    let answered = which != Process::Worker
        && matches!(tokio::time::timeout(SILENCE, stage.cluster.answers(member)).await, Ok(Ok(())));
    ensure!(!answered, "{member} still answers");
    Ok(())
}

async fn is_thawed(member: &Member, stage: &Stage) -> Result<String> {
    let wakes = async || {
        if member.is_frozen() || member.kills.get() > 0 {
            return Ok(format!("another fault holds {member}"));
        }
        stage.cluster.answers(member).await.with_context(|| format!("{member} does not answer"))?;
        Ok(format!("{member} answers again"))
    };
    eventually(LIMIT, wakes).await
}
