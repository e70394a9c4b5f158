//! Numbers as people read them.

use crate::scenario::Unit;

pub fn seconds(seconds: f64) -> String {
    match seconds.abs() {
        0.0 => "0 ms".to_owned(),
        ..0.000_995 => format!("{:.2} ms", seconds * 1e3),
        ..0.009_95 => format!("{:.1} ms", seconds * 1e3),
        ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        ..99.95 => format!("{seconds:.1} s"),
        _ => format!("{seconds:.0} s"),
    }
}

pub fn bytes(bytes: f64) -> String {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)]
        .map(|(name, bits)| (name, (1u64 << bits) as f64));
    match units.into_iter().find(|(_, size)| bytes.abs() >= *size) {
        Some((name, size)) => format!("{:.1} {name}", bytes / size),
        None => format!("{bytes:.0} B"),
    }
}

pub fn value(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Seconds => seconds(value),
        Unit::Bytes => bytes(value),
        Unit::Fraction => format!("{:.2}%", value * 100.0),
        Unit::Cores => format!("{value:.2} cores"),
        Unit::Count if value.fract() == 0.0 => format!("{value:.0}"),
        Unit::Count => format!("{value:.1}"),
    }
}

/// As a change: "+12%", "-0.4%", or from threefold on "×4.0".
pub fn ratio(ratio: f64) -> String {
    let percent = (ratio - 1.0) * 100.0;
    match ratio {
        3.0.. => format!("×{ratio:.*}", usize::from(ratio < 10.0)),
        _ if percent.abs() < 0.05 => "0%".to_owned(),
        _ => format!("{percent:+.*}%", usize::from(percent.abs() < 9.95)),
    }
}

/// "1 request", "2 requests".
pub fn count(count: usize, noun: &str) -> String {
    let ending = if count == 1 {
        ""
    } else if noun.ends_with("ch") || noun.ends_with("sh") {
        "es"
    } else {
        "s"
    };
    format!("{count} {noun}{ending}")
}

/// "7.0 s", or "1.2 s to 7.0 s".
pub fn range(low: f64, high: f64) -> String {
    if high - low <= 0.03 * high { seconds(low) } else { format!("{} to {}", seconds(low), seconds(high)) }
}

/// "cp1", "cp1 and cp2", "cp1, cp2 and cp3".
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}
