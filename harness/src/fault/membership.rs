//! `join` and `leave`, confirmed by etcd's own list of members.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::Signal;
use tokio::time::Instant;

use super::{
    context::{FaultContext, list},
    restart::wait_ready,
};
use crate::{
    cluster::{Cluster, Component, Etcd, Gateway, Member, change, poll},
    history::Proof,
    scenario::{Group, Join, Leave, Node, ProcessSelector, Program},
};

/// etcd refuses a change until its members have been connected for 5 s.
const CHANGE_LIMIT: Duration = Duration::from_secs(20);
const CATCH_UP_LIMIT: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(100);

pub async fn join(keys: &Join, context: &FaultContext) -> Result<()> {
    let nodes: Vec<Node> = keys.nodes().collect();
    context
        .each_node(
            &nodes,
            |nodes| format!("join {nodes}"),
            async |node| join_one(node, &context.cluster).await,
        )
        .await;
    Ok(())
}

pub async fn leave(keys: &Leave, context: &FaultContext) -> Result<()> {
    let nodes = context.resolve_in_order(&keys.node, Group::EtcdMembers).await?;
    let text = |nodes: &str| format!("remove {nodes} from etcd");
    context
        .each_node(&nodes, text, async |node| {
            leave_one(&context.cluster.etcds[&node], &context.cluster).await
        })
        .await;
    Ok(())
}

async fn join_one(node: Node, cluster: &Cluster) -> Result<Proof> {
    let components = cluster.components_on(&[node], ProcessSelector::All);
    let supervisors = || components.iter().map(|component| component.supervisor());
    ensure!(supervisors().all(|one| !one.is_gone.get()), "{node} is off for good");
    ensure!(supervisors().all(|one| one.kills.get() == 0), "another fault holds {node} down");
    ensure!(supervisors().any(|one| one.is_out.get()), "{node} is part of the cluster already");
    let began = Instant::now();
    let mut notes = Vec::new();
    let mut proof = Proof::new(true, "");
    if let Some(etcd) = cluster.etcds.get(&node).filter(|etcd| etcd.supervisor.is_out.get()) {
        let members = add_member(etcd, cluster).await?;
        notes.push(format!(
            "promoted after {:.1} s, so the members are {}",
            began.elapsed().as_secs_f64(),
            list(&members)
        ));
        proof = proof.with("members", members);
    }
    for &component in components.iter().filter(|component| component.supervisor().program != Program::ETCD) {
        let supervisor = component.supervisor();
        if supervisor.process().is_none() {
            supervisor.start().await?;
        }
        wait_ready(component).await?;
        supervisor.is_out.set(false);
        notes.push(format!("{} ready after {:.1} s", supervisor.program, began.elapsed().as_secs_f64()));
    }
    Ok(Proof { note: notes.join("; "), ..proof })
}

/// Returns the members' names.
async fn add_member(etcd: &Etcd, cluster: &Cluster) -> Result<Vec<String>> {
    let supervisor = &etcd.supervisor;
    if let Some(remnant) = supervisor.process() {
        supervisor.expect_stop();
        remnant.signal(Signal::SIGKILL);
        remnant.wait().await;
    }
    etcd.wipe()?;
    let is_added = |own: Option<&Member>| own.is_some();
    let added = change_until(etcd, cluster, CHANGE_LIMIT, is_added, async |gateway, _| {
        gateway.add_learner(&etcd.peer_url).await
    });
    let members = added.await.context("etcd did not add it as a learner")?;

    let peer = |member: &Member| {
        let name =
            if member.peer_url == etcd.peer_url { supervisor.node.to_string() } else { member.name.clone() };
        format!("{name}={}", member.peer_url)
    };
    let peers: Vec<String> = members.iter().map(peer).collect();
    change(
        etcd,
        None,
        &[format!("--initial-cluster={}", peers.join(",")), "--initial-cluster-state=existing".to_owned()],
    );
    let process = supervisor.start().await?;

    let votes = |own: Option<&Member>| own.is_some_and(|own| !own.is_learner && !own.name.is_empty());
    let promoted =
        change_until(etcd, cluster, CATCH_UP_LIMIT, votes, async |gateway, id| gateway.promote(id).await);
    let members = tokio::select! {
        exit = process.wait() => bail!("{supervisor} was started, and {exit}"),
        members = promoted => members.context("etcd did not promote it")?,
    };
    supervisor.is_out.set(false);
    wait_ready(etcd).await?;
    Ok(names(&members))
}

async fn leave_one(etcd: &Etcd, cluster: &Cluster) -> Result<Proof> {
    let supervisor = &etcd.supervisor;
    ensure!(!supervisor.is_out.get(), "{} is no member", supervisor.node);
    ensure!(
        cluster.members().any(|other| !std::ptr::eq(other, etcd)),
        "{} is the last member",
        supervisor.node
    );
    let is_removed = |own: Option<&Member>| own.is_none();
    let removed =
        change_until(etcd, cluster, CHANGE_LIMIT, is_removed, async |gateway, id| gateway.remove(id).await);
    let members = names(&removed.await.context("etcd did not remove it")?);
    supervisor.is_out.set(true);
    Ok(Proof::new(true, format!("the members are {}", list(&members))).with("members", members))
}

/// Asks for a change to one member until another lists it as wanted. A request that failed may still have worked.
async fn change_until(
    etcd: &Etcd,
    cluster: &Cluster,
    limit: Duration,
    is_done: impl Fn(Option<&Member>) -> bool,
    ask: impl AsyncFn(&Gateway, u64) -> Result<()>,
) -> Result<Vec<Member>> {
    let attempt = async || {
        let mut statuses = cluster.statuses().await;
        statuses.remove(&etcd.supervisor.node);
        let (other, _) = statuses
            .iter()
            .max_by_key(|(_, status)| (status.term, status.leads()))
            .context("no other member answers")?;
        let gateway = &cluster.etcds[other].gateway;
        let is_own = |member: &&Member| member.peer_url == etcd.peer_url;
        let before = gateway.members().await?;
        let own = before.iter().find(is_own);
        if is_done(own) {
            return Ok(before);
        }
        let asked = ask(gateway, own.map_or(0, |own| own.id)).await;
        let after = gateway.members().await?;
        if is_done(after.iter().find(is_own)) {
            return Ok(after);
        }
        asked?;
        bail!("its list of members does not show the change")
    };
    poll(limit, PAUSE, attempt).await
}

fn names(members: &[Member]) -> Vec<String> {
    let mut names: Vec<String> = members.iter().map(|member| member.name.clone()).collect();
    names.sort();
    names
}
