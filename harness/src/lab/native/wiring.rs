//! The native lab's network: a namespace for each node, joined by veths to a bridge in one more.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    os::fd::{AsFd, AsRawFd},
    rc::Rc,
};

use anyhow::{Context, Result};
use rtnetlink::{
    LinkBridge, LinkUnspec, LinkVeth,
    packet_route::{
        address::{AddressAttribute, AddressFlags},
        link::{InfoData, InfoVeth, LinkAttribute},
    },
};

use crate::{
    lab::{Host, Namespace, fix_neighbours, network},
    scenario::{INTERFACE, Node, Topology},
};

pub struct Wiring {
    pub hosts: BTreeMap<Node, Host>,
    _switch: Namespace,
}

impl Wiring {
    /// With `single_packets`, TCP sends no offloaded frames, so that losing a frame is losing one packet.
    /// A connection fixes that when it opens, so it cannot wait for the fault.
    pub async fn build(topology: &Topology, single_packets: bool) -> Result<Self> {
        let switch = Namespace::create("switch")?;
        let netlink = switch.netlink();
        let bridge = LinkBridge::new("bridge").down().mcast_snooping(false).build();
        netlink
            .0
            .link()
            .add(bridge)
            .execute()
            .await
            .context("cannot make a bridge: try `sudo modprobe bridge`")?;
        let bridge = netlink.bring_up("bridge").await?;

        let mut hosts = BTreeMap::new();
        for (index, (node, address)) in (1..).zip(topology.addresses()) {
            let namespace = Rc::new(Namespace::create(&node.to_string())?);
            let mac = [0x02, 0xc4, 0xa0, 0, 0, index];
            let inner = LinkUnspec::new_with_name(INTERFACE)
                .address(mac.to_vec())
                .setns_by_fd(namespace.as_fd().as_raw_fd())
                .append_extra_attribute(LinkAttribute::GsoMaxSegs(if single_packets { 1 } else { 65535 }));
            let port = format!("port{index}");
            let veth =
                LinkVeth::new(&port, INTERFACE).set_info_data(InfoData::Veth(InfoVeth::Peer(inner.build())));
            let added = netlink.0.link().add(veth.controller(bridge).build()).execute().await;
            added.context("cannot make a veth: try `sudo modprobe veth`")?;
            let interface = configure(&namespace, address)
                .await
                .with_context(|| format!("cannot give {node} the address {address}"))?;
            netlink.bring_up(&port).await?;
            hosts.insert(node, Host { address, namespace, interface, mac });
        }
        fix_neighbours(&hosts).await?;
        // The kernel notes a carrier up to a second late, and the bridge forwards nothing until then.
        // Asking after a link makes it look at once.
        for (index, host) in (1..).zip(hosts.values()) {
            netlink.index(&format!("port{index}")).await?;
            host.namespace.netlink().index(INTERFACE).await?;
        }
        for host in hosts.values() {
            network::prepare(host).await;
        }
        Ok(Self { hosts, _switch: switch })
    }
}

/// Gives the index of its interface.
async fn configure(namespace: &Namespace, address: IpAddr) -> Result<u32> {
    let netlink = namespace.netlink();
    netlink.0.link().set(LinkUnspec::new_with_name("lo").up().build()).execute().await?;
    let index = netlink.bring_up(INTERFACE).await?;
    let mut request = netlink.0.address().add(index, address, if address.is_ipv4() { 24 } else { 64 });
    request.message_mut().attributes.push(AddressAttribute::Flags(AddressFlags::Nodad));
    request.execute().await?;
    Ok(index)
}
