//! `memory_limit`. It needs no cgroup, and so no root: the kernel remembers each process's peak.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::RunContext;
use crate::{
    history::{Event, Exit},
    lab::{Process, procs},
    scenario::{Node, Program},
};

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Waits for a process to exit, and kills it if it has been past its program's limit.
pub async fn wait_within(process: &Process, program: Program, node: Node, run: &RunContext) -> Exit {
    let Some(limit) = program.tool().and_then(|tool| tool.memory_limit(&run.plan.scenario.cluster)) else {
        return process.wait().await;
    };
    let exceeded = async {
        loop {
            match procs::status(process.pid()) {
                Some(status) if status.peak > limit.0 => return status.peak,
                _ => tokio::time::sleep(LOOK_EVERY).await,
            }
        }
    };
    let memory = tokio::select! {
        biased;
        exit = process.wait() => return exit,
        memory = exceeded => memory,
    };
    run.recorder.record(Event::OutOfMemory { t: run.recorder.now(), program, node, memory, limit: limit.0 });
    process.signal(Signal::SIGKILL);
    let why = format!(
        "[chaos killed it: it had {}MiB, past its `memory_limit` of {limit}]",
        memory.div_ceil(1 << 20)
    );
    Exit { log_tail: vec![why], ..process.wait().await }
}
