//! The sets of requests that a comparison holds against each other.

use std::fmt;

use super::{Run, Scope, accidents::Accident};
use crate::scenario::{Labels, Load, Metric};

/// The API requests of one phase, those of one load or one program in it, or the samples of one load.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    pub phase: String,
    pub(super) labels: Labels,
    pub(super) is_samples: bool,
}

impl Group {
    /// Those of a run that have any request, each with its phase.
    pub(super) fn all(run: &Run) -> Vec<(Self, Scope)> {
        let scenario = &run.start.scenario;
        let is_client = |load: &Load| matches!(load, Load::Requests(_) | Load::Probe(_));
        // Among the requests of a large client, those of a small one move no percentile.
        let has_several = scenario.load.values().filter(|load| is_client(load)).count() > 1;
        let apart = scenario.load.iter().filter_map(|(name, load)| {
            let is_samples = matches!(load, Load::Exec(_) | Load::Converge(_));
            (is_samples || (has_several && is_client(load))).then(|| (Labels::of_load(name), is_samples))
        });
        let programs = scenario
            .programs
            .keys()
            .flat_map(|name| [(Labels::of_program(name), false), (Labels::of_load(name), true)]);
        let selections: Vec<(Labels, bool)> =
            [(Labels::default(), false)].into_iter().chain(apart).chain(programs).collect();
        let of_phase = |phase: usize| {
            selections.iter().cloned().map(move |(labels, is_samples)| {
                (Self { phase: run.phase_name(phase).to_owned(), labels, is_samples }, Scope::Phase(phase))
            })
        };
        run.phases()
            .flat_map(of_phase)
            .filter(|(group, scope)| run.stats(*scope, &group.labels).timed > 0)
            .collect()
    }

    /// The load or the program.
    pub fn owner(&self) -> Option<&str> {
        self.labels.owner()
    }

    /// A metric with this group's label.
    pub(super) fn name_of(&self, metric: impl fmt::Display) -> String {
        let label = if self.labels.program.is_some() { "program" } else { "load" };
        self.owner().map_or(metric.to_string(), |owner| format!("{metric}{{{label}={owner}}}"))
    }

    /// Why its figures may be milder than the truth.
    pub(super) fn doubt(&self, run: &Run, scope: Scope) -> Option<String> {
        let accident = Accident::ALL
            .into_iter()
            .find(|accident| accident.spares_the_cluster() && accident.befell(run, scope));
        let distrust = || run.distrust(&run.query(Metric::Requests, &self.labels, scope)?);
        accident.map(|accident| accident.to_string()).or_else(distrust).or_else(|| run.recorded_doubt())
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_samples { "samples" } else { "requests" };
        let whose = self.owner().map(|owner| format!(" of `{owner}`")).unwrap_or_default();
        write!(f, "{what}{whose} in the phase `{}`", self.phase)
    }
}
