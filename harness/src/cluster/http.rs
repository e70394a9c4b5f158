//! An HTTP client that handles connections as client-go does. It never retries what the server may have taken.
//!
//! It keeps one connection, opens another only when all are full, and dials again when one is cut.

use std::{
    cell::{Cell, RefCell},
    net::SocketAddr,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use bytes::{Bytes, BytesMut};
use http::{
    HeaderValue, Uri, header,
    uri::{Authority, Scheme},
};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::{Mutex, OnceCell, watch},
};

use super::{
    Call, Reply, protobuf,
    tls::{Tls, certificate_error},
    tracing::traceparent,
};
use crate::{
    lab::Namespace,
    scenario::{Http, Node},
};

/// The apiserver's limit on streams in one HTTP/2 connection.
const MAX_STREAMS: usize = 100;
const PING_AFTER: Duration = Duration::from_secs(30);
/// From when a connection's streams fail until it has said why.
const ENDING: Duration = Duration::from_millis(50);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

type Request = http::Request<Full<Bytes>>;

/// Where to connect, from where, and how.
#[derive(Clone)]
pub struct Endpoint {
    pub from: Rc<Namespace>,
    pub address: SocketAddr,
    pub tls: Option<Tls>,
    pub http: Http,
    pub pings: bool,
    pub authorization: Option<HeaderValue>,
}

/// A response whose body is still arriving. It holds its place on the connection.
pub struct Stream {
    pub response: http::Response<Incoming>,
    /// What has arrived of a line that is not whole yet.
    pending: BytesMut,
    slot: Rc<Slot>,
}

pub struct Client {
    endpoint: Endpoint,
    authority: Authority,
    host: HeaderValue,
    /// Each request in flight holds a reference to its slot.
    slots: RefCell<Vec<Rc<Slot>>>,
}

type Slot = OnceCell<Result<Connection, NotDialled>>;

/// Shared by all the requests that waited for one connection.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
struct NotDialled {
    text: String,
    /// Whether it was accepted, and failed only afterwards.
    was_accepted: bool,
    /// Whether the server's certificate was refused.
    was_distrusted: bool,
}

struct Connection {
    sender: Sender,
    backend: Option<Node>,
    broken: Cell<bool>,
    /// Whether it showed a certificate that had run out.
    is_expired: bool,
    /// Says at its end whether a ping went unanswered.
    was_lost: watch::Receiver<bool>,
}

enum Sender {
    One(Mutex<http1::SendRequest<Full<Bytes>>>),
    Two(http2::SendRequest<Full<Bytes>>),
}

/// An error in few words: the step, and its first cause.
pub fn describe(error: &anyhow::Error) -> String {
    let cause = error.root_cause().to_string();
    // rustls follows this one with a link to its manual.
    let cause = if cause.contains("close_notify") { "unexpected EOF".to_owned() } else { cause };
    if error.chain().len() > 1 { format!("{error}: {cause}") } else { cause }
}

/// Whether `send` failed on a connection that had been accepted.
pub fn was_cut(error: &anyhow::Error) -> bool {
    error.downcast_ref::<NotDialled>().is_none_or(|failure| failure.was_accepted)
}

/// Whether `send` failed on the server's certificate.
pub fn was_distrusted(error: &anyhow::Error) -> bool {
    error.downcast_ref::<NotDialled>().is_some_and(|failure| failure.was_distrusted)
}

impl Stream {
    /// The next part of the body. None at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        Ok(self.response.frame().await.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub async fn line(&mut self) -> Result<Option<BytesMut>> {
        let mut searched = 0;
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.pending[searched..]) {
                return Ok(Some(self.pending.split_to(searched + end + 1)));
            }
            searched = self.pending.len();
            let Some(chunk) = self.chunk().await? else { return Ok(None) };
            self.pending.extend_from_slice(&chunk);
        }
    }

    /// After its body has failed: whether its connection was given up because a ping went unanswered.
    pub async fn was_lost(&self) -> bool {
        let Some(Ok(connection)) = self.slot.get() else { return false };
        let mut ended = connection.was_lost.clone();
        matches!(tokio::time::timeout(ENDING, ended.wait_for(|lost| *lost)).await, Ok(Ok(_)))
    }

    pub async fn finish(self) -> Result<Reply> {
        let (head, body) = self.response.into_parts();
        let body = body.collect().await.context("the answer was cut off")?.to_bytes();
        Reply::new(head.status, &head.headers, body)
    }
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Self {
        let address = endpoint.address.to_string();
        let authority = address.parse().expect("an address is an authority");
        let host = address.parse().expect("an address is text");
        Self { endpoint, authority, host, slots: RefCell::default() }
    }

    /// Connects ahead of the first request, and says which backend answered.
    pub async fn connect(&self) -> Result<Option<Node>> {
        Ok(self.connection(&self.free_slot()).await?.backend)
    }

    /// One call with a time limit, for callers that do not measure it.
    pub async fn call(&self, call: &Call, limit: Duration) -> Result<Reply> {
        let exchange = async { self.send(call, &Cell::default()).await?.finish().await };
        tokio::time::timeout(limit, exchange).await.map_err(|_| anyhow!("no answer in {limit:?}"))?
    }

    /// Sets `backend` as soon as it is known, so that a request that never ends has one too.
    pub async fn send(&self, call: &Call, backend: &Cell<Option<Node>>) -> Result<Stream> {
        self.send_telling(call, |node| backend.set(node)).await
    }

    /// Calls `connected` with the backend as soon as the request has a connection.
    pub async fn send_telling(&self, call: &Call, mut connected: impl FnMut(Option<Node>)) -> Result<Stream> {
        // A kept connection may turn out to be closed before the request is written. Moving on is no retry.
        for _ in 0..7 {
            let slot = self.free_slot();
            let connection = self.connection(&slot).await?;
            connected(connection.backend);
            match connection.send(self.request(call)?).await {
                Ok(Some(response)) => return Ok(Stream { response, pending: BytesMut::new(), slot }),
                Ok(None) => connection.broken.set(true),
                Err(error) => return Err(error).context("the connection failed"),
            }
        }
        bail!("each connection closed before the request could be sent")
    }

    fn free_slot(&self) -> Rc<Slot> {
        let capacity = if self.endpoint.http == Http::Two { MAX_STREAMS } else { 1 };
        let mut slots = self.slots.borrow_mut();
        // As client-go does, it dials anew when its certificate has changed.
        let is_expired = self.endpoint.tls.as_ref().is_some_and(Tls::is_expired);
        let is_usable = |connection: &Connection| connection.is_open() && connection.is_expired == is_expired;
        slots.retain(|slot| slot.get().is_none_or(|dialled| dialled.as_ref().is_ok_and(is_usable)));
        if let Some(slot) = slots.iter().find(|slot| Rc::strong_count(slot) <= capacity) {
            return slot.clone();
        }
        let slot = Rc::new(Slot::new());
        slots.push(slot.clone());
        slot
    }

    async fn connection<'a>(&self, slot: &'a Slot) -> Result<&'a Connection> {
        // Boxed, since a handshake's state is large and would be copied with every request.
        let dial = async || Box::pin(self.endpoint.dial()).await;
        slot.get_or_init(dial).await.as_ref().map_err(|error| anyhow!(error.clone()))
    }

    fn request(&self, call: &Call) -> Result<Request> {
        let (builder, uri) = (http::Request::builder(), Uri::builder().path_and_query(call.path.as_str()));
        let builder = match self.endpoint.http {
            Http::Two => builder.uri(uri.scheme(Scheme::HTTPS).authority(self.authority.clone()).build()?),
            Http::One => builder.uri(uri.build()?).header(header::HOST, &self.host),
        };
        let mut builder =
            builder.method(&call.method).header(header::USER_AGENT, HeaderValue::from_static("chaos"));
        if let Some(authorization) = &self.endpoint.authorization {
            builder = builder.header(header::AUTHORIZATION, authorization);
        }
        if !call.body.is_empty() {
            builder = builder.header(header::CONTENT_TYPE, call.content_type);
        }
        if call.protobuf {
            builder = builder.header(header::ACCEPT, HeaderValue::from_static(protobuf::ACCEPTED));
        }
        if let Some(id) = call.trace {
            builder = builder.header("traceparent", traceparent(id));
        }
        if call.gzip {
            builder = builder.header(header::ACCEPT_ENCODING, "gzip");
        }
        Ok(builder.body(Full::new(call.body.clone()))?)
    }
}

impl Endpoint {
    async fn dial(&self) -> Result<Connection, NotDialled> {
        let failed = |was_accepted: bool| {
            move |error: anyhow::Error| NotDialled {
                text: format!("{error:#}"),
                was_accepted,
                was_distrusted: error.downcast_ref().and_then(certificate_error).is_some(),
            }
        };
        let stream =
            self.from.connect(self.address).await.context("cannot connect").map_err(failed(false))?;
        self.greet(stream).await.map_err(failed(true))
    }

    async fn greet(&self, stream: TcpStream) -> Result<Connection> {
        let is_expired = self.tls.as_ref().is_some_and(Tls::is_expired);
        let (lose, was_lost) = watch::channel(false);
        let (sender, backend) = match &self.tls {
            None => (self.handshake(stream, lose).await?, None),
            Some(tls) => {
                let stream = tls.connect(stream, self.address).await.context("TLS failed")?;
                let presented = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                let backend = tls
                    .backends
                    .iter()
                    .find(|(certificate, _)| Some(certificate) == presented)
                    .map(|known| known.1);
                (self.handshake(stream, lose).await?, backend)
            }
        };
        Ok(Connection { sender, backend, broken: Cell::new(false), is_expired, was_lost })
    }

    async fn handshake(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        lose: watch::Sender<bool>,
    ) -> Result<Sender> {
        if self.http == Http::One {
            let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            return Ok(Sender::One(Mutex::new(sender)));
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(self.pings.then_some(PING_AFTER))
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            // Late answers to requests that timed out must not count as the server's protocol errors.
            .max_concurrent_reset_streams(10_000)
            .handshake(TokioIo::new(stream))
            .await?;
        tokio::spawn(async move { lose.send(connection.await.is_err_and(|error| error.is_timeout())) });
        Ok(Sender::Two(sender))
    }
}

impl Connection {
    fn is_open(&self) -> bool {
        !self.broken.get()
            && match &self.sender {
                Sender::One(sender) => !sender.try_lock().is_ok_and(|sender| sender.is_closed()),
                Sender::Two(sender) => !sender.is_closed(),
            }
    }

    /// `None` if the connection closed before the server could take the request.
    async fn send(&self, request: Request) -> hyper::Result<Option<http::Response<Incoming>>> {
        let sent = match &self.sender {
            Sender::Two(sender) => sender.clone().try_send_request(request).await,
            Sender::One(sender) => {
                let mut sender = sender.lock().await;
                if sender.ready().await.is_err() {
                    return Ok(None);
                }
                sender.try_send_request(request).await
            }
        };
        match sent {
            Ok(response) => Ok(Some(response)),
            Err(error) if error.message().is_some() => Ok(None),
            Err(error) => {
                Some(error.into_error()).filter(|error| !was_turned_away(error)).map_or(Ok(None), Err)
            }
        }
    }
}

/// A server that closes a connection gracefully says which requests it did not take. client-go sends those again.
fn was_turned_away(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| {
        cause.is_go_away() && cause.is_remote() && cause.reason() == Some(h2::Reason::NO_ERROR)
    })
}
