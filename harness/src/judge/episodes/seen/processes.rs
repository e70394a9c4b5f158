//! When etcd, the apiservers and the load balancers did not run.

use std::{collections::BTreeSet, ops::Range};

use super::track::{Spell, States, Track};
use crate::{
    history::{Event, Micros, Outcome, ProcessState},
    scenario::{Node, Program},
};

/// A change is seen up to so long after it.
const LOOK: Micros = Micros::from_millis(500);
/// A kubelet waits so long for a program that it has told to stop.
const LONGEST_GRACE: Micros = Micros::from_millis(32_000);

pub type Halt = Spell<((Program, Node), ProcessState)>;

#[derive(Default)]
pub struct Processes {
    halts: States<(Program, Node), ProcessState>,
    /// Otherwise only exits are known, and a program runs again once it has served a request.
    pub are_observed: bool,
    /// The nodes that ever have an etcd member.
    pub members: BTreeSet<Node>,
    out_of_memory: Track<(Program, Node)>,
    /// The stops that a kubelet, or what stands in for one, brought about.
    restarts: Track<Node>,
}

impl Processes {
    pub fn take(&mut self, event: &Event) {
        match *event {
            Event::Process { t, program, node, state } => {
                self.are_observed = true;
                self.members.extend((program == Program::ETCD).then_some(node));
                let halt = Some(state).filter(|state| *state != ProcessState::Running);
                self.halts.set((program, node), if halt.is_some() { t - LOOK } else { t }, halt);
            }
            // A load balancer outlives a worker that stops.
            Event::Stopped { t, program, node, .. } if !program.is_balancer() => {
                self.halts.set((program, node), t, Some(ProcessState::Down));
            }
            Event::PodStopped { stopped, node, killed_for: Some(_), .. } => {
                self.restarts.add(stopped..stopped, node)
            }
            Event::OutOfMemory { t, program, node, .. } => self.out_of_memory.add(t..t, (program, node)),
            Event::Balancer { t, ref processes, .. } if !self.are_observed => {
                let halt = processes.is_empty().then_some(ProcessState::Down);
                self.halts.set((Program::BALANCER, Node::LB), t - LOOK, halt);
            }
            Event::Request(ref request) if !self.are_observed && request.outcome == Outcome::Ok => {
                for program in [Program::ETCD, Program::APISERVER] {
                    request
                        .node
                        .into_iter()
                        .for_each(|node| self.halts.set((program, node), request.t, None));
                }
            }
            _ => {}
        }
    }

    pub fn finish(&mut self, end: Micros) {
        self.halts.finish(end);
    }

    pub fn all_halts(&self) -> &Track<((Program, Node), ProcessState)> {
        &self.halts.past
    }

    pub fn halts(
        &self,
        program: Program,
        node: Node,
        span: &Range<Micros>,
    ) -> impl Iterator<Item = &Halt> + use<'_> {
        self.halts.past.touching(span).filter(move |halt| halt.what.0 == (program, node))
    }

    /// Whether a program on a node that began to stop at a time did so because its probes had failed.
    pub fn failed_probes(&self, node: Node, time: Micros) -> bool {
        self.restarts.touching(&(time - LOOK..time + LONGEST_GRACE)).any(|restart| restart.what == node)
    }

    /// Such as "etcd on cp2 was frozen".
    pub fn describe(&self, halt: &Halt) -> String {
        let (process @ (program, node), state) = halt.what;
        let mut kills = self.out_of_memory.touching(&(halt.span.start - LOOK..halt.span.start + LOOK));
        let what = match state {
            ProcessState::Frozen => "was frozen",
            ProcessState::Out => "was no longer part of the cluster",
            _ if kills.any(|kill| kill.what == process) => "had been killed for its memory",
            _ => "had stopped",
        };
        match program {
            Program::APISERVER => format!("the apiserver on {node} {what}"),
            _ if node == Node::LB => format!("the load balancer {what}"),
            _ => format!("{program} on {node} {what}"),
        }
    }
}
