//! From figures to verdicts.
//!
//! A check passes if it holds, and would have held had the experiment been sound. It fails if it is missed, and
//! would have been missed had the experiment been sound. Anything else is inconclusive.

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::{fmt, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use super::{
    CheckResult, Figure, Run, Scope,
    accidents::{Accident, Pardon},
    notes::Notes,
    query::Query,
};
use crate::scenario::{Check, Labels, Metric};

const WAITED_IN_VAIN: &str = "the wait was given up or nothing succeeded, so the true figure is higher";

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Inconclusive,
    Fail,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        })
    }
}

/// One check, with the figure that it is held to.
struct Case<'a> {
    run: &'a Run,
    check: &'a Check,
    query: &'a Query<'a>,
    figure: Figure,
    is_standing: bool,
}

/// The phases' checks, the whole run's, and then the standing ones.
pub fn check_results(run: &Run, notes: &mut Notes) -> Vec<CheckResult> {
    let scenario = &run.start.scenario;
    let phases = scenario.phases.iter().enumerate();
    let own: Vec<(&Check, Scope)> = phases
        .flat_map(|(index, phase)| phase.checks.iter().map(move |check| (check, Scope::Phase(index))))
        .chain(scenario.checks.iter().map(|check| (check, Scope::Run)))
        .collect();
    let mut results: Vec<CheckResult> =
        own.iter().map(|&(check, scope)| judge(run, check, scope, None, notes)).collect();

    let queries: Vec<Query<'_>> =
        own.iter().filter_map(|(check, scope)| run.query(check.metric, &check.labels, *scope)).collect();
    let all = Labels::default();
    for check in Check::standing().filter(|check| run.can_show(check.metric, &all)) {
        let is_replaced = queries
            .iter()
            .any(|own| own.metric == check.metric && own.scope == Scope::Run && *own.labels == all);
        if !is_replaced {
            results.push(judge(run, &check, Scope::Run, Some(&queries), notes));
        }
    }
    results
}

/// A standing check comes with the scenario's own, and keeps what those do not count.
fn judge(
    run: &Run,
    check: &Check,
    scope: Scope,
    own: Option<&[Query<'_>]>,
    notes: &mut Notes,
) -> CheckResult {
    let query = run.query(check.metric, &check.labels, scope);
    let query = query.map(|query| Query { except: own.unwrap_or_default(), ..query });
    let figure = query.as_ref().and_then(|query| run.answer(query));
    let (verdict, reason) = match (&query, figure) {
        (None, _) => (Verdict::Inconclusive, Some("the phase never began".to_owned())),
        (Some(query), None) => {
            let distrust = run.distrust(query);
            if distrust.is_none() && run.timeline.cut_short().is_none() {
                notes.doubts.insert(format!(
                    "`{check}` had no data. Its client was not served, or no load or fault gives it any in that time."
                ));
            }
            (Verdict::Inconclusive, distrust.or(Some("no data".to_owned())))
        }
        (Some(query), Some(figure)) => {
            Case { run, check, query, figure, is_standing: own.is_some() }.decide(notes)
        }
    };
    let missed_with = figure.filter(|_| verdict == Verdict::Fail);
    CheckResult {
        causes: missed_with.map(|figure| run.causes_of(check, scope, figure.value)).unwrap_or_default(),
        check: check.to_string(),
        phase: match scope {
            Scope::Phase(phase) => Some(run.phase_name(phase).to_owned()),
            Scope::Run => None,
        },
        value: figure.map(|figure| figure.value.into()),
        verdict,
        standing: own.is_some(),
        unbounded: figure.is_some_and(|figure| figure.unbounded),
        reason,
    }
}

impl Case<'_> {
    fn decide(&self, notes: &mut Notes) -> (Verdict, Option<String>) {
        let Self { check, figure, .. } = self;
        if self.holds_for(*figure) {
            let reservation = self.reservation();
            return (if reservation.is_some() { Verdict::Inconclusive } else { Verdict::Pass }, reservation);
        }
        if figure.unbounded && check.holds(f64::INFINITY) {
            return (
                Verdict::Inconclusive,
                Some("the true figure is higher, by an unknown amount".to_owned()),
            );
        }
        if let Some(cause) = self.why_too_mild() {
            return (Verdict::Inconclusive, Some(format!("missed, but {cause}")));
        }
        let Some(accident) = self.why_too_harsh() else {
            return (Verdict::Fail, figure.unbounded.then(|| WAITED_IN_VAIN.to_owned()));
        };
        notes.doubts.extend(advice(accident).map(str::to_owned));
        (Verdict::Inconclusive, Some(format!("missed, but {accident}")))
    }

    fn holds_for(&self, figure: Figure) -> bool {
        let highest = if figure.unbounded { f64::INFINITY } else { figure.value };
        self.check.holds_throughout(figure.value..=highest)
    }

    fn accidents(&self) -> impl Iterator<Item = Accident> {
        Accident::ALL.into_iter().filter(|accident| accident.befell(self.run, self.query.scope))
    }

    /// Why the figure may be milder than the truth, and the values that the truth may then have.
    fn worse(&self) -> Option<(String, RangeInclusive<f64>)> {
        let accident = self.accidents().find(|accident| accident.spares_the_cluster() && !self.is_standing);
        let cause =
            accident.map(|accident| accident.to_string()).or(self.figure.unseen.map(str::to_owned))?;
        let values = match self.check.metric {
            Metric::LbBackendsUp => 0.0..=self.figure.value,
            _ => self.figure.value..=f64::INFINITY,
        };
        Some((cause, values))
    }

    /// Why a check that holds still does not pass.
    fn reservation(&self) -> Option<String> {
        let worse = self.worse().filter(|(_, values)| !self.check.holds_throughout(values.clone()));
        let unlabelled = || {
            let query = self
                .check
                .labels
                .may_be_unknown()
                .then(|| Query { with_unlabelled: true, ..self.query.clone() })?;
            (!self.holds_for(self.run.answer(&query)?))
                .then(|| "held, but failures that reached no backend, or requests retried on another, might be its own".to_owned())
        };
        self.run
            .distrust(self.query)
            .or(worse.map(|(cause, _)| format!("held, but {cause}")))
            .or_else(unlabelled)
    }

    /// For a miss such as `stalled > 0`: what may have kept the trouble from showing.
    fn why_too_mild(&self) -> Option<String> {
        let worse = self.worse().filter(|(_, values)| self.check.holds_somewhere(values.clone()));
        worse.filter(|_| !self.figure.unbounded).map(|(cause, _)| cause)
    }

    /// For a miss such as `errors == 0`: the accident without which the check might have held.
    fn why_too_harsh(&self) -> Option<Accident> {
        // What the harness held up may end in a later phase.
        let reach = |accident: Accident| match accident {
            Accident::Stopped | Accident::Behind => Scope::Run,
            _ => self.query.scope,
        };
        let befallen =
            Accident::ALL.into_iter().filter(|accident| accident.befell(self.run, reach(*accident)));
        // No accident of the experiment excuses a crash or a lost write.
        let accidents: Vec<Accident> = befallen.filter(|_| !self.check.is_standing_metric()).collect();
        let might_hold_without = |accidents: &[Accident]| {
            let pardon = Pardon::of(accidents, self.run, self.query.scope);
            let Some(best) = self.run.answer(&Query { pardon: Some(&pardon), ..self.query.clone() }) else {
                return true;
            };
            let value = if self.figure.unbounded { f64::INFINITY } else { self.figure.value };
            !best.unbounded && self.check.holds_somewhere(best.value.min(value)..=best.value.max(value))
        };
        let alone = accidents.iter().find(|&&accident| might_hold_without(&[accident]));
        alone.or(accidents.last().filter(|_| accidents.len() > 1 && might_hold_without(&accidents))).copied()
    }
}

/// The other accidents are doubts of their own, whatever the checks say.
fn advice(accident: Accident) -> Option<&'static str> {
    match accident {
        Accident::Starved => {
            Some("A check was missed while other processes took the CPU. Run it again on a quieter host.")
        }
        Accident::Behind => Some(
            "A check was missed by no more than the harness itself was behind. Lower the load's `rate`, or use more cores.",
        ),
        Accident::Stopped | Accident::Unconfirmed | Accident::CutShort => None,
    }
}
