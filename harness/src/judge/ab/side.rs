//! What a paired comparison needs of one run.

use indexmap::IndexMap;

use crate::{
    judge::{Figure, Group, Run, Scope, Summary, Verdict, accidents::Accident},
    scenario::{Metric, Statistic, Unit, is_program_error},
};

const WATCH_LAG: Metric = Metric::WatchLag(Statistic::P50);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    Latency(Statistic),
    /// Its median.
    WatchLag,
    Errors,
    /// Of a program: how many requests it sent, and the share that got a 4xx which counts as no error.
    Requests,
    Refusals,
}

#[derive(Clone, Default)]
pub struct Side {
    pub(super) figures: IndexMap<(Group, Measure), Figure>,
    /// The groups in which no request succeeded.
    pub(super) unserved: Vec<Group>,
    /// The checks that it did not pass.
    pub(super) missed: Vec<String>,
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
            Self::Refusals => "refusal_rate".to_owned(),
        }
    }

    pub(super) fn is_time(self) -> bool {
        self.unit() == Unit::Seconds
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Latency(_) | Self::WatchLag => Unit::Seconds,
            Self::Errors | Self::Refusals => Unit::Fraction,
            Self::Requests => Unit::Count,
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
        let mut side = Self {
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

    fn measure(&mut self, run: &Run, group: &Group, scope: Scope) {
        let stats = run.stats(scope, &group.labels);
        let mut figures = vec![(Measure::Errors, Figure::exactly(stats.error_rate))];
        let mut served = stats.successes;
        if group.labels.program.is_some() {
            let window = run.timeline.window(scope).unwrap_or_default();
            let refused = run.samples.select(window, |series| {
                let is_refusal = |status: u16| status >= 400 && !is_program_error(status);
                series.is_request_of(&group.labels) && series.labels.status.is_some_and(is_refusal)
            });
            let refused = refused.count();
            served = served.saturating_sub(refused);
            figures.push((Measure::Refusals, Figure::exactly(refused as f64 / stats.count as f64)));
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
