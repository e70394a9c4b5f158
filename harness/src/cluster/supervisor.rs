//! Starts one program on one node, and follows it across its restarts.
//!
//! Every stop is recorded, as asked for or as a crash.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use futures_util::future::select_all;
use nix::unistd::Pid;
use tokio::sync::watch;

use super::{RunContext, backoff::Backoff, memory_limit};
use crate::{
    history::{Event, Exit},
    lab::{Process, ProcessSpec, procs},
    scenario::{Node, Program, Version},
};

/// What an etcd member logs as it exits because it is no longer one. The second is its panic when it is then asked
/// for its status, as the harness does ten times a second.
pub(super) const REMOVED: &[&str] =
    &["permanently removed from the cluster", "failed to find local ID in cluster"];

pub struct Supervisor {
    pub program: Program,
    pub node: Node,
    /// As it was at first.
    pub spec: ProcessSpec,
    /// As a fault has changed it since.
    pub(super) changed: RefCell<Option<ProcessSpec>>,
    /// Of one of the tools, as it will next start.
    pub version: RefCell<Option<Version>>,
    /// False where somebody else can tell its stops apart, and records them.
    records_stops: bool,
    run: Rc<RunContext>,
    life: watch::Sender<Option<Life>>,
    crash: watch::Sender<Option<Exit>>,
    /// How many faults hold it down, and how many hold it frozen, so that each heals alone.
    pub kills: Cell<u32>,
    pub freezes: RefCell<Vec<Pid>>,
    /// Whether its machine is off for good.
    pub is_gone: Cell<bool>,
    /// Whether it has yet to join the cluster, or has left it.
    pub is_out: Rc<Cell<bool>>,
    /// Whether it is started again after a crash, and how often its probes have had it stopped.
    pub is_kept: Cell<bool>,
    pub failed_probes: Cell<u32>,
    pub(super) backoff: RefCell<Backoff>,
}

/// One start of the program.
#[derive(Clone)]
pub struct Life {
    pub process: Process,
    asked: Arc<AtomicBool>,
}

impl Life {
    /// Whether it has been told to stop.
    pub fn was_asked(&self) -> bool {
        self.asked.load(Relaxed)
    }
}

impl Supervisor {
    /// It gives the spec a log and, for one of the tools, the executable or the image that the run has for it.
    pub fn new(run: &Rc<RunContext>, program: Program, node: Node, mut spec: ProcessSpec) -> Self {
        let name = if node == Node::LB { program.to_string() } else { format!("{program}-{node}") };
        spec.log = Some(run.log(&name));
        if let Some(tool) = program.tool() {
            spec.program =
                run.binaries.programs.get(&tool).map_or(tool.name().into(), |found| found.path.clone());
            spec.image = run.binaries.images.get(&tool).cloned();
        }
        Self {
            program,
            node,
            spec,
            changed: RefCell::default(),
            version: program
                .tool()
                .and_then(|tool| Some(run.binaries.programs.get(&tool)?.version.clone()))
                .into(),
            records_stops: true,
            run: run.clone(),
            life: watch::Sender::default(),
            crash: watch::Sender::default(),
            kills: Cell::default(),
            freezes: RefCell::default(),
            is_gone: Cell::default(),
            is_out: Rc::new(run.plan.topology.is_spare(node).into()),
            is_kept: Cell::default(),
            failed_probes: Cell::default(),
            backoff: RefCell::default(),
        }
    }

    /// For a program whose stops somebody else records.
    pub fn without_recording(self) -> Self {
        Self { records_stops: false, ..self }
    }

    /// How it will next start.
    pub(super) fn current_spec(&self) -> ProcessSpec {
        self.changed.borrow().as_ref().unwrap_or(&self.spec).clone()
    }

    pub async fn start(&self) -> Result<Process> {
        let process = self.run.lab.spawn(self.node, &self.current_spec()).await?;
        self.follow(process.clone());
        Ok(process)
    }

    /// In place of a start: takes the process that an earlier run started.
    pub fn adopt(&self, process: Process) -> Result<()> {
        self.spec.log.iter().try_for_each(|log| process.output().log_to(log))?;
        self.follow(process);
        Ok(())
    }

    fn follow(&self, process: Process) {
        let life = Life { process, asked: Arc::default() };
        self.life.send_replace(Some(life.clone()));
        self.crash.send_replace(None);
        if !self.records_stops {
            return;
        }
        let program = self.program;
        let node = self.node;
        let run = self.run.clone();
        let crash = self.crash.clone();
        let is_out = self.is_out.clone();
        tokio::task::spawn_local(async move {
            let exit = memory_limit::wait_within(&life.process, program, node, &run).await;
            // A user's own step may remove a member too.
            let was_removed = program == Program::ETCD && !life.process.output().take_noted().is_empty();
            is_out.set(is_out.get() || was_removed);
            if was_removed || (is_out.get() && exit.status == 0) {
                life.asked.store(true, Relaxed);
            }
            let asked = life.was_asked();
            run.recorder.record(Event::Stopped {
                t: run.recorder.now(),
                program,
                node,
                asked,
                exit: exit.clone(),
            });
            if !asked {
                crash.send_replace(Some(exit));
            }
        });
    }

    /// Its process, if that is alive.
    pub fn process(&self) -> Option<Process> {
        self.last_process().filter(|process| process.exit().is_none())
    }

    /// Alive or not.
    pub fn last_process(&self) -> Option<Process> {
        self.life.borrow().as_ref().map(|life| life.process.clone())
    }

    /// Changes at each start.
    pub fn lives(&self) -> watch::Receiver<Option<Life>> {
        self.life.subscribe()
    }

    pub fn pid(&self) -> Result<Pid> {
        Ok(self.process().with_context(|| format!("{self} is not running"))?.pid())
    }

    /// The processes that it has started, oldest first.
    pub fn workers(&self) -> Vec<procs::Status> {
        self.pid().map(procs::children).unwrap_or_default()
    }

    /// Says that the current process's stop is one that a fault asked for.
    pub fn expect_stop(&self) {
        self.life.borrow().iter().for_each(|life| life.asked.store(true, Relaxed));
    }

    pub fn has_started(&self) -> bool {
        self.life.borrow().is_some()
    }

    /// Whether a fault holds any of its living processes frozen.
    pub fn is_frozen(&self) -> bool {
        self.freezes.borrow().iter().any(|&pid| procs::status(pid).is_some())
    }

    /// What keeps it from running, if anything does.
    pub fn condition(&self) -> Option<&'static str> {
        match self.process() {
            None if self.is_gone.get() => Some("gone"),
            None if self.is_out.get() => Some(if self.has_started() { "removed" } else { "not joined" }),
            None => Some(if self.has_crashed() { "crashed" } else { "killed" }),
            Some(_) => self.is_frozen().then_some("frozen"),
        }
    }

    pub fn declare_crash(&self, exit: Exit) {
        self.crash.send_replace(Some(exit));
    }

    pub fn has_crashed(&self) -> bool {
        self.crash.borrow().is_some()
    }

    /// Whether it is part of the cluster, well or not.
    pub fn belongs(&self) -> bool {
        !self.is_gone.get() && !self.is_out.get()
    }

    /// Whether no waiting will bring it back.
    pub fn is_lost(&self) -> bool {
        (self.has_crashed() && !self.is_kept.get()) || !self.belongs()
    }

    /// Waits until it stops unasked.
    pub async fn crashed(&self) -> Exit {
        let mut crash = self.crash.subscribe();
        crash.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone()).unwrap_or_default()
    }
}

impl std::fmt::Display for Supervisor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.program == Program::REPLICA {
            return self.node.fmt(f);
        }
        write!(f, "{} on {}", self.program, self.node)
    }
}

/// Waits for one of them, of which there must be some, to stop unasked.
pub async fn first_crash(supervisors: Vec<&Supervisor>) -> (&Supervisor, Exit) {
    let (exit, index, _) =
        select_all(supervisors.iter().map(|supervisor| Box::pin(supervisor.crashed()))).await;
    (supervisors[index], exit)
}
