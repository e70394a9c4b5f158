//! One answer from the folders of a study's shards.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    Answer, explore, hunt,
    question::Question,
    records::{Done, MANIFEST_FILE, Manifest, all_runs, is_answered},
};
use crate::{
    experiment::{Shard, folder},
    scenario::Problem,
};

/// The real path of each study at or under a path.
pub fn studies_in(path: &Path) -> Vec<PathBuf> {
    folder::holding(path, MANIFEST_FILE)
}

/// `studies` is not empty, and `out` is a real path too.
pub fn merge(studies: &[PathBuf], out: &Path) -> Result<Answer> {
    let refuse =
        |folder: &Path, problem: Problem| Err(problem.in_file(&folder.display().to_string(), "").into());
    let first = Manifest::read(&studies[0])?;
    let mut done = Vec::<Done>::new();
    let mut shards = Vec::new();
    for folder in studies {
        let manifest = Manifest::read(folder)?;
        shards.extend(is_answered(folder).then_some(manifest.shard));
        if !manifest.asks_the_same(&first) || manifest.seed != first.seed {
            let problem =
                Problem::new(format!("this is not a shard of the study in {}", studies[0].display()));
            return refuse(
                folder,
                problem.hint("shards have the same scenario, files and seed, and the same command line but for --shard"),
            );
        }
        let way = folder::way(out, folder);
        done.extend(all_runs(folder).into_iter().map(|run| Done { path: way.join(&run.path), ..run }));
    }
    done.sort_by(|a, b| a.name.cmp(&b.name));
    // A shard that was run twice adds nothing.
    done.dedup_by(|a, b| a.name == b.name);
    let is_own_folder = studies == [out];
    let whole = Manifest { shard: first.shard.filter(|_| is_own_folder), ..first };
    match &whole.question {
        Question::Sweep(sweep) => Ok(sweep.answer(&whole, &done)),
        Question::Find(search) => Ok(search.answer(&whole, &done)),
        Question::Explore(_) => Ok(explore::answer(
            &whole,
            &done,
            if is_own_folder { !shards.is_empty() } else { Shard::cover_all(&shards) },
        )),
        Question::Hunt(_) => {
            let is_complete = if is_own_folder { !shards.is_empty() } else { Shard::cover_all(&shards) };
            hunt::answer(&whole, studies, out, is_complete)
        }
        Question::Ab(ab) if studies.len() == 1 => ab.answer_again(&whole, &studies[0], &done),
        Question::Ab(_) => {
            refuse(&studies[1], Problem::new("`chaos ab` has no shards").hint("name one folder"))
        }
        Question::Shrink(_) => refuse(
            &studies[0],
            Problem::new("`chaos shrink` writes this report")
                .hint("repeat its command with this folder as --out"),
        ),
    }
}
