//! `chaos hunt`.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{
    ExitStatus,
    options::{Inputs, one_source},
    study::Common,
};
use crate::{
    experiment::{
        Prepared, Shard,
        study::{
            Question,
            hunt::{Budget, Hunting},
        },
    },
    history::Pattern,
    scenario::{Overrides, Time},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in's name, with `programs` and a `workload`
    scenario: String,
    /// Begin no plan after this
    #[arg(long, default_value = "10m", value_name = "TIME")]
    budget: Time,
    /// Stop after this many plans
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    plans: Option<u16>,
    /// Play only the plans of these patterns [default: all]
    #[arg(long, value_delimiter = ',', value_name = "PATTERN", value_parser = pattern())]
    patterns: Vec<Pattern>,
    #[command(flatten)]
    inputs: Inputs,
    /// Play only the Ith of N shares of the plans
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    common: Common,
}

fn pattern() -> impl TypedValueParser<Value = Pattern> {
    PossibleValuesParser::new(Pattern::ALL.map(Pattern::name))
        .try_map(|name| serde_json::from_value(name.into()))
}

pub fn main(args: Args) -> Result<ExitStatus> {
    let overrides = Overrides { hunt: true, ..args.inputs.for_lab(&args.common.lab).overrides() };
    let base = Prepared::new(&one_source(&args.scenario)?, &overrides)?;
    let is_wanted = |pattern: &Pattern| args.patterns.is_empty() || args.patterns.contains(pattern);
    let hunting = Hunting { patterns: Pattern::ALL.into_iter().filter(is_wanted).collect() };
    let budget = Budget { time: args.budget.0, plans: args.plans.map(usize::from) };
    args.common.ask(base, Question::Hunt(hunting.clone()), args.shard, |study| hunting.run(study, budget))
}
