//! A question to the checkers: one metric, for some labels, over a phase or the whole run.

use std::ops::Range;

use super::{Sample, Scope, accidents::Pardon};
use crate::{
    history::Micros,
    scenario::{Labels, Metric},
};

#[derive(Clone)]
pub struct Query<'a> {
    pub metric: Metric,
    pub labels: &'a Labels,
    pub scope: Scope,
    pub window: Range<Micros>,
    /// Asks what the figure would at best have been without an accident.
    pub pardon: Option<&'a Pardon>,
    /// Also counts the failures that lack the label, and so might have had it.
    pub with_unlabelled: bool,
    /// For a standing check: leaves out what the scenario's own checks count.
    pub except: &'a [Query<'a>],
}

impl Query<'_> {
    /// Whether it counts an event of a metric.
    pub fn counts(&self, metric: Metric, labels: &Labels, time: Micros) -> bool {
        self.metric.includes(metric)
            && self.labels.select(labels)
            && self.window.contains(&time)
            && !self.except.iter().any(|own| own.counts(metric, labels, time))
    }

    pub fn mend(&self, sample: Sample) -> Sample {
        self.pardon.map_or(sample, |pardon| pardon.mend(sample))
    }

    pub fn slows(&self, span: &Range<Micros>) -> bool {
        self.pardon.is_some_and(|pardon| pardon.slows(span))
    }

    pub fn voids(&self, time: Micros) -> bool {
        self.pardon.is_some_and(|pardon| pardon.voids(&(time..time)))
    }

    pub fn overlaps(&self, span: &Range<Micros>) -> bool {
        span.start < self.window.end && span.end >= self.window.start
    }
}
