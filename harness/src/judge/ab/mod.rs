//! Whether B is slower than A, from pairs of runs that met the same host. `docs/comparing.md` has the method.
//!
//! The unit of evidence is the pair: two clusters differ for as long as they live, so a longer look at the same two
//! would only measure that more closely.

mod change;
mod interval;
mod objections;
mod side;
#[cfg(test)]
mod tests;

use std::fmt;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use self::objections::is_sound;
pub use self::{
    change::{Change, Estimate},
    side::{Measure, Side},
};
use super::{Figure, Group, Verdict};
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
    /// Of a count, and never the result.
    Fewer,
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

impl Comparison {
    pub fn clears_b(&self) -> bool {
        self.result.verdict() == Verdict::Pass
    }

    /// Where the pairs played only parts of the scenario, one that played it whole must bear them out.
    pub fn borne_out_by(mut self, whole: Option<&Pair>) -> Self {
        if self.clears_b() {
            self.objections = whole.map(objections::to_whole).unwrap_or_default();
            self.is_final = whole.is_some();
            if whole.is_none() || !self.objections.is_empty() {
                self.result = Finding::Unclear;
            }
        }
        self
    }
}

impl Finding {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Worse => Verdict::Fail,
            Self::Better | Self::Same => Verdict::Pass,
            Self::Unclear | Self::Fewer => Verdict::Inconclusive,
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
            Self::Fewer => "fewer",
        })
    }
}

/// `threshold` is a share.
pub fn compare(pairs: &[Pair], threshold: f64) -> Comparison {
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

    let [missed_by_a, missed_by_b] = objections::missed(pairs);
    let mut objections = objections::to_pairs(pairs);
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

/// More requests of a program are worse only if together they take longer, since one that is answered sooner may ask
/// again sooner. Fewer are never better by themselves: it may have left its work undone.
fn weigh_counts(changes: &mut [Change], threshold: f64) -> Vec<String> {
    let medians = changes.iter().filter(|change| change.measure == Measure::Latency(Statistic::P50));
    let medians: IndexMap<Group, f64> =
        medians.map(|change| (change.group.clone(), change.estimate.ratio)).collect();
    let mut objections = Vec::new();
    for change in changes.iter_mut().filter(|change| change.measure.is_count()) {
        let total = change.estimate.ratio * medians.get(&change.group).unwrap_or(&1.0);
        match change.finding {
            Finding::Worse if total < 1.0 + threshold => change.finding = Finding::Same,
            Finding::Better => {
                change.finding = Finding::Fewer;
                objections.push(format!(
                    "B has a lower `{}` in `{}`. Only you can say whether it saves them, or leaves work undone.",
                    change.metric, change.phase
                ));
            }
            _ => {}
        }
    }
    objections
}
