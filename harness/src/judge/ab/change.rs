//! How one figure of B stands to that of A, pair by pair.

use serde::Serialize;

use super::{Finding, Measure, interval::Interval};
use crate::{
    judge::{Figure, Group},
    scenario::{Statistic, Unit},
};

/// Added to both rates, so that they have a ratio where there is no error: one percentage point.
const LEAST_RATE: f64 = 0.01;
/// A rate may rise by half and count as the same, which from none is half a percentage point.
const RATE_TOLERANCE: f64 = 0.5;
/// Added to both counts of writes, of which there may be none, or one more by chance.
const LEAST_WRITES: f64 = 10.0;
/// Of a median's logarithm, between two clusters that are built alike.
const LEAST_DEVIATION: f64 = 0.01;
/// A figure that ended in a timeout counts as at least so many times one that did not.
const UNBOUNDED: f64 = 2.0;

/// Ratios are of B to A.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub phase: String,
    pub metric: String,
    #[serde(skip)]
    pub group: Group,
    #[serde(skip)]
    pub measure: Measure,
    pub a: f64,
    pub b: f64,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// The interval must lie between this ratio and its inverse for `same`.
    pub tolerance: f64,
    pub finding: Finding,
    pub pairs: Vec<Step>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub ratio: f64,
    pub low: f64,
    pub high: f64,
}

/// One pair, and what was known after it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Step {
    /// From 1.
    pub pair: usize,
    pub a: f64,
    pub b: f64,
    pub ratio: f64,
    pub so_far: Estimate,
}

impl Measure {
    /// How many times the threshold it may change by, and count as the same. The further out in the tail, the more two
    /// runs of one thing differ.
    fn latitude(self) -> f64 {
        match self {
            Self::Latency(Statistic::P50) | Self::Errors | Self::Refusals => 1.0,
            Self::Latency(Statistic::P90) | Self::WatchLag | Self::Requests | Self::Writes => 3.0,
            Self::Latency(_) => 10.0,
        }
    }

    fn tolerance(self, threshold: f64) -> f64 {
        1.0 + (threshold * self.latitude()).max(if self.unit() == Unit::Fraction {
            RATE_TOLERANCE
        } else {
            0.0
        })
    }

    fn least_deviation(self) -> f64 {
        LEAST_DEVIATION * if self.is_time() { self.latitude() } else { 1.0 }
    }

    fn offset(self) -> f64 {
        match self {
            Self::Errors | Self::Refusals => LEAST_RATE,
            Self::Writes => LEAST_WRITES,
            _ => 0.0,
        }
    }

    pub(super) fn ratio(self, [a, b]: [Figure; 2]) -> f64 {
        let ratio = (b.value + self.offset()).max(1e-6) / (a.value + self.offset()).max(1e-6);
        match (a.unbounded, b.unbounded) {
            (false, true) => ratio.max(UNBOUNDED),
            (true, false) => ratio.min(1.0 / UNBOUNDED),
            _ => ratio,
        }
    }
}

impl From<Interval> for Estimate {
    fn from(logarithm: Interval) -> Self {
        Self { ratio: logarithm.mean.exp(), low: logarithm.low().exp(), high: logarithm.high().exp() }
    }
}

impl Change {
    /// None without a pair. `threshold` is a share.
    pub(super) fn of(
        (group, measure): &(Group, Measure),
        figures: &[(usize, [Figure; 2])],
        threshold: f64,
        alpha: f64,
    ) -> Option<Self> {
        let mut logarithms = Vec::new();
        let mut pairs = Vec::new();
        for &(pair, [a, b]) in figures {
            let ratio = measure.ratio([a, b]);
            logarithms.push(ratio.ln());
            let so_far = Interval::of(&logarithms, alpha, measure.least_deviation()).into();
            pairs.push(Step { pair, a: a.value, b: b.value, ratio, so_far });
        }
        let estimate = pairs.last()?.so_far;
        let Estimate { ratio, low, high } = estimate;
        let tolerance = measure.tolerance(threshold);
        let finding = if low > 1.0 && ratio >= 1.0 + threshold {
            Finding::Worse
        } else if high < 1.0 && 1.0 / ratio >= 1.0 + threshold {
            Finding::Better
        } else if high < tolerance && 1.0 / low < tolerance {
            Finding::Same
        } else {
            Finding::Unclear
        };
        // Geometric, as the ratio is, but for what may be 0.
        let mean = |of: fn(&Step) -> f64| {
            let count = pairs.len() as f64;
            if measure.offset() > 0.0 {
                pairs.iter().map(of).sum::<f64>() / count
            } else {
                (pairs.iter().map(|step| of(step).ln()).sum::<f64>() / count).exp()
            }
        };
        Some(Self {
            phase: group.phase.clone(),
            metric: group.name_of(measure.name()),
            group: group.clone(),
            measure: *measure,
            a: mean(|step| step.a),
            b: mean(|step| step.b),
            estimate,
            tolerance,
            finding,
            pairs,
        })
    }

    /// Whether a rise that would matter is still possible or, in a count, a fall.
    pub fn may_be_worse(&self) -> bool {
        let Estimate { low, high, .. } = self.estimate;
        let may_have_fallen = self.measure.is_count() && low * self.tolerance <= 1.0;
        self.finding == Finding::Unclear && (high >= self.tolerance || may_have_fallen)
    }
}
