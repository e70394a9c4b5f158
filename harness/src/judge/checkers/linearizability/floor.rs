//! The revision that the store is known to have reached by each instant.

use std::collections::VecDeque;

use super::{near::partition_point_near, operation::Operation};
use crate::history::Micros;

/// Each operation that raised it, in the order of their ends.
#[derive(Default)]
pub struct Floor {
    steps: VecDeque<Step>,
}

struct Step {
    /// Never before the step before, whatever the history says.
    since: Micros,
    revision: u64,
    by: Operation,
}

impl Floor {
    pub fn raise(&mut self, revision: u64, by: Operation) {
        let last = self.steps.back();
        if last.is_none_or(|last| revision > last.revision) {
            let since = last.map_or(by.end, |last| last.since.max(by.end));
            self.steps.push_back(Step { since, revision, by });
        }
    }

    /// What an operation that is sent at `time` must find.
    pub fn at(&self, time: Micros) -> u64 {
        let earlier = partition_point_near(&self.steps, self.steps.len(), |step| step.since < time);
        earlier.checked_sub(1).map_or(0, |last| self.steps[last].revision)
    }

    /// The first operation to show that the store had reached a revision.
    pub fn witness(&self, revision: u64) -> Option<Operation> {
        self.steps.get(self.steps.partition_point(|step| step.revision < revision)).map(|step| step.by)
    }

    /// The store had gone back to before `revision` by `time`, so what was seen of it until then no longer holds.
    pub fn roll_back(&mut self, revision: u64, time: Micros) {
        let undone = self.steps.split_off(self.steps.partition_point(|step| step.revision < revision));
        self.steps.extend(undone.into_iter().filter(|step| step.since >= time));
    }

    pub fn keep(&mut self, count: usize) {
        self.steps.drain(..self.steps.len().saturating_sub(count));
    }
}
