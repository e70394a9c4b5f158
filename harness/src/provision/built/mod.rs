//! A cluster that the run builds, natively or on Docker.

mod boot;
pub mod kept;

use std::{fs, net::Ipv4Addr, path::Path, rc::Rc};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures_util::{FutureExt, future::join_all};

use self::kept::Kept;
use super::{Order, Provisioner};
use crate::{
    cluster::{
        Apiserver, Cluster, Component, Controller, Etcd, Pki, RunContext, Supervisor, balancer, fake_nodes,
        liveness, tracing,
    },
    history::Recorder,
    judge::words::count,
    lab::{
        Backend, Disk,
        docker::{Docker, Permit},
        native::{Native, wiring::Wiring},
    },
    programs::Replica,
    scenario::{FaultKind, Node, Program, Tool, derive_seed},
};

pub struct Built(Rc<Cluster>);

/// How each program is started.
fn component(run: &Rc<RunContext>, program: Program, node: Node, order: &Order) -> Result<Rc<dyn Component>> {
    let slow_disks = order.backend.capabilities().slow_disks
        && (run.plan.scenario.environment.fsync.is_some()
            || order.may_have(|kind| matches!(kind, FaultKind::SlowDisk(_))));
    let disk = || slow_disks.then(|| Disk::new(derive_seed(run.plan.seed(), &format!("disk {node}"))));
    let supervisor = |spec| Supervisor::new(run, program, node, spec);
    Ok(match program {
        Program::ETCD => Rc::new(Etcd::new(run, supervisor(Etcd::spec(run, node, disk())))),
        Program::APISERVER => Rc::new(Apiserver::new(run, supervisor(Apiserver::spec(run, node)))),
        _ if program.is_balancer() => balancer::new(run, node)?,
        Program::KEEPALIVED => Rc::new(balancer::keepalived::Keepalived::new(run, node)?),
        Program::CONTROLLER_MANAGER => Rc::new(Controller::new(run, Tool::ControllerManager, node)?),
        Program::SCHEDULER => Rc::new(Controller::new(run, Tool::Scheduler, node)?),
        Program::REPLICA => Rc::new(Replica::new(run, node, |program| order.may_aim_at(program))?),
        _ => bail!("chaos has no way to start {program}"),
    })
}

impl Built {
    /// On Docker, if there is a permit for that.
    pub async fn new(order: &Order, docker: Option<&Permit>, recorder: Recorder) -> Result<Self> {
        let plan = &order.plan;
        let single_packets = order.needs_single_packets();
        let lab: Rc<dyn Backend> = if let Some(permit) = docker {
            recorder.stage("making the nodes' containers");
            Rc::new(Docker::new(permit, &plan.topology, single_packets).await?)
        } else {
            let upgrades = order.binaries.upgrades.iter().map(|upgrade| &upgrade.found);
            let programs = order.binaries.programs.values().chain(upgrades).map(|found| found.path.as_path());
            let visible: Vec<&Path> = programs.chain([order.out.as_path(), plan.dir()]).collect();
            Rc::new(Native::new(Wiring::build(&plan.topology, single_packets).await?, &visible)?)
        };
        let pki = Pki::create(&*lab, &plan.topology)?;
        Ok(Self(assemble(order, lab, pki.into(), recorder)?.into()))
    }

    pub fn on(kept: Kept, order: &Order, recorder: Recorder) -> Result<Self> {
        let mut cluster = assemble(order, kept.lab.clone(), kept.pki.clone(), recorder)?;
        kept.hand_to(&mut cluster)?;
        Ok(Self(cluster.into()))
    }
}

fn assemble(order: &Order, lab: Rc<dyn Backend>, pki: Rc<Pki>, recorder: Recorder) -> Result<Cluster> {
    let run = Rc::new(RunContext {
        plan: order.plan.clone(),
        binaries: order.binaries.clone(),
        out: order.out.clone(),
        pki,
        lab,
        confined_to: None,
        loopback: Ipv4Addr::LOCALHOST.into(),
        recorder,
        aims: Default::default(),
    });
    tracing::write_config(&run)?;
    let cluster = Cluster::new(&run, |program, node| component(&run, program, node, order))?;
    for supervisor in cluster.components().map(Component::supervisor).filter(|one| one.belongs()) {
        save_args(&run, supervisor)?;
    }
    Ok(cluster)
}

/// In `config/`, under the name of its log.
fn save_args(run: &RunContext, supervisor: &Supervisor) -> Result<()> {
    let name = supervisor.spec.log.as_deref().and_then(Path::file_name).unwrap_or_default();
    let file = run.out.join("config").join(name).with_extension("args");
    let lines: String = supervisor.spec.args.iter().map(|arg| format!("{}\n", arg.display())).collect();
    fs::write(&file, lines).with_context(|| format!("cannot write {}", file.display()))
}

#[async_trait(?Send)]
impl Provisioner for Built {
    fn cluster(&self) -> &Rc<Cluster> {
        &self.0
    }

    async fn start(&self) -> Result<()> {
        let cluster = &self.0;
        for component in cluster.components() {
            component.check_config().await?;
        }
        let control_planes = count(cluster.serving().count(), "control plane");
        cluster.run.recorder.stage(match cluster.run.plan.scenario.cluster.etcd.external {
            Some(nodes) => format!(
                "starting etcd on {}, and kube-apiserver on {control_planes}",
                count(nodes.into(), "node")
            ),
            None => format!("starting etcd and kube-apiserver on {control_planes}"),
        });
        let measured = join_all(cluster.components().map(Component::measure_start)).map(Ok);
        tokio::try_join!(boot::start_control_planes(cluster), measured)?;
        let keys = &cluster.run.plan.scenario.cluster;
        if keys.fake_nodes > 0 {
            fake_nodes::start(cluster).await.context("cannot register the fake Nodes")?;
        }
        if keys.controllers {
            cluster.start_controllers().await?;
        }
        for component in cluster.components() {
            let supervisor = component.supervisor();
            if !supervisor.has_started()
                && !supervisor.is_out.get()
                && !supervisor.program.is_in_front()
                && supervisor.program != Program::REPLICA
            {
                component.start().await?;
            }
        }
        keys.liveness.0.into_iter().for_each(|probes| liveness::start(cluster, probes));
        Ok(())
    }

    async fn keep(&self) -> Option<Kept> {
        Kept::of(&self.0).await.ok()
    }
}
