//! Scenarios: from YAML to a validated plan. Knows neither tokio nor Linux.
//!
//! A `Scenario` serialises to a scenario file that gives the same `Scenario` again.

mod balancer;
mod check;
mod cluster;
mod condition;
mod de;
mod diagnostic;
mod environment;
mod fault;
mod field_path;
mod forms;
mod hunt;
mod image;
mod informer;
mod kind;
mod load;
mod manifest;
mod metric;
mod name;
mod node;
mod object_name;
mod plan;
mod program;
mod reader;
pub mod rule;
mod schedule;
mod shard;
mod source;
mod template;
pub mod text;
mod topology;
mod units;
mod user_program;
mod validate;
mod validate_balancer;
mod validate_check;
mod validate_objects;
mod vars;
mod version;
mod workload;
pub mod yaml;

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::{
    balancer::*,
    check::*,
    cluster::*,
    condition::Condition,
    diagnostic::*,
    environment::*,
    fault::*,
    field_path::FieldPath,
    forms::OneOrMany,
    hunt::*,
    image::*,
    informer::*,
    load::*,
    metric::*,
    node::*,
    object_name::ObjectName,
    plan::*,
    program::*,
    schedule::*,
    shard::Shard,
    source::*,
    template::*,
    topology::*,
    units::*,
    user_program::*,
    vars::{Setting, references},
    version::Version,
    workload::*,
};

/// An experiment on a Kubernetes control plane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    #[serde(default = "one")]
    pub version: u32,
    /// By default the file's stem.
    #[serde(default)]
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// Decides the requests and every random choice; by default a fresh one, which is recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seed: Option<u64>,
    /// The folder to which paths are relative and in which commands run; by default this file's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dir: Option<PathBuf>,
    /// Values for `$name` and `${name}`, which `--set` can change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: IndexMap<String, Value>,
    #[serde(default)]
    pub cluster: ClusterSpec,
    /// Your own programs, each replica on a node of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub programs: IndexMap<String, UserProgram>,
    /// Steps that run once the cluster is ready, before anything is measured.
    #[serde(default, skip_serializing_if = "is_default")]
    pub setup: Vec<Step>,
    /// Conditions that hold from the first phase to the last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub environment: Environment,
    /// Named clients.
    #[serde(default = "default_load")]
    pub load: IndexMap<String, Load>,
    /// A scenario with a `workload` needs none.
    #[serde(default)]
    pub phases: Vec<Phase>,
    /// What `chaos hunt` plays, and `chaos run` where there are no phases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload: Vec<WorkloadStep>,
    /// How the workload's plays are waited for and compared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hunt: Hunt,
    /// Checks on the whole run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
    /// A command that must succeed once the last phase has settled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Vec<String>,
    /// With `false`, what serves only to explain stalls is left out, and the apiservers get no flag for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observe: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Phase {
    #[serde(default)]
    pub name: String,
    /// How long each trial lasts before it heals and settles.
    #[serde(rename = "for")]
    pub length: Time,
    /// The number of trials.
    #[serde(default = "one")]
    pub repeat: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub faults: Vec<Fault>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub checks: Vec<Check>,
    /// A command that must succeed once each trial has settled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verify: Vec<String>,
    /// It stands in for the phases of a scenario whose workload is played, and each play is one of its trials.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(skip)]
    pub is_workload: bool,
}

impl Phase {
    /// One with no faults and no checks, in which something else than the clock says what happens.
    fn standing_in(name: &str, is_workload: bool) -> Self {
        let (faults, checks, verify) = Default::default();
        Self { name: name.to_owned(), length: Time::secs(1), repeat: 1, faults, checks, verify, is_workload }
    }
}

impl Scenario {
    pub fn plays_workload(&self) -> bool {
        self.phases.iter().any(|phase| phase.is_workload)
    }

    /// The workload's steps without its faults. A step's number is its place among these, from 1.
    pub fn plain_steps(&self) -> Vec<&WorkloadStep> {
        self.workload.iter().filter(|step| step.is_plain()).collect()
    }

    /// Those of the phases and of the workload, each with its path, such as `phases/0/faults/1`.
    pub fn written_faults(&self) -> impl Iterator<Item = (String, &Fault)> {
        let of_phases = self.phases.iter().enumerate().flat_map(|(number, phase)| {
            let faults = phase.faults.iter().enumerate();
            faults.map(move |(index, fault)| (format!("phases/{number}/faults/{index}"), fault))
        });
        let steps = self.workload.iter().enumerate();
        of_phases.chain(
            steps.filter_map(|(index, step)| {
                Some((format!("workload/{index}/inject"), step.inject.as_ref()?))
            }),
        )
    }

    pub fn observes(&self) -> bool {
        self.observe != Some(false)
    }

    /// Those that the phases list, in which a sequence is one.
    pub fn faults(&self) -> impl Iterator<Item = &FaultKind> {
        self.phases.iter().flat_map(|phase| &phase.faults).map(|fault| &fault.kind)
    }

    /// With the steps of sequences, and each with the path of its keys, such as `phases/0/faults/1/reload`.
    pub fn all_faults(&self) -> impl Iterator<Item = (String, &FaultKind)> {
        self.written_faults().flat_map(|(path, fault)| fault.kind.with_steps(&path))
    }

    pub fn has_fault(&self, is_meant: impl Fn(&FaultKind) -> bool) -> bool {
        self.all_faults().any(|(_, kind)| is_meant(kind))
    }

    /// Of all trials, without their settling.
    pub fn length(&self) -> std::time::Duration {
        self.phases.iter().map(|phase| phase.length.0 * phase.repeat).sum()
    }

    pub fn all_checks(&self) -> impl Iterator<Item = &Check> {
        self.phases.iter().flat_map(|phase| &phase.checks).chain(&self.checks)
    }

    pub fn requests(&self) -> impl Iterator<Item = (&String, &Requests)> {
        self.load.iter().filter_map(
            |(name, load)| if let Load::Requests(keys) = load { Some((name, keys)) } else { None },
        )
    }

    /// The load whose objects the watches follow: the first that writes.
    pub fn watched(&self) -> Option<&String> {
        self.requests().find(|(_, requests)| requests.writes()).map(|(name, _)| name)
    }

    /// Requests a second, over all loads.
    pub fn total_rate(&self) -> f64 {
        self.rates().sum()
    }

    /// Of the loads that have one.
    pub fn rates(&self) -> impl Iterator<Item = f64> {
        self.load.values().filter_map(|load| match load {
            Load::Requests(keys) => Some(keys.rate.0),
            Load::Probe(keys) => Some(keys.rate.0),
            Load::Converge(keys) => Some(keys.rate.0),
            Load::Watch(_) | Load::Informer(_) | Load::Lease(_) | Load::Exec(_) => None,
        })
    }

    pub fn runs_commands(&self) -> bool {
        self.setup.iter().any(|step| !step.run.is_empty())
            || self.load.values().any(|load| matches!(load, Load::Exec(_)))
            || !self.programs.is_empty()
            || self.has_verify()
            || self.has_fault(|kind| matches!(kind, FaultKind::RunCommand(_)))
    }

    pub fn has_verify(&self) -> bool {
        !self.verify.is_empty() || self.phases.iter().any(|phase| !phase.verify.is_empty())
    }

    /// The `exec` loads and the programs, which may write their own timings under their names.
    pub fn self_timed(&self) -> impl Iterator<Item = &String> {
        let commands = self.load.iter().filter(|(_, load)| matches!(load, Load::Exec(_)));
        commands.map(|(name, _)| name).chain(self.programs.keys())
    }

    /// Takes phases out, with the loads that run in no other and the checks on those.
    pub fn retain_phases(&mut self, keep: impl FnMut(&Phase) -> bool) {
        self.phases.retain(keep);
        self.load.retain(|_, load| {
            let during = load.during_mut();
            let is_constant = during.is_empty();
            during.retain(|name| self.phases.iter().any(|phase| phase.name == *name));
            is_constant || !during.is_empty()
        });
        let is_known = |load: &String| self.load.contains_key(load) || self.programs.contains_key(load);
        for checks in self.phases.iter_mut().map(|phase| &mut phase.checks).chain([&mut self.checks]) {
            checks.retain(|check| check.labels.load.as_ref().is_none_or(is_known));
        }
    }

    /// The name, made safe as a folder's.
    pub fn slug(&self) -> String {
        slug(&self.name)
    }

    pub fn to_yaml(&self) -> String {
        let mut written = serde_json::to_value(self).expect("a scenario has only text keys");
        if let Some(keys) = written.as_object_mut().filter(|_| self.plays_workload()) {
            keys.retain(|key, _| key != "phases" && key != "load");
        }
        serde_saphyr::to_string(&vars::protect(written)).expect("any JSON is YAML")
    }

    /// A JSON Schema for editors. Any value may also be a var.
    pub fn schema() -> Value {
        let allow_vars = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
            let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
            for property in properties.into_iter().flat_map(|properties| properties.values_mut()) {
                let description = property.get("description").cloned();
                *property = json!({"anyOf": [property, {"type": "string", "pattern": "\\$"}]});
                if let Some(description) = description {
                    property["description"] = description;
                }
            }
        });
        let settings = schemars::generate::SchemaSettings::draft2020_12().with_transform(allow_vars);
        settings.into_generator().into_root_schema_for::<Self>().to_value()
    }
}

/// A text, made safe as a folder's name.
pub fn slug(text: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '-' };
    let slug: String = text.chars().take(60).map(safe).collect();
    Some(slug.trim_matches(['.', '-'])).filter(|slug| !slug.is_empty()).unwrap_or("scenario").to_owned()
}

pub fn yaml_as_json(text: &str) -> Option<Value> {
    Value::deserialize(&yaml::document(text).ok()?).ok()
}

/// A seed of its own for each use of the run's seed, so that no use disturbs another.
pub fn derive_seed(seed: u64, purpose: &str) -> u64 {
    // FNV-1a, which unlike the standard hasher is the same in every release.
    let bytes = seed.to_le_bytes().into_iter().chain(purpose.bytes());
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The message for an unknown name, with a hint on its second line.
fn unknown<S: AsRef<str>>(what: &str, name: &str, valid: &[S]) -> String {
    format!("unknown {what} `{name}`\n{}", suggest(name, valid))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn one() -> u32 {
    1
}

fn default_load() -> IndexMap<String, Load> {
    [("api".to_owned(), Load::Requests(Requests::default()))].into()
}
