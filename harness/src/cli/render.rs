//! `chaos render`.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;

use super::{
    ExitStatus,
    options::Inputs,
    output::{note, print},
};
use crate::{
    cluster::balancer::{
        Recipe,
        config::{Conditions, Config, config, render},
        descriptor_limit, keepalived,
    },
    report::one_line,
    scenario::with_front,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file or a built-in's name
    scenario: String,
    #[command(flatten)]
    inputs: Inputs,
    /// Print it as this host would run it, with the lab's addresses and with what only works on your hosts adapted
    #[arg(long)]
    adapted: bool,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let plan = args.inputs.prepare(&args.scenario)?.plan;
    let keys = &plan.scenario.cluster.load_balancer;
    let addresses = &with_front(plan.topology.addresses());
    let recipe = Recipe::initial(&plan);
    let conditions = Conditions {
        addresses,
        run_dir: Path::new("/dev/shm/chaos/lb"),
        authority: Path::new("/dev/shm/chaos/pki/ca.crt"),
        limit: descriptor_limit(keys.nofile),
        nofile: keys.nofile,
    };
    let Config { files, mut caveats } = config(&recipe, &plan.scenario, conditions)?;
    let mut files: Vec<(String, String)> = if args.adapted {
        files.into_iter().map(|(name, text)| (name.to_owned(), text)).collect()
    } else {
        render(&recipe, &plan.scenario, addresses)?.into_iter().map(|file| (file.file, file.text)).collect()
    };
    for node in plan.topology.sharing() {
        let keepalived = keepalived::config(keepalived::Replica::on_paper(&plan, node, addresses))?;
        caveats.extend(keepalived.caveats);
        files.extend(args.adapted.then(|| (format!("keepalived.conf on {node}"), keepalived.text)));
        let scripts = keepalived.scripts.into_iter().filter(|_| args.adapted);
        files.extend(scripts.map(|(path, text)| (format!("{path} on {node}"), text)));
    }
    plan.warnings.iter().for_each(|warning| note(&format!("warning: {}", one_line(warning))));
    for caveat in plan.notes.iter().chain(&caveats).collect::<IndexSet<_>>() {
        note(&format!("a run here would note: {}", one_line(caveat)));
    }
    for (name, text) in &files {
        let heading = if files.len() > 1 { format!("# ==> {} <==\n", one_line(name)) } else { String::new() };
        print(&format!("{heading}{}\n", text.trim_end_matches('\n')))?;
    }
    Ok(ExitStatus::Pass)
}
