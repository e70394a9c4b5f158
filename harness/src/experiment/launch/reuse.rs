//! Runs one after another on the same control planes, where that cannot colour their results.

use std::{path::Path, time::Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Launch,
    follow::{Running, follow},
    judge_recorded,
};
use crate::{
    experiment::{Observer, Signals},
    judge::{Run, Summary, Verdict},
    provision::kept::{CUMULATIVE, LIFETIME, leaves_no_mark},
    runner::{Child, Job, Task},
};

/// The control planes of the last run. They end when this is dropped.
pub struct Reusable {
    child: Child,
    /// All that decides how they were started.
    built_from: Value,
    born: Instant,
}

impl Launch {
    /// As `run`, on `last` if that fits. It leaves its own control planes there, if they may serve again.
    pub fn run_after(
        &self,
        last: &mut Option<Reusable>,
        out: &Path,
        signals: &Signals,
        observer: &mut dyn Observer,
    ) -> Result<(Run, Summary)> {
        let scenario = &self.plan().scenario;
        if !self.backend.is_sandboxed() || !leaves_no_mark(scenario) {
            *last = None;
            return self.run(out, signals, observer);
        }
        let built_from = json!([scenario.cluster, scenario.observes(), self.binaries]);
        let fits = |last: &Reusable| {
            last.built_from == built_from && last.born.elapsed() + 2 * scenario.length() < LIFETIME
        };
        let (child, born) = last.take().filter(fits).map(|last| (last.child, last.born)).unzip();
        let born = born.unwrap_or_else(Instant::now);
        let job = self.job(out, Task::Play, if child.is_some() { &CUMULATIVE } else { &[] })?;
        let mut running = Running::start(Job { keeps: true, ..job }, child)?;
        let [recorded] = follow([&mut running], signals, observer);
        let (run, summary) = judge_recorded(recorded, out, signals)?;
        // A cluster that has lost a write, say, is no new cluster.
        let is_sound = summary.doubts.is_empty()
            && summary.checks.iter().all(|check| !check.standing || check.verdict == Verdict::Pass);
        if is_sound && !running.child.has_exited() {
            *last = Some(Reusable { child: running.child, built_from, born });
        }
        Ok((run, summary))
    }
}
