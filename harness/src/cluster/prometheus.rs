//! Reads histograms from a `/metrics` page, in Prometheus's text format.

/// All the series of one histogram, added together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// Upper bounds in order, each with the count at or below it.
    pub buckets: Vec<(f64, f64)>,
    pub sum: f64,
    pub count: f64,
}

pub const WAL_FSYNC: &str = "etcd_disk_wal_fsync_duration_seconds";
pub const PEER_RTT: &str = "etcd_network_peer_round_trip_time_seconds";
pub const DEFRAGMENT: &str = "etcd_disk_backend_defrag_duration_seconds";

/// A line that starts as a sample of the metric does, but is not one.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("this sample of `{metric}` has no readable value or bound")]
pub struct BadSample {
    pub line: usize,
    pub metric: String,
}

impl Histogram {
    /// Lines about anything else, such as a pasted HTTP header, are passed over.
    pub fn read(page: &str, metric: &str) -> Result<Self, BadSample> {
        let mut histogram = Self::default();
        for (index, line) in page.lines().enumerate() {
            let Some(rest) = line.trim().strip_prefix(metric) else { continue };
            let (suffix, rest) = rest.split_at(rest.find(['{', ' ', '\t']).unwrap_or(rest.len()));
            let (labels, rest) = rest.rsplit_once('}').unwrap_or(("", rest));
            let bad = || BadSample { line: index + 1, metric: metric.to_owned() };
            let number = |text: Option<&str>| {
                text.and_then(|text| text.parse::<f64>().ok()).filter(|n| *n >= 0.0).ok_or_else(bad)
            };
            let value = number(rest.split_whitespace().next())
                .and_then(|n| n.is_finite().then_some(n).ok_or_else(bad));
            match suffix {
                "_sum" => histogram.sum += value?,
                "_count" => histogram.count += value?,
                "_bucket" => {
                    let bound = labels.split(['{', ',']).find_map(|label| label.trim().strip_prefix("le="));
                    histogram.buckets.push((number(bound.map(|bound| bound.trim_matches('"')))?, value?));
                }
                _ => {}
            }
        }
        Ok(Self::default().plus(&histogram, 1.0))
    }

    /// Adds another, scaled by `factor`: with -1, what was observed since.
    pub fn plus(mut self, other: &Self, factor: f64) -> Self {
        self.buckets.extend(other.buckets.iter().map(|&(bound, count)| (bound, factor * count)));
        self.buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        let same_bound = self.buckets.chunk_by(|a, b| a.0 == b.0);
        Self {
            buckets: same_bound.map(|parts| (parts[0].0, parts.iter().map(|part| part.1).sum())).collect(),
            sum: self.sum + factor * other.sum,
            count: self.count + factor * other.count,
        }
    }

    /// Whether no bucket holds fewer observations than it did in `earlier`.
    pub fn includes(&self, earlier: &Self) -> bool {
        let since = self.clone().plus(earlier, -1.0);
        [0.0].into_iter().chain(since.buckets.iter().map(|(_, count)| *count)).is_sorted()
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }

    /// The bounds of the bucket in which a quantile falls, and how far into that bucket's count.
    pub fn bucket_of(&self, quantile: f64) -> Option<(f64, f64, f64)> {
        let rank = quantile * self.buckets.last().filter(|all| all.1 > 0.0)?.1;
        let index = self.buckets.iter().position(|&(_, count)| count >= rank)?;
        let (low, below) = index.checked_sub(1).map_or((0.0, 0.0), |before| self.buckets[before]);
        let (high, within) = self.buckets[index];
        Some((low, high, (rank - below) / (within - below)))
    }
}
