//! What a paired comparison needs of one run.

use indexmap::IndexMap;

use crate::{
    judge::{Figure, Group, Run, Scope, Summary, Verdict, accidents::Accident},
    scenario::{Labels, Metric, Program, Statistic, Unit, Verb, is_program_error},
};

/// What clients feel and no request's time need show. These are too rare or too coarse for an interval.
pub(super) const TROUBLES: [Metric; 14] = [
    Metric::WriteGap,
    Metric::Recovery,
    Metric::WatchCuts,
    Metric::InformerRelists,
    Metric::InformerStale,
    Metric::LeaseLost,
    Metric::LeaseGap,
    Metric::Elections,
    Metric::Restarts(Program::ETCD),
    Metric::Restarts(Program::APISERVER),
    Metric::VipGap,
    Metric::ProgramRestarts,
    Metric::ProgramLeaderless,
    Metric::Stalled,
];
const WATCH_LAG: Metric = Metric::WatchLag(Statistic::P50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    Latency(Statistic),
    /// Its median.
    WatchLag,
    Errors,
    /// How many requests a program sent, or operations it timed.
    Requests,
    /// How many of a program's requests were writes that succeeded.
    Writes,
    /// The share of a program's requests that got a 4xx which counts as no error.
    Refusals,
}

#[derive(Clone, Default)]
pub struct Side {
    pub(super) figures: IndexMap<(Group, Measure), Figure>,
    /// The groups in which no request succeeded.
    pub(super) unserved: Vec<Group>,
    /// The checks that it did not pass.
    pub(super) missed: Vec<String>,
    /// Its value of each of `TROUBLES`, over the whole run.
    pub(super) troubles: Vec<(Metric, f64)>,
    /// Why its figures prove nothing.
    pub flaw: Option<String>,
}

impl Measure {
    pub fn name(self) -> String {
        match self {
            Self::Latency(statistic) => Metric::Latency(statistic).to_string(),
            Self::WatchLag => WATCH_LAG.to_string(),
            Self::Errors => Metric::ErrorRate.to_string(),
            Self::Requests => Metric::Requests.to_string(),
            Self::Writes => "writes".to_owned(),
            Self::Refusals => "refusal_rate".to_owned(),
        }
    }

    pub(super) fn is_count(self) -> bool {
        self.unit() == Unit::Count
    }

    pub(super) fn is_time(self) -> bool {
        self.unit() == Unit::Seconds
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Latency(_) | Self::WatchLag => Unit::Seconds,
            Self::Errors | Self::Refusals => Unit::Fraction,
            Self::Requests | Self::Writes => Unit::Count,
        }
    }
}

impl Side {
    pub fn of(run: &Run, summary: &Summary) -> Self {
        let missed = summary.checks.iter().filter(|check| check.verdict != Verdict::Pass).map(|check| {
            let place = check.phase.as_ref().map(|phase| format!(" in `{phase}`")).unwrap_or_default();
            format!("`{}`{place}", check.check)
        });
        let is_unsound = Accident::ALL
            .into_iter()
            .any(|accident| accident.spares_the_cluster() && accident.befell(run, Scope::Run));
        let value = |metric: Metric| Some((metric, summary.metrics.get(&metric.to_string())?.0));
        let mut side = Self {
            troubles: TROUBLES.into_iter().filter_map(value).collect(),
            missed: missed.collect(),
            flaw: summary.doubts.first().filter(|_| is_unsound || run.recorded_doubt().is_some()).cloned(),
            ..Self::default()
        };
        for (group, scope) in Group::all(run) {
            let doubt = group.doubt(run, scope).map(|doubt| format!("Its {group} are in doubt: {doubt}."));
            side.flaw = side.flaw.or(doubt);
            side.measure(run, &group, scope);
        }
        side
    }

    pub(super) fn trouble(&self, metric: Metric) -> Option<f64> {
        self.troubles.iter().find(|(other, _)| *other == metric).map(|(_, value)| *value)
    }

    fn measure(&mut self, run: &Run, group: &Group, scope: Scope) {
        let stats = run.stats(scope, &group.labels);
        let mut figures = vec![(Measure::Errors, Figure::exactly(stats.error_rate))];
        let mut served = stats.successes;
        if group.labels.program.is_some() {
            let window = run.timeline.window(scope).unwrap_or_default();
            let count = |is_meant: fn(u16, Option<Verb>) -> bool| {
                let selected = run.samples.select(window.clone(), |series| {
                    let Labels { status, verb, .. } = &series.labels;
                    let verb = verb.as_deref().and_then(Verb::named);
                    series.is_request_of(&group.labels) && status.is_some_and(|status| is_meant(status, verb))
                });
                selected.count()
            };
            let refused = count(|status, _| status >= 400 && !is_program_error(status));
            let writes = count(|status, verb| status < 300 && verb.is_some_and(Verb::is_write));
            served = served.saturating_sub(refused);
            figures.push((Measure::Refusals, Figure::exactly(refused as f64 / stats.count as f64)));
            figures.push((Measure::Writes, Figure::count(writes)));
        }
        if group.labels.program.is_some() || group.is_samples {
            figures.push((Measure::Requests, Figure::count(stats.timed)));
        }
        if group.owner().is_none() {
            figures.extend(run.measure(WATCH_LAG, &group.labels, scope).map(|lag| (Measure::WatchLag, lag)));
        }
        if served == 0 {
            self.unserved.push(group.clone());
        } else {
            let latency = |statistic| Some((Measure::Latency(statistic), stats.figure(statistic)?));
            figures.splice(
                ..0,
                [Statistic::P50, Statistic::P90, Statistic::P99].into_iter().filter_map(latency),
            );
        }
        self.figures.extend(figures.into_iter().map(|(measure, figure)| ((group.clone(), measure), figure)));
    }
}
