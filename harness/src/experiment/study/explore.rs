//! Runs random schedules of faults until the time is up, and saves each that fails as a scenario.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use serde_json::json;

pub use super::question::Exploration;
use super::{
    Answer, Study,
    records::{Done, Manifest},
    schedule,
};
use crate::{
    experiment::{Prepared, Shard},
    judge::{Verdict, words},
    provision::Capabilities,
    report::{study::Page, tables::Table},
    scenario::{Diagnostic, FaultKind, Problem, Scenario},
};

/// The run with no faults, which shows that the checks can pass at all.
const CONTROL: &str = "0000-no-faults";
/// Drawn only where `--faults` names them, so that a seed keeps its schedules from one release to the next.
const ON_REQUEST: [&str; 4] = ["power_off", "drop_connections", "restart", "expire"];
const MAX_SCHEDULES: usize = 9999;

/// No part of the question, so that a larger one carries an exploration on.
#[derive(Clone, Copy)]
pub struct Budget {
    pub time: Duration,
    /// Over all shards.
    pub schedules: Option<usize>,
}

impl Exploration {
    fn within(&self, capabilities: Capabilities) -> Self {
        let all = FaultKind::DRAWN
            .iter()
            .filter(|kind| capabilities.lacks(kind).is_none() && !ON_REQUEST.contains(kind))
            .map(|&kind| kind.to_owned());
        Self { kinds: if self.kinds.is_empty() { all.collect() } else { self.kinds.clone() }, ..*self }
    }

    pub(super) fn check(&self, base: &Prepared, capabilities: Capabilities) -> Result<(), Diagnostic> {
        if let Some(why) = self.kinds.iter().find_map(|kind| capabilities.lacks(kind)) {
            return Err(Problem::explained(why).in_file("--faults", ""));
        }
        let scenario = &base.plan.scenario;
        if scenario.plays_workload() {
            let problem = Problem::new("this scenario has no phases to put faults in");
            return Err(problem.hint("for its workload, use `chaos hunt`").in_file(&base.source.label, ""));
        }
        if schedule::draw(scenario, &self.within(capabilities), 0).faults().next().is_some() {
            return Ok(());
        }
        let problem = Problem::new(format!(
            "no fault of these kinds fits a cluster of {}",
            words::count(scenario.cluster.control_planes.into(), "control plane")
        ));
        Err(problem
            .hint("use three or more, other --faults, or --break-quorum")
            .in_file(&base.source.label, ""))
    }

    pub fn run(&self, study: &mut Study<'_>, budget: Budget) -> Result<Answer> {
        let work = self.within(study.capabilities).explore(study, budget);
        study.conclude(answer(&study.records.manifest, &study.done, work.is_ok()), work)
    }

    fn explore(&self, study: &mut Study<'_>, budget: Budget) -> Result<()> {
        let original = study.base.plan.scenario.clone();
        let shard = study.setting.shard;
        let numbers = 1..=budget.schedules.unwrap_or(MAX_SCHEDULES);
        let numbers: Vec<usize> = numbers.filter(|number| Shard::has(shard, number - 1)).collect();
        let runs_left = |study: &Study<'_>| {
            budget.time.saturating_sub(study.spent()).div_duration_f64(study.typical_run()) as usize
        };

        let calm = Scenario { seed: Some(study.seed(CONTROL)), ..schedule::without_faults(&original) };
        let left = runs_left(study).clamp(1, numbers.len() + 1);
        if study.run_copy(CONTROL, "no faults", &calm, left)?.summary.verdict == Verdict::Fail {
            return Ok(());
        }
        for (index, number) in numbers.iter().enumerate() {
            let name = format!("{number:04}");
            let left = runs_left(study).min(numbers.len() - index);
            if left == 0 && index > 0 && study.records.finished(&name).is_none() {
                break;
            }
            let seed = study.seed(&name);
            let drawn = Scenario { seed: Some(seed), ..schedule::draw(&original, self, seed) };
            let kinds: Vec<&str> = drawn.faults().map(|kind| kind.name()).collect();
            let title = format!("schedule {name}: {}", kinds.join(", "));
            let summary = &study.run_copy(&name, &title, &drawn, left.max(1))?.summary;
            if summary.verdict == Verdict::Fail {
                let heading =
                    format!("Found by `chaos explore`. It failed:\n{}", summary.failures().join("\n"));
                study.save(format!("failures/{name}.yaml"), &heading, &drawn)?;
            }
        }
        Ok(())
    }
}

/// Beside the folder of runs.
fn saved_as(run: &Done) -> PathBuf {
    run.path.ancestors().nth(2).unwrap_or(&run.path).join(format!("failures/{}.yaml", run.name))
}

pub(super) fn answer(manifest: &Manifest, done: &[Done], complete: bool) -> Answer {
    let (controls, runs): (Vec<&Done>, Vec<&Done>) = done.iter().partition(|run| run.name == CONTROL);
    let with = |verdict: Verdict| runs.iter().filter(move |run| run.summary.verdict == verdict);
    let failed = with(Verdict::Fail).count();
    let unsure = with(Verdict::Inconclusive).count();
    let schedules = words::count(runs.len(), "schedule");
    let broken = controls.iter().find(|run| run.summary.verdict == Verdict::Fail);
    let (verdict, headline) = match broken {
        Some(run) => {
            (Verdict::Fail, format!("It fails with no faults at all: {}.", run.summary.failures().join("; ")))
        }
        None if failed > 0 => (Verdict::Fail, format!("{failed} of {schedules} failed.")),
        None if unsure == runs.len() => {
            (Verdict::Inconclusive, format!("None of {schedules} had a clear verdict."))
        }
        None => (
            if complete { Verdict::Pass } else { Verdict::Inconclusive },
            format!("None of {schedules} failed."),
        ),
    };
    let notes = [
        (!complete).then(|| "It was interrupted, or a shard is missing.".to_owned()),
        (unsure > 0)
            .then(|| format!("{} had no clear verdict; each says why.", words::count(unsure, "schedule"))),
        Some(format!("`--seed {}` draws the same schedules again.", manifest.seed)),
        (failed > 0).then(|| {
            "The paths start in this report's folder. `chaos shrink RUN` finds the faults that matter."
                .to_owned()
        }),
    ];
    let rows = with(Verdict::Fail).map(|run| {
        let kinds: Vec<&str> = run
            .summary
            .faults
            .iter()
            .filter(|fault| fault.phase.is_some())
            .map(|fault| &*fault.kind)
            .collect();
        let paths = [&run.path, &saved_as(run)].map(|path| path.display().to_string());
        [&paths[..], &[kinds.join(", "), run.summary.failures().join("; ")]].concat()
    });
    let failures = with(Verdict::Fail)
        .map(|run| json!({"run": run.path, "scenario": saved_as(run), "checks": run.summary.failures()}));
    let details = json!({
        "schedules": runs.len(),
        "inconclusive": unsure,
        "fails_without_faults": broken.is_some(),
        "failures": failures.collect::<Vec<_>>(),
    });
    let page = Page {
        sections: Vec::new(),
        title: format!("Exploration of {}", manifest.scenario),
        headline,
        notes: notes.into_iter().flatten().collect(),
        table: Table::new(&["run", "scenario", "faults", "failed"], 4, rows),
        plots: Vec::new(),
        runs: done.iter().map(Done::link).collect(),
    };
    Answer::new(manifest, verdict, complete, details, page)
}
