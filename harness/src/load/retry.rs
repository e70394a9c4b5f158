//! Tries a request again where client-go would.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use http::Method;

use crate::{
    cluster::{Call, Client, Reply, was_cut},
    scenario::Node,
};

const AFTER_A_CUT: Duration = Duration::from_secs(1);

/// Retries a 429 or a 5xx that has `Retry-After`, and a GET whose connection was cut. `retried` is kept up to date,
/// since the caller may give up at any moment.
pub async fn exchange(
    client: &Client,
    call: &Call,
    retries: u8,
    backend: &Cell<Option<Node>>,
    retried: &mut u8,
) -> Result<Reply> {
    loop {
        let may_retry = *retried < retries;
        let pause = match client.send(call, backend).await {
            Err(error) if may_retry && call.method == Method::GET && was_cut(&error) => AFTER_A_CUT,
            sent => match sent?.finish().await? {
                Reply { retry_after: Some(pause), .. } if may_retry => pause,
                reply => return Ok(reply),
            },
        };
        tokio::time::sleep(pause).await;
        *retried += 1;
        backend.set(None);
    }
}
