//! Many runs that answer one question.
//!
//! What a study runs next depends only on its seed and on the runs so far, and each run has a name. Carrying on
//! after an interruption is therefore starting again, and finding most runs already done.

pub mod ab;
mod axis;
pub mod explore;
pub mod find;
pub mod hunt;
mod merge;
mod outcome;
mod points;
mod question;
mod records;
pub mod schedule;
pub mod shrink;
pub mod sweep;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::Value;

use self::records::{Done, Manifest, Records};
pub use self::{
    axis::{Axis, Range, Sides},
    merge::{merge, studies_in},
    outcome::outcome,
    question::Question,
};
use super::{Fitted, Interrupted, Launch, Observer, Prepared, Shard, Signals, Target, launch::Reusable};
use crate::{
    judge::{Summary, Verdict},
    provision::Capabilities,
    report::{self, PAGE_FILE, study::Page},
    scenario::{Overrides, Scenario, Source, derive_seed},
};

/// Added to the phases' length, for a first guess at how long a run takes.
const OVERHEAD: Duration = Duration::from_secs(12);

/// Hears how a study goes.
pub trait Audience: Observer {
    fn begins(&mut self, title: &str, left: Left);

    /// `earlier` if it was done before an interruption.
    fn ends(&mut self, title: &str, summary: &Summary, earlier: bool);

    /// A line of its own for something that has ended, in a word whose colour is that of the verdict.
    fn tell(&mut self, number: usize, word: &str, verdict: Verdict, text: &str);

    /// What the live line begins with from now on.
    fn turns_to(&mut self, text: &str);
}

/// What remains, with the run that begins.
#[derive(Clone, Copy)]
pub struct Left {
    pub runs: usize,
    pub time: Duration,
}

pub struct Answer {
    pub verdict: Verdict,
    /// False where runs are still to be made.
    pub complete: bool,
    pub json: Value,
    pub page: Page,
    /// Further files for its folder, by their paths in it.
    pub files: Vec<(PathBuf, String)>,
}

/// What every study is given.
pub struct Setting<'a> {
    pub target: &'a Target,
    pub out: Option<&'a Path>,
    pub shard: Option<Shard>,
    pub signals: &'a Signals,
    pub audience: &'a mut dyn Audience,
}

pub struct Study<'a> {
    base: Prepared,
    capabilities: Capabilities,
    records: Records,
    setting: Setting<'a>,
    /// In the order in which they were asked for.
    done: Vec<Done>,
    /// Whether a run may be made on the control planes of the one before.
    pub reuses: bool,
    last: Option<Reusable>,
}

impl<'a> Study<'a> {
    /// Carries on in a folder that has the same question unanswered, or begins in a new one.
    pub fn open(base: Prepared, question: Question, setting: Setting<'a>) -> Result<Self> {
        let Fitted { prepared: base, discovery } =
            base.fit(setting.target, setting.signals, setting.audience)?;
        let capabilities = discovery.capabilities;
        let mut built_from = vec![base.clone()];
        match &question {
            Question::Ab(ab) => built_from.extend(ab.check(&base, capabilities)?),
            Question::Sweep(sweep) => sweep.check(&base, capabilities)?,
            Question::Find(search) => search.sweep().check(&base, capabilities)?,
            Question::Explore(exploration) => exploration.check(&base, capabilities)?,
            Question::Shrink(_) | Question::Hunt(_) => {}
        }
        let manifest = Manifest::new(&built_from, setting.target, question, setting.shard);
        let records = Records::open(manifest, &base.plan.scenario, setting.out)?;
        Ok(Self { base, capabilities, records, setting, done: Vec::new(), reuses: false, last: None })
    }

    pub fn folder(&self) -> &Path {
        &self.records.folder
    }

    /// Small enough to type.
    fn seed(&self, purpose: &str) -> u64 {
        derive_seed(self.records.manifest.seed, purpose) >> 32
    }

    /// How long the runs so far took.
    fn spent(&self) -> Duration {
        self.done.iter().map(|done| Duration::from(done.summary.duration_s)).sum()
    }

    fn typical_run(&self) -> Duration {
        self.spent()
            .checked_div(self.done.len() as u32)
            .unwrap_or(self.base.plan.scenario.length() + OVERHEAD)
    }

    /// The run of this name, made now unless it was made before. `left` counts this run too.
    fn run(&mut self, name: &str, title: &str, prepared: Prepared, left: usize) -> Result<&Done> {
        let earlier = self.records.finished(name);
        let is_earlier = earlier.is_some();
        let done = earlier.map_or_else(|| self.make(name, title, prepared, left), Ok)?;
        self.setting.audience.ends(title, &done.summary, is_earlier);
        Ok(self.done.push_mut(done))
    }

    fn make(&mut self, name: &str, title: &str, prepared: Prepared, runs: usize) -> Result<Done> {
        let left = Left { runs, time: self.typical_run() * runs as u32 };
        let Setting { target, signals, audience, .. } = &mut self.setting;
        carry_on(signals)?;
        audience.begins(title, left);
        let ran = Launch::new(prepared, target, signals, *audience).and_then(|launch| {
            let out = self.records.begin(name)?;
            let ran = if self.reuses {
                launch.run_after(&mut self.last, &out, signals, *audience)
            } else {
                launch.run(&out, signals, *audience)
            };
            ran.with_context(|| out.display().to_string())
        });
        carry_on(signals)?;
        self.records.finish(name, ran?.1)
    }

    /// Writes a changed copy of the scenario as an ordinary file, which works from any folder.
    fn save(&self, file: impl AsRef<Path>, heading: &str, scenario: &Scenario) -> Result<PathBuf> {
        let path = self.folder().join(file);
        let mut scenario = scenario.clone();
        let mut write = || {
            if !self.base.source.companions().is_empty() {
                self.base.source.unpack_companions(self.folder())?;
                scenario.dir = Some(std::path::absolute(self.folder())?);
            }
            fs::create_dir_all(path.parent().unwrap_or(self.folder()))?;
            fs::write(&path, headed(heading, &scenario))
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Runs a changed copy of the scenario.
    fn run_copy(&mut self, name: &str, title: &str, scenario: &Scenario, left: usize) -> Result<&Done> {
        let file = self.save(format!("scenarios/{name}.yaml"), title, scenario)?;
        self.run(name, title, Prepared::new(&Source::file(&file)?, &Overrides::default())?, left)
    }

    /// Stores the answer, however the work ended. An interruption is no error.
    fn conclude(&self, answer: Answer, work: Result<()>) -> Result<Answer> {
        let written = answer.write(self.folder());
        work.or_else(|error| if error.is::<Interrupted>() { Ok(()) } else { Err(error) })
            .and(written)
            .map(|()| answer)
    }
}

fn carry_on(signals: &Signals) -> Result<(), Interrupted> {
    if signals.received().is_some() { Err(Interrupted) } else { Ok(()) }
}

/// A scenario's file, with a comment at its top.
fn headed(heading: &str, scenario: &Scenario) -> String {
    let heading: String = heading.lines().map(|line| format!("# {line}\n")).collect();
    report::printable(&heading) + &scenario.to_yaml()
}

impl Answer {
    pub fn write(&self, folder: &Path) -> Result<()> {
        report::write_page(&folder.join(PAGE_FILE), &self.page.to_string())?;
        for (file, text) in &self.files {
            let path = folder.join(file);
            let written =
                fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| fs::write(&path, text));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Records::write_answer(folder, &self.json)
    }

    /// `details` is an object, whose fields follow those that all answers have.
    fn new(manifest: &Manifest, verdict: Verdict, complete: bool, details: Value, page: Page) -> Self {
        let mut json = serde_json::json!({
            "format": manifest.format,
            "kind": manifest.question.name(),
            "scenario": manifest.scenario,
            "seed": manifest.seed,
            "complete": complete,
            "answer": page.headline,
        });
        for (key, value) in details.as_object().into_iter().flatten() {
            json[key] = value.clone();
        }
        Self { verdict, complete, json, page, files: Vec::new() }
    }
}
