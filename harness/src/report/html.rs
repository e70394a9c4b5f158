//! `report.html`: one file that works offline.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;

use super::{
    episodes::Episodes,
    one_line,
    plot::Plot,
    sentence::{Sentences, sections},
    split::Split,
    tables::{self, CHECK_HEADS, STATS_HEADS, Table},
    timeline,
};
use crate::{
    history::Micros,
    judge::{Kind, Run, Sample, Scope, Series, Stats, Summary, Verdict, words},
    scenario::{Labels, Load, Metric},
};

const MAX_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "report/run.html")]
struct Page<'a> {
    summary: &'a Summary,
    name: String,
    description: String,
    overview: String,
    command: String,
    sections: Vec<(&'static str, Sentences)>,
    data: String,
    script: &'static str,
    is_thinned: bool,
    episodes: Episodes,
    split: Split,
    phases: Table,
    apart: Table,
    curves: Vec<Plot>,
    tables: Vec<(&'static str, Table)>,
}

pub fn render(run: &Run, summary: &Summary) -> String {
    let narrow = |keep: fn(&Labels) -> Labels| breakdown(run, keep);
    let tables = vec![
        ("What each step cost the clients", tables::steps(run)),
        ("Checks", checks(summary)),
        ("By load", narrow(|labels| Labels { load: labels.load.clone(), ..Labels::default() })),
        ("By verb", narrow(|labels| Labels { verb: labels.verb.clone(), ..Labels::default() })),
        ("By backend", narrow(|labels| Labels { node: labels.node, ..Labels::default() })),
        ("By the backend's role", narrow(|labels| Labels { role: labels.role, ..Labels::default() })),
        ("The programs' requests", program_requests(run)),
        ("Errors", errors(run)),
        ("Faults and their evidence", faults(run)),
        ("Other metrics", other_metrics(summary)),
        ("Setup", setup(summary)),
    ];
    let page = Page {
        summary,
        name: one_line(&summary.scenario),
        description: one_line(&summary.description),
        overview: tables::overview(summary),
        command: one_line(&summary.command),
        sections: sections(run, summary),
        data: timeline::data(run, summary),
        episodes: Episodes::of(run, summary),
        split: Split::of(run, summary),
        script: include_str!("../../../templates/report/timeline.js"),
        is_thinned: run.samples.all.len() > timeline::ALL_POINTS,
        phases: tables::phases(run, summary),
        apart: tables::apart(run),
        curves: curves(run),
        tables,
    };
    page.to_string()
}

fn checks(summary: &Summary) -> Table {
    Table::new(&CHECK_HEADS, 4, summary.checks.iter().map(tables::check_cells))
        .coloured(0, summary.checks.iter().map(|check| Some(check.verdict)))
}

/// For the loads' requests, for each program's, and for whatever else was timed.
fn curves(run: &Run) -> Vec<Plot> {
    let plot = |labels: Labels| {
        let title = match (&labels.load, &labels.program) {
            (Some(load), _) if matches!(run.start.scenario.load.get(load), Some(Load::Converge(_))) => {
                format!("{load}: the wait for the controller by percentile")
            }
            (Some(load), _) if matches!(run.start.scenario.load.get(load), Some(Load::Informer(_))) => {
                format!("{load}: lists, and the opening of watches, by percentile")
            }
            (Some(load), _) => format!("{load}: its own timings by percentile"),
            (_, Some(program)) => format!("{program}: its requests by percentile"),
            _ => "Latency by percentile".to_owned(),
        };
        let stats: Vec<_> = run
            .phases()
            .map(|phase| (phase, run.stats(Scope::Phase(phase), &labels)))
            .filter(|(_, stats)| stats.timed > 0)
            .collect();
        let curves = stats
            .iter()
            .map(|(phase, stats)| (run.phase_name(*phase).to_owned(), *phase, stats.curve.as_slice()));
        (!stats.is_empty()).then(|| Plot::percentiles(&title, curves))
    };
    [Labels::default()].into_iter().chain(run.judged_apart()).filter_map(plot).collect()
}

/// Over the whole run, by verb and resource, the most frequent first.
fn program_requests(run: &Run) -> Table {
    let series = || run.samples.series.iter().enumerate().filter(|(_, series)| series.kind == Kind::Program);
    let mut groups: BTreeMap<[Option<&str>; 3], Vec<usize>> = BTreeMap::new();
    for (index, Series { labels, .. }) in series() {
        groups
            .entry([&labels.program, &labels.verb, &labels.resource].map(Option::as_deref))
            .or_default()
            .push(index);
    }
    let mut samples: Vec<Vec<Sample>> = vec![Vec::new(); run.samples.series.len()];
    for sample in run.samples.select(Micros(0)..Micros::FOREVER, |series| series.kind == Kind::Program) {
        samples[usize::from(sample.series)].push(*sample);
    }
    let mut rows: Vec<_> = groups
        .into_iter()
        .map(|(names, its)| {
            (names, Stats::of_ended(its.iter().flat_map(|&index| samples[index].iter().copied())))
        })
        .collect();
    rows.sort_by_key(|(_, stats)| std::cmp::Reverse(stats.count));
    rows.truncate(MAX_ROWS);
    rows.sort_by_key(|([program, ..], _)| *program);
    let rows = rows.into_iter().map(|([program, verb, resource], stats)| {
        let names = [program, verb.or(Some("(connecting)")), resource]
            .map(|name| name.unwrap_or_default().to_owned());
        [&names[..], &tables::stats_cells(&stats)].concat()
    });
    Table::new(&[&["program", "verb", "resource"], &STATS_HEADS[..]].concat(), 3, rows)
}

/// A row for each phase and each value of one label, unless that has only one value.
fn breakdown(run: &Run, keep: fn(&Labels) -> Labels) -> Table {
    let series = run.samples.series.iter().map(|series| (series, keep(&series.labels)));
    let mut values: BTreeSet<Labels> =
        series.filter(|(series, kept)| series.is_request_of(kept)).map(|(_, kept)| kept).collect();
    values.remove(&Labels::default());
    let pairs = run
        .phases()
        .flat_map(|phase| values.iter().map(move |labels| (phase, labels)))
        .filter(|_| values.len() > 1);
    let rows = pairs.take(MAX_ROWS).filter_map(|(phase, labels)| {
        let Labels { load, verb, node, role, .. } = labels.clone();
        let name =
            load.or(verb).or(node.map(|node| node.to_string())).or(role.map(|role| role.to_string()))?;
        let stats = Some(run.stats(Scope::Phase(phase), labels)).filter(|stats| stats.count > 0)?;
        Some([vec![run.phase_name(phase).to_owned(), name], tables::stats_cells(&stats)].concat())
    });
    Table::new(&[&["phase", ""], &STATS_HEADS[..]].concat(), 2, rows)
}

fn errors(run: &Run) -> Table {
    let mut groups: Vec<_> = run.errors().iter().collect();
    groups.sort_by_key(|(group, (count, _))| (group.phase, std::cmp::Reverse(*count)));
    let rows = groups.into_iter().map(|(group, (count, first))| {
        let phase = group.phase.map_or("", |phase| run.phase_name(phase)).to_owned();
        vec![
            phase,
            group.load.clone(),
            group.message.chars().take(400).collect(),
            count.to_string(),
            format!("{:.1} s", first.seconds()),
        ]
    });
    Table::new(&["phase", "from", "message", "count", "first at"], 3, rows)
}

/// In a run with very many, those that were not confirmed are the last to be left out.
fn faults(run: &Run) -> Table {
    let mut faults: Vec<_> = run.faults.iter().collect();
    faults.sort_by_key(|fault| fault.is_confirmed());
    let left_out = faults.split_off(faults.len().min(MAX_ROWS)).len();
    faults.sort_by_key(|fault| fault.start);
    let verdicts = faults.iter().map(|fault| (!fault.is_confirmed()).then_some(Verdict::Inconclusive));
    let rows = faults.iter().map(|fault| {
        let status = if fault.is_confirmed() { "confirmed" } else { "not confirmed" };
        let phase = fault.trial.map_or("environment", |trial| run.phase_name(trial.phase));
        vec![
            phase.to_owned(),
            fault.text.clone(),
            status.to_owned(),
            timeline::evidence(fault),
            format!("{:.1} s", fault.start.seconds()),
        ]
    });
    let more = (left_out > 0)
        .then(|| ["", &format!("{left_out} more are in summary.json"), "", "", ""].map(str::to_owned).into());
    Table::new(&["phase", "fault", "status", "evidence", "at"], 4, rows.chain(more)).coloured(2, verdicts)
}

/// Those that the table of phases does not have.
fn other_metrics(summary: &Summary) -> Table {
    let columns: Vec<_> =
        [&summary.metrics].into_iter().chain(summary.phases.iter().map(|phase| &phase.metrics)).collect();
    let others = Metric::all().skip_while(|metric| *metric != Metric::Recovery).skip(1);
    let rows = others.filter(|metric| summary.metrics.contains_key(&metric.to_string())).map(|metric| {
        let cell = |metrics: &&crate::judge::Metrics| {
            metrics
                .get(&metric.to_string())
                .map_or("–".to_owned(), |value| words::value(value.0, metric.unit()))
        };
        [metric.to_string()].into_iter().chain(columns.iter().map(cell)).collect()
    });
    let phases: Vec<String> = summary.phases.iter().map(|phase| one_line(&phase.name)).collect();
    Table::new(
        &["metric", "whole run"].into_iter().chain(phases.iter().map(String::as_str)).collect::<Vec<_>>(),
        1,
        rows,
    )
}

fn setup(summary: &Summary) -> Table {
    let ready =
        summary.setup.ready_s.map(|ready| ("ready after".to_owned(), words::seconds(ready.seconds())));
    Table::new(
        &["", ""],
        2,
        summary.conditions().into_iter().chain(ready).map(|(name, value)| vec![name, value]),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_coloured_by_its_verdict_and_never_by_its_text() {
        let rows = [["pass", "fail"], ["fail", "better"]].map(|row| row.map(str::to_owned).into());
        let page =
            Table::new(&[], 2, rows).coloured(0, [Some(Verdict::Pass), Some(Verdict::Fail)]).to_string();
        assert!(page.contains(r#"<td class="pass">pass</td><td class="">fail</td>"#), "{page}");
        assert!(page.contains(r#"<td class="fail">fail</td><td class="">better</td>"#), "{page}");
    }
}
