//! Programs under test that stopped when no fault had asked them to, and what a kubelet restarted.

use indexmap::IndexMap;

use super::Checker;
use crate::{
    history::{Event, Micros, quote},
    judge::{
        Figure, Run,
        marks::Marks,
        notes::{FEW, Notes},
        query::Query,
    },
    scenario::{Labels, Metric, Node, Program, Tool},
};

/// One for each static pod of three control planes.
const MOST_RESTARTS: usize = 12;

#[derive(Default)]
pub struct Crashes {
    crashes: Marks,
    /// When and where each program crashed, and how.
    crashed: IndexMap<Program, Vec<(Micros, Node, String)>>,
    /// Stops under a kubelet that are no crash: when, what happened, and why.
    restarts: Vec<(Micros, String, String)>,
}

impl Checker for Crashes {
    fn take(&mut self, event: &Event, _: &Run) {
        match event {
            Event::Stopped { t, program, node, asked: false, exit } => {
                self.crashed.entry(*program).or_default().push((*t, *node, exit.to_string()));
                self.crashes.add(*t, Metric::crashes_of(*program), Labels::of_node(*node), "");
            }
            Event::PodStopped { stopped, program: name, node, killed_for, log_tail, .. } => {
                let program =
                    Tool::CORE.map(Tool::program).into_iter().find(|program| program.name() == name);
                if let Some(reason) = killed_for {
                    if let Some(program) = program {
                        self.crashes.remove(*stopped, Metric::Crashes(program), &Labels::of_node(*node));
                        self.crashed
                            .entry(program)
                            .or_default()
                            .retain(|(t, on, _)| (t, on) != (stopped, node));
                        self.crashes.add(*stopped, Metric::Restarts(program), Labels::of_node(*node), "");
                    }
                    let what = format!("The kubelet stopped {name} on {node} to restart it");
                    self.restarts.push((*stopped, what, format!(": {reason}.")));
                } else if program.is_none() {
                    let why = format!(", and is the kubelet's to restart.{}", quote(log_tail));
                    self.restarts.push((*stopped, format!("{name} on {node} exited by itself"), why));
                }
            }
            _ => {}
        }
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        // A check on restarts is refused where nothing probes.
        let scenario = &run.start.scenario;
        let has_probes = scenario.cluster.liveness.0.is_some()
            || scenario.all_checks().any(|check| check.metric == query.metric);
        let is_watched = matches!(query.metric, Metric::Crashes(_))
            || (has_probes && matches!(query.metric, Metric::Restarts(_)));
        self.crashes.count(query, is_watched)
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        for (program, crashes) in &self.crashed {
            if program.tool().is_none() {
                notes.doubts.insert(format!("{program} stopped unasked, and no check counts its crashes."));
            }
            for (t, node, how) in crashes.iter().take(FEW) {
                notes
                    .grave
                    .push(format!("{program} on {node} stopped unasked {}: it {how}", run.faults.moment(*t)));
            }
        }
        for (t, what, why) in self.restarts.iter().take(MOST_RESTARTS) {
            notes.grave.push(format!("{what} {}{why}", run.faults.moment(*t)));
        }
        if let more @ 1.. = self.restarts.len().saturating_sub(MOST_RESTARTS) {
            notes.grave.push(format!("{more} more restarts are in the history."));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        judge::{Verdict::*, story::Story},
        scenario::Program,
    };

    fn stop(program: &str, node: &str, asked: bool) -> Value {
        json!({"program": program, "node": node, "asked": asked, "exit": {"status": 0, "last_words": ["bye"]}})
    }

    #[test]
    fn a_crash_counts_in_an_unsound_run_too_unless_it_was_asked_for() {
        let mut story = Story::checking("errors == 0");
        story.fault(10.0, false, None).at(11.0, "stopped", stop(Program::BALANCER.0, "lb", false));
        story.judge().fails_on("lb.crashes == 0").finds("exited with status 0 | bye");
        Story::checking("errors == 0")
            .at(11.0, "stopped", stop(Program::BALANCER.0, "lb", true))
            .end()
            .judge()
            .is(Pass);
    }

    #[test]
    fn only_the_stop_that_the_kubelet_caused_is_no_crash() {
        let pod = |program: &str, killed_for: Option<&str>| json!({"stopped": 11.0, "program": program, "node": "cp1", "killed_for": killed_for, "last_words": ["lost"]});
        let mut story = Story::checking("errors == 0");
        story.at(11.0, "stopped", stop("apiserver", "cp1", false));
        story
            .clone()
            .at(12.0, "pod_stopped", pod("kube-apiserver", None))
            .end()
            .judge()
            .fails_on("apiserver.crashes == 0");
        story.at(12.0, "pod_stopped", pod("kube-apiserver", Some("a probe failed")));
        story.at(12.0, "pod_stopped", pod("kube-scheduler", None));
        let judged = story.clone().end().judge();
        judged
            .is(Pass)
            .finds("The kubelet stopped kube-apiserver on cp1")
            .finds("kube-scheduler on cp1 exited");
        assert_eq!(judged.metric("apiserver.restarts"), 1.0);
        story
            .at(13.0, "stopped", stop("apiserver", "cp1", false))
            .end()
            .judge()
            .fails_on("apiserver.crashes == 0");
    }

    #[test]
    fn a_check_replaces_the_standing_one_only_in_its_phase() {
        let mut story = Story::checking("lb.crashes == 1");
        story.at(11.0, "stopped", stop(Program::BALANCER.0, "lb", false)).clone().end().judge().is(Pass);
        story.trial(15.0, 1).at(16.0, "stopped", stop(Program::BALANCER.0, "lb", false));
        story.end().judge().fails_on("lb.crashes == 0");
    }

    #[test]
    fn a_check_with_a_label_replaces_the_standing_one_only_for_that_label() {
        let crashed = |node| {
            Story::checking("etcd.crashes{node=cp1} <= 1")
                .at(11.0, "stopped", stop("etcd", node, false))
                .end()
                .judge()
        };
        crashed("cp1").is(Pass);
        crashed("cp2").fails_on("etcd.crashes == 0");
    }
}
