//! The backend of `--attach`: the nodes are an existing cluster's containers, and only the client is the run's own.
//!
//! The client's container is made before anything is changed, and its labels say how to put the cluster back.

mod pods;
mod restore;
mod discovery;

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bollard::query_parameters::LogsOptions;
use nix::unistd::Pid;

pub use self::{
    restore::RestoreRecord,
    discovery::{Container, ControlPlanes, HAPROXY_FILE, DiscoveredCluster},
};
use super::{
    Backend, Capabilities, Host, Process, ProcessSpec,
    docker::{Containers, Engine, Owner, Permit, Scratch, containers::follow},
    network, procs, spawn,
};
use crate::{history::Exit, scenario::Node};

/// Before it is known whether the load balancer is HAProxy.
pub const CAPABILITIES: Capabilities =
    Capabilities { name: "attach", images: false, slow_disks: false, own_cluster: false, haproxy: true };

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

impl DiscoveredCluster {
    pub fn capabilities(&self) -> Capabilities {
        Capabilities { haproxy: self.haproxy.is_some(), ..CAPABILITIES }
    }
}

impl Attached {
    pub async fn new(Permit { owner, holder }: &Permit, discovered: &DiscoveredCluster) -> Result<Self> {
        let containers = Containers { engine: Engine::connect().await?, owner: *owner };
        let (engine, mut hosts, mut roots) = (containers.engine.clone(), BTreeMap::new(), BTreeMap::new());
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
        let record =
            RestoreRecord { cluster: discovered.name.clone(), network: network.clone(), haproxy: discovered.haproxy.clone() };
        hosts.insert(
            Node::Client,
            containers.node(Node::Client, holder, (network, *family), record.labels()).await?.1,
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

    /// Overwrites HAProxy's file. What is written is signed, so that only ours is ever replaced or put back.
    pub async fn configure(&self, text: &str) -> Result<()> {
        let (id, is_own) = (&self.discovered.balancer.id, self.discovered.haproxy.as_deref() == Some(text));
        let (signature, found) = (restore::signature(self.owner), self.engine.read(id, HAPROXY_FILE).await?);
        let wanted = if is_own && !found.ends_with(&signature) {
            found.clone()
        } else {
            format!("{}\n{signature}", text.trim_end())
        };
        if found != wanted {
            // As CAPD does when a machine joins.
            let is_newer = !found.ends_with(&signature) && self.discovered.haproxy.as_ref() != Some(&found);
            ensure!(
                !is_newer,
                "somebody else has written the load balancer's file since the run began, and it stays"
            );
            self.engine.overwrite(id, HAPROXY_FILE, &wanted).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Backend for Attached {
    fn capabilities(&self) -> Capabilities {
        self.discovered.capabilities()
    }

    fn hosts(&self) -> &BTreeMap<Node, Host> {
        &self.hosts
    }

    /// On the cluster's own nodes nothing is started: the program that runs there is taken for it.
    async fn spawn(&self, node: Node, spec: &ProcessSpec) -> Result<Process> {
        match node {
            Node::Client => {
                spawn::spawn(node, &self.host(node).namespace, spec, Some(&self.scratch.hosts_file))
            }
            Node::Lb => {
                let (engine, id) = (self.engine.clone(), self.discovered.balancer.id.clone());
                let options = LogsOptions {
                    follow: true,
                    stdout: true,
                    stderr: true,
                    tail: "0".to_owned(),
                    ..Default::default()
                };
                let printed = Box::pin(engine.0.logs(&id, Some(options)));
                follow(self.roots[&node], spec, printed, async move { engine.exit(&id, "next-exit").await })
            }
            Node::ControlPlane(_) => {
                let name = spec.program.to_string_lossy();
                let pid = self.running(node, &name).with_context(|| format!("{node} runs no {name}"))?;
                // Its output and its status go to the kubelet.
                follow(pid, spec, futures_util::stream::empty(), async move {
                    while procs::status(pid).is_some() {
                        tokio::time::sleep(LOOK_EVERY).await;
                    }
                    Exit::UNKNOWN
                })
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
