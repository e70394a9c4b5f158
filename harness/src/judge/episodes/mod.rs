//! Episodes: the stretches in which requests stalled or failed, each with its cause.
//!
//! Every such request is explained by itself, from what was observed while it was under way and never from the faults.
//! Those with one explanation then make an episode. `docs/causes.md` has the method.

mod batch;
mod causes;
mod group;
mod seen;
#[cfg(test)]
mod stories;
mod tell;
mod trouble;
mod why;

use std::{cmp::Reverse, ops::Range};

use indexmap::IndexMap;

use self::{
    batch::{Batch, Batches},
    group::Group,
    seen::Seen,
};
pub use self::{
    causes::Cause,
    tell::{findings, sentence},
};
use super::{Episode, Run, Scope, checkers::Checker, samples::STALL};
use crate::{
    history::{Event, Micros, Source},
    scenario::{Check, Load, Metric},
};

#[derive(Default)]
pub struct Episodes {
    seen: Seen,
    batches: Batches,
    groups: Vec<Group>,
}

impl Checker for Episodes {
    fn take(&mut self, event: &Event, run: &Run) {
        self.seen.take(event, run);
        self.batches.take(event, &run.start.scenario);
    }

    fn finish(&mut self, run: &Run) {
        self.seen.finish(run);
        self.groups = group::groups(self.batches.finish(), &self.seen, run);
    }
}

impl Run {
    /// In the order of their starts.
    pub(super) fn episodes(&self) -> Vec<Episode> {
        let Episodes { seen, groups, .. } = self.checker();
        groups.iter().map(|group| tell::episode(group, seen, self)).collect()
    }

    /// What would have helped to explain a stall and could not be had, each in a sentence.
    pub fn unobserved(&self) -> impl Iterator<Item = (Source, String)> {
        self.checker::<Episodes>().seen.unobserved.iter().map(|(source, reason)| {
            let what = match source {
                Source::All => "Only the requests, etcd's leader, exits and the load balancer were observed",
                Source::Connections => "The state of the connections was not observed",
                Source::Logs => "No log was read",
                Source::Queues => "The apiservers' queues were not observed",
                Source::Traces => "No request was traced",
            };
            (*source, format!("{what}: {reason}."))
        })
    }

    /// The spans of the episodes in which an election of etcd's was a link.
    pub(super) fn hurt_by_elections(&self) -> impl Iterator<Item = Range<Micros>> {
        let has_one = |group: &&Group| group.whys.iter().any(|why| why.chain.contains(&Cause::LeaderChange));
        self.checker::<Episodes>().groups.iter().filter(has_one).map(|group| group.span.clone())
    }

    /// The causes of the requests by which a check was missed with this value, that of the most first.
    pub(super) fn causes_of(&self, check: &Check, scope: Scope, value: f64) -> Vec<Cause> {
        // An episode explains too much of something, never too little.
        let Some(window) = self.timeline.window(scope).filter(|_| check.holds(0.0)) else {
            return Vec::new();
        };
        let mut counts: IndexMap<Cause, usize> = IndexMap::new();
        for group in &self.checker::<Episodes>().groups {
            // One that outlasts its phase counts there too, with the length that it had reached.
            let outlasts = |batch: &Batch| {
                let span = &batch.trouble.span;
                span.start + STALL < window.end
                    && window.end <= span.end
                    && !matches!(check.metric, Metric::Errors | Metric::ErrorRate)
            };
            let within = group.batches.iter().filter(|batch| window.contains(&batch.end) || outlasts(batch));
            for batch in within.filter(|batch| self.counts_against(batch, check, value)) {
                *counts.entry(group.cause()).or_default() += batch.count;
            }
        }
        counts.sort_by_key(|_, count| Reverse(*count));
        counts.into_keys().collect()
    }

    fn counts_against(&self, batch: &Batch, check: &Check, value: f64) -> bool {
        let labels = &check.labels;
        let load = batch.labels.load.as_ref().and_then(|name| self.start.scenario.load.get(name));
        let is_of_lease = matches!(load, Some(Load::Lease(_)));
        let is_selected = labels.might_select(&batch.labels);
        let is_counted = is_selected
            && !is_of_lease
            && batch.labels.program.is_some() == labels.program.is_some()
            && (!batch.is_sample || labels.load.is_some());
        match check.metric {
            Metric::Errors | Metric::ErrorRate => is_counted && batch.has_failed,
            Metric::Stalled | Metric::StalledTrials => is_counted && batch.is_stalled(),
            // A figure that is far below a stall is that of the other requests.
            Metric::Latency(_) => {
                is_counted && batch.is_stalled() && value >= batch.slowest.min(STALL).seconds() / 2.0
            }
            Metric::WriteGap => is_counted && batch.trouble.is_write,
            Metric::Recovery => true,
            Metric::LeaseLost | Metric::LeaseGap => is_selected && is_of_lease,
            Metric::ProgramRestarts | Metric::ProgramLeaderless | Metric::UnfencedWrites => {
                is_selected && batch.labels.resource.as_deref() == Some("leases")
            }
            _ => false,
        }
    }
}
