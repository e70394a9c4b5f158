//! The steps of `sequence`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fault, FaultSpec};
use crate::scenario::{
    Topology,
    rule::{Checked, require, under},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Sequence(pub Vec<Fault>);

impl FaultSpec for Sequence {
    const IS_PROCEDURE: bool = true;

    /// A step that lasts and has no `for` holds until the sequence is healed.
    fn lasts(&self) -> bool {
        self.0.iter().any(|step| step.kind.lasts() && step.length.is_none())
    }

    fn check(&self, topology: &Topology) -> Checked {
        require(!self.0.is_empty(), "", "a sequence needs at least one step")?;
        self.0.iter().enumerate().try_for_each(|(index, step)| {
            let once =
                require(step.every.is_none(), "every", "a step happens once\nput `every` on the sequence");
            under(index, once.and(step.check(topology)))
        })
    }
}
