//! One of the scenario's programs, with all its replicas.

use std::{cell::Cell, rc::Rc, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::future::{OptionFuture, join_all, select_all};
use tokio::{sync::Mutex, task::spawn_local, time::sleep};

use super::{
    Replica,
    lease::{self, Renewal},
    objects,
};
use crate::{
    cluster::{Cluster, Component, LIMIT, eventually, poll},
    history::Micros,
    scenario::{RestartPolicy, UserProgram},
};

/// One that has exited this often, and is still not ready, is not waited for.
const EXITS_TO_GIVE_UP: u32 = 3;
const SETTLE_LIMIT: Duration = Duration::from_secs(60);
/// For the apiservers' own caches to learn of new endpoints.
const SPREAD: Duration = Duration::from_millis(300);
const PAUSE: Duration = Duration::from_millis(50);

/// A finding about a program, which ends the run but is no failure to run.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` never became ready")]
pub struct NeverReady(String);

pub struct Program {
    pub name: String,
    pub replicas: Vec<Rc<Replica>>,
    cluster: Rc<Cluster>,
    /// None while nobody holds its lease.
    renewed: Cell<Option<Renewal>>,
    /// Held while its objects are written.
    publishing: Mutex<()>,
    /// Whether it did not settle when it was last waited for.
    is_given_up: Cell<bool>,
}

impl Program {
    pub fn new(cluster: &Rc<Cluster>, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            replicas: cluster
                .components_of::<Replica>()
                .filter(|replica| replica.surroundings.program == name)
                .collect(),
            cluster: cluster.clone(),
            renewed: Cell::default(),
            publishing: Mutex::default(),
            is_given_up: Cell::default(),
        }
    }

    pub fn keys(&self) -> &UserProgram {
        self.replicas[0].surroundings.keys()
    }

    pub fn has_started(&self) -> bool {
        self.replicas[0].supervisor().has_started()
    }

    /// Gives the replicas all that they need before they start.
    pub async fn prepare(&self) -> Result<()> {
        let cluster = &self.cluster;
        let key = format!("programs/{}", self.name);
        let account = self.replicas[0].surroundings.account();
        // A controller manager makes `default` in each namespace, and there may be none.
        if self.keys().service_account.is_none() || account.name == "default" {
            objects::ensure_account(cluster, &account).await?;
        }
        if self.keys().service_account.is_none() {
            cluster.authorise_account(&account).await?;
        }
        let token = cluster.token(&account, &format!("{key}/service_account")).await?;
        for replica in &self.replicas {
            replica.prepare(&token).await.with_context(|| format!("cannot prepare {}", replica.node()))?;
        }
        let published = self.publish().await;
        Ok(published.map_err(|error| cluster.run.plan.blame(&key, format!("{error:#}")))?)
    }

    pub async fn launch(self: &Rc<Self>) -> Result<()> {
        self.cluster.run.recorder.stage(format!("starting {}", self.name));
        for replica in &self.replicas {
            replica.clone().launch().await?;
        }
        let this = self.clone();
        spawn_local(async move {
            let follow = |lease| lease::follow(&this.cluster, lease, &this.replicas, &this.renewed);
            tokio::join!(OptionFuture::from(this.keys().lease.as_ref().map(follow)), this.keep_publishing());
        });
        Ok(())
    }

    async fn publish(&self) -> Result<()> {
        let _turn = self.publishing.lock().await;
        objects::publish(&self.cluster, &self.replicas).await
    }

    async fn keep_publishing(&self) {
        let mut states: Vec<_> = self.replicas.iter().map(|replica| replica.state.subscribe()).collect();
        loop {
            states.iter_mut().for_each(|state| state.mark_unchanged());
            if self.publish().await.is_ok() {
                let _ = select_all(states.iter_mut().map(|state| Box::pin(state.changed()))).await;
            } else {
                sleep(5 * PAUSE).await;
            }
        }
    }

    /// Until each replica is ready, and one holds the lease.
    pub async fn wait_ready(&self) -> Result<()> {
        let keys = self.keys();
        let lacks_holder = || keys.lease.as_ref().filter(|_| self.renewed.get().is_none());
        let is_ready = || {
            lacks_holder().is_none() && self.replicas.iter().all(|replica| replica.unreadiness().is_none())
        };
        let is_hopeless = |replica: &Rc<Replica>| {
            let state = replica.state.borrow();
            !state.is_ready
                && state.exits >= if keys.restart == RestartPolicy::Never { 1 } else { EXITS_TO_GIVE_UP }
        };
        let is_over =
            async || (is_ready() || self.replicas.iter().any(is_hopeless)).then_some(()).context("");
        let _ = poll(keys.ready.timeout.0, PAUSE, is_over).await;
        if !is_ready() {
            for replica in &self.replicas {
                let unheld = || lacks_holder().map(|lease| format!("nobody took the lease {lease}"));
                replica.leave(replica.unreadiness().or_else(unheld));
            }
            bail!(NeverReady(self.name.clone()));
        }
        eventually(LIMIT, async || self.publish().await).await?;
        if !keys.serves.is_empty() {
            sleep(SPREAD).await;
        }
        Ok(())
    }

    /// Until its replicas are ready again and its lease has been renewed since `lifted`, for a bounded time.
    pub async fn settle(&self, lifted: Micros) {
        let is_settled = async || {
            let is_led = self.is_over() || self.keys().lease.is_none() || self.is_led_since(lifted);
            let is_well = |replica: &Rc<Replica>| replica.unreadiness().is_none() || replica.is_over();
            (is_led && self.replicas.iter().all(is_well)).then_some(()).context("")
        };
        let limit = if self.keys().is_job() { self.keys().ready.timeout.0 } else { SETTLE_LIMIT };
        let limit = if self.is_given_up.get() { Duration::ZERO } else { limit };
        self.is_given_up.set(poll(limit, PAUSE, is_settled).await.is_err());
    }

    fn is_over(&self) -> bool {
        self.replicas.iter().all(|replica| replica.is_over())
    }

    pub fn is_led_since(&self, time: Micros) -> bool {
        self.lapse().is_none()
            && self.renewed.get().is_some_and(|renewal| renewal.expires.is_none() || renewal.t >= time)
    }

    /// Says so if nobody holds its lease now.
    pub fn lapse(&self) -> Option<String> {
        let now = self.cluster.run.recorder.now();
        let is_held = self.renewed.get().is_some_and(|renewal| renewal.expires.is_none_or(|end| now < end));
        self.keys().lease.as_ref().filter(|_| !is_held).map(|lease| format!("nobody holds the lease {lease}"))
    }

    /// Until the requests that began by then have ended, for a bounded time.
    pub async fn requests_ended(&self, since: Micros, limit: Duration) {
        let ledgers = || self.replicas.iter().filter_map(|replica| replica.ledger.as_ref());
        let _ = eventually(limit, async || {
            (!ledgers().any(|ledger| ledger.has_open_since(since))).then_some(()).context("")
        })
        .await;
    }

    pub async fn stop(&self) {
        join_all(self.replicas.iter().map(|replica| replica.stop())).await;
    }
}
