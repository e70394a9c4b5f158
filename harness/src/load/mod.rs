//! The clients. Each is prepared before anything is measured, runs in its phases, and records what it feels.

mod converge;
mod exec;
mod informer;
mod lease;
mod lease_request;
pub mod open_loop;
mod probe;
mod requests;
mod retry;
mod schedule;
mod store;
mod watch;

use std::{collections::HashMap, rc::Rc, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::join_all;
use indexmap::IndexMap;
use tokio::task::JoinSet;

use self::{
    converge::Converger,
    exec::Running,
    informer::Informers,
    lease::Election,
    open_loop::{OpenLoop, Tally},
    requests::Requester,
    store::Store,
    watch::Watches,
};
use crate::{
    cluster::{Cluster, LIMIT, eventually, poll},
    history::{Event, Micros},
    scenario::{Check, Load, Metric},
};

const SETTLE_LIMIT: Duration = Duration::from_secs(10);

pub struct Loads {
    cluster: Rc<Cluster>,
    open_loop: Rc<OpenLoop>,
    /// These three kinds are prepared once, for the whole run.
    informers: IndexMap<String, Informers>,
    requesters: IndexMap<String, Rc<Requester>>,
    convergers: IndexMap<String, Rc<Converger>>,
    /// The loads that run now. Those with a rate end when they are dropped.
    paced: IndexMap<String, JoinSet<()>>,
    commands: IndexMap<String, Running>,
    elections: IndexMap<String, Election>,
    watches: IndexMap<String, Watches>,
    watch_starts: HashMap<String, u16>,
}

impl Loads {
    /// Creates the clients' objects and connections.
    pub async fn prepare(cluster: Rc<Cluster>) -> Result<Self> {
        let run = cluster.run.clone();
        let mut requesters = IndexMap::new();
        let mut convergers = IndexMap::new();
        for (name, load) in &run.plan.scenario.load {
            let failed = || format!("cannot prepare the load `{name}`");
            match load {
                Load::Requests(keys) => {
                    let store =
                        Store::create(&cluster, name, requesters.len(), keys).await.with_context(failed)?;
                    requesters
                        .insert(name.clone(), Rc::new(Requester::connect(&cluster, keys, store).await?));
                }
                Load::Converge(keys) => {
                    convergers.insert(
                        name.clone(),
                        Converger::prepare(&cluster, name, keys).await.with_context(failed)?,
                    );
                }
                // So that an account which is missing shows now, and not in the load's first phase.
                _ => drop(cluster.token_of_load(name).await?),
            }
        }
        let watched = run.plan.scenario.watched().map(|name| &*requesters[name].store);
        let mut informers = IndexMap::new();
        for (name, load) in &run.plan.scenario.load {
            if let Load::Informer(keys) = load {
                let prepared = Informers::prepare(&cluster, name, keys, watched).await;
                informers.insert(
                    name.clone(),
                    prepared.with_context(|| format!("cannot prepare the load `{name}`"))?,
                );
            }
        }
        let open_loop = Rc::new(OpenLoop::new(run.recorder.clone()));
        let followed = open_loop.clone();
        cluster.hurry_when(move |from, until| followed.is_troubled(from, until));
        Ok(Self {
            informers,
            open_loop,
            cluster,
            requesters,
            convergers,
            paced: IndexMap::new(),
            commands: IndexMap::new(),
            elections: IndexMap::new(),
            watches: IndexMap::new(),
            watch_starts: HashMap::new(),
        })
    }

    /// Starts those of a phase's clients that take time to get going, and waits until they have.
    pub async fn warm_up(&mut self, phase: &str) -> Result<()> {
        let cluster = self.cluster.clone();
        let running = self.commands.len();
        for (name, load) in cluster.run.plan.scenario.load.iter().filter(|(_, load)| load.runs_in(phase)) {
            match load {
                Load::Exec(keys) if !self.commands.contains_key(name) => {
                    self.commands.insert(name.clone(), Running::start(&cluster, name, keys).await?);
                }
                Load::Lease(keys) if !self.elections.contains_key(name) => {
                    self.elections.insert(name.clone(), lease::start(&cluster, name, keys).await?);
                }
                Load::Watch(keys) if !self.watches.contains_key(name) => {
                    let earlier =
                        *self.watch_starts.entry(name.clone()).and_modify(|starts| *starts += 1).or_default();
                    let watches =
                        Watches::start(&cluster, name, keys, self.watched().as_deref(), earlier).await?;
                    self.watches.insert(name.clone(), watches);
                }
                // Those of some phases only start with their phase, since their lists are what it is about.
                Load::Informer(keys) if keys.during.is_empty() && !self.informers[name].is_running() => {
                    self.informers[name].start().await;
                }
                _ => {}
            }
        }
        for command in self.commands.values().skip(running) {
            command.wait_ready().await?;
        }
        Ok(())
    }

    fn watched(&self) -> Option<Rc<Store>> {
        Some(self.requesters[self.cluster.run.plan.scenario.watched()?].store.clone())
    }

    /// From now on a phase's loads run, and no others.
    pub async fn enter(&mut self, phase: &str) -> Result<()> {
        self.warm_up(phase).await?;
        self.stop_those_not_in(phase).await;
        let cluster = self.cluster.clone();
        for (name, load) in cluster.run.plan.scenario.load.iter().filter(|(_, load)| load.runs_in(phase)) {
            if self.paced.contains_key(name) {
                continue;
            }
            let mut task = JoinSet::new();
            let open_loop = self.open_loop.clone();
            match load {
                Load::Requests(_) => task.spawn_local(self.requesters[name].clone().run(open_loop)?),
                Load::Probe(keys) => task.spawn_local(probe::run(&cluster, name, keys, open_loop).await?),
                Load::Converge(_) => task.spawn_local(self.convergers[name].clone().run()?),
                Load::Informer(_) if !self.informers[name].is_running() => {
                    self.informers[name].start().await;
                    continue;
                }
                Load::Informer(_) | Load::Watch(_) | Load::Lease(_) | Load::Exec(_) => continue,
            };
            self.paced.insert(name.clone(), task);
        }
        Ok(())
    }

    async fn stop_those_not_in(&mut self, phase: &str) {
        let cluster = self.cluster.clone();
        let leaves = |name: &String| !cluster.run.plan.scenario.load[name].runs_in(phase);
        join_all(
            self.commands
                .extract_if(.., |name, _| leaves(name))
                .map(|(_, command)| command.stop(SETTLE_LIMIT)),
        )
        .await;
        let informers =
            self.informers.iter_mut().filter(|(name, informers)| informers.is_running() && leaves(name));
        join_all(informers.map(|(_, informers)| informers.stop(false))).await;
        let watches: Vec<Watches> =
            self.watches.extract_if(.., |name, _| leaves(name)).map(|(_, watches)| watches).collect();
        watches.iter().for_each(Watches::expect_no_more);
        self.close(watches, None).await;
        for (name, converger) in self.convergers.iter().filter(|(name, _)| leaves(name)) {
            if self.paced.shift_remove(name).is_some() {
                converger.settle().await;
            }
        }
        // These go last, since the time from here to the next phase is a gap in their work.
        self.elections.retain(|name, _| !leaves(name));
        let stopped: Vec<String> =
            self.paced.extract_if(.., |name, _| leaves(name)).map(|(name, _)| name).collect();
        if !stopped.is_empty() {
            self.open_loop.ended(cluster.run.recorder.now()).await;
        }
        stopped.iter().for_each(|name| self.open_loop.forget(name));
    }

    /// Stops the loads that have a rate, and waits for something. `enter` starts them again.
    pub async fn rest(&mut self, until: impl Future<Output = ()>) {
        let recorder = &self.cluster.run.recorder;
        self.paced.clear();
        self.open_loop.ended(recorder.now()).await;
        let since = recorder.now();
        until.await;
        recorder.record(Event::Paused { t: recorder.now(), since });
    }

    async fn close(&self, watches: Vec<Watches>, limit: Option<Duration>) {
        let store = self.watched();
        join_all(watches.into_iter().map(|watches| watches.close(&self.cluster, store.as_deref(), limit)))
            .await;
    }

    /// Waits until the requests due by then have ended, which their timeouts bound.
    pub async fn ended(&self, due: Micros) {
        self.open_loop.ended(due).await;
    }

    pub fn tally(&self) -> Tally {
        self.open_loop.tally()
    }

    fn running_convergers(&self) -> impl Iterator<Item = &Converger> {
        self.convergers.values().map(Rc::as_ref).filter(|converger| self.paced.contains_key(&converger.load))
    }

    /// Waits until the changes of the `converge` loads so far have been acted on, which their timeouts bound.
    pub async fn converged(&self) {
        join_all(self.running_convergers().map(Converger::settle)).await;
    }

    /// Meanwhile the `converge` loads change nothing.
    pub fn pause_changes(&self, is_paused: bool) {
        self.convergers.values().for_each(|converger| converger.is_paused.set(is_paused));
    }

    /// After a trial's faults were lifted, gives the clients time to get over them, so that what they felt
    /// is that trial's. Leases, informers and commands are waited for only if a check asks about them.
    pub async fn settle(&self, lifted: Micros) {
        let scenario = &self.cluster.run.plan.scenario;
        let asks_of_leases =
            scenario.all_checks().any(|check| matches!(check.metric, Metric::LeaseGap | Metric::LeaseLost));
        let asks_of_informers = scenario
            .all_checks()
            .any(|check| matches!(check.metric, Metric::InformerRelists | Metric::InformerStale));
        let is_checked = |command: &&Running| {
            let is_its = |check: &Check| check.labels.load.as_deref() == Some(command.name());
            scenario.all_checks().any(|check| check.metric.is_of_requests() && is_its(check))
        };
        let _ = tokio::join!(
            eventually(SETTLE_LIMIT, async || (!self.open_loop.is_failing()).then_some(()).context("")),
            join_all(self.informers.values().filter(|_| asks_of_informers).map(Informers::settle)),
            join_all(self.elections.values().filter(|_| asks_of_leases).map(Election::settle)),
            join_all(
                self.commands.values().filter(is_checked).map(|command| command.settle(lifted, SETTLE_LIMIT))
            ),
        );
    }

    /// Stops the clients, records their last observations, and closes their connections.
    /// With `limit`, requests still unanswered after it are recorded as given up.
    pub async fn stop(mut self, limit: Option<Duration>) {
        let recorder = self.cluster.run.recorder.clone();
        self.paced.clear();
        self.elections.clear();
        recorder.record(Event::LoadStopped { t: recorder.now() });
        let commands =
            self.commands.drain(..).map(|(_, command)| command.stop(limit.unwrap_or(SETTLE_LIMIT)));
        let convergers = self.convergers.values().map(|converger| converger.stop(limit));
        tokio::join!(self.open_loop.drain(limit), join_all(commands), join_all(convergers));
        for (name, requester) in &self.requesters {
            // After a restore the apiservers take a moment to fill their caches again.
            let read = async || requester.store.audit(&self.cluster).await;
            if let Err(error) =
                poll(if limit.is_some() { SETTLE_LIMIT / 2 } else { LIMIT }, Duration::from_millis(250), read)
                    .await
            {
                recorder.caveat(format!("The objects of `{name}` could not be read at the end: {error:#}"));
            }
        }
        let watches = self.watches.drain(..).map(|(_, watches)| watches).collect();
        self.close(watches, limit).await;
        let running = self.informers.values_mut().filter(|informers| informers.is_running());
        join_all(running.map(|informers| informers.stop(limit.is_some()))).await;
    }
}
