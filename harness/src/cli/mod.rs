//! The command line: arguments, progress and exit codes. Results go to stdout, all else to stderr.

mod ab;
mod calibrate;
mod clean;
mod compare;
mod doctor;
mod exit;
mod explore;
mod find;
mod hunt;
mod init;
mod list;
mod options;
mod output;
mod progress;
mod render;
mod report;
mod run;
mod shrink;
mod study;
mod sweep;
mod tools;
mod trend;
mod up;
mod validate;

use std::{env, ffi::OsString, process::ExitCode};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use self::{exit::ExitStatus, output::print};
use crate::{
    host::sudo,
    lab::{beside, pod, sandbox},
    runner::{self, console::Order},
    scenario::Scenario,
};

const AFTER_HELP: &str = "Start with `chaos tools install`, then `chaos run etcd-leader`.\n\n\
    Exit codes: 0 pass, 1 a check failed, 2 bad input, 3 inconclusive, 4 could not run here, 128+n signal n.";

/// A network chaos and latency harness for highly available Kubernetes control planes
#[derive(Parser)]
#[command(name = "chaos", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run scenarios and judge them
    Run(run::Args),
    /// Check scenarios without starting anything
    Validate(validate::Args),
    /// Print the load balancer's configuration
    Render(render::Args),
    /// Bring a cluster up and open a shell, or run a command, in the client's place
    Up(up::Args),
    /// Inside `chaos up`: inject a fault, written as in a scenario
    Inject {
        /// Such as 'netem: {between: control-planes, rtt: 50ms}'
        #[arg(required = true)]
        fault: Vec<String>,
    },
    /// Inside `chaos up`: heal one fault, or all
    Heal {
        /// Its number, as `chaos status` shows it
        id: Option<u32>,
    },
    /// Inside `chaos up`: show the nodes and the active faults
    Status,
    /// Run a scenario at every point of a grid of its vars
    Sweep(sweep::Args),
    /// Find the value of a var at which the checks start to fail
    Find(find::Args),
    /// Try random schedules of faults against a scenario's load and checks
    Explore(explore::Args),
    /// Look for bugs in your program, with a fault at each of its requests
    Hunt(hunt::Args),
    /// Cut a failed run down to the faults that matter
    Shrink(shrink::Args),
    /// Write a run's reports again and export it, or merge shards into one report
    Report(report::Args),
    /// Measure whether one value of a var is slower than another, in pairs of runs
    Ab(ab::Args),
    /// Say whether the stored runs B are worse than the runs A
    Compare(compare::Args),
    /// Write one page of all the runs in a folder
    Trend(trend::Args),
    /// Print an `environment` from a real etcd's saved /metrics pages
    Calibrate(calibrate::Args),
    /// List the built-in scenarios
    List(list::Args),
    /// Write a starter scenario, or a copy of a built-in one
    Init(init::Args),
    /// Print the scenarios' JSON Schema, for editors
    Schema,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Say what this host has, what it lacks, and how to fix it
    Doctor,
    /// Manage etcd, kube-apiserver and the load balancer
    #[command(subcommand)]
    Tools(tools::Command),
    /// Remove what killed runs left on Docker, and put attached clusters back
    Clean(clean::Args),
}

pub fn main() -> ExitCode {
    let args: Vec<OsString> = env::args_os().collect();
    // A process started through /proc/self/exe would show in `top` as "exe".
    let _ = nix::sys::prctl::set_name(c"chaos");
    // The program's own further processes come first, before anything could start a thread.
    let result = match args.get(1).and_then(|first| first.to_str()) {
        Some(sandbox::LAUNCHER) => sandbox::launch(&args[2..]).map(ExitStatus::PassedOn),
        Some(sandbox::INIT) => sandbox::init(&args[2..]).map(ExitStatus::PassedOn),
        Some(pod::INIT) => pod::init(&args[2..]).map(ExitStatus::PassedOn),
        Some(beside::OUTSIDE) => beside::outside(&args[2..]).map(ExitStatus::PassedOn),
        Some(beside::INSIDE) => beside::inside(&args[2..]).map(ExitStatus::PassedOn),
        Some(runner::RUNNER) => {
            let control = args.get(2).and_then(|fd| fd.to_str()?.parse().ok()).context("no control socket");
            control.and_then(runner::main).map(|()| ExitStatus::Pass)
        }
        Some(doctor::INSPECTOR) => doctor::inspect(),
        _ => dispatch(Cli::parse_from(args).command),
    };
    sudo::hand_over();
    result.unwrap_or_else(ExitStatus::report).into()
}

fn dispatch(command: Command) -> Result<ExitStatus> {
    match command {
        Command::Run(args) => run::main(&args),
        Command::Validate(args) => validate::main(&args),
        Command::Render(args) => render::main(&args),
        Command::Up(args) => up::main(args),
        Command::Inject { fault } => up::inject(&fault),
        Command::Heal { id } => up::order(&Order::Heal { id }),
        Command::Status => up::order(&Order::Status),
        Command::Sweep(args) => sweep::main(args),
        Command::Find(args) => find::main(args),
        Command::Explore(args) => explore::main(args),
        Command::Hunt(args) => hunt::main(args),
        Command::Shrink(args) => shrink::main(args),
        Command::Clean(args) => clean::main(&args),
        Command::Report(args) => report::main(&args),
        Command::Ab(args) => ab::main(args),
        Command::Compare(args) => compare::main(&args),
        Command::Trend(args) => trend::main(&args),
        Command::Calibrate(args) => calibrate::main(&args),
        Command::List(args) => list::main(&args),
        Command::Init(args) => init::main(&args),
        Command::Schema => output::print_json(&Scenario::schema()).map(|()| ExitStatus::Pass),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "chaos", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| ExitStatus::Pass)
        }
        Command::Doctor => doctor::main(),
        Command::Tools(command) => tools::main(command),
    }
}
