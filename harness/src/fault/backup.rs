//! `snapshot`, confirmed when etcd's tool has read it, and `restore`, when each member serves as a new cluster.

use std::{fs, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use nix::sys::signal::Signal;

use super::{
    context::{FaultContext, list},
    kill,
    restart::wait_ready,
};
use crate::{
    cluster::{Cluster, Component, Elected, Etcd, eventually, snapshots::Saved},
    history::{Event, Proof, Restored},
    scenario::{Node, ProcessSelector, Restore, Snapshot},
};

const ANSWER_LIMIT: Duration = Duration::from_secs(3);

pub async fn snapshot(keys: &Snapshot, context: &FaultContext) -> Result<()> {
    let cluster = &context.cluster;
    // Without a quorum, any member still has a snapshot to give.
    let best = async || {
        let statuses = cluster.statuses().await.into_iter();
        statuses.max_by_key(|(_, status)| (status.leads(), status.term)).context("no member answers")
    };
    let (node, _) = eventually(ANSWER_LIMIT, best).await?;
    context.begin(format!("save the snapshot `{}` from {node}", keys.name), &[node]);
    context.injected(cluster.save_snapshot(&keys.name, &cluster.etcds[&node]).await.map(|saved| {
        Proof::new(true, format!("{} KiB at revision {}", saved.size >> 10, saved.revision))
            .with("revision", saved.revision)
            .with("size", saved.size)
    }));
    Ok(())
}

pub async fn restore(keys: &Restore, context: &FaultContext) -> Result<()> {
    let cluster = &context.cluster;
    let saved = cluster.snapshots.named(&keys.name)?;
    let members: Vec<&Etcd> = cluster.members().collect();
    let nodes: Vec<Node> = members.iter().map(|etcd| etcd.supervisor.node).collect();
    ensure!(!nodes.is_empty(), "no member is left");
    let bump = if keys.bump_revision.0 > 0 { ", with a bumped revision" } else { "" };
    let restart = if keys.restart_apiservers { ", and restart the apiservers" } else { "" };
    context.begin(format!("restore `{}` on {}{bump}{restart}", keys.name, list(&nodes)), &nodes);
    context.injected(put_back(keys, &saved, &members, cluster).await);
    Ok(())
}

async fn put_back(keys: &Restore, saved: &Saved, members: &[&Etcd], cluster: &Cluster) -> Result<Proof> {
    let etcds: Vec<&dyn Component> = members.iter().map(|&etcd| etcd as _).collect();
    let apiservers = cluster.apiservers.values().filter(|apiserver| {
        let node = apiserver.supervisor.node;
        let has_etcd = cluster.etcds.get(&node).is_none_or(|own| own.supervisor.belongs());
        keys.restart_apiservers && apiserver.supervisor.belongs() && has_etcd
    });
    let apiservers: Vec<&dyn Component> = apiservers.map(|apiserver| &**apiserver as _).collect();
    let all = [&apiservers[..], &etcds].concat();
    if let Some(held) = all.iter().find(|component| component.supervisor().kills.get() > 0) {
        anyhow::bail!("another fault holds {} down", held.supervisor());
    }
    let unpack =
        members.iter().map(|etcd| cluster.unpack_snapshot(saved, etcd, members, keys.bump_revision.0));
    let folders = try_join_all(unpack).await?;

    // Their state is to be thrown away, so nothing is gained by a graceful stop. Some may have crashed already.
    let recorder = &cluster.run.recorder;
    let _ = kill::stop_all(&all, ProcessSelector::All, Signal::SIGKILL, None).await;
    let stopped = recorder.now();
    let replaced = members.iter().zip(&folders).try_for_each(|(etcd, folder)| {
        ensure!(etcd.supervisor.process().is_none(), "{} still runs", etcd.supervisor);
        etcd.wipe()?;
        Ok(fs::rename(folder, &etcd.data)?)
    });
    if replaced.is_ok() {
        cluster.snapshots.restores.update(|count| count + 1);
        recorder.record(Event::Restored(Restored {
            t: recorder.now(),
            stopped,
            name: keys.name.clone(),
            revision: saved.revision,
            taken: saved.taken,
            is_unnoticed: keys.bump_revision.0 == 0 && !keys.restart_apiservers,
        }));
    }
    // Members that start together each wait 7 s for every other's hash. One that is not up yet refuses at once.
    let mut started = replaced;
    for group in etcds.chunks(1).chain([&apiservers[..]]) {
        started = started.and(kill::restart_all(group, ProcessSelector::All, false).await.map(drop));
    }
    started?;
    try_join_all(all.iter().map(|&component| wait_ready(component))).await?;

    let ids: Vec<u64> = try_join_all(members.iter().map(|etcd| etcd.gateway.status()))
        .await?
        .iter()
        .map(|status| status.cluster_id)
        .collect();
    let is_new = cluster.snapshots.cluster_ids.borrow_mut().insert(ids[0]);
    ensure!(
        is_new && ids.iter().all(|id| *id == ids[0]),
        "a member is still in the cluster that it was in before"
    );
    let (_, revision) = members[0].gateway.keys("chaos").await?;
    ensure!(
        revision >= saved.revision + keys.bump_revision.0,
        "etcd is at revision {revision}, which is too low"
    );
    let note =
        format!("etcd is back at the data of revision {}, and is now at revision {revision}", saved.revision);
    Ok(Proof::new(true, note).with("snapshot_revision", saved.revision).with("revision", revision))
}
