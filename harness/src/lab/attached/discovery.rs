//! Finds a kind or CAPD cluster by its labels, and looks at it without changing anything.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
};

use anyhow::{Context, Result, bail, ensure};
use bollard::{models::ContainerSummary, query_parameters::ListContainersOptions};
use serde::{Deserialize, Serialize};

use super::{envoy, haproxy};
use crate::{
    lab::{
        Host,
        docker::{Engine, containers},
        network, procs,
    },
    scenario::{BalancerKind, IpFamily, MAX_CONTROL_PLANES, Node, Problem, Shape, Tool},
};

const CLUSTER: &str = "io.x-k8s.kind.cluster";
const ROLE: &str = "io.x-k8s.kind.role";
pub(super) const CONTROL_PLANE: &str = "control-plane";
pub(super) const BALANCER: &str = "external-load-balancer";
pub(super) const WORKER: &str = "worker";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    pub id: String,
    pub name: String,
    pub address: IpAddr,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ControlPlanes {
    /// `cp1` first.
    pub containers: Vec<Container>,
    pub family: IpFamily,
    pub network: String,
    pub api_port: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DiscoveredCluster {
    pub name: String,
    pub control_planes: ControlPlanes,
    pub balancer: Container,
    /// Its name and its id.
    pub balancer_image: (String, String),
    /// How often the restart policy has started the load balancer again.
    pub restarts: u32,
    /// The load balancer's file, if it is HAProxy.
    pub balancer_file: Option<String>,
    /// Its files, if it is kind's Envoy.
    pub envoy_files: Option<envoy::Files>,
    /// `worker1` first.
    pub workers: Vec<Container>,
    /// The names of workers that no fault can reach, each with the reason.
    pub left_out: Vec<String>,
}

/// The ids and names of a cluster's containers of one role, in the order of their numbers.
pub(super) async fn members(engine: &Engine, cluster: &str, role: &str) -> Result<Vec<(String, String)>> {
    let found = labelled(engine, vec![format!("{CLUSTER}={cluster}"), format!("{ROLE}={role}")]).await?;
    let mut members: Vec<(String, String)> = found
        .into_iter()
        .filter_map(|one| Some((one.id?, one.names?.first()?.trim_start_matches('/').to_owned())))
        .collect();
    members.sort_by_key(|(_, name)| (name.len(), name.clone()));
    Ok(members)
}

async fn labelled(engine: &Engine, labels: Vec<String>) -> Result<Vec<ContainerSummary>> {
    let filters = Some(HashMap::from([("label".to_owned(), labels)]));
    Ok(engine
        .0
        .list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() }))
        .await?)
}

impl ControlPlanes {
    /// `None` if there is no such cluster.
    pub async fn find(engine: &Engine, cluster: &str) -> Result<Option<Self>> {
        let mut containers = Vec::new();
        let mut network = None;
        let mut api_port = 6443;
        for (id, name) in members(engine, cluster, CONTROL_PLANE).await? {
            let root = engine.running(&id, &name).await?;
            let program = |program: Tool| {
                procs::on_node(root, program.name()).first().copied().with_context(|| {
                    format!("{name} runs no {program}\nchaos attaches to a healthy cluster with etcd on each control plane")
                })
            };
            program(Tool::Etcd)?;
            // Docker's network has both families, whichever the cluster uses.
            let words = procs::command_line(program(Tool::Apiserver)?);
            api_port = words
                .iter()
                .find_map(|word| word.strip_prefix("--secure-port=")?.parse().ok())
                .unwrap_or(api_port);
            let address: IpAddr = words
                .iter()
                .find_map(|word| word.strip_prefix("--advertise-address=")?.parse().ok())
                .with_context(|| format!("the apiserver on {name} has no --advertise-address"))?;
            let networks = engine.inspect(&id).await?.network_settings.and_then(|settings| settings.networks);
            let mut networks = networks.into_iter().flatten();
            let has_it = networks.find(|(_, end)| {
                [&end.ip_address, &end.global_ipv6_address].contains(&&Some(address.to_string()))
            });
            network = Some(has_it.with_context(|| format!("{name} no longer has the address {address}"))?.0);
            containers.push(Container { id, name, address });
        }
        let family =
            if containers.iter().any(|one| one.address.is_ipv6()) { IpFamily::Ipv6 } else { IpFamily::Ipv4 };
        Ok(network.map(|network| Self { containers, family, network, api_port }))
    }

    pub fn nodes(&self) -> impl Iterator<Item = (Node, &Container)> {
        (1..).map(Node::control_plane).zip(&self.containers)
    }

    async fn worker(&self, engine: &Engine, id: String, name: String) -> Result<Container> {
        ensure!(engine.pid(&id).await?.is_some(), "it has stopped");
        let address = containers::address(engine, &id, &self.network, self.family).await?;
        let worker = Container { id, name, address };
        ensure!(
            !network::has_filters(&worker.host(engine).await?).await?,
            "it has traffic filters of its own"
        );
        Ok(worker)
    }
}

impl Container {
    pub async fn host(&self, engine: &Engine) -> Result<Host> {
        engine.host(&self.id, &self.name, self.address).await
    }

    pub async fn read(&self, engine: &Engine, path: &str) -> Result<String> {
        engine.read(&self.id, path).await.with_context(|| format!("in {}", self.name))
    }
}

impl DiscoveredCluster {
    pub async fn take(engine: &Engine, cluster: &str) -> Result<Self> {
        let Some(control_planes) = ControlPlanes::find(engine, cluster).await? else {
            let all = labelled(engine, vec![CLUSTER.to_owned()]).await?;
            let names: BTreeSet<String> =
                all.into_iter().filter_map(|one| one.labels?.remove(CLUSTER)).collect();
            let hint = if names.is_empty() {
                "this engine has no kind or CAPD cluster at all".to_owned()
            } else {
                format!("it has: {}", Vec::from_iter(names).join(", "))
            };
            let problem =
                Problem::new("the Docker engine has no kind or CAPD cluster of this name").hint(hint);
            bail!(problem.in_file(&format!("--attach {cluster}"), ""));
        };
        ensure!(
            control_planes.containers.len() <= MAX_CONTROL_PLANES.into(),
            "{cluster} has more than {MAX_CONTROL_PLANES} control planes"
        );
        let (id, name) = members(engine, cluster, BALANCER).await?.pop().with_context(|| {
            format!("{cluster} has no load balancer\nkind makes one only for two or more control planes")
        })?;
        let root = engine.running(&id, &name).await?;
        let found = engine.inspect(&id).await?;
        let address =
            containers::address(engine, &id, &control_planes.network, control_planes.family).await?;
        let balancer_file = haproxy::own_file(engine, &id, root, cluster).await?;
        let envoy_files = envoy::own_files(engine, &id, root, cluster).await?;
        let balancer = Container { id, name, address };
        let mut workers = Vec::new();
        let mut left_out = Vec::new();
        for (id, name) in members(engine, cluster, WORKER).await? {
            match control_planes.worker(engine, id, name.clone()).await {
                Ok(worker) => workers.push(worker),
                Err(error) => left_out.push(format!("{name} ({error})")),
            }
        }
        Ok(Self {
            name: cluster.to_owned(),
            control_planes,
            balancer_image: (
                found.config.and_then(|config| config.image).unwrap_or_default(),
                found.image.unwrap_or_default(),
            ),
            restarts: found.restart_count.unwrap_or(0) as u32,
            balancer_file,
            envoy_files,
            workers,
            left_out,
            balancer,
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = (Node, &Container)> {
        let workers = (1..).map(Node::worker).zip(&self.workers);
        self.control_planes.nodes().chain([(Node::LB, &self.balancer)]).chain(workers)
    }

    /// None for a load balancer that chaos does not know.
    pub fn kind(&self) -> Option<BalancerKind> {
        let envoy = self.envoy_files.as_ref().map(|_| BalancerKind::Envoy);
        self.balancer_file.as_ref().map(|_| BalancerKind::Haproxy).or(envoy)
    }

    pub fn shape(&self) -> Shape {
        Shape {
            control_planes: self.control_planes.containers.len() as u8,
            family: self.control_planes.family,
            balancer: self.kind().unwrap_or_default(),
        }
    }
}
