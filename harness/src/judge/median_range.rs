//! The middle and the extent of a few runs' figures.

use serde::Serialize;

/// Whatever their distribution, the true median of n runs lies between the ends with a chance of 1 − 2^(1−n).
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct MedianRange {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl MedianRange {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let low = *values.first()?;
        let high = *values.last()?;
        let count = values.len();
        Some(Self { median: values[(count - 1) / 2].midpoint(values[count / 2]), low, high })
    }
}
