//! The TCP connections of the run's processes, borrowed from them so that a fault can act on each.

use std::{collections::BTreeSet, io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use nix::unistd::{Pid, gettid};
use procfs::{
    net::{TcpNetEntry, TcpState},
    process::{FDTarget, Process},
};
use rustix::{
    io::Errno,
    process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};
use socket2::{SockFilter, Socket, TcpKeepalive, Type};

use super::{
    Namespace,
    procs::{self, canonical},
};

/// One end of a connection. The socket is the very one that its process has.
pub struct End {
    socket: Socket,
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

/// Visits each that these processes and their descendants have. This takes some milliseconds, and blocks.
pub fn visit(roots: &[Pid], mut visitor: impl FnMut(End) -> io::Result<()>) -> Result<()> {
    let pids: BTreeSet<Pid> = roots.iter().flat_map(|&root| procs::family(root)).collect();
    for pid in pids {
        let descriptors = Process::new(pid.as_raw()).and_then(|process| process.fd());
        let sockets = descriptors.into_iter().flatten().flatten();
        let sockets: Vec<i32> = sockets
            .filter(|found| matches!(found.target, FDTarget::Socket(_)))
            .map(|found| found.fd)
            .collect();
        for number in sockets {
            let borrowed =
                borrow(pid, number).context("cannot reach a process's sockets, which needs Linux 5.6")?;
            borrowed.and_then(End::of).map_or(Ok(()), &mut visitor)?;
        }
    }
    Ok(())
}

/// None if the process or its descriptor has gone.
fn borrow(pid: Pid, number: i32) -> Result<Option<Socket>> {
    let pid = rustix::process::Pid::from_raw(pid.as_raw()).context("no such process")?;
    match pidfd_open(pid, PidfdFlags::empty())
        .and_then(|pidfd| pidfd_getfd(pidfd, number, PidfdGetfdFlags::empty()))
    {
        Ok(descriptor) => Ok(Some(descriptor.into())),
        Err(Errno::SRCH | Errno::BADF | Errno::INVAL | Errno::NOENT) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

impl End {
    fn of(socket: Socket) -> Option<Self> {
        let local = canonical(socket.local_addr().ok()?.as_socket()?);
        let peer = canonical(socket.peer_addr().ok()?.as_socket()?);
        (socket.r#type().ok()? == Type::STREAM).then_some(Self { socket, local, peer })
    }

    /// From now on the kernel drops all that arrives for it, resets too.
    pub fn deafen(&self) -> io::Result<()> {
        self.socket.attach_filter(&[SockFilter::new(libc::BPF_RET as u16, 0, 0, 0)])
    }

    /// Its process meets a reset, and its peer is sent one.
    pub fn reset(&self) -> io::Result<()> {
        Ok(rustix::net::connect_unspec(&self.socket)?)
    }

    /// When its process dies, the kernel forgets it at once, and does not go on trying to close it.
    pub fn die_with_process(&self) -> io::Result<()> {
        self.socket.set_linger(Some(Duration::ZERO))
    }

    /// Gives another socket this one's keep-alives, and its limit on unacknowledged data.
    pub fn copy_timeouts(&self, to: &Socket) -> io::Result<()> {
        let own = &self.socket;
        if own.keepalive()? {
            let keepalive = TcpKeepalive::new()
                .with_time(own.tcp_keepalive_time()?)
                .with_interval(own.tcp_keepalive_interval()?)
                .with_retries(own.tcp_keepalive_retries()?);
            to.set_tcp_keepalive(&keepalive)?;
        }
        to.set_tcp_user_timeout(own.tcp_user_timeout()?)
    }
}

async fn table(node: &Namespace) -> io::Result<Vec<TcpNetEntry>> {
    node.enter(|| {
        let thread = Process::new(gettid().as_raw()).map_err(io::Error::other)?;
        Ok(thread.tcp().into_iter().chain(thread.tcp6()).flatten().collect())
    })
    .await
}

/// What a node's kernel knows of each connection: its own end, its peer, and whether it is established.
pub async fn known_to(node: &Namespace) -> io::Result<Vec<(SocketAddr, SocketAddr, bool)>> {
    let describe = |end: TcpNetEntry| {
        (canonical(end.local_address), canonical(end.remote_address), end.state == TcpState::Established)
    };
    Ok(table(node).await?.into_iter().map(describe).collect())
}

/// Connecting would tell too, but a TLS server logs that as a failed handshake.
pub async fn listens(node: &Namespace, address: SocketAddr) -> io::Result<bool> {
    let takes_it = |local: SocketAddr| {
        local == address || (local.ip().is_unspecified() && local.port() == address.port())
    };
    Ok(table(node)
        .await?
        .iter()
        .any(|end| end.state == TcpState::Listen && takes_it(canonical(end.local_address))))
}
