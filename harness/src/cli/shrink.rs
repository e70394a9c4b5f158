//! `chaos shrink`.

use std::path::PathBuf;

use anyhow::Result;

use super::{ExitStatus, study::Common};
use crate::{
    experiment::{
        Prepared, SCENARIO_FILE, folder,
        study::{Question, shrink::Shrinking},
    },
    judge::Run,
    scenario::{Overrides, Problem, Source},
};

#[derive(clap::Args)]
pub struct Args {
    /// The folder of a run that failed
    run: PathBuf,
    /// The check that must still fail, or a part of its text [default: the first that failed]
    #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
    check: String,
    /// Runs that a smaller scenario gets to fail in; raise it for a failure that is rare
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=100))]
    tries: u16,
    /// Fresh runs of the smallest, to see how often it fails
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=100))]
    repeat: u16,
    #[command(flatten)]
    common: Common,
}

pub fn main(args: Args) -> Result<ExitStatus> {
    let history = folder::history_of(&args.run)?;
    let summary = Run::read(&history)?.summary();
    let (check, phase) = Shrinking::target(&summary, &args.check, &args.run.display().to_string())?;
    if summary.setup.backend != args.common.lab.backend_kind()?.capabilities().name {
        let problem = Problem::new(format!(
            "this run's backend was `{}`, and it is shrunk on the same",
            summary.setup.backend
        ));
        let hint = format!("give the `--backend` or `--attach` of its command: {}", summary.command);
        return Err(problem.hint(hint).in_file(&args.run.display().to_string(), "").into());
    }
    let base = Prepared::new(
        &Source::file(&history.with_file_name(SCENARIO_FILE))?,
        &Overrides { as_written: args.common.lab.attaches(), ..Overrides::default() },
    )?;
    let shrinking = Shrinking { check, phase, tries: args.tries, repeat: args.repeat };
    args.common.ask(base, Question::Shrink(shrinking.clone()), None, |study| shrinking.run(study))
}
