//! Finds the value of a var at which the checks start to fail.
//!
//! It bisects a grid, and then repeats the two values that bound the edge. A run that contradicts an earlier one
//! widens the interval, so every run at or beyond either bound has had that side's verdict.

use anyhow::Result;
use serde_json::json;

pub use super::question::Search;
use super::{
    Answer, Axis, Study,
    points::{self, Point},
    records::{Done, Manifest},
    sweep::{Sweep, prefix},
};
use crate::{
    judge::{Verdict, words},
    report::study::Page,
};

/// Inconclusive runs at one value, after which it gives up.
const MOST_UNCLEAR: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    /// More must be known of this place on the grid, within an interval of this many steps.
    Try(usize, usize),
    Between {
        low: usize,
        high: usize,
        fails_above: bool,
    },
    /// Both ends have this verdict.
    None(Verdict),
    /// The runs at this place disagree though it is an end, or are inconclusive.
    Unclear(usize),
}

/// What the verdicts so far at each place of the grid say.
pub fn edge(verdicts: &[Vec<Verdict>], repeat: usize) -> Edge {
    let count =
        |place: usize, verdict: Verdict| verdicts[place].iter().filter(|one| **one == verdict).count();
    let clear = |place: usize| verdicts[place].len() - count(place, Verdict::Inconclusive);
    let ask = |place: usize, width: usize| {
        if count(place, Verdict::Inconclusive) < MOST_UNCLEAR {
            Edge::Try(place, width)
        } else {
            Edge::Unclear(place)
        }
    };
    let last = verdicts.len() - 1;
    if let Some(end) = [0, last].into_iter().find(|&end| clear(end) == 0) {
        return ask(end, last);
    }
    if let Some(end) =
        [0, last].into_iter().find(|&end| ![0, clear(end)].contains(&count(end, Verdict::Fail)))
    {
        return Edge::Unclear(end);
    }
    let [below, above] =
        [0, last].map(|end| if count(end, Verdict::Fail) > 0 { Verdict::Fail } else { Verdict::Pass });
    if below == above {
        return [0, last]
            .into_iter()
            .find(|&end| clear(end) < repeat)
            .map_or(Edge::None(below), |end| ask(end, 1));
    }
    // Between these two, runs have gone both ways.
    let first_above = (0..=last).find(|&place| count(place, above) > 0).unwrap_or(last);
    let last_below = (0..=last).rfind(|&place| count(place, below) > 0).unwrap_or(0);
    let low = (0..first_above).rfind(|&place| clear(place) > 0).unwrap_or(0);
    let high = (last_below + 1..=last).find(|&place| clear(place) > 0).unwrap_or(last);
    match [(low, first_above), (last_below, high)].into_iter().find(|(from, to)| to - from > 1) {
        Some((from, to)) => ask(from.midpoint(to), to - from),
        None => match [low, high].into_iter().min_by_key(|&bound| clear(bound)) {
            Some(bound) if clear(bound) < repeat => ask(bound, 1),
            _ => Edge::Between { low, high, fails_above: above == Verdict::Fail },
        },
    }
}

impl Search {
    fn axis(&self) -> Axis {
        self.range.grid(self.steps.into())
    }

    /// The one that would try every value.
    pub(super) fn sweep(&self) -> Sweep {
        Sweep { axes: vec![self.axis()], repeat: 1 }
    }

    fn edge(&self, points: &[Point<'_>]) -> Edge {
        let verdicts = |point: &Point<'_>| point.runs.iter().map(|run| run.summary.verdict).collect();
        edge(&points.iter().map(verdicts).collect::<Vec<_>>(), self.repeat.into())
    }

    pub fn run(&self, study: &mut Study<'_>) -> Result<Answer> {
        let work = self.search(study);
        study.conclude(self.answer(&study.records.manifest, &study.done), work)
    }

    /// Ends, since no place gets more than `repeat` clear runs and `MOST_UNCLEAR` others.
    fn search(&self, study: &mut Study<'_>) -> Result<()> {
        loop {
            let points = self.sweep().points(&study.done);
            let Edge::Try(place, width) = self.edge(&points) else { return Ok(()) };
            let settings = points[place].settings.clone();
            let round = points[place].runs.len() + 1;
            let repeats_made: usize = points.iter().map(|point| point.runs.len().saturating_sub(1)).sum();
            let repeats_left = (2 * usize::from(self.repeat - 1)).saturating_sub(repeats_made);
            let left = 2usize.saturating_sub(study.done.len())
                + width.next_power_of_two().ilog2() as usize
                + repeats_left;
            let name = format!("{}{round}", prefix(place, &settings));
            let prepared = study.base.with(&settings, study.seed(&name))?;
            study.run(&name, &settings[0].to_string(), prepared, left.max(1))?;
        }
    }

    pub(super) fn answer(&self, manifest: &Manifest, done: &[Done]) -> Answer {
        let axis = self.axis();
        let points = self.sweep().points(done);
        let edge = self.edge(&points);
        let name = &axis.name;
        let numbers = axis.numbers().unwrap_or_default();
        let value = |place: usize| &axis.values[place];
        let (result, headline) = match edge {
            Edge::Between { low, high, fails_above } => (
                "found",
                format!(
                    "The checks {} between {name}={} and {name}={}.",
                    if fails_above { "start to fail" } else { "stop failing" },
                    value(low),
                    value(high)
                ),
            ),
            Edge::None(verdict) => (
                if verdict == Verdict::Pass { "both_pass" } else { "both_fail" },
                format!(
                    "Both ends {verdict}: {name}={} and {name}={}. Try a wider range.",
                    value(0),
                    value(points.len() - 1)
                ),
            ),
            Edge::Unclear(place) if points[place].count(Verdict::Inconclusive) >= MOST_UNCLEAR => (
                "unclear",
                format!(
                    "The runs at {name}={} are inconclusive; their reports say what to change.",
                    value(place)
                ),
            ),
            Edge::Unclear(place) => (
                "unclear",
                format!(
                    "The runs at {name}={} go both ways, so the edge may lie beyond that end.",
                    value(place)
                ),
            ),
            Edge::Try(..) => ("unfinished", "The search has not ended.".to_owned()),
        };
        let mut details = json!({"var": name, "result": result, "low": null, "high": null, "fails": null});
        let mut notes = Vec::new();
        if let Edge::Between { low, high, fails_above } = edge {
            (details["low"], details["high"]) = (numbers[low].into(), numbers[high].into());
            details["fails"] = if fails_above { "above" } else { "below" }.into();
            let runs = words::count(self.repeat.into(), "run");
            notes.push(format!("Each bound held in {runs}, and no run beyond either went the other way."));
            notes.extend((high - low > 1).then(|| "Between the bounds, runs went both ways.".to_owned()));
        }
        let tried: Vec<Point<'_>> = points.into_iter().filter(|point| !point.runs.is_empty()).collect();
        (details["runs"], details["points"]) = (done.len().into(), points::json(&tried));
        notes.extend(points::table_note(&tried));
        let axes = [axis.clone()];
        let page = Page {
            sections: Vec::new(),
            title: format!("The edge of {}", manifest.scenario),
            headline,
            notes,
            table: points::table(&axes, &tried),
            plots: points::plots(&axes, &tried),
            runs: tried.iter().flat_map(|point| &point.runs).map(|run| run.link()).collect(),
        };
        let verdict = if result == "found" { Verdict::Pass } else { Verdict::Inconclusive };
        Answer::new(manifest, verdict, !matches!(edge, Edge::Try(..)), details, page)
    }
}
