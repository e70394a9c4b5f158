//! The fold: takes a history's events in order, and keeps what metrics and reports need.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    ops::Range,
    path::Path,
    rc::Rc,
};

use hdrhistogram::Histogram;
use indexmap::{IndexMap, IndexSet};

use super::{
    balancer::{Census, Gauge},
    safety::Ledger,
    samples::{Kind, Samples, Series, Stats},
    watches::Watcher,
};
use crate::{
    history::{Event, Leased, Micros, Outcome, Projection, Proof, Reader, Request, Start, Watched},
    scenario::{Diagnostic, Labels, Load, Metric, Node, Role, Verb},
};

const MAX_ERROR_GROUPS: usize = 500;
const FOREVER: Micros = Micros(u64::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Run,
    Phase(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub phase: usize,
    pub number: u32,
    pub start: Micros,
    pub settling: Option<Micros>,
}

#[derive(Clone, Debug)]
pub struct FaultRecord {
    pub kind: String,
    pub text: String,
    pub nodes: Vec<Node>,
    /// None for the environment.
    pub trial: Option<Trial>,
    pub at: Option<Micros>,
    pub start: Micros,
    pub end: Option<Micros>,
    pub lasts: bool,
    pub injected: Option<Proof>,
    pub healed: Option<Proof>,
}

/// Something that a metric counts or takes the peak of.
#[derive(Clone, Debug)]
pub struct Mark {
    pub t: Micros,
    pub metric: Metric,
    pub labels: Labels,
    pub value: f64,
    /// For a finding.
    pub note: String,
}

/// Failures that are alike.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ErrorGroup {
    pub phase: Option<usize>,
    pub load: String,
    pub message: String,
}

/// CPU seconds in one second.
#[derive(Clone, Copy, Debug)]
pub struct HostSecond {
    pub t: Micros,
    pub wait: f64,
    pub outside: f64,
    pub inside: f64,
    pub harness: f64,
}

pub struct Run {
    pub start: Start,
    /// When the cluster served, and the shaper.
    pub ready: Option<(Micros, String)>,
    pub last: Micros,
    /// None if the history breaks off; and why it was cut short, if it was.
    pub end: Option<Option<String>>,
    pub trials: Vec<Trial>,
    pub faults: BTreeMap<u32, FaultRecord>,
    pub leaders: Vec<(Micros, Option<Node>)>,
    pub samples: Samples,
    /// Each with its count and its first time.
    pub errors: IndexMap<ErrorGroup, (usize, Micros)>,
    pub gauges: Vec<Gauge>,
    /// When a server of the load balancer went down, its name, and why.
    pub downs: Vec<(Micros, String, String)>,
    pub(super) marks: Vec<Mark>,
    pub(super) host: Vec<HostSecond>,
    pub(super) lateness: Histogram<u64>,
    pub(super) caveats: IndexSet<String>,
    pub(super) censuses: Vec<Census>,
    pub(super) projections: Vec<Projection>,
    pub(super) ledgers: HashMap<String, Ledger>,
    pub(super) watchers: BTreeMap<(String, u16), Watcher>,
    /// When it gave up waiting for a healthy cluster.
    pub(super) gave_up: Option<Micros>,
    pub(super) load_stopped: Option<Micros>,
    pub(super) stats: RefCell<HashMap<(Scope, Labels, bool), Rc<Stats>>>,
    watched: Option<String>,
    renewals: BTreeMap<String, Micros>,
}

impl FaultRecord {
    pub fn is_confirmed(&self) -> bool {
        let holds = |proof: &Option<Proof>| proof.as_ref().is_some_and(|proof| proof.confirmed);
        holds(&self.injected) && (!self.lasts || holds(&self.healed))
    }
}

impl Run {
    pub fn read(history: &Path) -> Result<Self, Diagnostic> {
        let (start, events) = Reader::open(history)?;
        Self::fold(start, events)
    }

    pub fn fold(
        start: Start,
        events: impl Iterator<Item = Result<Event, Diagnostic>>,
    ) -> Result<Self, Diagnostic> {
        let mut run = Self {
            watched: start.scenario.watched().cloned(),
            start,
            ready: None,
            last: Micros(0),
            end: None,
            trials: Vec::new(),
            faults: BTreeMap::new(),
            leaders: Vec::new(),
            samples: Samples::default(),
            errors: IndexMap::new(),
            gauges: Vec::new(),
            downs: Vec::new(),
            marks: Vec::new(),
            host: Vec::new(),
            lateness: Histogram::new(3).expect("three digits are allowed"),
            caveats: IndexSet::new(),
            censuses: Vec::new(),
            projections: Vec::new(),
            ledgers: HashMap::new(),
            watchers: BTreeMap::new(),
            gave_up: None,
            load_stopped: None,
            stats: RefCell::default(),
            renewals: BTreeMap::new(),
        };
        for event in events {
            run.take(event?);
        }
        run.finish();
        Ok(run)
    }

    fn take(&mut self, event: Event) {
        let t = event.time();
        self.last = self.last.max(t);

        let of_node = |node: Node| Labels { node: Some(node), ..Labels::default() };
        match event {
            Event::Request(request) => self.take_request(request, Kind::Request),
            Event::Sample(sample) if self.trial_at(t).is_some() => self.take_request(sample, Kind::Own),
            Event::Ready { shaper, .. } => self.ready = Some((t, shaper)),
            Event::Versions { versions, .. } => self.start.versions.extend(versions),
            Event::Caveat { text, .. } => _ = self.caveats.insert(text),
            Event::Trial { phase, trial, .. } if phase < self.start.scenario.phases.len() => {
                self.trials.push(Trial { phase, number: trial, start: t, settling: None });
            }
            Event::Settling { .. } => {
                self.trials.last_mut().into_iter().for_each(|trial| trial.settling = Some(t))
            }
            Event::Healthy { healed, .. } => {
                self.mark(t, Metric::Recovery, Labels::default(), (t - healed).seconds(), "")
            }
            Event::Unhealthy { healed, .. } => {
                self.mark(t, Metric::Recovery, Labels::default(), (t - healed).seconds(), "");
                self.gave_up = Some(t);
            }
            Event::Fault { id, kind, text, nodes, at, lasts, .. } => {
                let trial = self.trials.last().copied();
                self.faults.insert(
                    id,
                    FaultRecord {
                        kind,
                        text,
                        nodes,
                        trial,
                        at,
                        start: t,
                        end: None,
                        lasts,
                        injected: None,
                        healed: None,
                    },
                );
            }
            Event::Injected { id, proof, .. } => {
                _ = self.faults.entry(id).and_modify(|fault| fault.injected = Some(proof))
            }
            Event::Healing { id, .. } => _ = self.faults.entry(id).and_modify(|fault| fault.end = Some(t)),
            Event::Healed { id, proof, .. } => {
                _ = self.faults.entry(id).and_modify(|fault| fault.healed = Some(proof))
            }
            Event::Objects { load, versions, .. } => {
                self.ledgers.entry(load).or_default().audit(t, &versions)
            }
            Event::Watch { load, watcher, node, what, .. } => {
                self.watchers.entry((load.clone(), watcher)).or_default().take(t, &what);
                let labels = Labels { node, ..of_load(&load) };
                match what {
                    Watched::Saw { lag: Some(lag), .. } => {
                        self.samples.add(Series { kind: Kind::WatchLag, labels }, t - lag, t, Outcome::Ok)
                    }
                    Watched::Cut { reason } => self.mark(t, Metric::WatchCuts, labels, 1.0, &reason),
                    _ => {}
                }
            }
            Event::Lease { load, what: Leased::Lost, .. } => {
                self.mark(t, Metric::LeaseLost, of_load(&load), 1.0, "")
            }
            Event::Lease { load, .. } => {
                if let Some(before) = self.renewals.insert(load.clone(), t) {
                    self.mark(t, Metric::LeaseGap, of_load(&load), (t - before).seconds(), "");
                }
            }
            Event::ExecEnded { load, exit, .. } if exit.status != 0 => {
                self.mark(t, Metric::ExecFailures, of_load(&load), 1.0, &exit.to_string())
            }
            Event::Leader { node, .. } => {
                let before = self.leaders.iter().rev().find_map(|(_, node)| *node);
                if let Some(node) = node.filter(|node| before.is_some_and(|before| before != *node)) {
                    self.mark(t, Metric::LeaderChanges, of_node(node), 1.0, "");
                }
                self.leaders.push((t, node));
            }
            Event::Stopped { program, node, asked: false, exit, .. } => {
                self.mark(t, Metric::Crashes(program), of_node(node), 1.0, &exit.to_string())
            }
            Event::NeverServed { reason, .. } => {
                self.mark(t, Metric::LbNeverServed, Labels::default(), 1.0, &reason)
            }
            Event::Reload { failure: None, .. } => {
                self.mark(t, Metric::LbReloads, Labels::default(), 1.0, "")
            }
            Event::Reload { failure: Some(reason), .. } => {
                self.mark(t, Metric::LbFailedReloads, Labels::default(), 1.0, &reason)
            }
            Event::Balancer { processes, backends_up, .. } => {
                self.gauges.push(Gauge::of(t, &processes, backends_up))
            }
            Event::Backend { backend, server, up: false, reason, .. } => {
                self.downs.push((t, format!("{backend}/{server}"), reason))
            }
            Event::Census { processes, config, .. } => self.censuses.push(Census { processes, config }),
            Event::Projection(projection) => self.projections.push(projection),
            Event::Host { wait, outside, inside, harness, .. } => {
                self.host.push(HostSecond { t, wait, outside, inside, harness })
            }
            Event::LoadStopped { .. } => self.load_stopped = Some(t),
            Event::End { cut_short, .. } => self.end = Some(cut_short),
            _ => {}
        }
    }

    fn mark(&mut self, t: Micros, metric: Metric, labels: Labels, value: f64, note: &str) {
        self.marks.push(Mark { t, metric, labels, value, note: note.to_owned() });
    }

    fn take_request(&mut self, request: Request, kind: Kind) {
        let is_stale = kind == Kind::Request && self.check_safety(&request);
        let Request { t, due, load, verb, node, outcome, error, object, .. } = request;
        if outcome != Outcome::Ok {
            let mut message = error.unwrap_or_default();
            if let Some(object) = object.filter(|object| !object.is_empty()) {
                message = message.replace(&object, "…");
            }
            let mut group =
                ErrorGroup { phase: self.trial_at(t).map(|trial| trial.phase), load: load.clone(), message };
            if self.errors.len() >= MAX_ERROR_GROUPS && !self.errors.contains_key(&group) {
                group.message = "(other messages)".to_owned();
            }
            self.errors.entry(group).or_insert((0, t)).0 += 1;
        }
        let labels = Labels { load: Some(load), verb: Some(verb), node, role: self.role(node, due) };
        if is_stale {
            self.mark(t, Metric::StaleReads, labels.clone(), 1.0, "");
        }
        self.samples.add(Series { kind, labels }, due, t, outcome);
    }

    /// Returns whether it is a stale read.
    fn check_safety(&mut self, request: &Request) -> bool {
        let _ = self.lateness.record(request.late.0);
        let is_acknowledged_write =
            request.outcome == Outcome::Ok && Verb::named(&request.verb).is_some_and(Verb::is_write);
        if let Some(version) =
            request.version.filter(|_| is_acknowledged_write && self.watched.as_ref() == Some(&request.load))
        {
            let follows = |load: &String| matches!(self.start.scenario.load.get(load), Some(Load::Watch(keys)) if !keys.idle);
            let following = self.watchers.iter_mut().filter(|((load, _), _)| follows(load));
            following.for_each(|(_, watcher)| watcher.acknowledged(request.t, version));
        }
        match self.ledgers.get_mut(&request.load) {
            Some(ledger) => ledger.take(request),
            None => self.ledgers.entry(request.load.clone()).or_default().take(request),
        }
    }

    fn finish(&mut self) {
        let mut samples = std::mem::take(&mut self.samples.all);
        samples.sort_unstable_by_key(|sample| sample.end);
        for sample in &mut samples {
            sample.settling = self.trial_at(sample.due()).zip(self.trial_at(sample.end)).is_some_and(
                |(due_in, ended_in)| {
                    due_in.phase == ended_in.phase
                        && due_in.settling.is_some_and(|settling| settling <= sample.due())
                },
            );
        }
        self.samples.all = samples;

        let missed: Vec<(Micros, Labels)> = self
            .watchers
            .iter()
            .flat_map(|((load, _), watcher)| watcher.missed().map(|t| (t, of_load(load))))
            .collect();
        missed.into_iter().for_each(|(t, labels)| self.mark(t, Metric::WatchMissed, labels, 1.0, ""));
        // A lease that was never renewed again has a gap too.
        let stopped = self.load_ended();
        for (load, renewed) in std::mem::take(&mut self.renewals) {
            self.mark(stopped, Metric::LeaseGap, of_load(&load), (stopped - renewed).seconds(), "");
        }
    }

    /// While nobody leads, the last leader keeps its role.
    pub fn role(&self, node: Option<Node>, time: Micros) -> Option<Role> {
        let known = &self.leaders[..self.leaders.partition_point(|(since, _)| *since <= time)];
        let leader = known.iter().rev().find_map(|(_, node)| *node)?;
        Some(if node? == leader { Role::Leader } else { Role::Follower })
    }

    pub(super) fn load_ended(&self) -> Micros {
        self.load_stopped.unwrap_or(self.last)
    }

    pub(super) fn trial_count(&self, phase: usize) -> usize {
        self.trials.iter().filter(|trial| trial.phase == phase).count()
    }

    pub fn trial_at(&self, time: Micros) -> Option<&Trial> {
        self.trials[..self.trials.partition_point(|trial| trial.start <= time)].last()
    }

    /// None for a phase that never began.
    pub fn window(&self, scope: Scope) -> Option<Range<Micros>> {
        let Scope::Phase(phase) = scope else { return Some(Micros(0)..FOREVER) };
        let start = self.trials.iter().find(|trial| trial.phase == phase)?.start;
        Some(start..self.trials.iter().find(|trial| trial.phase > phase).map_or(FOREVER, |next| next.start))
    }

    pub fn phase_name(&self, phase: usize) -> &str {
        &self.start.scenario.phases[phase].name
    }

    /// The phases that began.
    pub fn phases(&self) -> impl Iterator<Item = usize> {
        (0..self.start.scenario.phases.len()).filter(|&phase| self.window(Scope::Phase(phase)).is_some())
    }
}

fn of_load(load: &str) -> Labels {
    Labels { load: Some(load.to_owned()), ..Labels::default() }
}
