//! The keys of the `informer` load.

use std::{fmt, num::NonZeroU16, path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Node, ObjectName, forms::written_as_text, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Informer {
    /// How many, each on its own connection.
    pub count: NonZeroU16,
    /// What they follow, in all namespaces; by default the objects of the first load that writes.
    #[serde(skip_serializing_if = "is_default")]
    pub resource: Option<Followed>,
    /// Lists come as the first events of the watch, as by default from client-go 1.35 on.
    pub streaming: bool,
    pub pings: bool,
    pub via: Node,
    /// The phases in which it runs; by default all.
    #[serde(skip_serializing_if = "is_default")]
    pub during: Vec<String>,
    /// By default it may do anything.
    #[serde(skip_serializing_if = "is_default")]
    pub service_account: Option<ObjectName>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Followed {
    /// Such as `pods` or `widgets.example.com`.
    Plural(String),
    /// The kind of the object in this file.
    Manifest(PathBuf),
}

impl Default for Informer {
    fn default() -> Self {
        Self {
            count: NonZeroU16::MIN,
            resource: None,
            streaming: false,
            pings: true,
            via: Node::LB,
            during: Vec::new(),
            service_account: None,
        }
    }
}

impl FromStr for Followed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if [".yaml", ".yml", ".json"].iter().any(|ending| text.ends_with(ending)) {
            return Ok(Self::Manifest(text.into()));
        }
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if text.is_empty() || !text.chars().all(is_plain) {
            return Err(format!(
                "`{text}` is no resource\nwrite `pods`, `widgets.example.com` or a manifest's file"
            ));
        }
        Ok(Self::Plural(text.to_owned()))
    }
}

impl fmt::Display for Followed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plural(name) => name.fmt(f),
            Self::Manifest(path) => path.display().fmt(f),
        }
    }
}

written_as_text!(Followed, "a resource, such as pods, or a manifest's file", {"type": "string"});
