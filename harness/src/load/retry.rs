//! Tries a request again where client-go would.

use std::time::{Duration, Instant};

use anyhow::Result;
use http::Method;

use crate::{
    cluster::{Call, Client, Reply, was_cut},
    scenario::Node,
};

const AFTER_A_CUT: Duration = Duration::from_secs(1);

/// Kept up to date while a request is under way, since the caller may give up at any moment.
#[derive(Default)]
pub struct Tries {
    pub retries: u8,
    /// The backend of the current try.
    backend: Option<Node>,
    /// When the first try to get a connection had it.
    pub connected: Option<Instant>,
    earlier: Vec<Option<Node>>,
}

impl Tries {
    /// None also where its tries went to different backends: its time is then no one backend's.
    pub fn backend(&self) -> Option<Node> {
        self.backend.filter(|&last| self.earlier.iter().all(|&node| node == Some(last)))
    }
}

/// Retries a 429 or a 5xx that has `Retry-After`, and a GET whose connection was cut.
pub async fn exchange(client: &Client, call: &Call, retries: u8, tries: &mut Tries) -> Result<Reply> {
    loop {
        let may_retry = tries.retries < retries;
        let connected = |backend: Option<Node>| {
            tries.backend = backend;
            tries.connected.get_or_insert_with(Instant::now);
        };
        let pause = match client.send_telling(call, connected).await {
            Err(error) if may_retry && call.method == Method::GET && was_cut(&error) => AFTER_A_CUT,
            sent => match sent?.finish().await? {
                Reply { retry_after: Some(pause), .. } if may_retry => pause,
                reply => return Ok(reply),
            },
        };
        tokio::time::sleep(pause).await;
        tries.retries += 1;
        tries.earlier.push(tries.backend.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_has_a_backend_only_if_all_its_tries_had_it() {
        let [cp1, cp2] = [1, 2].map(|number| Some(Node::control_plane(number)));
        let backend =
            |earlier| Tries { retries: 1, backend: cp1, connected: None, earlier: vec![earlier] }.backend();
        assert_eq!([backend(cp1), backend(cp2), backend(None)], [cp1, None, None]);
    }
}
