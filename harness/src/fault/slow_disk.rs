//! `slow_disk`: delays etcd's syncs, confirmed by etcd's own histogram of them.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use super::context::{FaultContext, list};
use crate::{
    cluster::{Storage, poll},
    history::{Micros, Proof},
    lab::Disk,
    scenario::{Group, Node, SlowDisk, Spread},
};

/// Standard deviations: nearly every sync lies within.
const RANGE: f64 = 4.0;
const PAUSE: Duration = Duration::from_millis(30);

pub async fn play(keys: &SlowDisk, context: &FaultContext) -> Result<()> {
    let nodes = context.resolve(&keys.node, Group::EtcdMembers).await?;
    context.begin(format!("fsync {} on {}", keys.fsync, list(&nodes)), &nodes);
    let lift = async {
        let disks = nodes.iter().filter_map(|&node| disk(node, context).ok());
        disks.for_each(|disk| disk.restore(context.id));
    };
    // A sync that began under the fault shows it only when it ends.
    context.hold(inject(&nodes, keys.fsync, context), keys.fsync.p99.0 + Duration::from_secs(1), lift).await;
    let slack = (keys.fsync.p50.0 / 20).max(Duration::from_millis(1));
    context.healed(
        confirm(&nodes, keys.fsync, |disk| Duration::ZERO..disk.delay_at(RANGE) + slack, context).await,
    );
    Ok(())
}

pub async fn inject(nodes: &[Node], fsync: Spread, context: &FaultContext) -> Result<Proof> {
    for &node in nodes {
        disk(node, context)?.slow(context.id, fsync);
    }
    confirm(nodes, fsync, |disk| disk.delay_at(-RANGE).max(fsync.at(-RANGE))..Duration::MAX, context).await
}

/// Their members have the slow disk from when they join.
pub fn prepare_spares(fsync: Spread, context: &FaultContext) {
    let spares = context.cluster.etcds.values().filter(|etcd| etcd.supervisor.is_out.get());
    spares.filter_map(|etcd| etcd.disk()).for_each(|disk| disk.slow(context.id, fsync));
}

fn disk(node: Node, context: &FaultContext) -> Result<&Disk> {
    context.cluster.storage(node)?.disk().context("this run cannot slow disks")
}

async fn confirm(
    nodes: &[Node],
    fsync: Spread,
    expected: impl Fn(&Disk) -> Range<Duration>,
    context: &FaultContext,
) -> Result<Proof> {
    let measure = async |node: &Node| {
        let storage = context.cluster.storage(*node)?;
        let disk = disk(*node, context)?;
        // A sync that began before the change can spoil a window, so there are several.
        let attempt = async || {
            let mean = mean_sync(storage).await?;
            ensure!(expected(disk).contains(&mean), "etcd on {node} measures {mean:.1?} for a sync");
            Ok((*node, Micros::from(mean)))
        };
        poll(Duration::from_secs(10) + 4 * (fsync.p99.0 + disk.delay_at(Spread::Z99)), PAUSE, attempt).await
    };
    let means: BTreeMap<Node, Micros> = try_join_all(nodes.iter().map(measure)).await?.into_iter().collect();
    let times = list(means.iter().map(|(node, mean)| format!("{:.1} ms on {node}", mean.seconds() * 1e3)));
    Ok(Proof::new(true, format!("etcd measures syncs of {times}")).with("fsync", means))
}

/// The mean of the member's next syncs, of which a write makes sure that there is one.
async fn mean_sync(storage: &dyn Storage) -> Result<Duration> {
    let before = storage.syncs().await?;
    loop {
        // The write is only a nudge. It need not commit, and with a slow disk it will not in this time.
        let _ = storage.touch(3 * PAUSE).await;
        if let Some(mean) = storage.syncs().await?.plus(&before, -1.0).mean() {
            return Ok(Duration::from_secs_f64(mean.max(0.0)));
        }
        tokio::time::sleep(PAUSE).await;
    }
}
