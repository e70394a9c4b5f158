//! Gives a run its cluster, and takes it down: one that is built here, or one that exists already.
//!
//! Nothing outside this module knows which. `Target` does the part that comes before and after the run's own
//! process, and `provision` the part inside it.

mod attached;
mod built;
mod capabilities;
pub mod clean;
mod for_faults;
mod images;
mod target;

use std::{collections::BTreeMap, path::PathBuf, rc::Rc};

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::{
    built::kept::{self, Kept},
    capabilities::Capabilities,
    target::{BackendKind, Discovery, Target},
};
use crate::{
    cluster::{Binaries, Cluster},
    history::{ImageUsed, Observer, Recorder},
    lab::{attached::DiscoveredCluster, docker::Permit},
    scenario::{FaultKind, Plan},
};

#[async_trait(?Send)]
pub trait Provisioner {
    /// Its programs may not have started yet.
    fn cluster(&self) -> &Rc<Cluster>;

    /// Returns when the control planes are healthy, and every other program answers, but for the load balancer and
    /// the scenario's own.
    async fn start(&self) -> Result<()>;

    /// Waits, for a bounded time, for whatever it still has to record. The load has stopped.
    async fn finish(&self) {}

    /// After the run, leaves the control planes fit for another. None if they are not.
    async fn keep(&self) -> Option<Kept> {
        None
    }
}

/// What a run's process needs to provide its cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub plan: Plan,
    pub binaries: Binaries,
    pub backend: BackendConfig,
    /// An absolute path. The folder has a history with its first line.
    pub out: PathBuf,
    /// Whether faults may come that the plan does not have.
    pub is_open_ended: bool,
}

/// Which backend, with what it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum BackendConfig {
    Native,
    Docker(Permit),
    Attached(Permit, Box<DiscoveredCluster>),
}

/// Makes the nodes or finds them, unless they were kept, and starts no program.
pub async fn provision(
    order: &Order,
    kept: Option<Kept>,
    recorder: Recorder,
) -> Result<Box<dyn Provisioner>> {
    if let Some(kept) = kept {
        return Ok(Box::new(built::Built::on(kept, order, recorder)?));
    }
    Ok(match &order.backend {
        BackendConfig::Native => Box::new(built::Built::new(order, None, recorder).await?),
        BackendConfig::Docker(permit) => Box::new(built::Built::new(order, Some(permit), recorder).await?),
        BackendConfig::Attached(permit, found) => {
            Box::new(attached::Guest::new(order, permit, found, recorder).await?)
        }
    })
}

impl Order {
    /// What costs a little all the time is there only where a fault may need it.
    fn may_have(&self, needs: fn(&FaultKind) -> bool) -> bool {
        self.is_open_ended || self.plan.scenario.has_fault(needs)
    }

    fn may_aim_at(&self, program: &str) -> bool {
        let scenario = &self.plan.scenario;
        let mut aimed_at = scenario.written_faults().flat_map(|(_, fault)| fault.aimed_at());
        self.is_open_ended || scenario.plays_workload() || aimed_at.any(|name| name == program)
    }

    /// Whether a fault may act on single packets, which offloads would join.
    fn needs_single_packets(&self) -> bool {
        self.may_have(|kind| matches!(kind, FaultKind::Netem(keys) if keys.acts_on_single_packets()))
    }
}

impl BackendConfig {
    pub fn capabilities(&self) -> Capabilities {
        match self {
            Self::Native => Capabilities::NATIVE,
            Self::Docker(_) => Capabilities::DOCKER,
            Self::Attached(_, found) => Capabilities::of(found),
        }
    }

    /// Whether the run's process is in the sandbox, and so leaves nothing however it ends.
    pub fn is_sandboxed(&self) -> bool {
        matches!(self, Self::Native)
    }

    /// The images that the run uses and did not make.
    pub fn images(&self, binaries: &Binaries) -> BTreeMap<String, ImageUsed> {
        if let Self::Attached(_, found) = self {
            let (name, digest) = found.balancer_image.clone();
            return [("load balancer".to_owned(), ImageUsed { name, digest })].into();
        }
        let images = binaries.images.iter().filter(|(_, image)| !image.is_made_here);
        images
            .map(|(tool, image)| (tool.to_string(), image))
            .chain(binaries.program_images.iter().map(|(name, image)| (name.clone(), image)))
            .map(|(name, image)| (name, ImageUsed { name: image.name.clone(), digest: image.digest.clone() }))
            .collect()
    }

    /// Removes what the run made and puts back what it changed, once its process has gone.
    pub fn take_down(&self, observer: &mut dyn Observer) -> Result<()> {
        let (Self::Docker(permit) | Self::Attached(permit, _)) = self else { return Ok(()) };
        observer.doing("cleaning up");
        clean::after_own(permit.owner)
    }
}
