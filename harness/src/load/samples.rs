//! Takes the timings that a user's program appends to `$CHAOS_SAMPLES` into the history.
//!
//! They are on the wall clock, which may be set while the run goes on. The run's own clock never is.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    ops::Range,
    path::Path,
    time::SystemTime,
};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::history::{Event, Micros, Outcome, Recorder, Request};

const MAX_LINE: u64 = 64 << 10;
/// Seconds. A smaller change in the offset may be only a wait for a core between reading the two clocks.
const LEAST_STEP: f64 = 0.1;
/// Seconds by which a sample may seem to end in the future, as when a program rounds.
const SLACK: f64 = 2.0;

pub struct Samples {
    load: String,
    recorder: Recorder,
    file: BufReader<File>,
    /// The line being read, and its number.
    line: (Vec<u8>, usize),
    clock: WallClock,
    has_complained: bool,
}

/// A line of `$CHAOS_SAMPLES`.
#[derive(Deserialize)]
struct Sample {
    op: String,
    /// Unix seconds.
    start: f64,
    seconds: f64,
    ok: Option<bool>,
    error: Option<String>,
}

/// Each offset of the wall clock from the run's, with the seconds of the run in which it may have held.
#[derive(Default)]
struct WallClock {
    offsets: Vec<(f64, Range<f64>)>,
    /// When both were last read.
    now: f64,
}

impl WallClock {
    fn note(&mut self, now: f64, wall: f64) {
        match self.offsets.last_mut() {
            Some((offset, _)) if (wall - now - *offset).abs() < LEAST_STEP => *offset = wall - now,
            last => {
                last.into_iter().for_each(|(_, held)| held.end = now);
                self.offsets.push((wall - now, self.now..f64::INFINITY));
            }
        }
        self.now = now;
    }

    /// When, in the run, an operation began. Of a time that the wall clock showed twice, the later.
    fn place(&self, start: f64, seconds: f64) -> Option<f64> {
        let ending_by = |latest: f64| {
            let mut guesses = self.offsets.iter().rev().map(|(offset, held)| (start - offset, held));
            guesses.find(|(due, held)| held.contains(due) && due + seconds <= latest)
        };
        let found = ending_by(self.now + LEAST_STEP).or_else(|| ending_by(self.now + SLACK));
        found.map(|(due, _)| due).filter(|_| seconds >= 0.0)
    }
}

impl Samples {
    pub fn create(path: &Path, load: &str, recorder: Recorder) -> io::Result<Self> {
        let file = BufReader::new(File::create(path).and_then(|_| File::open(path))?);
        let (line, clock, has_complained) = Default::default();
        Ok(Self { load: load.to_owned(), recorder, file, line, clock, has_complained })
    }

    /// Records the whole lines that have been added.
    pub fn read(&mut self) {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        self.clock.note(self.recorder.now().seconds(), wall);
        let (mut line, mut number) = std::mem::take(&mut self.line);
        while self.file.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
            && (line.ends_with(b"\n") || line.len() as u64 >= MAX_LINE)
        {
            number += 1;
            match self.parse(&line) {
                Ok(sample) => self.recorder.record(Event::Sample(sample)),
                Err(_)
                    if line.trim_ascii().is_empty() || std::mem::replace(&mut self.has_complained, true) => {}
                Err(error) => self.recorder.caveat(format!(
                    "Line {number} of the samples of `{}` was left out, as were any like it: {error}.",
                    self.load
                )),
            }
            line.clear();
        }
        self.line = (line, number);
    }

    fn parse(&self, line: &[u8]) -> Result<Request> {
        let Sample { op, start, seconds, ok, error } = serde_json::from_slice(line)?;
        let due = self.clock.place(start, seconds);
        let due =
            due.context("`start` must be Unix seconds within this run, and `seconds` the time that it took")?;
        let (due, failed) = (Micros::from_seconds(due), ok == Some(false));
        Ok(Request {
            t: due + Micros::from_seconds(seconds),
            due,
            load: self.load.clone(),
            verb: op,
            outcome: if failed { Outcome::Error } else { Outcome::Ok },
            error: failed.then(|| error.unwrap_or("the program reported a failure".to_owned())),
            ..Request::default()
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_sample_is_placed_by_the_clock_as_it_stood_at_its_start() {
        let mut clock = super::WallClock::default();
        for (now, wall) in
            [(1.0, 5001.0), (9.0, 5009.0), (10.0, 8610.0), (19.0, 8619.0), (20.0, 1420.0), (30.0, 1430.0)]
        {
            clock.note(now, wall);
        }
        let placed = [5004.0, 8615.0, 1425.0, 5015.0, 1440.0, 0.0].map(|start| clock.place(start, 1.0));
        assert_eq!(placed, [Some(4.0), Some(15.0), Some(25.0), None, None, None]);
        assert_eq!([clock.place(1425.0, -1.0), clock.place(1425.0, 60.0)], [None, None]);
        clock.note(30.2, 1429.2);
        assert_eq!(clock.place(1429.5, 0.5), Some(29.5));
    }
}
