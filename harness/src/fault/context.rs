//! What a fault acts on, and how it tells the history what it did.
//!
//! A fault calls `begin`, acts, and calls `injected`. One that lasts then awaits `healing`, undoes what it did,
//! and calls `healed`; `hold` does so on time, however long the proof takes. It returns an error only before `begin`.

use std::{
    cell::{Cell, OnceCell},
    pin::pin,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::{
    sync::{Mutex, OwnedMutexGuard, watch},
    time::{sleep, timeout},
};

use super::Injection;
use crate::{
    cluster::{Cluster, Component, eventually},
    history::{Event, Micros, Proof},
    lab::network::Network,
    scenario::{Group, Node, Plan, ProcessSelector, Selector, derive_seed},
};

/// Long enough for an election that is under way.
const LEADER_LIMIT: Duration = Duration::from_secs(5);
/// The longest that a fault's search for the leader keeps the next fault waiting.
const TURN_LIMIT: Duration = Duration::from_millis(100);
/// By so much a healing may be put off, so that a short fault holds for its length and is seen to.
const SLACK: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub text: String,
    pub injected: Option<Proof>,
    /// When it stopped acting: its healing began or, for a fault that happens once, it was done.
    pub lifted: Option<Micros>,
    pub healed: Option<Proof>,
}

pub struct FaultContext {
    pub id: u32,
    pub cluster: Rc<Cluster>,
    pub network: Rc<Network>,
    pub plan: Rc<Plan>,
    kind: &'static str,
    lasts: bool,
    at: Option<Micros>,
    length: Option<Duration>,
    /// From when it was in force, and until when if something else ended it.
    since: Cell<Micros>,
    lapsed: Cell<Option<Micros>>,
    seed: u64,
    leader: OnceCell<Node>,
    turn: Cell<Option<OwnedMutexGuard<()>>>,
    heal: watch::Receiver<bool>,
    report: watch::Sender<Progress>,
}

impl FaultContext {
    pub(super) fn new(
        id: u32,
        injection: &Injection,
        cluster: Rc<Cluster>,
        network: Rc<Network>,
        heal: watch::Receiver<bool>,
        report: watch::Sender<Progress>,
    ) -> Self {
        Self {
            plan: injection.plan.clone(),
            kind: injection.kind.name(),
            lasts: injection.kind.lasts(),
            at: injection.at,
            length: injection.length,
            seed: injection.seed,
            heal,
            report,
            ..Self::standing(id, cluster, network)
        }
    }

    /// For a part of the environment, which is never healed.
    pub(super) fn standing(id: u32, cluster: Rc<Cluster>, network: Rc<Network>) -> Self {
        Self {
            id,
            plan: Rc::new(cluster.run.plan.clone()),
            cluster,
            network,
            kind: "environment",
            lasts: false,
            at: None,
            length: None,
            since: Cell::default(),
            lapsed: Cell::default(),
            seed: 0,
            leader: OnceCell::new(),
            turn: Cell::default(),
            heal: watch::channel(false).1,
            report: watch::Sender::default(),
        }
    }

    /// Faults begin in the order in which they were sent, each once the rules before it are in place.
    pub(super) async fn await_turn(&self, order: Arc<Mutex<()>>) {
        self.turn.set(Some(order.lock_owned().await));
        self.network.settled().await;
    }

    /// Who led when the fault first asked.
    pub async fn leader(&self) -> Result<Node> {
        if let Some(leader) = self.leader.get() {
            return Ok(*leader);
        }
        let (leader, _) = self.search(async || self.cluster.leader().await).await?;
        Ok(*self.leader.get_or_init(|| leader))
    }

    async fn search<T>(&self, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut search = pin!(eventually(LEADER_LIMIT, attempt));
        match timeout(TURN_LIMIT, &mut search).await {
            Ok(found) => found,
            Err(_) => {
                self.turn.take();
                search.await
            }
        }
    }

    /// The nodes that the selectors mean, where `any` is one of a group. Within one fault a role always means the
    /// same nodes.
    pub async fn resolve(&self, selectors: &[Selector], any: Group) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for &selector in selectors {
            let mut candidates = self.plan.topology.candidates(selector, any);
            if selector.needs_leader() {
                let leader = self.leader().await?;
                candidates.retain(|node| (*node == leader) == (selector == Selector::Leader));
            }
            if let Selector::Holder(program) = selector {
                let replicas = self.cluster.components_on(&candidates, ProcessSelector::All);
                let holder = async || {
                    let holder = replicas.iter().find(|replica| replica.holds_lease());
                    Ok(holder
                        .with_context(|| format!("no replica of `{program}` holds its lease"))?
                        .supervisor()
                        .node)
                };
                candidates = vec![self.search(holder).await?];
            }
            if selector == Selector::VipHolder {
                let holder = async || {
                    self.cluster.run.vip_holders().await.pop().context("no replica has the shared address")
                };
                candidates = vec![self.search(holder).await?];
            }
            if matches!(selector, Selector::Follower | Selector::Any) {
                let is_gone = |component: &&dyn Component| component.supervisor().is_gone.get();
                candidates.retain(|&node| {
                    !self.cluster.components_on(&[node], ProcessSelector::All).iter().any(is_gone)
                });
                let mut random = fastrand::Rng::with_seed(derive_seed(self.seed, &selector.to_string()));
                candidates = vec![random.choice(candidates).context("there is no follower")?];
            }
            nodes.extend(candidates);
        }
        nodes.sort();
        nodes.dedup();
        Ok(nodes)
    }

    /// Those nodes, and the components on them that `process` means. Where a proxy shares its node with a program,
    /// `lb` means only the proxy, and the program's name only the program.
    pub async fn components(
        &self,
        selectors: &[Selector],
        which: ProcessSelector,
    ) -> Result<(Vec<Node>, Vec<&dyn Component>)> {
        let nodes = self.resolve(selectors, which.group()).await?;
        let mut components = self.cluster.components_on(&nodes, which);
        if which == ProcessSelector::All && self.plan.topology.has_proxy_on_client() {
            let (proxies, others): (Vec<_>, Vec<_>) =
                selectors.iter().partition(|one| **one == Selector::Node(Node::LB));
            let others = self.resolve(&others, which.group()).await?;
            components.retain(|component| match component.supervisor() {
                proxy if proxy.program.is_balancer() => !proxies.is_empty() || proxy.node == Node::CLIENT,
                other => others.contains(&other.node),
            });
        }
        Ok((nodes, components))
    }

    fn now(&self) -> Micros {
        self.cluster.run.recorder.now()
    }

    fn record(&self, event: Event) {
        self.cluster.run.recorder.record(event);
    }

    pub fn begin(&self, text: String, nodes: &[Node]) {
        self.turn.take();
        self.in_force();
        self.report.send_modify(|progress| progress.text.clone_from(&text));
        let id = self.id;
        let kind = self.kind.to_owned();
        let at = self.at;
        let lasts = self.lasts && !nodes.is_empty();
        self.record(Event::Fault { t: self.now(), id, kind, text, nodes: nodes.to_vec(), at, lasts });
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
            progress.injected = Some(proof);
            progress.lifted = progress.lifted.or((!self.lasts).then(|| self.now()));
        });
    }

    /// Waits until it is time to heal.
    pub async fn healing(&self) {
        let _ = self.heal.clone().wait_for(|due| *due).await;
        let held = || self.lapsed.get().unwrap_or(self.now()) - self.since.get();
        let is_done = async || {
            let is_short = self.length.is_some_and(|length| held() < length.mul_f64(0.9).into());
            ensure!(!is_short && self.report.borrow().injected.is_some());
            Ok(())
        };
        let _ = eventually(SLACK, is_done).await;
        self.record(Event::Healing { t: self.now(), id: self.id, held: Some(held()) });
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
