//! Events that a metric counts.

use std::ops::Range;

use super::{Figure, query::Query};
use crate::{
    history::Micros,
    scenario::{Labels, Metric},
};

#[derive(Clone, Debug)]
pub struct Mark {
    pub t: Micros,
    pub metric: Metric,
    pub labels: Labels,
    /// For a finding.
    pub note: String,
}

#[derive(Default)]
pub struct Marks(Vec<Mark>);

impl Marks {
    pub fn add(&mut self, t: Micros, metric: Metric, labels: Labels, note: impl Into<String>) {
        self.0.push(Mark { t, metric, labels, note: note.into() });
    }

    pub fn remove(&mut self, t: Micros, metric: Metric, labels: &Labels) {
        self.0.retain(|mark| (mark.t, mark.metric, &mark.labels) != (t, metric, labels));
    }

    pub fn of(&self, metric: Metric) -> impl Iterator<Item = &Mark> + Clone {
        self.0.iter().filter(move |mark| mark.metric == metric)
    }

    pub fn within(&self, metric: Metric, window: &Range<Micros>) -> impl Iterator<Item = &Mark> + Clone {
        self.of(metric).filter(|mark| window.contains(&mark.t))
    }

    pub fn count(&self, query: &Query<'_>, observed: bool) -> Option<Figure> {
        self.count_except(query, observed, |_| false)
    }

    pub fn count_except(
        &self,
        query: &Query<'_>,
        observed: bool,
        is_excused: impl Fn(&Mark) -> bool,
    ) -> Option<Figure> {
        let counted = self.0.iter().filter(|mark| query.counts(mark.metric, &mark.labels, mark.t));
        let observed = observed || counted.clone().next().is_some();
        count_if(observed, counted.filter(|mark| !is_excused(mark)).count())
    }
}

/// A count of zero means something only if there was a chance to count.
pub fn count_if(observed: bool, count: usize) -> Option<Figure> {
    (observed || count > 0).then(|| Figure::count(count))
}
