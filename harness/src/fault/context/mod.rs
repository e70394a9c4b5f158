//! How a fault tells the history what it did.
//!
//! A fault calls `begin`, acts, and calls `injected`. One that lasts then awaits `healing`, undoes what it did,
//! and calls `healed`; `hold` does so on time, however long the proof takes. It returns an error only before `begin`.

mod steps;

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use futures_util::future::OptionFuture;
use tokio::{
    sync::{Mutex, OwnedMutexGuard, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{FaultHandle, Injection};
use crate::{
    cluster::{Cluster, eventually},
    history::{Event, Micros, Proof, Step},
    lab::network::Network,
    scenario::{Node, Plan},
};

/// By so much a healing may be put off, so that a short fault holds for its length and is seen to.
const SLACK: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub text: String,
    /// Whether it waits for its `when`.
    pub is_armed: bool,
    /// Whether it acts, has acted or has failed to.
    pub is_in_force: bool,
    pub injected: Option<Proof>,
    /// When it stopped acting: its healing began or, for a fault that happens once, it was done.
    pub lifted: Option<Micros>,
    pub healed: Option<Proof>,
}

/// What all of a run's faults have in common.
#[derive(Default)]
pub(super) struct Shared {
    last_id: Cell<u32>,
    pub time_is_up: watch::Sender<bool>,
}

pub struct FaultContext {
    pub id: u32,
    pub cluster: Rc<Cluster>,
    pub network: Rc<Network>,
    pub plan: Rc<Plan>,
    pub(super) shared: Rc<Shared>,
    kind: &'static str,
    lasts: bool,
    at: Option<Micros>,
    length: Option<Duration>,
    /// Whether it is whole even if it is over sooner.
    ends_by_itself: bool,
    /// When it heals by itself, once it has begun.
    deadline: Cell<Option<Instant>>,
    /// The request that has set it off, in words.
    trigger: OnceCell<String>,
    /// The fault of which it is a step.
    parent: Option<u32>,
    /// From when it was in force, and until when if something else ended it.
    since: Cell<Micros>,
    lapsed: Cell<Option<Micros>>,
    pub(super) seed: u64,
    pub(super) leader: OnceCell<Node>,
    pub(super) turn: Cell<Option<OwnedMutexGuard<()>>>,
    heal: watch::Receiver<bool>,
    report: watch::Sender<Progress>,
}

impl FaultContext {
    /// No fault's own: the others are made from it.
    pub(super) fn root(cluster: Rc<Cluster>, network: Rc<Network>) -> Self {
        let plan = Rc::new(cluster.run.plan.clone());
        Self::blank(0, cluster, network, plan, Rc::default())
    }

    fn blank(
        id: u32,
        cluster: Rc<Cluster>,
        network: Rc<Network>,
        plan: Rc<Plan>,
        shared: Rc<Shared>,
    ) -> Self {
        Self {
            id,
            cluster,
            network,
            plan,
            shared,
            kind: "environment",
            lasts: false,
            at: None,
            length: None,
            ends_by_itself: false,
            deadline: Cell::default(),
            trigger: OnceCell::new(),
            parent: None,
            since: Cell::default(),
            lapsed: Cell::default(),
            seed: 0,
            leader: OnceCell::new(),
            turn: Cell::default(),
            heal: watch::channel(false).1,
            report: watch::Sender::default(),
        }
    }

    pub(super) fn next_id(&self) -> u32 {
        self.shared.last_id.update(|id| id + 1);
        self.shared.last_id.get()
    }

    /// For a part of the environment, which is never healed.
    pub(super) fn standing(&self, id: u32) -> Self {
        Self::blank(id, self.cluster.clone(), self.network.clone(), self.plan.clone(), self.shared.clone())
    }

    pub(super) fn planned(
        &self,
        id: u32,
        injection: &Injection,
        heal: watch::Receiver<bool>,
        report: watch::Sender<Progress>,
    ) -> Self {
        Self {
            plan: injection.plan.clone(),
            kind: injection.kind.name(),
            lasts: injection.kind.lasts(),
            at: injection.at,
            length: injection.length,
            ends_by_itself: injection.kind.ends_by_itself(),
            seed: injection.seed,
            heal,
            report,
            ..self.standing(id)
        }
    }

    pub(super) fn handle(&self) -> FaultHandle {
        FaultHandle { id: self.id, progress: self.report.subscribe() }
    }

    /// Faults begin in the order in which they were sent, each once the rules before it are in place.
    pub(super) async fn await_turn(&self, order: Arc<Mutex<()>>) {
        self.turn.set(Some(order.lock_owned().await));
        self.network.settled().await;
    }

    fn now(&self) -> Micros {
        self.cluster.run.recorder.now()
    }

    fn record(&self, event: Event) {
        self.cluster.run.recorder.record(event);
    }

    pub fn begin(&self, text: String, nodes: &[Node]) {
        self.announce(text, nodes, self.lasts);
    }

    /// It waits for a request. Until it begins, it is known by this text.
    pub(super) fn armed(&self, text: Option<String>) {
        self.report.send_modify(|progress| {
            progress.is_armed = true;
            progress.text = text.map_or(progress.text.clone(), |text| format!("{}, {text}", self.kind));
        });
    }

    pub(super) fn set_off(&self, by: String) {
        self.trigger.get_or_init(|| by);
    }

    pub(super) async fn time_is_up(&self) {
        let _ = self.shared.time_is_up.subscribe().wait_for(|is_up| *is_up).await;
    }

    /// Lets what waits for it go on, though it is not confirmed yet.
    pub(super) fn acts(&self) {
        self.report.send_modify(|progress| progress.is_in_force = true);
    }

    /// In place of `begin`.
    pub(super) fn give_up(&self, error: anyhow::Error) {
        let awaited = Some(self.report.borrow().text.clone())
            .filter(|text| !text.is_empty() && self.trigger.get().is_none());
        self.announce(awaited.unwrap_or(format!("{} did not start", self.kind)), &[], false);
        self.injected(Err(error));
    }

    fn announce(&self, text: String, nodes: &[Node], lasts: bool) {
        self.turn.take();
        self.in_force();
        self.deadline.set(self.length.filter(|_| self.at.is_none()).map(|length| Instant::now() + length));
        self.cluster.tracer.begin_burst();
        let text = self.trigger.get().map(|by| format!("{text}, {by}")).unwrap_or(text);
        let length = self.length.filter(|_| !self.ends_by_itself).map(Micros::from);
        self.report.send_modify(|progress| progress.text.clone_from(&text));
        self.record(Event::Fault {
            t: self.now(),
            id: self.id,
            kind: self.kind.to_owned(),
            text,
            nodes: nodes.to_vec(),
            at: self.at,
            lasts,
            step: self.parent.map(|of| Step { of, length }),
            length: length.filter(|_| self.at.is_none() && self.parent.is_none()),
        });
    }

    /// For a fault that takes time to put in place: it is in force only from now.
    pub fn in_force(&self) {
        self.since.set(self.now());
    }

    /// Something other than its healing has ended it.
    pub fn lapse(&self) {
        self.lapsed.set(self.lapsed.get().or(Some(self.now())));
    }

    pub fn injected(&self, proof: Result<Proof>) {
        let proof = or_unconfirmed(proof);
        self.record(Event::Injected { t: self.now(), id: self.id, proof: proof.clone() });
        self.report.send_modify(|progress| {
            progress.is_in_force = true;
            progress.injected = Some(proof);
            progress.lifted = progress.lifted.or((!self.lasts).then(|| self.now()));
        });
    }

    /// Unless `injected` has been called.
    pub(super) fn confirm_at_last(&self, proof: Result<Proof>) {
        if self.report.borrow().injected.is_none() {
            self.injected(proof);
        }
    }

    /// Waits until its time is over, or it is told to heal or, if it happens once, to stop.
    pub async fn called_off(&self) {
        let mut heal = self.heal.clone();
        tokio::select! {
            _ = heal.wait_for(|due| *due) => {}
            Some(()) = OptionFuture::from(self.deadline.get().map(sleep_until)) => {}
        }
    }

    fn held(&self) -> Micros {
        self.lapsed.get().unwrap_or(self.now()) - self.since.get()
    }

    /// Waits until it is time to heal.
    pub async fn healing(&self) {
        self.called_off().await;
        let is_done = async || {
            let is_short = self.length.is_some_and(|length| self.held() < length.mul_f64(0.9).into());
            ensure!(!is_short && self.report.borrow().injected.is_some());
            Ok(())
        };
        let _ = eventually(SLACK, is_done).await;
        self.lift();
    }

    /// In place of `healing`, for a fault that knows by itself when it is over.
    pub(super) fn lift(&self) {
        self.record(Event::Healing { t: self.now(), id: self.id, held: Some(self.held()) });
        self.report.send_modify(|progress| progress.lifted = Some(self.now()));
    }

    pub fn is_lifted(&self) -> bool {
        self.report.borrow().lifted.is_some()
    }

    /// Awaits the proof of a fault, and lifts it on time meanwhile. The proof may come up to `grace` later.
    pub async fn hold<T>(
        &self,
        proof: impl Future<Output = Result<Proof>>,
        grace: Duration,
        lift: impl Future<Output = T>,
    ) -> T {
        let too_late = async {
            let _ = self.report.subscribe().wait_for(|progress| progress.lifted.is_some()).await;
            sleep(grace).await;
            Err(anyhow!("it was healed before its effect could be seen"))
        };
        let prove = async {
            self.injected(tokio::select! {
                biased;
                proof = proof => proof,
                error = too_late => error,
            });
        };
        let heal = async {
            self.healing().await;
            lift.await
        };
        tokio::join!(biased; prove, heal).1
    }

    pub fn healed(&self, proof: Result<Proof>) {
        let proof = or_unconfirmed(proof);
        self.record(Event::Healed { t: self.now(), id: self.id, proof: proof.clone() });
        self.report.send_modify(|progress| progress.healed = Some(proof));
    }
}

fn or_unconfirmed(proof: Result<Proof>) -> Proof {
    proof.unwrap_or_else(|error| Proof::new(false, format!("{error:#}")))
}

/// "cp1, cp2".
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
