//! Nodes, links and processes: the only code that faces the kernel or the Docker engine.

pub mod abilities;
pub mod attached;
pub mod beside;
mod disk;
pub mod docker;
pub mod gate;
mod namespace;
pub mod native;
mod netlink;
pub mod network;
mod output;
pub mod pod;
mod process;
pub mod procs;
pub mod sandbox;
pub mod service_address;
pub mod shared_address;
mod shown_limit;
pub mod sockets;
mod spawn;
mod sys;
pub mod tcp;
mod timer;

use std::{
    collections::BTreeMap,
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use nix::{
    mount::{MsFlags, mount},
    unistd::Pid,
};

pub use self::{
    disk::Disk,
    namespace::Namespace,
    output::Output,
    process::{Process, ProcessSpec},
    sys::{inherit, wake_promptly},
    timer::Timer,
};
use crate::scenario::{IpFamily, Node, SERVICE_NAMES, with_front};

/// One thread and one queue for all tasks, whether or not they are `Send`.
pub fn runtime() -> std::io::Result<tokio::runtime::LocalRuntime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build_local(Default::default())
}

/// Where the nodes of a run live.
#[async_trait(?Send)]
pub trait Backend {
    fn hosts(&self) -> &BTreeMap<Node, Host>;

    fn host(&self, node: Node) -> &Host {
        &self.hosts()[&node]
    }

    async fn spawn(&self, node: Node, spec: &ProcessSpec) -> Result<Process>;

    /// A folder in memory that every process which the run starts sees, and that goes when the run does.
    fn scratch(&self) -> &Path;

    /// The processes that are, with their descendants, the run.
    fn roots(&self) -> Vec<Pid>;
}

/// A node as the network sees it.
#[derive(Clone)]
pub struct Host {
    pub address: IpAddr,
    pub namespace: Rc<Namespace>,
    /// The index of the interface that has the address.
    interface: u32,
    /// By which rules know the node, whichever of its addresses a packet is for.
    mac: [u8; 6],
}

impl Host {
    async fn find(namespace: Rc<Namespace>, address: IpAddr) -> Result<Self> {
        let interface = namespace.netlink().interface_with(address).await?;
        let mac = namespace.netlink().mac(interface).await?;
        Ok(Self { address, namespace, interface, mac })
    }

    pub async fn has(&self, address: IpAddr) -> bool {
        self.namespace.netlink().is_local(address).await
    }

    /// Whether its packets for an address go to another node now.
    async fn sends_to(&self, address: IpAddr, other: &Self) -> bool {
        self.namespace.netlink().neighbour(self.interface, address).await == Some(other.mac)
    }
}

/// Each node's own, and as that of `lb` the one that clients use.
pub fn addresses(hosts: &BTreeMap<Node, Host>) -> BTreeMap<Node, IpAddr> {
    with_front(hosts.iter().map(|(&node, host)| (node, host.address)).collect())
}

/// With fixed neighbours a partition stays silent; otherwise failed discovery would report the host
/// unreachable, and would outlast the healing. Only each node's own address is fixed, so any other can move
/// between nodes.
async fn fix_neighbours(hosts: &BTreeMap<Node, Host>) -> Result<()> {
    for (node, other) in hosts {
        for host in hosts.values().filter(|host| host.address != other.address) {
            let entry = host.namespace.netlink().0.neighbours().add(host.interface, other.address);
            entry
                .link_layer_address(&other.mac)
                .replace()
                .execute()
                .await
                .with_context(|| format!("cannot make {node} a neighbour"))?;
        }
    }
    Ok(())
}

/// What takes the place of `/etc/hosts`, so that the nodes' names resolve, and those by which a pod knows the API.
fn write_hosts_file(hosts: &BTreeMap<Node, Host>, folder: &Path) -> Result<PathBuf> {
    let lines: String =
        addresses(hosts).iter().map(|(node, address)| format!("{address} {node}\n")).collect();
    let file = folder.join("hosts");
    let family =
        if hosts.values().any(|host| host.address.is_ipv6()) { IpFamily::Ipv6 } else { IpFamily::Ipv4 };
    let (service, _) = family.services();
    let names = SERVICE_NAMES.join(" ");
    fs::write(&file, format!("127.0.0.1 localhost\n::1 localhost\n{lines}{service} {names}\n"))?;
    Ok(file)
}

/// In the calling thread's mount namespace.
fn bind(from: &Path, to: &Path) -> Result<()> {
    Ok(mount(Some(from), to, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)?)
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}
