//! The backend of `--attach`: the nodes are an existing cluster's containers, and only the client is the run's own.
//!
//! The client's container is made before anything is changed, and its labels say how to put the cluster back.

mod discovery;
pub mod envoy;
pub mod haproxy;
mod pods;
mod restore;
mod signature;

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bollard::query_parameters::LogsOptions;
use nix::unistd::Pid;

pub use self::{
    discovery::{Container, ControlPlanes, DiscoveredCluster},
    restore::RestoreRecord,
};
use super::{
    Backend, Host, Process, ProcessSpec,
    docker::{Containers, Engine, Owner, Permit, Scratch, containers::follow},
    network, procs, spawn,
};
use crate::{history::Exit, scenario::Node};

const LOOK_EVERY: Duration = Duration::from_millis(200);

pub struct Attached {
    pub discovered: DiscoveredCluster,
    pub engine: Engine,
    pub owner: Owner,
    hosts: BTreeMap<Node, Host>,
    /// Each container's first process.
    roots: BTreeMap<Node, Pid>,
    scratch: Scratch,
}

impl Attached {
    pub async fn new(Permit { owner, holder }: &Permit, discovered: &DiscoveredCluster) -> Result<Self> {
        let containers = Containers { engine: Engine::connect().await?, owner: *owner };
        let engine = containers.engine.clone();
        let mut hosts = BTreeMap::new();
        let mut roots = BTreeMap::new();
        // Until the client's container shows that this run is here.
        let _turn = super::docker::turn().await?;
        let mut runs = engine.leftovers().await?.into_values();
        ensure!(
            !runs.any(|run| RestoreRecord::of(&run).is_some_and(|record| record.cluster == discovered.name)),
            "another run is attached to {}\nwait for it; if it has ended, run `chaos clean`",
            discovered.name
        );
        for (node, container) in discovered.nodes() {
            let host = container.host(&engine).await?;
            ensure!(
                !network::has_filters(&host).await?,
                "{} has traffic filters of its own on its interface, as Cilium adds, and chaos would disturb them\n\
                 run without --attach",
                container.name
            );
            hosts.insert(node, host);
            roots.insert(node, engine.running(&container.id, &container.name).await?);
        }
        let ControlPlanes { network, family, .. } = &discovered.control_planes;
        let record = RestoreRecord {
            cluster: discovered.name.clone(),
            network: network.clone(),
            balancer_file: discovered.balancer_file.clone(),
            envoy_files: discovered.envoy_files.clone(),
        };
        hosts.insert(
            Node::CLIENT,
            containers.node(Node::CLIENT, holder, (network, *family), record.labels()).await?.1,
        );
        Ok(Self {
            scratch: Scratch::create(*owner, &hosts)?,
            discovered: discovered.clone(),
            engine,
            owner: *owner,
            hosts,
            roots,
        })
    }

    /// Overwrites the load balancer's file.
    pub async fn configure(&self, text: &str) -> Result<()> {
        let DiscoveredCluster { balancer, balancer_file, .. } = &self.discovered;
        haproxy::overwrite(&self.engine, &balancer.id, self.owner, balancer_file.as_deref(), text).await
    }

    /// Renames a new file over one of Envoy's.
    pub async fn replace(&self, name: &str, text: &str) -> Result<()> {
        let DiscoveredCluster { balancer, envoy_files, .. } = &self.discovered;
        let own = envoy_files.as_ref().context("the load balancer is not Envoy")?;
        envoy::replace(&self.engine, (&balancer.id, self.roots[&Node::LB]), self.owner, own, (name, text))
            .await
    }
}

#[async_trait(?Send)]
impl Backend for Attached {
    fn hosts(&self) -> &BTreeMap<Node, Host> {
        &self.hosts
    }

    /// On the cluster's own nodes nothing is started: the program that runs there is taken for it.
    async fn spawn(&self, node: Node, spec: &ProcessSpec) -> Result<Process> {
        match node {
            Node::CLIENT => {
                spawn::spawn(node, &self.host(node).namespace, spec, Some(&self.scratch.hosts_file))
            }
            Node::LB => {
                let engine = self.engine.clone();
                let id = self.discovered.balancer.id.clone();
                let options = LogsOptions {
                    follow: true,
                    stdout: true,
                    stderr: true,
                    tail: "0".to_owned(),
                    ..Default::default()
                };
                let printed = Box::pin(engine.0.logs(&id, Some(options)));
                let root = self.roots[&node];
                // kind starts Envoy from a shell, which starts it again when it fails.
                match self.running(node, &spec.program.to_string_lossy()).filter(|pid| *pid != root) {
                    Some(pid) => follow(pid, spec, printed, gone(pid)),
                    None => follow(root, spec, printed, async move { engine.exit(&id, "next-exit").await }),
                }
            }
            _ => {
                let name = spec.program.to_string_lossy();
                let pid = self.running(node, &name).with_context(|| format!("{node} runs no {name}"))?;
                // Its output and its status go to the kubelet.
                follow(pid, spec, futures_util::stream::empty(), gone(pid))
            }
        }
    }

    fn scratch(&self) -> &Path {
        &self.scratch.folder
    }

    fn roots(&self) -> Vec<Pid> {
        self.roots.values().copied().chain([Pid::this()]).collect()
    }
}

/// Waits for the end of a process whose status only its parent learns.
async fn gone(pid: Pid) -> i32 {
    while procs::status(pid).is_some() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Exit::UNKNOWN
}
