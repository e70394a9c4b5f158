//! The requests on one connection, as either version of HTTP tells of them.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};

use super::{
    Ledger, api_call,
    ledger::{Failure, Ticket},
};
use crate::{cluster::Reply, history::Micros, scenario::Node};

/// The header of an error that a mediator has made.
pub const INJECTED: &str = "chaos-injected";
/// Above the largest object that etcd takes.
const MAX_BODY: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Program,
    Server,
}

/// Reads one version of HTTP.
pub trait Protocol {
    /// An error means that the connection can be followed no further.
    fn read(&mut self, side: Side, bytes: &[u8], exchanges: &mut Exchanges) -> Result<()>;

    /// The server has closed the connection.
    fn closed(&mut self, _exchanges: &mut Exchanges) {}
}

pub struct Follower {
    protocol: Option<Box<dyn Protocol>>,
    exchanges: Exchanges,
}

pub struct Exchanges {
    ledger: Arc<Ledger>,
    backend: Node,
    /// How long it took to connect, which the first request has waited for.
    connecting: Micros,
    open: HashMap<u32, Exchange>,
    /// Whether the program has sent a ping since this was last asked.
    pub has_pinged: bool,
}

struct Exchange {
    ticket: Ticket,
    /// It streams for as long as the program likes, so it counts until its answer begins.
    is_stream: bool,
    status: Option<StatusCode>,
    /// Held until its metadata has been read.
    answer: Option<(HeaderMap, Vec<u8>)>,
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Program { Self::Server } else { Self::Program }
    }
}

impl Follower {
    pub fn new(protocol: impl Protocol + 'static, exchanges: Exchanges) -> Self {
        Self { protocol: Some(Box::new(protocol)), exchanges }
    }

    pub fn read(&mut self, side: Side, bytes: &[u8]) {
        let Some(protocol) = &mut self.protocol else { return };
        if let Err(error) = protocol.read(side, bytes, &mut self.exchanges) {
            self.exchanges.ledger.doubt(&format!("one of its connections could not be read: {error}"));
            self.protocol = None;
        }
    }

    pub fn take_ping(&mut self) -> bool {
        std::mem::take(&mut self.exchanges.has_pinged)
    }

    /// One side has ended the connection.
    pub fn end(&mut self, side: Side, failure: Failure) {
        if let Some(protocol) = self.protocol.as_mut().filter(|_| side == Side::Server) {
            protocol.closed(&mut self.exchanges);
        }
        self.exchanges.fail_from(0, &failure);
    }
}

impl Exchanges {
    pub fn new(ledger: Arc<Ledger>, backend: Node, connecting: Micros) -> Self {
        Self { ledger, backend, connecting, open: HashMap::new(), has_pinged: false }
    }

    pub fn begin(&mut self, id: u32, method: &str, target: &str) {
        let (call, is_stream) = api_call::read(method, target);
        let answer = self.ledger.wants_metadata(&call).then(Default::default);
        let ticket = self.ledger.begin(Some(call), Some(self.backend), std::mem::take(&mut self.connecting));
        self.open.insert(id, Exchange { ticket, is_stream, status: None, answer });
    }

    /// The head of the final answer.
    pub fn head<'a>(
        &mut self,
        id: u32,
        status: StatusCode,
        headers: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone,
    ) {
        let Some(exchange) = self.open.get_mut(&id) else { return };
        exchange.status = Some(status);
        if !status.is_success()
            && headers.clone().any(|(name, _)| name.eq_ignore_ascii_case(INJECTED.as_bytes()))
        {
            self.ledger.mark_injected(exchange.ticket);
        }
        exchange.answer.take_if(|_| !status.is_success());
        if let Some((kept, _)) = &mut exchange.answer {
            let headers = headers.filter_map(|(name, value)| {
                HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok())
            });
            kept.extend(
                headers.filter(|(name, _)| [header::CONTENT_TYPE, header::CONTENT_ENCODING].contains(name)),
            );
        }
        if exchange.is_stream || status == StatusCode::SWITCHING_PROTOCOLS {
            self.end(id);
        }
    }

    pub fn body(&mut self, id: u32, bytes: &[u8]) {
        let answer = self.open.get_mut(&id).and_then(|exchange| exchange.answer.as_mut());
        if let Some((_, body)) = answer.filter(|(_, body)| body.len() < MAX_BODY) {
            body.extend(bytes);
        }
    }

    pub fn end(&mut self, id: u32) {
        let Some(Exchange { ticket, status, answer, .. }) = self.open.remove(&id) else { return };
        let Some(status) = status else {
            return self.ledger.fail(ticket, Failure::Cut("the server ended it with no answer".to_owned()));
        };
        let metadata =
            answer.and_then(|(headers, body)| Reply::new(status, &headers, body.into()).ok()?.metadata());
        self.ledger.answered(ticket, status.as_u16(), metadata.unwrap_or_default());
    }

    pub fn fail(&mut self, id: u32, failure: Failure) {
        if let Some(exchange) = self.open.remove(&id) {
            self.ledger.fail(exchange.ticket, failure);
        }
    }

    /// This one and all later ones.
    pub fn fail_from(&mut self, first: u32, failure: &Failure) {
        for (_, exchange) in self.open.extract_if(|id, _| *id >= first) {
            self.ledger.fail(exchange.ticket, failure.clone());
        }
    }
}

impl Drop for Exchanges {
    fn drop(&mut self) {
        self.fail_from(0, &Failure::Cut("the connection had closed".to_owned()));
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::Value;

    use super::*;
    use crate::history::Writer;

    /// What the history has of a conversation, as "verb resource status outcome version". It must be the same
    /// however the bytes are split.
    pub fn recorded<P: Protocol + Default + 'static>(conversation: &[(Side, Vec<u8>)]) -> Vec<String> {
        let play = |piece: usize| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let (writer, recorder) = Writer::start(file.reopen().unwrap()).unwrap();
            let ledger = Ledger::new(recorder, "op", "op-1".parse().unwrap(), "a/lock".parse().ok());
            let mut follower =
                Follower::new(P::default(), Exchanges::new(ledger.into(), Node::control_plane(1), Micros(0)));
            for (side, bytes) in conversation {
                bytes.chunks(piece).for_each(|bytes| follower.read(*side, bytes));
            }
            follower.end(Side::Server, Failure::Cut("closed".to_owned()));
            writer.finish().unwrap();
            let history = std::fs::read_to_string(file.path()).unwrap();
            assert!(!history.contains("secret"), "{history}");
            let describe = |line: &str| {
                let event: Value = serde_json::from_str(line).unwrap();
                let parts = [
                    &event["call"]["verb"],
                    &event["call"]["resource"],
                    &event["status"],
                    &event["outcome"],
                    &event["version"],
                    &event["text"],
                ];
                let parts = parts
                    .into_iter()
                    .filter(|part| !part.is_null())
                    .map(|part| part.to_string().replace('"', ""));
                parts.collect::<Vec<_>>().join(" ")
            };
            history.lines().map(describe).collect::<Vec<_>>()
        };
        let whole = play(usize::MAX);
        assert_eq!(whole, play(1));
        whole
    }
}
