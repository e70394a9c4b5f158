//! `chaos ab`.

use anyhow::Result;

use super::{ExitStatus, options::Inputs, study::Common};
use crate::{
    experiment::study::{
        Question, Sides,
        ab::{Ab, Pairing},
    },
    scenario::{Percent, Time},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in's name
    scenario: String,
    /// A var, with its value before and after, such as rtt=0ms,1ms
    #[arg(long, value_name = "NAME=A,B")]
    vary: Sides,
    /// Begin no pair that would end after this
    #[arg(long, default_value = "5m", value_name = "TIME")]
    budget: Time,
    /// A figure must change by this share to matter
    #[arg(long, default_value = "5%", value_parser = above_zero)]
    threshold: Percent,
    /// Play every phase as it is written in every pair, and not only in the last
    #[arg(long)]
    whole: bool,
    /// How the two runs of a pair share the host [default: turns; with programs, at-once]
    #[arg(long, value_enum)]
    pairing: Option<Pairing>,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    common: Common,
}

fn above_zero(text: &str) -> Result<Percent, String> {
    Some(text.parse::<Percent>()?).filter(|share| !share.is_zero()).ok_or("it must be above 0".to_owned())
}

pub fn main(args: Args) -> Result<ExitStatus> {
    let base = args.inputs.for_lab(&args.common.lab).prepare(&args.scenario)?;
    let capabilities = args.common.lab.backend_kind()?.capabilities();
    let ab = Ab::new(&base, capabilities, args.vary, args.threshold, args.pairing, args.whole)?;
    args.common.ask(base, Question::Ab(ab.clone()), None, |study| ab.run(study, args.budget.0))
}
