//! Looks for bugs in a program. One run plays all the plans, in one cluster, and a further run carries a hunt on.

mod answer;
mod finding;
mod progress;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

pub(super) use self::answer::answer;
use self::progress::Reporter;
pub use super::question::Hunting;
use super::{Answer, Setting, Study, records::run_folders};
use crate::{
    experiment::{Interrupted, Launch, Shard},
    history,
    judge::{
        Run,
        workload::{Hunted, Standing},
    },
    runner::{HuntOrder, Task},
};

/// No part of the question, so that a larger one carries a hunt on.
#[derive(Clone, Copy)]
pub struct Budget {
    pub time: Duration,
    pub plans: Option<usize>,
}

/// Those in a study's folder, each with its own folder.
fn runs_in(folder: &Path) -> Result<Vec<(PathBuf, Run)>> {
    let begun = run_folders(folder).into_iter().filter(|run| run.join(history::FILE_NAME).is_file());
    begun.map(|run| Ok((run.clone(), Run::read(&run.join(history::FILE_NAME))?))).collect()
}

impl Hunting {
    pub fn run(&self, study: &mut Study<'_>, budget: Budget) -> Result<Answer> {
        let work = self.hunt(study, budget);
        let folder = study.folder().canonicalize()?;
        let answer = answer(&study.records.manifest, std::slice::from_ref(&folder), &folder, work.is_ok())?;
        study.conclude(answer, work)
    }

    fn hunt(&self, study: &mut Study<'_>, budget: Budget) -> Result<()> {
        let earlier = runs_in(study.folder())?;
        let hunted = Hunted::of(earlier.iter().filter_map(|(_, run)| run.plays()), |_| true);
        let own =
            hunted.plans.keys().copied().filter(|plan| Shard::has_name(study.setting.shard, &plan.text));
        let (done, open): (Vec<_>, Vec<_>) = own.cloned().partition(|plan| hunted.next(plan).is_none());
        let spent: Duration = earlier.iter().map(|(_, run)| Duration::from(run.timeline.last)).sum();
        let time = budget.time.saturating_sub(spent);
        let plans = budget.plans.map(|plans| plans.saturating_sub(done.len()));
        let has_suspect = open.iter().any(|plan| hunted.standing(plan) == Standing::Suspect);
        let went_well = earlier.last().is_some_and(|(_, run)| answer::failure(run).is_none());
        if went_well && !has_suspect && (open.is_empty() || time.is_zero() || plans == Some(0)) {
            let started = earlier.last().map_or("", |(_, run)| &run.start.started);
            study.setting.audience.say(&format!(
                "nothing is played: these results are from {started}. If the program has changed since, choose another --out"
            ));
            return Ok(());
        }

        let name = format!("{:04}", run_folders(study.folder()).len() + 1);
        let prepared = study.base.with(&[], study.seed(&name))?;
        let Setting { target, signals, audience, shard, .. } = &mut study.setting;
        let launch = Launch::new(prepared, target, signals, *audience)?;
        let out = study.records.begin(&name)?;
        let order = HuntOrder { time, plans, patterns: self.patterns.clone(), shard: *shard, done };
        let mut reporter = Reporter::new(*audience, &launch.plan().scenario, order.clone());
        let recorded = launch.record(&out, Task::Hunt(order), signals, &mut reporter);
        if signals.received().is_some() {
            return Err(Interrupted.into());
        }
        recorded.map(drop).with_context(|| out.display().to_string())
    }
}
