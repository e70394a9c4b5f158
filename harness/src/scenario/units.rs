//! Quantities with units. Each prints in a form that parses back to the same value.
//!
//! Letter case and a space before the unit do not matter. Only zero may go without a unit.

use std::{fmt, str::FromStr, time::Duration};

use super::forms::written_as_text;

/// A length of time, such as `50ms` or `1m30s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Duration);

/// Events a second.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rate(pub f64);

/// Bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// Bits a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bandwidth(pub u64);

/// A share from 0% to 100%, in parts per billion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Percent(pub u32);

const TIME_UNITS: &[(&str, u64)] = &[
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1000),
    ("ns", 1),
    ("µs", 1000),
    ("μs", 1000),
    ("sec", 1_000_000_000),
    ("min", 60_000_000_000),
];
const SIZE_UNITS: &[(&str, u64)] = &[
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("B", 1),
    ("Gi", 1 << 30),
    ("Mi", 1 << 20),
    ("Ki", 1 << 10),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("kB", 1000),
];
const BANDWIDTH_UNITS: &[(&str, u64)] =
    &[("gbit", 1_000_000_000), ("mbit", 1_000_000), ("kbit", 1000), ("bit", 1)];

/// Splits off a leading number, which has neither sign nor exponent.
fn number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let value: f64 = text[..end].parse().ok()?;
    value.is_finite().then(|| (value, text[end..].trim_start()))
}

/// One number and its unit, in the smallest unit. `None` beyond what an `f64` holds exactly.
fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (value, unit) = number(text.trim())?;
    let scale = match units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)) {
        Some(&(_, scale)) => scale,
        None if unit.is_empty() && value == 0.0 => 1,
        None => return None,
    };
    let total = (value * scale as f64).round();
    (total <= (1u64 << 53) as f64).then_some(total as u64)
}

/// Writes `value` in the first of the units that divides it.
fn write_whole(f: &mut fmt::Formatter<'_>, value: u64, units: &[(&str, u64)]) -> fmt::Result {
    let fits = |&&(_, scale): &&(&str, u64)| value.is_multiple_of(scale) && value.max(1) >= scale;
    units.iter().find(fits).map_or(Ok(()), |(name, scale)| write!(f, "{}{name}", value / scale))
}

fn refusal(text: &str, what: &str, examples: &str) -> String {
    match number(text.trim()) {
        Some((_, "")) => format!("`{text}` needs a unit\nwrite {what} as {examples}"),
        _ => format!("`{text}` is not {what}\nwrite it as {examples}"),
    }
}

impl Time {
    pub const ZERO: Self = Self(Duration::ZERO);
    pub const MAX: Self = Self::secs(7 * 24 * 3600);

    pub const fn secs(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    pub const fn micros(microseconds: u64) -> Self {
        Self(Duration::from_micros(microseconds))
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_zero()
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut rest = text.trim();
        let mut nanoseconds = 0u64;
        loop {
            let unit = rest.find(char::is_alphabetic).unwrap_or(rest.len());
            let end =
                rest[unit..].find(|c: char| !c.is_alphabetic()).map_or(rest.len(), |length| unit + length);
            let part = scaled(&rest[..end], TIME_UNITS);
            nanoseconds += part.ok_or_else(|| refusal(text, "a duration", "50ms, 5s or 1m30s"))?;
            if Duration::from_nanos(nanoseconds) > Self::MAX.0 {
                return Err(format!("`{text}` is longer than the limit of {}", Self::MAX));
            }
            rest = rest[end..].trim_start();
            if rest.is_empty() {
                return Ok(Self(Duration::from_nanos(nanoseconds)));
            }
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_nanos() as u64 {
            0 => f.write_str("0s"),
            nanos if nanos % 1_000_000 != 0 && nanos % 1000 == 0 => write!(f, "{}ms", nanos as f64 / 1e6),
            nanos => write_whole(f, nanos, TIME_UNITS),
        }
    }
}

impl Rate {
    pub const MAX: f64 = 100_000.0;
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rate = number(text.trim()).and_then(|(count, unit)| {
            let period = scaled(&format!("1{}", unit.strip_prefix('/')?), TIME_UNITS)?;
            Some(count / (period as f64 / 1e9))
        });
        match rate.ok_or_else(|| refusal(text, "a rate", "100/s or 30/m"))? {
            rate if (1e-6..=Self::MAX).contains(&rate) => Ok(Self(rate)),
            _ => Err(format!("a rate must be above 0 and at most {}/s, not `{text}`", Self::MAX)),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/s", self.0)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        scaled(text, SIZE_UNITS).map(Self).ok_or_else(|| refusal(text, "a size", "512B, 4KiB or 1GiB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_whole(f, self.0, SIZE_UNITS)
    }
}

impl FromStr for Bandwidth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match scaled(text.trim().trim_end_matches("/s"), BANDWIDTH_UNITS) {
            Some(bits @ 1000..) => Ok(Self(bits)),
            Some(_) => Err(format!("`{text}` is below the lowest bandwidth, 1kbit")),
            None => Err(refusal(text, "a bandwidth", "512kbit or 10mbit")),
        }
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_whole(f, self.0, BANDWIDTH_UNITS)
    }
}

impl Percent {
    pub const ALL: Self = Self(1_000_000_000);

    pub fn fraction(self) -> f64 {
        f64::from(self.0) / 1e9
    }

    pub fn is_zero(&self) -> bool {
        self.0 == 0
    }

    /// The chance that at least one of two independent things happens.
    pub fn or(self, other: Self) -> Self {
        let neither = u64::from(Self::ALL.0 - self.0) * u64::from(Self::ALL.0 - other.0);
        Self(Self::ALL.0 - neither.div_ceil(Self::ALL.0.into()) as u32)
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match scaled(text, &[("%", 10_000_000)]) {
            Some(parts) if parts <= Self::ALL.0.into() => Ok(Self(parts as u32)),
            Some(_) => Err(format!("`{text}` is more than 100%")),
            None => Err(refusal(text, "a percentage", "2% or 0.1%")),
        }
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / 1e7)
    }
}

written_as_text!(Time, "a duration, such as 50ms", {"anyOf": [{"type": "string"}, {"const": 0}]});
written_as_text!(Rate, "a rate, such as 100/s", {"type": "string"});
written_as_text!(Size, "a size, such as 4KiB", {"anyOf": [{"type": "string"}, {"const": 0}]});
written_as_text!(Bandwidth, "a bandwidth, such as 10mbit", {"type": "string"});
written_as_text!(Percent, "a percentage, such as 2%", {"anyOf": [{"type": "string"}, {"const": 0}]});
