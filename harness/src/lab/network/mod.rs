//! The links between nodes: makes each node agree with the rules that the active faults give, and measures
//! what really happens to packets.

mod broadcast;
mod delay_line;
mod dismantle;
mod effect;
mod fate;
mod netem;
mod probe;
mod rules;
mod steering;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    net::IpAddr,
};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use self::{
    delay_line::DelayLine,
    netem::NetemShaper,
    probe::Probes,
    steering::{End, Lane},
};
pub use self::{
    dismantle::{dismantle, has_filters},
    effect::{Effect, Noise, normal_quantile},
    probe::{Measurement, PROBES},
    rules::{Bundle, Impairment, Route, Rules},
    steering::prepare,
};
use super::{Host, shared_address};
use crate::scenario::Node;

/// Packets that one lane may hold. netem's usual 1000 would turn a long delay into loss.
const QUEUE_LIMIT: usize = 100_000;
const MAX_ROUNDS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum ShaperChoice {
    /// netem where the kernel has it, and otherwise userspace
    #[default]
    Auto,
    /// The kernel's netem qdisc
    Netem,
    /// A delay line in the harness
    Userspace,
}

/// Applies an effect to the packets in a lane.
#[async_trait(?Send)]
trait Shaper {
    fn name(&self) -> &'static str;

    /// The end of a lane at which shaped packets arrive.
    fn exit(&self) -> End;

    /// Sets or changes the effect, and keeps the packets that the lane holds.
    async fn set(&self, lane: &Lane, effect: &Effect) -> Result<()>;

    async fn read_back(&self, lane: &Lane, effect: &Effect) -> Result<Reading>;
}

/// A rule as its shaper reports it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// Whether it is in force, with the effect that was asked for.
    pub agrees: bool,
    pub packets: u64,
}

pub struct Network {
    hosts: BTreeMap<Node, Host>,
    shaper: Box<dyn Shaper>,
    state: Mutex<State>,
    /// An address that moves, and the nodes that may have it.
    shared: Option<(IpAddr, Vec<Node>)>,
}

#[derive(Default)]
struct State {
    active: BTreeMap<u32, Impairment>,
    /// What the kernel has, which after an error may lag behind `active`.
    applied: Rules,
    lanes: BTreeMap<Bundle, Lane>,
}

impl Network {
    pub async fn new(hosts: BTreeMap<Node, Host>, choice: ShaperChoice, seed: u64) -> Result<Self> {
        let shaper: Box<dyn Shaper> =
            if choice != ShaperChoice::Userspace && NetemShaper::is_available().await? {
                Box::new(NetemShaper)
            } else if choice == ShaperChoice::Netem {
                bail!("this kernel has no netem\nrun `sudo modprobe sch_netem`, or use `--shaper userspace`");
            } else {
                Box::new(DelayLine::start(seed)?)
            };
        Ok(Self { hosts, shaper, state: Mutex::default(), shared: None })
    }

    /// Lets an address move between these nodes, with all that they say of it subject to the rules.
    pub async fn share(&mut self, address: IpAddr, nodes: Vec<Node>) -> Result<()> {
        for node in &nodes {
            let others = self.hosts.iter().filter(|(other, _)| *other != node).map(|(_, host)| host.mac);
            shared_address::prepare(&self.hosts[node]).await?;
            broadcast::copy_to_each(&self.hosts[node], others.collect()).await?;
        }
        self.shared = Some((address, nodes));
        Ok(())
    }

    fn shares(&self, node: Node) -> bool {
        self.shared.as_ref().is_some_and(|(_, nodes)| nodes.contains(&node))
    }

    /// Where each route's probes go: to the shared address if that is where the sender reaches it now.
    async fn destinations(&self, routes: &[Route]) -> Vec<IpAddr> {
        let mut destinations = Vec::new();
        for route in routes {
            let to = &self.hosts[&route.to];
            let mut destination = to.address;
            if let Some((address, _)) = self.shared.as_ref().filter(|_| self.shares(route.to))
                && self.hosts[&route.from].sends_to(*address, to).await
                && to.has(*address).await
            {
                destination = *address;
            }
            destinations.push(destination);
        }
        destinations
    }

    pub fn shaper(&self) -> &'static str {
        self.shaper.name()
    }

    /// Waits for the changes that are under way.
    pub async fn settled(&self) {
        drop(self.state.lock().await);
    }

    pub async fn impair(&self, id: u32, impairment: Impairment) -> Result<()> {
        let mut state = self.state.lock().await;
        state.active.insert(id, impairment);
        self.reconcile(&mut state).await
    }

    pub async fn heal(&self, id: u32) -> Result<()> {
        let mut state = self.state.lock().await;
        state.active.remove(&id);
        self.reconcile(&mut state).await
    }

    /// The environment too.
    pub async fn heal_all(&self) -> Result<()> {
        let mut state = self.state.lock().await;
        state.active.clear();
        self.reconcile(&mut state).await
    }

    /// Adds before it removes, so that no packet slips between two rules.
    async fn reconcile(&self, state: &mut State) -> Result<()> {
        let wanted = Rules::of(&state.active);
        for (bundle, effect) in &wanted.0 {
            if state.applied.0.get(bundle) != Some(effect) {
                let applied = self.apply(state, bundle, effect).await;
                applied.with_context(|| format!("cannot shape packets from {}", bundle.from))?;
                state.applied.0.insert(bundle.clone(), effect.clone());
            }
        }
        let stale: Vec<Bundle> =
            state.applied.0.keys().filter(|bundle| !wanted.0.contains_key(bundle)).cloned().collect();
        for bundle in stale {
            state.lanes[&bundle]
                .release()
                .await
                .with_context(|| format!("cannot remove a rule on {}", bundle.from))?;
            state.applied.0.remove(&bundle);
        }
        Ok(())
    }

    async fn apply(&self, state: &mut State, bundle: &Bundle, effect: &Effect) -> Result<()> {
        let number = state.lanes.len() as u16;
        let lane = match state.lanes.entry(bundle.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let host = &self.hosts[&bundle.from];
                let destinations = bundle.to.iter().map(|node| self.hosts[node].mac).collect();
                entry.insert(Lane::build(host, number, destinations, bundle, self.shaper.exit()).await?)
            }
        };
        self.shaper.set(lane, effect).await?;
        if !state.applied.0.contains_key(bundle) {
            lane.steer(self.shares(bundle.from)).await?;
        }
        Ok(())
    }

    /// Probes the routes. One wait for a core can make a whole round of probes late, and nothing can make one
    /// early, so routes that were only late get further rounds, while `may_repeat`.
    pub async fn measure(&self, routes: &[Route], may_repeat: impl Fn() -> bool) -> Result<Vec<Measurement>> {
        let mut measurements = self.probe(routes).await?;
        for _ in 1..MAX_ROUNDS {
            // The shared address may have moved from under its probes.
            let is_moved = |measured: &Measurement| measured.is_to_shared && !measured.is_as_expected();
            let late: Vec<&mut Measurement> = measurements
                .iter_mut()
                .filter(|measured| measured.was_late() || is_moved(measured))
                .collect();
            if late.is_empty() || !may_repeat() {
                break;
            }
            let again = self.probe(&late.iter().map(|measured| measured.route).collect::<Vec<_>>()).await?;
            late.into_iter().zip(again).for_each(|(measured, again)| *measured = again);
        }
        Ok(measurements)
    }

    /// No rule changes until the probes have met theirs.
    async fn probe(&self, routes: &[Route]) -> Result<Vec<Measurement>> {
        let state = self.state.lock().await;
        let rules = Rules::of(&state.active);
        let effect =
            |&route: &Route| rules.matching(route).map(|(_, effect)| effect.clone()).unwrap_or_default();
        let expected: Vec<Effect> = routes.iter().map(effect).collect();
        let bundles: Vec<Option<&Bundle>> =
            routes.iter().map(|&route| Some(rules.matching(route)?.0)).collect();
        let before = self.read_back(&state, &rules, &bundles).await?;
        let after = async {
            let readings = self.read_back(&state, &rules, &bundles).await;
            drop(state);
            readings
        };
        let destinations = self.destinations(routes).await;
        let probes = Probes::open(&self.hosts, routes, &destinations)
            .await
            .context("cannot open the probes' sockets")?;
        let (delays, after) = probes.exchange(&expected, after).await.context("cannot send probes")?;
        let after = after?;
        // A lane counts the probes of all its routes, and each is given its share.
        let counted = bundles.iter().map(|&bundle| {
            let sharing = bundles.iter().filter(|other| **other == bundle).count() as u64;
            let packets = after[bundle?].packets.saturating_sub(before[bundle?].packets);
            Some(Reading { packets: packets / sharing, ..after[bundle?] })
        });
        let parts = routes.iter().zip(expected).zip(delays).zip(counted).zip(destinations);
        Ok(parts
            .map(|((((&route, expected), delays), rule), destination)| {
                let is_to_shared = destination != self.hosts[&route.to].address;
                Measurement { route, expected, delays, rule, is_to_shared }
            })
            .collect())
    }

    /// How many packets have ever gone through a lane that these routes have had.
    pub async fn packets(&self, routes: &[Route]) -> Result<u64> {
        let state = self.state.lock().await;
        let mut packets = 0;
        for (_, lane) in
            state.lanes.iter().filter(|(bundle, _)| routes.iter().any(|&route| bundle.has(route)))
        {
            packets += self.shaper.read_back(lane, &Effect::default()).await?.packets;
        }
        Ok(packets)
    }

    /// The rule of each of these bundles, as the kernel and the shaper have it.
    async fn read_back<'a>(
        &self,
        state: &State,
        rules: &'a Rules,
        bundles: &[Option<&Bundle>],
    ) -> Result<BTreeMap<&'a Bundle, Reading>> {
        let mut readings = BTreeMap::new();
        for (bundle, effect) in rules.0.iter().filter(|(bundle, _)| bundles.contains(&Some(bundle))) {
            let mut reading = Reading::default();
            if let Some(lane) = state.lanes.get(bundle) {
                reading = self.shaper.read_back(lane, effect).await?;
                reading.agrees &= lane.is_steered().await?;
            }
            readings.insert(bundle, reading);
        }
        Ok(readings)
    }
}
