//! Takes the apiservers' spans, as an OpenTelemetry collector does, and records where each traced request's time went.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    body::{Body, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::time::sleep;

use crate::{
    cluster::{
        Cluster,
        tracing::{EXPORT_DELAY, PARENT_SPAN},
    },
    history::{Event, Micros, Recorder, Trace},
};

/// Before each message, gRPC has a flag and a length.
const PREFIX: usize = 5;
const LARGEST_EXPORT: usize = 16 << 20;
/// Spans whose request's own never comes, as when the apiserver is killed, are forgotten after this.
const KEPT: Micros = Micros(120_000_000);

/// The parts of OTLP's `ExportTraceServiceRequest` that are read.
#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = 1)]
    resources: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, repeated, tag = 2)]
    scopes: Vec<ScopeSpans>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, repeated, tag = 2)]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Span {
    #[prost(bytes = "vec", tag = 1)]
    trace: Vec<u8>,
    #[prost(bytes = "vec", tag = 4)]
    parent: Vec<u8>,
    #[prost(string, tag = 5)]
    name: String,
    /// Nanoseconds.
    #[prost(fixed64, tag = 7)]
    start: u64,
    #[prost(fixed64, tag = 8)]
    end: u64,
}

/// By trace: when its latest span came, and all so far.
type Pending = HashMap<u64, (Micros, Vec<Span>)>;

#[derive(Clone)]
pub struct Collector {
    recorder: Recorder,
    pending: Arc<Mutex<Pending>>,
}

impl Collector {
    pub(super) fn start(cluster: &Cluster) -> Result<Self> {
        let listener = cluster.tracer.listen(&cluster.run)?;
        let collector = Self { recorder: cluster.run.recorder.clone(), pending: Arc::default() };
        let serving = collector.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let collector = serving.clone();
                let export = service_fn(move |request| collector.clone().export(request));
                tokio::spawn(
                    http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), export),
                );
            }
        });
        Ok(collector)
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn export(
        self,
        request: Request<Incoming>,
    ) -> http::Result<Response<impl Body<Data = Bytes, Error = Infallible>>> {
        let body =
            Limited::new(request.into_body(), LARGEST_EXPORT).collect().await.unwrap_or_default().to_bytes();
        let export = Export::decode(body.get(PREFIX..).unwrap_or_default()).unwrap_or_default();
        let now = self.recorder.now();
        for span in export.resources.into_iter().flat_map(|of| of.scopes).flat_map(|of| of.spans) {
            if let Some(id) = span.trace.last_chunk().copied().map(u64::from_be_bytes) {
                let mut pending = self.pending();
                let (latest, spans) = pending.entry(id).or_default();
                *latest = now;
                spans.push(span);
            }
        }
        // When a request times out, its call of etcd ends just after it, and may be in the next export.
        self.record_until(now - (EXPORT_DELAY * 3 / 2).into());
        let done = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
        let empty = Full::new(Bytes::from_static(&[0; PREFIX])).with_trailers(async { Some(Ok(done)) });
        Response::builder().header(header::CONTENT_TYPE, "application/grpc").body(empty)
    }

    /// Those that have had no further span since.
    fn record_until(&self, time: Micros) {
        let t = self.recorder.now();
        self.pending().retain(|&id, (latest, spans)| {
            let trace = if *latest <= time { add_up(t, id, spans) } else { None };
            trace.inspect(|trace| self.recorder.record(Event::Trace(*trace))).is_none() && t - *latest < KEPT
        });
    }

    /// With `waits`, it gives the last requests' spans time to come.
    pub(super) async fn finish(&self, waits: bool) {
        if waits {
            sleep(EXPORT_DELAY + Duration::from_millis(100)).await;
        }
        self.record_until(Micros::FOREVER);
    }
}

/// None until the span of the whole request has come.
fn add_up(t: Micros, id: u64, spans: &[Span]) -> Option<Trace> {
    let whole = spans.iter().find(|span| span.parent == PARENT_SPAN.to_be_bytes())?;
    // One that ended before any of its parts began was ended too soon, and says nothing of the request.
    spans.iter().find(|part| part.parent != whole.parent && part.start < whole.end)?;
    // Validating webhooks are called at once, so time that two spans share counts once.
    let covered = |is_meant: fn(&str) -> bool| {
        let mut meant: Vec<_> = spans.iter().filter(|span| is_meant(&span.name)).collect();
        meant.sort_by_key(|span| span.start);
        let mut reached = whole.start;
        let mut nanoseconds = 0;
        for span in meant {
            let end = span.end.min(whole.end);
            nanoseconds += end.saturating_sub(span.start.max(reached));
            reached = reached.max(end);
        }
        Micros(nanoseconds / 1000)
    };
    // In some versions the span of a filter lasts until the request is over, so the next filter's start ends the wait.
    let named = |name: &str| spans.iter().find(|span| span.name == name);
    let admitted = named("authorization").map_or(u64::MAX, |next| next.start);
    let queued =
        named("priorityandfairness").map_or(0, |span| span.end.min(admitted).saturating_sub(span.start));
    Some(Trace {
        t,
        id,
        total: Micros(whole.end.saturating_sub(whole.start) / 1000),
        queue: Micros(queued / 1000),
        admission: covered(|name| name.ends_with("ating webhook")),
        etcd: covered(|name| name.starts_with("etcdserverpb.")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(name: &str, parent: u64, start: u64, end: u64) -> Span {
        Span {
            trace: Vec::new(),
            parent: parent.to_be_bytes().into(),
            name: name.to_owned(),
            start: 1000 * start,
            end: 1000 * end,
        }
    }

    #[test]
    fn a_filter_that_outlasts_its_wait_and_calls_that_overlap_count_once() {
        let mut spans = vec![
            span("priorityandfairness", 7, 110, 990),
            span("authorization", 7, 150, 980),
            span("Call validating webhook", 7, 200, 500),
            span("Call validating webhook", 7, 210, 600),
            span("etcdserverpb.KV/Txn", 7, 700, 1200),
        ];
        assert_eq!(add_up(Micros(0), 1, &spans), None);
        spans.push(span("PUT /api", PARENT_SPAN, 100, 105));
        assert_eq!(add_up(Micros(0), 1, &spans), None);
        spans[5].end = 1_000_000;
        let Trace { total, queue, admission, etcd, .. } = add_up(Micros(0), 1, &spans).unwrap();
        assert_eq!([total, queue, admission, etcd], [900, 40, 400, 300].map(Micros));
    }
}
