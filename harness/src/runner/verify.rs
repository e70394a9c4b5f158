//! `verify`: a user's own command, which says whether all is as it should be.

use crate::{
    cluster::{COMMAND_LIMIT, RunContext, shown},
    history::{Event, Exit},
};

/// Of a command as it is shown.
const WIDEST: usize = 80;

/// A phase's, or else the run's own. One that cannot start or does not end has failed.
pub async fn run(run: &RunContext, phase: Option<usize>) -> Option<Exit> {
    let scenario = &run.plan.scenario;
    let (command, name) = match phase.map(|index| &scenario.phases[index]) {
        Some(phase) => (&phase.verify, phase.name.as_str()),
        None => (&scenario.verify, ""),
    };
    if command.is_empty() {
        return None;
    }
    let shown = shown(command, WIDEST);
    run.recorder.stage(format!("verifying with {shown}"));
    let failed = |why: String| Exit { status: Exit::UNKNOWN, log_tail: vec![why] };
    let exit = match run.run_command(command, "verify", &[("CHAOS_PHASE", name)]).await {
        Ok(exit) => exit.unwrap_or_else(|| failed(format!("[chaos killed it after {COMMAND_LIMIT:?}]"))),
        Err(error) => failed(format!("[{error:#}]")),
    };
    run.recorder.record(Event::Verified { t: run.recorder.now(), phase, command: shown, exit: exit.clone() });
    Some(exit)
}
