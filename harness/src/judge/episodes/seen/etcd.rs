//! What etcd's members said of themselves: who led, who knew no leader, their alarms and their syncs.

use std::ops::Range;

use super::track::{States, Track};
use crate::{
    history::{Event, Micros, Syncs},
    scenario::Node,
};

/// A new leader is seen up to so long after the old one last claimed to lead.
const LOOK: Micros = Micros::from_millis(300);

/// It spans the time in which nobody was seen to lead.
#[derive(Clone, Copy, Debug)]
pub struct Election {
    pub from: Node,
    pub to: Node,
    pub term: u64,
}

struct Leader {
    /// That of its election.
    span: Range<Micros>,
    node: Node,
    term: u64,
}

#[derive(Default)]
pub struct Etcd {
    leaders: Vec<Leader>,
    leaderless_since: Option<Micros>,
    pub leaderless: Track<()>,
    pub elections: Track<Election>,
    /// The members that answered, and knew no leader.
    pub lost: States<Node, ()>,
    /// Those that did not answer.
    pub silent: States<Node, ()>,
    pub full: States<Node, ()>,
    pub syncs: Track<Syncs>,
}

impl Etcd {
    pub fn take(&mut self, event: &Event) {
        match *event {
            Event::Leader { t, node: None, .. } => _ = self.leaderless_since.get_or_insert(t),
            Event::Leader { t, node: Some(to), term } => {
                let since = self.leaderless_since.take();
                if let Some(since) = since {
                    self.leaderless.add(since..t, ());
                }
                match self.leaders.last_mut() {
                    // A member may say that it leads a moment before it says in which term.
                    Some(last) if last.node == to && (last.term == term || t - last.span.end <= LOOK) => {
                        last.term = term
                    }
                    _ => self.leaders.push(Leader { span: since.unwrap_or(t) - LOOK..t, node: to, term }),
                }
            }
            Event::Member(ref view) => {
                self.lost.set(view.node, view.t, (view.has_leader == Some(false)).then_some(()));
                self.silent.set(view.node, view.t, view.has_leader.is_none().then_some(()));
                self.full.set(view.node, view.t, view.is_full.then_some(()));
            }
            Event::Syncs(syncs) => self.syncs.add(syncs.since - syncs.longest..syncs.t, syncs),
            _ => {}
        }
    }

    pub fn finish(&mut self, end: Micros) {
        if let Some(since) = self.leaderless_since.take() {
            self.leaderless.add(since..end, ());
        }
        for pair in self.leaders.windows(2) {
            self.elections.add(
                pair[1].span.clone(),
                Election { from: pair[0].node, to: pair[1].node, term: pair[1].term },
            );
        }
        [&mut self.lost, &mut self.silent, &mut self.full].into_iter().for_each(|states| states.finish(end));
    }

    /// While nobody leads, the last one that did.
    pub fn leader(&self, time: Micros) -> Option<Node> {
        self.leaders[..self.leaders.partition_point(|leader| leader.span.end <= time)]
            .last()
            .map(|leader| leader.node)
    }

    /// When a member that had stopped or was cut off until `time` had a leader again.
    pub fn back(&self, member: Node, time: Micros) -> Micros {
        let mut back = time;
        let soon = |time: Micros| -> Range<Micros> { time..time + LOOK };
        loop {
            let spells = self.silent.past.touching(&soon(back)).chain(self.lost.past.touching(&soon(back)));
            match spells.filter(|spell| spell.what.0 == member).map(|spell| spell.span.end).max() {
                Some(end) if end > back => back = end,
                _ => return back,
            }
        }
    }
}
