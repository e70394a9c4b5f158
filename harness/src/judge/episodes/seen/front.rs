//! What the load balancers showed: their view of the backends, their queues, their workers and their shared address.

use std::{collections::BTreeSet, ops::Range};

use super::track::{Spell, States, Track, padded};
use crate::{
    history::{BalancerRole, Event, Micros},
    scenario::Node,
};

/// A change is seen up to so long after it.
const LOOK: Micros = Micros::from_millis(400);

/// The time for which a server was marked down: its name, its apiserver, and the load balancer's reason.
pub type Marking = Spell<((String, Option<Node>), String)>;

#[derive(Default)]
pub struct Front {
    markings: States<(String, Option<Node>), String>,
    pub without_backend: States<(), ()>,
    /// Each look that found connections waiting for a backend, and each that found some which it had not accepted.
    pub queued: Track<u32>,
    pub unaccepted: Track<u32>,
    pub holders: States<(), Vec<Node>>,
    pub worker_exits: Track<()>,
    last_look: Micros,
    workers: BTreeSet<(Option<Node>, u32)>,
}

impl Front {
    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Backend { t, server, up, reason, node, .. } => {
                // The first format has only the server's name, which in the presets is its node's.
                let node =
                    node.or(server.parse().ok().filter(|node: &Node| node.is_like(Node::control_plane(1))));
                self.markings.set((server.clone(), node), *t, (!up).then(|| reason.clone()));
            }
            Event::Balancer { t, processes, backends_up, drained, queued } => {
                let since = std::mem::replace(&mut self.last_look, *t).max(*t - LOOK);
                if let Some(up) = backends_up {
                    self.without_backend.set((), *t, (up == drained).then_some(()));
                }
                if *queued > 0 {
                    self.queued.add(since..*t, *queued);
                }
                let workers = processes.iter().filter(|process| process.role != BalancerRole::Master);
                let workers: BTreeSet<_> = workers.map(|worker| (worker.node, worker.pid)).collect();
                if !self.workers.is_subset(&workers) {
                    self.worker_exits.add(since..*t, ());
                }
                self.workers = workers;
            }
            Event::Connections(look) if look.unaccepted > 0 => {
                self.unaccepted.add(look.since..look.t, look.unaccepted)
            }
            Event::Vip { t, holders, .. } => self.holders.set((), *t, Some(holders.clone())),
            _ => {}
        }
    }

    pub fn finish(&mut self, end: Micros) {
        self.markings.finish(end);
        self.without_backend.finish(end);
        self.holders.finish(end);
    }

    /// Those of apiservers, the earliest first.
    pub fn markings(
        &self,
        span: &Range<Micros>,
    ) -> impl DoubleEndedIterator<Item = (Node, &Marking)> + use<'_> {
        self.markings
            .past
            .touching(&padded(span, LOOK))
            .filter_map(|marking| Some((marking.what.0.1?, marking)))
    }

    /// Whether it had marked a node down well before a time, and not up again. While it has no server up, a node that
    /// it has not marked is none of its servers.
    pub fn avoids(&self, node: Node, time: Micros) -> bool {
        let marking = self.markings(&(time..time)).find(|(marked, _)| *marked == node);
        marking.map_or_else(
            || self.without_backend.past.touching(&(time..time)).next().is_some(),
            |(_, marking)| marking.span.start + LOOK < time,
        )
    }
}
