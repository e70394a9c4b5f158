//! The random choices from which `chaos explore` makes one fault.

use fastrand::Rng;
use serde_json::Value;

use super::ProcessSelector;
use crate::scenario::Node;

pub struct Dice<'a> {
    /// All of etcd's members.
    pub(super) nodes: &'a [Node],
    pub(super) control_planes: &'a [Node],
    pub(super) any: Node,
    /// One that may be taken out of the quorum, if the cluster can spare one.
    pub(super) victim: Option<Node>,
    /// 0, 1 or 2.
    pub(super) variant: u8,
    /// From 0 to 1: how severe the fault is.
    pub(super) share: f64,
    pub(super) process: ProcessSelector,
    pub(super) heads: bool,
}

pub struct Drawn {
    pub keys: Value,
    /// The nodes that must be well for it to act, or that it makes unwell.
    pub needs: Vec<Node>,
}

impl<'a> Dice<'a> {
    /// The first `victims` of the nodes may be taken out.
    pub fn roll(
        nodes: &'a [Node],
        control_planes: &'a [Node],
        victims: usize,
        random: &mut Rng,
    ) -> Option<Self> {
        Some(Self {
            nodes,
            control_planes,
            any: *random.choice(nodes)?,
            victim: random.choice(&nodes[..victims]).copied(),
            variant: random.u8(..3),
            share: random.f64(),
            process: random.choice([
                ProcessSelector::Etcd,
                ProcessSelector::Apiserver,
                ProcessSelector::All,
            ])?,
            heads: random.choice([true, false])?,
        })
    }

    /// Where etcd is external, each member that may be taken out stands for one apiserver too, but never the last.
    pub(super) fn victim_for(&self, process: ProcessSelector) -> Option<Node> {
        let victim = self.victim?;
        if process != ProcessSelector::Apiserver || self.control_planes.contains(&victim) {
            return Some(victim);
        }
        let index = self.nodes.iter().position(|node| *node == victim)?;
        self.control_planes.split_last()?.1.get(index).copied()
    }

    /// The other members, if there are any.
    pub(super) fn others(&self, node: Node) -> Option<Vec<Node>> {
        let others: Vec<Node> = self.nodes.iter().copied().filter(|one| *one != node).collect();
        (!others.is_empty()).then_some(others)
    }

    /// Evenly spread in their logarithm.
    pub(super) fn milliseconds(&self, low: f64, high: f64) -> String {
        format!("{:.0}ms", low * (high / low).powf(self.share))
    }
}

impl Drawn {
    pub(super) fn new(keys: Value, needs: impl Into<Vec<Node>>) -> Self {
        Self { keys, needs: needs.into() }
    }
}
