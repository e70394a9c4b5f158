//! The Docker backend: each node is a container on an internal network, and each program a container that shares it.
//!
//! A node's namespace therefore outlives its programs, and the faults reach it as they reach a native node's.
//! The run removes nothing: whoever started it removes all that has its label, however it ended.

pub(super) mod containers;
pub(super) mod engine;
mod files;
mod image;
mod leftovers;
mod login;
mod owner;
mod pull;
mod turn;

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    fs::{self, DirBuilder, Permissions},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bollard::models::{Ipam, IpamConfig, NetworkCreateRequest};
use futures_util::future::try_join_all;
use nix::unistd::Pid;
use rtnetlink::{LinkUnspec, packet_route::link::LinkAttribute};
use serde::{Deserialize, Serialize};

pub use self::{
    containers::{Containers, HOLDER},
    engine::{Absent, Engine, is_missing},
    image::Image,
    leftovers::Leftovers,
    login::Login,
    owner::Owner,
    turn::turn,
};
use super::{Backend, Host, Process, ProcessSpec, spawn};
use crate::scenario::{IpFamily, Node, Topology};

/// What a run needs before it can make a container.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Permit {
    pub owner: Owner,
    /// Has the program `HOLDER`.
    pub holder: Image,
}

pub struct Docker {
    containers: Containers,
    hosts: BTreeMap<Node, Host>,
    holders: BTreeMap<Node, String>,
    scratch: Scratch,
    started: RefCell<Vec<Process>>,
}

/// A folder in the host's memory, inside one that only its owner may enter.
pub(super) struct Scratch {
    pub folder: PathBuf,
    /// Names the nodes.
    pub hosts_file: PathBuf,
}

impl Scratch {
    pub fn create(owner: Owner, hosts: &BTreeMap<Node, Host>) -> Result<Self> {
        let folder = owner.folder().join("lab");
        DirBuilder::new()
            .mode(0o700)
            .create(owner.folder())
            .context("cannot make the run's folder in /dev/shm")?;
        fs::create_dir(&folder).and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(0o755)))?;
        Ok(Self { hosts_file: super::write_hosts_file(hosts, &folder)?, folder })
    }
}

impl Docker {
    /// With `single_packets`, TCP sends no offloaded frames.
    pub async fn new(
        Permit { owner, holder }: &Permit,
        topology: &Topology,
        single_packets: bool,
    ) -> Result<Self> {
        let containers = Containers { engine: Engine::connect().await?, owner: *owner };
        let network = owner.name();
        let is_ipv6 = topology.family() == IpFamily::Ipv6;
        // Engines hand out IPv4 subnets, but most have no pool for IPv6.
        let subnet = format!("fd00:c4a0:{:x}:{:x}::/64", fastrand::u16(..), fastrand::u16(..));
        let request = NetworkCreateRequest {
            name: network.clone(),
            internal: Some(true),
            enable_ipv6: Some(is_ipv6),
            ipam: is_ipv6.then(|| Ipam {
                config: Some(vec![IpamConfig { subnet: Some(subnet), ..Default::default() }]),
                ..Default::default()
            }),
            labels: Some([(owner::LABEL.to_owned(), owner.to_string())].into()),
            ..Default::default()
        };
        containers.engine.0.create_network(request).await.context("cannot make the run's Docker network")?;

        let nodes = topology.nodes();
        let mut hosts = BTreeMap::new();
        let mut holders = BTreeMap::new();
        let make =
            |&node: &Node| containers.node(node, holder, (&network, topology.family()), HashMap::new());
        for (&node, (id, host)) in nodes.iter().zip(try_join_all(nodes.iter().map(make)).await?) {
            if single_packets {
                let link = LinkUnspec::new_with_index(host.interface)
                    .append_extra_attribute(LinkAttribute::GsoMaxSegs(1));
                host.namespace.netlink().0.link().set(link.build()).execute().await?;
            }
            super::network::prepare(&host).await;
            hosts.insert(node, host);
            holders.insert(node, id);
        }
        super::fix_neighbours(&hosts).await?;
        Ok(Self {
            containers,
            scratch: Scratch::create(*owner, &hosts)?,
            hosts,
            holders,
            started: RefCell::default(),
        })
    }
}

#[async_trait(?Send)]
impl Backend for Docker {
    fn hosts(&self) -> &BTreeMap<Node, Host> {
        &self.hosts
    }

    /// A process without an image is the user's own, and only its network is the node's.
    async fn spawn(&self, node: Node, spec: &ProcessSpec) -> Result<Process> {
        let Scratch { folder, hosts_file } = &self.scratch;
        let Some(image) = &spec.image else {
            return spawn::spawn(node, &self.host(node).namespace, spec, Some(hosts_file));
        };
        let shared = [(folder.as_path(), folder.as_path()), (hosts_file, Path::new("/etc/hosts"))];
        let process = self.containers.spawn((node, &self.holders[&node]), image, spec, &shared).await;
        let process = process.with_context(|| format!("cannot start {} on {node}", image.name))?;
        self.started.borrow_mut().push(process.clone());
        Ok(process)
    }

    fn scratch(&self) -> &Path {
        &self.scratch.folder
    }

    fn roots(&self) -> Vec<Pid> {
        let mut started = self.started.borrow_mut();
        started.retain(|process| process.exit().is_none());
        started.iter().map(Process::pid).chain([Pid::this()]).collect()
    }
}
