//! What a run is doing, on stderr: a line for each step, and on a terminal a live line below them.

use std::{collections::HashMap, time::Duration};

use console::style;
use indicatif::{ProgressBar, ProgressStyle};

use super::output::note;
use crate::{
    experiment::Observer,
    history::{Event, Micros, Outcome, Proof, ReplicaState},
    judge::words,
    report::{one_line, printable},
    scenario::{Node, Scenario},
};

pub struct Progress {
    /// Hidden unless stderr is a terminal.
    live: ProgressBar,
    /// Each phase's name and number of trials.
    phases: Vec<(String, u32)>,
    faults: HashMap<u32, String>,
    holders: HashMap<String, Node>,
    doing: String,
    requests: usize,
    errors: usize,
    slowest: Micros,
    is_silent: bool,
}

pub fn spinner() -> ProgressBar {
    let look = ProgressStyle::with_template("{spinner} {elapsed:>4}  {wide_msg}").expect("a valid template");
    let live = ProgressBar::new_spinner().with_style(look);
    live.enable_steady_tick(Duration::from_millis(120));
    live
}

impl Progress {
    pub fn new(scenario: &Scenario) -> Self {
        let phases = scenario
            .phases
            .iter()
            .filter(|phase| !phase.is_workload)
            .map(|phase| (phase.name.clone(), phase.repeat))
            .collect();
        Self {
            live: spinner(),
            phases,
            faults: HashMap::new(),
            holders: HashMap::new(),
            doing: String::new(),
            requests: 0,
            errors: 0,
            slowest: Micros(0),
            is_silent: false,
        }
    }

    fn step(&self, time: Micros, text: &str) {
        if !self.is_silent {
            self.live.suspend(|| {
                note(&format!(
                    "{} {}",
                    style(format!("{:6.1}s", time.seconds())).for_stderr().dim(),
                    one_line(text)
                ))
            });
        }
    }

    fn proof(&self, time: Micros, id: u32, prefix: &str, proof: &Proof) {
        let doubt = if proof.confirmed { "" } else { "NOT CONFIRMED: " };
        self.step(
            time,
            &format!("  {prefix}{}: {doubt}{}", self.faults.get(&id).map_or("", String::as_str), proof.note),
        );
    }
}

impl Observer for Progress {
    fn event(&mut self, event: &Event) {
        let time = event.time();
        match event {
            Event::Stage { hands_over: true, .. } => {
                self.live.finish_and_clear();
                self.is_silent = true;
            }
            Event::Stage { text, .. } => {
                self.step(time, text);
                self.doing.clone_from(text);
            }
            Event::Ready { shaper, .. } => {
                self.step(time, &format!("the cluster serves through its load balancer (shaper: {shaper})"))
            }
            Event::Trial { phase, trial, .. } => {
                self.doing = match self.phases.get(*phase) {
                    Some((name, 1)) => name.clone(),
                    Some((name, trials)) => format!("{name}, trial {trial} of {trials}"),
                    None => return,
                };
                self.step(time, &self.doing);
            }
            Event::Settling { .. } => self.doing.push_str(", settling"),
            Event::Fault { id, text, .. } => _ = self.faults.insert(*id, text.clone()),
            Event::Injected { id, proof, .. } => self.proof(time, *id, "", proof),
            Event::Healed { id, proof, .. } if proof.confirmed => {
                self.step(time, &format!("  healed: {}", proof.note))
            }
            Event::Healed { id, proof, .. } => self.proof(time, *id, "healing ", proof),
            Event::Stopped { program, node, asked: false, exit, .. } => {
                self.step(time, &format!("  {program} on {node} exited with status {}", exit.status))
            }
            Event::ExecEnded { load, exit, .. } => {
                self.step(time, &format!("  {load} ended with status {}", exit.status))
            }
            Event::Replica { node, what: ReplicaState::Exited { asked: false, exit }, .. } => {
                self.step(time, &format!("  {node} exited with status {}", exit.status))
            }
            Event::Holder { program, node: Some(node), .. }
                if self.holders.insert(program.clone(), *node) != Some(*node) =>
            {
                self.step(time, &format!("  {node} holds the lease"))
            }
            Event::Verified { exit, .. } if exit.status != 0 => self.step(time, "  it failed"),
            Event::Request(request) => {
                self.requests += 1;
                self.errors += usize::from(request.outcome != Outcome::Ok);
                self.slowest = self.slowest.max(request.t - request.due);
                return;
            }
            _ => {}
        }
        if !self.live.is_hidden() {
            let counts = format!(
                " · {} · {} · slowest {}",
                words::count(self.requests, "request"),
                words::count(self.errors, "error"),
                words::seconds(self.slowest.seconds())
            );
            self.live.set_message(one_line(&self.doing) + if self.requests > 0 { &counts } else { "" });
        }
    }

    fn say(&mut self, line: &str) {
        self.live.suspend(|| note(&printable(line)));
    }

    fn doing(&mut self, text: &str) {
        self.live.set_message(one_line(text));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.live.finish_and_clear();
    }
}
