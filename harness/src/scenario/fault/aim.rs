//! Which of a program's requests a fault is aimed at, and `when`: the request that sets a fault off.

use std::{fmt, num::NonZeroU32};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::{
    Topology, is_default,
    rule::{Checked, require},
    unknown,
};

const VERBS: [&str; 8] = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];

/// A part that is None takes in all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Aim {
    pub program: String,
    pub verb: Option<String>,
    /// `pods`, `pods/status` or `widgets.example.com`.
    pub resource: Option<String>,
    /// Whether `pods` leaves `pods/status` out.
    pub is_exact: bool,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct When {
    pub program: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub verb: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resource: Option<String>,
    /// With `false`, `pods` does not take in `pods/status`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subresources: Option<bool>,
    /// Of the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// Which of those requests; by default the first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nth: Option<NonZeroU32>,
    /// What waits until the fault is in force.
    #[serde(default)]
    pub hold: Held,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Held {
    /// The apiserver has not seen it yet.
    #[default]
    Request,
    /// A write then counts only if it succeeded.
    Answer,
}

impl Aim {
    pub(super) fn of(program: &str, resource: Option<&String>) -> Self {
        Self { program: program.to_owned(), resource: resource.cloned(), ..Self::default() }
    }

    /// `resource` may end in a subresource.
    pub fn takes_resource(&self, group: &str, resource: &str) -> bool {
        let Some(wanted) = &self.resource else { return true };
        let (wanted, wanted_part) = wanted.split_once('/').unwrap_or((wanted, ""));
        let (wanted, wanted_group) = wanted.split_once('.').unwrap_or((wanted, group));
        let (plural, part) = resource.split_once('/').unwrap_or((resource, ""));
        let takes_part = part == wanted_part || (wanted_part.is_empty() && !self.is_exact);
        plural == wanted && group == wanted_group && takes_part
    }

    pub(super) fn check(&self, topology: &Topology) -> Checked {
        let Self { program, verb, resource, .. } = self;
        let known: Vec<&String> = topology.user_programs().collect();
        require(known.contains(&program), "program", unknown("program", program, &known))?;
        if let Some(verb) = verb {
            require(VERBS.contains(&verb.as_str()), "verb", unknown("verb", verb, &VERBS))?;
        }
        let is_plural = |name: &String| {
            name.starts_with(|c: char| c.is_ascii_lowercase())
                && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./".contains(c))
        };
        let message = "write `resource` as RBAC does, such as `deployments` or `pods/status`";
        require(resource.as_ref().is_none_or(is_plural), "resource", message)
    }

    pub(super) fn is_of_reads(&self) -> bool {
        self.verb.as_deref().is_some_and(|verb| VERBS[..3].contains(&verb))
    }

    pub(super) fn is_of_writes(&self) -> bool {
        self.verb.is_some() && !self.is_of_reads()
    }
}

impl fmt::Display for Aim {
    /// Such as "`create pods`", or "any request".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<&str> =
            [&self.verb, &self.resource, &self.name].into_iter().flatten().map(String::as_str).collect();
        if words.is_empty() { f.write_str("any request") } else { write!(f, "`{}`", words.join(" ")) }
    }
}

impl When {
    pub fn aim(&self) -> Aim {
        Aim {
            verb: self.verb.clone(),
            name: self.name.clone(),
            is_exact: self.subresources == Some(false),
            ..Aim::of(&self.program, self.resource.as_ref())
        }
    }

    pub fn number(&self) -> u32 {
        self.nth.map_or(1, u32::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_takes_in_its_subresources_unless_it_is_exact() {
        let taken = |wanted: &str, is_exact| {
            let aim = Aim { is_exact, ..Aim::of("op", Some(&wanted.to_owned())) };
            [("a.io", "pods"), ("a.io", "pods/status"), ("", "pods"), ("", "podtemplates")]
                .map(|(group, resource)| aim.takes_resource(group, resource))
        };
        assert_eq!(taken("pods", false), [true, true, true, false]);
        assert_eq!(taken("pods", true), [true, false, true, false]);
        assert_eq!(taken("pods/status", false), [false, true, false, false]);
        assert_eq!(taken("pods.a.io", false), [true, true, false, false]);
    }
}
