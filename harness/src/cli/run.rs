//! `chaos run`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    ExitStatus,
    options::{Inputs, Lab},
    output::{note, print, print_json_of},
    progress::Progress,
};
use crate::{
    experiment::{Launch, Prepared, Shard, Signals, Target, folder},
    judge::{Summary, Verdict},
    report::{PAGE_FILE, one_line, terminal},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder of them, or a built-in's name
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<String>,
    #[command(flatten)]
    inputs: Inputs,
    /// Put the results exactly here, in a new or empty folder [default: results/NAME/TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    lab: Lab,
    /// Print the summary as JSON; for several scenarios, a list of them
    #[arg(long)]
    json: bool,
    /// Run only every Nth scenario, starting with the Ith
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub fn main(args: &Args) -> Result<ExitStatus> {
    let all = args.inputs.for_lab(&args.lab).prepare_all(&args.scenarios);
    let several = all.len() > 1;
    let mut exit = ExitStatus::Pass;
    let mut ready = Vec::new();
    let mut outcomes = Vec::new();
    // All bad input is reported before anything starts, and does not keep the rest from running.
    for (_, (label, prepared)) in
        all.into_iter().enumerate().filter(|(place, _)| Shard::has(args.shard, *place))
    {
        match prepared {
            Ok(prepared) => ready.push((label, prepared)),
            Err(diagnostic) => {
                exit = ExitStatus::report(diagnostic.into());
                outcomes.push(format!("{:<14} {}", "bad input", one_line(&label)));
            }
        }
    }
    let target = if ready.is_empty() { Target::default() } else { args.lab.target()? };
    if let Some(out) = args.out.as_ref().filter(|_| several) {
        folder::claim(out)?;
    }

    let signals = Signals::catch()?;
    let mut summaries = Vec::new();
    for (label, prepared) in ready.into_iter().take_while(|_| signals.received().is_none()) {
        let outcome = match run_one(args, prepared, &target, several, &signals) {
            Ok(summary) => {
                exit = exit.max(summary.verdict.into());
                summaries.push(summary);
                summaries.last().map(|summary| {
                    terminal::coloured(format!("{:<14}", summary.verdict), summary.verdict).to_string()
                })
            }
            Err(error) => {
                exit = exit.max(ExitStatus::report(error));
                None
            }
        };
        outcomes.push(format!("{} {}", outcome.unwrap_or("could not run ".to_owned()), one_line(&label)));
    }
    if args.json {
        print_json_of(&summaries, several)?;
    } else if several {
        print(&format!("\n{}\n", outcomes.join("\n")))?;
    }
    Ok(exit.or_signal(signals.received()))
}

fn run_one(
    args: &Args,
    prepared: Prepared,
    target: &Target,
    several: bool,
    signals: &Signals,
) -> Result<Summary> {
    let scenario = &prepared.plan.scenario.clone();
    let fixed = prepared.fixed_command();
    let launch = Launch::new(prepared, target, signals, &mut Progress::new(scenario))?;
    let out = match &args.out {
        Some(out) if several => folder::fresh(out, &scenario.slug())?,
        Some(out) => folder::claim(out)?,
        None => folder::dated(Path::new("results"), &scenario.slug())?,
    };
    note(one_line(&format!("{}: {}", scenario.name, scenario.description)).trim_end_matches([':', ' ']));
    launch.plan().warnings.iter().for_each(|warning| note(&format!("warning: {}", one_line(warning))));
    let judged = launch.run(&out, signals, &mut Progress::new(scenario));
    let (run, summary) =
        judged.inspect_err(|_| note(&format!("what was recorded is in {}", out.display())))?;
    if !args.json {
        print(&format!(
            "\n{}report: {}\n{}",
            terminal::render(&run, &summary),
            out.join(PAGE_FILE).display(),
            if several { "\n" } else { "" }
        ))?;
    }
    if let Some(command) = fixed.filter(|_| summary.verdict == Verdict::Fail) {
        note(&one_line(&format!("This incident fails on purpose. To see it fixed: {command}")));
    }
    Ok(summary)
}
