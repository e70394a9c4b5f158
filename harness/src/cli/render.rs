//! `chaos render`.

use std::path::Path;

use anyhow::Result;

use super::{
    ExitStatus,
    options::Inputs,
    output::{note, print},
};
use crate::{
    cluster::balancer::{Conditions, Recipe, adapt, descriptor_limit, render},
    report::one_line,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in's name
    scenario: String,
    #[command(flatten)]
    inputs: Inputs,
    /// Print it as this host would run it, with what only works on your hosts adapted
    #[arg(long)]
    adapted: bool,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let plan = args.inputs.prepare(&args.scenario)?.plan;
    let cluster = &plan.scenario.cluster;
    let addresses = &plan.topology.addresses();
    let nofile = cluster.load_balancer.nofile;
    let text = render(&Recipe::initial(&plan), &plan.scenario, addresses)?;
    let adapted = adapt(
        &text,
        Conditions {
            addresses,
            run_dir: Path::new("/dev/shm/chaos/lb"),
            limit: descriptor_limit(nofile),
            nofile,
        },
    );
    plan.warnings.iter().for_each(|warning| note(&format!("warning: {}", one_line(warning))));
    adapted.caveats.iter().for_each(|caveat| note(&format!("a run here would note: {}", one_line(caveat))));
    let text = if args.adapted { adapted.text } else { text };
    print(&format!("{}\n", text.trim_end_matches('\n'))).map(|()| ExitStatus::Pass)
}
