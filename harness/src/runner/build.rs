//! From a job to a lab, its network, and a cluster that has not started yet.

use std::{path::Path, rc::Rc};

use anyhow::Result;

use super::{Job, BackendConfig};
use crate::{
    cluster::{Cluster, Pki, RunContext, attached::credentials},
    history::Recorder,
    lab::{
        Backend,
        attached::Attached,
        docker::Docker,
        native::{Native, wiring::Wiring},
        network::Network,
    },
    scenario::FaultKind,
};

pub async fn build(job: &Job, recorder: Recorder) -> Result<(Rc<Cluster>, Rc<Network>)> {
    let scenario = &job.plan.scenario;
    // What costs a little all the time is there only where a fault may need it.
    let may_have = |needs: fn(&FaultKind) -> bool| job.interactive.is_some() || scenario.faults().any(needs);
    let single_packets = may_have(
        |kind| matches!(kind, FaultKind::Netem(keys) if keys.loss.or(keys.duplicate).or(keys.corrupt).or(keys.reorder).is_some() || keys.rate.is_some()),
    );

    let (lab, attached): (Rc<dyn Backend>, _) = match &job.backend {
        BackendConfig::Native => {
            let wiring =
                Wiring::build(&scenario.cluster.nodes(), scenario.cluster.ip_family, single_packets).await?;
            let programs = job.binaries.programs.values().map(|found| found.path.as_path());
            let visible: Vec<&Path> = programs.chain([job.out.as_path(), job.plan.dir()]).collect();
            (Rc::new(Native::new(wiring, &visible)?), None)
        }
        BackendConfig::Docker(permit) => {
            recorder.stage("making the nodes' containers");
            (Rc::new(Docker::new(permit, &scenario.cluster, single_packets).await?), None)
        }
        BackendConfig::Attached(permit, discovered) => {
            if single_packets {
                recorder.caveat("The cluster's offloads stay on, so a frame that is lost or reordered may be many packets.");
            }
            let attached = Rc::new(Attached::new(permit, discovered).await?);
            (attached.clone(), Some(attached))
        }
    };
    let slow_disks = lab.capabilities().slow_disks
        && (scenario.environment.fsync.is_some() || may_have(|kind| matches!(kind, FaultKind::SlowDisk(_))));
    let network = Network::new(lab.hosts().clone(), job.shaper, job.plan.seed()).await?;
    let pki = match &attached {
        Some(attached) => Pki::borrow(
            Some(lab.scratch()),
            &credentials(&attached.engine, &attached.discovered.control_planes).await?,
        )?,
        None => Pki::create(&*lab, &scenario.cluster.control_plane_nodes())?,
    };
    job.plan.warnings.iter().for_each(|warning| recorder.caveat(warning));
    let run = RunContext {
        plan: job.plan.clone(),
        binaries: job.binaries.clone(),
        out: job.out.clone(),
        lab,
        attached,
        recorder,
        pki,
    };
    Ok((Rc::new(Cluster::new(Rc::new(run), slow_disks)?), Rc::new(network)))
}
