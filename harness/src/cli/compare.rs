//! `chaos compare`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde_json::json;

use super::{
    ExitStatus,
    output::{note, print, print_json},
};
use crate::{
    experiment::folder,
    history,
    judge::{
        Run,
        compare::{Digest, Side, Threshold, compare},
    },
    report::{SUMMARY_FILE, comparison, one_line, write_page},
    scenario::{Percent, Problem, Time},
};

#[derive(clap::Args)]
pub struct Args {
    /// Before: a run, or a folder of runs. Those of B that are inside it are left out
    a: PathBuf,
    /// After: the same
    b: PathBuf,
    /// A latency must rise by this share to matter
    #[arg(long, default_value = "25%")]
    threshold: Percent,
    /// It must also rise by this much
    #[arg(long, default_value = "2ms", value_name = "TIME")]
    at_least: Time,
    /// Where to write the page [default: compare.html in B]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let mut a = runs_in(&args.a)?;
    let b = runs_in(&args.b)?;
    if a != b {
        a.retain(|run| !b.contains(run));
    }
    let mut left_out = Vec::new();
    let digests = [read(&a, &mut left_out)?, read(&b, &mut left_out)?];
    let pairs = pair_up(&digests, &mut left_out);
    left_out.iter().for_each(|sentence| note(&one_line(&format!("warning: left out: {sentence}"))));
    if pairs.is_empty() {
        return Err(Problem::new(format!(
            "none of its runs is of a scenario that {} has too",
            args.b.display()
        ))
        .in_file(&args.a.display().to_string(), "")
        .into());
    }
    let threshold = Threshold { share: args.threshold.fraction(), seconds: args.at_least.0.as_secs_f64() };
    let comparisons: Vec<_> = pairs.iter().map(|sides| compare(sides, threshold)).collect();

    let verdict = comparison::verdict(&comparisons, &left_out);
    if args.json {
        print_json(&json!({"verdict": verdict, "scenarios": comparisons, "left_out": left_out}))?;
    } else {
        print(&comparison::text(&comparisons, &left_out))?;
    }
    let beside_b = if args.b.is_dir() { args.b.as_path() } else { args.b.parent().unwrap_or(Path::new(".")) };
    let out = args.out.clone().unwrap_or_else(|| beside_b.join("compare.html"));
    let page = comparison::page(
        [&args.a.to_string_lossy(), &args.b.to_string_lossy()],
        &comparisons,
        &pairs,
        &left_out,
    );
    write_page(&out, &page)?;
    note(&format!("page: {}", out.display()));
    Ok(verdict.into())
}

/// A run that has lost its history is among them, so that it is named.
fn runs_in(path: &Path) -> Result<Vec<PathBuf>> {
    let runs = folder::runs_in(path)?.into_iter().chain(folder::holding(path, SUMMARY_FILE));
    Ok(runs.collect::<BTreeSet<_>>().into_iter().collect())
}

/// A damaged run among others must not hide a regression that those show.
fn read(runs: &[PathBuf], left_out: &mut Vec<String>) -> Result<Vec<Digest>> {
    let mut digests = Vec::new();
    for path in runs {
        match Run::read(&path.join(history::FILE_NAME)) {
            Ok(run) => digests.push(Digest::of(path.display().to_string(), &run)),
            Err(damage) if runs.len() > 1 => left_out.push(damage.to_string()),
            Err(damage) => return Err(damage.into()),
        }
    }
    Ok(digests)
}

/// Scenario by scenario. Where each side has only one, they are compared whatever their names.
fn pair_up<'a>(digests: &'a [Vec<Digest>; 2], left_out: &mut Vec<String>) -> Vec<[Side<'a>; 2]> {
    let titles =
        digests.each_ref().map(|side| side.iter().map(|run| run.summary.title()).collect::<BTreeSet<_>>());
    if titles.iter().all(|titles| titles.len() == 1) {
        return vec![digests.each_ref().map(|side| side.iter().collect())];
    }
    left_out.extend(titles[1].difference(&titles[0]).map(|title| format!("A has no run of {title}")));
    left_out.extend(titles[0].difference(&titles[1]).map(|title| format!("B has no run of {title}")));
    let runs_of = |title: &String| {
        digests.each_ref().map(|side| side.iter().filter(|run| run.summary.title() == *title).collect())
    };
    titles[0].intersection(&titles[1]).map(runs_of).collect()
}
