//! Somebody else's cluster: its running programs are taken for the components, and the run gets a namespace.

mod balancer;
mod credentials;
mod envoy;
mod haproxy;
mod kubelet;
mod leave;

use std::{cell::OnceCell, rc::Rc};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde_json::json;

use self::{balancer::ForeignBalancer, envoy::AdoptedEnvoy, haproxy::AdoptedHaproxy, kubelet::Kubelets};
pub use self::{credentials::credentials, leave::leave};
use super::{Order, Provisioner};
use crate::{
    cluster::{Apiserver, Call, Cluster, Component, Etcd, LIMIT, Pki, RunContext, Supervisor, eventually},
    history::{Event, Recorder},
    lab::{
        Backend, ProcessSpec,
        attached::{Attached, DiscoveredCluster},
        docker::Permit,
    },
    scenario::{Node, Program},
};

/// On the run's namespace: the member that led etcd when the run came.
const FIRST_LEADER: &str = "chaos/first-leader";

/// A run as the guest of a cluster.
pub struct Guest {
    cluster: Rc<Cluster>,
    lab: Rc<Attached>,
    kubelets: OnceCell<Kubelets>,
}

fn component(
    run: &Rc<RunContext>,
    lab: &Rc<Attached>,
    program: Program,
    node: Node,
) -> Result<Rc<dyn Component>> {
    let supervisor = Supervisor::new(run, program, node, ProcessSpec::default());
    Ok(match program {
        // Whoever follows the kubelet tells their stops apart.
        Program::ETCD => Rc::new(Etcd::new(run, supervisor.without_recording())),
        Program::APISERVER => Rc::new(Apiserver::new(run, supervisor.without_recording())),
        _ if program.is_balancer() => {
            let foreign = ForeignBalancer { supervisor, run: run.clone(), restarts: lab.discovered.restarts };
            match (&lab.discovered.balancer_file, &lab.discovered.envoy_files) {
                (Some(own), _) => Rc::new(AdoptedHaproxy::new(foreign, lab.clone(), own.clone())),
                (None, Some(own)) => Rc::new(AdoptedEnvoy::new(foreign, lab.clone(), own)?),
                (None, None) => Rc::new(foreign),
            }
        }
        _ => bail!("chaos cannot start {program} in an attached cluster"),
    })
}

impl Guest {
    pub async fn new(
        order: &Order,
        permit: &Permit,
        found: &DiscoveredCluster,
        recorder: Recorder,
    ) -> Result<Self> {
        if order.needs_single_packets() {
            recorder.caveat(
                "The cluster's offloads stay on, so a frame that is lost or reordered may be many packets.",
            );
        }
        let lab = Rc::new(Attached::new(permit, found).await?);
        let run = Rc::new(RunContext {
            aims: Default::default(),
            plan: order.plan.clone(),
            binaries: order.binaries.clone(),
            out: order.out.clone(),
            pki: Pki::borrow(Some(lab.scratch()), &credentials(&lab.engine, &found.control_planes).await?)?
                .into(),
            lab: lab.clone(),
            confined_to: Some(lab.owner.name()),
            // kubeadm has etcd listen there.
            loopback: found.control_planes.family.loopback(),
            recorder,
        });
        let cluster = Cluster::new(&run, |program, node| component(&run, &lab, program, node))?;
        Ok(Self { cluster: Rc::new(cluster), lab, kubelets: OnceCell::new() })
    }

    async fn record_versions(&self) -> Result<()> {
        let cluster = &self.cluster;
        let reply = cluster.admin().call(&Call::get("/version"), LIMIT).await?.json()?;
        let apiserver = reply["gitVersion"].as_str().unwrap_or_default().trim_start_matches('v').to_owned();
        let etcd = cluster.etcds[&Node::control_plane(1)].gateway.version().await?;
        let versions = [(Program::APISERVER.to_string(), apiserver), (Program::ETCD.to_string(), etcd)];
        let recorder = &cluster.run.recorder;
        recorder.record(Event::Versions { t: recorder.now(), versions: versions.into() });
        Ok(())
    }
}

#[async_trait(?Send)]
impl Provisioner for Guest {
    fn cluster(&self) -> &Rc<Cluster> {
        &self.cluster
    }

    async fn start(&self) -> Result<()> {
        let cluster = &self.cluster;
        let recorder = &cluster.run.recorder;
        let found = &self.lab.discovered;
        let names: Vec<String> =
            found.nodes().map(|(node, container)| format!("{node} is {}", container.name)).collect();
        recorder.stage(format!("attaching to {}", found.name));
        recorder.caveat(format!(
            "It ran against the existing cluster {}, where {}.",
            found.name,
            names.join(", ")
        ));
        for worker in &found.left_out {
            recorder
                .caveat(format!("No fault could reach the worker {worker}, and `workers` leaves it out."));
        }
        for supervisor in cluster.components().map(Component::supervisor).filter(|one| one.node != Node::LB) {
            supervisor.start().await?;
        }
        let leader = eventually(LIMIT / 3, async || cluster.leader().await).await;
        let (_, leader) = leader.context("the cluster is not healthy")?;
        self.record_versions().await?;
        let metadata =
            json!({"name": cluster.run.namespace(), "annotations": {FIRST_LEADER: leader.id.to_string()}});
        cluster.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await?;
        cluster.wait_healthy(LIMIT).await.context("the cluster is not healthy")?;
        self.kubelets.get_or_init(|| Kubelets::follow(cluster, &self.lab));
        Ok(())
    }

    async fn finish(&self) {
        if let Some(kubelets) = self.kubelets.get() {
            kubelets.settle().await;
        }
    }
}
