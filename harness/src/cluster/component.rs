//! A program on a node, and what it may be able to do. Faults and monitors ask for an ability, not for a program.

use std::{any::Any, time::Duration};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use nix::unistd::Pid;

use super::{
    Supervisor,
    balancer::{HasBackends, HasClients, Reloads},
    poll,
    prometheus::Histogram,
};
use crate::{
    lab::Disk,
    scenario::{ProcessSelector, Version},
};

const START_LIMIT: Duration = Duration::from_secs(60);

/// One program on one node. `supervisor` and `answers` are all that `kill` and `freeze` need.
#[async_trait(?Send)]
pub trait Component: Any {
    fn supervisor(&self) -> &Supervisor;

    /// Whether the program itself answers, whatever the state of the others and of the network.
    async fn answers(&self) -> Result<()>;

    /// What kubeadm's liveness probe asks.
    async fn check_live(&self, _limit: Duration) -> Result<()> {
        self.answers().await
    }

    /// Whether it does its work, which may take the others too.
    async fn check_ready(&self, _limit: Duration) -> Result<()> {
        self.answers().await
    }

    /// The version that it gives itself, if it can be asked.
    async fn reported_version(&self) -> Result<Option<Version>> {
        Ok(None)
    }

    /// Those of the harness's flags that differ between versions, less any whose setting `others` has.
    fn flags_for(&self, _version: &Version, _others: &[String]) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Refuses a configuration that it could not start on. This comes before any program is started.
    async fn check_config(&self) -> Result<()> {
        Ok(())
    }

    /// Takes any measurements that need the node to itself. This runs while the control planes start.
    async fn measure_start(&self) {}

    /// Starts it for the first time, once the control planes are ready, and returns when it answers.
    async fn start(&self) -> Result<()> {
        self.supervisor().start().await?;
        self.wait_for_answer().await
    }

    async fn wait_for_answer(&self) -> Result<()> {
        let answered = poll(START_LIMIT, Duration::from_millis(50), async || self.answers().await).await;
        answered.with_context(|| format!("{} does not answer", self.supervisor()))
    }

    /// Its processes that a fault's `process` means.
    fn pids(&self, _which: ProcessSelector) -> Result<Vec<Pid>> {
        Ok(vec![self.supervisor().pid()?])
    }

    /// Those that must all stop for it to stand still.
    fn pids_to_freeze(&self, which: ProcessSelector) -> Result<Vec<Pid>> {
        self.pids(which)
    }

    /// Whether it has exited by itself, and is not to be started again.
    fn has_ended(&self) -> bool {
        false
    }

    /// Whether it holds the lease by which it and its fellow replicas elect a leader.
    fn holds_lease(&self) -> bool {
        false
    }

    /// Empties the folder that outlives its restarts. It is not running.
    fn wipe(&self) -> Result<()> {
        bail!("{} has no data that can be wiped", self.supervisor())
    }

    /// Removes what it left in its node's kernel, as a loss of power would. It is not running.
    async fn lose_power(&self) -> Result<()> {
        Ok(())
    }

    fn elected(&self) -> Option<&dyn Elected> {
        None
    }

    fn storage(&self) -> Option<&dyn Storage> {
        None
    }

    fn reloads(&self) -> Option<&dyn Reloads> {
        None
    }

    fn backends(&self) -> Option<&dyn HasBackends> {
        None
    }

    fn clients(&self) -> Option<&dyn HasClients> {
        None
    }

    fn replaces_workers(&self) -> Option<&dyn ReplacesWorkers> {
        None
    }
}

/// It outlives a worker, and starts another in its place.
pub trait ReplacesWorkers {
    /// Says that the stops of these are ones that a fault asked for.
    fn expect_stops(&self, workers: &[Pid]);
}

/// It and its peers elect a leader.
#[async_trait(?Send)]
pub trait Elected {
    async fn status(&self) -> Result<Status>;

    /// Must be asked of the leader. `to` is the `id` in the other's status.
    async fn hand_over(&self, to: u64) -> Result<()>;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub id: u64,
    /// Zero while it knows of none.
    pub leader: u64,
    pub term: u64,
    /// That of all members together.
    pub cluster_id: u64,
    pub db_size: u64,
    /// Whether it has the alarm `NOSPACE`.
    pub is_full: bool,
}

/// It keeps a database on a disk.
#[async_trait(?Send)]
pub trait Storage {
    /// Present only where the run may slow it.
    fn disk(&self) -> Option<&Disk>;

    /// How long its syncs have taken since it started, by its own clock.
    async fn syncs(&self) -> Result<Histogram>;

    /// Makes it sync soon.
    async fn touch(&self, limit: Duration) -> Result<()>;

    /// Fails unless the program itself counts one more defragmentation.
    async fn defragment(&self) -> Result<Defragmented>;
}

pub struct Defragmented {
    pub seconds: f64,
    pub size_before: u64,
    pub size_after: u64,
}

impl Status {
    pub fn leads(self) -> bool {
        self.leader != 0 && self.leader == self.id
    }
}

/// A deposed leader may not know it yet, so the claim with the highest term holds.
pub fn leader_among<T>(members: impl IntoIterator<Item = (T, Status)>) -> Result<(T, Status)> {
    let claims = members.into_iter().filter(|(_, status)| status.leads());
    claims.max_by_key(|(_, status)| status.term).context("etcd has no leader")
}
