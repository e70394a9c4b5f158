//! `chaos sweep`.

use anyhow::Result;

use super::{ExitStatus, options::Inputs, study::Common};
use crate::experiment::{
    Shard,
    study::{Axis, Question, sweep::Sweep},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in's name
    scenario: String,
    /// A var and its values, such as rtt=0ms,10ms,50ms; several make a grid
    #[arg(long, required = true, value_name = "NAME=VALUE,…")]
    vary: Vec<Axis>,
    /// Runs at each point
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// Give every run new control planes, even where it could reuse those of the last
    #[arg(long)]
    fresh: bool,
    #[command(flatten)]
    inputs: Inputs,
    /// Make only every Nth run, starting with the Ith
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    common: Common,
}

/// A point that fails its checks is part of the answer, and no failure of the command.
pub fn main(args: Args) -> Result<ExitStatus> {
    let base = args.inputs.for_lab(&args.common.lab).prepare(&args.scenario)?;
    let sweep = Sweep { axes: args.vary, repeat: args.repeat };

    let mut errors = Vec::new();
    let exit = args.common.ask(base, Question::Sweep(sweep.clone()), args.shard, |study| {
        study.reuses = !args.fresh;
        let answer;
        (answer, errors) = sweep.run(study)?;
        Ok(answer)
    })?;
    Ok(errors.into_iter().map(ExitStatus::report).fold(exit, ExitStatus::max))
}
