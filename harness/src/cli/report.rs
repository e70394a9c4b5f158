//! `chaos report`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    ExitStatus,
    output::{note, print, print_json},
};
use crate::{
    experiment::{folder, judge, study},
    report::{
        PAGE_FILE,
        export::{self, Format},
        terminal,
    },
    scenario::Problem,
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder or its history.jsonl; or the folders of shards, or one that holds them
    #[arg(required = true, value_name = "RUN")]
    paths: Vec<PathBuf>,
    /// Write here [default: beside the history, or in the folder that holds the shards]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write these
    #[arg(long, value_enum, value_delimiter = ',', value_name = "FORMAT")]
    export: Vec<Format>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    match (args.paths.len(), folder::history_of(&args.paths[0])) {
        (1, Ok(history)) => one_run(args, &history),
        _ => merge(args),
    }
}

/// Shards of a sweep or an exploration give its answer, and those of `chaos run` one page of their runs.
fn merge(args: &Args) -> Result<ExitStatus> {
    // In a scenario's folder of studies, `latest` says which is meant.
    let latest = |path: &PathBuf| {
        Some(path.join(folder::LATEST)).filter(|latest| latest.is_dir()).unwrap_or(path.clone())
    };
    let paths: Vec<PathBuf> = args.paths.iter().map(latest).collect();
    let runs = paths.iter().map(|path| folder::runs_in(path)).collect::<Result<Vec<_>, _>>()?.concat();
    if !args.export.is_empty() {
        return Err(Problem::new("this takes one run").in_file("--export", "").into());
    }
    let out = match (&args.out, paths.as_slice()) {
        (Some(out), _) | (None, [out]) => out.clone(),
        (None, _) => PathBuf::from("results/merged"),
    };
    fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let studies: Vec<PathBuf> = paths.iter().flat_map(|path| study::studies_in(path)).collect();
    if studies.is_empty() {
        return super::trend::write(runs, &out);
    }
    let answer = study::merge(&studies, &out.canonicalize()?)?;
    answer.write(&out)?;
    super::study::show(&answer, &out, args.json).map(|()| answer.verdict.into())
}

/// Exits as the run did.
fn one_run(args: &Args, history: &Path) -> Result<ExitStatus> {
    let out = args.out.clone().unwrap_or_else(|| history.with_file_name(""));
    fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let (run, summary) = judge(history, &out)?;
    for &format in &args.export {
        let name = export::write(format, &run, &summary, history, &out)
            .with_context(|| format!("cannot export to {}", out.display()))?;
        note(&format!("wrote {}", out.join(name).display()));
    }
    if args.json {
        print_json(&summary)?;
    } else {
        print(&format!("{}report: {}\n", terminal::render(&run, &summary), out.join(PAGE_FILE).display()))?;
    }
    Ok(summary.verdict.into())
}
