//! A comparison, for the terminal and as a page.

use askama::Template;

use super::{one_line, plot::Plot, sentence::Sentences, tables::Table, terminal};
use crate::{
    judge::{
        Group, Verdict,
        compare::{Comparison, Difference, Digest, Finding, Side},
        words,
    },
    scenario::Unit,
};

const METHOD: &str = "The intervals hold together with 99% confidence. They allow for requests close in time being alike, \
    and for two runs of one scenario differing by more than their requests suggest.";

#[derive(Template)]
#[template(path = "report/compare.html")]
struct Page {
    headline: &'static str,
    verdict: Verdict,
    sides: [String; 2],
    left_out: Sentences,
    parts: Vec<Part>,
    method: &'static str,
}

struct Part {
    title: String,
    sentences: Sentences,
    table: Table,
    plots: Vec<Plot>,
}

/// `left_out` names the runs and scenarios that are in no comparison.
pub fn verdict(comparisons: &[Comparison], left_out: &[String]) -> Verdict {
    let is_whole = left_out.is_empty() && !comparisons.is_empty();
    let floor = if is_whole { Verdict::Pass } else { Verdict::Inconclusive };
    comparisons.iter().map(|comparison| comparison.verdict).fold(floor, Verdict::max)
}

fn headline(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "no regression shown",
        Verdict::Inconclusive => "cannot say",
        Verdict::Fail => "regression",
    }
}

fn not_compared(left_out: &[String]) -> impl Iterator<Item = String> {
    left_out.iter().map(|what| one_line(&format!("Not compared: {what}.")))
}

fn title(comparison: &Comparison) -> String {
    let [a, b] = comparison.runs.map(|runs| words::count(runs, "run"));
    one_line(&format!("{}: {a} against {b}", comparison.scenario))
}

fn change(difference: &Difference, change: f64) -> String {
    if difference.unit == Unit::Fraction {
        format!("{:+.2} points", change * 100.0)
    } else {
        format!("{:+.0}%", change * 100.0)
    }
}

fn table(comparison: &Comparison) -> Table {
    let rows = comparison.differences.iter().map(|row| {
        let finding = match row.finding {
            Finding::Better => "better",
            Finding::Same => "no change shown",
            Finding::TooFew => "too few samples",
            Finding::CannotSay => "cannot say",
            Finding::Worse => "worse",
        };
        let interval = format!("{} to {}", change(row, row.low), change(row, row.high));
        vec![
            row.phase.clone(),
            row.metric.clone(),
            finding.to_owned(),
            words::value(row.a, row.unit),
            words::value(row.b, row.unit),
            change(row, row.change),
            interval,
        ]
    });
    let verdicts = comparison.differences.iter().map(|row| match row.finding {
        Finding::Better => Some(Verdict::Pass),
        Finding::Same | Finding::TooFew => None,
        Finding::CannotSay => Some(Verdict::Inconclusive),
        Finding::Worse => Some(Verdict::Fail),
    });
    Table::new(&["phase", "metric", "finding", "A", "B", "change", "interval"], 3, rows).coloured(2, verdicts)
}

fn sentences(comparison: &Comparison) -> Vec<String> {
    let worse = comparison.differences.iter().filter(|row| row.finding == Finding::Worse).map(|row| {
        format!(
            "`{}` in `{}` rose from {} to {}.",
            row.metric,
            row.phase,
            words::value(row.a, row.unit),
            words::value(row.b, row.unit)
        )
    });
    let unsure = comparison.differences.iter().any(|row| row.finding == Finding::CannotSay);
    let advice = (unsure && comparison.verdict != Verdict::Fail).then(|| {
        "A change that would matter is not proven. More runs on each side, or longer ones, would settle it.".to_owned()
    });
    worse.chain(advice).chain(comparison.warnings.iter().cloned()).map(|text| one_line(&text)).collect()
}

pub fn text(comparisons: &[Comparison], left_out: &[String]) -> String {
    let part = |comparison: &Comparison| {
        let sentences = sentences(comparison).into_iter().flat_map(|sentence| terminal::bullet(&sentence));
        [title(comparison)]
            .into_iter()
            .chain(terminal::lines(&table(comparison)))
            .chain(sentences)
            .map(|line| line + "\n")
            .collect::<String>()
            + "\n"
    };
    let verdict = verdict(comparisons, left_out);
    format!(
        "{}{}{}\n",
        comparisons.iter().map(part).collect::<String>(),
        not_compared(left_out).map(|sentence| sentence + "\n").collect::<String>(),
        terminal::coloured(headline(verdict).to_uppercase(), verdict)
    )
}

/// Each comparison comes with the runs that it was made from.
pub fn page(
    names: [&str; 2],
    comparisons: &[Comparison],
    runs: &[[Side<'_>; 2]],
    left_out: &[String],
) -> String {
    let part = |(comparison, sides): (&Comparison, &[Side<'_>; 2])| {
        let groups: indexmap::IndexSet<&Group> =
            comparison.differences.iter().map(|row| &row.group).collect();
        let plot = |group: &Group| {
            let curves = sides.iter().zip([("A", 0), ("B", 3)]).flat_map(|(side, (name, colour))| {
                let curves =
                    side.iter().filter_map(|run: &&Digest| Some(run.groups.get(group)?.curve.as_slice()));
                curves
                    .enumerate()
                    .map(move |(index, curve)| (if index == 0 { name } else { "" }.to_owned(), colour, curve))
            });
            let load = group.owner().map(|load| format!(": {load}")).unwrap_or_default();
            Plot::percentiles(&format!("{}{load}", group.phase), curves)
        };
        Part {
            title: title(comparison),
            sentences: Sentences::of(sentences(comparison)),
            table: table(comparison),
            plots: groups.into_iter().map(plot).collect(),
        }
    };
    let verdict = verdict(comparisons, left_out);
    Page {
        headline: headline(verdict),
        verdict,
        sides: names.map(one_line),
        left_out: Sentences::of(not_compared(left_out).collect::<Vec<_>>()),
        parts: comparisons.iter().zip(runs).map(part).collect(),
        method: METHOD,
    }
    .to_string()
}
