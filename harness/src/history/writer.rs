//! Writes a history on a thread of its own, so that a slow disk never delays a request.
//!
//! Whatever is recorded reaches the file within `FLUSH_EVERY`.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{Event, Micros, Played, Source};

const FLUSH_EVERY: Duration = Duration::from_millis(200);

/// The run's clock, and the way to add to its history. Cheap to clone.
#[derive(Clone)]
pub struct Recorder {
    origin: Instant,
    pending: Arc<Mutex<Pending>>,
    writer: mpsc::Sender<Flush>,
}

#[derive(PartialEq)]
enum Flush {
    Now,
    Last,
}

#[derive(Default)]
struct Pending {
    lines: Vec<u8>,
    subscribers: Vec<mpsc::Sender<Event>>,
}

pub struct Writer {
    stop: mpsc::Sender<Flush>,
    thread: JoinHandle<io::Result<()>>,
}

impl Writer {
    /// Starts the clock.
    pub fn start(mut file: impl Write + Send + 'static) -> io::Result<(Self, Recorder)> {
        let (stop, flushes) = mpsc::channel();
        let recorder = Recorder { origin: Instant::now(), pending: Arc::default(), writer: stop.clone() };
        let source = recorder.clone();
        let thread = thread::Builder::new().name("history".to_owned()).spawn(move || {
            let mut batch = Vec::new();
            loop {
                let last = flushes.recv_timeout(FLUSH_EVERY) == Ok(Flush::Last);
                std::mem::swap(&mut batch, &mut source.pending().lines);
                file.write_all(&batch)?;
                batch.clear();
                if last {
                    return file.flush();
                }
            }
        })?;
        Ok((Self { stop, thread }, recorder))
    }

    /// Whether a write has failed; `finish` says why.
    pub fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    pub fn finish(self) -> io::Result<()> {
        let _ = self.stop.send(Flush::Last);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Recorder {
    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Micros {
        self.at(Instant::now())
    }

    pub fn at(&self, instant: Instant) -> Micros {
        instant.saturating_duration_since(self.origin).into()
    }

    pub fn record(&self, event: Event) {
        let mut pending = self.pending();
        write_line(&mut pending.lines, &event);
        pending.subscribers.retain(|subscriber| subscriber.send(event.clone()).is_ok());
    }

    /// Has what was recorded written at once, and does not wait for that.
    pub fn flush(&self) {
        let _ = self.writer.send(Flush::Now);
    }

    /// Each event from now on, in the history's order.
    pub fn subscribe(&self) -> mpsc::Receiver<Event> {
        let (subscriber, events) = mpsc::channel();
        self.pending().subscribers.push(subscriber);
        events
    }

    pub fn played(&self, what: Played) {
        self.record(Event::Workload { t: self.now(), what, critical: true });
    }

    pub fn stage(&self, text: impl Into<String>) {
        self.record(Event::Stage { t: self.now(), text: text.into(), hands_over: false });
    }

    pub fn caveat(&self, text: impl Into<String>) {
        self.record(Event::Caveat { t: self.now(), text: text.into() });
    }

    pub fn unobserved(&self, source: Source, reason: impl Into<String>) {
        self.record(Event::Unobserved { t: self.now(), source, reason: reason.into() });
    }

    /// Keeps the run from passing, and the checks on a load's samples if it names one.
    pub fn doubt(&self, load: Option<&str>, text: impl Into<String>) {
        self.record(Event::Doubt { t: self.now(), text: text.into(), load: load.map(str::to_owned) });
    }
}

pub fn write_line(buffer: &mut Vec<u8>, event: &Event) {
    serde_json::to_writer(&mut *buffer, event).expect("events have only text keys");
    buffer.push(b'\n');
}
