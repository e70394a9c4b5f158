//! A run's timeline in the JSON trace format that Perfetto and Chrome open. Times are microseconds since the run began.

use std::{
    io::{self, Write},
    ops::Range,
    path::Path,
};

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::timeline::{ALL_POINTS, evidence};
use crate::{
    history::{Event, Micros, Outcome, Reader},
    judge::{Run, STALL, Summary},
};

/// Each track is a process, whose threads are its rows, since the slices of one thread may not overlap.
struct Trace<W> {
    out: W,
    /// For each track, until when each of its rows is taken.
    tracks: IndexMap<String, Vec<Micros>>,
}

pub fn write(run: &Run, summary: &Summary, history: &Path, mut out: impl Write) -> Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ms","traceEvents":["#)?;
    let mut trace = Trace { out, tracks: IndexMap::new() };
    let last = run.timeline.last;
    for trial in &run.timeline.trials {
        let span = trial.start..run.timeline.trial_end(trial.start).min(last);
        trace.slice("phases", span, run.phase_name(trial.phase), json!({"trial": trial.number}))?;
    }
    for episode in &summary.episodes {
        trace.slice(
            "episodes",
            episode.start_s..episode.end_s,
            &episode.cause.to_string(),
            json!(episode),
        )?;
    }
    for fault in run.faults.iter() {
        let details = json!({"confirmed": fault.is_confirmed(), "evidence": evidence(fault)});
        trace.slice("faults", fault.start..fault.until().min(last), &fault.text, details)?;
    }
    for (span, node) in run.timeline.leaders_until(last) {
        trace.slice(
            "etcd leader",
            span,
            &node.map_or("none".to_owned(), |node| node.to_string()),
            json!({}),
        )?;
    }

    let has_all = run.samples.all.len() <= ALL_POINTS;
    let is_kept = |span: &Range<Micros>, outcome: Outcome| {
        has_all || outcome != Outcome::Ok || span.end - span.start > STALL
    };
    for event in Reader::open(history)?.1 {
        match event? {
            Event::Request(request) | Event::Sample(request) | Event::LeaseRequest(request) => {
                let span = request.due..request.t;
                if is_kept(&span, request.outcome) {
                    let mut details = json!({"node": request.node, "outcome": request.outcome, "status": request.status, "error": request.error});
                    run.parts_of(&request).into_iter().for_each(|parts| details["split"] = json!(parts));
                    trace.slice(&format!("load {}", request.load), span, &request.verb, details)?;
                }
            }
            Event::ProgramRequest(request) if is_kept(&(request.due..request.t), request.outcome) => {
                let name = request.call.as_ref().map_or("connecting".to_owned(), ToString::to_string);
                let details = json!({"node": request.node, "outcome": request.outcome, "status": request.status, "error": request.error});
                trace.slice(&request.replica.to_string(), request.due..request.t, &name, details)?;
            }
            Event::Log(line) => trace.slice(
                "logs",
                line.t..line.t,
                &format!("{} on {}", line.program, line.node),
                json!({"text": line.text}),
            )?,
            Event::Backend { t, server, up, reason, .. } => {
                let name = format!("{server} {}", if up { "up" } else { "down" });
                trace.slice("load balancer", t..t, &name, json!({"reason": reason}))?;
            }
            _ => {}
        }
    }
    Ok(writeln!(trace.out, "]}}")?)
}

impl<W: Write> Trace<W> {
    fn slice(&mut self, track: &str, span: Range<Micros>, name: &str, details: Value) -> io::Result<()> {
        let comma = if self.tracks.is_empty() { "" } else { "," };
        let pid = 1 + self.tracks.get_index_of(track).unwrap_or(self.tracks.len());
        let mut events = Vec::new();
        let rows = self.tracks.entry(track.to_owned()).or_insert_with(|| {
            events.push(json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": track}}));
            events.push(
                json!({"ph": "M", "pid": pid, "name": "process_sort_index", "args": {"sort_index": pid}}),
            );
            Vec::new()
        });
        let row = rows.iter().position(|until| *until <= span.start).unwrap_or(rows.len());
        rows.resize(rows.len().max(row + 1), Micros(0));
        rows[row] = span.end;
        // A thread's id is its own across all processes.
        let tid = 100_000 * pid + row;
        let length = span.end - span.start;
        events.push(json!({"ph": "X", "pid": pid, "tid": tid, "ts": span.start.0, "dur": length.0, "name": name, "args": details}));
        write!(self.out, "{comma}\n{}", events.iter().map(Value::to_string).collect::<Vec<_>>().join(",\n"))
    }
}
