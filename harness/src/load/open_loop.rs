//! Sends requests when they are due, whatever became of the earlier ones, and times each from then.
//!
//! A server that stalls therefore shows in every request that was due meanwhile, and so does a late client.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    io,
    rc::Rc,
    time::{Duration, Instant},
};

use http::StatusCode;
use tokio::{sync::watch, task::spawn_local};

use super::retry::{Tries, exchange};
use crate::{
    cluster::{Call, Client, Reply, describe},
    history::{Event, Micros, Outcome, Recorder, Request},
    lab::Timer,
    scenario::{Rate, Time, Verb},
};

pub struct OpenLoop {
    recorder: Recorder,
    /// How many requests in flight were due at each instant.
    in_flight: watch::Sender<BTreeMap<Micros, u32>>,
    give_up: watch::Sender<bool>,
    tally: Cell<Tally>,
    /// For each load, when the latest write or other request was due that succeeded, and that failed.
    latest: RefCell<HashMap<(String, bool), [Micros; 2]>>,
}

/// How many requests have been due so far, and how many were answered within a second, other than by "too many".
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub due: u64,
    pub prompt: u64,
}

/// One request, about to be sent.
pub struct Shot {
    pub client: Rc<Client>,
    pub call: Call,
    /// For all tries together.
    pub timeout: Time,
    pub retries: u8,
    /// With its `load`, `verb` and `object`.
    pub record: Request,
}

impl OpenLoop {
    pub fn new(recorder: Recorder) -> Self {
        Self {
            recorder,
            in_flight: watch::Sender::default(),
            give_up: watch::Sender::new(false),
            tally: Cell::default(),
            latest: RefCell::default(),
        }
    }

    pub fn tally(&self) -> Tally {
        self.tally.get()
    }

    /// Whether some load's latest write, or latest other request, has failed, or any of the last second.
    pub fn is_failing(&self) -> bool {
        let recently = self.recorder.now() - Micros::SECOND;
        self.latest.borrow().values().any(|&[succeeded, failed]| failed > succeeded.min(recently))
    }

    /// Whether a request that was due between two times is still under way, or one has failed since the first.
    pub fn is_troubled(&self, from: Micros, until: Micros) -> bool {
        self.in_flight.borrow().range(from..=until).next().is_some()
            || self.latest.borrow().values().any(|&[_, failed]| failed > from)
    }

    /// What a load that has stopped last met no longer matters.
    pub fn forget(&self, load: &str) {
        self.latest.borrow_mut().retain(|(name, _), _| name != load);
    }

    fn count(&self, request: &Request) {
        let is_prompt = request.outcome != Outcome::Timeout
            && request.t - request.due <= Micros::SECOND
            && request.status != Some(StatusCode::TOO_MANY_REQUESTS.as_u16());
        self.tally.update(|tally| Tally { prompt: tally.prompt + u64::from(is_prompt), ..tally });
        let key = (request.load.clone(), Verb::named(&request.verb).is_some_and(Verb::is_write));
        let mut latest = self.latest.borrow_mut();
        let [succeeded, failed] = latest.entry(key).or_default();
        let latest = if request.outcome == Outcome::Ok { succeeded } else { failed };
        *latest = request.due.max(*latest);
    }

    /// Calls `send` at evenly spaced instants from now, until the future is dropped.
    pub fn pace(
        rate: Rate,
        mut send: impl FnMut(Instant) + 'static,
    ) -> io::Result<impl Future<Output = ()> + 'static> {
        let mut timer = Timer::new()?;
        let start = Instant::now();
        Ok(async move {
            for number in 0u64.. {
                let due = start + Duration::from_secs_f64(number as f64 / rate.0);
                if timer.sleep_until(due).await.is_err() {
                    tokio::time::sleep_until(due.into()).await;
                }
                send(due);
                // A client that is behind must still let its requests run.
                tokio::task::consume_budget().await;
            }
        })
    }

    /// Sends a request. `read` fills the record in from an answer, and says whether it is a success.
    pub fn fire(
        self: &Rc<Self>,
        due: Instant,
        shot: Shot,
        read: impl FnOnce(&Reply, &mut Request) -> bool + 'static,
    ) {
        let Shot { client, call, timeout, retries, mut record } = shot;
        record.due = self.recorder.at(due);
        self.in_flight.send_modify(|in_flight| *in_flight.entry(record.due).or_default() += 1);
        self.tally.update(|tally| Tally { due: tally.due + 1, ..tally });
        let this = self.clone();
        spawn_local(async move {
            record.late = this.recorder.now() - record.due;
            let mut tries = Tries::default();
            let mut give_up = this.give_up.subscribe();
            let answer = tokio::select! {
                biased;
                answer = exchange(&client, &call, retries, &mut tries) => {
                    answer.map_err(|error| (Outcome::Error, describe(&error)))
                }
                () = tokio::time::sleep_until((due + timeout.0).into()) => Err((Outcome::Timeout, format!("no answer in {timeout}"))),
                _ = give_up.wait_for(|now| *now) => Err((Outcome::Timeout, "no answer when the run was stopped".to_owned())),
            };
            record.t = this.recorder.now();
            record.node = tries.backend();
            record.retries = tries.retries;
            let connecting = tries.connected.map_or(record.t, |time| this.recorder.at(time)) - record.sent();
            if connecting >= Micros::from_millis(1) {
                record.connecting = connecting;
            }
            // The pause between two tries would be taken for the network's.
            record.traced.take_if(|_| tries.retries > 0);
            match answer {
                Err((outcome, error)) => (record.outcome, record.error) = (outcome, Some(error)),
                Ok(reply) => {
                    record.status = Some(reply.status.as_u16());
                    record.protobuf = reply.protobuf;
                    record.gzip = reply.gzip;
                    if !read(&reply, &mut record) {
                        (record.outcome, record.error) = (Outcome::Error, Some(reply.message()));
                    }
                }
            }
            this.in_flight.send_modify(|in_flight| {
                if *in_flight.entry(record.due).and_modify(|count| *count -= 1).or_default() == 0 {
                    in_flight.remove(&record.due);
                }
            });
            this.count(&record);
            this.recorder.record(Event::Request(record));
        });
    }

    /// Waits until the requests due by then have ended.
    pub async fn ended(&self, due: Micros) {
        let mut in_flight = self.in_flight.subscribe();
        let _ =
            in_flight.wait_for(|in_flight| in_flight.keys().next().is_none_or(|oldest| *oldest > due)).await;
    }

    /// Waits for all requests in flight; with `limit`, gives up on those that outlast it.
    pub async fn drain(&self, limit: Option<Duration>) {
        let all = Micros(u64::MAX);
        if let Some(limit) = limit {
            let _ = tokio::time::timeout(limit, self.ended(all)).await;
            self.give_up.send_replace(true);
        }
        self.ended(all).await;
    }
}
