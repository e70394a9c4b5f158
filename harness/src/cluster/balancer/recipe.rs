//! What a load balancer's configuration is made from: a preset or a user's file, and the backends. Pure.

use std::collections::BTreeMap;

use crate::scenario::{Group, Node, Plan, Preset, Reload, Template};

#[derive(Clone, Debug)]
pub struct Recipe {
    pub base: Base,
    pub append: Option<Template>,
    pub backends: Vec<Node>,
    pub weights: BTreeMap<Node, u16>,
}

#[derive(Clone, Debug)]
pub enum Base {
    Preset(Preset),
    Templates(Vec<Template>),
    /// The files that an image or a cluster has, which are no templates.
    Given(Vec<Template>),
}

impl Recipe {
    /// The one that the scenario's `load_balancer` gives.
    pub fn initial(plan: &Plan) -> Self {
        let keys = plan.scenario.cluster.load_balancer.clone();
        let backends = keys.backends.unwrap_or_else(|| plan.topology.founders(Group::ControlPlanes));
        let change =
            Reload { preset: keys.preset, template: keys.template, append: keys.append, ..Reload::default() };
        Self { base: Base::Preset(Preset::default()), append: None, backends, weights: BTreeMap::new() }
            .changed(plan, &change)
    }

    /// The one to start on, where the scenario has `boot`.
    pub fn boot(plan: &Plan) -> Option<Self> {
        let template = plan.templates[plan.scenario.cluster.load_balancer.boot.as_ref()?].clone();
        Some(Self { base: Base::Templates(vec![template]), append: None, ..Self::initial(plan) })
    }

    /// With the texts that a reload changes. Its `backends` and `weights` name roles, which the caller resolves.
    pub fn changed(mut self, plan: &Plan, change: &Reload) -> Self {
        let template = change.template.as_ref().map(|paths| {
            let new = paths.iter().map(|path| plan.templates[path].clone()).collect();
            let old = if let Base::Templates(old) = &self.base { old.clone() } else { Vec::new() };
            Base::Templates(super::syntax(plan.scenario.cluster.load_balancer.kind()).merge(old, new))
        });
        self.base = template.or(change.preset.map(Base::Preset)).unwrap_or(self.base);
        self.append = change.append.as_ref().map(|text| plan.appends[text].clone()).or(self.append);
        self
    }

    /// Whether it asks for anything but every control plane, with the weight that its file gives.
    pub fn changes_servers(&self, plan: &Plan) -> bool {
        plan.topology.founders(Group::ControlPlanes).iter().any(|node| !self.backends.contains(node))
            || !self.weights.is_empty()
    }

    pub fn name(&self) -> String {
        match &self.base {
            Base::Preset(preset) => format!("the {preset} preset"),
            Base::Templates(files) | Base::Given(files) => {
                files.iter().map(|file| file.file.as_str()).collect::<Vec<_>>().join(" and ")
            }
        }
    }
}
