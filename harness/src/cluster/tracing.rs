//! Has the apiservers trace some requests. They sample none themselves, and trace whichever asks for it.

use std::{
    cell::{Cell, OnceCell},
    fs, io,
    os::unix::net::UnixListener,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::json;

use super::RunContext;
use crate::{
    history::Traced,
    scenario::{Rate, Version},
};

/// Of each load, so many requests a second are traced by chance.
const SAMPLE: f64 = 2.0;
/// A few requests may be all that a short fault hurts, so up to this many of the first are traced.
const BURST: u32 = 40;
const BURST_LENGTH: Duration = Duration::from_millis(250);
/// How long an apiserver keeps spans before it sends them. Each sending costs more than many spans do.
pub const EXPORT_DELAY: Duration = Duration::from_secs(2);
/// The span that a traced request names as its parent.
pub const PARENT_SPAN: u64 = 1;
/// An apiserver heeds a request's `traceparent` only from this group, or from an admin.
pub const TRACING_GROUP: &str = "system:monitoring";

#[derive(Default)]
pub struct Tracer {
    /// Whether anything takes the spans.
    pub is_on: Cell<bool>,
    issued: Cell<u64>,
    /// When the last burst began, and what is left of it.
    burst: Cell<Option<(Instant, u32)>>,
    /// Stays open for as long as the apiservers run, since one that is refused sends nothing for seconds.
    listener: OnceCell<UnixListener>,
}

impl Tracer {
    /// The socket to which the apiservers send their spans.
    pub fn listen(&self, run: &RunContext) -> io::Result<tokio::net::UnixListener> {
        let listener =
            self.listener.get().map_or_else(|| UnixListener::bind(socket(run)), UnixListener::try_clone)?;
        listener.set_nonblocking(true)?;
        let _ = self.listener.set(listener.try_clone()?);
        listener.try_into()
    }

    pub fn begin_burst(&self) {
        self.burst.set(Some((Instant::now(), BURST)));
    }

    /// For the next request of a load that has this rate.
    pub fn draw(&self, rate: Rate) -> Option<Traced> {
        let by_chance = fastrand::f64() < SAMPLE / rate.0;
        let burst = self.burst.get().filter(|(began, left)| *left > 0 && began.elapsed() < BURST_LENGTH);
        self.burst.set(burst.map(|(began, left)| (began, left - 1)));
        (self.is_on.get() && (by_chance || burst.is_some())).then(|| {
            self.issued.update(|issued| issued + 1);
            Traced { id: self.issued.get(), by_chance }
        })
    }
}

/// The value of the header by which a request asks to be traced.
pub fn traceparent(id: u64) -> String {
    format!("00-{id:032x}-{PARENT_SPAN:016x}-01")
}

/// No fault on the network touches it.
fn socket(run: &RunContext) -> PathBuf {
    run.lab.scratch().join("traces.sock")
}

/// None before 1.34. In 1.33 the span of a whole request ends at its first filter.
pub(super) fn config_file(run: &RunContext, version: &Version) -> Option<PathBuf> {
    (!version.is_before(1, 34)).then(|| file(run))
}

fn file(run: &RunContext) -> PathBuf {
    run.lab.scratch().join("tracing.json")
}

/// Whatever the version, since an apiserver may be upgraded.
pub fn write_config(run: &RunContext) -> Result<()> {
    let config = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "TracingConfiguration",
        "endpoint": format!("unix://{}", socket(run).display()),
        "samplingRatePerMillion": 0,
    });
    Ok(fs::write(file(run), config.to_string())?)
}
