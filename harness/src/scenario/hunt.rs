//! The keys under `hunt`: how a workload's plays are waited for and compared.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    FieldPath, Time,
    forms::written_as_text,
    is_default,
    rule::{Checked, require},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Hunt {
    /// Fields and kinds that are not compared, and whose changes do not keep the program from being quiet.
    #[serde(skip_serializing_if = "is_default")]
    pub mask: Vec<Mask>,
    /// For how long the program must do nothing to count as quiet.
    #[serde(skip_serializing_if = "is_default")]
    pub quiet: Option<Time>,
    /// For how long it may leave things wrong after a fault.
    #[serde(skip_serializing_if = "is_default")]
    pub patience: Option<Time>,
}

/// `Widget status.attempts`, `status.attempts` or `Widget`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mask {
    pub kind: Option<String>,
    pub field: Option<FieldPath>,
}

impl Hunt {
    pub(super) fn check(&self) -> Checked {
        for (key, time) in [("quiet", self.quiet), ("patience", self.patience)] {
            let fits = time.is_none_or(|time| (Time::micros(100_000)..=Time::secs(600)).contains(&time));
            require(fits, key, format!("`{key}` is from 100ms to 10m"))?;
        }
        Ok(())
    }
}

impl FromStr for Mask {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let has_kind = text.starts_with(|c: char| c.is_ascii_uppercase());
        let (kind, field) = if has_kind { text.split_once(' ').unwrap_or((text, "")) } else { ("", text) };
        if !kind.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(format!(
                "`{text}` is no mask\nwrite it as Widget status.attempts, status.attempts or Widget"
            ));
        }
        // A key reaches into each item of a list in any case.
        let field = (!has_kind || !field.is_empty()).then(|| field.replace("[*]", "").parse()).transpose()?;
        Ok(Self { kind: has_kind.then(|| kind.to_owned()), field })
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.kind.clone(), self.field.as_ref().map(FieldPath::to_string)];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

written_as_text!(Mask, "a field, a kind, or a kind and its field, such as Widget status.attempts", {"type": "string"});
