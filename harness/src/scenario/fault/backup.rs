//! The keys of `snapshot` and `restore`.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FaultSpec;
use crate::scenario::{
    Topology,
    forms::written_as_text,
    is_default,
    rule::{Checked, require},
};

/// What etcd's manual advises.
const USUAL_BUMP: u64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    /// By which a `restore` finds it.
    #[serde(default = "usual_name")]
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    #[serde(default = "usual_name")]
    pub name: String,
    /// Moves the revision ahead and marks it compacted, so that every watch has to list again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bump_revision: Bump,
    /// Stops the apiservers before, and starts them afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart_apiservers: bool,
}

/// A number of revisions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bump(pub u64);

fn usual_name() -> String {
    "backup".to_owned()
}

fn check_name(name: &str) -> Checked {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let message = "a snapshot's name is 1 to 40 letters, digits, `-` or `_`, since a file is named after it";
    require(is_plain && (1..=40).contains(&name.len()), "name", message)
}

impl FaultSpec for Snapshot {
    const IS_PROCEDURE: bool = true;

    fn lasts(&self) -> bool {
        false
    }

    fn check(&self, _: &Topology) -> Checked {
        check_name(&self.name)
    }
}

impl FaultSpec for Restore {
    const IS_PROCEDURE: bool = true;

    fn lasts(&self) -> bool {
        false
    }

    fn check(&self, _: &Topology) -> Checked {
        check_name(&self.name)
    }
}

impl FromStr for Bump {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "true" => Ok(Self(USUAL_BUMP)),
            "false" => Ok(Self(0)),
            number => number
                .parse()
                .ok()
                .filter(|count| *count <= 1000 * USUAL_BUMP)
                .map(Self)
                .ok_or(format!("expected true, false or up to 10^12 revisions, found `{text}`")),
        }
    }
}

impl fmt::Display for Bump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

written_as_text!(Bump, "true, false or a number of revisions", {"type": ["boolean", "integer", "string"]});
