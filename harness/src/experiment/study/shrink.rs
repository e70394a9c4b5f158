//! Cuts a failed run's scenario down, for as long as the same check still fails.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

pub use super::question::Shrinking;
use super::{Answer, Study, records::Done};
use crate::{
    judge::{Summary, Verdict, words},
    report::{study::Page, tables::Table},
    scenario::{Check, Diagnostic, Fault, FaultKind, Phase, Problem, Scenario, Time},
};

pub const SMALLEST_FILE: &str = "smallest.yaml";
const SHORTEST: Duration = Duration::from_millis(250);
const MAX_HALVINGS: usize = 3;

/// Says whether a candidate still fails, given what was changed in words.
pub type Oracle<'a> = dyn FnMut(&Scenario, &str) -> Result<bool> + 'a;

/// Changes `best` only to candidates that fail.
pub fn minimise(best: &mut Scenario, phase: Option<&str>, fails: &mut Oracle<'_>) -> Result<()> {
    let mut rejected: Vec<Scenario> = Vec::new();
    let mut attempt = |best: &mut Scenario, what: &str, change: &dyn Fn(&mut Scenario)| {
        let mut candidate = best.clone();
        change(&mut candidate);
        let works = candidate != *best && !rejected.contains(&candidate) && fails(&candidate, what)?;
        if works {
            *best = candidate;
        } else {
            rejected.push(candidate);
        }
        anyhow::Ok(works)
    };
    if let Some(name) = phase {
        attempt(best, "only its phase", &|scenario| scenario.retain_phases(|one| one.name == name))?;
    }
    attempt(best, "one trial", &|scenario| scenario.phases.iter_mut().for_each(|one| one.repeat = 1))?;

    // Halves, then quarters, and so on down to single faults.
    let count = |scenario: &Scenario| scenario.faults().count();
    let mut size = count(best);
    loop {
        size = size.min(count(best)).div_ceil(2);
        let mut first = 0;
        while first < count(best) {
            let dropped = first..count(best).min(first + size);
            let kinds: Vec<&str> = best.faults().skip(first).take(size).map(FaultKind::name).collect();
            let what = format!("{} less {}", words::count(count(best), "fault"), kinds.join(", "));
            let drop = |scenario: &mut Scenario| {
                let mut numbers = 0..;
                for phase in &mut scenario.phases {
                    phase.faults.retain(|_| numbers.next().is_some_and(|number| !dropped.contains(&number)));
                }
            };
            if !attempt(best, &what, &drop)? {
                first += size;
            }
        }
        if size <= 1 {
            break;
        }
    }

    attempt(best, "no idle phases", &|scenario| {
        let is_needed = |one: &Phase| !one.faults.is_empty() || Some(&*one.name) == phase;
        let last = scenario
            .phases
            .last()
            .filter(|_| !scenario.phases.iter().any(is_needed))
            .map(|last| last.name.clone());
        scenario.retain_phases(|one| is_needed(one) || Some(&one.name) == last.as_ref());
    })?;
    for number in 0..count(best) {
        attempt(best, "no repetition", &|scenario| nth(scenario, number).0.every = None)?;
        let halve = |scenario: &mut Scenario| {
            let (fault, end) = nth(scenario, number);
            let half = fault.length.map_or(end, |length| length.0).min(end - fault.at.0) / 2;
            if fault.kind.lasts() && half >= SHORTEST {
                fault.length = Some(Time(Duration::from_millis(half.as_millis() as u64)));
            }
        };
        for _ in 0..MAX_HALVINGS {
            if !attempt(best, "a fault half as long", &halve)? {
                break;
            }
        }
    }
    Ok(())
}

/// A fault by its place among all, and the length of its phase.
fn nth(scenario: &mut Scenario, number: usize) -> (&mut Fault, Duration) {
    let mut all = scenario.phases.iter_mut().flat_map(|phase| {
        let end = phase.length.0;
        phase.faults.iter_mut().map(move |fault| (fault, end))
    });
    all.nth(number).expect("the number is below the count")
}

impl Shrinking {
    /// The first check that the run failed, or the first whose text has `wanted` in it.
    pub fn target(
        summary: &Summary,
        wanted: &str,
        run: &str,
    ) -> Result<(String, Option<String>), Diagnostic> {
        let mut failed = summary.checks.iter().filter(|check| check.verdict == Verdict::Fail);
        let found = failed.find(|check| check.check.contains(wanted)).ok_or_else(|| {
            match summary.failures().as_slice() {
                [] => Problem::new("this run failed no check, so there is nothing to shrink"),
                failures => Problem::new(format!("this run failed no check like `{wanted}`"))
                    .hint(format!("it failed: {}", failures.join("; "))),
            }
            .in_file(run, "")
        })?;
        if found.check.parse::<Check>().is_ok_and(|check| check.needs_faults()) {
            let problem = Problem::new(format!(
                "`{}` would fail with no faults at all, so none is its cause",
                found.check
            ));
            return Err(problem.hint("choose another failed check with --check").in_file(run, ""));
        }
        Ok((found.check.clone(), found.phase.clone()))
    }

    fn is_failed_by(&self, run: &Done) -> bool {
        let mut failed = run.summary.checks.iter().filter(|check| check.verdict == Verdict::Fail);
        failed.any(|check| check.check == self.check && check.phase == self.phase)
    }

    /// Other checks would only distract, except those that let a run go on past a crash.
    fn focus(&self, mut scenario: Scenario) -> Scenario {
        let phases = scenario.phases.iter_mut().map(|phase| (Some(phase.name.clone()), &mut phase.checks));
        for (phase, checks) in phases.chain([(None, &mut scenario.checks)]) {
            checks.retain(|check| {
                (phase == self.phase && check.to_string() == self.check) || check.is_standing_metric()
            });
        }
        scenario
    }

    pub fn run(&self, study: &mut Study<'_>) -> Result<Answer> {
        let mut best = self.focus(study.base.plan.scenario.clone());
        let before = best.faults().count();
        let mut steps = Vec::new();
        let mut outcomes = Vec::new();
        let work = self.shrink(study, &mut best, &mut steps, &mut outcomes);
        let complete = work.is_ok();

        let after = best.faults().count();
        let failed = outcomes.iter().filter(|failed| **failed).count();
        let check = &self.check;
        let runs = words::count(outcomes.len(), "fresh run");
        let headline = if complete {
            format!(
                "{after} of {} left. `{check}` failed in {failed} of {runs}.",
                words::count(before, "fault")
            )
        } else {
            format!("{after} of {} left so far.", words::count(before, "fault"))
        };
        let file = study.save(SMALLEST_FILE, &format!("Written by `chaos shrink`. {headline}"), &best)?;
        let mut notes: Vec<String> = best
            .phases
            .iter()
            .flat_map(|phase| &phase.faults)
            .map(|fault| {
                format!(
                    "Left: `{}`",
                    serde_json::to_string(fault)
                        .unwrap_or_default()
                        .replace('"', "")
                        .replace(':', ": ")
                        .replace(',', ", ")
                )
            })
            .collect();
        notes.push(format!("Run it with `chaos run {}`.", file.display()));
        let details = json!({
            "check": check,
            "phase": self.phase,
            "faults_before": before,
            "faults_after": after,
            "file": SMALLEST_FILE,
            "reproduced": failed,
            "repeats": outcomes.len(),
            "runs": study.done.len(),
        });
        let page = Page {
            sections: Vec::new(),
            title: format!("The smallest failure of {}", best.name),
            headline,
            notes,
            table: Table::new(&["tried", "result"], 2, steps),
            plots: Vec::new(),
            runs: study.done.iter().map(Done::link).collect(),
        };
        let verdict = if complete && failed > 0 { Verdict::Pass } else { Verdict::Inconclusive };
        study.conclude(Answer::new(&study.records.manifest, verdict, complete, details, page), work)
    }

    fn shrink(
        &self,
        study: &mut Study<'_>,
        best: &mut Scenario,
        steps: &mut Vec<Vec<String>>,
        outcomes: &mut Vec<bool>,
    ) -> Result<()> {
        let tries = usize::from(self.tries);
        let repeat = usize::from(self.repeat);
        let mut fails = |candidate: &Scenario, what: &str| {
            // Such as a `restore` that has lost its `snapshot`.
            if !candidate.is_valid() {
                return Ok(false);
            }
            let left = repeat + tries * (candidate.faults().count() + 2);
            let mut failed = false;
            for round in 1..=tries {
                let name = format!("{:03}-try{round}", steps.len() + 1);
                failed = failed || self.is_failed_by(study.run_copy(&name, what, candidate, left)?);
            }
            steps.push(vec![
                what.to_owned(),
                if failed { "still fails" } else { "no longer fails" }.to_owned(),
            ]);
            Ok(failed)
        };
        minimise(best, self.phase.as_deref(), &mut fails)?;
        // The runs that chose it were bound to fail, so only fresh ones say how often it does.
        for round in 1..=repeat {
            let run =
                study.run_copy(&format!("smallest-run{round}"), "the smallest", best, repeat + 1 - round)?;
            outcomes.push(self.is_failed_by(run));
        }
        Ok(())
    }
}
