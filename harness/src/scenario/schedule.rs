//! When a phase's faults are to begin and to heal, in each of its trials.

use std::time::Duration;

use super::Phase;

/// One injection of a fault. Times are from the trial's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence {
    pub at: Duration,
    /// The fault's index in its phase, and which of its repetitions this is.
    pub instance: (usize, u32),
    /// None for a fault that happens once and has nothing to heal, and for one whose `for` counts from its `when`.
    pub until: Option<Duration>,
}

impl Phase {
    /// In the order in which they begin.
    pub fn occurrences(&self) -> Vec<Occurrence> {
        let end = self.length.0;
        let mut occurrences = Vec::new();
        for (index, fault) in self.faults.iter().enumerate() {
            let starts = std::iter::successors(Some(fault.at.0), |at| Some(*at + fault.every?.0));
            for (at, repetition) in starts.take_while(|at| *at < end).zip(0..) {
                let until = fault.length.map_or(end, |length| end.min(at + length.0));
                let times_itself = fault.when.is_some() && fault.length.is_some();
                occurrences.push(Occurrence {
                    at,
                    instance: (index, repetition),
                    until: (fault.kind.lasts() && !times_itself).then_some(until),
                });
            }
        }
        occurrences.sort();
        occurrences
    }
}
