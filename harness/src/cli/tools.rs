//! `chaos tools`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use super::{
    ExitStatus,
    output::{note, print},
};
use crate::{
    scenario::{Tool, Version},
    tools::{self, Found, Method, Wanted},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Get the programs that are missing into the tools folder ($CHAOS_TOOLS)
    #[command(after_help = "Downloads honour CHAOS_TOOLS_MIRROR, HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE.")]
    Install {
        /// These too, which otherwise come when a scenario first needs them
        #[arg(value_name = "PROGRAM", value_parser = PossibleValuesParser::new(Tool::EXTRAS.map(Tool::name)))]
        extras: Vec<String>,
        /// This version of kube-apiserver, such as 1.33 or 1.33.4
        #[arg(long, value_name = "VERSION", alias = "kubernetes-version")]
        kubernetes: Option<Version>,
        /// This version of etcd, such as 3.6 or 3.6.14 [default: the one that Kubernetes ships]
        #[arg(long, value_name = "VERSION")]
        etcd: Option<Version>,
        /// This version of Envoy, such as 1.38.3 [default: the one that kind runs]
        #[arg(long, value_name = "VERSION")]
        envoy: Option<Version>,
        /// Use only this source [default: the first that works]
        #[arg(long, value_enum)]
        from: Option<Method>,
        /// Put them beside the default versions, for a scenario to pick
        #[arg(long)]
        keep_default: bool,
    },
    /// List the versions that a scenario can pick
    List,
    /// Print the tools folder
    Path,
}

pub fn main(command: Command) -> Result<ExitStatus> {
    match command {
        Command::Install { extras, kubernetes, etcd, envoy, from, keep_default } => {
            let extras = Tool::EXTRAS
                .into_iter()
                .filter(|tool| extras.iter().any(|name| name == tool.name()))
                .collect();
            install(&Wanted { kubernetes, etcd, envoy, method: from, keeps_default: keep_default, extras })
        }
        Command::List => list().map(|()| ExitStatus::Pass),
        Command::Path => print(&format!("{}\n", tools::folder().display())).map(|()| ExitStatus::Pass),
    }
}

fn show(program: Tool, found: &Found) -> Result<()> {
    print(&format!("{program:<15} {:<8} {}\n", found.version, found.path.display()))
}

fn install(wanted: &Wanted) -> Result<ExitStatus> {
    let mut exit = ExitStatus::Pass;
    let mut versions = BTreeMap::new();
    for (program, outcome) in tools::install(wanted, note) {
        match outcome {
            Ok(found) => {
                show(program, &found)?;
                versions.insert(program, found.version);
            }
            Err(error) => exit = ExitStatus::report(error),
        }
    }
    let pair = versions.get(&Tool::Etcd).zip(versions.get(&Tool::Apiserver));
    if let Some(remark) = pair
        .filter(|_| !wanted.keeps_default)
        .and_then(|(etcd, kubernetes)| etcd.unlike_production(kubernetes))
    {
        note(&format!("note: {remark}"));
    }
    Ok(exit)
}

/// Each program's default comes first.
fn list() -> Result<()> {
    for program in Tool::CORE.into_iter().chain(Tool::EXTRAS) {
        let installed = tools::installed(program);
        let mut seen = BTreeSet::new();
        for found in installed.iter().filter(|found| seen.insert(&found.version)) {
            show(program, found)?;
        }
    }
    Ok(())
}
