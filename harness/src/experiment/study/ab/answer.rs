//! A comparison's answer: its result in words, a row for each change, and a plot of its pairs.

use serde_json::json;

use super::{Ab, Progress, Which};
use crate::{
    experiment::study::{Answer, records::Manifest},
    judge::{
        ab::{self, ALPHA, Change, Comparison, Estimate, Finding, Measure},
        words,
    },
    report::{
        junit,
        plot::{Dot, Line, Plot},
        study::Page,
        tables::Table,
    },
    scenario::Statistic,
};

/// Of the changes that one sentence names.
const FEW: usize = 3;
const MAX_TICKS: usize = 8;

impl Ab {
    pub(super) fn answer(&self, manifest: &Manifest, progress: &Progress, is_complete: bool) -> Answer {
        let comparison = self.compare(progress);
        let Comparison { result, changes, objections, missed_by_both, .. } = &comparison;
        let [a, b] = self.sides.settings();
        let pairs = words::count(progress.pairs.len(), "pair");
        let with = |finding: Finding| named(changes.iter().filter(|change| change.finding == finding));
        let headline = match result {
            Finding::Worse => format!("B is worse, after {pairs}: {}.", with(Finding::Worse)),
            Finding::Better => format!("B is better, after {pairs}: {}.", with(Finding::Better)),
            Finding::Same => {
                format!("B is the same as A, after {pairs}: no median differs by {}.", self.threshold)
            }
            Finding::Unclear | Finding::Fewer => format!("It is unclear whether B is worse, after {pairs}."),
        };
        let is_open = *result == Finding::Unclear && !comparison.is_final;
        let may_be_worse = changes.iter().any(Change::may_be_worse);
        let open = changes
            .iter()
            .filter(|change| change.finding == Finding::Unclear && change.may_be_worse() == may_be_worse);
        let notes = [
            (is_open && open.clone().count() > 0).then(|| format!("Still open: {}.", named(open))),
            matches!(self.next(progress), Some(Which::Whole)).then(|| {
                "The pairs find B no worse, but played only parts of the scenario. One that plays it whole has yet to bear them out."
                    .to_owned()
            }),
            (is_open && is_complete).then(|| {
                "The same command with this `--out` and a larger `--budget` carries on. A larger `--threshold` needs fewer pairs."
                    .to_owned()
            }),
            (!missed_by_both.is_empty()).then(|| format!("Neither side always passes {}.", words::list(missed_by_both))),
            (self.is_in_parts && comparison.clears_b()).then(|| {
                "These figures are of the first seconds of each steady phase. One pair then played the scenario whole, which would show \
                 errors or a threefold rise. `--whole` plays every pair so."
                    .to_owned()
            }),
            (!self.has_same_load).then(|| "The sides' `load` differs, so they may not have had the same work.".to_owned()),
            Some(format!("A is `{a}`, and B `{b}`.")),
            changes.iter().any(|change| change.estimate.high.is_finite()).then(|| {
                format!("The intervals hold together with {:.0}% confidence, after any number of pairs.", 100.0 * (1.0 - ALPHA))
            }),
        ];
        let mut plots = Vec::<(String, Vec<Plot>)>::new();
        for of_group in changes.chunk_by(|one, other| one.group == other.group) {
            let varies = |change: &&Change| change.pairs.iter().any(|step| step.a + step.b > 0.0);
            let drawn = of_group.iter().filter(varies).map(|change| plot(change, progress));
            plots.push((format!("The {}", of_group[0].group).replace('`', ""), drawn.collect()));
        }
        let page = Page {
            title: format!("{}: {a} against {b}", manifest.scenario),
            headline,
            notes: objections.iter().cloned().chain(notes.into_iter().flatten()).collect(),
            table: table(changes),
            plots,
            sections: Vec::new(),
            runs: progress
                .runs
                .iter()
                .chain(progress.whole.iter().map(|whole| &whole.runs))
                .flatten()
                .map(|run| run.link())
                .collect(),
        };
        let details = json!({
            "result": result,
            "verdict": result.verdict(),
            "a": a.to_string(),
            "b": b.to_string(),
            "threshold": self.threshold.fraction(),
            "pairing": self.pairing,
            "pairs": progress.pairs.len(),
            "objections": objections,
            "changes": changes,
        });
        let case = junit::Case {
            class: "ab".to_owned(),
            name: format!("{b} is no worse than {a}"),
            verdict: result.verdict(),
            message: [&page.headline].into_iter().chain(objections).cloned().collect::<Vec<_>>().join(" "),
        };
        let files =
            junit::of_cases(&manifest.scenario, [case].into_iter()).map(|text| (junit::FILE.into(), text));
        Answer {
            files: files.into_iter().collect(),
            ..Answer::new(manifest, result.verdict(), is_complete, details, page)
        }
    }
}

/// A line on the latest pair.
pub(super) fn line(comparison: &Comparison, progress: &Progress) -> String {
    if progress.whole.is_some() {
        return Which::Whole.to_string();
    }
    let latest = progress.pairs.last().into_iter().flatten().zip(ab::NAMES);
    if let Some((flaw, name)) = latest.filter_map(|(side, name)| Some((side.flaw.as_ref()?, name))).next() {
        return format!("{name}: {}", flaw.lines().next().unwrap_or_default());
    }
    let medians =
        comparison.changes.iter().filter(|change| change.measure == Measure::Latency(Statistic::P50));
    let worse = comparison.changes.iter().filter(|change| change.finding == Finding::Worse);
    let highest = medians.max_by(|a, b| a.estimate.ratio.total_cmp(&b.estimate.ratio));
    named(worse.chain(highest).chain(&comparison.changes).take(1)).replace('`', "")
}

fn interval(Estimate { low, high, .. }: Estimate) -> String {
    if high.is_finite() {
        format!("{} to {}", words::ratio(low), words::ratio(high))
    } else {
        "too few pairs".to_owned()
    }
}

/// Such as "`latency.p50` in `calm` +12% (+3.1% to +21%)".
fn named<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    let name = |change: &Change| {
        let by = match change.measure {
            Measure::Errors | Measure::Refusals => {
                format!("from {} to {}", value(change, change.a), value(change, change.b))
            }
            _ => format!("{} ({})", words::ratio(change.estimate.ratio), interval(change.estimate)),
        };
        format!("`{}` in `{}` {by}", change.metric, change.phase)
    };
    let mut names: Vec<String> = changes.map(name).collect();
    if names.len() > FEW {
        let more = names.drain(FEW..).count();
        names.push(format!("{more} more"));
    }
    words::list(names)
}

fn value(change: &Change, value: f64) -> String {
    words::value(value, change.measure.unit())
}

fn table(changes: &[Change]) -> Table {
    let row = |change: &Change| {
        vec![
            change.phase.clone(),
            change.metric.clone(),
            change.finding.to_string(),
            value(change, change.a),
            value(change, change.b),
            words::ratio(change.estimate.ratio),
            interval(change.estimate),
            words::ratio(change.tolerance),
        ]
    };
    Table::new(
        &["phase", "metric", "finding", "A", "B", "change", "interval", "tolerance"],
        3,
        changes.iter().map(row),
    )
    .coloured(2, changes.iter().map(|change| Some(change.finding.verdict())))
}

/// Each pair's own ratio, and the interval after it.
fn plot(change: &Change, progress: &Progress) -> Plot {
    let place = |pair: usize| (pair - 1) as f64;
    let dots = change.pairs.iter().map(|step| Dot {
        x: place(step.pair),
        y: step.ratio,
        bar: None,
        note: format!("pair {}: {} against {}", step.pair, value(change, step.a), value(change, step.b)),
        link: progress.runs[step.pair - 1][1].link().href,
    });
    let line = |name: &str, colour: usize, of: fn(Estimate) -> f64| {
        let dots =
            change.pairs.iter().map(|step| Dot { x: place(step.pair), y: of(step.so_far), ..Dot::default() });
        Line { name: name.to_owned(), colour, dots: dots.collect() }
    };
    let mut lines = vec![
        line("interval", 3, |estimate| estimate.high),
        line("", 3, |estimate| estimate.low),
        line("mean so far", 1, |estimate| estimate.ratio),
    ];
    // A line for each, so that they are not joined.
    lines.extend(dots.enumerate().map(|(index, dot)| Line {
        name: if index == 0 { "each pair" } else { "" }.to_owned(),
        colour: 0,
        dots: vec![dot],
    }));
    let count = progress.pairs.len();
    let ticks = (1..=count).step_by(count.div_ceil(MAX_TICKS)).map(|pair| (place(pair), pair.to_string()));
    Plot::ratios(
        &format!("{}, B against A, by pair", change.metric),
        lines,
        ticks.collect(),
        change.tolerance,
    )
}
