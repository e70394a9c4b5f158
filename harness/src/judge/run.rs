//! The fold: takes a history's events in order, and hands each to every checker.

use std::{any::Any, collections::BTreeSet, ops::Range, path::Path, sync::mpsc, thread};

use super::{
    Figure, Kind, Scope, Series,
    checkers::{self, Checker},
    faults::Faults,
    host::Host,
    notes::Notes,
    query::Query,
    samples::Samples,
    spans::Spans,
    timeline::Timeline,
};
use crate::{
    history::{Event, Micros, Outcome, ProgramRequest, Reader, Request, Start, Watched},
    scenario::{Diagnostic, FaultKind, Labels, Load, Metric, Node, UserProgram},
};

/// Events that are handed from the reading thread to the judging one at a time.
const BATCH: usize = 1024;

pub struct Run {
    pub start: Start,
    pub timeline: Timeline,
    pub faults: Faults,
    pub samples: Samples,
    pub(super) host: Host,
    has_joins: bool,
    checkers: Vec<Box<dyn Checker>>,
}

impl Run {
    /// Reading takes about as long as judging, so each has a thread.
    pub fn read(history: &Path) -> Result<Self, Diagnostic> {
        let (start, events) = Reader::open(history)?;
        let (sender, batches) = mpsc::sync_channel::<Vec<_>>(4);
        thread::spawn(move || {
            let mut events = events.fuse();
            loop {
                let batch: Vec<_> = events.by_ref().take(BATCH).collect();
                if batch.is_empty() || sender.send(batch).is_err() {
                    return;
                }
            }
        });
        Self::fold(start, batches.into_iter().flatten())
    }

    pub fn fold(
        start: Start,
        events: impl Iterator<Item = Result<Event, Diagnostic>>,
    ) -> Result<Self, Diagnostic> {
        let mut checkers = checkers::all();
        let mut run = Self {
            host: Host::new(start.cores),
            timeline: Timeline::of(&start.scenario),
            has_joins: start.scenario.has_fault(|kind| matches!(kind, FaultKind::Join(_))),
            start,
            faults: Faults::default(),
            samples: Samples::default(),
            checkers: Vec::new(),
        };
        for event in events {
            let event = event?;
            run.timeline.take(&event, &run.start.scenario);
            run.faults.take(&event, &run.timeline);
            run.host.take(&event);
            checkers.iter_mut().for_each(|checker| checker.take(&event, &run));
            run.keep(event);
        }
        run.faults.match_to(&run.start.scenario);
        run.samples.finish(&run.timeline);
        run.host.finish();
        checkers.iter_mut().for_each(|checker| checker.finish(&run));
        Ok(Self { checkers, ..run })
    }

    fn keep(&mut self, event: Event) {
        match event {
            Event::Request(request) => self.keep_request(request, Kind::Request),
            Event::Sample(sample) if self.timeline.trial_at(sample.t).is_some() => {
                self.keep_request(sample, Kind::Own);
            }
            Event::ProgramRequest(request) => self.keep_program_request(*request),
            Event::Watch { t, load, node, what: Watched::Saw { lag: Some(lag), .. }, .. } => {
                let labels = Labels { load: Some(load), node, ..Labels::default() };
                self.samples.add(Series { kind: Kind::WatchLag, labels }, t - lag..t, Outcome::Ok);
            }
            Event::Versions { versions, .. } => self.start.versions.extend(versions),
            _ => {}
        }
    }

    fn keep_request(&mut self, request: Request, kind: Kind) {
        let node = self.node_of(&request);
        let role = self.timeline.role(node, request.due);
        let labels = Labels {
            load: Some(request.load),
            verb: Some(request.verb),
            status: request.status,
            node,
            role,
            ..Labels::default()
        };
        self.samples.add(Series { kind, labels }, request.due..request.t, request.outcome);
    }

    fn keep_program_request(&mut self, request: ProgramRequest) {
        let (verb, resource) = request.call.map(|call| (call.verb, call.resource)).unzip();
        let labels = Labels {
            load: None,
            program: Some(request.program),
            verb,
            resource,
            status: request.status,
            node: request.node,
            role: self.timeline.role(request.node, request.due),
            by_restore: false,
        };
        self.samples.add(Series { kind: Kind::Program, labels }, request.due..request.t, request.outcome);
    }

    /// The backend that served a request or, if it reached none, the only one that it could have been meant for.
    pub fn node_of(&self, request: &Request) -> Option<Node> {
        let scenario = &self.start.scenario;
        request.node.or_else(|| match scenario.load.get(&request.load)? {
            Load::Requests(keys) if keys.via != Node::LB => Some(keys.via),
            Load::Requests(_) if scenario.cluster.control_planes == 1 && !self.has_joins => {
                Some(Node::control_plane(1))
            }
            _ => None,
        })
    }

    /// None for a phase that never began.
    pub(super) fn query<'a>(&self, metric: Metric, labels: &'a Labels, scope: Scope) -> Option<Query<'a>> {
        let window = self.timeline.window(scope)?;
        Some(Query { metric, labels, scope, window, pardon: None, with_unlabelled: false, except: &[] })
    }

    /// None means that there is no data.
    pub fn measure(&self, metric: Metric, labels: &Labels, scope: Scope) -> Option<Figure> {
        self.answer(&self.query(metric, labels, scope)?)
    }

    pub(super) fn answer(&self, query: &Query<'_>) -> Option<Figure> {
        let mut checkers = self.checkers.iter().filter(|_| self.can_show(query.metric, query.labels));
        checkers.find_map(|checker| checker.measure(query, self))
    }

    pub(super) fn distrust(&self, query: &Query<'_>) -> Option<String> {
        self.checkers.iter().find_map(|checker| checker.distrust(query, self))
    }

    pub(super) fn add_notes(&self, notes: &mut Notes) {
        self.checkers.iter().for_each(|checker| checker.notes(self, notes));
    }

    /// Without labels, and 0 where there is no data.
    pub(super) fn value(&self, metric: Metric, scope: Scope) -> f64 {
        self.measure(metric, &Labels::default(), scope).map_or(0.0, |figure| figure.value)
    }

    pub(super) fn checker<T: Checker>(&self) -> &T {
        let found = self.checkers.iter().find_map(|checker| (checker.as_ref() as &dyn Any).downcast_ref());
        found.expect("every checker is in the list")
    }

    /// Whether the scenario has a load, and the backend the means, to show the metric at all.
    pub(super) fn can_show(&self, metric: Metric, labels: &Labels) -> bool {
        let scenario = &self.start.scenario;
        let has = |shows: &dyn Fn(&Load) -> bool| {
            scenario.load.iter().any(|(name, load)| labels.selects_load(name) && shows(load))
        };
        let has_program = |shows: fn(&UserProgram) -> bool| {
            scenario.programs.iter().any(|(name, program)| labels.selects_program(name) && shows(program))
        };
        let has_load = match metric {
            Metric::WriteGap if labels.program.is_some() => true,
            Metric::WriteGap | Metric::LostWrites => {
                has(&|load| matches!(load, Load::Requests(keys) if keys.writes()))
            }
            Metric::StaleReads => has(&|load| matches!(load, Load::Requests(keys) if keys.reads())),
            Metric::Violations => has(&|load| matches!(load, Load::Requests(_))),
            Metric::WatchMissed => {
                scenario.watched().is_some() && has(&|load| matches!(load, Load::Watch(keys) if !keys.idle))
            }
            Metric::WatchCuts => has(&|load| matches!(load, Load::Watch(_))),
            Metric::InformerRelists | Metric::InformerStale => has(&|load| matches!(load, Load::Informer(_))),
            Metric::LeaseLost | Metric::LeaseGap => has(&|load| matches!(load, Load::Lease(_))),
            Metric::ExecFailures => has(&|load| matches!(load, Load::Exec(_))),
            Metric::Unconverged => has(&|load| matches!(load, Load::Converge(_))),
            Metric::ProgramRestarts | Metric::ProgramUnready => has_program(|_| true),
            Metric::ProgramLeaderless => has_program(|program| program.lease.is_some()),
            Metric::UnfencedWrites => has_program(|program| program.lease.is_some() && program.record),
            Metric::FailedUpgrades => {
                scenario.has_fault(|kind| matches!(kind, FaultKind::Restart(keys) if keys.changes()))
            }
            Metric::VerifyFailures => scenario.has_verify(),
            Metric::WorkloadFailures | Metric::WorkloadChurn => scenario.plays_workload(),
            _ => true,
        };
        has_load && !self.start.unmeasured.contains(&metric.to_string())
    }

    pub fn phase_name(&self, phase: usize) -> &str {
        &self.start.scenario.phases[phase].name
    }

    /// The phases that began.
    pub fn phases(&self) -> impl Iterator<Item = usize> {
        (0..self.start.scenario.phases.len())
            .filter(|&phase| self.timeline.window(Scope::Phase(phase)).is_some())
    }

    /// Each program, and each load whose samples count only under its own name, that has any.
    pub fn judged_apart(&self) -> BTreeSet<Labels> {
        let apart =
            self.samples.series.iter().filter(|series| matches!(series.kind, Kind::Own | Kind::Program));
        let owner = |Series { labels, .. }: &Series| Labels {
            load: labels.load.clone(),
            program: labels.program.clone(),
            ..Labels::default()
        };
        apart.map(owner).collect()
    }

    /// The phases in which none of some loads runs.
    pub(super) fn without_load(&self, is_meant: impl Fn(&str, &Load) -> bool) -> Spans {
        let loads = &self.start.scenario.load;
        let runs = |phase: &usize| {
            loads.iter().any(|(name, load)| is_meant(name, load) && load.runs_in(self.phase_name(*phase)))
        };
        self.phases().filter(|phase| !runs(phase)).map(|phase| self.phase_window(phase)).collect()
    }

    /// Empty for a phase that never began.
    pub(super) fn phase_window(&self, phase: usize) -> Range<Micros> {
        self.timeline.window(Scope::Phase(phase)).unwrap_or_default()
    }
}
