//! `chaos up`, and `chaos inject`, `heal` and `status` inside it.

use std::{
    env,
    io::{IsTerminal, stdin},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use nix::{
    sys::signal::{SigSet, Signal},
    unistd::{getpgrp, tcgetpgrp, tcsetpgrp},
};

use super::{
    ExitStatus,
    options::{Inputs, Lab},
    output::{note, print},
    progress::Progress,
};
use crate::{
    experiment::{Launch, Prepared, Signals, folder, judge},
    history,
    report::{printable, terminal},
    runner::Task,
    runner::console::{self, Order},
    scenario::{Folder, Source},
    tools,
};

const BARE_CLUSTER: &str = "{load: {}, phases: [{name: up, for: 1s}]}";

#[derive(clap::Args)]
pub struct Args {
    /// Gives the cluster, setup, environment and load; its phases are not played [default: three control planes]
    scenario: Option<String>,
    #[command(flatten)]
    inputs: Inputs,
    /// Keep the history, logs and reports here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    lab: Lab,
    /// What to run; its status is the exit code [default: your shell]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub fn main(args: Args) -> Result<ExitStatus> {
    let bare = Source {
        label: "up".to_owned(),
        text: BARE_CLUSTER.to_owned(),
        folder: Folder::Disk(env::current_dir()?),
    };
    let bare = |overrides| Prepared::new(&bare, &overrides);
    let prepared = args
        .scenario
        .as_ref()
        .map_or_else(|| bare(args.inputs.overrides()), |name| args.inputs.for_lab(&args.lab).prepare(name))?;
    let prepared = prepared.without_phases()?;
    let target = args.lab.target()?;
    let scenario = prepared.plan.scenario.clone();
    let signals = Signals::catch()?;
    let launch = Launch::new(prepared, &target, &signals, &mut Progress::new(&scenario))?;

    let is_shell = args.command.is_empty();
    let command =
        if is_shell { vec![env::var("SHELL").unwrap_or("/bin/sh".to_owned())] } else { args.command };
    if !command[0].contains('/') && tools::which(&command[0]).is_none() {
        bail!("`{}` is not in the tools folder or on PATH", command[0]);
    }
    let temporary =
        args.out.is_none().then(|| tempfile::Builder::new().prefix("chaos-up-").tempdir()).transpose()?;
    let out = folder::claim(
        args.out.as_deref().or(temporary.as_ref().map(|folder| folder.path())).context("no folder")?,
    )?;
    if is_shell {
        note(
            "In the shell, KUBECONFIG is set, and `chaos status`, `chaos inject FAULT` and `chaos heal` work. `exit` ends it all.",
        );
    }

    let in_foreground = stdin().is_terminal() && tcgetpgrp(stdin()) == Ok(getpgrp());
    let task = Task::Command { words: command, is_judged: args.out.is_some() };
    let status = launch.record(&out, task, &signals, &mut Progress::new(&scenario));
    let judge = || judge(&out.join(history::FILE_NAME), &out);
    let status = status.and_then(|status| match status {
        Some(status) => {
            args.out.is_some().then(judge).and_then(Result::err).map(ExitStatus::report);
            Ok(ExitStatus::PassedOn(status))
        }
        // The command never ran, as when the load balancer does not serve.
        None => judge().map(|(run, summary)| {
            note(&terminal::render(&run, &summary));
            summary.verdict.into()
        }),
    });
    if in_foreground {
        // A shell in another PID namespace cannot name our process group to hand the terminal back.
        let _ = SigSet::from(Signal::SIGTTOU).thread_block().and_then(|()| tcsetpgrp(stdin(), getpgrp()));
    }
    let status = status.inspect_err(|_| {
        temporary.map(tempfile::TempDir::keep);
        note(&format!("what was recorded is in {}", out.display()));
    })?;
    Ok(status.or_signal(signals.first()))
}

pub fn inject(words: &[String]) -> Result<ExitStatus> {
    let text = words.join(" ");
    // A kind with no keys may go without its colon.
    let fault = if text.contains(':') { text } else { format!("{text}:") };
    order(&Order::Inject { fault, dir: env::current_dir()? })
}

pub fn order(order: &Order) -> Result<ExitStatus> {
    let answer = console::ask(order)?;
    print(&printable(&answer.text))?;
    Ok(if answer.confirmed { ExitStatus::Pass } else { ExitStatus::Inconclusive })
}
