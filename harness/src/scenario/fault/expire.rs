//! The keys of `expire`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec, ProcessSelector};
use crate::scenario::{
    Group, Node, Nodes, OneOrMany, Program, Selector, Topology, is_default,
    rule::{Checked, exists, require},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expire {
    /// By default all that have it; for `client`, the client.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<Nodes>,
    pub certificate: Certificate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Certificate {
    /// That which an apiserver serves.
    Apiserver,
    /// That which a member serves to its clients.
    Etcd,
    /// That which a member shows to the other members.
    EtcdPeer,
    /// The client's own or, on a control plane, the apiserver's towards etcd.
    Client,
    /// The cluster's authority, by which apiservers and clients trust each other. etcd's is another.
    Ca,
}

impl Certificate {
    pub const ALL: [Self; 5] = [Self::Apiserver, Self::Etcd, Self::EtcdPeer, Self::Client, Self::Ca];

    /// The nodes from which `any` draws.
    pub fn group(self) -> Group {
        if matches!(self, Self::Etcd | Self::EtcdPeer) { Group::EtcdMembers } else { Group::ControlPlanes }
    }

    pub fn is_on(self, node: Node, topology: &Topology) -> bool {
        match self {
            Self::Apiserver => topology.runs(node, Program::APISERVER),
            Self::Etcd | Self::EtcdPeer => topology.runs(node, Program::ETCD),
            Self::Client | Self::Ca => node == Node::CLIENT || topology.runs(node, Program::APISERVER),
        }
    }
}

impl Expire {
    pub fn selectors(&self) -> Nodes {
        let client = Selector::Node(Node::CLIENT);
        let group = Selector::Group(self.certificate.group());
        self.node.clone().unwrap_or(OneOrMany(match self.certificate {
            Certificate::Client => vec![client],
            Certificate::Ca => vec![client, group],
            _ => vec![group],
        }))
    }
}

impl FaultSpec for Expire {
    fn check(&self, topology: &Topology) -> Checked {
        self.selectors().iter().try_for_each(|&selector| {
            exists("node", selector, topology)?;
            let mut nodes = topology.candidates(selector, self.certificate.group()).into_iter();
            let message = format!("`{selector}` has no `{}` certificate", self.certificate);
            require(nodes.all(|node| self.certificate.is_on(node, topology)), "node", message)
        })
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        let (process, certificate) = match dice.variant {
            0 => (ProcessSelector::Apiserver, Certificate::Apiserver),
            1 => (ProcessSelector::Etcd, Certificate::Etcd),
            _ => (ProcessSelector::Etcd, Certificate::EtcdPeer),
        };
        let victim = dice.victim_for(process)?;
        Some(Drawn::new(json!({"node": victim, "certificate": certificate}), [victim]))
    }
}

impl fmt::Display for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
