//! Whether B is slower than A, from pairs of runs that met the same host. `docs/comparing.md` has the method.
//!
//! The unit of evidence is the pair: two clusters differ for as long as they live, so a longer look at the same two
//! would only measure that more closely.

mod change;
mod interval;
mod side;
#[cfg(test)]
mod tests;

use std::fmt;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

pub use self::{
    change::{Change, Estimate},
    side::{Measure, Side},
};
use super::{Figure, Group, Verdict, words};
use crate::scenario::Statistic;

/// The chance that any interval of one comparison ever leaves out the truth.
pub const ALPHA: f64 = 0.05;
pub const NAMES: [&str; 2] = ["A", "B"];
/// So many unsound pairs in a row end it.
const MOST_UNSOUND: usize = 2;

pub type Pair = [Side; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    Worse,
    Better,
    Same,
    Unclear,
}

pub struct Comparison {
    pub result: Finding,
    /// Whether further pairs would add nothing.
    pub is_final: bool,
    pub changes: Vec<Change>,
    /// Why B cannot be called the same or better, whatever the figures say.
    pub objections: Vec<String>,
    /// The checks that neither side always passes.
    pub missed_by_both: Vec<String>,
}

impl Finding {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Worse => Verdict::Fail,
            Self::Better | Self::Same => Verdict::Pass,
            Self::Unclear => Verdict::Inconclusive,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Worse => "worse",
            Self::Better => "better",
            Self::Same => "same",
            Self::Unclear => "unclear",
        })
    }
}

/// `threshold` is a share.
pub fn compare(pairs: &[Pair], threshold: f64) -> Comparison {
    let is_sound = |pair: &Pair| pair.iter().all(|side| side.flaw.is_none());
    let sound: Vec<(usize, &Pair)> = (1..).zip(pairs).filter(|(_, pair)| is_sound(pair)).collect();
    let keys: IndexSet<&(Group, Measure)> =
        sound.iter().flat_map(|(_, pair)| *pair).flat_map(|side| side.figures.keys()).collect();
    let change = |key: &&(Group, Measure)| {
        let both = |&(number, [a, b]): &(usize, &Pair)| {
            Some((number, [*a.figures.get(*key)?, *b.figures.get(*key)?]))
        };
        let figures: Vec<(usize, [Figure; 2])> = sound.iter().filter_map(both).collect();
        // Bonferroni: the more that is compared, the surer each interval must be.
        Change::of(key, &figures, threshold, ALPHA / keys.len() as f64)
    };
    let mut changes: Vec<Change> = keys.iter().filter_map(change).collect();

    let [missed_by_a, missed_by_b] =
        [0, 1].map(|side| sound.iter().flat_map(|(_, pair)| &pair[side].missed).collect::<IndexSet<_>>());
    let mut objections = flaws(pairs);
    objections.extend(gaps(&sound));
    objections.extend(
        missed_by_b.difference(&missed_by_a).map(|check| format!("A always passes {check}, and B does not.")),
    );
    objections.extend(weigh_counts(&mut changes, threshold));
    if changes.is_empty() && !sound.is_empty() && objections.is_empty() {
        objections
            .push("There is nothing to compare: no load or program had a request in any phase.".to_owned());
    }

    let any = |finding: Finding| changes.iter().any(|change| change.finding == finding);
    let may_be_worse = changes.iter().any(Change::may_be_worse);
    let result = if any(Finding::Worse) {
        Finding::Worse
    } else if may_be_worse || changes.is_empty() || !objections.is_empty() {
        Finding::Unclear
    } else if any(Finding::Better) {
        Finding::Better
    } else if any(Finding::Unclear) {
        Finding::Unclear
    } else {
        Finding::Same
    };
    let is_hopeless = pairs.iter().rev().take_while(|pair| !is_sound(pair)).count() >= MOST_UNSOUND
        || (!objections.is_empty() && !may_be_worse && !sound.is_empty());
    Comparison {
        result,
        is_final: result != Finding::Unclear || is_hopeless,
        changes,
        objections,
        missed_by_both: missed_by_b.intersection(&missed_by_a).map(|&check| check.clone()).collect(),
    }
}

/// For each side that has unsound runs, the first of them.
fn flaws(pairs: &[Pair]) -> Vec<String> {
    let of_side = |side: usize| {
        let mut flawed =
            (1..).zip(pairs).filter_map(|(number, pair)| Some((number, pair[side].flaw.as_ref()?)));
        let (number, flaw): (usize, _) = flawed.next()?;
        let more = match flawed.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!(
            "{} was unsound in pair {number}{more}, which the figures leave out. {flaw}",
            NAMES[side]
        ))
    };
    [0, 1].into_iter().filter_map(of_side).collect()
}

/// Where a side served nothing, or had no request while the other had.
fn gaps(pairs: &[(usize, &Pair)]) -> Vec<String> {
    let mut counts = IndexMap::<String, usize>::new();
    for (_, pair) in pairs {
        for (side, other) in [(0, 1), (1, 0)] {
            let name = NAMES[side];
            let unserved =
                pair[side].unserved.iter().map(|group| format!("None of {name}'s {group} succeeded"));
            let lacking = pair[other]
                .figures
                .keys()
                .filter(|key| key.1 == Measure::Errors && !pair[side].figures.contains_key(*key))
                .map(|(group, _)| format!("{name} had no {group}"));
            unserved.chain(lacking).for_each(|text| *counts.entry(text).or_default() += 1);
        }
    }
    let of_all = words::count(pairs.len(), "pair");
    counts.into_iter().map(|(text, count)| format!("{text}, in {count} of {of_all}.")).collect()
}

/// More requests of a program are worse only if together they take longer, since one that is answered sooner may ask
/// again sooner. Fewer are never better by themselves: it may have left its work undone.
fn weigh_counts(changes: &mut [Change], threshold: f64) -> Vec<String> {
    let medians = changes.iter().filter(|change| change.measure == Measure::Latency(Statistic::P50));
    let medians: IndexMap<Group, f64> =
        medians.map(|change| (change.group.clone(), change.estimate.ratio)).collect();
    let mut objections = Vec::new();
    for change in changes.iter_mut().filter(|change| change.measure == Measure::Requests) {
        let total = change.estimate.ratio * medians.get(&change.group).unwrap_or(&1.0);
        match change.finding {
            Finding::Worse if total < 1.0 + threshold => change.finding = Finding::Same,
            Finding::Better => {
                change.finding = Finding::Unclear;
                objections.push(format!(
                    "B has fewer {}. Only you can say whether it saves them, or leaves work undone.",
                    change.group
                ));
            }
            _ => {}
        }
    }
    objections
}
