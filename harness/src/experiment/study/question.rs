//! The questions that a study can ask, as its manifest stores them.

use serde::{Deserialize, Serialize};

use super::{Axis, Range, Sides};
use crate::{
    history::Pattern,
    scenario::{Percent, Time},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Question {
    Sweep(Sweep),
    Find(Search),
    Explore(Exploration),
    Shrink(Shrinking),
    Hunt(Hunting),
    Ab(Ab),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub axes: Vec<Axis>,
    pub repeat: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    pub range: Range,
    /// The range is cut into this many.
    pub steps: u16,
    /// Runs that must agree at each bound.
    pub repeat: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exploration {
    /// Empty for all that the backend has.
    pub kinds: Vec<String>,
    /// In one phase.
    pub max_faults: u16,
    pub break_quorum: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shrinking {
    pub check: String,
    pub phase: Option<String>,
    /// Runs that a candidate gets to fail in.
    pub tries: u16,
    /// Fresh runs of the result, to see how often it fails.
    pub repeat: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hunting {
    pub patterns: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ab {
    pub sides: Sides,
    pub threshold: Percent,
    pub pairing: Pairing,
    /// For each phase, the `for` and the `repeat` with which the pairs play it.
    pub trials: Vec<(Time, u32)>,
    /// Whether those differ from the scenario's own.
    pub is_in_parts: bool,
    pub has_same_load: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Pairing {
    /// Two clusters, under load at the same time
    AtOnce,
    /// Two clusters, under load in turns
    Turns,
    /// One cluster, and then the other
    Apart,
}

impl Question {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Sweep(_) => "sweep",
            Self::Find(_) => "find",
            Self::Explore(_) => "explore",
            Self::Shrink(_) => "shrink",
            Self::Hunt(_) => "hunt",
            Self::Ab(_) => "ab",
        }
    }
}
