//! `restart`: confirmed when each program has exited, and is ready again as the version that was asked for.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;
use tokio::time::Instant;

use super::{context::FaultContext, kill};
use crate::{
    cluster::{Cluster, Component, Upgrade, balancer, change, poll},
    history::{FAILED_UPGRADE, Proof},
    scenario::{Node, ProcessSelector, Program, Restart},
};

const READY_LIMIT: Duration = Duration::from_secs(60);
/// For the load balancer to take a changed apiserver back.
const TRUST_LIMIT: Duration = Duration::from_secs(20);

pub async fn play(keys: &Restart, context: &FaultContext) -> Result<()> {
    let nodes = context.resolve_in_order(&keys.node, keys.process.group()).await?;
    let (_, components) = context.components(&keys.node, keys.process).await?;
    let upgrade = upgrade(keys, context).await?;
    let version =
        upgrade.as_ref().map(|upgrade| format!(" as {}", upgrade.found.version)).unwrap_or_default();
    let args = if keys.args.is_empty() { String::new() } else { format!(" with {}", keys.args.join(" ")) };
    let on_node = async |node: Node| {
        let mut proof = Proof::new(true, "");
        let mut notes = Vec::new();
        for &component in components.iter().filter(|component| component.supervisor().node == node) {
            let one = restart(component, keys, upgrade.as_ref(), &context.cluster).await?;
            if !one.confirmed {
                return Ok(one);
            }
            notes.push(one.note);
            proof = proof.with(component.supervisor().program.name(), one.evidence);
        }
        ensure!(!notes.is_empty(), "{} is no part of the cluster now", keys.process.on(&node.to_string()));
        Ok(Proof { note: notes.join("; "), ..proof })
    };
    context
        .each_node(&nodes, |nodes| format!("restart {}{version}{args}", keys.process.on(nodes)), on_node)
        .await;
    Ok(())
}

/// One that is injected by hand was not looked for before the start.
async fn upgrade(keys: &Restart, context: &FaultContext) -> Result<Option<Upgrade>> {
    if let Some(known) = context.cluster.run.binaries.upgrades.iter().find(|upgrade| upgrade.keys == *keys) {
        return Ok(Some(known.clone()));
    }
    if keys.upgraded().is_none() {
        return Ok(None);
    }
    let keys = keys.clone();
    let plan = (*context.plan).clone();
    tokio::task::spawn_blocking(move || Upgrade::find(&keys, &plan)).await?.transpose()
}

async fn restart(
    component: &dyn Component,
    keys: &Restart,
    upgrade: Option<&Upgrade>,
    cluster: &Cluster,
) -> Result<Proof> {
    let supervisor = component.supervisor();
    ensure!(supervisor.kills.get() == 0, "another fault holds {supervisor} down");
    // One that has crashed may well be restarted, with flags that mend it.
    let was_running = supervisor.process().is_some();
    let stopped =
        kill::stop_all(&[component], ProcessSelector::All, Signal::SIGTERM, Some(keys.grace.0)).await;
    change(component, upgrade, &keys.args);
    let began = Instant::now();
    let started = kill::restart_all(&[component], ProcessSelector::All, false).await;
    let stopped = if was_running { stopped? } else { Proof::new(true, format!("{supervisor} was down")) };
    let works = async {
        started?;
        wait_ready(component).await?;
        if keys.changes() && supervisor.program == Program::APISERVER {
            poll(TRUST_LIMIT, Duration::from_millis(100), async || {
                balancer::trusts(cluster, supervisor.node).await
            })
            .await?;
        }
        let reported = component.reported_version().await?;
        if let Some((wanted, reported)) = upgrade.map(|upgrade| &upgrade.found.version).zip(reported.as_ref())
        {
            ensure!(reported == wanted, "{supervisor} reports {reported}, and should be {wanted}");
        }
        Ok(reported)
    };
    let reported = match works.await {
        Ok(reported) => reported,
        Err(error) => return Ok(Proof::new(false, format!("{error:#}")).with(FAILED_UPGRADE, keys.changes())),
    };
    let took = began.elapsed().as_secs_f64();
    let version = reported.as_ref().map(|version| format!(", and reports {version}")).unwrap_or_default();
    let note = format!("the old {}; the new one was ready in {took:.1} s{version}", stopped.note);
    let exit = stopped.evidence.get("exit_s");
    Ok(Proof::new(true, note).with("exit_s", exit).with("start_s", took).with("version", reported))
}

/// For one that has just been started.
pub async fn wait_ready(component: &dyn Component) -> Result<()> {
    let supervisor = component.supervisor();
    let process = supervisor.last_process().with_context(|| format!("{supervisor} is not running"))?;
    // A request that is lost hangs for seconds, so the first tries are short.
    let began = Instant::now();
    let is_ready = async || component.check_ready(began.elapsed().max(Duration::from_millis(500))).await;
    tokio::select! {
        biased;
        exit = process.wait() => bail!("{supervisor} was started, and {exit}"),
        ready = poll(READY_LIMIT, Duration::from_millis(100), is_ready) => {
            ready.with_context(|| format!("{supervisor} was not ready after {READY_LIMIT:?}"))
        }
    }
}
