//! Counts the load balancer's descriptors while no client is connected, before the load and after it.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use nix::unistd::Pid;
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::balancer::processes;
use crate::{
    cluster::{Cluster, Component, poll},
    history::{BalancerProcess, BalancerRole, Event},
    lab::{
        procs,
        sockets::{self, End},
    },
};

/// For connections to close and old workers to end, once the clients have left.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
/// A client that left in a partition never said so. What is still open after this is taken for such a connection.
const GOODBYE_LIMIT: Duration = Duration::from_secs(3);
/// A health check holds a socket for a moment, so the lowest of many looks is the true count.
const LOOKS: usize = 8;
const PAUSE: Duration = Duration::from_millis(25);
const LOOK_LIMIT: Duration = Duration::from_secs(3);

pub struct FdSnapshot {
    /// For each load balancer.
    first: Vec<Vec<BalancerProcess>>,
}

/// What one load balancer holds, and how many connections of vanished clients it had to be rid of first.
struct Count {
    processes: Vec<BalancerProcess>,
    lingering: u32,
}

impl FdSnapshot {
    /// None for a load balancer that cannot say when its clients have gone.
    pub async fn begin(cluster: &Cluster) -> Option<Self> {
        let counts =
            join_all(cluster.balancers.iter().map(|balancer| count(cluster, &**balancer, None))).await;
        let counts: Vec<Count> = counts.into_iter().collect::<Option<_>>()?;
        let first = counts.iter().map(|count| count.processes.clone()).collect();
        record(cluster, counts);
        Some(Self { first })
    }

    pub async fn end(self, cluster: &Cluster) {
        let each = cluster.balancers.iter().zip(&self.first);
        let counts = join_all(each.map(|(balancer, first)| count(cluster, &**balancer, Some(first)))).await;
        record(cluster, counts.into_iter().flatten().collect());
    }
}

fn record(cluster: &Cluster, counts: Vec<Count>) {
    let Some(reloads) = cluster.balancers[0].reloads().filter(|_| !counts.is_empty()) else { return };
    let recorder = &cluster.run.recorder;
    recorder.record(Event::FdSnapshot {
        t: recorder.now(),
        config: reloads.reloader().config_name(),
        lingering: Some(counts.iter().map(|count| count.lingering).sum()),
        processes: counts.into_iter().flat_map(|count| count.processes).collect(),
    });
}

fn total(processes: &[BalancerProcess]) -> u32 {
    processes.iter().flat_map(|process| process.fds.values()).sum()
}

/// Resets its connections that have one of these ends, and says how many were reset. Asking it to close them would not do, since
/// it first waits to send what it has for them.
async fn reset(balancer: Pid, ends: Vec<SocketAddr>) -> Result<u32> {
    spawn_blocking(move || {
        let mut count = 0;
        sockets::visit(&[balancer], |end: End| {
            count +=
                u32::from((ends.contains(&end.peer) || ends.contains(&end.local)) && end.reset().is_ok());
            Ok(())
        })?;
        Ok(count)
    })
    .await?
}

/// Looks no further once it finds what was there at `first`, and for longer while it finds more. None for one that is not running.
async fn count(
    cluster: &Cluster,
    balancer: &dyn Component,
    first: Option<&[BalancerProcess]>,
) -> Option<Count> {
    let recorder = &cluster.run.recorder;
    let clients = balancer.clients()?;
    let reloads = balancer.reloads()?;
    let pid = balancer.supervisor().pid().ok()?;
    // The monitor's own connection to it is a descriptor too.
    let _turn = reloads.reloader().turn.lock().await;
    let drained = async || {
        let has_old_worker = reloads.processes().iter().any(|(_, role)| *role == BalancerRole::OldWorker);
        ensure!(!has_old_worker && clients.is_idle().await?);
        Ok(())
    };
    let look = async || {
        let mut all = processes(balancer, true).await;
        for process in &mut all {
            if let Some((kind, needed)) = clients.overhead(process.role).await {
                process.fds.entry(kind.to_owned()).and_modify(|count| *count = count.saturating_sub(needed));
            }
        }
        all
    };
    let mut lingering = 0;
    if poll(GOODBYE_LIMIT, PAUSE, drained).await.is_err() {
        match reset(pid, clients.expiring().await).await {
            Ok(count) => lingering = count,
            Err(error) => recorder.caveat(format!("Abandoned connections count as leaked: {error:#}.")),
        }
        // It now closes their other halves, and would wait for a timeout where the server has vanished too.
        if lingering > 0 {
            let _ = poll(GOODBYE_LIMIT / 3, PAUSE, drained).await;
            let mut ends = procs::connections(pid).unanswered;
            ends.retain(|end| end.port() != cluster.run.balancer_address().port());
            let _ = reset(pid, ends).await;
        }
        // What has not gone by then is counted.
        let _ = poll(DRAIN_LIMIT - GOODBYE_LIMIT, PAUSE, drained).await;
    }

    let began = Instant::now();
    let mut looks = 1;
    let mut fewest = look().await;
    let is_as_at_first = |now: &[BalancerProcess]| {
        first.is_some_and(|first| first.iter().map(|one| &one.fds).eq(now.iter().map(|one| &one.fds)))
    };
    let expected = first.map_or(u32::MAX, total);
    while !is_as_at_first(&fewest)
        && (looks < LOOKS || (total(&fewest) > expected && began.elapsed() < LOOK_LIMIT))
    {
        sleep(Duration::from_millis(15)).await;
        let look = look().await;
        for process in &mut fewest {
            let Some(again) = look.iter().find(|again| again.pid == process.pid) else { continue };
            if again.fds.values().sum::<u32>() < process.fds.values().sum() {
                process.fds.clone_from(&again.fds);
            }
        }
        looks += 1;
    }
    Some(Count { processes: fewest, lingering })
}
