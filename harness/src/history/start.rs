//! A history's first line: what was run, where, and with which programs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::scenario::Scenario;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub format: u32,
    /// RFC 3339, in UTC.
    pub started: String,
    /// The command that repeats the run.
    pub command: String,
    /// Each `--set`, as NAME=VALUE.
    #[serde(default)]
    pub settings: Vec<String>,
    pub backend: String,
    pub versions: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, ImageUsed>,
    /// Metrics that this run cannot measure, and that have no standing check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmeasured: Vec<String>,
    pub cores: u32,
    pub scenario: Scenario,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageUsed {
    pub name: String,
    pub digest: String,
}
