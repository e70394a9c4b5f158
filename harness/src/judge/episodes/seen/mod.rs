//! All that was observed of the cluster, by time. It takes no event of a fault's, and of the scenario only the nodes.

mod apiservers;
mod etcd;
mod front;
mod network;
mod outages;
mod processes;
mod track;

use std::ops::Range;

use self::{apiservers::Apiservers, etcd::Etcd, front::Front, network::Network, processes::Processes};
pub use self::{
    etcd::Election,
    front::Marking,
    network::{Flaw, Route},
    track::{Spell, Track, padded},
};
use crate::{
    history::{Event, LogLine, Micros, ProcessState, Source, Topic, WebhookCall},
    judge::{Run, spans::Spans},
    scenario::{Group, Node, Program, Topology},
};

/// With this share of the cores in use, none is left. That is the run's doing if it has this share itself.
const SATURATED: f64 = 0.93;
const OWN: f64 = 0.45;

#[derive(Default)]
pub struct Seen {
    pub processes: Processes,
    pub etcd: Etcd,
    pub apiservers: Apiservers,
    pub front: Front,
    pub network: Network,
    logs: Track<LogLine>,
    pub unobserved: Vec<(Source, String)>,
    /// The seconds in which the run left the host no CPU, each with the cores that the run used.
    pub busy: Track<f64>,
    pub saturated: Spans,
    last_second: Option<Micros>,
    pub control_planes: Vec<Node>,
    is_etcd_external: bool,
    /// When each apiserver could not serve, and when too few members were left, each with what showed it.
    pub apiserver_outages: Track<(Node, String)>,
    pub quorum_losses: Track<Vec<(Micros, String)>>,
}

impl Seen {
    pub fn take(&mut self, event: &Event, run: &Run) {
        self.processes.take(event);
        self.etcd.take(event);
        self.apiservers.take(event);
        self.front.take(event);
        self.network.take(event);
        match *event {
            Event::Log(ref line) => {
                let took = if let Topic::Webhook { call: WebhookCall::Took(took), .. } = line.topic {
                    took
                } else {
                    Micros(0)
                };
                self.logs.add(line.t - took..line.t, line.clone());
            }
            Event::Unobserved { source, ref reason, .. } if self.has(source) => {
                self.unobserved.push((source, reason.clone()))
            }
            Event::Process { program: Program::APISERVER, node, .. }
                if !self.control_planes.contains(&node) =>
            {
                self.control_planes.push(node);
            }
            Event::Host { t, outside, inside, .. } => {
                let since = self.last_second.replace(t).unwrap_or(t - Micros::SECOND);
                let length = (t - since).seconds();
                let all = f64::from(run.start.cores) * length;
                if inside + outside >= SATURATED * all && inside >= OWN * all {
                    self.busy.add(since..t, inside / length);
                    self.saturated.add(since..t);
                }
            }
            _ => {}
        }
    }

    pub fn finish(&mut self, run: &Run) {
        let end = run.timeline.last;
        let cluster = &run.start.scenario.cluster;
        self.is_etcd_external = cluster.etcd.external.is_some();
        if !self.processes.are_observed {
            let topology = Topology::of(cluster);
            self.processes.members.extend(topology.group(Group::EtcdMembers));
            self.control_planes = topology.group(Group::ControlPlanes);
            if self.unobserved.is_empty() {
                self.unobserved.push((Source::All, "an earlier release recorded the run".to_owned()));
            }
        }
        self.processes.finish(end);
        self.etcd.finish(end);
        self.front.finish(end);
        self.network.finish();
        self.apiserver_outages = outages::of_apiservers(self, end);
        self.quorum_losses = outages::of_quorum(self);
    }

    pub fn has(&self, source: Source) -> bool {
        self.unobserved.iter().all(|(lacking, _)| ![source, Source::All].contains(lacking))
    }

    /// Each line spans the time that it tells of.
    pub fn logs(
        &self,
        span: &Range<Micros>,
    ) -> impl DoubleEndedIterator<Item = &Spell<LogLine>> + Clone + use<'_> {
        self.logs.touching(span)
    }

    pub fn said<'a>(
        &'a self,
        topic: &'a Topic,
        span: &Range<Micros>,
    ) -> impl DoubleEndedIterator<Item = &'a LogLine> + use<'a> {
        self.logs(span).map(|line| &line.what).filter(move |line| line.topic == *topic)
    }

    /// etcd's members at a time.
    pub fn members(&self, time: Micros) -> Vec<Node> {
        let is_out = |node: Node| {
            self.processes
                .halts(Program::ETCD, node, &(time..time))
                .any(|halt| halt.what.1 == ProcessState::Out)
        };
        self.processes.members.iter().copied().filter(|&node| !is_out(node)).collect()
    }

    /// Those on which an apiserver depends, as far as the cluster's layout says.
    pub fn members_of(&self, apiserver: Node, time: Micros) -> Vec<Node> {
        if self.is_etcd_external { self.members(time) } else { vec![apiserver] }
    }

    /// Whether the others, without so many, are too few to commit a write.
    pub fn is_needed(&self, count: usize, time: Micros) -> bool {
        2 * count >= self.members(time).len()
    }
}
