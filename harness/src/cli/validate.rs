//! `chaos validate`.

use anyhow::Result;

use super::{
    ExitStatus,
    options::Inputs,
    output::{note, print, print_json_of},
};
use crate::report::one_line;

#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder of them, or a built-in's name
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<String>,
    #[command(flatten)]
    inputs: Inputs,
    /// Print the resolved scenario; for several, a list of them
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let all = args.inputs.prepare_all(&args.scenarios);
    let several = all.len() > 1;
    let mut exit = ExitStatus::Pass;
    let mut resolved = Vec::new();
    for (label, prepared) in all {
        match prepared {
            Err(diagnostic) => exit = ExitStatus::report(diagnostic.into()),
            Ok(prepared) => {
                prepared
                    .plan
                    .warnings
                    .iter()
                    .for_each(|warning| note(&one_line(&format!("warning: {label}: {warning}"))));
                if !args.json {
                    print(&format!("{}: ok\n", one_line(&label)))?;
                }
                resolved.push(prepared.plan.scenario);
            }
        }
    }
    if args.json {
        print_json_of(&resolved, several)?;
    }
    Ok(exit)
}
