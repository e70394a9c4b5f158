//! The `watch` client. It lists, watches from there, resumes from the last version that it saw, and lists again
//! when that version has expired.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::store::{Object, Store};
use crate::{
    cluster::{Call, Client, Cluster, Endpoint, LIMIT, describe, eventually, is_protobuf, protobuf},
    history::{Event, Micros, Recorder, Watched},
    scenario::{Node, User, Verb, Watch, derive_seed},
};

/// The server ends a watch after this, as client-go asks it to. That is no cut.
const LIFETIME: Duration = Duration::from_secs(600);
const FIRST_BACKOFF: Duration = Duration::from_millis(800);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const OPEN_LIMIT: Duration = Duration::from_secs(5);
/// At the end a watch that is behind gets one try to learn that its version has expired, and one to list.
const LAST_TRIES: usize = 2;
/// For each of those, once its backoff is over.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(10);
const GONE: u16 = 410;

/// Those of one load.
#[derive(Default)]
pub struct Watches {
    watchers: Vec<Rc<Watcher>>,
    tasks: JoinSet<()>,
}

struct Watcher {
    load: String,
    number: u16,
    recorder: Recorder,
    client: Client,
    path: String,
    idle: bool,
    protobuf: bool,
    backend: Cell<Option<Node>>,
    /// Everything up to this version has been seen or listed.
    version: Cell<Option<u64>>,
    is_open: Cell<bool>,
    has_started: Cell<bool>,
    backs_off_until: Cell<Instant>,
    /// Each object's last stamp, to tell the client's writes from those of a user's controller.
    stamps: RefCell<HashMap<String, Micros>>,
}

#[derive(Deserialize)]
struct Line {
    r#type: String,
    object: Object,
}

impl Line {
    /// Takes the first event out of what has come, if all of it is there.
    fn take(pending: &mut Vec<u8>, is_protobuf: bool) -> Result<Option<Self>> {
        if is_protobuf {
            let event = protobuf::take_event(pending)?;
            return Ok(event.map(|(r#type, object)| Self { r#type, object: object.into() }));
        }
        let Some(end) = pending.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        Ok(Some(serde_json::from_slice(pending.drain(..=end).as_slice())?))
    }
}

impl Watches {
    /// Waits a little for the watches that open at once. Those that cannot open keep trying.
    ///
    /// The load has been started `earlier` times, and each time its watches have new numbers.
    pub async fn start(
        cluster: &Cluster,
        name: &str,
        keys: &Watch,
        store: Option<&Store>,
        earlier: u16,
    ) -> Result<Self> {
        let run = &cluster.run;
        let mut watches = Self::default();
        let endpoint = Endpoint {
            pings: keys.pings,
            ..cluster.api_for_load(name, keys.via, User::User, keys.http).await?
        };
        let store = store.filter(|_| !keys.idle);
        let nothing = || {
            format!("/api/v1/namespaces/{}/configmaps?fieldSelector=metadata.name%3Didle", run.namespace())
        };
        let mut at_once = Vec::new();
        for number in 0..keys.count.get() {
            let (backend, version, is_open, has_started, stamps) = Default::default();
            let watcher = Rc::new(Watcher {
                load: name.to_owned(),
                number: earlier.wrapping_mul(keys.count.get()).wrapping_add(number),
                recorder: run.recorder.clone(),
                client: Client::new(endpoint.clone()),
                path: store.map_or_else(nothing, Store::list_path),
                idle: store.is_none(),
                protobuf: keys.protobuf,
                backend,
                version,
                is_open,
                has_started,
                backs_off_until: Instant::now().into(),
                stamps,
            });
            let delay = keys.stagger.0 * number.into();
            at_once.extend(delay.is_zero().then(|| watcher.clone()));
            watches.watchers.push(watcher.clone());
            watches.tasks.spawn_local(
                watcher.run(delay, derive_seed(run.plan.seed(), &format!("watch {name} {number}"))),
            );
        }
        let closed = || at_once.iter().filter(|watcher| !watcher.is_open.get()).count();
        let limit = OPEN_LIMIT + Duration::from_millis(20) * at_once.len() as u32;
        if eventually(limit, async || (closed() == 0).then_some(()).context("")).await.is_err() {
            run.recorder.caveat(format!(
                "{} of the watches of `{name}` had not opened when its first phase began.",
                closed()
            ));
        }
        Ok(watches)
    }

    /// Before `close`, where the writes go on.
    pub fn expect_no_more(&self) {
        self.watchers
            .iter()
            .filter(|watcher| watcher.has_started.get())
            .for_each(|watcher| watcher.record(Watched::Closing));
    }

    /// Makes a last write and waits for it to arrive everywhere, since only then can a missing event be called missed.
    pub async fn close(mut self, cluster: &Cluster, store: Option<&Store>, limit: Option<Duration>) {
        let mut last = None;
        if let Some(store) = store.filter(|_| self.watchers.iter().any(|watcher| !watcher.idle)) {
            let call = store.call(Verb::Patch, &store.name(0), cluster.run.recorder.now());
            last = cluster
                .admin()
                .call(&call, limit.unwrap_or(LIMIT))
                .await
                .ok()
                .and_then(|reply| reply.version());
        }
        // One that never listed was promised no event.
        let caught_up = |watcher: &Watcher| {
            watcher.idle || watcher.version.get().is_none_or(|seen| last.is_some_and(|last| seen >= last))
        };
        let all = async || {
            (last.is_none() || self.watchers.iter().all(|watcher| caught_up(watcher)))
                .then_some(())
                .context("")
        };
        for _ in 0..if limit.is_some() { 1 } else { LAST_TRIES } {
            let behind = self.watchers.iter().filter(|watcher| !caught_up(watcher));
            let backoff = behind.map(|watcher| watcher.backs_off_until.get() - Instant::now()).max();
            let _ = eventually(limit.unwrap_or(backoff.unwrap_or_default() + CATCH_UP_LIMIT), all).await;
        }
        self.tasks.shutdown().await;
        for watcher in &self.watchers {
            if watcher.has_started.get() {
                watcher.record(Watched::Closed { caught_up: caught_up(watcher) });
            } else {
                watcher.recorder.caveat(format!(
                    "The run ended before the `stagger` of `{}` had opened all its watches.",
                    watcher.load
                ));
            }
        }
    }
}

impl Watcher {
    fn record(&self, what: Watched) {
        let load = self.load.clone();
        let watcher = self.number;
        let node = self.backend.get();
        self.recorder.record(Event::Watch { t: self.recorder.now(), load, watcher, node, what });
    }

    fn get(&self, path: String) -> Call {
        Call { protobuf: self.protobuf, ..Call::get(path) }
    }

    async fn run(self: Rc<Self>, delay: Duration, seed: u64) {
        sleep(delay).await;
        self.has_started.set(true);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut backoff = FIRST_BACKOFF;
        let mut expired = true;
        loop {
            let began = Instant::now();
            let ended = self.follow(&mut expired).await;
            let was_open = self.is_open.replace(false);
            if let Err(error) = ended
                && was_open
            {
                self.record(Watched::Cut { reason: describe(&error) });
            }
            if was_open && began.elapsed() > Duration::from_secs(1) {
                backoff = FIRST_BACKOFF;
            } else {
                self.backs_off_until.set(Instant::now() + backoff.mul_f64(1.0 + random.f64()));
                sleep_until(self.backs_off_until.get()).await;
                backoff = (2 * backoff).min(LONGEST_BACKOFF);
            }
        }
    }

    /// One stream, after a list if need be. `Ok` if the server ended it when asked to.
    async fn follow(&self, expired: &mut bool) -> Result<()> {
        if *expired {
            let list = self.get(format!("{}&limit=1", self.path));
            let reply = self.client.call(&list, LIMIT).await?.success()?;
            let version = reply.version().context("the list has no resourceVersion")?;
            self.version.set(Some(version));
            self.record(Watched::Listed { version });
            *expired = false;
        }
        let version = self.version.get().unwrap_or_default();
        let lifetime = LIFETIME.as_secs();
        let call = self.get(format!(
            "{}&watch=1&allowWatchBookmarks=true&resourceVersion={version}&timeoutSeconds={lifetime}",
            self.path
        ));
        let began = Instant::now();
        let mut stream = tokio::time::timeout(LIMIT, self.client.send(&call, &self.backend)).await??;
        *expired = stream.response.status() == GONE;
        ensure!(stream.response.status().is_success(), "the watch was refused");
        self.is_open.set(true);
        self.record(Watched::Opened { version });

        let is_protobuf = is_protobuf(stream.response.headers());
        let mut pending = Vec::new();
        while let Some(frame) = stream.response.frame().await {
            pending.extend(frame?.data_ref().into_iter().flatten());
            while let Some(Line { r#type, object }) = Line::take(&mut pending, is_protobuf)? {
                if r#type == "ERROR" {
                    // client-go lists again after any error, not only after an expiry.
                    *expired = true;
                    bail!("the server ended it with {}", object.code);
                }
                self.take(&r#type, object);
            }
        }
        ensure!(began.elapsed() >= LIFETIME, "the server ended it");
        Ok(())
    }

    fn take(&self, kind: &str, Object { metadata, .. }: Object) {
        let Some(version) = metadata.version() else { return };
        self.version.set(Some(version));
        let sent = metadata.sent();
        let mut stamps = self.stamps.borrow_mut();
        let lag = match (kind, sent) {
            ("BOOKMARK", _) => return,
            ("DELETED", _) | (_, None) => stamps.remove(&metadata.name).and(None),
            (_, Some(sent)) => {
                (stamps.insert(metadata.name, sent) != Some(sent)).then(|| self.recorder.now() - sent)
            }
        };
        self.record(Watched::Saw { version, lag });
    }
}
