//! The keys of `reload`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec};
use crate::scenario::{
    Files, Node, Preset, Selector, Topology, is_default,
    rule::{Checked, control_planes, one_base, require},
};

const MAX_WEIGHT: u16 = 256;

/// What is given here stays in force after a reload that works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Reload {
    #[serde(skip_serializing_if = "is_default")]
    pub preset: Option<Preset>,
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<Files>,
    #[serde(skip_serializing_if = "is_default")]
    pub append: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub backends: Option<Vec<Selector>>,
    /// From 0, for no new connections, to 256. A backend that is not named has the weight that the file gives it.
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Option<BTreeMap<Selector, u16>>,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: ReloadSignal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum ReloadSignal {
    #[default]
    #[serde(alias = "SIGHUP")]
    Hup,
    #[serde(alias = "SIGUSR2")]
    Usr2,
}

impl FaultSpec for Reload {
    fn lasts(&self) -> bool {
        false
    }

    fn check(&self, topology: &Topology) -> Checked {
        one_base(self.preset, self.template.as_ref())?;
        for (&selector, &weight) in self.weights.iter().flatten() {
            let path = format!("weights/{selector}");
            control_planes(&path, &[selector], topology)?;
            require(weight <= MAX_WEIGHT, path, format!("a weight is from 0 to {MAX_WEIGHT}"))?;
        }
        control_planes("backends", self.backends.as_deref().unwrap_or_default(), topology)
    }

    fn draw(_: &Dice<'_>) -> Option<Drawn> {
        Some(Drawn::new(json!({}), [Node::LB]))
    }
}
