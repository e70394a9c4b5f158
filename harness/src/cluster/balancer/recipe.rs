//! What a load balancer's configuration is made from: a preset or a user's file, and the backends. Pure.

use crate::scenario::{Group, Node, Plan, Preset, Reload, Template};

#[derive(Clone, Debug)]
pub struct Recipe {
    pub base: Base,
    pub append: Option<Template>,
    pub backends: Vec<Node>,
}

#[derive(Clone, Debug)]
pub enum Base {
    Preset(Preset),
    Template(Template),
    /// A file that an image or a cluster has, which is no template.
    Given {
        name: String,
        text: String,
    },
}

impl Recipe {
    /// The one that the scenario's `load_balancer` gives.
    pub fn initial(plan: &Plan) -> Self {
        let keys = plan.scenario.cluster.load_balancer.clone();
        let backends = keys.backends.unwrap_or_else(|| plan.topology.group(Group::ControlPlanes));
        let change =
            Reload { preset: keys.preset, template: keys.template, append: keys.append, ..Reload::default() };
        Self { base: Base::Preset(Preset::default()), append: None, backends }.changed(plan, &change)
    }

    /// The one to start on, where the scenario has `boot`.
    pub fn boot(plan: &Plan) -> Option<Self> {
        let template = plan.templates[plan.scenario.cluster.load_balancer.boot.as_ref()?].clone();
        Some(Self { base: Base::Template(template), append: None, ..Self::initial(plan) })
    }

    /// With the texts that a reload changes. Its `backends` are roles, which the caller resolves.
    pub fn changed(mut self, plan: &Plan, change: &Reload) -> Self {
        let template = change.template.as_ref().map(|path| Base::Template(plan.templates[path].clone()));
        self.base = template.or(change.preset.map(Base::Preset)).unwrap_or(self.base);
        self.append = change.append.as_ref().map(|text| plan.appends[text].clone()).or(self.append);
        self
    }

    pub fn name(&self) -> String {
        match &self.base {
            Base::Preset(preset) => format!("the {preset} preset"),
            Base::Template(template) => template.file.clone(),
            Base::Given { name, .. } => name.clone(),
        }
    }
}
