//! What a results folder holds before its run starts: the resolved scenario, and the history's first line.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{Launch, Prepared, SCENARIO_FILE};
use crate::{
    history::{self, Event, Start},
    provision::Order,
    runner::{Job, Task},
    scenario::{Metric, Scenario},
};

impl Launch {
    /// `unmeasured` is what this run cannot tell, though its backend could.
    pub(super) fn job(&self, out: &Path, task: Task, unmeasured: &[Metric]) -> Result<Job> {
        self.open(out, task, unmeasured).with_context(|| format!("cannot write results to {}", out.display()))
    }

    fn open(&self, out: &Path, task: Task, unmeasured: &[Metric]) -> Result<Job> {
        let Prepared { mut plan, source, .. } = self.prepared.clone();
        let out: PathBuf = std::path::absolute(out)?;
        fs::create_dir(out.join("logs")).and_then(|()| fs::create_dir(out.join("config")))?;
        // A built-in scenario's files go beside its resolved copy, which then runs again as it is.
        let is_self_contained = !source.companions().is_empty();
        source.unpack_companions(&out)?;
        plan.scenario.dir.take_if(|_| is_self_contained);
        fs::write(out.join(SCENARIO_FILE), plan.scenario.to_yaml())?;
        self.begin_history(&plan.scenario, &out, unmeasured)?;
        if is_self_contained {
            plan.scenario.dir = Some(out.clone());
        }
        let order = Order {
            plan,
            binaries: self.binaries.clone(),
            backend: self.backend.clone(),
            out,
            is_open_ended: task.is_interactive(),
        };
        Ok(Job { order, shaper: self.target.shaper, task, pairing: None, keeps: false })
    }

    /// The file appears with its first line whole, so that it reads however early the run is killed.
    fn begin_history(&self, scenario: &Scenario, out: &Path, unmeasured: &[Metric]) -> Result<()> {
        let programs =
            self.binaries.programs.iter().map(|(program, found)| (program.name(), found.version.to_string()));
        let kernel = procfs::sys::kernel::Version::current()
            .map(|kernel| format!("{}.{}", kernel.major, kernel.minor));
        let versions = programs
            .chain([("chaos", env!("CARGO_PKG_VERSION").to_owned()), ("linux", kernel.unwrap_or_default())]);
        let capabilities = self.backend.capabilities();
        let unmeasured =
            [&capabilities.unmeasured(), scenario.cluster.load_balancer.kind().unmeasured(), unmeasured]
                .concat();
        let start = Start {
            images: self.backend.images(&self.binaries),
            unmeasured: unmeasured
                .iter()
                .map(ToString::to_string)
                .collect::<indexmap::IndexSet<_>>()
                .into_iter()
                .collect(),
            format: history::FORMAT,
            started: format!("{:.0}", jiff::Timestamp::now()),
            command: self.command(),
            settings: self.prepared.overrides.settings.iter().map(ToString::to_string).collect(),
            backend: capabilities.name.to_owned(),
            versions: versions.map(|(name, version)| (name.to_owned(), version)).collect(),
            cores: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            scenario: scenario.clone(),
        };
        let mut line = Vec::new();
        let pending = out.join("logs").join(history::FILE_NAME);
        history::write_line(&mut line, &Event::Start(Box::new(start)));
        Ok(fs::write(&pending, line).and_then(|()| fs::rename(&pending, out.join(history::FILE_NAME)))?)
    }

    /// The command line that repeats this run.
    fn command(&self) -> String {
        let Prepared { plan, source, overrides } = &self.prepared;
        let mut words = vec![
            "chaos".to_owned(),
            "run".to_owned(),
            source.label.clone(),
            "--seed".to_owned(),
            plan.seed().to_string(),
        ];
        words.extend(overrides.settings.iter().flat_map(|setting| ["--set".to_owned(), setting.to_string()]));
        words.extend(self.target.flags());
        words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
    }
}

pub fn shell_word(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,%+@".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
