//! A run in other tools' formats.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use hdrhistogram::{
    Histogram,
    serialization::{
        V2DeflateSerializer,
        interval_log::{IntervalLogWriterBuilder, Tag},
    },
};
use indexmap::IndexMap;

use super::{one_line, perfetto};
use crate::{
    history::{ApiCall, Event, Micros, ProgramRequest, Reader, Request},
    judge::{Kind, Run, Summary},
    scenario::{Metric, Unit},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// requests.csv: a row for each request
    Csv,
    /// latency.hlog: an HdrHistogram interval log, in nanoseconds, for each load and second
    Hdr,
    /// metrics.om: the summary's metrics as OpenMetrics
    Openmetrics,
    /// trace.json: the timeline, for Perfetto
    Perfetto,
}

/// Returns the name of the file that it wrote.
pub fn write(
    format: Format,
    run: &Run,
    summary: &Summary,
    history: &Path,
    folder: &Path,
) -> Result<&'static str> {
    let name = match format {
        Format::Csv => "requests.csv",
        Format::Hdr => "latency.hlog",
        Format::Openmetrics => "metrics.om",
        Format::Perfetto => "trace.json",
    };
    let mut file = BufWriter::new(File::create(folder.join(name))?);
    match format {
        Format::Csv => csv(run, history, &mut file)?,
        Format::Hdr => hdr(run, &mut file)?,
        Format::Openmetrics => open_metrics(summary, &mut file)?,
        Format::Perfetto => perfetto::write(run, summary, history, &mut file)?,
    }
    Ok(file.flush().map(|()| name)?)
}

/// Reads the history again, since the fold keeps no request's texts.
fn csv(run: &Run, history: &Path, out: impl Write) -> Result<()> {
    // A spreadsheet would run a cell that starts as a formula does.
    let text = |text: &str| {
        Some(one_line(text)).map(|text| {
            if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
        })
    };
    let mut table = csv::Writer::from_writer(out);
    table.write_record([
        "due_s",
        "latency_s",
        "late_s",
        "phase",
        "trial",
        "load",
        "verb",
        "node",
        "role",
        "outcome",
        "status",
        "error",
        "program",
        "resource",
    ])?;
    for event in Reader::open(history)?.1 {
        let (request, program, resource) = match event? {
            Event::Request(request) | Event::Sample(request) => (request, None, None),
            Event::ProgramRequest(request) => {
                let ProgramRequest { t, due, program, call, node, outcome, status, error, .. } = *request;
                let ApiCall { verb, resource, .. } = call.unwrap_or_default();
                (
                    Request { t, due, verb, node, outcome, status, error, ..Request::default() },
                    text(&program),
                    text(&resource),
                )
            }
            _ => continue,
        };
        let trial = run.timeline.trial_at(request.t);
        table.serialize((
            request.due,
            request.t - request.due,
            request.late,
            trial.and_then(|trial| text(run.phase_name(trial.phase))),
            trial.map(|trial| trial.number),
            text(&request.load),
            text(&request.verb),
            request.node,
            run.timeline.role(request.node, request.due).map(|role| role.to_string()),
            request.outcome,
            request.status,
            request.error.as_deref().and_then(text),
            program,
            resource,
        ))?;
    }
    Ok(table.flush()?)
}

fn hdr(run: &Run, mut out: impl Write) -> Result<()> {
    let started = SystemTime::UNIX_EPOCH
        + Duration::from_secs(run.start.started.parse::<jiff::Timestamp>()?.as_second().try_into()?);
    let mut serializer = V2DeflateSerializer::new();
    let mut log = IntervalLogWriterBuilder::new()
        .with_start_time(started)
        .with_base_time(started)
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut out, &mut serializer)?;
    let second = |end: Micros| end.0 / Micros::SECOND.0;
    for samples in run.samples.all.chunk_by(|a, b| second(a.end) == second(b.end)) {
        let mut by_load: IndexMap<&str, Histogram<u64>> = IndexMap::new();
        for sample in samples {
            let series = &run.samples.series[usize::from(sample.series)];
            if let Some(load) = series.labels.owner().filter(|_| series.kind != Kind::WatchLag) {
                by_load
                    .entry(load)
                    .or_insert_with(|| Histogram::new(3).expect("three digits are allowed"))
                    .record(sample.latency().0 * 1000)?;
            }
        }
        for (load, histogram) in by_load {
            log.write_histogram(
                &histogram,
                Duration::from_secs(second(samples[0].end)),
                Duration::from_secs(1),
                Tag::new(load),
            )?;
        }
    }
    Ok(())
}

/// The whole run's figures have an empty `phase`.
fn open_metrics(summary: &Summary, mut out: impl Write) -> Result<()> {
    let quote = |text: &str| one_line(text).replace('\\', "\\\\").replace('"', "\\\"");
    let scenario = quote(&summary.scenario);
    writeln!(
        out,
        "# TYPE chaos_run info\nchaos_run_info{{scenario=\"{scenario}\",verdict=\"{}\"}} 1",
        summary.verdict
    )?;
    for metric in Metric::all().filter(|metric| summary.metrics.contains_key(&metric.to_string())) {
        let unit = match metric.unit() {
            Unit::Seconds => "_seconds",
            Unit::Bytes => "_bytes",
            Unit::Fraction => "_ratio",
            Unit::Cores => "_cores",
            Unit::Count => "",
        };
        let name = format!("chaos_{}{unit}", metric.to_string().replace('.', "_"));
        writeln!(out, "# TYPE {name} gauge")?;
        for (phase, metrics) in [("", &summary.metrics)]
            .into_iter()
            .chain(summary.phases.iter().map(|phase| (phase.name.as_str(), &phase.metrics)))
        {
            if let Some(value) = metrics.get(&metric.to_string()) {
                writeln!(out, "{name}{{scenario=\"{scenario}\",phase=\"{}\"}} {}", quote(phase), value.0)?;
            }
        }
    }
    Ok(writeln!(out, "# EOF")?)
}
