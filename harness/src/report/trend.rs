//! One page of all scenarios over all their runs, and of the comparisons and hunts beside them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use askama::Template;

use super::{
    link_to, one_line,
    plot::{Dot, Line, Plot},
    sentence::Sentences,
    tables::Table,
};
use crate::{
    judge::{Summary, Verdict, steps::steps, words},
    scenario::{Metric, Source, Statistic},
};

/// Each with the least change that is worth a mark.
const KEY_METRICS: [(Metric, f64); 6] = [
    (Metric::Latency(Statistic::P50), 0.002),
    (Metric::Latency(Statistic::P99), 0.02),
    (Metric::ErrorRate, 0.005),
    (Metric::WriteGap, 0.2),
    (Metric::LbFds, 5.0),
    (Metric::LbMemory, 4e6),
];

/// A run's summary, and the way to its folder from the page's.
pub struct Entry {
    pub summary: Summary,
    pub path: PathBuf,
}

/// The same for a study.
pub struct Outcome {
    pub title: String,
    pub started: String,
    pub verdict: Verdict,
    pub answer: String,
    pub path: PathBuf,
}

#[derive(Template)]
#[template(path = "report/trend.html")]
pub struct Page {
    pub headline: String,
    parts: Vec<Part>,
}

struct Part {
    title: String,
    latest: Verdict,
    /// The latest verdict, but for an incident as shipped, whose failure is no news and whose pass is.
    concern: Option<Verdict>,
    nights: Vec<Night>,
    steps: usize,
    sentences: Sentences,
    plots: Vec<Plot>,
}

struct Night {
    verdict: Verdict,
    sign: &'static str,
    link: String,
    note: String,
}

impl Page {
    /// `missing` has the name of each that could not be run last time, and why.
    pub fn new(mut entries: Vec<Entry>, mut outcomes: Vec<Outcome>, missing: Vec<(String, String)>) -> Self {
        entries.sort_by(|a, b| (&a.summary.started, &a.path).cmp(&(&b.summary.started, &b.path)));
        let mut by_scenario: BTreeMap<String, Vec<Entry>> = BTreeMap::new();
        entries
            .into_iter()
            .for_each(|entry| by_scenario.entry(entry.summary.title()).or_default().push(entry));
        let incidents: Vec<Source> =
            Source::built_in().into_iter().filter(|source| source.fix().is_some()).collect();
        let part = |(title, runs): (&String, &Vec<Entry>)| {
            Part::new(title, runs, incidents.iter().any(|source| source.label == *title))
        };
        let mut parts: Vec<Part> = by_scenario.iter().map(part).collect();
        let runs = parts.iter().map(|part| part.nights.len()).sum();
        let mut headline =
            format!("{} of {}", words::count(runs, "run"), words::count(parts.len(), "scenario"));
        if !outcomes.is_empty() {
            let answers = words::count(outcomes.len(), "answer");
            headline = if runs == 0 { answers } else { format!("{headline}, and {answers}") };
        }
        outcomes.sort_by(|a, b| (&a.title, &a.started, &a.path).cmp(&(&b.title, &b.started, &b.path)));
        parts.extend(outcomes.chunk_by(|a, b| a.title == b.title).map(Part::of_studies));
        parts.extend(missing.into_iter().map(Part::not_run));
        parts.sort_by_key(|part| std::cmp::Reverse(part.concern));
        Self { headline, parts }
    }

    /// The same overview for a terminal.
    pub fn table(&self) -> Table {
        let rows = self.parts.iter().map(|part| {
            let signs = part.nights.iter().map(|night| night.sign).collect();
            vec![part.title.clone(), part.latest.to_string(), signs, part.steps.to_string()]
        });
        Table::new(&["scenario", "latest", "every run", "steps"], 3, rows)
    }
}

impl Night {
    fn new(verdict: Verdict, started: &str, what: &str, path: &Path) -> Self {
        let sign = match verdict {
            Verdict::Pass => "✓",
            Verdict::Inconclusive => "?",
            Verdict::Fail => "✗",
        };
        Self { verdict, sign, link: link_to(path), note: one_line(&format!("{started}: {what}")) }
    }
}

impl Part {
    fn not_run((name, why): (String, String)) -> Self {
        Self {
            title: one_line(&name) + " (not run)",
            latest: Verdict::Inconclusive,
            concern: Some(Verdict::Fail),
            nights: Vec::new(),
            steps: 0,
            sentences: Sentences::of([why]),
            plots: Vec::new(),
        }
    }

    /// `outcomes` is not empty, and oldest first.
    fn of_studies(outcomes: &[Outcome]) -> Self {
        let latest = &outcomes[outcomes.len() - 1];
        let night = |one: &Outcome| Night::new(one.verdict, &one.started, &one.answer, &one.path);
        Self {
            title: one_line(&latest.title),
            latest: latest.verdict,
            concern: Some(latest.verdict),
            nights: outcomes.iter().map(night).collect(),
            steps: 0,
            sentences: Sentences::of([&latest.answer]),
            plots: Vec::new(),
        }
    }

    /// `runs` is not empty, and oldest first.
    fn new(title: &str, runs: &[Entry], is_incident: bool) -> Self {
        let latest = &runs[runs.len() - 1].summary;
        let failed = latest.checks.iter().filter(|check| check.verdict == Verdict::Fail);
        let mut sentences: Vec<String> = failed
            .map(|check| format!("The latest run failed `{}`, with {}.", check.check, check.shown_value()))
            .collect();
        let mut plots = Vec::new();
        let mut step_count = 0;
        for (metric, least) in KEY_METRICS {
            let value = |(index, run): (usize, &Entry)| {
                Some((index, run.summary.metrics.get(&metric.to_string())?.0))
            };
            let values: Vec<(usize, f64)> = runs.iter().enumerate().filter_map(value).collect();
            // What an unsound run measured is drawn, but makes no step.
            let (places, sound): (Vec<usize>, Vec<f64>) =
                values.iter().copied().filter(|(index, _)| runs[*index].summary.doubts.is_empty()).unzip();
            let mut marks = Vec::new();
            for step in steps(&sound, least) {
                let before = words::value(step.before, metric.unit());
                let after = words::value(step.after, metric.unit());
                let run = places[step.index];
                sentences
                    .push(format!("`{metric}` stepped from {before} to {after} on {}.", day(&runs[run])));
                marks.push(run as f64 - 0.5);
            }
            step_count += marks.len();
            let dot = |&(index, y): &(usize, f64)| Dot {
                x: index as f64,
                y,
                bar: None,
                note: format!("{}: {}", runs[index].summary.started, words::value(y, metric.unit())),
                link: link_to(&runs[index].path),
            };
            if !values.is_empty() {
                let ticks = runs
                    .iter()
                    .enumerate()
                    .step_by(runs.len().div_ceil(5))
                    .map(|(index, run)| (index as f64, day(run).chars().skip(5).collect()));
                let line = Line { name: String::new(), colour: 0, dots: values.iter().map(dot).collect() };
                plots.push(Plot::new(
                    &metric.to_string(),
                    metric.unit(),
                    vec![line],
                    ticks.collect(),
                    &marks,
                ));
            }
        }
        let night = |Entry { summary, path }: &Entry| {
            Night::new(summary.verdict, &summary.started, &summary.verdict.to_string(), path)
        };
        Self {
            title: one_line(title) + if is_incident { " (meant to fail)" } else { "" },
            concern: match latest.verdict {
                Verdict::Fail if is_incident => None,
                Verdict::Pass if is_incident => Some(Verdict::Fail),
                verdict => Some(verdict),
            },
            latest: latest.verdict,
            nights: runs.iter().map(night).collect(),
            steps: step_count,
            sentences: Sentences::of(sentences),
            plots,
        }
    }
}

fn day(run: &Entry) -> String {
    run.summary.started.chars().take(10).collect()
}
