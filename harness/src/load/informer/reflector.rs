//! One informer. It lists, watches and backs off as the reflector of client-go 1.34 does.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::{Instant, sleep};

use super::{
    caches::Index,
    events::{Event, Events},
    pages::{Metadata, Page},
    rest::{self, Failure},
    truth::Subject,
};
use crate::{
    cluster::{Call, Client, is_protobuf},
    history::{self, Informed, Micros, Outcome, Recorder, Request},
    scenario::Node,
};

const PAGE: u32 = 500;
/// A watch that ends sooner with no event counts as an error.
const VERY_SHORT: Duration = Duration::from_secs(1);

pub struct Reflector {
    load: String,
    number: u16,
    client: Client,
    subject: Rc<Subject>,
    recorder: Recorder,
    streaming: bool,
    backoff: RefCell<Backoff>,
    backend: Cell<Option<Node>>,
    /// The last that it has seen, once it has listed.
    pub version: Cell<Option<u64>>,
    /// Whether the server no longer has that version, or not yet.
    is_unavailable: Cell<bool>,
    /// Whether its first list came in pages, as where there is no watch cache.
    was_paged: Cell<bool>,
    /// The verb of the request that is under way, and when that began.
    pub under_way: Cell<Option<(&'static str, Micros)>>,
}

/// One for all of a reflector's waits. No success resets it: only time does.
struct Backoff {
    next: Duration,
    last: Instant,
    random: fastrand::Rng,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(800);
    const LONGEST: Duration = Duration::from_secs(30);
    const RESET: Duration = Duration::from_secs(120);

    fn step(&mut self, now: Instant) -> Duration {
        let base =
            if now - std::mem::replace(&mut self.last, now) > Self::RESET { Self::FIRST } else { self.next };
        self.next = (2 * base).min(Self::LONGEST);
        base.mul_f64(1.0 + self.random.f64())
    }
}

/// A watch, with when it was asked for and whether it has had an event.
struct Watch {
    events: Events,
    began: Instant,
    has_events: bool,
}

impl Watch {
    /// None where it has ended in a way that is no error.
    async fn next(&mut self) -> Result<Option<Event>, Failure> {
        let ended = match self.events.next().await {
            Ok(Some(Event::Error { code, message })) => {
                return Err(Failure::Status(code, format!("{code} {message}")));
            }
            Ok(Some(event)) => {
                self.has_events = true;
                return Ok(Some(event));
            }
            Ok(None) => None,
            Err(error) => Some(Failure::of_reading(&error, &self.events.stream).await),
        };
        match ended {
            Some(Failure::Lost) => Err(Failure::Lost),
            _ if !self.has_events && self.began.elapsed() < VERY_SHORT => {
                Err(Failure::Other("the watch ended within a second, with no event".to_owned()))
            }
            _ => Ok(None),
        }
    }
}

impl Reflector {
    pub fn new(
        load: &str,
        number: u16,
        client: Client,
        subject: Rc<Subject>,
        recorder: Recorder,
        streaming: bool,
        seed: u64,
    ) -> Self {
        let backoff =
            Backoff { next: Backoff::FIRST, last: Instant::now(), random: fastrand::Rng::with_seed(seed) };
        Self {
            load: load.to_owned(),
            number,
            client,
            subject,
            recorder,
            streaming,
            backoff: backoff.into(),
            backend: Cell::default(),
            version: Cell::default(),
            is_unavailable: Cell::default(),
            was_paged: Cell::default(),
            under_way: Cell::default(),
        }
    }

    pub async fn run(self: Rc<Self>) {
        loop {
            if let Ok(watch) = self.sync().await {
                let reason = self.watch(watch).await.to_string();
                let what = Informed::Relists { informer: self.number, node: self.backend.get(), reason };
                self.recorder.record(history::Event::Informer {
                    t: self.recorder.now(),
                    load: self.load.clone(),
                    what,
                });
            }
            self.back_off().await;
        }
    }

    async fn back_off(&self) {
        let pause = self.backoff.borrow_mut().step(Instant::now());
        sleep(pause).await;
    }

    /// Fills the cache. A streaming list goes on as the watch.
    async fn sync(&self) -> Result<Option<Watch>, Failure> {
        if self.streaming {
            loop {
                match self.timed("list", self.stream_list()).await {
                    Ok(watch) => return Ok(Some(watch)),
                    Err(failure) if failure.is_passing() => self.back_off().await,
                    Err(failure)
                        if failure.is_unavailable_version() && !self.is_unavailable.replace(true) => {}
                    Err(Failure::Cut(_) | Failure::NoHandshake) => {}
                    Err(_) => break,
                }
            }
        }
        self.timed("list", self.list()).await.map(|()| None)
    }

    async fn list(&self) -> Result<(), Failure> {
        let version = if self.is_unavailable.get() { None } else { Some(self.version.get().unwrap_or(0)) };
        // A relist is not paged, so that the watch cache can serve it.
        let is_paged = self.was_paged.get() || version.is_none_or(|version| version == 0);
        match self.list_from(version, is_paged).await {
            Err(failure) if failure.is_unavailable_version() => {
                self.is_unavailable.set(true);
                self.list_from(None, is_paged).await
            }
            listed => listed,
        }
    }

    async fn list_from(&self, version: Option<u64>, is_paged: bool) -> Result<(), Failure> {
        let whole = version.map(|version| format!("resourceVersion={version}")).unwrap_or_default();
        let mut query = if is_paged { format!("limit={PAGE}&{whole}") } else { whole.clone() };
        let mut listed = Vec::new();
        loop {
            let list = match self.page(&query, &mut listed).await {
                Err(Failure::Status(410, _)) if !listed.is_empty() => {
                    listed.clear();
                    self.page(&whole, &mut listed).await?
                }
                list => list?,
            };
            if list.r#continue.is_empty() {
                self.replace(&listed, list.version()?);
                return Ok(());
            }
            self.was_paged.update(|was| was || version == Some(0));
            query =
                format!("limit={PAGE}&continue={}", utf8_percent_encode(&list.r#continue, NON_ALPHANUMERIC));
        }
    }

    /// Returns the list's own metadata.
    async fn page(&self, query: &str, listed: &mut Vec<(Index, u64)>) -> Result<Metadata, Failure> {
        let mut stream = rest::open(&self.client, &self.call(query), false, &self.backend).await?;
        let mut page = Page::new(is_protobuf(stream.response.headers()));
        while let Some(chunk) = stream.chunk().await? {
            page.feed(&chunk);
            while let Some(item) = page.next_item()? {
                listed.push((self.index(&item), item.version()?));
            }
        }
        Ok(page.metadata)
    }

    async fn stream_list(&self) -> Result<Watch, Failure> {
        let version = self.version.get().filter(|_| !self.is_unavailable.get());
        let mut watch =
            self.open_watch(version, "&sendInitialEvents=true&resourceVersionMatch=NotOlderThan").await?;
        let mut listed = Vec::new();
        loop {
            match watch
                .next()
                .await?
                .ok_or(Failure::Cut("the stream ended before the list had".to_owned()))?
            {
                Event::Changed(object) => listed.push((self.index(&object), object.version()?)),
                Event::Deleted(object) => listed.push((self.index(&object), 0)),
                Event::Bookmark { metadata, ends_list: true } => {
                    self.replace(&listed, metadata.version()?);
                    return Ok(watch);
                }
                _ => {}
            }
        }
    }

    /// Watches again and again. Returns why it has to list.
    async fn watch(&self, mut open: Option<Watch>) -> Failure {
        loop {
            let watch = match open.take() {
                Some(watch) => Ok(watch),
                None => self.timed("watch", self.open_watch(self.version.get(), "")).await,
            };
            let ended = match watch {
                Ok(watch) => self.follow(watch).await,
                // When its retries have run out, the REST client gives a watch that has ended.
                Err(Failure::Cut(_) | Failure::NoHandshake) => Ok(()),
                Err(failure) => Err(failure),
            };
            match ended {
                Ok(()) => {}
                Err(failure) if failure.is_passing() => self.back_off().await,
                Err(failure) => return failure,
            }
        }
    }

    async fn open_watch(&self, version: Option<u64>, more: &str) -> Result<Watch, Failure> {
        let seconds = self.backoff.borrow_mut().random.u32(300..600);
        let version = version.map(|version| format!("&resourceVersion={version}")).unwrap_or_default();
        let call = self
            .call(&format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}{version}{more}"));
        let began = Instant::now();
        let stream = rest::open(&self.client, &call, true, &self.backend).await?;
        Ok(Watch { events: Events::new(stream), began, has_events: false })
    }

    async fn follow(&self, mut watch: Watch) -> Result<(), Failure> {
        while let Some(event) = watch.next().await? {
            let (object, exists) = match &event {
                Event::Changed(object) => (object, Some(true)),
                Event::Deleted(object) => (object, Some(false)),
                Event::Bookmark { metadata, .. } => (metadata, None),
                Event::Error { .. } => continue,
            };
            let version = object.version()?;
            self.version.set(Some(version));
            if let Some(exists) = exists {
                let index = self.index(object);
                let state = if exists { version } else { 0 };
                self.subject.caches.borrow_mut().learn(
                    self.number.into(),
                    index,
                    state,
                    version,
                    self.recorder.now(),
                );
            }
        }
        Ok(())
    }

    fn call(&self, query: &str) -> Call {
        Call { protobuf: true, ..Call::get(format!("{}{query}", self.subject.path)) }
    }

    fn index(&self, object: &Metadata) -> Index {
        self.subject.caches.borrow_mut().index(&object.key())
    }

    fn replace(&self, listed: &[(Index, u64)], version: u64) {
        self.subject.caches.borrow_mut().replace(self.number.into(), listed, version, self.recorder.now());
        self.version.set(Some(version));
        self.is_unavailable.set(false);
    }

    async fn timed<T>(
        &self,
        verb: &'static str,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.under_way.set(Some((verb, self.recorder.now())));
        let answer = request.await;
        self.record_end(if answer.is_ok() { Outcome::Ok } else { Outcome::Error }, answer.as_ref().err());
        answer
    }

    /// Of the request that is under way, if there is one.
    pub fn record_end(&self, outcome: Outcome, failure: Option<&Failure>) {
        let Some((verb, due)) = self.under_way.take() else { return };
        self.recorder.record(history::Event::Sample(Request {
            t: self.recorder.now(),
            due,
            load: self.load.clone(),
            verb: verb.to_owned(),
            node: self.backend.get(),
            outcome,
            status: match failure {
                Some(Failure::Status(code, _)) => Some(*code),
                _ => (outcome == Outcome::Ok).then_some(200),
            },
            error: failure.map(Failure::to_string),
            ..Request::default()
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backoff_doubles_to_half_a_minute_and_starts_over_after_two_quiet_ones() {
        let mut now = Instant::now();
        let mut backoff = Backoff { next: Backoff::FIRST, last: now, random: fastrand::Rng::with_seed(1) };
        for (quiet, least) in
            [(0, 0.8), (100, 1.6), (0, 3.2), (0, 6.4), (0, 12.8), (0, 25.6), (60, 30.0), (121, 0.8)]
        {
            now += Duration::from_secs(quiet);
            let pause = backoff.step(now).as_secs_f64();
            assert!((least..2.0 * least).contains(&pause), "{pause} for {least}");
        }
    }
}
