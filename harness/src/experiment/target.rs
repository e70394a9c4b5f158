//! Where a run's nodes live, and whether a scenario fits there. What does not is refused before anything starts.

use anyhow::{Context, Result};

use super::{Observer, Prepared, Signals, containers};
use crate::{
    cluster::attached::credentials,
    lab::{
        Capabilities,
        attached::{self, DiscoveredCluster},
        docker, native,
        network::ShaperChoice,
    },
    scenario::{Mirror, Overrides},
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

impl BackendKind {
    /// An attached cluster may turn out to have fewer.
    pub fn capabilities(&self) -> Capabilities {
        match self {
            Self::Native => native::CAPABILITIES,
            Self::Docker => docker::CAPABILITIES,
            Self::Attach(_) => attached::CAPABILITIES,
        }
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

    /// The scenario as it will run here. An attached cluster decides its size and family.
    pub fn fit(
        &self,
        mut prepared: Prepared,
        signals: &Signals,
        observer: &mut dyn Observer,
    ) -> Result<Fitted> {
        let (mut capabilities, mut discovered) = (self.backend.capabilities(), None);
        if let BackendKind::Attach(name) = &self.backend {
            let found = discovered.insert(containers::wait_for(signals, discover(name, observer))?);
            let nodes = &found.control_planes;
            let shape = Some((nodes.containers.len() as u8, nodes.family));
            prepared = Prepared::new(&prepared.source, &Overrides { shape, ..prepared.overrides })?;
            capabilities = found.capabilities();
        }
        prepared.fits(capabilities)?;
        Ok(Fitted { prepared, capabilities, discovered })
    }
}

pub struct Fitted {
    pub prepared: Prepared,
    pub capabilities: Capabilities,
    pub discovered: Option<DiscoveredCluster>,
}

async fn discover(name: &str, observer: &mut dyn Observer) -> Result<DiscoveredCluster> {
    let engine = containers::tidy_engine(observer).await?;
    let discovered = DiscoveredCluster::take(&engine, name).await?;
    credentials(&engine, &discovered.control_planes)
        .await
        .context("chaos attaches only to clusters that kubeadm made")?;
    Ok(discovered)
}
