//! A mediator's connection to an apiserver, in either version of HTTP.

use anyhow::Result;
use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::LocalBoxFuture,
    stream::{self, LocalBoxStream},
};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, sync::Mutex};
use tokio_rustls::client::TlsStream;

/// As Go's, so that a watch which is held keeps no other answer waiting.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 1 << 30;

pub type Chunks = LocalBoxStream<'static, Result<Bytes>>;

/// Must be awaited for the connection to work. It ends with the connection, in an error if that was cut.
pub type Running = LocalBoxFuture<'static, Result<()>>;

pub enum Upstream {
    One(Mutex<http1::SendRequest<Full<Bytes>>>),
    Two(h2::client::SendRequest<Bytes>, Mutex<Option<h2::PingPong>>),
}

impl Upstream {
    pub async fn over(stream: TlsStream<TcpStream>, is_http2: bool) -> Result<(Self, Running)> {
        if !is_http2 {
            let mut builder = http1::Builder::new();
            let (sender, connection) =
                builder.preserve_header_case(true).handshake(TokioIo::new(stream)).await?;
            let running = async { Ok(connection.with_upgrades().await?) };
            return Ok((Self::One(sender.into()), running.boxed_local()));
        }
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, mut connection) = builder.max_concurrent_reset_streams(10_000).handshake(stream).await?;
        let pings = connection.ping_pong();
        Ok((Self::Two(sender, pings.into()), async { Ok(connection.await?) }.boxed_local()))
    }

    /// Returns when the server has answered, or the connection has ended.
    pub async fn ping(&self) {
        if let Self::Two(_, pings) = self
            && let Some(pings) = &mut *pings.lock().await
        {
            let _ = pings.ping(h2::Ping::opaque()).await;
        }
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Chunks>> {
        let sender = match self {
            Self::One(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await?;
                let response = sender.send_request(request.map(Full::new)).await?;
                return Ok(response.map(|body| body.into_data_stream().err_into().boxed_local()));
            }
            Self::Two(sender, _) => sender.clone(),
        };
        let (head, body) = request.into_parts();
        let (response, mut sending) =
            sender.ready().await?.send_request(Request::from_parts(head, ()), body.is_empty())?;
        if !body.is_empty() {
            sending.send_data(body, true)?;
        }
        let next = async |mut body: h2::RecvStream| {
            let Some(chunk) = body.data().await.transpose()? else { return Ok(None) };
            body.flow_control().release_capacity(chunk.len())?;
            Ok(Some((chunk, body)))
        };
        Ok(response.await?.map(|body| stream::try_unfold(body, next).boxed_local()))
    }
}
