//! Steers the packets that match a rule through a lane of their own. Other packets never leave the fast path.
//!
//! A lane is a veth pair inside the node. A u32 filter on the node's interface redirects matching packets
//! into its near end; the shaper holds them there or at the far end; a second filter redirects what comes
//! out back to the interface, where a third lets it pass. A lane stays for the whole run, so packets that it
//! still holds when its rule goes are delivered.
//!
//! Rules match the hardware address of a packet's next hop. So they cover every address that a node has or routes
//! for, in both families, and an address that moves meets the rules of the node that holds it.

use std::io;

use anyhow::{Context, Result};
use rtnetlink::{
    LinkUnspec, LinkVeth,
    packet_core::{NLM_F_CREATE, NLM_F_DUMP},
    packet_route::{
        RouteNetlinkMessage,
        link::LinkAttribute,
        tc::{
            TcAction, TcActionAttribute, TcActionMirror, TcActionMirrorOption, TcActionOption, TcActionType,
            TcAttribute, TcFilterU32Option, TcHandle, TcMessage, TcMirror, TcMirrorActionType, TcOption,
            TcU32Key, TcU32Selector, TcU32SelectorFlags,
        },
    },
};

use super::rules::Bundle;
use crate::lab::{Host, netlink::Netlink};

const INGRESS: TcHandle = TcHandle { major: 0xffff, minor: TcHandle::MIN_INGRESS };
const EGRESS: TcHandle = TcHandle { major: 0xffff, minor: TcHandle::MIN_EGRESS };
/// Lower priorities are tried first: packets back from a lane, broadcasts, and then rules from the narrowest on.
const RETURNING: u16 = 1;
const BROADCAST: u16 = 2;
const WITH_PORT_AND_SIZE: u16 = 1000;
const WITH_PORT: u16 = 16_000;
const WITH_SIZE: u16 = 31_000;
const WITH_NEITHER: u16 = 46_000;
/// IPv6's field of length leaves its header out.
const IPV6_HEADER: u16 = 40;

const MODULES: &str = "try `sudo modprobe -a sch_ingress cls_u32 act_mirred`";

/// A lane's ends are named with these around its number.
const PREFIX: &str = "chaos";
const ENDS: [char; 2] = ['n', 'f'];

pub fn is_lane(name: &str) -> bool {
    name.strip_prefix(PREFIX)
        .and_then(|rest| rest.strip_suffix(ENDS))
        .is_some_and(|number| number.parse::<u16>().is_ok())
}

#[derive(Clone, Copy)]
pub enum End {
    Near,
    Far,
}

pub struct Lane {
    pub host: Host,
    pub near: u32,
    pub far: u32,
    /// Unique in the run.
    pub number: u16,
    destinations: Vec<[u8; 6]>,
    port: Option<u16>,
    sizes: Option<(u16, u16)>,
}

impl Lane {
    /// Makes a lane that nothing is steered into yet. Shaped packets arrive at `exit`.
    pub async fn build(
        host: &Host,
        number: u16,
        destinations: Vec<[u8; 6]>,
        &Bundle { port, sizes, .. }: &Bundle,
        exit: End,
    ) -> Result<Self> {
        let netlink = host.namespace.netlink();
        let names = ENDS.map(|end| format!("{PREFIX}{number}{end}"));
        let [near, far] = add_pair(netlink, &names).await?;
        let interface = host.interface;
        let (exit_index, exit_name) = match exit {
            End::Near => (near, &names[0]),
            End::Far => (far, &names[1]),
        };

        for index in [interface, exit_index] {
            add_clsact(netlink, index)
                .await
                .with_context(|| format!("cannot add a clsact qdisc: {MODULES}"))?;
        }
        let from_lane = TcFilterU32Option::Indev(format!("{exit_name}\0").into_bytes());
        let all = libc::ETH_P_ALL as u16;
        for (message, action) in [
            (filter(interface, EGRESS, RETURNING, all), from_lane),
            (filter(exit_index, INGRESS, RETURNING, all), redirect(interface)),
        ] {
            let added = add_filter(netlink, message, vec![TcU32Key::default()], action).await;
            added.with_context(|| format!("cannot add a u32 filter: {MODULES}"))?;
        }
        Ok(Self { host: host.clone(), near, far, number, destinations, port, sizes })
    }

    pub fn netlink(&self) -> &Netlink {
        self.host.namespace.netlink()
    }

    /// All of this lane's filters share one priority, by which they are found and removed.
    fn filter(&self) -> TcMessage {
        let priority = self.number
            + match (self.port, self.sizes) {
                (Some(_), Some(_)) => WITH_PORT_AND_SIZE,
                (Some(_), None) => WITH_PORT,
                (None, Some(_)) => WITH_SIZE,
                (None, None) => WITH_NEITHER,
            };
        filter(self.host.interface, EGRESS, priority, libc::ETH_P_ALL as u16)
    }

    /// ARP matters only where an address moves. Everywhere else it stays out of the rules.
    pub async fn steer(&self, with_arp: bool) -> io::Result<()> {
        // Offsets count from the IP header. Nothing in the lab sends IP options or extension headers.
        let mut kinds = Vec::new();
        for (protocol, ports) in [(libc::ETH_P_IP, 20), (libc::ETH_P_IPV6, 40)] {
            for mut keys in self.lengths(protocol) {
                keys.push(key(-4, protocol as u32, 0xffff));
                match self.port.map(u32::from) {
                    Some(port) => {
                        kinds.push([&keys[..], &[key(ports, port << 16, 0xffff_0000)]].concat());
                        kinds.push([&keys[..], &[key(ports, port, 0xffff)]].concat());
                    }
                    None => kinds.push(keys),
                }
            }
        }
        if with_arp && self.port.is_none() && self.sizes.is_none() {
            kinds.push(vec![key(-4, libc::ETH_P_ARP as u32, 0xffff)]);
        }
        for &[a, b, c, d, e, f] in &self.destinations {
            let hop = [
                key(-14, u32::from_be_bytes([a, b, c, d]), u32::MAX),
                key(-10, u32::from_be_bytes([e, f, 0, 0]), 0xffff_0000),
            ];
            for kind in &kinds {
                add_filter(self.netlink(), self.filter(), [&hop, &kind[..]].concat(), redirect(self.near))
                    .await?;
            }
        }
        Ok(())
    }

    /// The keys of which a packet of the lane's sizes matches one set.
    fn lengths(&self, protocol: i32) -> Vec<Vec<TcU32Key>> {
        let Some((above, up_to)) = self.sizes else { return vec![Vec::new()] };
        let (offset, shift, header) =
            if protocol == libc::ETH_P_IP { (0, 0, 0) } else { (4, 16, IPV6_HEADER) };
        let blocks = aligned_blocks(u32::from(above - header) + 1, u32::from(up_to - header) + 1);
        blocks.into_iter().map(|(start, mask)| vec![key(offset, start << shift, mask << shift)]).collect()
    }

    pub async fn release(&self) -> io::Result<()> {
        self.netlink().request(RouteNetlinkMessage::DelTrafficFilter(self.filter()), 0).await.map(drop)
    }

    /// Asks the kernel whether packets are steered into this lane.
    pub async fn is_steered(&self) -> io::Result<bool> {
        let filters =
            self.netlink().request(RouteNetlinkMessage::GetTrafficFilter(self.filter()), NLM_F_DUMP).await?;
        Ok(!filters.is_empty())
    }
}

/// A range of 16-bit numbers as values and masks, since u32 can compare nothing else.
fn aligned_blocks(mut start: u32, end: u32) -> Vec<(u32, u32)> {
    let mut blocks = Vec::new();
    while start < end {
        let size = 1 << start.trailing_zeros().min((end - start).ilog2());
        blocks.push((start, !(size - 1) & 0xffff));
        start += size;
    }
    blocks
}

/// The indexes of its ends.
async fn add_pair(netlink: &Netlink, names: &[String; 2]) -> Result<[u32; 2]> {
    netlink.0.link().add(LinkVeth::new(&names[0], &names[1]).build()).execute().await?;
    // The end that comes up second has its carrier, and so its qdisc, at once.
    let far = netlink.bring_up(&names[1]).await?;
    let near = netlink.bring_up(&names[0]).await?;
    netlink.index(&names[1]).await?;
    Ok([near, far])
}

/// Gives an interface on which the node's frames for more than one node arrive. What is sent on it leaves the node
/// as any frame does, through the rules.
pub async fn divert_broadcasts(host: &Host) -> Result<u32> {
    let netlink = host.namespace.netlink();
    let [near, far] = add_pair(netlink, &ENDS.map(|end| format!("broadcast-{end}"))).await?;
    let all = libc::ETH_P_ALL as u16;
    let is_for_a_group = key(-14, 1 << 24, 1 << 24);
    let divert = async {
        add_clsact(netlink, near).await?;
        add_filter(
            netlink,
            filter(near, INGRESS, RETURNING, all),
            vec![TcU32Key::default()],
            redirect(host.interface),
        )
        .await?;
        add_filter(
            netlink,
            filter(host.interface, EGRESS, BROADCAST, all),
            vec![is_for_a_group],
            redirect(near),
        )
        .await?;
        anyhow::Ok(far)
    };
    divert.await.with_context(|| format!("cannot add a u32 filter: {MODULES}"))
}

pub fn clsact(index: u32) -> TcMessage {
    let mut message = TcMessage::with_index(index as i32);
    (message.header.handle, message.header.parent) = (TcHandle { major: 0xffff, minor: 0 }, TcHandle::CLSACT);
    message.attributes.push(TcAttribute::Kind("clsact".to_owned()));
    message
}

/// The kernel stops an interface for a moment to give it its first clsact qdisc, and drops what is sent meanwhile.
/// So a node of ours gets it before there is any traffic.
pub async fn prepare(host: &Host) {
    // Where it cannot be had, only a fault on the network need fail, and that says why.
    let _ = add_clsact(host.namespace.netlink(), host.interface).await;
}

/// The kernel gives a queue to an interface that has none when it gets any qdisc, and that would outlast the run.
async fn add_clsact(netlink: &Netlink, index: u32) -> Result<()> {
    let mut attributes = netlink.attributes(index).await?;
    attributes.retain(|attribute| matches!(attribute, LinkAttribute::TxQueueLen(_)));
    netlink.request(RouteNetlinkMessage::NewQueueDiscipline(clsact(index)), NLM_F_CREATE).await?;
    let as_before = attributes
        .into_iter()
        .fold(LinkUnspec::new_with_index(index), |link, length| link.append_extra_attribute(length));
    Ok(netlink.0.link().set(as_before.build()).execute().await?)
}

fn filter(index: u32, parent: TcHandle, priority: u16, protocol: u16) -> TcMessage {
    let mut message = TcMessage::with_index(index as i32);
    message.header.parent = parent;
    message.header.info = u32::from(priority) << 16 | u32::from(protocol.to_be());
    message
}

async fn add_filter(
    netlink: &Netlink,
    mut message: TcMessage,
    keys: Vec<TcU32Key>,
    action: TcFilterU32Option,
) -> io::Result<()> {
    let mut selector = TcU32Selector::default();
    (selector.flags, selector.nkeys, selector.keys) = (TcU32SelectorFlags::Terminal, keys.len() as u8, keys);
    let options = [TcFilterU32Option::Selector(selector), action].map(TcOption::U32);
    message.attributes = vec![TcAttribute::Kind("u32".to_owned()), TcAttribute::Options(options.into())];
    netlink.request(RouteNetlinkMessage::NewTrafficFilter(message), NLM_F_CREATE).await.map(drop)
}

fn key(offset: i32, value: u32, mask: u32) -> TcU32Key {
    let mut key = TcU32Key::default();
    (key.off, key.val, key.mask) = (offset, value, mask);
    key
}

fn redirect(index: u32) -> TcFilterU32Option {
    let mut mirror = TcMirror::default();
    (mirror.generic.action, mirror.eaction, mirror.ifindex) =
        (TcActionType::Stolen, TcMirrorActionType::EgressRedir, index);
    let mut action = TcAction::default();
    action.attributes = vec![
        TcActionAttribute::Kind(TcActionMirror::KIND.to_owned()),
        TcActionAttribute::Options(vec![TcActionOption::Mirror(TcActionMirrorOption::Parms(mirror))]),
    ];
    TcFilterU32Option::Action(vec![action])
}
