//! `chaos list`.

use anyhow::Result;
use serde_json::json;

use super::{
    ExitStatus,
    output::{print, print_json},
};
use crate::{
    report::{tables::Table, terminal},
    scenario::{Overrides, Plan, Scenario, Source},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print each one's name, description, vars and fix as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let sources = Source::built_in();
    let read = |source: &Source| {
        Plan::new(source, &Overrides::default(), crate::tools::kustomize).map(|plan| plan.scenario)
    };
    let all = sources.iter().map(|source| Ok((read(source)?, source.fix()))).collect::<Result<Vec<_>>>()?;
    if args.json {
        let describe = |(one, fix): &(Scenario, Option<&str>)| json!({"name": one.name, "description": one.description, "vars": one.vars, "fix": fix});
        return print_json(&all.iter().map(describe).collect::<Vec<_>>()).map(|()| ExitStatus::Pass);
    }
    for (heading, are_incidents) in
        [("Scenarios:", false), ("Incidents, which fail until they are fixed:", true)]
    {
        let group = all.iter().filter(|(_, fix)| fix.is_some() == are_incidents);
        let table = Table::new(&[], 2, group.map(|(one, _)| vec![one.name.clone(), one.description.clone()]));
        print(&format!("{heading}\n  {}\n\n", terminal::lines(&table).join("\n  ")))?;
    }
    print("`chaos list --json` has the vars that `--set` can change, and `chaos init NAME` writes a copy to edit.\n").map(|()| ExitStatus::Pass)
}
