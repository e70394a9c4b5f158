//! The keys of `partition`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Dice, Drawn, FaultSpec, Netem, Port, ProcessSelector};
use crate::scenario::{Nodes, OneOrMany, Percent, Topology, is_default, rule::Checked};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Partition {
    /// `A` for among its nodes, or `[A, B]`.
    #[serde(skip_serializing_if = "is_default")]
    pub between: Option<OneOrMany<Nodes>>,
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<Nodes>,
    #[serde(skip_serializing_if = "is_default")]
    pub to: Option<Nodes>,
    #[serde(skip_serializing_if = "is_default")]
    pub port: Option<Port>,
}

impl Partition {
    /// A partition is the loss of every packet.
    pub fn as_netem(&self) -> Netem {
        let Self { between, from, to, port } = self.clone();
        Netem { between, from, to, port, loss: Some(Percent::ALL), ..Netem::default() }
    }
}

impl FaultSpec for Partition {
    fn check(&self, topology: &Topology) -> Checked {
        self.as_netem().check(topology)
    }

    fn draw(dice: &Dice<'_>) -> Option<Drawn> {
        let victim =
            if dice.variant == 0 { dice.victim_for(ProcessSelector::Apiserver)? } else { dice.victim? };
        let keys = match dice.variant {
            0 => json!({"between": [victim, "lb"]}),
            1 => json!({"from": victim, "to": dice.others(victim)?}),
            _ => json!({"between": [victim, dice.others(victim)?]}),
        };
        Some(Drawn::new(keys, [victim]))
    }
}
