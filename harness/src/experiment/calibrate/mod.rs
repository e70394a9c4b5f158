//! From a real etcd's `/metrics` pages to an `environment`.

mod page;

use std::fmt::Write;

pub use self::page::Page;
use crate::{
    cluster::prometheus::Histogram,
    judge::words::{count, seconds},
    scenario::{Diagnostic, Problem, Spread, Time},
};

/// Below this many observations a 99th percentile is only the largest of them.
const ENOUGH_FOR_TAIL: f64 = 100.0;

/// YAML to paste into a scenario, with comments that say how far to trust it.
pub fn environment(pages: Vec<Page>) -> Result<String, Diagnostic> {
    let first_file = pages.first().map(|page| page.file.clone()).unwrap_or_default();
    let mut peer_rtt = Histogram::default();
    let mut fsync = Histogram::default();
    let mut yaml = String::new();
    for pages in page::by_process(pages)? {
        let earliest = &pages[0];
        let latest = &pages[pages.len() - 1];
        let factor = if pages.len() > 1 { -1.0 } else { 0.0 };
        peer_rtt = peer_rtt.plus(&latest.peer_rtt, 1.0).plus(&earliest.peer_rtt, factor);
        fsync = fsync.plus(&latest.fsync, 1.0).plus(&earliest.fsync, factor);
        let span = if pages.len() > 1 {
            format!("what changed since {}", earliest.file)
        } else {
            "everything since the member started".to_owned()
        };
        let _ = writeln!(yaml, "# {}", format!("{}: {span}", latest.file).replace(['\n', '\r'], " "));
    }
    if peer_rtt.count <= 0.0 && fsync.count <= 0.0 {
        return Err(Problem::new("etcd observed nothing between these pages")
            .hint("save them further apart, or give only one")
            .in_file(&first_file, ""));
    }
    yaml.push_str(
        "# etcd's buckets double in width, so a figure may be off by up to a factor of two.\nenvironment:\n",
    );
    yaml.push_str(&key("peer_rtt", &peer_rtt, "smoothed round trip"));
    yaml.push_str(&key("fsync", &fsync, "sync"));
    Ok(yaml)
}

fn key(name: &str, histogram: &Histogram, noun: &str) -> String {
    let (Some(median), Some(tail), Some(mean)) =
        (histogram.bucket_of(0.5), histogram.bucket_of(0.99), histogram.mean())
    else {
        return format!(
            "  # {name}: etcd observed none. It notes a round trip to each peer every 30 s, and a sync for each write.\n"
        );
    };
    let is_one_figure = median.0 == tail.0 || histogram.count < ENOUGH_FOR_TAIL;
    let estimate = |(low, high, part): (f64, f64, f64)| match () {
        // The mean is exact, and says more than the bucket does when nearly all observations share it.
        () if is_one_figure && (low..=high).contains(&mean) => mean,
        () if high.is_infinite() => low,
        () if low == 0.0 => high * part,
        () => low * (high / low).powf(part),
    };
    let rounded = |seconds: f64| {
        let micros = (seconds * 1e6).clamp(1.0, 1e7);
        let step = 10f64.powf(micros.log10().floor() - 1.0).max(1.0);
        Time::micros(((micros / step).round() * step) as u64)
    };
    let p50 = rounded(estimate(median));
    let spread = Spread {
        p50,
        p99: if is_one_figure { p50 } else { rounded(estimate(tail)).clamp(p50, Time(p50.0 * 1000)) },
    };
    let bucket = |(low, high, _): (f64, f64, f64)| {
        if high.is_infinite() {
            format!("above {}", seconds(low))
        } else {
            format!("between {} and {}", seconds(low), seconds(high))
        }
    };
    let tail = if histogram.count < ENOUGH_FOR_TAIL {
        "too few for a p99".to_owned()
    } else {
        format!("p99 {}", bucket(tail))
    };
    format!(
        "  # {}: p50 {}, {tail}\n  {name}: {spread}\n",
        count(histogram.count as usize, noun),
        bucket(median)
    )
}
