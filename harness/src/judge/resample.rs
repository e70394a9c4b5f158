//! A block bootstrap. Requests close in time share their fate, so whole stretches of time are drawn, not requests.

use super::Sample;
use crate::history::Micros;

const MAX_BLOCKS: u64 = 100;
const FEWEST_BLOCKS: usize = 3;
const DRAWS: usize = 300;
/// Latencies are counted in bins of this width in their logarithm: 2%.
const BIN: f64 = 0.02;
/// Enough for the longest latency that a sample can hold.
const BINS: usize = 1120;

/// Stretches of a second or more, by when their requests were due.
pub struct Blocks(Vec<Block>);

#[derive(Clone)]
struct Block {
    /// For each bin, the latencies at or below it.
    up_to: Vec<u32>,
    errors: u32,
}

impl Blocks {
    pub fn of<'a, I: Iterator<Item = &'a Sample>>(samples: impl Fn() -> I) -> Self {
        let (first, last) = samples().fold((Micros(u64::MAX), Micros(0)), |(first, last), sample| {
            (first.min(sample.due()), last.max(sample.due()))
        });
        let length = ((last - first).0 / MAX_BLOCKS + 1).max(Micros::SECOND.0);
        let mut blocks =
            vec![Block { up_to: vec![0; BINS], errors: 0 }; ((last - first).0 / length) as usize + 1];
        for sample in samples() {
            let block = &mut blocks[((sample.due() - first).0 / length) as usize];
            block.up_to[((sample.latency().0.max(1) as f64).ln() / BIN) as usize] += 1;
            block.errors += u32::from(sample.outcome.is_failure());
        }
        for block in &mut blocks {
            (1..BINS).for_each(|bin| block.up_to[bin] += block.up_to[bin - 1]);
        }
        blocks.retain(|block| block.up_to[BINS - 1] > 0);
        Self(blocks)
    }

    pub fn are_enough(&self) -> bool {
        self.0.len() >= FEWEST_BLOCKS
    }

    pub fn log_percentile_variance(&self, per_mille: usize) -> f64 {
        let bins: Vec<usize> = (0..BINS).collect();
        self.variance(|drawn| {
            let rank = (up_to(drawn, BINS - 1) * per_mille).div_ceil(1000).max(1);
            bins.partition_point(|&bin| up_to(drawn, bin) < rank) as f64 * BIN
        })
    }

    pub fn error_rate_variance(&self) -> f64 {
        self.variance(|drawn| {
            drawn.iter().map(|block| f64::from(block.errors)).sum::<f64>()
                / up_to(drawn, BINS - 1).max(1) as f64
        })
    }

    /// Seeded, so that the same runs always compare the same.
    fn variance(&self, statistic: impl Fn(&[&Block]) -> f64) -> f64 {
        let mut random = fastrand::Rng::with_seed(0);
        let mut draw =
            || statistic(&self.0.iter().map(|_| &self.0[random.usize(..self.0.len())]).collect::<Vec<_>>());
        let values: Vec<f64> = (0..DRAWS).map(|_| draw()).collect();
        let mean = values.iter().sum::<f64>() / DRAWS as f64;
        values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (DRAWS - 1) as f64
    }
}

fn up_to(blocks: &[&Block], bin: usize) -> usize {
    blocks.iter().map(|block| block.up_to[bin] as usize).sum()
}
