//! The clients. Each is prepared before anything is measured, runs for the whole run, and records what it feels.

mod exec;
mod lease;
pub mod open_loop;
mod probe;
mod requests;
mod retry;
mod samples;
mod schedule;
mod store;
mod watch;

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use tokio::task::JoinSet;

use self::{
    exec::Running,
    open_loop::{OpenLoop, Tally},
    requests::Requester,
    store::Store,
};
use crate::{
    cluster::{Cluster, eventually},
    history::{Event, Micros},
    scenario::{Check, Load, Metric},
};

const SETTLE_LIMIT: Duration = Duration::from_secs(10);

pub struct Loads {
    cluster: Rc<Cluster>,
    open_loop: Rc<OpenLoop>,
    requesters: Vec<Rc<Requester>>,
    commands: Vec<Running>,
    elections: Vec<lease::Election>,
    /// Clients that are simply dropped at the end.
    tasks: JoinSet<()>,
    watches: watch::Watches,
}

impl Loads {
    /// Creates the clients' objects and connections.
    pub async fn prepare(cluster: Rc<Cluster>) -> Result<Self> {
        let run = cluster.run.clone();
        let mut requesters = Vec::new();
        for (index, (name, keys)) in run.plan.scenario.requests().enumerate() {
            let store = Store::create(&cluster, name, index, keys)
                .await
                .with_context(|| format!("cannot prepare the load `{name}`"))?;
            requesters.push(Rc::new(Requester::connect(&cluster, keys, store).await));
        }
        let open_loop = Rc::new(OpenLoop::new(run.recorder.clone()));
        Ok(Self {
            cluster,
            open_loop,
            requesters,
            commands: Vec::new(),
            elections: Vec::new(),
            tasks: JoinSet::new(),
            watches: watch::Watches::default(),
        })
    }

    /// Starts the clients that take time to get going, and waits until they have.
    pub async fn warm_up(&mut self) -> Result<()> {
        let run = self.cluster.run.clone();
        for (name, load) in &run.plan.scenario.load {
            match load {
                Load::Exec(keys) => self.commands.push(Running::start(&self.cluster, name, keys).await?),
                Load::Lease(keys) => {
                    self.elections.push(lease::start(&run, name, keys, &mut self.tasks).await)
                }
                Load::Watch(keys) => {
                    let store = self.watched().map(|requester| requester.store.clone());
                    self.watches.start(&run, name, keys, store.as_deref()).await;
                }
                Load::Requests(_) | Load::Probe(_) => {}
            }
        }
        for command in &self.commands {
            command.wait_ready().await?;
        }
        Ok(())
    }

    fn watched(&self) -> Option<&Rc<Requester>> {
        self.requesters
            .iter()
            .find(|requester| Some(&requester.store.load) == self.cluster.run.plan.scenario.watched())
    }

    /// From now on requests are due.
    pub fn start(&mut self) -> Result<()> {
        let run = &self.cluster.run;
        for requester in &self.requesters {
            self.tasks.spawn_local(requester.clone().run(self.open_loop.clone())?);
        }
        for (name, load) in &run.plan.scenario.load {
            if let Load::Probe(keys) = load {
                self.tasks.spawn_local(probe::run(run, name, keys, self.open_loop.clone())?);
            }
        }
        Ok(())
    }

    /// Waits until the requests due by then have ended, which their timeouts bound.
    pub async fn ended(&self, due: Micros) {
        self.open_loop.ended(due).await;
    }

    pub fn tally(&self) -> Tally {
        self.open_loop.tally()
    }

    /// After a trial's faults were lifted, gives the clients time to get over them, so that what they felt
    /// is that trial's. Leases and programs are waited for only if a check asks about them.
    pub async fn settle(&self, lifted: Micros) {
        let scenario = &self.cluster.run.plan.scenario;
        let asks_of_leases =
            scenario.all_checks().any(|check| matches!(check.metric, Metric::LeaseGap | Metric::LeaseLost));
        let is_checked = |command: &&Running| {
            let is_its = |check: &Check| check.labels.load.as_deref() == Some(command.name());
            scenario.all_checks().any(|check| check.metric.is_of_requests() && is_its(check))
        };
        let _ = tokio::join!(
            eventually(SETTLE_LIMIT, async || (!self.open_loop.is_failing()).then_some(()).context("")),
            join_all(self.elections.iter().filter(|_| asks_of_leases).map(lease::Election::settle)),
            join_all(
                self.commands.iter().filter(is_checked).map(|command| command.settle(lifted, SETTLE_LIMIT))
            ),
        );
    }

    /// Stops the clients, records their last observations, and closes their connections.
    /// With `limit`, requests still unanswered after it are recorded as given up.
    pub async fn stop(mut self, limit: Option<Duration>) {
        let recorder = self.cluster.run.recorder.clone();
        self.tasks.shutdown().await;
        recorder.record(Event::LoadStopped { t: recorder.now() });
        let commands = self.commands.drain(..).map(|command| command.stop(limit.unwrap_or(SETTLE_LIMIT)));
        tokio::join!(self.open_loop.drain(limit), join_all(commands));
        for requester in &self.requesters {
            if let Err(error) = requester.store.audit(&self.cluster).await {
                recorder.caveat(format!(
                    "The objects of `{}` could not be read at the end: {error:#}",
                    requester.store.load
                ));
            }
        }
        let store = self.watched().map(|requester| requester.store.clone());
        self.watches.close(&self.cluster, store.as_deref(), limit).await;
    }
}
