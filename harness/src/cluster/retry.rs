//! Waiting for something, for a bounded time.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::Instant;

/// Tries until an attempt works or the time is up, and then gives the last attempt's error.
pub async fn eventually<T>(limit: Duration, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    poll(limit, Duration::from_millis(10), attempt).await
}

pub async fn poll<T>(
    limit: Duration,
    pause: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + limit;
    let mut last = anyhow!("no answer in {limit:?}");
    loop {
        match tokio::time::timeout_at(deadline, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) if Instant::now() < deadline => last = error,
            Ok(Err(error)) => return Err(error),
            Err(_) => return Err(last),
        }
        tokio::time::sleep(pause).await;
    }
}
