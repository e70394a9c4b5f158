//! `chaos explore`.

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use super::{ExitStatus, options::Inputs, study::Common};
use crate::{
    experiment::{
        Shard,
        study::{
            Question,
            explore::{Budget, Exploration},
        },
    },
    scenario::{FaultKind, Time},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in's name; its faults are replaced, and its load and checks stay
    scenario: String,
    /// Begin no run that would end after this
    #[arg(long, default_value = "10m", value_name = "TIME")]
    budget: Time,
    /// Stop after this many schedules, over all shards
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=9999))]
    schedules: Option<u16>,
    /// Draw only these kinds [default: all that the backend has]
    #[arg(long, value_delimiter = ',', value_name = "KIND", value_parser = PossibleValuesParser::new(FaultKind::DRAWN))]
    faults: Vec<String>,
    /// The most faults in one phase
    #[arg(long, default_value_t = 6, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=100))]
    max_faults: u16,
    /// Let faults take out a majority of etcd
    #[arg(long)]
    break_quorum: bool,
    #[command(flatten)]
    inputs: Inputs,
    /// Run only every Nth schedule, starting with the Ith
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    common: Common,
}

pub fn main(args: Args) -> Result<ExitStatus> {
    let base = args.inputs.for_lab(&args.common.lab).prepare(&args.scenario)?;
    let exploration =
        Exploration { kinds: args.faults, max_faults: args.max_faults, break_quorum: args.break_quorum };

    let budget = Budget { time: args.budget.0, schedules: args.schedules.map(usize::from) };
    args.common
        .ask(base, Question::Explore(exploration.clone()), args.shard, |study| exploration.run(study, budget))
}
