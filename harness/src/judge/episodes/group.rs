//! Gathers the explained requests into episodes: those of one cause, on one node, in one trial, with no long pause between.

use std::{collections::HashSet, ops::Range};

use super::{Cause, batch::Batch, causes, seen::Seen, trouble::Symptom, why::Why};
use crate::{
    history::Micros,
    judge::{Run, Trial},
};

/// A longer time with no such request under way ends an episode.
const PAUSE: Micros = Micros::from_millis(2000);
/// Requests that go on failing with no pause longer than this, once a cause is over, are its aftermath.
const UNBROKEN: Micros = Micros::from_millis(1200);
/// That lasts for as long as the cause did, since each try waits twice as long as the last, or else for this long.
const AFTERMATH: Micros = Micros::from_millis(3000);
/// A load that starts with a phase sends its first request just before that begins.
const EARLY: Micros = Micros::from_millis(20);

pub struct Group {
    /// The first explanation with each chain of causes.
    pub whys: Vec<Why>,
    pub batches: Vec<Batch>,
    pub span: Range<Micros>,
    /// In which they were due. None before the first.
    pub trial: Option<Trial>,
    /// When the last that it explains was sent.
    pub explained_until: Micros,
    /// How many more were sent after that, with nothing but it to explain them.
    pub aftermath: usize,
}

pub fn groups(batches: Vec<Batch>, seen: &Seen, run: &Run) -> Vec<Group> {
    let mut over = Vec::new();
    let mut open: Vec<Group> = Vec::new();
    // What a program's own operations have done with no cause, they may do again beside one.
    let mut habits = HashSet::new();
    for batch in batches {
        let span = batch.trouble.span.clone();
        let trial = run.timeline.trial_at(span.start + EARLY).copied();
        let start_of = |trial: Option<Trial>| trial.map(|trial| trial.start);
        over.extend(open.extract_if(.., |group| {
            group.span.end + PAUSE < span.start || start_of(group.trial) != start_of(trial)
        }));
        let habit = batch.is_sample.then(|| (batch.labels.clone(), batch.error.clone()));
        let is_usual = habit.as_ref().is_some_and(|habit| habits.contains(habit));
        let explained = own_stop(&batch, seen, run)
            .or_else(|| causes::explain(&batch.trouble, seen).filter(|_| !is_usual));
        let lingering =
            open.iter_mut().filter(|group| explained.is_none() && !is_usual && group.lingers_in(&batch));
        if let Some(group) = lingering.max_by_key(|group| group.count()) {
            group.aftermath += batch.count;
            group.add(batch);
            continue;
        }
        if explained.is_none() {
            habits.extend(habit);
            if batch.is_sample && !batch.has_failed {
                continue;
            }
        }
        let why = explained
            .unwrap_or_else(|| causes::last_resort(&batch.trouble, seen).with_all(starved(&batch, run)));
        match open.iter_mut().find(|group| group.takes(&why, &batch)) {
            Some(group) => group.add_explained(why, batch),
            None => {
                let mut group = Group {
                    whys: Vec::new(),
                    batches: Vec::new(),
                    explained_until: span.start,
                    span,
                    trial,
                    aftermath: 0,
                };
                group.add_explained(why, batch);
                open.push(group);
            }
        }
    }
    over.extend(open);
    over.sort_by_key(|group| group.span.start);
    over
}

/// While the harness stands still it observes nothing, and its requests wait for it.
fn own_stop(batch: &Batch, seen: &Seen, run: &Run) -> Option<Why> {
    let trouble = &batch.trouble;
    let stop = run
        .host
        .stops_in(trouble.span.clone())
        .find(|stop| trouble.share_in(stop) >= 0.5 && !seen.saturated.touches(stop))?;
    Some(Why::seen_at(Cause::Unknown, 0.0, stop.start, "the harness itself did not run".to_owned()))
}

fn starved(batch: &Batch, run: &Run) -> Option<(Micros, String)> {
    let span = &batch.trouble.span;
    let second = run.host.seconds_in(span.clone()).find(|second| second.is_starved && batch.is_stalled())?;
    Some((span.start, format!("other processes had {:.1} of the host's cores", second.outside)))
}

impl Group {
    pub fn cause(&self) -> Cause {
        self.whys[0].cause()
    }

    pub fn count(&self) -> usize {
        self.batches.iter().map(|batch| batch.count).sum()
    }

    fn takes(&self, why: &Why, batch: &Batch) -> bool {
        // With no cause to go by, only what looks alike belongs together.
        let is_alike = self.batches[0].is_stalled() == batch.is_stalled()
            && (batch.is_stalled() || self.batches[0].labels.status == batch.labels.status);
        (self.cause(), self.whys[0].subject) == (why.cause(), why.subject)
            && (why.cause() != Cause::Unknown || is_alike)
    }

    fn add_explained(&mut self, why: Why, batch: Batch) {
        if self.whys.iter().all(|known| known.chain != why.chain) {
            self.whys.push(why);
        }
        self.explained_until = batch.trouble.span.start;
        self.aftermath = 0;
        self.add(batch);
    }

    fn add(&mut self, batch: Batch) {
        self.span.end = self.span.end.max(batch.end);
        self.batches.push(batch);
    }

    fn lingers_in(&self, Batch { trouble, .. }: &Batch) -> bool {
        let sent = trouble.span.start;
        let mut recent =
            self.batches.iter().rev().take_while(|batch| sent - batch.trouble.span.start <= UNBROKEN);
        let is_on_its_way =
            |other: &Batch| other.trouble.node.zip(trouble.node).is_none_or(|(one, other)| one == other);
        // These stop at once, and leave no backlog.
        let leaves_none = [Cause::Unknown, Cause::Overload, Cause::Quota].contains(&self.cause());
        !leaves_none
            && !matches!(trouble.symptom, Symptom::Refused | Symptom::Unauthorized)
            && sent - self.explained_until <= AFTERMATH.max(self.explained_until - self.span.start)
            && recent.any(is_on_its_way)
    }
}
