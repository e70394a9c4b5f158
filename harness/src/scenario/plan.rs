//! Turns a source into a plan: the resolved scenario with the contents of the files that it names.
//!
//! Everything that can be wrong with the input is found here, before anything starts.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{reader::Reader, rule::Refusal, yaml::Yaml, *};

pub const MAX_MANIFESTS: Size = Size(16 << 20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub scenario: Scenario,
    pub topology: Topology,
    /// The load balancer's and keepalived's templates and scripts, by the path that the scenario gives.
    pub templates: BTreeMap<PathBuf, Template>,
    /// Kubernetes objects, by the path that the scenario gives.
    pub manifests: BTreeMap<PathBuf, Vec<serde_json::Value>>,
    /// The text of each `append`, with its place in the scenario.
    pub appends: BTreeMap<String, Template>,
    pub warnings: Vec<String>,
    /// What the load balancer's file has decided, for the result's caveats.
    pub notes: Vec<String>,
    /// The vars that were set and change nothing.
    pub unused: Vec<String>,
    /// The scenario's name and text, for a mistake that shows only in the run.
    written: (String, String),
}

/// What the command line changes in a scenario.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub settings: Vec<Setting>,
    pub seed: Option<u64>,
    /// That of a cluster which exists already.
    pub shape: Option<Shape>,
    /// One phase with no faults and no checks takes the place of the scenario's.
    pub idle: bool,
    /// The workload takes the place of the scenario's phases, loads and checks.
    pub hunt: bool,
    /// The load balancer's files are for a cluster that exists, and are not to be fitted to the lab.
    pub as_written: bool,
    /// For each phase, the `for` and the `repeat` that take the place of its own.
    pub trials: Vec<(Time, u32)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub control_planes: u8,
    pub family: IpFamily,
    pub balancer: BalancerKind,
}

/// Builds the folder of a kustomization into manifests, or says why it cannot.
pub type Kustomize = fn(&Path) -> Result<String, String>;

impl Plan {
    pub fn new(source: &Source, overrides: &Overrides, kustomize: Kustomize) -> Result<Self, Diagnostic> {
        let blame = |problem: Problem| problem.in_file(&source.label, &source.text);
        let mut root = yaml::document(&source.text).map_err(blame)?;
        let used = vars::substitute(&mut root, &overrides.settings).map_err(blame)?;
        tuck_in_common_keys(&mut root);
        let mut scenario = Scenario::deserialize(&root).map_err(blame)?;
        let folder = match (&source.folder, &scenario.dir) {
            (Folder::Disk(folder), Some(dir)) => Folder::Disk(folder.join(dir)),
            (folder, _) => folder.clone(),
        };
        let reader = Reader { source, root: &root, folder };

        if root.get("name").is_none() {
            scenario.name = source.stem();
        }
        scenario.seed = overrides.seed.or(scenario.seed);
        scenario.environment.apply_profile();
        for (index, phase) in
            scenario.phases.iter_mut().enumerate().filter(|(_, phase)| phase.name.is_empty())
        {
            phase.name = format!("phase-{}", index + 1);
        }
        for (phase, &(length, repeat)) in scenario.phases.iter_mut().zip(&overrides.trials) {
            phase.length = length;
            phase.repeat = repeat;
        }
        reader.apply_kind_config(&mut scenario.cluster)?;
        let mut notes = Vec::new();
        let mut warnings = Vec::new();
        if overrides.idle {
            if scenario.phases.is_empty() && root.get("load").is_none() {
                scenario.load.clear();
            }
            scenario.retain_phases(|_| false);
            scenario.phases.push(Phase::standing_in("up", false));
            scenario.workload.clear();
            scenario.checks.clear();
            scenario.verify.clear();
        } else if overrides.hunt || (scenario.phases.is_empty() && !scenario.workload.is_empty()) {
            let has_load = root.get("load").is_some() && !scenario.load.is_empty();
            if overrides.hunt {
                scenario.checks.clear();
            } else if has_load {
                warnings.push("No `load` runs beside a `workload`.".to_owned());
            }
            scenario.load.clear();
            scenario.phases = vec![Phase::standing_in("workload", true)];
        } else if !scenario.workload.is_empty() {
            notes.push(
                "The phases were played, and the `workload` was not: `chaos hunt` plays that.".to_owned(),
            );
        }
        if let Some(shape) = overrides.shape {
            scenario.cluster.control_planes = shape.control_planes;
            scenario.cluster.ip_family = shape.family;
            let kind = &mut scenario.cluster.load_balancer.kind;
            *kind = kind.or(Some(shape.balancer).filter(|kind| !is_default(kind)));
        }
        reader.recognise_kind(&mut scenario.cluster.load_balancer)?;
        let topology = Topology::of_scenario(&scenario);
        validate::scenario(&scenario, &topology).map_err(|refusal| reader.refuse(refusal))?;

        let (templates, manifests, appends, unused) = Default::default();
        let written = (source.label.clone(), source.text.clone());
        let mut plan =
            Self { scenario, topology, templates, manifests, appends, warnings, notes, unused, written };
        plan.read_files(&reader, kustomize)?;
        validate_objects::plan(&plan).map_err(|refusal| reader.refuse(refusal))?;
        plan.warn_of_mistakes(overrides, |name| used.contains(name));
        let has_binary = Tool::all().any(|tool| tool.keys(&plan.scenario.cluster).binary.is_some())
            || plan
                .scenario
                .has_fault(|kind| matches!(kind, FaultKind::Restart(keys) if keys.binary.is_some()));
        let has_files = has_binary
            || plan.scenario.runs_commands()
            || plan.templates.len() + plan.appends.len() + plan.manifests.len() > 0;
        plan.scenario.dir = match reader.folder {
            Folder::Disk(folder) if has_files => Some(folder.components().collect()),
            Folder::BuiltIn(_) if has_files => std::env::current_dir().ok(),
            _ => None,
        };
        Ok(plan)
    }

    /// Now that it is known how many workers there are, refuses a fault that names another.
    pub fn set_workers(&mut self, count: u16) -> rule::Checked {
        self.topology = Topology::of_scenario(&self.scenario).with_workers(count);
        validate::scenario(&self.scenario, &self.topology)
    }

    /// Whether the scenario itself has a key, such as `cluster/apiserver/port`.
    pub fn gives(&self, path: &str) -> bool {
        let Ok(root) = yaml::document(&self.written.1) else { return false };
        path.split('/').try_fold(&root, |node, key| node.get(key)).is_some()
    }

    /// Takes the cluster's keys as the load balancer's file has completed them.
    pub fn set_cluster(&mut self, cluster: ClusterSpec) -> rule::Checked {
        self.scenario.cluster = cluster;
        self.topology = Topology::of_scenario(&self.scenario);
        validate::scenario(&self.scenario, &self.topology)
    }

    /// Reads one fault in a scenario's syntax, for this plan's cluster. The files it names join the plan.
    pub fn read_fault(&mut self, source: &Source) -> Result<Fault, Diagnostic> {
        let blame = |problem: Problem| problem.in_file(&source.label, &source.text);
        let root = yaml::document(&source.text).map_err(blame)?;
        let fault = Fault::deserialize(&root).map_err(blame)?;
        let reader = Reader { source, root: &root, folder: source.folder.clone() };
        let checked = fault.check(&self.topology).and(validate::is_recorded(&fault, &self.scenario));
        checked.map_err(|refusal| reader.refuse(refusal))?;
        for (path, kind) in fault.kind.with_steps("") {
            if let FaultKind::Reload(reload) = kind {
                let signal = validate_balancer::signal(reload, self.scenario.cluster.load_balancer.kind());
                rule::under(&path, signal).map_err(|refusal| reader.refuse(refusal))?;
                self.read_templates(&reader, &path, &reload.template, &reload.append)?;
            }
        }
        Ok(fault)
    }

    /// Bad input at a key, such as `programs/operator/command`. A second line of the message is a hint.
    pub fn blame(&self, path: &str, message: impl std::fmt::Display) -> Diagnostic {
        let (label, text) = self.written.clone();
        let source = Source { label, text, folder: Folder::Disk(self.dir().to_owned()) };
        source.blame(Refusal { path: path.to_owned(), problem: Problem::explained(message) })
    }

    /// The folder in which commands run and to which paths are relative.
    pub fn dir(&self) -> &Path {
        self.scenario.dir.as_deref().unwrap_or(Path::new("."))
    }

    pub fn seed(&self) -> u64 {
        self.scenario.seed.unwrap_or_default()
    }

    fn read_files(&mut self, reader: &Reader<'_>, kustomize: Kustomize) -> Result<(), Diagnostic> {
        let scenario = self.scenario.clone();
        let balancer = &scenario.cluster.load_balancer;
        self.read_templates(reader, "cluster/load_balancer", &balancer.template, &balancer.append)?;
        if let Some(path) = &balancer.boot {
            self.templates.insert(path.clone(), reader.template("cluster/load_balancer/boot", path)?);
        }
        let Keepalived { template, scripts, .. } = &balancer.keepalived;
        let files = template.iter().flat_map(|files| files.iter()).map(|path| ("template", path));
        for (key, path) in files.chain(scripts.values().map(|path| ("scripts", path))) {
            let (file, text) = reader.file(&format!("cluster/load_balancer/keepalived/{key}"), path)?;
            self.templates.insert(path.clone(), Template::whole(file, text));
        }
        for (path, kind) in scenario.all_faults() {
            if let FaultKind::Reload(reload) = kind {
                self.read_templates(reader, &path, &reload.template, &reload.append)?;
            }
        }
        for (index, step) in scenario.setup.iter().enumerate() {
            if let Some(path) = &step.apply {
                self.manifests
                    .insert(path.clone(), reader.objects(&format!("setup/{index}/apply"), path, kustomize)?);
            }
        }
        for (index, step) in scenario.workload.iter().enumerate() {
            if let Some((key, path)) = step.file() {
                let objects = reader.objects(&format!("workload/{index}/{key}"), path, kustomize)?;
                self.manifests.insert(path.clone(), objects);
            }
        }
        for (name, load) in &scenario.load {
            if let Some(path) = load.resource() {
                let key = format!("load/{name}/{}/resource", load.kind());
                let objects = reader.objects(&key, path, kustomize)?;
                if objects.len() > 1 {
                    return Err(reader.refuse_at(
                        &key,
                        format!("`resource` is one object, but this file has {}", objects.len()),
                    ));
                }
                self.manifests.insert(path.clone(), objects);
            }
        }
        Ok(())
    }

    fn read_templates(
        &mut self,
        reader: &Reader<'_>,
        parent: &str,
        files: &Option<Files>,
        append: &Option<String>,
    ) -> Result<(), Diagnostic> {
        for path in files.iter().flat_map(|files| files.iter()) {
            self.templates.insert(path.clone(), reader.template(&format!("{parent}/template"), path)?);
        }
        if let Some(text) = append {
            let first_line = reader.root.locate(&format!("{parent}/append")).line;
            self.appends.insert(
                text.clone(),
                Template { file: reader.source.label.clone(), first_line, text: text.clone() },
            );
        }
        Ok(())
    }

    fn warn_of_mistakes(&mut self, overrides: &Overrides, is_used: impl Fn(&str) -> bool) {
        let in_templates =
            |name: &str| self.templates.values().chain(self.appends.values()).any(|t| t.text.contains(name));
        for setting in overrides
            .settings
            .iter()
            .filter(|setting| !is_used(&setting.name) && !in_templates(&setting.name))
        {
            self.warnings
                .push(format!("--set {setting} changes nothing: the scenario does not use that var."));
            self.unused.push(setting.name.clone());
        }
        for phase in &self.scenario.phases {
            for fault in &phase.faults {
                if let Some(length) = fault
                    .length
                    .filter(|length| fault.when.is_none() && fault.at.0 + length.0 > phase.length.0)
                {
                    self.warnings.push(format!(
                        "The phase `{}` ends after {}, and cuts short its `{}` at {} for {length}.",
                        phase.name,
                        phase.length,
                        fault.kind.name(),
                        fault.at
                    ));
                }
            }
        }
        let cluster = &self.scenario.cluster;
        let is_among_control_planes = |kind: &FaultKind| {
            let (FaultKind::Netem(Netem { between, .. }) | FaultKind::Partition(Partition { between, .. })) =
                kind
            else {
                return false;
            };
            between.as_ref().is_some_and(|sides| {
                sides.iter().all(|side| side[..] == [Selector::Group(Group::ControlPlanes)])
            })
        };
        if cluster.etcd.external.is_some() && self.scenario.has_fault(is_among_control_planes) {
            self.warnings.push(
                "With external etcd nothing passes between the control planes. For etcd's own traffic, write `between: etcd-members`."
                    .to_owned(),
            );
        }
        if self.scenario.environment.peer_rtt.is_some() && self.topology.group(Group::EtcdMembers).len() == 1
        {
            self.warnings.push("`peer_rtt` changes nothing: etcd has only one member.".to_owned());
        }
        let args = &self.scenario.cluster.load_balancer.args;
        let words: Vec<&str> = args.iter().flat_map(|arg| arg.split_whitespace()).collect();
        for pair in words
            .windows(2)
            .filter(|pair| ["-sf", "-st"].contains(&pair[0]) && pair[1].parse::<u32>().is_ok())
        {
            self.warnings.push(format!(
                "`{}` names a fixed process id. In a container that id is soon the load balancer's own, and it then stops itself \
                 with status 0. The master passes this flag at each reload by itself: remove it.",
                pair.join(" ")
            ));
        }
    }
}

/// The keys that every load has may stand beside its kind, as a fault's `at` does, or under it.
fn tuck_in_common_keys(root: &mut Yaml) {
    let loads = root.entries_mut().filter(|(key, _)| key.text() == Some("load"));
    for (_, load) in loads.flat_map(|(_, loads)| loads.entries_mut()) {
        let yaml::Value::Map(entries) = &mut load.value else { continue };
        let is_common = |(key, _): &(Yaml, Yaml)| matches!(key.text(), Some("during" | "service_account"));
        let (common, kinds): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(is_common);
        if let [(kind, keys)] = &kinds[..]
            && matches!(keys.value, yaml::Value::Map(_) | yaml::Value::Null)
            && !common.is_empty()
        {
            let value = yaml::Value::Map([keys.entries(), &common].concat());
            *entries = vec![(kind.clone(), Yaml { value, ..keys.clone() })];
        }
    }
}
