//! `chaos trend`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    ExitStatus,
    output::{note, print},
};
use crate::{
    experiment::{folder, judge, stored_summary, study},
    history,
    judge::Summary,
    report::{
        one_line, terminal,
        trend::{Entry, Outcome, Page},
        write_page,
    },
};

/// In a folder of runs, it says why the latest could not be made.
const NOT_RUN: &str = "not-run.txt";

#[derive(clap::Args)]
pub struct Args {
    /// A folder of runs, at any depth. The page is written there, as index.html
    dir: PathBuf,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    write(folder::runs_in(&args.dir)?, &args.dir)
}

/// The runs may be anywhere, and the page goes into `dir`.
pub fn write(mut runs: Vec<PathBuf>, dir: &Path) -> Result<ExitStatus> {
    let root = dir.canonicalize()?;
    let mut outcomes: Vec<Outcome> =
        study::studies_in(dir).iter().filter_map(|folder| study::outcome(folder)).collect();
    runs.retain(|run| !outcomes.iter().any(|outcome| run.starts_with(&outcome.path)));
    for outcome in &mut outcomes {
        outcome.path = folder::way(&root, &outcome.path);
        // Two studies may ask the same of two files, or with two budgets.
        if let Some(name) = outcome.path.parent().filter(|parent| *parent != Path::new("")) {
            outcome.title = format!("{} ({})", name.display(), outcome.title);
        }
    }
    let not_run = |folder: PathBuf| {
        let why = fs::read_to_string(folder.join(NOT_RUN)).unwrap_or_default();
        (folder::way(&root, &folder).display().to_string(), why.trim().to_owned())
    };
    let missing = folder::holding(dir, NOT_RUN).into_iter().map(not_run).collect();
    let mut entries = Vec::new();
    for run in runs {
        match summary_of(&run) {
            Ok(summary) => entries.push(Entry { summary, path: folder::way(&root, &run) }),
            Err(error) => note(&one_line(&format!("warning: left out: {error:#}"))),
        }
    }
    let page = Page::new(entries, outcomes, missing);
    let out = dir.join("index.html");
    write_page(&out, &page.to_string())?;
    print(&format!("{}\n\n{}: {}\n", terminal::lines(&page.table()).join("\n"), page.headline, out.display()))
        .map(|()| ExitStatus::Pass)
}

/// A run that was killed has no summary and no report, so it gets them now.
fn summary_of(run: &Path) -> Result<Summary> {
    stored_summary(run).map_or_else(|| Ok(judge(&run.join(history::FILE_NAME), run)?.1), Ok)
}
