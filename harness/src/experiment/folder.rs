//! Where results go, and how they are found again. A run never writes into a folder that holds anything.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    history,
    host::sudo,
    scenario::{Diagnostic, Problem},
};

pub const LATEST: &str = "latest";
const MAX_DEPTH: usize = 6;

fn unwritable(path: &Path) -> String {
    format!("cannot write results to {}; choose another place with --out", path.display())
}

/// Exactly this folder, which must be new or empty.
pub fn claim(folder: &Path) -> Result<PathBuf> {
    if folder.is_file() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Problem::new("this is not a new or empty folder")
            .hint("results never overwrite anything")
            .in_file(&folder.display().to_string(), "")
            .into());
    }
    sudo::hand_over_at_exit(folder);
    fs::create_dir_all(folder).with_context(|| unwritable(folder))?;
    Ok(folder.to_owned())
}

/// `parent/name`, or `parent/name-2` and so on where that is taken.
pub fn fresh(parent: &Path, name: &str) -> Result<PathBuf> {
    if !parent.exists() {
        sudo::hand_over_at_exit(parent);
    }
    fs::create_dir_all(parent).with_context(|| unwritable(parent))?;
    let mut folder = parent.join(name);
    for number in 2.. {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                folder = parent.join(format!("{name}-{number}"))
            }
            made => {
                made.with_context(|| unwritable(parent))?;
                break;
            }
        }
    }
    sudo::hand_over_at_exit(&folder);
    Ok(folder)
}

/// `root/name/TIME`, with the `latest` link beside it.
pub fn dated(root: &Path, name: &str) -> Result<PathBuf> {
    let parent = root.join(name);
    let folder = fresh(&parent, &jiff::Timestamp::now().strftime("%Y-%m-%dT%H-%M-%SZ").to_string())?;
    // Made aside and renamed, so that the link is never missing. A file system without links can do without.
    let pending = folder.join(LATEST);
    sudo::hand_over_at_exit(&parent.join(LATEST));
    if symlink(folder.file_name().unwrap_or_default(), &pending)
        .and_then(|()| fs::rename(&pending, parent.join(LATEST)))
        .is_err()
    {
        let _ = fs::remove_file(pending);
    }
    Ok(folder)
}

fn no_run(path: &Path) -> Diagnostic {
    let problem = Problem::new(if path.exists() { "there is no run here" } else { "no such file or folder" });
    problem
        .hint(format!("a run is a folder with a {}, such as results/NAME/{LATEST}", history::FILE_NAME))
        .in_file(&path.display().to_string(), "")
}

/// The history that a path means: itself, a run's, or that of the latest run in a scenario's folder.
pub fn history_of(path: &Path) -> Result<PathBuf, Diagnostic> {
    let candidates =
        [path.to_owned(), path.join(history::FILE_NAME), path.join(LATEST).join(history::FILE_NAME)];
    candidates.into_iter().find(|candidate| candidate.is_file()).ok_or_else(|| no_run(path))
}

/// The real path of each folder at or under a path that has this file. Links further down, such as `latest`, are
/// not followed.
pub fn holding(path: &Path, file: &str) -> Vec<PathBuf> {
    fn walk(folder: PathBuf, file: &str, depth: usize) -> Vec<PathBuf> {
        if folder.join(file).is_file() {
            return vec![folder];
        }
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter(|_| depth < MAX_DEPTH);
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .flat_map(|entry| walk(entry.path(), file, depth + 1))
            .collect()
    }
    let Ok(mut root) = path.canonicalize() else { return Vec::new() };
    if root.ends_with(file) {
        root.pop();
    }
    let mut folders = walk(root, file, 0);
    folders.sort();
    folders
}

pub fn runs_in(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    Some(holding(path, history::FILE_NAME)).filter(|runs| !runs.is_empty()).ok_or_else(|| no_run(path))
}

/// The relative path from one real path to another.
pub fn way(from: &Path, to: &Path) -> PathBuf {
    pathdiff::diff_paths(to, from).unwrap_or(to.to_owned())
}
