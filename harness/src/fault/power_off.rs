//! `power_off`: the node is cut off, and then its processes die and take their connections with them.
//!
//! It is confirmed by probes, by the exits, and by the node's kernel no longer knowing those connections.

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::{sys::signal::Signal, unistd::Pid};
use tokio::task::spawn_blocking;

use super::{
    context::{FaultContext, list},
    kill, netem,
};
use crate::{
    cluster::{Component, eventually},
    history::Proof,
    lab::{
        network::{Effect, Route},
        sockets,
    },
    scenario::{Group, Node, Percent, PowerOff, ProcessSelector},
};

const FORGET_LIMIT: Duration = Duration::from_secs(2);

pub async fn play(keys: &PowerOff, context: &FaultContext) -> Result<()> {
    let nodes = context.resolve(&keys.node, Group::ControlPlanes).await?;
    let mut components = context.cluster.components_on(&nodes, ProcessSelector::All);
    let on_nodes = components.clone();
    // A member that has left exits by itself, though perhaps not yet.
    for left in components.extract_if(.., |component| component.supervisor().is_out.get()) {
        left.supervisor().expect_stop();
        left.supervisor().process().iter().for_each(|process| process.signal(Signal::SIGKILL));
    }
    ensure!(
        !components.is_empty() || on_nodes.iter().all(|one| one.supervisor().has_started()),
        "{} has not joined",
        list(&nodes)
    );
    let all = context.plan.topology.nodes();
    let pairs = all
        .iter()
        .flat_map(|&from| all.iter().map(move |&to| Route { from, to, port: None, larger_than: None }));
    let routes: Vec<Route> = pairs
        .filter(|route| route.from != route.to && (nodes.contains(&route.from) || nodes.contains(&route.to)))
        .collect();
    context
        .begin(format!("power off {}{}", list(&nodes), if keys.for_good { " for good" } else { "" }), &nodes);

    let silence = Effect { loss: Percent::ALL, ..Effect::default() };
    let cut = context
        .network
        .impair(context.id, routes.iter().map(|&route| (route, silence.clone())).collect())
        .await;
    let died = die(&nodes, &components, context).await;
    context.in_force();
    let proof = async {
        cut?;
        let probes = netem::confirm(&routes, || true, context).await?;
        let died = died?;
        let note = format!("{}; {}", probes.note, died.note);
        Ok(Proof { confirmed: probes.confirmed && (died.confirmed || components.is_empty()), note, ..died })
    };
    if keys.for_good {
        on_nodes.iter().for_each(|component| component.supervisor().is_gone.set(true));
        context.injected(proof.await);
        return Ok(());
    }
    let reconnected = context.hold(proof, Duration::MAX, context.network.heal(context.id)).await;
    let probes = reconnected.and(netem::confirm(&routes, || true, context).await);
    let restarted = kill::restart_all(&components, ProcessSelector::All, keys.wipe).await;
    context.healed(probes.and_then(|probes| if probes.confirmed { restarted } else { Ok(probes) }));
    Ok(())
}

/// Whatever else fails, the processes are stopped, since healing starts them again.
async fn die(nodes: &[Node], components: &[&dyn Component], context: &FaultContext) -> Result<Proof> {
    let pids: Vec<Pid> =
        components.iter().filter_map(|component| component.supervisor().pid().ok()).collect();
    let marked = spawn_blocking(move || sockets::visit(&pids, |end| end.die_with_process())).await;
    let services = &context.plan.scenario.cluster.services;
    let known = async || {
        let mut all = Vec::new();
        for &node in nodes {
            all.extend(sockets::known_to(&context.cluster.run.lab.host(node).namespace).await?);
        }
        // The harness itself serves `services`.
        all.retain(|(local, peer, _)| {
            local.ip() != peer.ip() && services.iter().all(|service| service.port.get() != local.port())
        });
        anyhow::Ok(all)
    };
    let before = known().await;
    let exits = kill::stop_all(components, ProcessSelector::All, Signal::SIGKILL, None).await?;
    marked??;
    for component in components {
        component.lose_power().await?;
    }
    let mut before = before?;
    before.retain(|&(.., is_established)| is_established);
    let forgotten = async || {
        let left = known().await?;
        let is_left = before.iter().any(|old| left.iter().any(|now| (now.0, now.1) == (old.0, old.1)));
        ensure!(!is_left, "its kernel still knows a connection from before");
        Ok(())
    };
    eventually(FORGET_LIMIT, forgotten).await?;
    let note = format!("{}; connections forgotten: {}", exits.note, before.len());
    Ok(Proof { note, ..exits }.with("connections", before.len()))
}
