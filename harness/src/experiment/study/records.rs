//! A study's folder: its question, its runs and its answer.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::question::Question;
use crate::{
    experiment::{Prepared, Shard, Target, folder, stored_summary},
    host::sudo,
    judge::Summary,
    report::study::Link,
    scenario::{Diagnostic, Load, Plan, Problem, Scenario, derive_seed},
};

pub const MANIFEST_FILE: &str = "study.json";
const ANSWER_FILE: &str = "answer.json";
const RUNS: &str = "runs";
/// Holds runs that were interrupted or could not run, once they are made again.
const UNFINISHED: &str = "unfinished";
/// In a run's folder: it ran to its end, and counts.
const MARK: &str = "finished";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub scenario: String,
    /// Of the scenario's text and files, its `--set`s and where it runs. The same on every machine.
    pub digest: String,
    pub question: Question,
    pub shard: Option<Shard>,
    pub seed: u64,
}

/// A run that counts.
#[derive(Clone)]
pub struct Done {
    pub name: String,
    pub summary: Summary,
    /// From the folder of the answer.
    pub path: PathBuf,
}

pub struct Records {
    pub folder: PathBuf,
    pub manifest: Manifest,
    /// Locked, so that two commands never share a folder.
    _file: File,
}

impl Manifest {
    /// The first of `variants` is the scenario as it was given. Any further ones have files of their own.
    pub fn new(variants: &[Prepared], target: &Target, question: Question, shard: Option<Shard>) -> Self {
        let plan = &variants[0].plan;
        let tests_programs = matches!(question, Question::Hunt(_) | Question::Ab(_));
        let parts_of = |Prepared { plan, source, overrides }: &Prepared| -> Vec<String> {
            let texts = plan.templates.values().map(|template| template.text.clone());
            texts
                .chain(plan.manifests.values().flatten().map(Value::to_string))
                .chain(overrides.settings.iter().map(ToString::to_string))
                .chain(target.flags())
                .chain([source.text.clone()])
                .chain(tests_programs.then(|| programs_digest(plan)))
                .collect()
        };
        let parts: Vec<String> = variants.iter().flat_map(parts_of).collect();
        let digest = hex_digest(parts.join("\0"));
        // Shards must agree without talking, while an exploration on its own, or a comparison, is to draw anew each time.
        let unasked = match question {
            Question::Explore(_) | Question::Ab(_) if shard.is_none() => fastrand::u32(..).into(),
            _ => derive_seed(0, &digest) >> 32,
        };
        let scenario = plan.scenario.name.clone();
        let seed = plan.scenario.seed.unwrap_or(unasked);
        Self { format: FORMAT, scenario, digest, question, shard, seed }
    }

    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        let path = folder.join(MANIFEST_FILE);
        let read = || anyhow::Ok(serde_json::from_slice::<Self>(&fs::read(&path)?)?);
        let refuse = |message: String| Problem::new(message).in_file(&path.display().to_string(), "");
        match read() {
            Ok(manifest) if manifest.format > FORMAT => Err(refuse("a later chaos wrote this".to_owned())),
            read => read.map_err(|error| refuse(format!("cannot read it: {error}"))),
        }
    }

    pub fn asks_the_same(&self, other: &Self) -> bool {
        (&self.digest, &self.question) == (&other.digest, &other.question)
    }
}

fn hex_digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Of the files that the programs' commands name, and of those beside them with the same ending, so that a study is not
/// carried on with another program.
fn programs_digest(plan: &Plan) -> String {
    let scenario = &plan.scenario;
    let clients = scenario
        .load
        .values()
        .filter_map(|load| if let Load::Exec(keys) = load { Some(&keys.command) } else { None });
    let words = scenario.programs.values().map(|program| &program.command).chain(clients).flatten();
    let named = words.map(|word| plan.dir().join(word)).filter(|file| file.is_file());
    let with_kin = |file: PathBuf| {
        let beside =
            file.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let ending =
            file.extension().filter(|ending| !["yaml", "yml", "json"].map(OsStr::new).contains(ending));
        let kin =
            beside.map(|entry| entry.path()).filter(|other| ending.is_some() && other.extension() == ending);
        kin.chain([file.clone()]).collect::<BTreeSet<_>>()
    };
    named.flat_map(with_kin).filter_map(|file| fs::read(file).ok()).map(hex_digest).collect()
}

impl Done {
    pub fn link(&self) -> Link {
        Link::new(&self.name, &self.summary, &self.path)
    }
}

impl Records {
    pub fn open(wanted: Manifest, scenario: &Scenario, out: Option<&Path>) -> Result<Self> {
        let is_same = |found: &Manifest| {
            found.asks_the_same(&wanted)
                && found.shard == wanted.shard
                && scenario.seed.is_none_or(|seed| seed == found.seed)
        };
        let root = Path::new("results");
        let name = format!("{}-{}", scenario.slug(), wanted.question.name());
        let folder = match out {
            Some(out) if out.join(MANIFEST_FILE).exists() => {
                let found = Manifest::read(out)?;
                if !is_same(&found) {
                    let problem = Problem::new(
                        "this folder holds a study of another question, scenario, program or seed",
                    )
                    .hint("repeat its command to carry it on, or choose another --out");
                    return Err(problem.in_file(&out.display().to_string(), "").into());
                }
                return Self::lock(out.to_owned(), found);
            }
            Some(out) => folder::claim(out)?,
            None => {
                let earlier = subfolders(&root.join(&name)).into_iter().rev();
                let mut unanswered = earlier.filter(|folder| !is_answered(folder)).filter_map(|folder| {
                    let found = Manifest::read(&folder).ok().filter(is_same)?;
                    Self::lock(folder, found).ok()
                });
                match unanswered.next() {
                    Some(records) => return Ok(records),
                    None => folder::dated(root, &name)?,
                }
            }
        };
        write_json(&folder.join(MANIFEST_FILE), &wanted)?;
        Self::lock(folder, wanted)
    }

    fn lock(folder: PathBuf, manifest: Manifest) -> Result<Self> {
        let file = File::open(folder.join(MANIFEST_FILE))?;
        file.try_lock().ok().with_context(|| format!("another chaos is at work in {}", folder.display()))?;
        sudo::hand_over_at_exit(&folder);
        Ok(Self { folder, manifest, _file: file })
    }

    pub fn finished(&self, name: &str) -> Option<Done> {
        read_run(&self.folder, name)
    }

    /// An empty folder for a run. What an earlier try left there is kept aside.
    pub fn begin(&self, name: &str) -> Result<PathBuf> {
        let out = run_folder(&self.folder, name);
        if out.exists() {
            fs::rename(&out, folder::fresh(&self.folder.join(UNFINISHED), name)?)?;
        }
        folder::claim(&out)
    }

    pub fn finish(&self, name: &str, summary: Summary) -> Result<Done> {
        let path = Path::new(RUNS).join(name);
        let mark = self.folder.join(&path).join(MARK);
        fs::write(&mark, "").with_context(|| format!("cannot write {}", mark.display()))?;
        Ok(Done { name: name.to_owned(), summary, path })
    }

    pub fn write_answer(folder: &Path, answer: &Value) -> Result<()> {
        write_json(&folder.join(ANSWER_FILE), answer)
    }
}

/// Every run that counts in a study's folder.
pub fn all_runs(folder: &Path) -> Vec<Done> {
    run_folders(folder).iter().filter_map(|run| read_run(folder, run.file_name()?.to_str()?)).collect()
}

pub fn run_folder(folder: &Path, name: &str) -> PathBuf {
    folder.join(RUNS).join(name)
}

/// The folder of each run that has begun, in order.
pub fn run_folders(folder: &Path) -> Vec<PathBuf> {
    subfolders(&folder.join(RUNS))
}

fn read_run(folder: &Path, name: &str) -> Option<Done> {
    let path = Path::new(RUNS).join(name);
    let run = Some(folder.join(&path)).filter(|run| run.join(MARK).exists())?;
    let summary = stored_summary(&run)?;
    Some(Done { name: name.to_owned(), summary, path })
}

/// Null where there is none that reads.
pub fn stored_answer(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join(ANSWER_FILE)).unwrap_or_default()).unwrap_or_default()
}

pub fn is_answered(folder: &Path) -> bool {
    stored_answer(folder)["complete"] == true
}

/// In order of name, without links.
fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut folders: Vec<PathBuf> = folders.map(|entry| entry.path()).collect();
    folders.sort();
    folders
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    fs::write(path, serde_json::to_string_pretty(value)? + "\n")
        .with_context(|| format!("cannot write {}", path.display()))
}
