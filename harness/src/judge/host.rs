//! When the instrument itself was at fault: other processes took the CPU, or the harness did not run.

use std::ops::Range;

use hdrhistogram::Histogram;

use super::spans::Spans;
use crate::history::{Event, Micros};

/// A second is starved if others took this share of the cores while the run's threads waited this long.
const STARVED_OUTSIDE: f64 = 0.3;
const STARVED_WAIT: f64 = 0.2;
/// Anything less is within what a latency's noise is anyway.
const BEHIND: Micros = Micros(50_000);
/// For so long, and the run proves nothing.
const STOPPED: Micros = Micros::SECOND;
/// The host is looked at once a second, so the harness did not run for most of a longer interval.
const MISSED_LOOK: Micros = Micros(3_000_000);

/// CPU seconds in the second before `t`.
#[derive(Clone, Copy, Debug)]
pub struct HostSecond {
    pub t: Micros,
    pub outside: f64,
    pub inside: f64,
    pub harness: f64,
    pub is_starved: bool,
}

pub struct Host {
    cores: f64,
    pub seconds: Vec<HostSecond>,
    /// Microseconds from when each request was due until it was sent.
    pub lateness: Histogram<u64>,
    /// When the harness was behind, and of that, when it stood still for a second or more.
    pub behind: Spans,
    stopped: Spans,
}

impl HostSecond {
    pub fn span(&self) -> Range<Micros> {
        self.t - Micros::SECOND..self.t
    }
}

impl Host {
    pub fn new(cores: u32) -> Self {
        Self {
            cores: cores.into(),
            seconds: Vec::new(),
            lateness: Histogram::new(3).expect("three digits are allowed"),
            behind: Spans::default(),
            stopped: Spans::default(),
        }
    }

    pub fn take(&mut self, event: &Event) {
        match *event {
            Event::Request(ref request) => {
                let _ = self.lateness.record(request.late.0);
                self.fell_behind(request.due..request.sent());
            }
            Event::Behind { t, since } => self.fell_behind(since..t),
            Event::Host { t, wait, outside, inside, harness } => {
                let is_starved = outside >= STARVED_OUTSIDE * self.cores && wait >= STARVED_WAIT;
                self.seconds.push(HostSecond { t, outside, inside, harness, is_starved });
            }
            _ => {}
        }
    }

    /// A history with neither requests nor `behind` events shows a stop only as a hole among these seconds.
    pub fn finish(&mut self) {
        if self.lateness.is_empty() && self.behind.is_empty() {
            let times: Vec<Micros> = self.seconds.iter().map(|second| second.t).collect();
            for pair in times.windows(2).filter(|pair| pair[1] - pair[0] >= MISSED_LOOK) {
                self.fell_behind(pair[0] + Micros::SECOND..pair[1]);
            }
        }
    }

    fn fell_behind(&mut self, span: Range<Micros>) {
        if span.end - span.start >= STOPPED {
            self.stopped.add(span.clone());
        }
        if span.end - span.start >= BEHIND {
            self.behind.add(span);
        }
    }

    pub fn stops_in(&self, window: Range<Micros>) -> impl Iterator<Item = Range<Micros>> {
        self.stopped.iter().filter(move |stop| stop.end > window.start && stop.start < window.end)
    }

    pub fn seconds_in(&self, window: Range<Micros>) -> impl Iterator<Item = &HostSecond> + Clone {
        let first = self.seconds.partition_point(|second| second.t <= window.start);
        self.seconds[first..].iter().take_while(move |second| second.span().start < window.end)
    }

    /// One starved second can spoil a tail percentile, so one in ten is enough.
    pub fn is_starved(&self, window: Range<Micros>) -> bool {
        let seconds = self.seconds_in(window);
        let starved = seconds.clone().filter(|second| second.is_starved).count();
        starved > 0 && 10 * starved >= seconds.count()
    }

    /// The share of the cores that the run itself used.
    pub fn use_by_run(&self, second: &HostSecond) -> f64 {
        second.inside / self.cores
    }
}
