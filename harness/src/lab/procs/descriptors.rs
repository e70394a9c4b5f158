//! What a process holds open.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    net::SocketAddr,
};

use nix::unistd::Pid;
use procfs::{
    net::TcpState,
    process::{FDTarget, Process},
};

use crate::history::{LISTENER, TCP_SOCKET, UDP_SOCKET, UNIX_SOCKET};

/// An IPv6 socket writes an IPv4 address in its own way.
pub fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Whether it holds a TCP connection whose other end has this port.
pub fn has_connection_from(pid: Pid, port: u16) -> bool {
    let Ok(process) = Process::new(pid.as_raw()) else { return false };
    let sockets = process.tcp().into_iter().chain(process.tcp6()).flatten();
    let inodes: Vec<u64> =
        sockets.filter(|socket| socket.remote_address.port() == port).map(|socket| socket.inode).collect();
    let mut descriptors = process.fd().into_iter().flatten().flatten();
    descriptors
        .any(|descriptor| matches!(descriptor.target, FDTarget::Socket(inode) if inodes.contains(&inode)))
}

/// The other end of each TCP connection that some processes hold.
#[derive(Default)]
pub struct Connections {
    pub accepted: Vec<SocketAddr>,
    pub opened: Vec<SocketAddr>,
    /// Their own end of each on which something sent is not acknowledged.
    pub unanswered: Vec<SocketAddr>,
}

/// Those of a process and its descendants.
pub fn connections(root: Pid) -> Connections {
    let Ok(process) = Process::new(root.as_raw()) else { return Connections::default() };
    let family = super::family(root).into_iter().filter_map(|pid| Process::new(pid.as_raw()).ok()?.fd().ok());
    let inodes: HashSet<u64> = family
        .flatten()
        .filter_map(|found| if let FDTarget::Socket(inode) = found.ok()?.target { Some(inode) } else { None })
        .collect();
    let own = process
        .tcp()
        .into_iter()
        .chain(process.tcp6())
        .flatten()
        .filter(|socket| inodes.contains(&socket.inode));
    let (listeners, connected): (Vec<_>, Vec<_>) = own.partition(|socket| socket.state == TcpState::Listen);
    let ports: HashSet<u16> = listeners.iter().map(|socket| socket.local_address.port()).collect();
    let mut found = Connections::default();
    for socket in connected {
        found.unanswered.extend((socket.tx_queue > 0).then(|| canonical(socket.local_address)));
        let list = if ports.contains(&socket.local_address.port()) {
            &mut found.accepted
        } else {
            &mut found.opened
        };
        list.push(canonical(socket.remote_address));
    }
    found
}

/// The kind of each socket in a process's network namespace, by inode.
pub struct Sockets(HashMap<u64, &'static str>);

impl Sockets {
    pub fn of(pid: Pid) -> Self {
        let Ok(process) = Process::new(pid.as_raw()) else { return Self(HashMap::new()) };
        let tcp = process.tcp().into_iter().chain(process.tcp6()).flatten();
        let unix = process.unix().into_iter().flatten().map(|socket| {
            let listens = socket.path.is_some() && socket.state == procfs::net::UnixState::UNCONNECTED;
            (socket.inode, if listens { LISTENER } else { UNIX_SOCKET })
        });
        let udp = process
            .udp()
            .into_iter()
            .chain(process.udp6())
            .flatten()
            .map(|socket| (socket.inode, UDP_SOCKET));
        let kind = |state: TcpState| if state == TcpState::Listen { LISTENER } else { TCP_SOCKET };
        Self(tcp.map(|socket| (socket.inode, kind(socket.state))).chain(unix).chain(udp).collect())
    }
}

/// A process's open descriptors, by kind. Without `sockets`, which is slow to read, all sockets are one kind.
pub fn descriptors(pid: Pid, sockets: Option<&Sockets>) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for descriptor in
        Process::new(pid.as_raw()).and_then(|process| process.fd()).into_iter().flatten().flatten()
    {
        let kind = match descriptor.target {
            FDTarget::Socket(inode) => {
                sockets.and_then(|sockets| sockets.0.get(&inode)).map_or("socket", |kind| kind).to_owned()
            }
            FDTarget::Path(path) => format!("file {}", path.display()),
            FDTarget::Pipe(_) => "pipe".to_owned(),
            FDTarget::AnonInode(name) => name.trim_matches(['[', ']']).to_owned(),
            _ => "other".to_owned(),
        };
        *counts.entry(kind).or_default() += 1;
    }
    counts
}
