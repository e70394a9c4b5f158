//! Sums up the runs made at each setting of some vars, as numbers, a table and plots.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{Axis, records::Done};
use crate::{
    judge::{Number, Summary, Verdict, median_range::MedianRange, words},
    report::{
        plot::{Dot, Line, Plot},
        tables::Table,
    },
    scenario::{Metric, Setting, Statistic, Unit},
};

const KEY_METRICS: [Metric; 5] = [
    Metric::Errors,
    Metric::Stalled,
    Metric::Latency(Statistic::P50),
    Metric::Latency(Statistic::P99),
    Metric::WriteGap,
];
const MAX_TICKS: usize = 7;

pub struct Point<'a> {
    pub settings: Vec<Setting>,
    pub runs: Vec<&'a Done>,
}

/// Something that a run's summary has a number for.
#[derive(Clone, PartialEq)]
struct Measure {
    metric: Metric,
    phase: Option<String>,
    /// The check whose value it is, which may have labels.
    check: Option<String>,
}

impl Measure {
    /// Without a phase, over the whole run.
    fn of(metric: Metric, phase: Option<&String>) -> Self {
        Self { metric, phase: phase.cloned(), check: None }
    }

    fn read(&self, summary: &Summary) -> Option<f64> {
        let name = self.metric.to_string();
        let Number(value) = match (&self.check, &self.phase) {
            (Some(text), phase) => {
                summary.checks.iter().find(|check| check.check == *text && check.phase == *phase)?.value?
            }
            (None, Some(phase)) => {
                *summary.phases.iter().find(|one| one.name == *phase)?.metrics.get(&name)?
            }
            (None, None) => *summary.metrics.get(&name)?,
        };
        Some(value)
    }

    fn title(&self) -> String {
        let what = self.check.clone().unwrap_or(self.metric.to_string());
        self.phase.as_ref().map_or(what.clone(), |phase| format!("{phase}: {what}"))
    }
}

impl Point<'_> {
    /// What an unsound run measured is no figure for its point.
    pub fn clear_runs(&self) -> impl Iterator<Item = &&Done> {
        self.runs.iter().filter(|run| run.summary.verdict != Verdict::Inconclusive)
    }

    fn spread(&self, measure: &Measure) -> Option<MedianRange> {
        MedianRange::of(self.clear_runs().filter_map(|run| measure.read(&run.summary)))
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.runs.iter().filter(|run| run.summary.verdict == verdict).count()
    }

    fn json(&self) -> Value {
        let metrics = |phase: Option<&String>| -> IndexMap<String, MedianRange> {
            let measure = |metric: Metric| Measure::of(metric, phase);
            Metric::all()
                .filter_map(|metric| Some((metric.to_string(), self.spread(&measure(metric))?)))
                .collect()
        };
        let phases = phases(std::slice::from_ref(self));
        json!({
            "vars": self.settings.iter().map(|one| (&one.name, &one.value)).collect::<IndexMap<_, _>>(),
            "pass": self.count(Verdict::Pass),
            "fail": self.count(Verdict::Fail),
            "inconclusive": self.count(Verdict::Inconclusive),
            "runs": self.runs.iter().map(|run| &run.path).collect::<Vec<_>>(),
            "metrics": metrics(None),
            "phases": phases.iter().map(|name| json!({"name": name, "metrics": metrics(Some(name))})).collect::<Vec<_>>(),
        })
    }
}

pub fn json(points: &[Point<'_>]) -> Value {
    points.iter().map(Point::json).collect()
}

fn summaries<'a>(points: &'a [Point<'_>]) -> impl Iterator<Item = &'a Summary> {
    points.iter().flat_map(|point| &point.runs).map(|run| &run.summary)
}

fn phases(points: &[Point<'_>]) -> IndexSet<String> {
    summaries(points).flat_map(|summary| &summary.phases).map(|phase| phase.name.clone()).collect()
}

/// The scenario's own checks and the standing ones that failed; with `only_failed`, only those that failed.
fn checks(points: &[Point<'_>], only_failed: bool) -> Vec<Measure> {
    let mut measures = Vec::new();
    for check in summaries(points).flat_map(|summary| &summary.checks) {
        let wanted = check.verdict == Verdict::Fail || !(only_failed || check.standing);
        let measure = check.metric().filter(|_| wanted).map(|metric| Measure {
            metric,
            phase: check.phase.clone(),
            check: Some(check.check.clone()),
        });
        measures.extend(measure.filter(|measure| !measures.contains(measure)));
    }
    measures
}

fn cell(spread: MedianRange, unit: Unit) -> String {
    let [low, median, high] = [spread.low, spread.median, spread.high].map(|value| words::value(value, unit));
    if low == high { median } else { format!("{median} ({low} to {high})") }
}

/// The first phase with faults, where there are other phases whose calm would dilute its figures.
fn main_phase(points: &[Point<'_>]) -> Option<String> {
    let mut faults = summaries(points).flat_map(|summary| &summary.faults);
    faults.find_map(|fault| fault.phase.clone()).filter(|_| phases(points).len() > 1)
}

pub fn table_note(points: &[Point<'_>]) -> Option<String> {
    main_phase(points)
        .map(|phase| format!("The table's metrics are those of `{phase}`, the first phase with faults."))
}

/// A row for each point, with the checks that failed anywhere and then a few metrics.
pub fn table(axes: &[Axis], points: &[Point<'_>]) -> Table {
    let mut measures = checks(points, true);
    let phase = main_phase(points);
    measures.extend(KEY_METRICS.map(|metric| Measure::of(metric, phase.as_ref())));
    measures.retain(|measure| points.iter().any(|point| point.spread(measure).is_some()));
    measures.truncate(KEY_METRICS.len());
    let row = |point: &Point<'_>| {
        let verdicts = [Verdict::Pass, Verdict::Fail, Verdict::Inconclusive]
            .into_iter()
            .filter(|&verdict| point.count(verdict) > 0)
            .map(|verdict| format!("{} {verdict}", point.count(verdict)));
        let cells = measures.iter().map(|measure| {
            point.spread(measure).map_or("–".to_owned(), |one| cell(one, measure.metric.unit()))
        });
        let values = point.settings.iter().map(|setting| setting.value.clone());
        values.chain([verdicts.collect::<Vec<_>>().join(", ")]).chain(cells).collect()
    };
    let names = axes.iter().map(|axis| axis.name.clone()).chain(["runs".to_owned()]);
    let head = |measure: &Measure| {
        if measure.check.is_some() { measure.title() } else { measure.metric.to_string() }
    };
    let heads: Vec<String> = names.chain(measures.iter().map(head)).collect();
    let heads: Vec<&str> = heads.iter().map(String::as_str).collect();
    Table::new(&heads, axes.len() + 1, points.iter().filter(|point| !point.runs.is_empty()).map(row))
}

/// Under headings: each check, the key metrics of each phase, and each metric that is not always zero.
pub fn plots(axes: &[Axis], points: &[Point<'_>]) -> Vec<(String, Vec<Plot>)> {
    let mut groups = vec![("Checks".to_owned(), checks(points, false))];
    for phase in Some(phases(points)).filter(|phases| phases.len() > 1).into_iter().flatten() {
        groups.push((
            format!("Phase {phase}"),
            KEY_METRICS.map(|metric| Measure::of(metric, Some(&phase))).into(),
        ));
    }
    groups
        .push(("The whole run".to_owned(), Metric::all().map(|metric| Measure::of(metric, None)).collect()));
    let shows = |measure: &&Measure| {
        points
            .iter()
            .filter_map(|point| point.spread(measure))
            .any(|one| one.high > 0.0 || measure.check.is_some())
    };
    let draw = |(heading, measures): (String, Vec<Measure>)| {
        (
            heading,
            measures.iter().filter(shows).map(|measure| plot(&axes[0], points, measure)).collect::<Vec<_>>(),
        )
    };
    groups.into_iter().map(draw).filter(|(_, plots)| !plots.is_empty()).collect()
}

/// Against the first var, with a line for each setting of the others.
fn plot(axis: &Axis, points: &[Point<'_>], measure: &Measure) -> Plot {
    let places = axis.numbers().unwrap_or_else(|| (0..axis.values.len()).map(|place| place as f64).collect());
    let origin = places.iter().copied().fold(f64::MAX, f64::min);
    let place = |value: &String| {
        axis.values.iter().position(|one| one == value).map_or(0.0, |at| places[at] - origin)
    };
    let (unit, mut lines) = (measure.metric.unit(), IndexMap::<String, Vec<Dot>>::new());
    for point in points {
        let Some(spread) = point.spread(measure) else { continue };
        let names: Vec<String> = point.settings.iter().map(ToString::to_string).collect();
        lines.entry(names[1..].join(" ")).or_default().push(Dot {
            x: place(&point.settings[0].value),
            y: spread.median,
            bar: Some((spread.low, spread.high)),
            note: format!("{}: {}", names.join(" "), cell(spread, unit)),
            link: point.runs[0].link().href,
        });
    }
    let lines = lines.into_iter().enumerate().map(|(colour, (name, mut dots))| {
        dots.sort_by(|a, b| a.x.total_cmp(&b.x));
        Line { name, colour, dots }
    });
    let mut ticks: Vec<(f64, String)> =
        axis.values.iter().map(|value| (place(value), value.clone())).collect();
    ticks.sort_by(|a, b| a.0.total_cmp(&b.0));
    let room = ticks.last().map_or(0.0, |last| last.0) / MAX_TICKS as f64;
    ticks.dedup_by(|next, kept| next.0 - kept.0 < room);
    Plot::new(&format!("{} by {}", measure.title(), axis.name), unit, lines.collect(), ticks, &[])
}
