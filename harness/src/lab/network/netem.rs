//! The kernel's shaper: a netem qdisc at the near end of each lane.
//!
//! Each netem is alone on its interface, since recent kernels refuse `duplicate` in a tree that has several.

use std::io;

use anyhow::{Context, Result};
use async_trait::async_trait;
use rtnetlink::{
    packet_core::{DefaultNla, NLM_F_CREATE, NLM_F_DUMP, NLM_F_REPLACE, Nla},
    packet_route::{
        RouteNetlinkMessage,
        tc::{TcAttribute, TcHandle, TcMessage},
    },
};

use super::{Effect, End, Lane, QUEUE_LIMIT, Reading, Shaper};
use crate::{
    lab::{Namespace, netlink::Netlink},
    scenario::Percent,
};

const OPTIONS: u16 = 2;
const DELAY_DIST: u16 = 2;
const REORDER: u16 = 3;
const CORRUPT: u16 = 4;
const RATE: u16 = 6;
const LATENCY64: u16 = 10;
const JITTER64: u16 = 11;
/// The kernel's delay is `latency + jitter * entry / DIST_SCALE`.
const DIST_SCALE: f64 = 8192.0;
/// The six `u32`s before the attributes: latency, limit, loss, gap, duplicate and jitter.
const FIXED: usize = 24;

pub struct NetemShaper;

impl NetemShaper {
    /// Tries one on the loopback interface of a namespace made for the purpose.
    pub async fn is_available() -> Result<bool> {
        let namespace = Namespace::create("netem")?;
        match replace(namespace.netlink(), 1, &Effect::default()).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            other => other.map(|()| true).context("cannot try netem"),
        }
    }
}

#[async_trait(?Send)]
impl Shaper for NetemShaper {
    fn name(&self) -> &'static str {
        "netem"
    }

    fn exit(&self) -> End {
        End::Far
    }

    async fn set(&self, lane: &Lane, effect: &Effect) -> Result<()> {
        Ok(replace(lane.netlink(), lane.near, effect).await?)
    }

    async fn read_back(&self, lane: &Lane, effect: &Effect) -> Result<Reading> {
        // The kernel dumps every interface's qdiscs, whichever is asked for.
        let all = lane
            .netlink()
            .request(RouteNetlinkMessage::GetQueueDiscipline(TcMessage::default()), NLM_F_DUMP)
            .await?;
        let ours = all.into_iter().find_map(|message| match message {
            RouteNetlinkMessage::NewQueueDiscipline(qdisc)
                if qdisc.header.index == lane.near as i32 && qdisc.header.parent == TcHandle::ROOT =>
            {
                Some(qdisc.attributes)
            }
            _ => None,
        });
        let mut reading = Reading::default();
        for attribute in ours.unwrap_or_default() {
            match attribute {
                TcAttribute::Stats(stats) => {
                    reading.packets = [stats.packets, stats.drops, stats.qlen].map(u64::from).iter().sum()
                }
                TcAttribute::Options(found) => {
                    let mut bytes = vec![0; found.first().map_or(0, Nla::value_len)];
                    found.first().inspect(|option| option.emit_value(&mut bytes));
                    reading.agrees = agrees(&bytes, effect);
                }
                _ => {}
            }
        }
        Ok(reading)
    }
}

/// Changes the qdisc in place where there is one, which keeps its queue.
async fn replace(netlink: &Netlink, index: u32, effect: &Effect) -> io::Result<()> {
    let (fixed, attributes) = options(effect);
    let options =
        attributes.iter().fold(fixed, |bytes, (kind, value)| [bytes, attribute(*kind, value)].concat());
    let mut message = TcMessage::with_index(index as i32);
    (message.header.handle, message.header.parent) = (TcHandle { major: 1, minor: 0 }, TcHandle::ROOT);
    message.attributes =
        vec![TcAttribute::Kind("netem".to_owned()), TcAttribute::Other(DefaultNla::new(OPTIONS, options))];
    netlink
        .request(RouteNetlinkMessage::NewQueueDiscipline(message), NLM_F_CREATE | NLM_F_REPLACE)
        .await
        .map(drop)
}

/// Every attribute is always given, because a change keeps those that it omits.
fn options(effect: &Effect) -> (Vec<u8>, [(u16, Vec<u8>); 6]) {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<u8>>();
    let chance = |share: Percent| (share.fraction() * f64::from(u32::MAX)).round() as u32;
    let delays: Vec<i64> = effect.delays().iter().map(|delay| delay.as_nanos() as i64).collect();
    let shortest = delays[0];
    let longest = delays[delays.len() - 1];
    // Entries reach four times the jitter either way, and the kernel keeps the jitter in 31 bits.
    let jitter = ((longest - shortest + 7) / 8).min(i32::MAX.into());
    let latency = shortest + 4 * jitter;
    let entry = |delay: &i64| {
        (((delay - latency) as f64 * DIST_SCALE / jitter.max(1) as f64).ceil() as i16).to_ne_bytes()
    };
    let bytes_a_second = effect.rate.map_or(0, |rate| u32::try_from(rate.0 / 8).unwrap_or(u32::MAX));
    let gap = u32::from(!effect.reorder.is_zero());
    let fixed = words(&[0, QUEUE_LIMIT as u32, chance(effect.loss), gap, chance(effect.duplicate), 0]);
    let attributes = [
        (LATENCY64, latency.to_ne_bytes().to_vec()),
        (JITTER64, jitter.to_ne_bytes().to_vec()),
        (REORDER, words(&[chance(effect.reorder), 0])),
        (CORRUPT, words(&[chance(effect.corrupt), 0])),
        (RATE, words(&[bytes_a_second, 0, 0, 0])),
        (DELAY_DIST, delays.iter().flat_map(entry).collect()),
    ];
    (fixed, attributes)
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// Whether dumped options are those of the effect. A dump leaves out the table, and fills in the legacy times.
fn agrees(dumped: &[u8], effect: &Effect) -> bool {
    let (fixed, attributes) = options(effect);
    let has = |wanted: Vec<u8>| dumped.windows(wanted.len()).any(|found| found == wanted);
    dumped.get(4..FIXED - 4) == Some(&fixed[4..FIXED - 4])
        && attributes.iter().all(|(kind, value)| *kind == DELAY_DIST || has(attribute(*kind, value)))
}
