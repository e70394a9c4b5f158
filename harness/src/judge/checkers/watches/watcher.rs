//! One watch: when it was open, and which events it lost, repeated, or got out of order.
//!
//! A watch delivers versions in order. So an acknowledged write was missed if the watch has passed its version
//! without it, unless a list skipped that stretch. The event may arrive before the acknowledgement or after.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use crate::{
    history::{Micros, Outcome, Watched},
    scenario::Node,
};

#[derive(Default)]
pub struct Watcher {
    /// Stretches of versions that lists skipped: after the first, up to the second; and when.
    skipped: Vec<(u64, u64, Micros)>,
    /// The highest version seen or listed.
    reached: u64,
    /// The revision to which a restore has taken the store, since the last list.
    restored_to: Option<u64>,
    /// Seen, and not yet acknowledged; and the reverse, with when it was sent and acknowledged.
    unclaimed: BTreeSet<u64>,
    awaited: BTreeMap<u64, Range<Micros>>,
    disordered: Vec<Micros>,
    deletes: Deletes,
    caught_up: bool,
    closed: Option<Micros>,
    /// Whether it was told that no later write concerns it.
    pub is_closing: bool,
    /// Each stream, with its backend.
    streams: Vec<(Range<Micros>, Option<Node>)>,
    /// The backend that it last had.
    pub node: Option<Node>,
}

/// A delete is answered with no version, so its events can only be counted: since the last list.
#[derive(Default)]
struct Deletes {
    acknowledged: usize,
    last: Micros,
    /// Events that carried no new write of ours.
    events: usize,
}

impl Watcher {
    pub fn take(&mut self, time: Micros, node: Option<Node>, what: &Watched) {
        self.node = node.or(self.node);
        match *what {
            Watched::Listed { version } => {
                self.skipped.push((
                    self.restored_to.take().unwrap_or(self.reached).min(self.reached),
                    version,
                    time,
                ));
                self.reached = version;
                self.deletes = Deletes::default();
            }
            Watched::Opened { .. } => {
                self.end_stream(time);
                self.streams.push((time..Micros::FOREVER, node));
            }
            Watched::Saw { version, lag } => {
                self.deletes.events += usize::from(lag.is_none());
                if version <= self.reached {
                    self.disordered.push(time);
                }
                self.reached = self.reached.max(version);
                if self.awaited.remove(&version).is_none() {
                    self.unclaimed.insert(version);
                }
            }
            Watched::Closing => self.is_closing = true,
            Watched::Closed { caught_up } => {
                if self.is_closing {
                    self.end_stream(time);
                }
                self.caught_up = caught_up;
                self.closed = Some(time);
            }
            Watched::Cut { .. } => self.end_stream(time),
        }
    }

    /// The writes that are undone are promised no event any more, and their versions may come again.
    pub fn restored(&mut self, revision: u64) {
        let reached = self.reached;
        self.awaited.retain(|version, _| *version <= revision.max(reached));
        self.unclaimed.retain(|version| *version <= revision);
        self.restored_to = Some(revision);
    }

    fn end_stream(&mut self, time: Micros) {
        if let Some((span, _)) = self.streams.last_mut() {
            span.end = span.end.min(time);
        }
    }

    pub fn acknowledged(&mut self, write: Range<Micros>, version: u64) {
        if !self.unclaimed.remove(&version) {
            self.awaited.insert(version, write);
        }
    }

    pub fn deleted(&mut self, delete: Range<Micros>) {
        if self.skipped.last().is_some_and(|&(.., listed)| listed < delete.start) {
            self.deletes.acknowledged += 1;
            self.deletes.last = delete.end;
        }
    }

    /// When each missed event should have come.
    pub fn missed(&self) -> impl Iterator<Item = Micros> {
        let is_missed = |version: u64| {
            self.has_listed()
                && self.listed_at(version).is_none()
                && (self.caught_up || version < self.reached)
        };
        let lost = self.awaited.iter().filter(move |(version, _)| is_missed(**version));
        let Deletes { acknowledged, last, events } = self.deletes;
        let deletes =
            std::iter::repeat_n(last, acknowledged.saturating_sub(events)).filter(|_| self.caught_up);
        lost.map(|(_, write)| write.end).chain(self.disordered.iter().copied()).chain(deletes)
    }

    /// The lag of the writes that no event told of: until the list that did, or until the end, and unanswered.
    pub fn untold(&self, last: Micros) -> impl Iterator<Item = (Range<Micros>, Outcome)> {
        let first_list = self.skipped.first().map_or(u64::MAX, |&(_, version, _)| version);
        let promised = self.awaited.iter().filter(move |(version, _)| **version > first_list);
        promised.filter_map(move |(&version, write)| match self.listed_at(version) {
            Some(listed) => Some((write.start..listed, Outcome::Ok)),
            None => {
                // Where it was never closed, the run broke off, and the newest events were on their way.
                let outcome = if self.closed.is_some() { Outcome::Timeout } else { Outcome::Ok };
                (version > self.reached).then_some((write.start..self.closed.unwrap_or(last), outcome))
            }
        })
    }

    fn listed_at(&self, version: u64) -> Option<Micros> {
        let list = self.skipped.iter().find(|&&(after, up_to, _)| after < version && version <= up_to);
        list.map(|&(.., time)| time)
    }

    /// Whether the last write arrived, so that silence means nothing was missed.
    pub fn is_conclusive(&self) -> bool {
        self.caught_up && self.has_listed()
    }

    fn has_listed(&self) -> bool {
        !self.skipped.is_empty()
    }

    /// A history that records no `opened` shows only that it listed.
    pub fn was_open(
        &self,
        records_opening: bool,
        test: impl Fn(&Range<Micros>, Option<Node>) -> bool,
    ) -> bool {
        if records_opening {
            self.streams.iter().any(|(span, node)| test(span, *node))
        } else {
            self.has_listed()
        }
    }
}
