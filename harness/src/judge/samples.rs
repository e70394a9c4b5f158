//! Every timed operation of a run, in 16 bytes each, so that percentiles are exact.

use std::ops::Range;

use indexmap::IndexSet;

use super::timeline::Timeline;
use crate::{
    history::{Micros, Outcome},
    scenario::{Labels, Verb, is_program_error},
};

/// Kubernetes' own objective for a single call.
pub const STALL: Micros = Micros::SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Request,
    /// Timed by a user's program, or by a `converge` load. It counts only under its own `load` label.
    Own,
    /// An API request of a user's program. It counts only under its `program` label.
    Program,
    WatchLag,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    pub kind: Kind,
    pub labels: Labels,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub end: Micros,
    latency: u32,
    pub series: u16,
    pub outcome: Outcome,
    /// Whether it was due while the phase in which it ended was settling.
    pub settling: bool,
}

#[derive(Default)]
pub struct Samples {
    /// In order of their ends, once finished.
    pub all: Vec<Sample>,
    pub series: IndexSet<Series>,
    longest: Micros,
}

impl Series {
    /// For API requests only.
    pub fn verb(&self) -> Option<Verb> {
        Verb::named(self.labels.verb.as_deref()?)
            .filter(|_| matches!(self.kind, Kind::Request | Kind::Program))
    }

    pub fn is_write(&self) -> bool {
        // A program's conflict is no error, but neither is it an acknowledged write.
        let was_refused = self.kind == Kind::Program
            && self.labels.status.is_some_and(|status| status >= 400 && !is_program_error(status));
        self.verb().is_some_and(Verb::is_write) && !was_refused
    }

    /// Whether a metric of requests with these labels counts it.
    pub fn is_request_of(&self, labels: &Labels) -> bool {
        self.is_request_for(labels) && labels.select(&self.labels)
    }

    /// The same, or it lacks a label that would tell.
    pub fn might_be_request_of(&self, labels: &Labels) -> bool {
        self.is_request_for(labels) && labels.might_select(&self.labels)
    }

    fn is_request_for(&self, labels: &Labels) -> bool {
        match self.kind {
            Kind::Request => true,
            Kind::Own => labels.load.is_some(),
            Kind::Program => labels.program.is_some(),
            Kind::WatchLag => false,
        }
    }
}

impl Sample {
    pub fn latency(&self) -> Micros {
        Micros(self.latency.into())
    }

    pub fn due(&self) -> Micros {
        self.end - self.latency()
    }

    pub fn span(&self) -> Range<Micros> {
        self.due()..self.end
    }

    pub fn is_stalled(&self) -> bool {
        self.outcome == Outcome::Timeout || self.latency() > STALL
    }

    /// As if it had not been due while its phase was settling.
    pub fn counted_whole(&self) -> Self {
        Self { settling: false, ..*self }
    }

    pub fn with_latency(self, latency: Micros) -> Self {
        Self { latency: u32::try_from(latency.0).unwrap_or(u32::MAX), ..self }
    }
}

impl Samples {
    pub fn add(&mut self, mut series: Series, span: Range<Micros>, outcome: Outcome) {
        // A program that names each operation differently must not use up the series.
        if self.series.len() >= usize::from(u16::MAX / 2) && !self.series.contains(&series) {
            series.labels.verb.take_if(|_| series.kind == Kind::Own);
            series.labels.resource = None;
        }
        let series = u16::try_from(self.series.insert_full(series).0).unwrap_or(u16::MAX);
        let sample = Sample { end: span.end, latency: 0, series, outcome, settling: false };
        self.longest = self.longest.max(span.end - span.start);
        self.all.push(sample.with_latency(span.end - span.start));
    }

    pub fn finish(&mut self, timeline: &Timeline) {
        self.all.sort_unstable_by_key(|sample| sample.end);
        for sample in &mut self.all {
            let trials = timeline.trial_at(sample.due()).zip(timeline.trial_at(sample.end));
            sample.settling = trials.is_some_and(|(due_in, ended_in)| {
                due_in.phase == ended_in.phase && due_in.settling.is_some_and(|since| since <= sample.due())
            });
        }
    }

    pub fn series_of(&self, sample: &Sample) -> &Series {
        &self.series[usize::from(sample.series)]
    }

    /// Those that ended in a window and belong to a wanted series.
    pub fn select<F: Fn(&Series) -> bool>(
        &self,
        window: Range<Micros>,
        wanted: F,
    ) -> impl DoubleEndedIterator<Item = &Sample> + Clone + use<'_, F> {
        let wanted: Vec<bool> = self.series.iter().map(wanted).collect();
        let index = |time: Micros| self.all.partition_point(|sample| sample.end < time);
        self.all[index(window.start)..index(window.end).max(index(window.start))]
            .iter()
            .filter(move |sample| wanted[usize::from(sample.series)])
    }

    /// Those that were due in a window, whenever they ended.
    pub fn due_in(
        &self,
        window: Range<Micros>,
        wanted: impl Fn(&Series) -> bool,
    ) -> impl Iterator<Item = &Sample> {
        let ends = window.start..window.end + self.longest + Micros(1);
        self.select(ends, wanted).filter(move |sample| window.contains(&sample.due()))
    }

    /// Those that were under way at an instant, with the length that they had reached. They can only raise a figure.
    pub fn under_way(&self, time: Micros, wanted: impl Fn(&Series) -> bool) -> impl Iterator<Item = Sample> {
        let later = self.select(time..time + self.longest, wanted);
        later.filter(move |sample| sample.due() < time).map(move |sample| {
            Sample { end: time, outcome: Outcome::Ok, settling: true, ..*sample }
                .with_latency(time - sample.due())
        })
    }
}
