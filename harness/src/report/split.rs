//! The page's part on where the time went: a bar for each phase's sample, and for the slowest traced requests.

use askama::Template;

use super::one_line;
use crate::{
    history::{Micros, Source},
    judge::{Parts, Run, Summary, words},
};

const MOST_ROWS: usize = 60;

#[derive(Template)]
#[template(path = "report/split.html")]
pub struct Split {
    tables: Vec<(&'static str, Vec<Row>)>,
    /// Why there is none.
    lacking: Option<String>,
}

struct Row {
    name: String,
    /// Each part in words, and as a percentage of the whole.
    parts: Vec<(String, f64)>,
}

impl Split {
    pub fn of(run: &Run, summary: &Summary) -> Self {
        let medians = summary.phases.iter().flat_map(|phase| {
            phase.split.iter().map(|split| {
                Row::of(format!("{}: {} {}", phase.name, split.requests, split.of), split.parts, None)
            })
        });
        let slowest = summary.slowest.iter().map(|request| {
            let node = request.node.map(|node| format!(" through {node}")).unwrap_or_default();
            let name = format!(
                "{}{node} at {:.2} s: {}",
                request.verb,
                request.due_s.seconds(),
                words::seconds(request.latency_s.seconds())
            );
            Row::of(name, request.parts, Some(request.latency_s))
        });
        let tables = [
            ("medians of a sample", medians.take(MOST_ROWS).collect::<Vec<_>>()),
            ("the slowest traced", slowest.collect()),
        ];
        let lacking = run.unobserved().find(|(source, _)| [Source::Traces, Source::All].contains(source));
        Self {
            tables: tables.into_iter().filter(|(_, rows)| !rows.is_empty()).collect(),
            lacking: lacking.map(|(_, sentence)| one_line(&sentence).replace('`', "")),
        }
    }
}

impl Row {
    fn of(name: String, parts: Parts, whole: Option<Micros>) -> Self {
        let whole = whole
            .map_or_else(|| parts.all().into_iter().flatten().map(Micros::seconds).sum(), Micros::seconds);
        let part = |part: Option<Micros>| match part {
            Some(time) => {
                (words::seconds(time.seconds()), (1000.0 * time.seconds() / whole.max(1e-6)).round() / 10.0)
            }
            None => ("not measured".to_owned(), 0.0),
        };
        Self { name: one_line(&name), parts: parts.all().map(part).into() }
    }
}
