//! Where a run's nodes live, and all that must be found or fetched for that before anything starts.

use anyhow::{Context, Result};

use super::{BackendConfig, Capabilities, attached::credentials, for_faults, images};
use crate::{
    cluster::Binaries,
    history::Observer,
    host::Signals,
    lab::{attached::DiscoveredCluster, network::ShaperChoice},
    scenario::{Mirror, Plan, Shape},
    tools,
};

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub backend: BackendKind,
    pub shaper: ShaperChoice,
    pub mirror: Option<Mirror>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum BackendKind {
    #[default]
    Native,
    Docker,
    /// With the cluster's name.
    Attach(String),
}

/// What a look at the target has shown.
pub struct Discovery {
    pub capabilities: Capabilities,
    cluster: Option<DiscoveredCluster>,
}

impl BackendKind {
    /// An attached cluster may turn out to have others.
    pub fn capabilities(&self) -> Capabilities {
        match self {
            Self::Native => Capabilities::NATIVE,
            Self::Docker => Capabilities::DOCKER,
            Self::Attach(_) => Capabilities::ATTACHED,
        }
    }
}

impl Discovery {
    /// `None` where the scenario decides it.
    pub fn shape(&self) -> Option<Shape> {
        self.cluster.as_ref().map(DiscoveredCluster::shape)
    }
}

impl Target {
    /// Those that choose it. The mirror changes nothing in a run, and is left out.
    pub fn flags(&self) -> Vec<String> {
        let backend = match &self.backend {
            BackendKind::Native => None,
            BackendKind::Docker => Some(["--backend".to_owned(), "docker".to_owned()]),
            BackendKind::Attach(name) => Some(["--attach".to_owned(), name.clone()]),
        };
        let shaper = (self.shaper != ShaperChoice::Auto)
            .then(|| ["--shaper".to_owned(), format!("{:?}", self.shaper).to_lowercase()]);
        backend.into_iter().chain(shaper).flatten().collect()
    }

    /// Changes nothing, but for removing what dead runs left.
    pub fn discover(&self, signals: &Signals, observer: &mut dyn Observer) -> Result<Discovery> {
        let BackendKind::Attach(name) = &self.backend else {
            return Ok(Discovery { capabilities: self.backend.capabilities(), cluster: None });
        };
        images::wait_for(signals, async {
            let engine = images::tidy_engine(observer).await?;
            let cluster = DiscoveredCluster::take(&engine, name).await?;
            let found = credentials(&engine, &cluster.control_planes).await;
            found.context("chaos attaches only to clusters that kubeadm made")?;
            Ok(Discovery { capabilities: Capabilities::of(&cluster), cluster: Some(cluster) })
        })
    }

    /// Finds the programs, and makes or pulls the images.
    pub fn prepare(
        &self,
        discovery: Discovery,
        plan: &Plan,
        signals: &Signals,
        observer: &mut dyn Observer,
    ) -> Result<(Binaries, BackendConfig)> {
        if let Some(cluster) = discovery.cluster {
            return Ok((Binaries::default(), images::for_attaching(cluster, signals, observer)?));
        }
        if self.backend == BackendKind::Docker {
            return images::for_docker(plan, self.mirror.as_ref(), signals, observer);
        }
        let mut binaries = Binaries::default();
        for (tool, found) in tools::provide_all(plan, observer)? {
            binaries.modules = binaries.modules.or(tools::modules(tool, &found.path));
            binaries.programs.insert(tool, found);
        }
        for_faults::add_programs(&mut binaries, plan)?;
        Ok((binaries, BackendConfig::Native))
    }
}
