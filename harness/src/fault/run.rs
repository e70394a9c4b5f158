//! `run`: a user's own step, confirmed by its status.

use anyhow::{Result, bail, ensure};
use nix::sys::signal::Signal;
use tokio::time::{Instant, sleep};

use super::context::FaultContext;
use crate::{
    cluster::{COMMAND_LIMIT, shown},
    history::Proof,
    lab::ProcessSpec,
    scenario::{Group, Node, RunCommand},
};

/// Of a command as it is shown.
const WIDEST: usize = 60;

pub async fn play(keys: &RunCommand, context: &FaultContext) -> Result<()> {
    let nodes = match &keys.node {
        Some(selectors) => context.resolve_in_order(selectors, Group::ControlPlanes).await?,
        None => vec![Node::CLIENT],
    };
    let shown = shown(&keys.command, WIDEST);
    let text = |nodes: &str| {
        if keys.node.is_some() { format!("run `{shown}` on {nodes}") } else { format!("run `{shown}`") }
    };
    context.each_node(&nodes, text, async |node| run_on(node, &keys.command, context).await).await;
    Ok(())
}

async fn run_on(node: Node, command: &[String], context: &FaultContext) -> Result<Proof> {
    let run = &context.cluster.run;
    let mut spec = ProcessSpec { log: Some(run.log("run")), ..run.admin_command(command, "run")? };
    // One that is injected by hand runs where it was typed.
    let dir = context.plan.dir();
    spec.dir = Some(dir.to_owned());
    if command[0].contains('/') {
        spec.program = dir.join(&command[0]);
    }
    spec.env.extend(context.cluster.etcdctl_env(node));
    spec.env.push(("CHAOS_NODE".to_owned(), node.to_string().into()));

    let began = Instant::now();
    let process = run.lab.spawn(node, &spec).await?;
    let why = tokio::select! {
        exit = process.wait() => {
            ensure!(exit.status == 0, "it {exit}");
            let took = began.elapsed().as_secs_f64();
            return Ok(Proof::new(true, format!("status 0 after {took:.1} s")).with("last_words", exit.log_tail));
        }
        () = sleep(COMMAND_LIMIT) => format!("after {COMMAND_LIMIT:?}"),
        () = context.called_off() => "when it was healed or the run ended".to_owned(),
    };
    process.signal_group(Signal::SIGKILL);
    bail!("it was killed {why}")
}
