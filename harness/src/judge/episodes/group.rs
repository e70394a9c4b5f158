//! Gathers the explained requests into episodes: those of one cause, on one node, with no long pause between.

use std::ops::Range;

use super::{Cause, batch::Batch, causes, seen::Seen, trouble::Symptom, why::Why};
use crate::{history::Micros, judge::Run};

/// A longer time with no such request under way ends an episode.
const PAUSE: Micros = Micros::from_millis(2000);
/// Requests that go on failing with no pause longer than this, once a cause is over, are its aftermath.
const UNBROKEN: Micros = Micros::from_millis(1200);
/// That lasts for as long as the cause did, since each try waits twice as long as the last, or else for this long.
const AFTERMATH: Micros = Micros::from_millis(5000);

pub struct Group {
    /// The first explanation with each chain of causes.
    pub whys: Vec<Why>,
    pub batches: Vec<Batch>,
    pub span: Range<Micros>,
    /// When the last that it explains was sent.
    pub explained_until: Micros,
    /// How many more were sent after that, with nothing but it to explain them.
    pub aftermath: usize,
}

pub fn groups(batches: Vec<Batch>, seen: &Seen, run: &Run) -> Vec<Group> {
    let mut over = Vec::new();
    let mut open: Vec<Group> = Vec::new();
    for batch in batches {
        let trouble = &batch.trouble;
        over.extend(open.extract_if(.., |group| group.span.end + PAUSE < trouble.span.start));
        let why = match own_stop(&batch, seen, run).or_else(|| causes::explain(trouble, seen)) {
            Some(why) => why,
            None => match open
                .iter_mut()
                .filter(|group| group.lingers_in(&batch))
                .max_by_key(|group| group.count())
            {
                Some(group) => {
                    group.aftermath += batch.count;
                    group.add(batch);
                    continue;
                }
                None => causes::last_resort(trouble, seen).with_all(starved(&batch, run)),
            },
        };
        if batch.is_sample && !batch.has_failed && [Cause::Unknown, Cause::Overload].contains(&why.cause()) {
            continue;
        }
        let known = open
            .iter()
            .position(|group| (group.cause(), group.whys[0].subject) == (why.cause(), why.subject));
        let index = known.unwrap_or_else(|| {
            let span = trouble.span.clone();
            open.push(Group {
                whys: Vec::new(),
                batches: Vec::new(),
                explained_until: span.start,
                span,
                aftermath: 0,
            });
            open.len() - 1
        });
        let group = &mut open[index];
        if group.whys.iter().all(|known| known.chain != why.chain) {
            group.whys.push(why);
        }
        group.explained_until = trouble.span.start;
        group.aftermath = 0;
        group.add(batch);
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
    let second = run.host.seconds_in(span.clone()).find(|second| second.is_starved)?;
    Some((span.start, format!("other processes had {:.1} of the host's cores", second.outside)))
}

impl Group {
    pub fn cause(&self) -> Cause {
        self.whys[0].cause()
    }

    pub fn count(&self) -> usize {
        self.batches.iter().map(|batch| batch.count).sum()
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
