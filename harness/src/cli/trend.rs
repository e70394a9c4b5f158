//! `chaos trend`.

use std::path::{Path, PathBuf};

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
    outcomes.iter_mut().for_each(|outcome| outcome.path = folder::way(&root, &outcome.path));
    let mut entries = Vec::new();
    for run in runs {
        match summary_of(&run) {
            Ok(summary) => entries.push(Entry { summary, path: folder::way(&root, &run) }),
            Err(error) => note(&one_line(&format!("warning: left out: {error:#}"))),
        }
    }
    let page = Page::new(entries, outcomes);
    let out = dir.join("index.html");
    write_page(&out, &page.to_string())?;
    print(&format!("{}\n\n{}: {}\n", terminal::lines(&page.table()).join("\n"), page.headline, out.display()))
        .map(|()| ExitStatus::Pass)
}

/// A run that was killed has no summary and no report, so it gets them now.
fn summary_of(run: &Path) -> Result<Summary> {
    stored_summary(run).map_or_else(|| Ok(judge(&run.join(history::FILE_NAME), run)?.1), Ok)
}
