//! The value of each metric, for a phase or for the whole run. `None` means that there is no data.

use std::{collections::HashSet, ops::Range, rc::Rc};

use super::{
    Kind, Run, Scope, Series, Stats,
    balancer::{Gauge, Leak, leaks, projected_memory},
    run::Mark,
};
use crate::{
    history::{Micros, Outcome},
    scenario::{Labels, Load, Metric},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    pub value: f64,
    /// The truth is somewhere above `value`, so it passes no upper limit.
    pub unbounded: bool,
}

impl Run {
    /// Of the requests with these labels.
    pub fn stats(&self, scope: Scope, labels: &Labels) -> Rc<Stats> {
        self.cached_stats(scope, labels, false)
    }

    fn cached_stats(&self, scope: Scope, labels: &Labels, of_lag: bool) -> Rc<Stats> {
        let wanted = |series: &Series| {
            if of_lag {
                series.kind == Kind::WatchLag && labels.select(&series.labels)
            } else {
                series.is_request_of(labels)
            }
        };
        let compute = || {
            Rc::new(Stats::of(
                self.samples.select(self.window(scope).unwrap_or_default(), wanted),
                scope != Scope::Run,
            ))
        };
        self.stats.borrow_mut().entry((scope, labels.clone(), of_lag)).or_insert_with(compute).clone()
    }

    pub(super) fn marks(&self, metric: Metric, window: Range<Micros>) -> impl Iterator<Item = &Mark> {
        self.marks.iter().filter(move |mark| mark.metric == metric && window.contains(&mark.t))
    }

    pub(super) fn leaks(&self) -> Option<Vec<Leak>> {
        let [start, .., end] = self.censuses.as_slice() else { return None };
        Some(leaks(start, end))
    }

    /// Whether the scenario has a load, and the backend the means, to show the metric at all.
    pub(super) fn can_show(&self, metric: Metric, labels: &Labels) -> bool {
        let scenario = &self.start.scenario;
        let has = |shows: &dyn Fn(&Load) -> bool| {
            scenario.load.iter().any(|(name, load)| is_load(labels, name) && shows(load))
        };
        let has_load = match metric {
            Metric::WriteGap | Metric::LostWrites => {
                has(&|load| matches!(load, Load::Requests(keys) if keys.writes()))
            }
            Metric::StaleReads => has(&|load| matches!(load, Load::Requests(keys) if keys.reads())),
            Metric::WatchMissed => {
                scenario.watched().is_some() && has(&|load| matches!(load, Load::Watch(keys) if !keys.idle))
            }
            Metric::WatchCuts => has(&|load| matches!(load, Load::Watch(_))),
            Metric::LeaseLost => has(&|load| matches!(load, Load::Lease(_))),
            Metric::ExecFailures => has(&|load| matches!(load, Load::Exec(_))),
            _ => true,
        };
        has_load && !self.start.unmeasured.contains(&metric.to_string())
    }

    pub fn measure(&self, metric: Metric, labels: &Labels, scope: Scope) -> Option<Figure> {
        let window = self.window(scope).filter(|_| self.can_show(metric, labels))?;
        let requests = || Some(self.stats(scope, labels)).filter(|stats| stats.count > 0);
        let marks = || self.marks(metric, window.clone()).filter(|mark| labels.select(&mark.labels));
        // A count of zero means something only if there was a chance to count.
        let count_if = |observed: bool| Some(marks().count() as f64).filter(|count| observed || *count > 0.0);
        let gauges = || self.gauges.iter().filter(|gauge| window.contains(&gauge.t));
        let peak = |of: fn(&Gauge) -> u64| gauges().map(of).max().map(|peak| peak as f64);
        let mut watchers = self
            .watchers
            .iter()
            .filter(|((load, _), _)| is_load(labels, load))
            .map(|(_, watcher)| watcher)
            .peekable();

        let value = match metric {
            Metric::Latency(statistic) | Metric::WatchLag(statistic) => {
                let (value, unbounded) = self
                    .cached_stats(scope, labels, metric == Metric::WatchLag(statistic))
                    .figure(statistic)?;
                return Some(Figure { value, unbounded });
            }
            Metric::Requests => self.stats(scope, labels).count as f64,
            Metric::Errors => requests()?.errors as f64,
            Metric::ErrorRate => requests()?.errors as f64 / requests()?.count as f64,
            Metric::Stalled => requests()?.stalled as f64,
            Metric::StalledTrials => {
                requests()?;
                let stalled = self
                    .samples
                    .select(window.clone(), |series| series.is_request_of(labels))
                    .filter(|sample| sample.is_stalled());
                stalled
                    .filter_map(|sample| Some(self.trial_at(sample.end)?.start))
                    .collect::<HashSet<_>>()
                    .len() as f64
            }
            Metric::WriteGap => self.write_gap(labels, &window)?.seconds(),
            Metric::Recovery | Metric::LeaseGap => marks().map(|mark| mark.value).reduce(f64::max)?,
            Metric::WatchCuts => count_if(watchers.any(|watcher| watcher.has_listed()))?,
            Metric::WatchMissed => {
                count_if(watchers.peek().is_some() && watchers.all(|watcher| watcher.is_conclusive()))?
            }
            Metric::LeaseLost => count_if(
                self.marks.iter().any(|mark| mark.metric == Metric::LeaseGap && labels.select(&mark.labels)),
            )?,
            Metric::StaleReads => {
                let is_read = |series: &Series| {
                    series.verb().is_some_and(|verb| !verb.is_write()) && labels.select(&series.labels)
                };
                count_if(
                    self.samples.select(window.clone(), is_read).any(|read| read.outcome == Outcome::Ok),
                )?
            }
            Metric::LeaderChanges => count_if(!self.leaders.is_empty())?,
            Metric::LbNeverServed | Metric::ExecFailures => count_if(self.ready.is_some())?,
            Metric::Crashes(_) | Metric::LbReloads | Metric::LbFailedReloads => count_if(true)?,
            Metric::LostWrites => {
                let ledgers = || {
                    self.start
                        .scenario
                        .requests()
                        .filter(|(name, _)| is_load(labels, name))
                        .map(|(name, _)| self.ledgers.get(name))
                };
                let lost: usize = ledgers().flatten().map(|ledger| ledger.lost).sum();
                Some(lost as f64).filter(|_| {
                    lost > 0 || ledgers().all(|ledger| ledger.is_some_and(|ledger| ledger.is_conclusive()))
                })?
            }
            Metric::LbWorkers => peak(|gauge| gauge.workers.into())?,
            Metric::LbFds => peak(|gauge| gauge.fds.into())?,
            Metric::LbMemory => peak(|gauge| gauge.memory)?,
            Metric::LbBackendsUp => gauges().filter_map(|gauge| gauge.backends_up).min()?.into(),
            Metric::LbLeakedFds => self.leaks()?.iter().map(|leak| leak.count).sum::<u32>().into(),
            Metric::LbProjectedMemory => {
                let configs = 1 + usize::from(self.start.scenario.cluster.load_balancer.boot.is_some());
                self.projections
                    .iter()
                    .map(projected_memory)
                    .reduce(f64::max)
                    .filter(|_| self.projections.len() >= configs)?
            }
        };
        Some(Figure {
            value,
            unbounded: metric == Metric::Recovery && self.gave_up.is_some_and(|time| window.contains(&time)),
        })
    }

    /// The longest gap that ended in the window, whole. The last one ends when the load does.
    fn write_gap(&self, labels: &Labels, window: &Range<Micros>) -> Option<Micros> {
        let writes = self
            .samples
            .select(Micros(0)..window.end, |series| series.is_write() && series.is_request_of(labels));
        let (mut tried, mut previous, mut longest) = (false, self.trials.first()?.start, None);
        for write in writes {
            tried = true;
            if write.outcome == Outcome::Ok {
                longest = longest.max(window.contains(&write.end).then(|| write.end - previous));
                previous = write.end;
            }
        }
        let stopped = self.load_ended();
        longest.max((tried && window.contains(&stopped)).then(|| stopped - previous))
    }
}

fn is_load(labels: &Labels, name: &str) -> bool {
    labels.load.as_ref().is_none_or(|wanted| wanted == name)
}
