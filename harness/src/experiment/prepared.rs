//! A scenario that has passed every check that needs nothing started.

use crate::{
    cluster::balancer::{self, config},
    history::Observer,
    host::Signals,
    provision::{Capabilities, Discovery, Target},
    scenario::{Diagnostic, FaultKind, Folder, Overrides, Plan, Problem, Setting, Source},
    tools,
};

pub struct Fitted {
    pub prepared: Prepared,
    pub discovery: Discovery,
}

#[derive(Clone)]
pub struct Prepared {
    pub plan: Plan,
    pub(super) source: Source,
    pub(super) overrides: Overrides,
}

impl Prepared {
    pub fn new(source: &Source, overrides: &Overrides) -> Result<Self, Diagnostic> {
        let mut plan = Plan::new(source, overrides, tools::kustomize)?;
        let fits = !overrides.as_written && overrides.shape.is_none();
        let given_hosts = plan.scenario.cluster.load_balancer.hosts.clone();
        if fits {
            let (cluster, notes) = config::complete(&plan)?;
            plan.set_cluster(cluster).map_err(|refusal| source.blame(refusal))?;
            plan.notes.extend(notes);
        }
        balancer::rehearse(&plan, fits, &given_hosts)?;
        if matches!(source.folder, Folder::Disk(_)) {
            missing_command(&plan).map_or(Ok(()), Err)?;
        }
        Ok(Self { plan, source: source.clone(), overrides: overrides.clone() })
    }

    /// The scenario as it will run on a target. A cluster that exists decides its own size and family.
    pub(super) fn fit(
        mut self,
        target: &Target,
        signals: &Signals,
        observer: &mut dyn Observer,
    ) -> anyhow::Result<Fitted> {
        let discovery = target.discover(signals, observer)?;
        if let shape @ Some(_) = discovery.shape() {
            self = Self::new(&self.source, &Overrides { shape, ..self.overrides })?;
        }
        Ok(Fitted { prepared: self.within(discovery.capabilities)?, discovery })
    }

    /// Refuses what a backend cannot do, or does not have.
    pub(super) fn within(mut self, capabilities: Capabilities) -> Result<Self, Diagnostic> {
        let checked =
            capabilities.check(&self.plan.scenario).and(self.plan.set_workers(capabilities.workers));
        checked.map_err(|refusal| self.source.blame(refusal))?;
        if self.overrides.idle && capabilities.lacks("join").is_none() {
            self.plan.topology.add_spares_for_all();
        }
        Ok(self)
    }

    /// For an incident as it is shipped, the command with which it passes.
    pub fn fixed_command(&self) -> Option<String> {
        let flags = self.source.fix().filter(|_| self.overrides.settings.is_empty())?;
        Some(format!("chaos run {} {flags}", super::launch::shell_word(&self.source.label)))
    }

    /// For `chaos up`.
    pub fn without_phases(self) -> Result<Self, Diagnostic> {
        Self::new(&self.source, &Overrides { idle: true, ..self.overrides })
    }

    /// The same with further vars set, and this seed.
    pub(super) fn with(&self, settings: &[Setting], seed: u64) -> Result<Self, Diagnostic> {
        let settings = [&self.overrides.settings, settings].concat();
        Self::new(&self.source, &Overrides { settings, seed: Some(seed), ..self.overrides.clone() })
    }

    /// The same with what `--vary` sets, which must change something.
    pub(super) fn varied(
        &self,
        settings: &[Setting],
        capabilities: Capabilities,
    ) -> Result<Self, Diagnostic> {
        let refuse = |message: String| Err(Problem::new(message).in_file("--vary", ""));
        let mut names: Vec<&String> = self.overrides.settings.iter().map(|setting| &setting.name).collect();
        for Setting { name, .. } in settings {
            if names.contains(&name) {
                return refuse(format!("`{name}` is given by more than one --vary or --set"));
            }
            names.push(name);
        }
        let varied = self.with(settings, 0)?.within(capabilities)?;
        match settings.iter().find(|setting| varied.plan.unused.contains(&setting.name)) {
            Some(unused) => refuse(format!("the scenario declares `{}` but does not use it", unused.name)),
            None => Ok(varied),
        }
    }
}

/// The first command of a program, a `run` or a `verify` that is not there. A `setup` step may yet build one that has a path.
pub(super) fn missing_command(plan: &Plan) -> Option<Diagnostic> {
    let scenario = &plan.scenario;
    let on_host =
        scenario.programs.iter().filter(|(_, keys)| keys.image.is_none() && !keys.env.contains_key("PATH"));
    let programs = on_host.map(|(name, keys)| (format!("programs/{name}/command"), &keys.command));
    let phases = scenario
        .phases
        .iter()
        .enumerate()
        .map(|(index, phase)| (format!("phases/{index}/verify"), &phase.verify));
    let steps = scenario.all_faults().filter_map(|(path, kind)| match kind {
        // etcdctl is looked for beside etcd.
        FaultKind::RunCommand(keys) if keys.command[0] != "etcdctl" => {
            Some((path + "/command", &keys.command))
        }
        _ => None,
    });
    let workload = scenario
        .workload
        .iter()
        .enumerate()
        .map(|(index, step)| (format!("workload/{index}/run"), &step.run));
    let steps = steps.chain(workload);
    let may_be_built = scenario.setup.iter().any(|step| !step.run.is_empty());
    programs.chain(phases).chain(steps).chain([("verify".to_owned(), &scenario.verify)]).find_map(
        |(key, command)| {
            let name = command.first().filter(|name| !name.contains("$("))?;
            let why = if name.contains(' ') && tools::resolve(name.as_ref(), plan.dir()).is_none() {
                "is taken for one word\nwrite each word as an item of the list"
            } else if name.contains('/') {
                let is_there = may_be_built || tools::resolve(name.as_ref(), plan.dir()).is_some();
                (!is_there)
                    .then_some("is not an executable file\npaths are relative to the scenario's folder")?
            } else {
                tools::which(name).is_none().then_some(
                    "is not in the tools folder or on PATH\nfor a file beside the scenario, start with ./",
                )?
            };
            Some(plan.blame(&format!("{key}/0"), format!("`{name}` {why}")))
        },
    )
}
