//! What a node's kernel knows of its TCP sockets, as `ss -ti` shows it.

use std::{io, net::SocketAddr, time::Duration};

use netlink_packet_sock_diag::{
    AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage, TCP_LISTEN, TCP_SYN_SENT,
    inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags, Timer, nlas::Nla},
};
use rtnetlink::{
    packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload},
    sys::{Socket, protocols::NETLINK_SOCK_DIAG},
};

use super::{Namespace, procs::canonical};

/// The most that the kernel puts in one datagram of a dump.
const DATAGRAM: usize = 32 << 10;
/// The kernel tries to connect again only after a second, and some clients give up sooner.
const UNANSWERED: Duration = Duration::from_millis(200);

/// One that listens, is connecting, or is connected to another node.
#[derive(Clone, Copy, Debug)]
pub struct TcpSocket {
    /// No other socket has had it.
    pub cookie: [u8; 8],
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// For one that listens, the connections that its program has not taken.
    pub unaccepted: Option<u32>,
    pub rtt: Duration,
    /// Whether it has waited for an acknowledgement for so long that the packet must be taken for lost.
    pub is_stuck: bool,
    pub packets: Packets,
}

/// Since the socket was opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packets {
    pub sent: u32,
    pub resent: u32,
    pub delivered: u32,
}

pub async fn sockets(node: &Namespace) -> io::Result<Vec<TcpSocket>> {
    node.enter(|| {
        let netlink = Socket::new(NETLINK_SOCK_DIAG)?;
        // A Go program takes IPv4 connections on an IPv6 socket.
        Ok([dump(&netlink, AF_INET, SocketId::new_v4())?, dump(&netlink, AF_INET6, SocketId::new_v6())?]
            .concat())
    })
    .await
}

fn dump(netlink: &Socket, family: u8, socket_id: SocketId) -> io::Result<Vec<TcpSocket>> {
    let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family,
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::INFO,
        states: StateFlags::LISTEN | StateFlags::SYN_SENT | StateFlags::ESTABLISHED,
        socket_id,
    }));
    request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    request.finalize();
    let mut buffer = vec![0; DATAGRAM];
    request.serialize(&mut buffer);
    netlink.send(&buffer[..request.buffer_len()], 0)?;

    let mut sockets = Vec::new();
    loop {
        let length = netlink.recv(&mut &mut buffer[..], 0)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).map_err(io::Error::other)?;
            rest = rest.get(message.header.length as usize..).unwrap_or_default();
            match message.payload {
                NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) => {
                    sockets.extend(TcpSocket::of(&found));
                }
                NetlinkPayload::Error(error) => return Err(error.to_io()),
                NetlinkPayload::Done(done) if done.code < 0 => {
                    return Err(io::Error::from_raw_os_error(-done.code));
                }
                _ => return Ok(sockets),
            }
        }
    }
}

impl TcpSocket {
    fn of(InetResponse { header, nlas }: &InetResponse) -> Option<Self> {
        let id = &header.socket_id;
        let local = canonical(SocketAddr::new(id.source_address, id.source_port));
        let peer = canonical(SocketAddr::new(id.destination_address, id.destination_port));
        let info =
            nlas.iter().find_map(|nla| if let Nla::TcpInfo(info) = nla { Some(info) } else { None })?;
        let waited = match header.timer {
            Some(Timer::Retransmit(left, _)) => Duration::from_micros(info.rto.into()).saturating_sub(left),
            _ => Duration::ZERO,
        };
        let listens = header.state == TCP_LISTEN;
        (listens || (!peer.ip().is_loopback() && peer.ip() != local.ip())).then(|| Self {
            cookie: id.cookie,
            local,
            peer,
            unaccepted: listens.then_some(header.recv_queue),
            rtt: Duration::from_micros(info.rtt.into()),
            is_stuck: info.retransmits > 0 || (header.state == TCP_SYN_SENT && waited >= UNANSWERED),
            packets: Packets {
                sent: info.data_segs_out,
                resent: info.total_retrans,
                delivered: info.delivered,
            },
        })
    }
}

impl Packets {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            sent: self.sent.wrapping_sub(earlier.sent),
            resent: self.resent.wrapping_sub(earlier.resent),
            delivered: self.delivered.wrapping_sub(earlier.delivered),
        }
    }
}
