//! The tables that the terminal, Markdown and HTML reports share, as plain cells.

use std::cmp::Reverse;

use crate::{
    judge::{Accuracy, CheckResult, Figure, Run, Scope, Stats, Summary, Verdict, words},
    scenario::{Labels, Metric, Statistic},
};

/// Marks a percentile with fewer than five samples beyond it.
pub const THIN: &str = "*";
pub const THIN_NOTE: &str = "* too few samples for this percentile to be steady";

/// Displays as HTML.
#[derive(Default, askama::Template)]
#[template(path = "report/table.html")]
pub struct Table {
    pub heads: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// How many of the first columns are text. The others are numbers.
    pub text_columns: usize,
    /// The column that a page colours, and the verdict that gives each row's colour.
    coloured: (usize, Vec<Option<Verdict>>),
}

impl Table {
    pub fn new(heads: &[&str], text_columns: usize, rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        Self {
            heads: heads.iter().map(|&head| head.to_owned()).collect(),
            rows: rows.into_iter().collect(),
            text_columns,
            coloured: Default::default(),
        }
    }

    pub fn coloured(self, column: usize, verdicts: impl IntoIterator<Item = Option<Verdict>>) -> Self {
        Self { coloured: (column, verdicts.into_iter().collect()), ..self }
    }

    fn class(&self, row: &usize, column: &usize) -> String {
        if *column >= self.text_columns {
            return "number".to_owned();
        }
        let (coloured, verdicts) = &self.coloured;
        let verdict = verdicts.get(*row).copied().flatten().filter(|_| column == coloured);
        verdict.map(|verdict| verdict.to_string()).unwrap_or_default()
    }

    pub fn has_thin_figures(&self) -> bool {
        self.rows.iter().flat_map(|row| &row[self.text_columns..]).any(|cell| cell.ends_with(THIN))
    }
}

pub const STATS_HEADS: [&str; 6] = ["requests", "errors", "stalled", "p50", "p99", "max"];

fn time_cell(figure: Option<Figure>, suffix: &str) -> String {
    figure.map_or("–".to_owned(), |figure| {
        format!("{}{}{suffix}", if figure.unbounded { ">" } else { "" }, words::seconds(figure.value))
    })
}

pub fn stats_cells(stats: &Stats) -> Vec<String> {
    let latency = |statistic: Statistic| {
        let thin = if stats.supports(statistic) { "" } else { THIN };
        time_cell(stats.figure(statistic), thin)
    };
    let counts = [stats.count, stats.errors, stats.stalled].map(|count| count.to_string());
    counts.into_iter().chain([Statistic::P50, Statistic::P99, Statistic::Max].map(latency)).collect()
}

/// Where all that was timed is in the table `apart`, it has no columns for requests.
pub fn phases(run: &Run, summary: &Summary) -> Table {
    let has_requests = run.stats(Scope::Run, &Labels::default()).count > 0 || run.judged_apart().is_empty();
    let rows = run.phases().zip(&summary.phases).map(|(index, phase)| {
        let time =
            |metric: Metric| time_cell(run.measure(metric, &Labels::default(), Scope::Phase(index)), "");
        let mut cells = vec![phase.name.clone(), phase.trials.to_string()];
        if has_requests {
            cells.extend(stats_cells(&run.stats(Scope::Phase(index), &Labels::default())));
            cells.push(time(Metric::WriteGap));
        }
        cells.push(time(Metric::Recovery));
        cells
    });
    let of_requests = STATS_HEADS.into_iter().chain(["write gap"]).filter(|_| has_requests);
    Table::new(
        &Vec::from_iter(["phase", "trials"].into_iter().chain(of_requests).chain(["recovery"])),
        1,
        rows,
    )
}

/// Phase by phase, what counts only under its own label.
pub fn apart(run: &Run) -> Table {
    let all = run.judged_apart();
    let rows = all.iter().flat_map(|labels| {
        let label = if labels.program.is_some() { "program" } else { "load" };
        let name = format!("{label}={}", labels.owner().unwrap_or_default());
        let row = move |phase: usize| {
            [
                vec![name.clone(), run.phase_name(phase).to_owned()],
                stats_cells(&run.stats(Scope::Phase(phase), labels)),
            ]
            .concat()
        };
        run.phases().map(row)
    });
    Table::new(&[&["of", "phase"], &STATS_HEADS[..]].concat(), 2, rows)
}

/// What each step cost the clients. Of very many, those that cost most.
pub fn steps(run: &Run) -> Table {
    const MOST: usize = 40;
    const WIDEST: usize = 64;
    let mut costs = run.step_costs();
    costs.sort_by_key(|(step, stats)| (step.is_confirmed(), Reverse(stats.errors + stats.stalled)));
    let left_out = costs.split_off(costs.len().min(MOST)).len();
    costs.sort_by_key(|(step, _)| step.start);
    let rows = costs.iter().map(|(step, stats)| {
        let took = step.end.or(step.proven).map(|end| Figure::time(end - step.start));
        let doubt = if step.is_confirmed() { "" } else { " (not confirmed)" };
        vec![
            format!("{}{doubt}", console::truncate_str(&step.text, WIDEST, "…")),
            format!("{:.1} s", step.start.seconds()),
            time_cell(took, ""),
            stats.count.to_string(),
            stats.errors.to_string(),
            stats.stalled.to_string(),
            time_cell(stats.figure(Statistic::Max), ""),
        ]
    });
    let more = (left_out > 0)
        .then(|| [vec![format!("{left_out} more are in summary.json")], vec![String::new(); 6]].concat());
    Table::new(&["step", "at", "took", "requests", "errors", "stalled", "max"], 1, rows.chain(more))
}

/// The checks worth a row each, and a line for the rest: standing checks that passed, and checks that a run
/// which was cut short never reached.
pub fn checks(summary: &Summary) -> (Vec<&CheckResult>, String) {
    let was_cut_short = summary.cut_short.is_some();
    let is_quiet_pass = |check: &&CheckResult| check.standing && check.verdict == Verdict::Pass;
    let is_unreached = |check: &&CheckResult| was_cut_short && check.value.is_none();
    let count = |test: &dyn Fn(&&CheckResult) -> bool| {
        Some(summary.checks.iter().filter(test).count()).filter(|count| *count > 0)
    };
    let rest = [
        count(&is_quiet_pass).map(|count| format!("{} passed", words::count(count, "standing check"))),
        count(&is_unreached).map(|count| format!("{} had no data", words::count(count, "check"))),
    ];
    let listed =
        summary.checks.iter().filter(|check| !is_quiet_pass(check) && !is_unreached(check)).collect();
    (listed, rest.into_iter().flatten().collect::<Vec<_>>().join("; "))
}

pub fn check_cells(check: &CheckResult) -> Vec<String> {
    let place = check.phase.as_deref().unwrap_or(if check.standing { "(standing)" } else { "(whole run)" });
    let remarks =
        check.reason.clone().into_iter().chain(check.shown_causes().map(|causes| causes.replace('`', "")));
    let reason: String = remarks.map(|remark| format!(" ({remark})")).collect();
    vec![check.verdict.to_string(), place.to_owned(), check.check.clone(), check.shown_value() + &reason]
}

pub const CHECK_HEADS: [&str; 4] = ["verdict", "phase", "check", "value"];

/// The instrument's own error, in a sentence.
pub fn accuracy(accuracy: &Accuracy) -> String {
    let parts = [
        accuracy
            .send_lateness_p99_s
            .map(|late| format!("99% of sends within {} of due", words::seconds(late.seconds()))),
        accuracy
            .delay_error_s
            .map(|error| format!("delays within {} of asked", words::seconds(error.seconds()))),
        Some(format!("host starved for {} s", accuracy.starved_s)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// When and how long it ran, and how well.
pub fn overview(summary: &Summary) -> String {
    let Summary { started, duration_s, seed, .. } = summary;
    let text = format!(
        "Started {started}, {:.0} s, seed {seed}; {}; {}.",
        duration_s.seconds(),
        confirmed(summary),
        accuracy(&summary.accuracy)
    );
    super::one_line(&text)
}

pub fn confirmed(summary: &Summary) -> String {
    let confirmed = summary.faults.iter().filter(|fault| fault.confirmed).count();
    if summary.faults.is_empty() {
        "no faults".to_owned()
    } else {
        format!("{confirmed} of {} confirmed", words::count(summary.faults.len(), "fault"))
    }
}
