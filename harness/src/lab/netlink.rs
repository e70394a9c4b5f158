//! One rtnetlink socket, and the requests that the crate has no builder for.

use std::{io, net::IpAddr};

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt};
use rtnetlink::{
    Handle, LinkUnspec, RouteMessageBuilder,
    packet_core::{NLM_F_ACK, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload},
    packet_route::{
        AddressFamily, RouteNetlinkMessage,
        address::AddressAttribute,
        link::{AfSpecInet6, AfSpecUnspec, In6AddrGenMode, LinkAttribute},
        neighbour::{NeighbourAttribute, NeighbourMessage},
        route::RouteType,
    },
};

#[derive(Clone)]
pub struct Netlink(pub Handle);

impl Netlink {
    /// Opens it in the calling thread's namespace, and serves it on that thread's runtime.
    pub fn open() -> io::Result<Self> {
        let (connection, handle, _) = rtnetlink::new_connection()?;
        tokio::spawn(connection);
        Ok(Self(handle))
    }

    /// Sends one message and collects the replies.
    pub async fn request(
        &self,
        message: RouteNetlinkMessage,
        flags: u16,
    ) -> io::Result<Vec<RouteNetlinkMessage>> {
        let mut message = NetlinkMessage::from(message);
        message.header.flags = NLM_F_REQUEST | NLM_F_ACK | flags;
        let mut replies = self.0.clone().request(message).map_err(io::Error::other)?;
        let mut messages = Vec::new();
        while let Some(reply) = replies.next().await {
            match reply.payload {
                NetlinkPayload::Error(error) if error.code.is_some() => return Err(error.to_io()),
                NetlinkPayload::InnerMessage(message) => messages.push(message),
                _ => {}
            }
        }
        Ok(messages)
    }

    pub async fn index(&self, name: &str) -> Result<u32> {
        let link = self.0.link().get().match_name(name.to_owned()).execute().try_next().await?;
        Ok(link.with_context(|| format!("there is no interface {name}"))?.header.index)
    }

    pub async fn interface_with(&self, address: IpAddr) -> Result<u32> {
        let all: Vec<_> = self.0.address().get().execute().try_collect().await?;
        let found = all.iter().find(|one| one.attributes.contains(&AddressAttribute::Address(address)));
        Ok(found.with_context(|| format!("no interface has the address {address}"))?.header.index)
    }

    pub async fn attributes(&self, index: u32) -> Result<Vec<LinkAttribute>> {
        Ok(self
            .0
            .link()
            .get()
            .match_index(index)
            .execute()
            .try_next()
            .await?
            .context("an interface has gone")?
            .attributes)
    }

    pub async fn mac(&self, index: u32) -> Result<[u8; 6]> {
        let mut attributes = self.attributes(index).await?.into_iter();
        let mac = attributes.find_map(|found| {
            if let LinkAttribute::Address(mac) = found { mac.try_into().ok() } else { None }
        });
        mac.context("an interface has no hardware address")
    }

    /// Whether the address is the node's own. This and `neighbour` ask for one entry, since a socket serves only one
    /// listing at a time.
    pub async fn is_local(&self, address: IpAddr) -> bool {
        let whole = if address.is_ipv4() { 32 } else { 128 };
        let Ok(route) = RouteMessageBuilder::<IpAddr>::new().destination_prefix(address, whole) else {
            return false;
        };
        let replies = self.request(RouteNetlinkMessage::GetRoute(route.build()), 0).await.unwrap_or_default();
        matches!(&replies[..], [RouteNetlinkMessage::NewRoute(route)] if route.header.kind == RouteType::Local)
    }

    /// The hardware address to which packets for an address go now.
    pub async fn neighbour(&self, interface: u32, address: IpAddr) -> Option<[u8; 6]> {
        let mut question = NeighbourMessage::default();
        question.header.family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
        question.header.ifindex = interface;
        question.attributes.push(NeighbourAttribute::Destination(address.into()));
        let replies = self.request(RouteNetlinkMessage::GetNeighbour(question), 0).await;
        let RouteNetlinkMessage::NewNeighbour(entry) = replies.ok()?.pop()? else { return None };
        entry.attributes.into_iter().find_map(|found| {
            if let NeighbourAttribute::LinkLayerAddress(mac) = found { mac.try_into().ok() } else { None }
        })
    }

    /// Brings a link up without an IPv6 link-local address, so that it sends nothing unasked.
    pub async fn bring_up(&self, name: &str) -> Result<u32> {
        let index = self.index(name).await?;
        let mode = AfSpecUnspec::Inet6(vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)]);
        let silent =
            LinkUnspec::new_with_index(index).append_extra_attribute(LinkAttribute::AfSpecUnspec(vec![mode]));
        // A kernel without IPv6 refuses this, and is silent anyway.
        let _ = self.0.link().set(silent.build()).execute().await;
        self.0.link().set(LinkUnspec::new_with_index(index).up().build()).execute().await?;
        Ok(index)
    }
}
