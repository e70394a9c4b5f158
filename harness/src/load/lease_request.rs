//! Records those of a candidate's requests that stall or fail, so that a lost lease can be explained.

use anyhow::Result;

use crate::{
    cluster::{Reply, describe},
    history::{Event, Micros, Outcome, Recorder, Request},
    scenario::{Node, is_program_error},
};

/// A request under way. It is recorded when it is dropped, since the renew deadline may end it at any moment.
pub struct Noted<'a> {
    recorder: &'a Recorder,
    request: Request,
}

impl<'a> Noted<'a> {
    pub fn begin(recorder: &'a Recorder, load: &str, verb: &str) -> Self {
        let request = Request {
            due: recorder.now(),
            load: load.to_owned(),
            verb: verb.to_owned(),
            outcome: Outcome::Timeout,
            error: Some("it gave up waiting for an answer".to_owned()),
            ..Request::default()
        };
        Self { recorder, request }
    }

    pub fn connected(&mut self, backend: Option<Node>) {
        self.request.node = backend;
        self.request.connecting = self.recorder.now() - self.request.due;
    }

    pub fn answered(&mut self, answer: &Result<Reply>) {
        self.request.status = answer.as_ref().ok().map(|reply| reply.status.as_u16());
        self.request.error = match answer {
            Ok(reply) => is_program_error(reply.status.as_u16()).then(|| reply.message()),
            Err(error) => Some(describe(error)),
        };
        self.request.outcome = if self.request.error.is_some() { Outcome::Error } else { Outcome::Ok };
    }
}

impl Drop for Noted<'_> {
    fn drop(&mut self) {
        let request = Request { t: self.recorder.now(), ..std::mem::take(&mut self.request) };
        // A quick one with no answer was under way when its load stopped.
        if request.outcome == Outcome::Error || request.t - request.due >= Micros::SECOND {
            self.recorder.record(Event::LeaseRequest(request));
        }
    }
}
