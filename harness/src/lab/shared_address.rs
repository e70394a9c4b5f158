//! An address that moves between nodes.

use std::{
    fs, io,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use anyhow::Result;
use rtnetlink::packet_route::address::{AddressAttribute, AddressFlags};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpSocket;

use super::Host;

/// Sets a node up as the guides do, so that its load balancer can listen on the address while another has it.
pub async fn prepare(host: &Host) -> Result<()> {
    let family = if host.address.is_ipv4() { "ipv4" } else { "ipv6" };
    let set = move |name: &str, value: &str| fs::write(format!("/proc/sys/net/{family}/{name}"), value);
    // A namespace starts with this host's setting. A node that forwards would pass on what clients send it in error.
    host.namespace.enter(move || set("ip_nonlocal_bind", "1").and(set("conf/all/forwarding", "0"))).await?;
    if host.address.is_ipv6() {
        // VRRP is sent from a link-local address, which the lab's nodes lack.
        let own =
            Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0xc4a0, u16::from_be_bytes([host.mac[4], host.mac[5]]));
        let mut request = host.namespace.netlink().0.address().add(host.interface, own.into(), 64);
        request.message_mut().attributes.push(AddressAttribute::Flags(AddressFlags::Nodad));
        request.execute().await?;
    }
    Ok(())
}

/// Does nothing if the node does not have it.
pub async fn remove(host: &Host, address: IpAddr) -> Result<()> {
    if host.has(address).await {
        let addresses = host.namespace.netlink().0.address();
        let mut entry = addresses.add(host.interface, address, if address.is_ipv4() { 32 } else { 128 });
        addresses.del(entry.message_mut().clone()).execute().await?;
    }
    Ok(())
}

/// Succeeds when a listener answers. The handshake's last packet is held back and a reset sent in its place, so
/// the program that listens sees nothing.
pub async fn knock(from: &Host, address: SocketAddr) -> io::Result<()> {
    let open = move || {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        socket.set_tcp_quickack(false)?;
        socket.set_linger(Some(Duration::ZERO))?;
        Ok(socket)
    };
    TcpSocket::from_std_stream(from.namespace.enter(open).await?.into()).connect(address).await.map(drop)
}
