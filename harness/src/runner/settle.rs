//! Waits for the cluster and its clients to get over a trial, so that what the trial caused counts in it.

use std::{cell::Cell, time::Duration};

use tokio::time::{Instant, sleep};

use super::session::Session;
use crate::{
    cluster::{balancer, poll},
    history::{Event, Micros},
    scenario::{FaultKind, Phase},
};

const LIMIT: Duration = Duration::from_secs(60);
/// Enough for a few of the load balancer's health checks.
const BRIEFLY: Duration = Duration::from_secs(6);
/// Seconds of overload that end the run. After a fault it takes more, since a backlog is worked off first.
const OVERLOAD: u32 = 3;
const OVERLOAD_AFTER_FAULTS: u32 = 15;
/// The share of the cores that the run must use for stalls to be laid to its load.
const BUSY: f64 = 0.6;

pub struct Settler<'a> {
    session: &'a Session,
    /// Whether the load balancer served when it was last tried.
    is_served: &'a Cell<bool>,
}

impl<'a> Settler<'a> {
    pub fn new(session: &'a Session, is_served: &'a Cell<bool>) -> Self {
        Self { session, is_served }
    }

    /// Records when the cluster was healthy and served again. Only one that stays unhealthy ends the run.
    pub async fn recover(&self, phase: &Phase, healed: Micros, trial_end: Instant) -> Result<(), String> {
        let recorder = &self.session.cluster.run.recorder;
        let began = Instant::now();
        let recovery = async {
            self.healthy(phase).await.inspect_err(|_| {
                recorder.record(Event::Unhealthy { t: recorder.now(), healed, reason: None });
            })?;
            // What a reload has done, no waiting undoes.
            let mut kinds =
                phase.faults.iter().flat_map(|fault| fault.kind.with_steps("")).map(|(_, kind)| kind);
            let passes = |kind: &FaultKind| {
                !matches!(kind, FaultKind::Sequence(_))
                    && (kind.lasts() || FaultKind::is_procedure(kind.name()))
            };
            let may_mend = self.is_served.get() && kinds.any(passes);
            let deadline = if may_mend { began + LIMIT } else { trial_end.min(began + LIMIT) };
            self.record_serving(healed, deadline.saturating_duration_since(Instant::now()).max(BRIEFLY))
                .await;
            Ok(())
        };
        self.unless_overloaded(OVERLOAD_AFTER_FAULTS, recovery).await
    }

    /// The trial's time is up. `healed` is when its faults were lifted, if it had any.
    pub async fn settle(&self, phase: &Phase, healed: Option<Micros>) -> Result<(), String> {
        let Session { cluster, loads, .. } = self.session;
        let recorder = &cluster.run.recorder;
        let settled = async {
            loads.ended(recorder.now()).await;
            let began = Instant::now();
            self.healthy(phase).await?;
            if began.elapsed() > Duration::from_secs(1) {
                loads.ended(recorder.now()).await;
            }
            if healed.is_some() {
                balancer::keepalived::settle(cluster).await;
            }
            let Some(healed) = healed.filter(|_| self.is_served.get()) else { return Ok(()) };
            // After a reload, backends count as up until their first health check.
            if balancer::serves(&cluster.run, BRIEFLY).await.is_err() {
                // A client may still send to a replica that has given the shared address up.
                let is_shared = !cluster.run.plan.topology.sharing().is_empty();
                self.record_serving(healed, if is_shared { LIMIT } else { BRIEFLY }).await;
            }
            loads.settle(healed).await;
            Ok(())
        };
        self.unless_overloaded(if healed.is_some() { OVERLOAD_AFTER_FAULTS } else { OVERLOAD }, settled).await
    }

    async fn healthy(&self, phase: &Phase) -> Result<(), String> {
        self.session.cluster.wait_healthy(LIMIT).await.map_err(|error| {
            format!("the cluster was not healthy {} s after `{}`: {error:#}", LIMIT.as_secs(), phase.name)
        })
    }

    async fn record_serving(&self, healed: Micros, limit: Duration) {
        let cluster = &self.session.cluster;
        let recorder = &cluster.run.recorder;
        // A connection to a backend that is still out may hang, so the first tries are short.
        let began = Instant::now();
        let serves =
            async || balancer::serves(&cluster.run, began.elapsed().max(Duration::from_millis(500))).await;
        let served = poll(limit, Duration::from_millis(50), serves).await;
        self.is_served.set(served.is_ok());
        recorder.record(match served {
            Ok(()) => Event::Healthy { t: recorder.now(), healed, served: true },
            Err(error) => {
                let reason = Some(format!("a request through the load balancer gave \"{error:#}\""));
                Event::Unhealthy { t: recorder.now(), healed, reason }
            }
        });
    }

    /// A cluster never settles under load that it cannot carry, so waiting would only make the overload last.
    async fn unless_overloaded(
        &self,
        seconds: u32,
        wait: impl Future<Output = Result<(), String>>,
    ) -> Result<(), String> {
        let Session { cluster, loads, cpu, .. } = self.session;
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        let overloaded = async {
            let mut streak = 0;
            while streak < seconds {
                let before = loads.tally();
                sleep(Duration::from_secs(1)).await;
                let after = loads.tally();
                let is_behind = 2 * (after.prompt - before.prompt) < after.due - before.due;
                streak = if is_behind && cpu.get() >= BUSY * cores { streak + 1 } else { 0 };
            }
        };
        tokio::select! {
            waited = wait => waited,
            () = overloaded => Err(format!(
                "the load's `rate` of {:.0}/s is too high for this cluster on this host: for {seconds} s with no fault, \
                 the cores were busy and most requests stalled",
                cluster.run.plan.scenario.total_rate()
            )),
        }
    }
}
