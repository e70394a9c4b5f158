//! A replica's requests that are under way. Each goes into the history when it ends, or when the run does.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use nix::unistd::Pid;

use crate::{
    cluster::{Life, Metadata, aims::Aims},
    history::{ApiCall, Event, Micros, Outcome, ProgramRequest, Recorder},
    scenario::{Node, ObjectName, is_program_error},
};

/// A client that races two connections drops the slower one within this.
const SPARE_CONNECTION: Micros = Micros(200_000);
const KEPT_LEASE_WRITES: usize = 16;

pub struct Ledger {
    recorder: Recorder,
    pub(super) program: String,
    replica: Node,
    lease: Option<ObjectName>,
    /// Where a fault may aim at its requests.
    pub(super) aims: Option<Arc<Aims>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: BTreeMap<Ticket, ProgramRequest>,
    issued: u64,
    is_closed: bool,
    life: Option<Life>,
    /// The versions that its latest writes gave the lease.
    lease_writes: VecDeque<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Clone)]
pub enum Failure {
    /// The program gave it up.
    Abandoned,
    Cut(String),
}

impl Ledger {
    pub fn new(recorder: Recorder, program: &str, replica: Node, lease: Option<ObjectName>) -> Self {
        Self { recorder, program: program.to_owned(), replica, lease, aims: None, state: Mutex::default() }
    }

    pub fn with_aims(self, aims: Option<Arc<Aims>>) -> Self {
        Self { aims, ..self }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The process whose requests come from now on.
    pub fn attend(&self, life: &Life) {
        self.state().life = Some(life.clone());
    }

    pub(super) fn pid(&self) -> Option<Pid> {
        self.life().map(|life| life.process.pid())
    }

    pub(super) fn life(&self) -> Option<Life> {
        self.state().life.clone()
    }

    /// A write that may be unfenced needs its version, and a create that a fault may aim at its object's name.
    pub(super) fn wants_metadata(&self, call: &ApiCall) -> bool {
        let may_be_unfenced = self.lease.is_some() && !call.verb.starts_with("delete");
        call.is_write() && (may_be_unfenced || (self.aims.is_some() && call.verb == "create"))
    }

    pub(super) fn begin_connecting(&self) -> Ticket {
        self.begin(None, None, Micros(0))
    }

    /// Returns how long that took.
    pub(super) fn connected(&self, ticket: Ticket) -> Micros {
        self.state().open.remove(&ticket).map_or(Micros(0), |attempt| self.recorder.now() - attempt.due)
    }

    /// It has `waited` already.
    pub(super) fn begin(&self, call: Option<ApiCall>, node: Option<Node>, waited: Micros) -> Ticket {
        let t = self.recorder.now();
        let mut state = self.state();
        state.issued += 1;
        let ticket = Ticket(state.issued);
        let request = ProgramRequest {
            t,
            due: t - waited,
            program: self.program.clone(),
            replica: self.replica,
            call,
            node,
            outcome: Outcome::Ok,
            status: None,
            error: None,
            injected: false,
            version: None,
        };
        if !state.is_closed {
            state.open.insert(ticket, request);
        }
        ticket
    }

    pub(super) fn mark_injected(&self, ticket: Ticket) {
        self.state().open.entry(ticket).and_modify(|request| request.injected = true);
    }

    pub(super) fn answered(&self, ticket: Ticket, status: u16, metadata: Metadata) {
        let mut state = self.state();
        let Some(mut request) = state.open.remove(&ticket) else { return };
        let version = metadata.version.parse().ok().filter(|_| self.lease.is_some());
        if let Some(call) = request.call.as_mut().filter(|call| call.name.is_empty()) {
            call.name = metadata.name;
        }
        let is_of_lease = request.call.as_ref().is_some_and(ApiCall::is_of_lease);
        state.lease_writes.extend(version.filter(|_| is_of_lease));
        if state.lease_writes.len() > KEPT_LEASE_WRITES {
            state.lease_writes.pop_front();
        }
        request.status = Some(status);
        request.version = version;
        if is_program_error(status) {
            let status =
                http::StatusCode::from_u16(status).map_or(status.to_string(), |status| status.to_string());
            let by = if request.injected { ", from an `api_error`" } else { "" };
            return self.record(request, Outcome::Error, Some(status + by));
        }
        self.record(request, Outcome::Ok, None);
    }

    pub(super) fn fail(&self, ticket: Ticket, failure: Failure) {
        let mut state = self.state();
        let Some(request) = state.open.remove(&ticket) else { return };
        let waited = self.recorder.now() - request.due;
        let was_killed = state.life.as_ref().is_some_and(Life::was_asked);
        match failure {
            // It would have gone well, for all that anybody knows, and no program was left to feel it.
            Failure::Abandoned if was_killed && waited < Micros::SECOND => {}
            Failure::Abandoned if request.call.is_none() && waited < SPARE_CONNECTION => {}
            Failure::Abandoned => {
                let what = if request.call.is_some() { "an answer" } else { "a connection" };
                self.record(request, Outcome::Timeout, Some(format!("it gave up waiting for {what}")));
            }
            Failure::Cut(error) => self.record(request, Outcome::Error, Some(error)),
        }
    }

    fn record(&self, request: ProgramRequest, outcome: Outcome, error: Option<String>) {
        let request = ProgramRequest { t: self.recorder.now(), outcome, error, ..request };
        self.recorder.record(Event::ProgramRequest(request.into()));
    }

    pub(super) fn doubt(&self, why: &str) {
        self.recorder.doubt(None, format!("The record of `{}` may not be true: {why}.", self.program));
    }

    pub fn wrote_lease(&self, version: u64) -> bool {
        self.state().lease_writes.contains(&version)
    }

    /// Whether a request that began between two times is still under way.
    pub fn is_troubled(&self, from: Micros, until: Micros) -> bool {
        self.state().open.values().any(|request| (from..=until).contains(&request.due))
    }

    pub fn has_open_since(&self, time: Micros) -> bool {
        self.state().open.values().any(|request| request.due <= time)
    }

    /// Records what began by `since` as unanswered, and nothing after that.
    pub fn close(&self, since: Micros) {
        let mut state = self.state();
        state.is_closed = true;
        for request in std::mem::take(&mut state.open).into_values().filter(|request| request.due <= since) {
            self.record(request, Outcome::Timeout, Some("no answer when the run ended".to_owned()));
        }
    }
}
