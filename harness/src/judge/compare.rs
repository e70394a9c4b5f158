//! Whether B is worse than A. `docs/comparing.md` has the method and the measurements behind its constants.
//!
//! The unit of evidence is the run, not the request. A run's own uncertainty comes from resampling whole
//! seconds, and a noise floor is added for what differs between runs and shows in none of them.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::{
    Group, Run, Scope, Summary, Verdict, accidents::Accident, median_range::MedianRange, resample::Blocks,
    words,
};
use crate::scenario::{Metric, Scenario, Statistic, Unit};

/// The chance of any false alarm in one comparison.
const ALPHA: f64 = 0.01;
/// Each metric with its noise floor: the standard deviation of its logarithm between unchanged runs.
/// The quickest request met no queue, so the minimum shows an added delay even where a busy host blurs the rest.
const METRICS: [(Metric, f64); 5] = [
    (Metric::Latency(Statistic::Min), 0.15),
    (Metric::Latency(Statistic::P50), 0.4),
    (Metric::Latency(Statistic::P90), 0.45),
    (Metric::Latency(Statistic::P99), 0.45),
    (Metric::ErrorRate, 0.35),
];
/// The floors count for as much as this many further runs would, so they give way as a side grows.
const FLOOR_WEIGHT: f64 = 4.0;
/// One percentage point.
const LEAST_ERROR_RATE: f64 = 0.01;

/// How large a change in latency must be to matter: both of these.
#[derive(Clone, Copy, Debug)]
pub struct Threshold {
    pub share: f64,
    pub seconds: f64,
}

/// What a comparison needs of one run.
pub struct Digest {
    /// By which a warning names it.
    name: String,
    pub summary: Summary,
    scenario: Scenario,
    pub groups: IndexMap<Group, GroupDigest>,
}

pub struct GroupDigest {
    pub curve: Vec<(f64, f64)>,
    /// In the order of `METRICS`.
    estimates: Vec<Estimate>,
    /// Why its figures may not be the cluster's.
    flaw: Option<String>,
}

/// One side's runs that have a group, each with its name.
type Found<'a> = Vec<(&'a str, &'a GroupDigest)>;

/// For a latency, `value` is its logarithm.
#[derive(Clone, Copy)]
struct Estimate {
    value: f64,
    variance: f64,
    is_supported: bool,
}

pub type Side<'a> = Vec<&'a Digest>;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub scenario: String,
    pub verdict: Verdict,
    pub runs: [usize; 2],
    pub differences: Vec<Difference>,
    /// Includes everything that was left out.
    pub warnings: Vec<String>,
}

/// For a latency, `change` and its interval are shares of A; for a rate, differences from it.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub phase: String,
    pub metric: String,
    #[serde(skip)]
    pub group: Group,
    #[serde(skip)]
    pub unit: Unit,
    pub a: f64,
    pub b: f64,
    pub change: f64,
    pub low: f64,
    pub high: f64,
    pub finding: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Better,
    Same,
    TooFew,
    CannotSay,
    Worse,
}

impl GroupDigest {
    fn of(run: &Run, group: &Group, scope: Scope) -> Self {
        let stats = run.stats(scope, &group.labels);
        let window = run.timeline.window(scope).unwrap_or_default();
        let samples = run.samples.select(window.clone(), |series| series.is_request_of(&group.labels));
        let blocks = Blocks::of(|| samples.clone().filter(|sample| !sample.settling));
        let estimate = |(metric, _): (Metric, f64)| match metric {
            Metric::Latency(statistic) => Estimate {
                value: stats.figure(statistic).map_or(0.0, |figure| figure.value.max(1e-6).ln()),
                variance: blocks.log_percentile_variance(statistic.per_mille().unwrap_or(500)),
                is_supported: stats.supports(statistic) && blocks.are_enough(),
            },
            _ => Estimate {
                value: stats.error_rate,
                // No error among n requests does not rule out a rate of about 1/n.
                variance: blocks.error_rate_variance() + (stats.count as f64).powi(-2),
                is_supported: blocks.are_enough(),
            },
        };
        let starved = run.host.is_starved(window).then(|| Accident::Starved.to_string());
        Self {
            curve: stats.curve.clone(),
            estimates: METRICS.map(estimate).into(),
            flaw: group.doubt(run, scope).or(starved),
        }
    }
}

impl Digest {
    pub fn of(name: String, run: &Run) -> Self {
        let digest = |(group, scope): (Group, Scope)| (group.clone(), GroupDigest::of(run, &group, scope));
        let groups = Group::all(run).into_iter().map(digest).collect();
        Self { name, summary: run.summary(), scenario: run.start.scenario.clone(), groups }
    }

    /// Everything about how it was run that could explain a difference.
    fn conditions(&self) -> BTreeMap<String, String> {
        let scenario = serde_json::to_value(&self.scenario).unwrap_or_default();
        let parts = ["cluster", "programs", "setup", "environment", "load", "phases"]
            .map(|key| (format!("the scenario's `{key}`"), scenario[key].to_string()));
        self.summary.conditions().into_iter().chain(parts).collect()
    }
}

/// Neither side may be empty.
pub fn compare(sides: &[Side<'_>; 2], threshold: Threshold) -> Comparison {
    let mut left_out = IndexSet::new();
    let names: IndexSet<&Group> = sides.iter().flatten().flat_map(|run| run.groups.keys()).collect();
    let mut groups = Vec::new();
    for group in names {
        if sides.iter().all(|side| side.iter().any(|run| run.groups.contains_key(group))) {
            groups.push((group, sides.each_ref().map(|side| usable(side, group, &mut left_out))));
        } else {
            left_out.insert(format!("Only one side has {group}."));
        }
    }

    // Bonferroni: the more that is compared, the surer each comparison must be.
    let z = Normal::standard().inverse_cdf(1.0 - ALPHA / (2 * METRICS.len() * groups.len().max(1)) as f64);
    let mut differences = Vec::new();
    for (group, found) in &groups {
        let flaw = found.iter().flatten().find_map(|(_, digest)| digest.flaw.as_ref());
        if let Some(flaw) = flaw {
            left_out.insert(format!("On one side {flaw}, so the {group} can show no regression."));
        }
        let mut odd = IndexMap::new();
        let rows = (0..METRICS.len()).map(|index| {
            let estimates = found.each_ref().map(|side| without_odd_runs(side, index, &mut odd));
            let row = difference(group, index, &estimates, z, threshold);
            Difference { finding: if flaw.is_some() { Finding::CannotSay } else { row.finding }, ..row }
        });
        let rows: Vec<Difference> = rows.collect();
        for (name, figures) in odd {
            left_out
                .insert(format!("The {group} of {name} were left out as odd, for {}.", figures.join(", ")));
        }
        if found.iter().flatten().any(|(_, digest)| !digest.estimates.iter().any(|one| one.is_supported)) {
            left_out.insert(format!("There are too few {group} to compare: they must span three seconds."));
        }
        differences.extend(rows);
    }
    left_out.extend(newly_broken(sides));
    let any = |finding: Finding| differences.iter().any(|row| row.finding == finding);
    let verdict = if any(Finding::Worse) {
        Verdict::Fail
    } else if any(Finding::CannotSay) || !left_out.is_empty() || differences.is_empty() {
        Verdict::Inconclusive
    } else {
        Verdict::Pass
    };
    Comparison {
        scenario: sides[1][0].summary.title(),
        verdict,
        runs: sides.each_ref().map(Vec::len),
        differences,
        warnings: differing_conditions(sides).into_iter().chain(left_out).collect(),
    }
}

/// Crashes and lost writes are in none of the figures, and "no regression" must not cover them up.
fn newly_broken(sides: &[Side<'_>; 2]) -> Vec<String> {
    let [before, after] = sides.each_ref().map(|side| {
        let checks = side.iter().flat_map(|run| run.summary.checks.iter().map(|check| (&run.name, check)));
        let failed = checks.filter(|(_, check)| check.standing && check.verdict == Verdict::Fail);
        failed.map(|(name, check)| (&check.check, name)).collect::<IndexMap<_, _>>()
    });
    let new = after.into_iter().filter(|(check, _)| !before.contains_key(check));
    new.map(|(check, name)| format!("{name} fails `{check}`, which no run of A does.")).collect()
}

/// Unsound runs serve only where there is no other.
fn usable<'a>(side: &Side<'a>, group: &Group, left_out: &mut IndexSet<String>) -> Found<'a> {
    let has_sound = side.iter().any(|run| run.groups.get(group).is_some_and(|digest| digest.flaw.is_none()));
    let mut found = Vec::new();
    for run in side {
        match run.groups.get(group) {
            None => _ = left_out.insert(format!("{} has no {group}.", run.name)),
            Some(GroupDigest { flaw: Some(flaw), .. }) if has_sound => {
                left_out.insert(format!("The {group} of {} were left out: {flaw}.", run.name));
            }
            Some(digest) => found.push((run.name.as_str(), digest)),
        }
    }
    found
}

fn difference(
    group: &Group,
    index: usize,
    estimates: &[Vec<Estimate>; 2],
    z: f64,
    threshold: Threshold,
) -> Difference {
    let (metric, floor) = METRICS[index];
    let is_rate = metric == Metric::ErrorRate;
    let mean = |side: &[Estimate], of: &dyn Fn(&Estimate) -> f64| {
        side.iter().map(of).sum::<f64>() / side.len() as f64
    };
    let [a, b] = estimates.each_ref().map(|side| mean(side, &|estimate| estimate.value));

    // One run's variance is the larger of what is expected of it and what the runs of either side show.
    let between = |side: &[Estimate], centre: f64| {
        side.iter().map(|run| (run.value - centre).powi(2)).sum::<f64>() / (side.len() - 1).max(1) as f64
    };
    let observed = between(&estimates[0], a).max(between(&estimates[1], b));
    let floor = if is_rate { floor * a } else { floor };
    let further_runs = (estimates[0].len().max(estimates[1].len()) - 1) as f64;
    let expected = (FLOOR_WEIGHT * floor.powi(2) + further_runs * observed) / (FLOOR_WEIGHT + further_runs);
    let variance = |side: &Vec<Estimate>| {
        observed.max(expected + mean(side, &|estimate| estimate.variance)) / side.len() as f64
    };
    let margin = z * estimates.iter().map(variance).sum::<f64>().sqrt();

    let natural = |value: f64| if is_rate { value } else { value.exp() };
    let as_change = |difference: f64| if is_rate { difference.clamp(-1.0, 1.0) } else { difference.exp_m1() };
    let matters = |from: f64, to: f64| {
        if is_rate {
            to - from >= LEAST_ERROR_RATE
        } else {
            to >= from * (1.0 + threshold.share) && to - from >= threshold.seconds
        }
    };
    let is_significant = (b - a).abs() > margin;
    let finding = if !estimates.iter().flatten().all(|estimate| estimate.is_supported) {
        // So few samples prove no rise, but one beyond all noise is not waved through.
        if is_significant && matters(natural(a), natural(b)) { Finding::CannotSay } else { Finding::TooFew }
    } else if matters(natural(a), natural(b)) {
        if is_significant { Finding::Worse } else { Finding::CannotSay }
    } else if matters(natural(b), natural(a)) && is_significant {
        Finding::Better
    } else {
        Finding::Same
    };
    let [change, low, high] = [0.0, -margin, margin].map(|offset| as_change(b - a + offset));
    Difference {
        phase: group.phase.clone(),
        metric: group.name_of(metric),
        group: group.clone(),
        unit: metric.unit(),
        a: natural(a),
        b: natural(b),
        change,
        low,
        high,
        finding,
    }
}

/// One odd night among many would otherwise widen every interval, and hide a regression of its own size.
/// Each goes into `odd`, with its figure.
fn without_odd_runs<'a>(
    side: &Found<'a>,
    index: usize,
    odd: &mut IndexMap<&'a str, Vec<String>>,
) -> Vec<Estimate> {
    let (metric, floor) = METRICS[index];
    let is_rate = metric == Metric::ErrorRate;
    let values = || side.iter().map(|(_, digest)| digest.estimates[index].value);
    let median = |values: Vec<f64>| MedianRange::of(values).map_or(0.0, |spread| spread.median);
    let centre = median(values().collect());
    // Scaled to a normal distribution's standard deviation.
    let spread = 1.4826 * median(values().map(|value| (value - centre).abs()).collect());
    let reach = 4.0 * spread.max(if is_rate { LEAST_ERROR_RATE } else { floor });
    let shown = |value: f64| words::value(if is_rate { value } else { value.exp() }, metric.unit());
    let mut kept = Vec::new();
    for (name, digest) in side {
        let estimate = digest.estimates[index];
        if side.len() < 5 || (estimate.value - centre).abs() <= reach {
            kept.push(estimate);
        } else {
            let figure = format!("`{metric}` {} (usually {})", shown(estimate.value), shown(centre));
            odd.entry(name).or_default().push(figure);
        }
    }
    kept
}

fn differing_conditions(sides: &[Side<'_>; 2]) -> Vec<String> {
    let conditions = sides.each_ref().map(|side| side.iter().map(|run| run.conditions()).collect::<Vec<_>>());
    let names: BTreeSet<&String> = conditions.iter().flatten().flat_map(BTreeMap::keys).collect();
    let warning = |name: &String| {
        let values = conditions.each_ref().map(|side| {
            side.iter().map(|run| run.get(name).map_or("none", String::as_str)).collect::<BTreeSet<_>>()
        });
        let is_same = values[0] == values[1] && values[0].len() == 1;
        let [a, b] = values.map(|values| Vec::from_iter(values).join(" or "));
        let detail = if a.len().max(b.len()) <= 60 { format!(": {a} in A, {b} in B") } else { String::new() };
        (!is_same).then(|| format!("The setups differ in {name}{detail}."))
    };
    names.into_iter().filter_map(warning).collect()
}
