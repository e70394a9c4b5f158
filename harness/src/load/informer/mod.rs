//! The `informer` load: caches that client-go's reflector would keep, each held to what etcd has.

mod caches;
mod events;
mod pages;
mod reflector;
mod rest;
mod truth;

use std::{rc::Rc, time::Duration};

use anyhow::{Result, ensure};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use self::{reflector::Reflector, truth::Subject};
use super::store::Store;
use crate::{
    cluster::{Client, Cluster, Endpoint, eventually, poll},
    history::{Event, Informed, Micros, Outcome},
    scenario::{Check, Http, Informer, Metric, User, derive_seed},
};

const TICK: Duration = Duration::from_millis(500);
const AT_ONCE: usize = 4;
const SYNC_LIMIT: Duration = Duration::from_secs(60);
/// How long a cache that is wrong is waited for: this much, or until past any check's limit, but at most until
/// the longest backoff or a dead connection must be over.
const LEAST_WAIT: Duration = Duration::from_secs(10);
const MOST_WAIT: Duration = Duration::from_secs(120);

/// Those of one load.
pub struct Informers {
    cluster: Rc<Cluster>,
    load: String,
    keys: Informer,
    subject: Rc<Subject>,
    endpoint: Endpoint,
    /// Empty outside its phases.
    reflectors: Vec<Rc<Reflector>>,
    tasks: JoinSet<()>,
}

impl Informers {
    pub async fn prepare(
        cluster: &Rc<Cluster>,
        load: &str,
        keys: &Informer,
        watched: Option<&Store>,
    ) -> Result<Self> {
        let endpoint = cluster.api_for_load(load, keys.via, User::User, Http::Two).await?;
        Ok(Self {
            subject: Subject::find(keys.resource.as_ref(), watched, cluster).await?.into(),
            cluster: cluster.clone(),
            load: load.to_owned(),
            keys: keys.clone(),
            endpoint: Endpoint { pings: keys.pings, ..endpoint },
            reflectors: Vec::new(),
            tasks: JoinSet::new(),
        })
    }

    fn now(&self) -> Micros {
        self.cluster.run.recorder.now()
    }

    pub fn is_running(&self) -> bool {
        !self.reflectors.is_empty()
    }

    /// With empty caches. Those of some phases start all at once. Those of the whole run stand for clients that have
    /// long been there, so they start a few at a time, and are waited for.
    pub async fn start(&mut self) {
        // So that they are not held to what etcd had when they last ran.
        let _ = self.subject.read_from_leader(&self.cluster).await;
        let run = &self.cluster.run;
        self.subject.caches.borrow_mut().open(self.keys.count.get().into(), self.now());
        for number in 0..self.keys.count.get() {
            let seed = derive_seed(run.plan.seed(), &format!("informer {} {number}", self.load));
            let client = Client::new(self.endpoint.clone());
            let reflector = Rc::new(Reflector::new(
                &self.load,
                number,
                client,
                self.subject.clone(),
                run.recorder.clone(),
                self.keys.streaming,
                seed,
            ));
            self.reflectors.push(reflector);
        }
        let cluster = self.cluster.clone();
        let subject = self.subject.clone();
        let load = self.load.clone();
        let reflectors = self.reflectors.clone();
        self.tasks.spawn_local(async move {
            tokio::join!(subject.follow(&cluster), report(&load, &subject, &reflectors, &cluster));
        });

        let deadline = Instant::now() + if self.keys.during.is_empty() { SYNC_LIMIT } else { Duration::ZERO };
        let behind =
            |started: &[Rc<Reflector>]| started.iter().filter(|one| one.version.get().is_none()).count();
        let wait_for = async |started: &[Rc<Reflector>], most: usize| {
            while behind(started) > most && Instant::now() < deadline {
                sleep(Duration::from_millis(2)).await;
            }
        };
        for (number, reflector) in self.reflectors.iter().enumerate() {
            wait_for(&self.reflectors[..number], AT_ONCE - 1).await;
            self.tasks.spawn_local(reflector.clone().run());
        }
        wait_for(&self.reflectors, 0).await;
        if self.keys.during.is_empty() && behind(&self.reflectors) > 0 {
            let count = behind(&self.reflectors);
            run.recorder.caveat(format!(
                "{count} of the informers of `{}` had not listed when the first phase began.",
                self.load
            ));
        }
    }

    /// Waits until the caches have caught up with what etcd has now, or would fail their checks in any case.
    pub async fn settle(&self) {
        let is_its =
            |check: &&Check| check.metric == Metric::InformerStale && check.labels.selects_load(&self.load);
        let limits =
            self.cluster.run.plan.scenario.all_checks().filter(is_its).map(|check| check.limit + 1.0);
        let patience = limits.reduce(f64::max).map_or(LEAST_WAIT, Duration::from_secs_f64).min(MOST_WAIT);
        let began = self.now();
        let has_settled = async || {
            let oldest = self.subject.caches.borrow().wrong_before(began).map(|(since, ..)| since).min();
            ensure!(oldest.is_none_or(|since| self.now() - since > patience.into()));
            Ok(())
        };
        let _ = poll(patience + TICK, TICK / 5, has_settled).await;
    }

    /// With `in_haste`, caches that are behind are not waited for.
    pub async fn stop(&mut self, in_haste: bool) {
        let cluster = self.cluster.clone();
        let recorder = &cluster.run.recorder;
        let read = async || self.subject.read_from_leader(&self.cluster).await;
        if !in_haste && let Err(error) = eventually(LEAST_WAIT, read).await {
            recorder.doubt(
                None,
                format!("The caches of `{}` could not be held to etcd at the end: {error:#}", self.load),
            );
        }
        let ended = self.now();
        if !in_haste {
            self.settle().await;
        }
        self.tasks.shutdown().await;
        self.reflectors.drain(..).for_each(|reflector| reflector.record_end(Outcome::Running, None));
        record_longest(&self.load, &self.subject, &self.cluster);
        let caches = &mut *self.subject.caches.borrow_mut();
        // In haste, what is only on its way is no mistake.
        let wrong: Vec<_> =
            caches.wrong_before(if in_haste { ended - Micros::SECOND } else { ended }).collect();
        let first = wrong.iter().min();
        let what = Informed::Closed {
            wrong: wrong.len() as u16,
            since: first.map(|(since, ..)| *since),
            example: first.map(|&(_, cache, index)| caches.describe(cache, index)),
        };
        recorder.record(Event::Informer { t: recorder.now(), load: self.load.clone(), what });
        caches.open(0, ended);
    }
}

async fn report(load: &str, subject: &Subject, reflectors: &[Rc<Reflector>], cluster: &Cluster) {
    let recorder = &cluster.run.recorder;
    let mut is_synced = false;
    loop {
        if !is_synced && reflectors.iter().all(|reflector| reflector.version.get().is_some()) {
            is_synced = true;
            recorder.record(Event::Informer {
                t: recorder.now(),
                load: load.to_owned(),
                what: Informed::Synced,
            });
        }
        sleep(if is_synced { TICK } else { TICK / 10 }).await;
        record_longest(load, subject, cluster);
        if reflectors.iter().all(|reflector| reflector.under_way.get().is_none()) {
            subject.caches.borrow_mut().sweep();
        }
    }
}

fn record_longest(load: &str, subject: &Subject, cluster: &Cluster) {
    let recorder = &cluster.run.recorder;
    if let Some(span) = subject.caches.borrow_mut().longest.take() {
        let what = Informed::Stale { since: span.start, until: span.end };
        recorder.record(Event::Informer { t: recorder.now(), load: load.to_owned(), what });
    }
}
