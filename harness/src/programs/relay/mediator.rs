//! Takes each of a program's requests, does to it what the faults in force ask, and passes it on.

use std::{net::SocketAddr, pin::pin, rc::Rc, sync::Arc};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderValue, Request, Response, StatusCode, Version, header, request::Parts};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{io::DuplexStream, net::TcpStream, sync::Notify, task::spawn_local};
use tokio_rustls::{TlsConnector, rustls::ClientConfig};

use super::{
    Ledger,
    api_call::{self, parameter},
    exchanges::INJECTED,
    held_watch,
    upstream::{Chunks, Running, Upstream},
};
use crate::{
    cluster::{
        Metadata,
        aims::{Aims, Asked},
        is_protobuf,
    },
    scenario::Held,
};

/// The apiserver's own limits on the streams of one connection and on a head, and many times its limit on a body.
const MAX_STREAMS: u32 = 100;
const MAX_HEAD: u32 = 1 << 20;
const MAX_BODY: usize = 64 << 20;

pub struct Mediator {
    pub aims: Arc<Aims>,
    pub ledger: Arc<Ledger>,
    /// For another apiserver than the connection's own.
    pub tls: ClientConfig,
}

#[derive(Clone)]
struct OnThisThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for OnThisThread {
    fn execute(&self, future: F) {
        spawn_local(future);
    }
}

impl Mediator {
    /// Until either side ends its connection. One that the server ends in good order is ended so for the program too.
    pub async fn serve(self, program: DuplexStream, upstream: Rc<Upstream>, running: Running) {
        let is_http2 = matches!(*upstream, Upstream::Two(..));
        let this = Rc::new(self);
        let turned_away = Rc::new(Notify::new());
        let service = service_fn(|request| {
            let this = this.clone();
            let upstream = upstream.clone();
            let turned_away = turned_away.clone();
            async move {
                let answer = this.answer(request, &upstream).await.map_err(|error| {
                    let goodbye = error.downcast_ref::<h2::Error>().filter(|error| error.is_go_away());
                    if goodbye.and_then(h2::Error::reason) != Some(h2::Reason::NO_ERROR) {
                        return error;
                    }
                    turned_away.notify_one();
                    h2::Error::from(h2::Reason::REFUSED_STREAM).into()
                });
                answer.map(|answer| answer.map(|chunks| StreamBody::new(chunks.map_ok(Frame::data))))
            }
        });
        let program = TokioIo::new(program);
        let mut running = pin!(futures_util::FutureExt::fuse(running));
        // The two kinds of connection have the same methods, and share no trait.
        macro_rules! drive {
            ($connection:expr) => {{
                let mut connection = pin!($connection);
                loop {
                    tokio::select! {
                        biased;
                        _ = &mut connection => return,
                        ended = &mut running => if ended.is_err() { return },
                        () = turned_away.notified() => {}
                    }
                    connection.as_mut().graceful_shutdown();
                }
            }};
        }
        if is_http2 {
            let mut builder = http2::Builder::new(OnThisThread);
            builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEAD);
            drive!(builder.max_pending_accept_reset_streams(10_000).serve_connection(program, service))
        } else {
            drive!(
                http1::Builder::new()
                    .preserve_header_case(true)
                    .serve_connection(program, service)
                    .with_upgrades()
            )
        }
    }

    async fn answer(&self, request: Request<Incoming>, upstream: &Upstream) -> Result<Response<Chunks>> {
        let aims = &self.aims;
        let life = self.ledger.life();
        let (mut head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY).collect().await.map_err(|error| anyhow!(error))?.to_bytes();
        let target = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        let (mut call, _) = api_call::read(head.method.as_str(), &target);
        if call.verb == "create" && call.name.is_empty() {
            call.name = Metadata::of(&body).unwrap_or_default().name;
        }
        let selector = |name: &str| Some(format!("{name}={}&", parameter(&target, name)?));
        let selectors: String = ["labelSelector", "fieldSelector"].into_iter().filter_map(selector).collect();
        let path = format!("{}?{selectors}", head.uri.path());
        let asked = Asked { program: self.ledger.program.clone(), call, path };

        if aims.catch(&asked, Held::Request).await {
            ensure!(life.is_none_or(|life| life.process.exit().is_none()), "the program has gone");
        }
        if let Some(status) = aims.failure(&asked, false) {
            return failure(status);
        }
        let is_watch = asked.call.verb == "watch";
        let is_list_too = parameter(&target, "sendInitialEvents") == Some("true");
        let resumed = parameter(&target, "resourceVersion").and_then(|version| version.parse::<u64>().ok());
        let resumed = resumed.filter(|version| is_watch && !is_list_too && *version > 0);
        let oldest = aims.oldest_version(&asked);
        if let Some(version) = resumed.filter(|version| *version < oldest) {
            let expired = status_object(410, &format!("too old resource version: {version} ({oldest})"));
            return whole(200, &json!({"type": "ERROR", "object": expired}));
        }

        head.headers.remove(header::TRANSFER_ENCODING);
        head.headers.remove(header::EXPECT);
        if is_watch {
            head.headers.remove(header::ACCEPT_ENCODING);
        }
        let upgrade = head.extensions.remove::<OnUpgrade>();
        let may_be_stale = (asked.call.cached || resumed.is_some()) && upgrade.is_none();
        let mut response = match may_be_stale.then(|| aims.diversion(&asked)).flatten() {
            Some(address) => self.ask_another(address, head).await?,
            None => upstream.send(Request::from_parts(head, body)).await?,
        };
        if let Some(both) = upgrade.zip(response.extensions_mut().remove::<OnUpgrade>()) {
            spawn_local(tunnel(both));
        }

        let succeeded = response.status().is_success();
        if succeeded || !asked.call.is_write() {
            aims.catch(&asked, Held::Answer).await;
        }
        if let Some(status) =
            (succeeded && asked.call.is_write()).then(|| aims.failure(&asked, true)).flatten()
        {
            return failure(status);
        }
        if !is_watch || !succeeded {
            return Ok(response);
        }
        let is_protobuf = is_protobuf(response.headers());
        Ok(response.map(|events| held_watch::pass(events, is_protobuf, asked, aims.clone())))
    }

    /// On a connection of its own.
    async fn ask_another(&self, address: SocketAddr, mut head: Parts) -> Result<Response<Chunks>> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let stream =
            TlsConnector::from(Arc::new(self.tls.clone())).connect(address.ip().into(), stream).await?;
        let (other, running) = Upstream::over(stream, false).await?;
        spawn_local(running);
        head.uri = head.uri.path_and_query().context("the request has no path")?.clone().into();
        head.version = Version::HTTP_11;
        head.headers.insert(header::HOST, HeaderValue::try_from(address.to_string())?);
        other.send(Request::from_parts(head, Bytes::new())).await
    }
}

async fn tunnel((program, server): (OnUpgrade, OnUpgrade)) -> Result<()> {
    let mut program = TokioIo::new(program.await?);
    let mut server = TokioIo::new(server.await?);
    Ok(tokio::io::copy_bidirectional(&mut program, &mut server).await.map(drop)?)
}

fn status_object(code: u16, message: &str) -> Value {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        500 => "InternalError",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "",
    };
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "message": message, "reason": reason, "code": code,
    })
}

/// In JSON, which clients that ask for protobuf take too.
fn whole(status: u16, body: &Value) -> Result<Response<Chunks>> {
    let body = Bytes::from(format!("{body}\n"));
    let head = Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
    Ok(head.header(header::CONTENT_LENGTH, body.len()).body(stream::iter([Ok(body)]).boxed_local())?)
}

fn failure(status: u16) -> Result<Response<Chunks>> {
    let mut response = whole(status, &status_object(status, "chaos made this request fail"))?;
    response.headers_mut().insert(INJECTED, HeaderValue::from_static("true"));
    if status == StatusCode::TOO_MANY_REQUESTS {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    Ok(response)
}
