//! Control planes that one run leaves running for the next, and which runs may share them.

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result};
use http::Method;
use nix::sys::signal::Signal;

use crate::{
    cluster::{Call, Cluster, Component, LIMIT, Pki, tracing::Tracer},
    lab::{Backend, Process},
    scenario::{ClusterSpec, FaultKind, Load, Metric, Node, Program, Scenario},
};

/// These tell of all the runs so far, and so are not measured in a later one.
pub const CUMULATIVE: [Metric; 3] =
    [Metric::DbSize, Metric::Memory(Program::ETCD), Metric::Memory(Program::APISERVER)];
/// After this the apiservers compact etcd, which a new cluster would not have had to.
pub const LIFETIME: Duration = Duration::from_secs(300);
const HEALTH_LIMIT: Duration = Duration::from_secs(5);

pub struct Kept {
    pub(super) lab: Rc<dyn Backend>,
    pub(super) pki: Rc<Pki>,
    pub(super) tracer: Rc<Tracer>,
    processes: Vec<(Program, Node, Process)>,
}

/// Whether a run changes nothing that outlasts it, and asks about nothing that an earlier one has changed.
pub fn leaves_no_mark(scenario: &Scenario) -> bool {
    let Scenario { cluster, setup, environment, load, .. } = scenario;
    let ClusterSpec { etcd, apiserver, load_balancer, .. } = cluster;
    let is_bare = !cluster.controllers
        && cluster.fake_nodes == 0
        && cluster.liveness.0.is_none()
        && cluster.services.is_empty()
        && load_balancer.replicas.is_none()
        && load_balancer.on.is_none();
    // A flag may well make age matter, as a quota or an interval of compaction does.
    let is_stock = etcd.args.is_empty()
        && apiserver.args.is_empty()
        && etcd.memory_limit.or(apiserver.memory_limit).is_none();
    let is_plain = |load: &Load| match load {
        Load::Requests(keys) => keys.resource.is_none(),
        Load::Probe(_) | Load::Watch(_) | Load::Informer(_) => true,
        Load::Lease(_) | Load::Converge(_) | Load::Exec(_) => false,
    };
    // A connection that has lost packets stays cautious.
    let passes = |kind: &FaultKind| match kind {
        FaultKind::Netem(keys) => !keys.acts_on_single_packets(),
        _ => matches!(kind, FaultKind::MoveLeader(_) | FaultKind::Reload(_)),
    };
    is_bare
        && is_stock
        && setup.is_empty()
        && environment.fsync.is_none()
        && !scenario.runs_commands()
        && !scenario.plays_workload()
        && load.values().all(is_plain)
        && scenario.all_faults().all(|(_, kind)| passes(kind))
        && scenario.all_checks().all(|check| !CUMULATIVE.contains(&check.metric))
}

impl Kept {
    /// Ends the load balancer, which each run has anew, and deletes the loads' objects.
    pub(super) async fn of(cluster: &Cluster) -> Result<Self> {
        for process in cluster.front().filter_map(|front| front.process()) {
            process.signal_group(Signal::SIGKILL);
            process.wait().await;
        }
        let objects = format!("/api/v1/namespaces/{}/configmaps", cluster.run.namespace());
        cluster.admin().call(&Call::new(Method::DELETE, objects, ""), LIMIT).await?.success()?;
        cluster.wait_healthy(HEALTH_LIMIT).await?;
        let behind = cluster.components().map(Component::supervisor).filter(|one| !one.program.is_in_front());
        Ok(Self {
            lab: cluster.run.lab.clone(),
            pki: cluster.run.pki.clone(),
            tracer: cluster.tracer.clone(),
            processes: behind
                .map(|one| Some((one.program, one.node, one.process()?)))
                .collect::<Option<_>>()
                .context("a program has stopped")?,
        })
    }

    pub(super) fn hand_to(self, cluster: &mut Cluster) -> Result<()> {
        for (program, node, process) in self.processes {
            let mut supervisors = cluster.components().map(Component::supervisor);
            let own = supervisors.find(|one| (one.program, one.node) == (program, node));
            own.with_context(|| format!("this run has no {program} on {node}"))?.adopt(process)?;
        }
        cluster.tracer = self.tracer;
        cluster.run.recorder.caveat(
            "Its etcd and apiservers had served earlier runs of a study, so their memory and the database's size were not measured.",
        );
        Ok(())
    }
}
