//! Whether the experiment was the one that was planned. Each way in which it was not keeps the run from passing.

use super::Checker;
use crate::{
    history::Event,
    judge::{
        FaultRecord, Run,
        notes::{FEW, Notes},
        words::seconds,
    },
    scenario::FaultKind,
};

const MOST_FAULTS: usize = 5;

#[derive(Default)]
pub struct Soundness {
    recorded: Vec<String>,
    /// Whether one of those is about the whole run, and not about one program's samples.
    doubts_all: bool,
}

impl Run {
    /// For a comparison, which has no verdict of each run to rely on.
    pub(in crate::judge) fn recorded_doubt(&self) -> Option<String> {
        self.checker::<Soundness>()
            .doubts_all
            .then(|| "the run is in doubt, for a reason that its report gives".to_owned())
    }
}

impl Checker for Soundness {
    fn take(&mut self, event: &Event, _: &Run) {
        if let Event::Doubt { text, load, .. } = event {
            self.doubts_all |= load.is_none();
            self.recorded.push(text.clone());
        }
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        notes
            .doubts
            .extend(run.timeline.cut_short().map(|reason| format!("The run was cut short: {reason}.")));
        for stop in run.host.stops_in(run.timeline.played()).take(FEW) {
            notes.doubts.insert(format!(
                "The harness itself was stopped or behind for {} from {:.1} s, which is no fault of the cluster's. \
                 Run it again on a host that stays awake and has CPU to spare.",
                seconds((stop.end - stop.start).seconds()),
                stop.start.seconds()
            ));
        }
        // A step's flaw is told by the fault that it ended.
        let is_told = |fault: &&FaultRecord| {
            let proof = run.faults.parent_of(fault).and_then(|parent| parent.injected.as_ref());
            proof.is_some_and(|proof| !proof.confirmed)
        };
        let flaws = run.faults.iter().filter(|fault| !is_told(fault)).filter_map(|fault| {
            let (what, flaw) = match fault.flaw() {
                Some(flaw) => ("The fault", flaw),
                None => ("The healing of", fault.healing_flaw()?),
            };
            let advice = if fault.outlasts_its_phase() {
                " Lengthen the phase, or shorten the fault's `for`."
            } else if run.timeline.cut_short().is_none() && !FaultKind::is_procedure(&fault.kind) {
                " Check that it can act at that moment, beside the other faults."
            } else {
                ""
            };
            // A program's own lines may follow ours.
            let (flaw, quoted) = flaw.split_at(flaw.find('\n').unwrap_or(flaw.len()));
            Some(format!(
                "{what} \"{}\" at {:.1} s was not confirmed: {flaw}.{advice}{quoted}",
                fault.text,
                fault.start.seconds()
            ))
        });
        notes.doubts.extend(flaws.take(MOST_FAULTS));
        notes.doubts.extend(missing_faults(run).take(FEW));
        notes.doubts.extend(self.recorded.iter().cloned());
    }
}

/// Of the trials that were played to their end, those whose history lacks a fault that was planned.
fn missing_faults(run: &Run) -> impl Iterator<Item = String> {
    run.timeline
        .trials
        .iter()
        .filter(|trial| trial.settling.is_some() && run.timeline.cut_short().is_none())
        .filter_map(|trial| {
            let planned = run.start.scenario.phases[trial.phase].occurrences().len();
            let seen = run.faults.of_trial(trial).filter(|fault| fault.parent.is_none()).count();
            let phase = run.phase_name(trial.phase);
            (seen < planned).then(|| {
                format!(
                    "The history has only {seen} of the {planned} faults that were planned for `{phase}`."
                )
            })
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    #[test]
    fn a_planned_fault_that_left_no_trace_keeps_a_run_from_passing() {
        let mut story = Story::new("{load: {}, phases: [{for: 5s, faults: [freeze: {node: cp1}]}]}");
        story
            .clone()
            .at(15.0, "settling", json!({}))
            .end()
            .judge()
            .is(Inconclusive)
            .doubts("only 0 of the 1 faults");
        story.lasting("freeze", 0.0, 10.0, 15.0).at(15.0, "settling", json!({})).end().judge().is(Pass);
    }

    #[test]
    fn a_stop_of_the_harness_is_not_blamed_on_the_cluster() {
        let suspended = |late: f64| {
            let mut story = Story::checking("errors == 0");
            story
                .request(11.0, 5.0, json!({"late": late, "outcome": "timeout"}))
                .requests(16.0, 9, 0.1, "ok");
            story.end().judge()
        };
        suspended(4.9).is(Inconclusive).doubts("harness itself was stopped or behind for 4.9 s from 11.0 s");
        suspended(0.0).fails_on("errors == 0");
    }

    #[test]
    fn a_stop_keeps_a_run_from_passing_unless_it_came_before_the_first_phase() {
        let stopped = |since: f64| {
            Story::checking("errors == 0").at(since + 2.0, "behind", json!({"since": since})).end().judge()
        };
        stopped(11.0).is(Inconclusive);
        stopped(3.0).is(Pass);
    }

    #[test]
    fn a_stop_excuses_nothing_that_came_before_it_or_in_a_later_trial() {
        for due in [10.5, 21.0] {
            let mut story = Story::checking("errors == 0");
            story.at(14.0, "behind", json!({"since": 12})).trial(20.0, 0);
            story.request(due, 0.1, json!({"outcome": "error"})).end().judge().fails_on("errors == 0");
        }
    }

    #[test]
    fn a_stop_excuses_what_it_held_up_until_the_next_phase() {
        let slow_from = |due: f64| {
            let mut story = Story::new("phases: [{for: 3s}, {for: 3s, checks: [latency.max < 1s]}]");
            story.at(15.0, "behind", json!({"since": 11})).trial(15.1, 1);
            story.request(due, 2.7, json!({})).end().judge()
        };
        slow_from(12.5).is(Inconclusive).explains("the harness itself was stopped");
        slow_from(16.5).fails_on("latency.max < 1s");
    }

    #[test]
    fn without_requests_a_stop_shows_as_a_hole_in_the_hosts_seconds() {
        for (second, verdict) in [(12.0, Pass), (17.0, Inconclusive)] {
            let mut story = Story::new("{load: {}, phases: [{for: 9s}]}");
            story.host(11.0, 0.0, 0.1).host(second, 0.0, 0.1).end().judge().is(verdict);
        }
    }
}
