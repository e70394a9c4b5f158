//! The steps of a `workload`: what a user would do to the program's objects, and faults among that.

use std::{fmt, path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Condition, Fault, Time, Topology,
    forms::written_as_text,
    is_default,
    manifest::is_name,
    rule::{Checked, require, under},
};

pub const MAX_WORKLOAD_STEPS: usize = 200;
/// Of a command as a step's title shows it.
const WIDEST: usize = 50;

/// It has one of these keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct WorkloadStep {
    /// Creates or overwrites the objects in a file or a folder of manifests.
    #[serde(skip_serializing_if = "is_default")]
    pub apply: Option<PathBuf>,
    /// Deletes them, and does not wait until they are gone.
    #[serde(skip_serializing_if = "is_default")]
    pub delete: Option<PathBuf>,
    /// Changes some fields of an object.
    #[serde(skip_serializing_if = "is_default")]
    pub patch: Option<Patch>,
    /// A command, run in the client's place.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub wait: Option<Wait>,
    /// A fault, which the plays with no fault leave out.
    #[serde(skip_serializing_if = "is_default")]
    pub inject: Option<Fault>,
    /// Ends the faults that are in force.
    #[serde(skip_serializing_if = "is_default")]
    pub heal: Option<Heal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub resource: ObjectPath,
    /// A JSON merge patch.
    pub with: Map<String, Value>,
}

/// With neither `until` nor `gone`, it waits for the object to be there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub resource: ObjectPath,
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<Condition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub gone: bool,
    /// For a wait that may take over a minute with no fault.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Heal {
    All,
}

/// `widgets/a`, or `widgets/my-namespace/a`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectPath {
    /// As kubectl takes it.
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl WorkloadStep {
    pub const HEAL: Self = Self {
        apply: None,
        delete: None,
        patch: None,
        run: Vec::new(),
        wait: None,
        inject: None,
        heal: Some(Heal::All),
    };

    pub fn injecting(fault: Fault) -> Self {
        Self { inject: Some(fault), ..Self::default() }
    }

    /// Whether the plays with no fault have it too.
    pub fn is_plain(&self) -> bool {
        self.inject.is_none() && self.heal.is_none()
    }

    /// Its file of manifests, with the key that names it.
    pub fn file(&self) -> Option<(&'static str, &PathBuf)> {
        self.apply.as_ref().map(|path| ("apply", path)).or(self.delete.as_ref().map(|path| ("delete", path)))
    }

    pub(super) fn check(&self, topology: &Topology) -> Checked {
        let Self { apply, delete, patch, run, wait, inject, heal } = self;
        let kinds = [
            apply.is_some(),
            delete.is_some(),
            patch.is_some(),
            !run.is_empty(),
            wait.is_some(),
            inject.is_some(),
            heal.is_some(),
        ];
        let message = "a step is one of `apply`, `delete`, `patch`, `run`, `wait`, `inject` and `heal`";
        require(kinds.into_iter().filter(|is| *is).count() == 1, "", message)?;
        if let Some(Wait { until, gone, timeout, .. }) = wait {
            require(until.is_none() || !gone, "wait/gone", "give `until` or `gone`, not both")?;
            let fits = timeout.is_none_or(|time| !time.is_zero() && time <= Time::secs(600));
            require(fits, "wait/timeout", "a timeout is above 0 and at most 10m")?;
        }
        let Some(fault) = inject else { return Ok(()) };
        let message = "a fault in a workload begins at its step, or at its `when`";
        require(fault.at.is_zero(), "inject/at", message)?;
        require(fault.every.is_none(), "inject/every", message)?;
        under("inject", fault.check(topology))
    }
}

impl fmt::Display for WorkloadStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((key, path)) = self.file() {
            return write!(f, "{key} {}", path.file_name().unwrap_or(path.as_os_str()).display());
        }
        match self {
            Self { patch: Some(patch), .. } => write!(f, "patch {}", patch.resource),
            Self { wait: Some(wait), .. } => write!(f, "wait for {wait}"),
            Self { inject: Some(fault), .. } => write!(f, "inject {}", fault.kind.name()),
            Self { heal: Some(_), .. } => f.write_str("heal"),
            Self { run, .. } => {
                let words: Vec<&str> = run.iter().flat_map(|word| word.split_whitespace()).collect();
                write!(f, "run {}", console::truncate_str(&words.join(" "), WIDEST, "…"))
            }
        }
    }
}

impl fmt::Display for Wait {
    /// Such as "widgets/a to be gone".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.until {
            Some(until) => write!(f, "{} to have {until}", self.resource),
            None => write!(f, "{} to be {}", self.resource, if self.gone { "gone" } else { "there" }),
        }
    }
}

impl FromStr for ObjectPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<&str> = text.trim().split('/').collect();
        match parts[..] {
            [resource, ref namespace @ .., name]
                if parts.len() <= 3 && parts.iter().all(|part| is_name(part)) =>
            {
                Ok(Self {
                    resource: resource.to_owned(),
                    namespace: namespace.first().map(|&namespace| namespace.to_owned()),
                    name: name.to_owned(),
                })
            }
            _ => Err(format!(
                "`{text}` does not name an object\nwrite it as widgets/a, or widgets/my-namespace/a"
            )),
        }
    }
}

impl fmt::Display for ObjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default();
        write!(f, "{}/{namespace}{}", self.resource, self.name)
    }
}

written_as_text!(ObjectPath, "RESOURCE/NAME or RESOURCE/NAMESPACE/NAME", {"type": "string"});
