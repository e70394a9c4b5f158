//! An interval for a mean that stays valid however often it is looked at, and whenever the looking stops.
//!
//! It is the confidence sequence of a t-test whose effect size has a normal prior: Lai (1976), and Wang and Ramdas,
//! "Anytime-valid t-tests and confidence sequences for Gaussian means with unknown variance" (2023).

/// Of that prior. This one is wide, so that a large change shows in few pairs.
const PRECISION: f64 = 0.1;

/// Infinite while there are too few values.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub mean: f64,
    pub radius: f64,
}

impl Interval {
    /// `alpha` is the chance that it ever leaves out the true mean, as values are added. They are taken to deviate by
    /// at least `least_deviation`, however well a few happen to agree.
    pub fn of(values: &[f64], alpha: f64, least_deviation: f64) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
        let weight = count + PRECISION;
        let bar = (alpha * alpha * PRECISION / weight).powf(1.0 / count);
        let squared = weight * (1.0 - bar) / (weight * bar - PRECISION).max(0.0);
        Self { mean, radius: variance.sqrt().max(least_deviation) * squared.sqrt() }
    }

    pub fn low(self) -> f64 {
        self.mean - self.radius
    }

    pub fn high(self) -> f64 {
        self.mean + self.radius
    }
}
