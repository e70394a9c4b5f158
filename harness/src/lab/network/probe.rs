//! One-way probes: datagrams that meet the same rules as the traffic, timed on the one clock that all nodes share.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io,
    net::{IpAddr, SocketAddr},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::net::UdpSocket;

use super::{Effect, Reading, Route};
use crate::{lab::Host, scenario::Node};

pub const PROBES: usize = 9;
const SPACING: Duration = Duration::from_millis(1);
/// How long after its expected arrival a probe counts as lost.
const GRACE: Duration = Duration::from_millis(100);
/// The same for one that must arrive, which a starved host can hold up.
const LONG_GRACE: Duration = Duration::from_secs(1);

/// What the probes on one route showed, beside what all active faults should do there.
#[derive(Clone, Debug)]
pub struct Measurement {
    pub route: Route,
    pub expected: Effect,
    /// Of the probes that arrived, shortest first.
    pub delays: Vec<Duration>,
    /// The rule as read back, with the packets that it counted while the probes went out.
    pub rule: Option<Reading>,
    /// Whether they went to the address that moves, and not to the node's own.
    pub is_to_shared: bool,
}

impl Measurement {
    pub fn median(&self) -> Option<Duration> {
        self.delays.get(self.delays.len() / 2).copied()
    }

    /// Whether even the quickest probe took clearly longer than a plain delay should.
    pub(super) fn was_late(&self) -> bool {
        let delay = self.expected.delay;
        let latest = delay + (delay / 10).max(Duration::from_millis(3));
        self.expected.is_plain_delay() && self.delays.first().is_some_and(|quickest| *quickest > latest)
    }

    /// Whether the route behaves as it should.
    ///
    /// A busy host only ever makes a probe later, so the quickest one judges a plain delay. An effect that is
    /// random shows little in a few probes; there the rule must read back right, and must have counted them.
    pub fn is_as_expected(&self) -> bool {
        let rule_holds = self.rule.is_none_or(|rule| rule.agrees && rule.packets >= PROBES as u64);
        rule_holds
            && if self.expected.drops_all() {
                self.delays.is_empty()
            } else if self.expected.is_plain_delay() {
                self.delays.len() == PROBES && self.delays[0] >= self.expected.delay && !self.was_late()
            } else {
                true
            }
    }
}

/// The sockets for probing some routes. A route's port is the probes' source port, and its size is one byte less than theirs.
pub struct Probes {
    origin: Instant,
    senders: BTreeMap<(Node, Option<u16>), UdpSocket>,
    receivers: Vec<(Route, UdpSocket)>,
}

impl Probes {
    pub async fn open(
        hosts: &BTreeMap<Node, Host>,
        routes: &[Route],
        destinations: &[IpAddr],
    ) -> io::Result<Self> {
        let mut senders = BTreeMap::new();
        let mut receivers = Vec::new();
        for (&route, &destination) in routes.iter().zip(destinations) {
            if let Entry::Vacant(entry) = senders.entry((route.from, route.port)) {
                let from = &hosts[&route.from];
                entry.insert(
                    from.namespace.bind_udp(SocketAddr::new(from.address, route.port.unwrap_or(0))).await?,
                );
            }
            receivers
                .push((route, hosts[&route.to].namespace.bind_udp(SocketAddr::new(destination, 0)).await?));
        }
        Ok(Self { origin: Instant::now(), senders, receivers })
    }

    /// Sends the probes, runs `sent`, and meanwhile collects each route's delays.
    pub async fn exchange<T>(
        self,
        expected: &[Effect],
        sent: impl Future<Output = T>,
    ) -> io::Result<(Vec<Vec<Duration>>, T)> {
        let Self { origin, senders, receivers } = self;
        let (finished, is_finished) = tokio::sync::watch::channel(false);
        let send = async {
            for _ in 0..PROBES {
                for (route, receiver) in &receivers {
                    let sender = &senders[&(route.from, route.port)];
                    sender.writable().await?;
                    let to = receiver.local_addr()?;
                    let headers = if to.is_ipv4() { 28 } else { 48 };
                    let mut probe = origin.elapsed().as_nanos().to_le_bytes().to_vec();
                    probe.resize(
                        route.larger_than.map_or(probe.len(), |size| usize::from(size) + 1 - headers),
                        0,
                    );
                    sender.send_to(&probe, to).await?;
                    tokio::task::yield_now().await;
                }
                tokio::time::sleep(SPACING).await;
            }
            // Frees their ports for the next probes.
            drop(senders);
            finished.send_replace(true);
            io::Result::Ok(sent.await)
        };
        let receive = receivers.iter().zip(expected).map(async |((_, socket), effect)| {
            let limit = match effect {
                _ if effect.drops_all() => GRACE,
                _ if effect.is_plain_delay() => effect.delay + LONG_GRACE,
                _ => effect.delay + GRACE,
            };
            let give_up = async {
                let _ = is_finished.clone().wait_for(|finished| *finished).await;
                tokio::time::sleep(limit).await;
            };
            let mut delays = Vec::new();
            tokio::select! {
                () = collect(socket, origin, &mut delays) => {}
                () = give_up => {}
            }
            delays.sort();
            delays
        });
        tokio::try_join!(async { Ok(join_all(receive).await) }, send)
    }
}

async fn collect(socket: &UdpSocket, origin: Instant, delays: &mut Vec<Duration>) {
    let mut stamp = [0; 16];
    while delays.len() < PROBES && socket.recv(&mut stamp).await.is_ok() {
        delays.push(origin.elapsed().saturating_sub(Duration::from_nanos(u128::from_le_bytes(stamp) as u64)));
    }
}
