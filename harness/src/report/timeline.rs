//! The data behind the timeline of `report.html`, in a size that does not grow with the run.

use std::{
    collections::{HashMap, hash_map::Entry},
    ops::Range,
};

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::{episodes, one_line};
use crate::{
    history::{Micros, Outcome},
    judge::{
        FaultRecord, Gauge, Kind, ReplicaRecord, Run, Sample, Series, Stretch, Summary, describe_episodes,
        words::seconds,
    },
    scenario::{Metric, Node, Program},
};

/// Up to this many samples, each is its own point.
pub const ALL_POINTS: usize = 50_000;
/// Up to this many, failed and stalled requests stay points of their own in any run.
const ALL_TROUBLE: usize = 30_000;
const MAX_CELLS: usize = 90_000;
const MAX_BANDS: usize = 2000;
const MAX_GAUGE_POINTS: usize = 1500;
/// For the faults, and for the episodes.
const ROWS: usize = 3;

/// JSON that is safe inside a `<script>` element.
pub fn data(run: &Run, summary: &Summary) -> String {
    let mut groups = IndexSet::new();
    let mut names: Vec<String> = run.samples.series.iter().map(|series| group(run, series)).collect();
    let of_series = names.clone();
    names.sort();
    groups.extend(names);
    let group_of: Vec<usize> = of_series.iter().map(|name| groups.get_index_of(name).unwrap_or(0)).collect();
    let series = run
        .samples
        .series
        .iter()
        .zip(&group_of)
        .map(|(series, group)| json!({"text": describe(series), "group": group}));
    let point = |(sample, count): (&Sample, u32)| {
        [sample.due().0 / 1000, sample.latency().0, sample.series.into(), sample.outcome as u64, count.into()]
    };
    let start = run.timeline.trials.first().map_or(0.0, |trial| trial.start.seconds());
    let data = json!({
        "start": start,
        "end": run.timeline.last.seconds().max(start + 0.1),
        "series": series.collect::<Vec<_>>(),
        "groups": Vec::from_iter(groups),
        "points": thin(&run.samples.all, &group_of, run.timeline.last).into_iter().flat_map(point).collect::<Vec<_>>(),
        "tracks": ([episode_tracks(summary), tracks(run)].concat()),
        "gauges": ([balancer_gauges(run.gauges()), resource_gauges(run)].concat()),
    });
    data.to_string().replace('<', "\\u003c").replace('>', "\\u003e")
}

/// What gives a point its colour: its load, or where there is only one, its backend.
fn group(run: &Run, series: &Series) -> String {
    let load = one_line(series.labels.load.as_deref().unwrap_or_default());
    match (series.kind, series.labels.node) {
        (Kind::Program, _) => {
            format!("{} (requests)", one_line(series.labels.program.as_deref().unwrap_or_default()))
        }
        (Kind::WatchLag, _) => format!("{load} (watch lag)"),
        (Kind::Request, Some(node)) if run.start.scenario.load.len() == 1 => format!("through {node}"),
        _ => load,
    }
}

fn describe(Series { kind, labels }: &Series) -> String {
    let unnamed = match kind {
        Kind::WatchLag => "watch event",
        Kind::Program => "connecting",
        Kind::Request | Kind::Own => "other",
    };
    let resource = labels.resource.as_ref().map(|resource| format!(" {resource:.40}")).unwrap_or_default();
    let verb = labels.verb.as_deref().unwrap_or(unnamed);
    let node = labels.node.map(|node| format!(" through {node}")).unwrap_or_default();
    let role = labels.role.map(|role| format!(" ({role})")).unwrap_or_default();
    let verb: String = verb.chars().take(40).collect();
    let owner = labels.owner().unwrap_or_default();
    one_line(&format!("{owner}: {verb}{resource}{node}{role}"))
}

/// Each point with the number of samples that it stands for.
///
/// A long run is laid on a grid of time and log latency, and each cell keeps its slowest sample. An outlier
/// has a cell to itself, so it is never averaged or sampled away.
fn thin<'a>(samples: &'a [Sample], group_of: &[usize], end: Micros) -> Vec<(&'a Sample, u32)> {
    let is_trouble = |sample: &Sample| sample.outcome != Outcome::Ok || sample.is_stalled();
    let keep_trouble = samples.iter().filter(|sample| is_trouble(sample)).count() <= ALL_TROUBLE;
    let is_kept = |sample: &Sample| samples.len() <= ALL_POINTS || (keep_trouble && is_trouble(sample));
    let mut columns = 1024;
    let cells = loop {
        let mut cells: HashMap<u64, (&Sample, u32)> = HashMap::new();
        let fits = samples.iter().filter(|sample| !is_kept(sample)).all(|sample| {
            let column = sample.due().0 / (end.0 / columns + 1);
            // A float's exponent and first two bits: four rows for each doubling.
            let row = u64::from((sample.latency().0 as f32).to_bits() >> 21);
            match cells.entry(
                column << 40
                    | row << 24
                    | (group_of[usize::from(sample.series)] as u64) << 2
                    | sample.outcome as u64,
            ) {
                Entry::Vacant(cell) => _ = cell.insert((sample, 1)),
                Entry::Occupied(mut cell) => {
                    let (slowest, count) = *cell.get();
                    cell.insert((
                        if sample.latency() > slowest.latency() { sample } else { slowest },
                        count + 1,
                    ));
                }
            }
            cells.len() <= MAX_CELLS || columns == 1
        });
        if fits {
            break cells;
        }
        columns /= 2;
    };
    let mut points: Vec<_> = samples
        .iter()
        .filter(|sample| is_kept(sample))
        .map(|sample| (sample, 1))
        .chain(cells.into_values())
        .collect();
    points.sort_by_key(|(sample, count)| (sample.end, sample.due(), sample.series, *count));
    points
}

fn band(start: Micros, end: Micros, label: &str, detail: &str, colour: i64) -> Value {
    let short = |text: &str| one_line(text).chars().take(200).collect::<String>();
    json!([start, end, short(label), short(detail), colour])
}

/// Bands that overlap go on rows of their own. They come in the order of their starts.
fn in_rows(name: &str, bands: impl Iterator<Item = (Range<Micros>, Value)>) -> Vec<Value> {
    let mut rows: Vec<(Micros, Vec<Value>)> = Vec::new();
    for (span, band) in bands {
        let row = rows
            .iter()
            .position(|(busy_until, _)| *busy_until <= span.start)
            .unwrap_or(rows.len().min(ROWS - 1));
        rows.resize_with(rows.len().max(row + 1), Default::default);
        rows[row].0 = rows[row].0.max(span.end);
        rows[row].1.push(band);
    }
    let track = |(row, (_, bands))| json!({"name": if row == 0 { name } else { "" }, "bands": bands});
    rows.into_iter().enumerate().map(track).collect()
}

/// Each band ends with the id of the element that it opens.
fn episode_tracks(summary: &Summary) -> Vec<Value> {
    let mut shown = episodes::shown(summary);
    shown.sort_by_key(|(index, _)| *index);
    let bands = shown.into_iter().map(|(index, episode)| {
        let detail = describe_episodes(&[episode]).replace('`', "");
        let mut band = band(episode.start_s, episode.end_s, &episode.cause.to_string(), &detail, -1);
        band.as_array_mut().into_iter().for_each(|fields| fields.push(format!("episode-{index}").into()));
        (episode.start_s..episode.end_s, band)
    });
    in_rows("episodes", bands)
}

fn tracks(run: &Run) -> Vec<Value> {
    let trials = run
        .timeline
        .trials
        .iter()
        .filter(|trial| trial.number == 1 || run.timeline.trials.len() <= MAX_BANDS);
    let ends = trials.clone().skip(1).map(|next| next.start).chain([run.timeline.last]);
    let phases = trials.zip(ends).map(|(trial, end)| {
        let settling =
            trial.settling.map(|time| format!(", settling from {:.2} s", time.seconds())).unwrap_or_default();
        band(
            trial.start,
            end,
            run.phase_name(trial.phase),
            &format!("trial {}{settling}", trial.number),
            trial.phase as i64,
        )
    });

    let faults = run.faults.iter().filter(|fault| fault.trial.is_some()).take(MAX_BANDS).map(|fault| {
        let end = fault.until().min(run.timeline.last);
        let colour = if fault.is_confirmed() { 3 } else { -1 };
        (fault.start..end, band(fault.start, end, &fault.text, &evidence(fault), colour))
    });
    let faults = in_rows("faults", faults).into_iter().map(|mut row| {
        row["shades"] = true.into();
        row
    });

    let leaders =
        run.timeline.leaders_until(run.timeline.last).take(MAX_BANDS).map(|(Range { start, end }, node)| {
            match node {
                Some(node) => band(start, end, &node.to_string(), "leads etcd", i64::from(node.number()) - 1),
                None => band(start, end, "none", "no member claims to lead", -1),
            }
        });
    let holder = |(span, holders): &(Range<Micros>, Vec<Node>)| match holders[..] {
        [] => band(span.start, span.end, "none", "no replica has it", -1),
        [node] => band(span.start, span.end, &node.to_string(), "has it", i64::from(node.number()) - 1),
        _ => {
            band(span.start, span.end, &format!("{} at once", holders.len()), "several replicas have it", -1)
        }
    };
    let holders: Vec<Value> = run.vip_tenures().iter().take(MAX_BANDS).map(holder).collect();
    let track = |name: &str, bands: Vec<Value>| json!({"name": name, "bands": bands});
    [track("phase", phases.collect())]
        .into_iter()
        .chain(faults)
        .chain([track("etcd leader", leaders.collect())])
        .chain(Some(holders).filter(|bands| !bands.is_empty()).map(|bands| track("vip holder", bands)))
        .chain(
            run.replicas()
                .iter()
                .map(|(&node, replica)| track(&node.to_string(), replica_bands(run, node, replica))),
        )
        .collect()
}

/// While it is ready, whether it holds the lease too. It may still hold that while it is down.
fn replica_bands(run: &Run, node: Node, replica: &ReplicaRecord) -> Vec<Value> {
    let tenures = run.tenures(&replica.program);
    let tenures: Vec<_> =
        tenures.iter().filter(|(_, holder)| *holder == node).map(|(span, _)| span).collect();
    let mut bands = Vec::new();
    for (span, stretch) in replica.stretches(run.timeline.last) {
        let edges = tenures.iter().flat_map(|held| [held.start, held.end]).filter(|edge| span.contains(edge));
        let edges: Vec<Micros> = [span.start].into_iter().chain(edges).chain([span.end]).collect();
        for part in edges.windows(2) {
            let holds = tenures.iter().any(|held| held.contains(&part[0]));
            let (label, colour) = match stretch {
                Stretch::Ready if holds => ("holds the lease", 0),
                Stretch::Ready => ("ready", 2),
                Stretch::NotReady => ("up, not ready", 1),
                Stretch::Down => ("down", -1),
                Stretch::Finished => ("ended", 6),
            };
            bands.push(band(
                part[0],
                part[1],
                label,
                if holds { "the lease is its own" } else { "" },
                colour,
            ));
        }
    }
    bands.truncate(MAX_BANDS);
    bands
}

/// What was seen of a fault and of its healing.
pub fn evidence(fault: &FaultRecord) -> String {
    let held = fault.held.zip(fault.planned_length).map(|(held, planned)| {
        format!("held for {} of {}", seconds(held.seconds()), seconds(planned.seconds()))
    });
    let injected = fault.injected.as_ref().map(|proof| proof.note.clone());
    let healed = fault.healed.as_ref().map(|proof| format!("healed: {}", proof.note));
    [injected, held, healed].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

/// Keeps the worst of each stretch, so that no peak and no dip is lost.
fn gauge(name: &str, unit: &str, all: &[(Micros, u64)], worse: fn(u64, u64) -> u64) -> Value {
    let stretches = all.chunks(all.len().div_ceil(MAX_GAUGE_POINTS).max(1));
    let mut points: Vec<(Micros, u64)> = stretches
        .filter_map(|stretch| Some((stretch[0].0, stretch.iter().map(|point| point.1).reduce(worse)?)))
        .collect();
    points.dedup_by_key(|point| point.1);
    json!({"name": name, "unit": unit, "points": points})
}

fn balancer_gauges(all: &[Gauge]) -> Vec<Value> {
    let of = |value: fn(&Gauge) -> Option<u64>| {
        Vec::from_iter(all.iter().filter_map(|gauge| Some((gauge.t, value(gauge)?))))
    };
    let gauges = [
        gauge("backends up", "", &of(|gauge| gauge.backends_up.map(u64::from)), u64::min),
        gauge("lb workers", "", &of(|gauge| Some(gauge.workers.into())), u64::max),
        gauge("lb fds", "", &of(|gauge| Some(gauge.fds.into())), u64::max),
        gauge("lb memory", "MiB", &of(|gauge| Some(gauge.memory)), u64::max),
    ];
    gauges.into_iter().filter(|_| !all.is_empty()).collect()
}

/// Each is that of the highest node at the time.
fn resource_gauges(run: &Run) -> Vec<Value> {
    let of = |metric: Metric, scale: f64| {
        Vec::from_iter(run.usage(metric).into_iter().map(|(t, value)| (t, (scale * value).round() as u64)))
    };
    let lanes = [
        ("apiserver mem", "MiB", of(Metric::Memory(Program::APISERVER), 1.0)),
        ("apiserver CPU", "% of a core", of(Metric::Cpu(Program::APISERVER), 100.0)),
        ("etcd memory", "MiB", of(Metric::Memory(Program::ETCD), 1.0)),
        ("etcd CPU", "% of a core", of(Metric::Cpu(Program::ETCD), 100.0)),
        ("database", "MiB", of(Metric::DbSize, 1.0)),
        ("elections", "", run.elections()),
    ];
    let measured = lanes.iter().filter(|(.., points)| !points.is_empty());
    measured.map(|(name, unit, points)| gauge(name, unit, points, u64::max)).collect()
}
