//! The `lease` client: leader election with client-go's steps and timing.
//!
//! A real controller exits when it misses its renew deadline, and comes back under a new identity and on a new
//! connection. So does a candidate here.

use std::{cell::Cell, rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::lease_request::Noted;
use crate::{
    cluster::{Call, Client, Cluster, Endpoint, LIMIT, OVERDUE, Pace, Reply, eventually},
    history::{Event, Leased, Recorder},
    scenario::{Http, Lease, User, derive_seed},
};

/// client-go's `JitterFactor`.
const JITTER: f64 = 1.2;

struct Candidate {
    load: String,
    number: u16,
    keys: Lease,
    recorder: Recorder,
    pace: Rc<Pace>,
    endpoint: Endpoint,
    client: Client,
    collection: String,
    name: String,
    identity: String,
    /// The Lease as last seen, and when it was last seen to change, by this candidate's own clock.
    observed: Option<(Value, Instant)>,
}

/// One load's election.
pub struct Election {
    keys: Lease,
    /// When the lease was last acquired or renewed.
    renewed: Rc<Cell<Option<Instant>>>,
    /// They end when it is dropped.
    _candidates: JoinSet<()>,
}

impl Election {
    /// If a renewal is overdue, waits for one, or for as long as another candidate needs to take over.
    pub async fn settle(&self) {
        let Lease { duration, retry, .. } = self.keys;
        let is_fresh = |renewed: &Instant| renewed.elapsed() < retry.0 + Duration::from_millis(500);
        let limit = duration.0 + 2 * retry.0.mul_f64(1.0 + JITTER);
        let _ = eventually(limit, async || self.renewed.get().filter(is_fresh).context("")).await;
    }
}

/// Starts the candidates, and waits until one holds the lease.
pub async fn start(cluster: &Cluster, name: &str, keys: &Lease) -> Result<Election> {
    let run = &cluster.run;
    let mut tasks = JoinSet::new();
    let renewed = Rc::new(Cell::new(None));
    let endpoint = cluster.api_for_load(name, keys.via, User::User, Http::Two).await?;
    for number in 0..keys.candidates.get() {
        let candidate = Candidate {
            load: name.to_owned(),
            number,
            keys: keys.clone(),
            recorder: run.recorder.clone(),
            pace: cluster.pace.clone(),
            client: Client::new(endpoint.clone()),
            endpoint: endpoint.clone(),
            name: format!("chaos-{}", run.plan.scenario.load.get_index_of(name).unwrap_or_default()),
            identity: String::new(),
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", run.namespace()),
            observed: None,
        };
        tasks.spawn_local(
            candidate.run(renewed.clone(), derive_seed(run.plan.seed(), &format!("lease {name} {number}"))),
        );
    }
    if eventually(LIMIT, async || renewed.get().context("")).await.is_err() {
        run.recorder.caveat(format!("No candidate of `{name}` held the lease when its first phase began."));
    }
    Ok(Election { keys: keys.clone(), renewed, _candidates: tasks })
}

impl Candidate {
    fn record(&self, what: Leased) {
        self.recorder.record(Event::Lease {
            t: self.recorder.now(),
            load: self.load.clone(),
            candidate: self.number,
            what,
        });
    }

    async fn run(mut self, renewed: Rc<Cell<Option<Instant>>>, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let retry = self.keys.retry.0;
        for life in 0u64.. {
            self.identity = format!("candidate-{}-{life}", self.number);
            self.observed = None;
            self.client = Client::new(self.endpoint.clone());
            while self.acquire_or_renew().await.is_err() {
                sleep(retry.mul_f64(1.0 + JITTER * random.f64())).await;
            }
            renewed.set(Some(Instant::now()));
            self.record(Leased::Acquired);
            while timeout(self.keys.renew_deadline.0, self.renew()).await.is_ok() {
                renewed.set(Some(Instant::now()));
                self.record(Leased::Renewed);
                sleep(retry).await;
            }
            self.record(Leased::Lost);
        }
    }

    /// Tries at once, and then every `retry`.
    async fn renew(&mut self) {
        loop {
            let next = Instant::now() + self.keys.retry.0;
            if self.acquire_or_renew().await.is_ok() {
                return;
            }
            sleep_until(next).await;
        }
    }

    async fn acquire_or_renew(&mut self) -> Result<()> {
        // A holder first tries to update what it last wrote, which saves a read.
        if let Some((lease, _)) = self.observed.clone().filter(|_| self.is_ours() && self.is_valid())
            && self.write(Some(lease)).await.is_ok()
        {
            return Ok(());
        }
        let reply = self.call("get", &Call::get(format!("{}/{}", self.collection, self.name))).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return self.write(None).await;
        }
        let lease = reply.json()?;
        let since = self
            .observed
            .take()
            .filter(|(before, _)| before["spec"] == lease["spec"])
            .map(|(_, since)| since);
        self.observed = Some((lease.clone(), since.unwrap_or_else(Instant::now)));
        ensure!(self.is_ours() || !self.is_valid(), "another candidate holds it");
        self.write(Some(lease)).await
    }

    /// Replaces the Lease if it is still at the version that was read, or else creates it.
    async fn write(&mut self, existing: Option<Value>) -> Result<()> {
        let (method, path) = if existing.is_some() {
            (Method::PUT, format!("{}/{}", self.collection, self.name))
        } else {
            (Method::POST, self.collection.clone())
        };
        let mut lease = existing.unwrap_or_else(|| json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self.name}}));
        lease["spec"] = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.keys.duration.0.as_secs(),
            "renewTime": format!("{:.6}", jiff::Timestamp::now()),
        });
        let verb = if method == Method::PUT { "update" } else { "create" };
        let written = self.call(verb, &Call::new(method, path, lease.to_string())).await?.json()?;
        self.observed = Some((written, Instant::now()));
        Ok(())
    }

    async fn call(&self, verb: &str, call: &Call) -> Result<Reply> {
        let mut noted = Noted::begin(&self.recorder, &self.load, verb);
        let exchange =
            async { self.client.send_telling(call, |node| noted.connected(node)).await?.finish().await };
        let overdue = async {
            sleep(OVERDUE).await;
            self.pace.hurry();
            std::future::pending().await
        };
        let answer = tokio::select! {
            answer = timeout(self.limit(), exchange) => answer?,
            never = overdue => never,
        };
        noted.answered(&answer);
        if answer.is_err() {
            self.pace.hurry();
        }
        answer
    }

    /// So that one hung request does not use up the whole deadline.
    fn limit(&self) -> Duration {
        (self.keys.renew_deadline.0 / 2).max(Duration::from_secs(1))
    }

    fn is_ours(&self) -> bool {
        self.observed.as_ref().is_some_and(|(lease, _)| lease["spec"]["holderIdentity"] == self.identity)
    }

    fn is_valid(&self) -> bool {
        self.observed
            .as_ref()
            .is_some_and(|(_, since)| since.elapsed().as_secs() < self.keys.duration.0.as_secs())
    }
}
