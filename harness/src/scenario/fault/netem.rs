//! The keys of `netem`.

use std::{fmt, num::NonZeroU16, ops::RangeInclusive, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec};
use crate::scenario::{
    Bandwidth, Group, Node, Nodes, OneOrMany, Percent, Selector, Size, Time, Topology,
    forms::written_as_text,
    is_default,
    rule::{Checked, exists, require, within_delay},
    unknown,
};

/// Of `larger_than`. The least leaves room for a probe below it.
const SIZES: RangeInclusive<u64> = 64..=1499;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Netem {
    /// `A` for among its nodes, or `[A, B]`.
    #[serde(skip_serializing_if = "is_default")]
    pub between: Option<OneOrMany<Nodes>>,
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<Nodes>,
    #[serde(skip_serializing_if = "is_default")]
    pub to: Option<Nodes>,
    #[serde(skip_serializing_if = "is_default")]
    pub port: Option<Port>,
    /// Only packets above this size, with their IP header.
    #[serde(skip_serializing_if = "is_default")]
    pub larger_than: Option<Size>,
    /// Half each way.
    #[serde(skip_serializing_if = "is_default")]
    pub rtt: Option<Time>,
    /// Each way that is named.
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<Time>,
    /// How far each packet's one-way delay strays.
    #[serde(skip_serializing_if = "is_default")]
    pub jitter: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub distribution: Option<Distribution>,
    #[serde(skip_serializing_if = "is_default")]
    pub loss: Option<Percent>,
    #[serde(skip_serializing_if = "is_default")]
    pub duplicate: Option<Percent>,
    #[serde(skip_serializing_if = "is_default")]
    pub corrupt: Option<Percent>,
    /// The share of packets that skip the delay.
    #[serde(skip_serializing_if = "is_default")]
    pub reorder: Option<Percent>,
    #[serde(skip_serializing_if = "is_default")]
    pub rate: Option<Bandwidth>,
}

impl Netem {
    /// Whether it does more than delay them all.
    pub fn acts_on_single_packets(&self) -> bool {
        self.loss.or(self.duplicate).or(self.corrupt).or(self.reorder).is_some()
            || self.rate.is_some()
            || self.larger_than.is_some()
    }
}

/// Matches as a packet's source or destination port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Peer,
    Api,
    Number(NonZeroU16),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    #[default]
    Uniform,
    Normal,
    Pareto,
    Paretonormal,
}

impl FaultSpec for Netem {
    fn check(&self, topology: &Topology) -> Checked {
        let sides: Vec<(&str, &Nodes)> = match (&self.between, &self.from, &self.to) {
            (Some(sides), None, None) => sides.iter().map(|side| ("between", side)).collect(),
            (None, Some(from), Some(to)) => vec![("from", from), ("to", to)],
            _ => return require(false, "", "say where with `between`, or with both `from` and `to`"),
        };
        let mut named = Vec::new();
        for &(key, side) in &sides {
            side.iter().try_for_each(|&selector| exists(key, selector, topology))?;
            named.extend(side.iter().copied());
        }
        named.sort();
        named.dedup();
        let is_named = |node: Node| named.contains(&Selector::Node(node));
        let is_far = |selector: &Selector| {
            topology
                .candidates(*selector, Group::ControlPlanes)
                .iter()
                .any(|node| !topology.balancers().contains(node))
        };
        require(
            !topology.has_proxy_on_client() || !is_named(Node::LB) || named.iter().any(is_far),
            sides[0].0,
            "the proxy is on each client's own node, so no link leads to it\nname the `control-planes` as the other end",
        )?;
        let several = match named.as_slice() {
            &[only @ (Selector::Group(_) | Selector::Node(_))] => {
                topology.candidates(only, Group::ControlPlanes).len() > 1
            }
            [Selector::Followers] => topology.group(Group::EtcdMembers).len() > 2,
            named => named.len() > 1,
        };
        require(
            several,
            sides[0].0,
            "this names one node, and a link needs two\nfor example `between: [leader, followers]`",
        )?;
        require(
            self.larger_than.is_none_or(|size| SIZES.contains(&size.0)),
            "larger_than",
            format!(
                "`larger_than` is from {} to {} bytes, since no packet is above 1500",
                SIZES.start(),
                SIZES.end()
            ),
        )?;
        require(self.rtt.is_none() || self.delay.is_none(), "delay", "give `rtt` or `delay`, not both")?;
        require(
            self.rtt.is_none() || self.between.is_some(),
            "rtt",
            "`from` and `to` name one way\nuse `delay`, or `between`",
        )?;
        let delay = self.rtt.or(self.delay);
        within_delay("rtt", self.rtt).and(within_delay("delay", self.delay))?;
        require(
            self.jitter.is_none_or(|jitter| jitter <= Time::secs(1)),
            "jitter",
            "`jitter` is at most 1s",
        )?;
        require(
            self.distribution.is_none() || self.jitter.is_some(),
            "distribution",
            "`distribution` needs `jitter`",
        )?;
        let message = "`reorder` lets packets skip the delay, so it needs `delay` or `rtt`";
        require(self.reorder.is_none() || delay.is_some(), "reorder", message)?;
        let acts = delay.or(self.jitter).is_some() || self.loss.or(self.duplicate).or(self.corrupt).is_some();
        require(
            acts || self.rate.is_some(),
            "",
            "this does nothing\ngive `rtt`, `delay`, `jitter`, `loss`, `duplicate`, `corrupt` or `rate`",
        )
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        Some(match dice.variant {
            0 => Drawn::new(json!({"between": ["client", "lb"], "rtt": dice.milliseconds(5.0, 200.0)}), []),
            1 => {
                dice.others(dice.any)?;
                let rtt = dice.milliseconds(5.0, 100.0);
                let members =
                    if dice.control_planes.contains(&dice.any) { "control-planes" } else { "etcd-members" };
                Drawn::new(json!({"between": members, "port": "peer", "rtt": rtt}), [])
            }
            _ => {
                let victim = dice.victim?;
                let loss = format!("{:.0}%", 1.0 + 29.0 * dice.share);
                Drawn::new(json!({"between": [victim, dice.others(victim)?], "loss": loss}), [victim])
            }
        })
    }
}

impl FromStr for Port {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "peer" => Ok(Self::Peer),
            "api" => Ok(Self::Api),
            other => other
                .parse()
                .map(Self::Number)
                .map_err(|_| unknown("port", text, &["peer", "api", "1 to 65535"])),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Peer => f.write_str("peer"),
            Self::Api => f.write_str("api"),
            Self::Number(number) => number.fmt(f),
        }
    }
}

written_as_text!(Port, "peer, api or a port's number", {"type": ["string", "integer"]});
