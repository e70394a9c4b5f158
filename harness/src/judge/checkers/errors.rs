//! What the failed requests said, in groups of those that are alike.

use indexmap::IndexMap;

use super::Checker;
use crate::{
    history::{Event, Micros},
    judge::{Run, Scope, notes::Notes, words::count},
    scenario::{Labels, Load, Metric},
};

const MAX_GROUPS: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ErrorGroup {
    pub phase: Option<usize>,
    /// Or a program.
    pub load: String,
    pub message: String,
}

#[derive(Default)]
pub struct Errors(IndexMap<ErrorGroup, (usize, Micros)>);

impl Run {
    /// Each with its count and its first time.
    pub fn errors(&self) -> &IndexMap<ErrorGroup, (usize, Micros)> {
        &self.checker::<Errors>().0
    }

    /// What most of a load's or a program's failures said, in quotes after a comma.
    pub(super) fn commonest_error(&self, name: &str) -> String {
        let groups = self.errors().iter().filter(|(group, _)| group.load == name);
        let most = groups.max_by_key(|(_, (count, _))| *count);
        most.map(|(group, _)| format!(", most with \"{}\"", group.message)).unwrap_or_default()
    }

    /// A caveat, if a load or a program that counts only under these labels had errors which `errors == 0` may be
    /// taken to cover.
    pub(super) fn errors_that_no_check_counts(&self, labels: &Labels) -> Option<String> {
        let on_errors = || {
            self.start
                .scenario
                .all_checks()
                .filter(|check| matches!(check.metric, Metric::Errors | Metric::ErrorRate))
        };
        let bare = on_errors().find(|check| check.labels.load.is_none() && check.labels.program.is_none())?;
        let is_named = on_errors()
            .any(|check| check.labels.load == labels.load && check.labels.program == labels.program);
        let name = labels.load.as_ref().or(labels.program.as_ref())?;
        let key = if labels.load.is_some() { "load" } else { "program" };
        (!is_named && self.stats(Scope::Run, labels).errors > 0).then(|| {
            format!(
                "`{bare}` does not count the errors of `{name}`. For those, check `errors{{{key}={name}}}`."
            )
        })
    }
}

impl Checker for Errors {
    fn take(&mut self, event: &Event, run: &Run) {
        let (t, load, error) = match event {
            Event::Request(request) | Event::Sample(request) if request.outcome.is_failure() => {
                (request.t, &request.load, request.general_error())
            }
            Event::ProgramRequest(request) if request.outcome.is_failure() => {
                (request.t, &request.program, request.error.clone())
            }
            _ => return,
        };
        let phase = run.timeline.trial_at(t).map(|trial| trial.phase);
        if phase.is_none() && matches!(event, Event::Sample(_)) {
            return;
        }
        let message = error.unwrap_or_default();
        let mut group = ErrorGroup { phase, load: load.clone(), message };
        if self.0.len() >= MAX_GROUPS && !self.0.contains_key(&group) {
            group.message = "(other messages)".to_owned();
        }
        self.0.entry(group).or_insert((0, t)).0 += 1;
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        let loads = &run.start.scenario.load;
        notes.for_each_phase(run, |phase| {
            let groups = self.0.iter().filter(|(group, _)| {
                group.phase == Some(phase)
                    && matches!(loads.get(&group.load), Some(Load::Requests(_) | Load::Probe(_)))
            });
            let (group, (most, _)) = groups.max_by_key(|(_, (count, _))| *count)?;
            let stats = run.stats(Scope::Phase(phase), &Labels::default());
            let share = if *most == stats.errors { String::new() } else { format!(", {most} of them") };
            let load = if loads.len() > 1 { format!(" from `{}`", group.load) } else { String::new() };
            let requests = count(stats.count, "request");
            Some(format!("{} of {requests} failed{share} with \"{}\"{load}", stats.errors, group.message))
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::story::Story;

    #[test]
    fn failures_that_differ_only_in_their_object_are_one_finding() {
        let mut story = Story::checking("errors == 0");
        for (object, error) in [("x1", "x1 is full"), ("x2", "x2 is full"), ("x3", "refused")] {
            story.request(11.0, 0.1, json!({"outcome": "error", "object": object, "error": error}));
        }
        story
            .end()
            .judge()
            .fails_on("errors == 0")
            .finds("3 of 4 requests failed, 2 of them with \"… is full\"");
    }
}
