//! `summary.json`: the judgement of a run. Times are seconds, and sizes bytes.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use super::{Cause, Verdict, episodes, words};
use crate::{
    history::{ImageUsed, Micros, Outcome},
    scenario::{Check, IpFamily, Metric, Node},
};

/// Rises when a release corrects how runs are judged. A summary with a lower number is judged again from its history.
pub const RULES: u32 = 3;

pub type Metrics = IndexMap<String, Number>;

/// Written without a fraction where it has none, so that a count reads as an integer.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Number(pub f64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    #[serde(default)]
    pub rules: u32,
    pub scenario: String,
    pub description: String,
    pub verdict: Verdict,
    /// Why the run did not play all its phases.
    #[serde(default)]
    pub cut_short: Option<String>,
    pub seed: u64,
    pub started: String,
    pub duration_s: Micros,
    pub command: String,
    pub settings: Vec<String>,
    pub vars: IndexMap<String, Value>,
    pub setup: Setup,
    pub metrics: Metrics,
    #[serde(flatten)]
    pub apart: Apart,
    pub phases: Vec<PhaseSummary>,
    pub faults: Vec<FaultSummary>,
    pub checks: Vec<CheckResult>,
    #[serde(default)]
    pub episodes: Vec<Episode>,
    /// Of the requests that were traced.
    #[serde(default)]
    pub slowest: Vec<SlowRequest>,
    pub findings: Vec<String>,
    /// Why it cannot pass, whatever its checks say.
    pub doubts: Vec<String>,
    pub caveats: Vec<String>,
    pub accuracy: Accuracy,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Apart {
    /// The metrics of each of the scenario's `programs`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub programs: IndexMap<String, Metrics>,
    /// Those of each load whose samples count only under its own name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub loads: IndexMap<String, Metrics>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub backend: String,
    pub shaper: Option<String>,
    pub ready_s: Option<Micros>,
    pub versions: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, ImageUsed>,
    pub control_planes: u8,
    /// The number of etcd's members, where they have nodes of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_etcd: Option<u8>,
    pub ip_family: IpFamily,
    pub cores: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseSummary {
    pub name: String,
    /// Those that began.
    pub trials: usize,
    pub metrics: Metrics,
    #[serde(flatten)]
    pub apart: Apart,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub split: Vec<Split>,
}

/// A stretch in which requests stalled or failed for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Episode {
    /// In which it began. None before the first.
    pub phase: Option<String>,
    /// When the first of them was due, and when the last ended.
    pub start_s: Micros,
    pub end_s: Micros,
    pub requests: usize,
    pub failed: usize,
    pub stalled: usize,
    pub slowest_s: Micros,
    /// The loads and the programs that sent them.
    pub of: Vec<String>,
    pub cause: Cause,
    /// The cause, and what it led to.
    pub chain: Vec<Cause>,
    pub because: String,
    pub evidence: Vec<String>,
    pub remedy: String,
    pub log: Vec<String>,
}

/// Where a request's time went. A part that was not measured is None.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub client_s: Option<Micros>,
    pub network_s: Option<Micros>,
    pub queue_s: Option<Micros>,
    pub admission_s: Option<Micros>,
    pub etcd_s: Option<Micros>,
    pub apiserver_s: Option<Micros>,
}

/// The median of each part, over a sample of `writes` or of `reads`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub of: String,
    pub requests: usize,
    #[serde(flatten)]
    pub parts: Parts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowRequest {
    pub due_s: Micros,
    pub latency_s: Micros,
    pub load: String,
    pub verb: String,
    pub node: Option<Node>,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub parts: Parts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultSummary {
    pub kind: String,
    pub text: String,
    /// None for the environment.
    pub phase: Option<String>,
    pub trial: Option<u32>,
    /// As planned, from the trial's start.
    pub at_s: Option<Micros>,
    /// As it happened, from the run's start.
    pub start_s: Micros,
    pub end_s: Option<Micros>,
    pub nodes: Vec<Node>,
    /// The fault, and its healing too.
    pub confirmed: bool,
    pub evidence: Map<String, Value>,
    /// For a step, the index of the fault that it is part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_of: Option<usize>,
    /// For a step that has none of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

/// What the clients felt from a step's start until the next one's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub requests: usize,
    pub errors: usize,
    pub stalled: usize,
    pub slowest_s: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub check: String,
    pub phase: Option<String>,
    pub value: Option<Number>,
    pub verdict: Verdict,
    pub standing: bool,
    pub unbounded: bool,
    pub reason: Option<String>,
    /// For one that failed, those of the requests that count against it, the commonest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
}

/// The instrument's own error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    pub send_lateness_p99_s: Option<Micros>,
    pub send_lateness_max_s: Option<Micros>,
    /// The furthest that the median of a route's probes was from the delay asked.
    pub delay_error_s: Option<Micros>,
    pub starved_s: usize,
    /// CPU seconds: of all the run's processes, of the harness among them, and outside the run.
    pub run_cpu_s: Micros,
    pub harness_cpu_s: Micros,
    pub outside_cpu_s: Micros,
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Self(value)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.fract() == 0.0 {
            serializer.serialize_i64(self.0 as i64)
        } else {
            serializer.serialize_f64(self.0)
        }
    }
}

impl Summary {
    /// The scenario's name, with what `--set` changed. Runs with one title are runs of one experiment.
    pub fn title(&self) -> String {
        self.settings.iter().fold(self.scenario.clone(), |title, setting| format!("{title} {setting}"))
    }

    /// The causes of its episodes, a sentence each, and then its findings.
    pub fn found(&self) -> Vec<String> {
        [episodes::findings(&self.episodes), self.findings.clone()].concat()
    }

    /// Each failed check, with its phase and its value.
    pub fn failures(&self) -> Vec<String> {
        let describe = |check: &CheckResult| {
            let place = check.phase.as_ref().map(|phase| format!(" in {phase}")).unwrap_or_default();
            format!("{}{place} (it was {})", check.check, check.shown_value())
        };
        self.checks.iter().filter(|check| check.verdict == Verdict::Fail).map(describe).collect()
    }

    /// In few words, why it did not pass.
    pub fn why(&self) -> String {
        let doubt = self.doubts.first().or(self.checks.iter().find_map(|check| check.reason.as_ref()));
        if self.verdict == Verdict::Inconclusive {
            doubt.cloned().unwrap_or_default()
        } else {
            self.failures().join("; ")
        }
    }

    /// How it was run, as names and values.
    pub fn conditions(&self) -> Vec<(String, String)> {
        let Setup { backend, shaper, versions, images, control_planes, ip_family, cores, .. } = &self.setup;
        let lab = [
            ("backend", backend.clone()),
            ("shaper", shaper.as_deref().unwrap_or("none").to_owned()),
            ("control planes", control_planes.to_string()),
            ("IP family", format!("{ip_family:?}").to_lowercase()),
            ("cores", cores.to_string()),
        ];
        let vars = self.vars.iter().map(|(name, value)| {
            (format!("${name}"), value.as_str().map_or(value.to_string(), str::to_owned))
        });
        versions
            .clone()
            .into_iter()
            .chain(images.iter().map(|(program, image)| {
                (format!("{program} image"), format!("{} ({})", image.name, image.digest))
            }))
            .chain(lab.map(|(name, value)| (name.to_owned(), value)))
            .chain(
                self.setup.external_etcd.map(|count| ("external etcd members".to_owned(), count.to_string())),
            )
            .chain(vars)
            .collect()
    }
}

impl CheckResult {
    pub fn metric(&self) -> Option<Metric> {
        self.check.parse::<Check>().ok().map(|check| check.metric)
    }

    /// Such as "cause: `slow_disk`".
    pub fn shown_causes(&self) -> Option<String> {
        let names = words::list(self.causes.iter().map(|cause| format!("`{cause}`")));
        let label = if self.causes.len() == 1 { "cause" } else { "causes" };
        (!self.causes.is_empty()).then(|| format!("{label}: {names}"))
    }

    /// The value with its unit.
    pub fn shown_value(&self) -> String {
        let shown = self.value.zip(self.metric()).map(|(value, metric)| words::value(value.0, metric.unit()));
        shown.map_or("–".to_owned(), |shown| if self.unbounded { format!("over {shown}") } else { shown })
    }
}
