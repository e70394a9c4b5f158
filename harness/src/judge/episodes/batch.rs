//! The requests that stalled or failed, in batches of those that are alike, so that a flood of them is quick to explain.

use indexmap::IndexMap;

use super::trouble::{Stage, Symptom, Trouble};
use crate::{
    history::{Event, Micros, Outcome, ProgramRequest, Request},
    judge::samples::STALL,
    scenario::{Labels, Load, Node, Scenario, Verb},
};

/// Requests that began, and ended, within so long of each other are alike.
const GRAIN: u64 = 50_000;

pub struct Batch {
    /// That of the first.
    pub trouble: Trouble,
    pub labels: Labels,
    pub count: usize,
    pub has_failed: bool,
    /// Whether they are a program's own operations, or an informer's lists, which may be long by nature.
    pub is_sample: bool,
    /// When the last ended, and how long the slowest took.
    pub end: Micros,
    pub slowest: Micros,
    pub error: Option<String>,
    /// The ids of those that were traced.
    pub traces: Vec<u64>,
}

#[derive(Default)]
pub struct Batches(IndexMap<(Trouble, Labels), Batch>);

fn is_troubled(due: Micros, end: Micros, outcome: Outcome) -> bool {
    outcome.is_failure() || end - due > STALL
}

impl Batches {
    pub fn take(&mut self, event: &Event, scenario: &Scenario) {
        let batch = match event {
            Event::Request(request) | Event::LeaseRequest(request) | Event::Sample(request)
                if is_troubled(request.due, request.t, request.outcome) =>
            {
                Batch::of_request(request, matches!(event, Event::Sample(_)), scenario)
            }
            // An error that the relay has made says so itself.
            Event::ProgramRequest(request)
                if !request.injected && is_troubled(request.due, request.t, request.outcome) =>
            {
                Some(Batch::of_program(request))
            }
            _ => None,
        };
        let Some(batch) = batch else { return };
        let span = &batch.trouble.span;
        let coarse = Trouble {
            span: Micros(span.start.0 / GRAIN)..Micros(span.end.0 / GRAIN),
            ..batch.trouble.clone()
        };
        let key = (coarse, batch.labels.clone());
        match self.0.get_mut(&key) {
            Some(known) => {
                known.count += 1;
                known.end = known.end.max(batch.end);
                known.slowest = known.slowest.max(batch.slowest);
                known.traces.extend(batch.traces);
            }
            None => _ = self.0.insert(key, batch),
        }
    }

    /// The earliest first.
    pub fn finish(&mut self) -> Vec<Batch> {
        let mut all: Vec<Batch> = std::mem::take(&mut self.0).into_values().collect();
        all.sort_by_key(|batch| batch.trouble.span.start);
        all
    }
}

impl Batch {
    pub fn is_stalled(&self) -> bool {
        self.trouble.waited()
    }

    fn new(trouble: Trouble, labels: Labels, outcome: Outcome, error: Option<String>) -> Self {
        Self {
            count: 1,
            has_failed: outcome.is_failure(),
            is_sample: false,
            end: trouble.span.end,
            slowest: trouble.wait(),
            error,
            traces: Vec::new(),
            trouble,
            labels,
        }
    }

    /// None for the wait of a `converge` load, which is no request.
    fn of_request(request: &Request, is_sample: bool, scenario: &Scenario) -> Option<Self> {
        let load = scenario.load.get(&request.load);
        let via = match load {
            Some(Load::Converge(_)) => return None,
            Some(Load::Requests(keys)) => keys.via,
            Some(Load::Lease(keys)) => keys.via,
            Some(Load::Informer(keys)) => keys.via,
            _ => Node::LB,
        };
        let is_api_call = !matches!(load, None | Some(Load::Exec(_)));
        let was_served = request.node.is_some() || request.status.is_some() || request.retries > 0;
        let stage = if !is_api_call || (is_sample && was_served) {
            Stage::Either
        } else if !was_served || 2 * request.connecting.0 > (request.t - request.due).0 {
            Stage::Connecting
        } else {
            Stage::Connected
        };
        let error = request.error.as_deref().unwrap_or_default();
        let trouble = Trouble {
            span: request.due..request.t,
            from: Node::CLIENT,
            is_direct: via != Node::LB,
            node: request.node.or(Some(via).filter(|via| *via != Node::LB)),
            member: None,
            stage,
            is_write: Verb::named(&request.verb).map_or(!is_api_call, Verb::is_write),
            symptom: Symptom::of(request.outcome, request.status, error, is_api_call),
        };
        let labels = Labels {
            load: Some(request.load.clone()),
            verb: Some(request.verb.clone()),
            status: request.status,
            node: trouble.node,
            ..Labels::default()
        };
        let traces = Vec::from_iter(request.traced.map(|traced| traced.id));
        Some(Self {
            is_sample,
            traces,
            ..Self::new(trouble, labels, request.outcome, request.general_error())
        })
    }

    fn of_program(request: &ProgramRequest) -> Self {
        let call = request.call.as_ref();
        let trouble = Trouble {
            span: request.due..request.t,
            from: request.replica,
            is_direct: false,
            node: request.node,
            member: None,
            stage: if call.is_some() { Stage::Either } else { Stage::Connecting },
            is_write: call.is_some_and(|call| call.is_write()),
            symptom: Symptom::of(
                request.outcome,
                request.status,
                request.error.as_deref().unwrap_or_default(),
                true,
            ),
        };
        let labels = Labels {
            program: Some(request.program.clone()),
            verb: call.map(|call| call.verb.clone()),
            resource: call.map(|call| call.resource.clone()),
            status: request.status,
            node: request.node,
            ..Labels::default()
        };
        Self::new(trouble, labels, request.outcome, request.error.clone())
    }
}
