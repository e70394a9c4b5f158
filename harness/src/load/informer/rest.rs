//! Opens a list or a watch, with the retries that client-go's REST client makes below the reflector.

use std::{cell::Cell, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{
    cluster::{Call, Client, Stream, describe, was_cut, was_distrusted},
    scenario::Node,
};

const RETRIES: usize = 10;
const AFTER_A_CUT: Duration = Duration::from_secs(1);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// No connection was accepted.
    #[error("{0}")]
    Refused(String),
    /// The connection was closed or reset.
    #[error("{0}")]
    Cut(String),
    #[error("no connection in {HANDSHAKE_LIMIT:?}")]
    NoHandshake,
    #[error("the connection was lost: a ping went unanswered")]
    Lost,
    /// An answer, or an error event.
    #[error("{1}")]
    Status(u16, String),
    #[error("{0}")]
    Other(String),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(describe(&error))
    }
}

impl Failure {
    fn of_sending(error: &anyhow::Error) -> Self {
        if error.chain().filter_map(|cause| cause.downcast_ref()).any(hyper::Error::is_timeout) {
            Self::Lost
        } else if was_distrusted(error) {
            Self::Other(describe(error))
        } else if was_cut(error) {
            Self::Cut(describe(error))
        } else {
            Self::Refused(describe(error))
        }
    }

    /// Of a stream's body.
    pub async fn of_reading(error: &anyhow::Error, stream: &Stream) -> Self {
        if stream.was_lost().await { Self::Lost } else { Self::Cut(describe(error)) }
    }

    /// Whether the version that was asked for is too old or too new. client-go too knows the latter by its words.
    pub fn is_unavailable_version(&self) -> bool {
        matches!(self, Self::Status(code, message) if *code == 410 || message.contains("Too large resource version"))
    }

    /// Whether the same watch is tried again, after a backoff.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Status(429, _))
    }
}

pub async fn open(
    client: &Client,
    call: &Call,
    is_watch: bool,
    backend: &Cell<Option<Node>>,
) -> Result<Stream, Failure> {
    let mut retries = 0;
    loop {
        let (failure, retry_after) = match attempt(client, call, backend).await {
            Ok(stream) if stream.response.status().is_success() => return Ok(stream),
            Ok(stream) => {
                let reply = stream.finish().await?;
                (Failure::Status(reply.status.as_u16(), reply.message()), reply.retry_after)
            }
            Err(failure) => {
                let is_retried = match failure {
                    Failure::Cut(_) => true,
                    Failure::NoHandshake => is_watch,
                    Failure::Lost => !is_watch,
                    _ => false,
                };
                (failure, is_retried.then_some(AFTER_A_CUT))
            }
        };
        match retry_after.filter(|_| retries < RETRIES) {
            Some(pause) => sleep(pause).await,
            None => return Err(failure),
        }
        retries += 1;
    }
}

async fn attempt(client: &Client, call: &Call, backend: &Cell<Option<Node>>) -> Result<Stream, Failure> {
    backend.set(None);
    let connected = timeout(HANDSHAKE_LIMIT, client.connect()).await.map_err(|_| Failure::NoHandshake)?;
    connected.map_err(|error| Failure::of_sending(&error))?;
    client.send(call, backend).await.map_err(|error| Failure::of_sending(&error))
}
