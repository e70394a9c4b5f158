//! What `--vary` gives: a var with a list of values, with two, or with a range of them.

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::scenario::{Bandwidth, Percent, Rate, Setting, Size, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub name: String,
    pub values: Vec<String>,
}

/// A's value and B's, which may be the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sides {
    pub name: String,
    pub values: [String; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub name: String,
    /// In seconds, bytes, bits or events a second, a fraction, or a count.
    pub ends: [f64; 2],
    scale: Scale,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scale {
    Count,
    Time,
    Rate,
    Size,
    Bandwidth,
    Percent,
}

impl Scale {
    const ALL: [Self; 6] = [Self::Count, Self::Time, Self::Rate, Self::Size, Self::Bandwidth, Self::Percent];

    fn read(self, text: &str) -> Option<f64> {
        Some(match self {
            Self::Count => text.trim().parse::<u32>().ok()?.into(),
            Self::Time => text.parse::<Time>().ok()?.0.as_secs_f64(),
            Self::Rate => text.parse::<Rate>().ok()?.0,
            Self::Size => text.parse::<Size>().ok()?.0 as f64,
            Self::Bandwidth => text.parse::<Bandwidth>().ok()?.0 as f64,
            Self::Percent => text.parse::<Percent>().ok()?.fraction(),
        })
    }

    fn write(self, value: f64) -> String {
        match self {
            Self::Count => format!("{}", value.round()),
            Self::Time => Time(Duration::from_micros((value * 1e6).round() as u64)).to_string(),
            Self::Rate => Rate((value * 1e6).round() / 1e6).to_string(),
            Self::Size => Size(value.round() as u64).to_string(),
            Self::Bandwidth => Bandwidth(value.round() as u64).to_string(),
            Self::Percent => Percent((value * 1e9).round() as u32).to_string(),
        }
    }

    /// The first scale on which all the texts are quantities, and those.
    fn of(texts: &[impl AsRef<str>]) -> Option<(Self, Vec<f64>)> {
        let read_all =
            |scale: Self| texts.iter().map(|text| scale.read(text.as_ref())).collect::<Option<_>>();
        Self::ALL.into_iter().find_map(|scale| Some((scale, read_all(scale)?)))
    }
}

impl Axis {
    /// Each value as a number, where they are all quantities of one kind.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        Scale::of(&self.values).map(|(_, numbers)| numbers)
    }

    pub fn settings(&self) -> impl Iterator<Item = Setting> + Clone {
        self.values.iter().map(|value| Setting { name: self.name.clone(), value: value.clone() })
    }
}

impl Range {
    /// Evenly spaced values from end to end, fewer than `steps + 1` where whole numbers coincide.
    pub fn grid(&self, steps: usize) -> Axis {
        let [low, high] = self.ends;
        let value = |step: usize| self.scale.write(low + (high - low) * step as f64 / steps as f64);
        let mut values: Vec<String> = (0..=steps).map(value).collect();
        values.dedup();
        Axis { name: self.name.clone(), values }
    }
}

impl Sides {
    pub fn settings(&self) -> [Setting; 2] {
        self.values.clone().map(|value| Setting { name: self.name.clone(), value })
    }
}

/// A comma inside brackets, braces or quotes is part of its value. None if one is empty.
fn name_and_values(text: &str) -> Option<(String, Vec<String>)> {
    let Setting { name, value: list } = text.parse().ok()?;
    let mut depth = 0i32;
    let mut quote = None;
    let separates = |c: char| {
        match c {
            _ if quote == Some(c) => quote = None,
            _ if quote.is_some() => {}
            '"' | '\'' => quote = Some(c),
            '[' | '{' => depth += 1,
            ']' | '}' => depth -= 1,
            _ => return c == ',' && depth == 0,
        }
        false
    };
    let values: Vec<String> = list.split(separates).map(|value| value.trim().to_owned()).collect();
    (!values.iter().any(String::is_empty)).then_some((name, values))
}

impl FromStr for Sides {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let usage = "expected NAME=A,B with two values, such as rtt=0ms,1ms";
        let (name, values) = name_and_values(text).ok_or(usage)?;
        Ok(Self { name, values: values.try_into().map_err(|_| usage)? })
    }
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, values) =
            name_and_values(text).ok_or("expected NAME=VALUE,VALUE…, such as rtt=0ms,10ms,50ms")?;
        if values.len() == 1 && text.parse::<Range>().is_ok() {
            return Err("a sweep takes a list, such as 0ms,10ms,50ms; `chaos find` takes a range".to_owned());
        }
        if let Some((index, _)) =
            values.iter().enumerate().find(|(index, one)| values[..*index].contains(one))
        {
            return Err(format!("`{}` is given twice; use --repeat for that", values[index]));
        }
        Ok(Self { name, values })
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let usage = || "expected NAME=LOW..HIGH, such as rtt=0ms..300ms".to_owned();
        let Setting { name, value } = text.parse().map_err(|_| usage())?;
        let (low, high) = value.split_once("..").ok_or_else(usage)?;
        let (scale, ends) = Scale::of(&[low, high]).ok_or(
            "both ends must be of one kind: whole numbers, durations, rates, sizes, bandwidths or percentages",
        )?;
        if ends[0] >= ends[1] {
            return Err(format!("the low end, {low}, is not below the high end, {high}"));
        }
        Ok(Self { name, ends: [ends[0], ends[1]], scale })
    }
}
