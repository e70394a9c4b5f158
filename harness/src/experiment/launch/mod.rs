//! One run, from a source to a judged results folder.

mod follow;
mod opening;
mod pair;
mod reuse;

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use self::follow::{Running, follow};
pub(super) use self::{opening::shell_word, pair::record_pair, reuse::Reusable};
use super::{Fitted, Observer, Prepared, Signals, Target, prepared::missing_command};
use crate::{
    cluster::Binaries,
    history,
    judge::{RULES, Run, Summary},
    lab::sandbox,
    provision::BackendConfig,
    report,
    runner::Task,
    scenario::{Load, Plan, Scenario},
    tools,
};

pub const SCENARIO_FILE: &str = "scenario.yaml";
const FEWEST_DESCRIPTORS: u64 = 1024;

/// A prepared scenario with its programs found and its seed chosen.
pub struct Launch {
    prepared: Prepared,
    target: Target,
    binaries: Binaries,
    backend: BackendConfig,
}

impl Launch {
    pub fn new(
        prepared: Prepared,
        target: &Target,
        signals: &Signals,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let Fitted { mut prepared, discovery } = prepared.fit(target, signals, observer)?;
        check_host(&prepared.plan.scenario)?;
        // In a built-in scenario it is the host that lacks it.
        missing_command(&prepared.plan).map_or(Ok(()), |missing| Err(anyhow!("{missing}")))?;
        prepared.plan.scenario.seed.get_or_insert_with(|| fastrand::u32(..).into());
        let (binaries, backend) = target.prepare(discovery, &prepared.plan, signals, observer)?;
        Ok(Self { prepared, target: target.clone(), binaries, backend })
    }

    pub fn plan(&self) -> &Plan {
        &self.prepared.plan
    }

    /// Runs it into a folder, and writes the reports.
    pub fn run(&self, out: &Path, signals: &Signals, observer: &mut dyn Observer) -> Result<(Run, Summary)> {
        judge_recorded(self.record(out, Task::Play, signals, observer), out, signals)
    }

    /// Runs it and only records. A command in the phases' place gives its status.
    pub fn record(
        &self,
        out: &Path,
        task: Task,
        signals: &Signals,
        observer: &mut dyn Observer,
    ) -> Result<Option<i32>> {
        let recorded = self.job(out, task, &[]).and_then(|job| {
            let [status] = follow([&mut Running::start(job, None)?], signals, observer);
            status
        });
        let taken_down = self.backend.take_down(observer);
        if let (Err(error), Err(_)) = (&recorded, &taken_down) {
            observer.say(&format!("error: {error:#}"));
        }
        taken_down.and(recorded)
    }
}

/// Whatever was recorded is worth its reports, even where the run failed or was killed.
fn judge_recorded(recorded: Result<Option<i32>>, out: &Path, signals: &Signals) -> Result<(Run, Summary)> {
    let judged = judge(&out.join(history::FILE_NAME), out);
    match recorded {
        Err(error) if signals.received().is_none() => Err(error),
        _ => judged,
    }
}

/// Judges a history, and writes its reports into a folder.
pub fn judge(history: &Path, folder: &Path) -> Result<(Run, Summary)> {
    let run = Run::read(history)?;
    let summary = run.summary();
    report::write_all(&run, &summary, folder)
        .with_context(|| format!("cannot write the reports in {}", folder.display()))?;
    Ok((run, summary))
}

/// A run's stored summary. One that an earlier release judged is judged again, and its files are left as they are.
pub fn stored_summary(run: &Path) -> Option<Summary> {
    let stored: Summary =
        serde_json::from_slice(&std::fs::read(run.join(report::SUMMARY_FILE)).ok()?).ok()?;
    let again = (stored.rules < RULES).then(|| Run::read(&run.join(history::FILE_NAME)).ok()).flatten();
    Some(again.map_or(stored, |run| run.summary()))
}

/// Refuses a host on which the run would go wrong for a reason of our own.
fn check_host(scenario: &Scenario) -> Result<()> {
    let limit = sandbox::descriptor_limit();
    // Requests that failed for want of one would be blamed on the cluster.
    ensure!(
        limit >= FEWEST_DESCRIPTORS,
        "this shell has a hard limit of {limit} descriptors, and a run needs {FEWEST_DESCRIPTORS}\nraise `ulimit -Hn`, as root or in limits.conf"
    );

    let clients = scenario
        .load
        .values()
        .filter_map(|load| if let Load::Exec(keys) = load { keys.command.first() } else { None });
    for name in clients
        .chain(scenario.setup.iter().filter_map(|step| step.run.first()))
        .filter(|name| !name.contains('/'))
    {
        tools::which(name).with_context(|| {
            format!("the scenario runs `{name}`, which is not in the tools folder or on PATH")
        })?;
    }
    Ok(())
}
