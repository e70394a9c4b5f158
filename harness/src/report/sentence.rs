//! A finding, taken apart for formats that can show code and quotations.

use askama::Template;
use indexmap::IndexSet;

use super::printable;
use crate::{
    history::quote,
    judge::{Run, Summary, Verdict},
};

pub const REMEDIES: &str = "What helps";
pub const LOG_TAILS: &str = "The programs' last log lines";

/// Displays as HTML, without what it quotes.
#[derive(Template)]
#[template(path = "report/sentence.html")]
pub struct Sentence {
    /// Each piece of its first line, and whether it stood between backticks.
    pub parts: Vec<(bool, String)>,
    /// A program's own lines below it.
    pub quoted: String,
}

#[derive(Template)]
#[template(path = "report/sentences.html")]
pub struct Sentences {
    pub sentences: Vec<Sentence>,
}

impl Sentence {
    pub fn of(text: &str) -> Self {
        let text = printable(text);
        let (first, rest) = text.split_once("\n  | ").unwrap_or((&text, ""));
        let first = first.replace('\n', " ");
        let pieces: Vec<&str> =
            if first.matches('`').count() % 2 == 0 { first.split('`').collect() } else { vec![&first] };
        let parts =
            pieces.iter().enumerate().map(|(index, piece)| (index % 2 == 1, (*piece).to_owned())).collect();
        Self { parts, quoted: rest.replace("\n  | ", "\n") }
    }
}

impl Sentences {
    pub fn of<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> Self {
        Self { sentences: texts.into_iter().map(|text| Sentence::of(text.as_ref())).collect() }
    }
}

/// What a reader needs first, under its headings: what broke, what is in doubt, what was found, and the caveats.
pub fn sections(run: &Run, summary: &Summary) -> Vec<(&'static str, Sentences)> {
    let failed = summary.checks.iter().filter(|check| check.verdict == Verdict::Fail).map(|check| {
        let place = check.phase.as_ref().map(|phase| format!(" in `{phase}`")).unwrap_or_default();
        let faults =
            summary.faults.iter().filter(|fault| check.phase.is_some() && fault.phase == check.phase);
        let faults: Vec<String> = faults
            .take(3)
            .map(|fault| format!("\"{}\" at {:.1} s", fault.text, fault.start_s.seconds()))
            .collect();
        let after = if faults.is_empty() { String::new() } else { format!(", after {}", faults.join(", ")) };
        let causes = check.shown_causes().map(|causes| format!("; {causes}")).unwrap_or_default();
        format!("`{}`{place}: it was {}{after}{causes}.", check.check, check.shown_value())
    });
    let sections = [
        ("Failed", Sentences::of(failed)),
        ("In doubt", Sentences::of(&summary.doubts)),
        ("Found", Sentences::of(summary.found())),
        (REMEDIES, Sentences::of(remedies(summary))),
        (LOG_TAILS, Sentences::of(log_tails(run, summary))),
        ("Caveats", Sentences::of(&summary.caveats)),
    ];
    sections.into_iter().filter(|(_, list)| !list.sentences.is_empty()).collect()
}

/// For the causes of the checks that failed.
pub fn remedies(summary: &Summary) -> Vec<String> {
    let causes: IndexSet<_> = summary.checks.iter().flat_map(|check| &check.causes).collect();
    causes.into_iter().map(|cause| format!("`{cause}`: {}", cause.rule().remedy())).collect()
}

/// Beside a failure, those of each replica that no finding has quoted.
pub fn log_tails(run: &Run, summary: &Summary) -> Vec<String> {
    let tails = run.replicas().iter().map(|(node, replica)| (node, quote(&replica.log_tail)));
    let is_news =
        |tail: &str| !tail.is_empty() && !summary.findings.iter().any(|finding| finding.ends_with(tail));
    tails
        .filter(|(_, tail)| summary.verdict == Verdict::Fail && is_news(tail))
        .map(|(node, tail)| format!("{node}{tail}"))
        .collect()
}
