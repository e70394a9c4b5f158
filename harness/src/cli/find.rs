//! `chaos find`.

use anyhow::Result;

use super::{ExitStatus, options::Inputs, study::Common};
use crate::experiment::study::{Question, Range, find::Search};

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in's name
    scenario: String,
    /// A var and the range to search, such as rtt=0ms..300ms
    #[arg(long, value_name = "NAME=LOW..HIGH")]
    vary: Range,
    /// Cut the range into this many steps; the answer is at best one step wide
    #[arg(long, default_value_t = 20, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    steps: u16,
    /// Runs that must agree at each bound
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=100))]
    repeat: u16,
    /// Give every run new control planes, even where it could reuse those of the last
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    common: Common,
}

pub fn main(args: Args) -> Result<ExitStatus> {
    let base = args.inputs.for_lab(&args.common.lab).prepare(&args.scenario)?;
    let search = Search { range: args.vary, steps: args.steps, repeat: args.repeat };

    args.common.ask(base, Question::Find(search.clone()), None, |study| {
        study.reuses = !args.fresh;
        search.run(study)
    })
}
