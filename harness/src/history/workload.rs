//! What a history holds of a workload's plays.

use std::{collections::BTreeMap, fmt, ops::Not};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Micros;

/// By their names, such as `Deployment.apps default/web`. One that is gone is null.
pub type Objects = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Played {
    /// What a hunt has found worth playing, over all shards, and what it has left out.
    Planned {
        plans: Vec<PlanName>,
        left_out: Vec<String>,
    },
    /// A play begins, and the cluster and the programs are put back.
    Began {
        /// For one with faults, its steps as a scenario has them.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        steps: Vec<Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        plan: Option<PlanName>,
        /// Whether it gives the program only a little time to put things right.
        #[serde(default, skip_serializing_if = "Not::not")]
        quick: bool,
    },
    /// One of the steps that are no fault begins. They count from 1.
    Step {
        number: usize,
    },
    Changed {
        resource: String,
        object: String,
        how: ChangeKind,
    },
    /// One that was there before the first play, as it was then. Some play has changed it.
    Original {
        name: String,
        object: Value,
    },
    /// The objects that have changed since before the first play, once the program was quiet or was given up on.
    Rested {
        /// After this step.
        step: usize,
        objects: Objects,
        /// The longest time in the steps since the last rest in which nothing happened, and then something did.
        pause: Micros,
    },
    /// It can go no further.
    Stuck {
        on: Obstacle,
        text: String,
    },
    Ended {
        /// Whether it was played to its last step.
        whole: bool,
        /// Whether things came right only after a quick play would have given up.
        #[serde(default, skip_serializing_if = "Not::not")]
        slow: bool,
        /// The end of what the programs printed in it.
        log: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PlanName {
    pub pattern: Pattern,
    /// What is done, in words that no other plan has.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pattern {
    Crash,
    LostAnswer,
    Error,
    StaleList,
    MissedEvents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Created,
    Updated,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    /// A step was refused, or its command failed.
    Step,
    Wait,
    NeverQuiet,
    /// The program keeps crashing, or does not get ready.
    Program,
    Verify,
}

impl Pattern {
    pub const ALL: [Self; 5] =
        [Self::Crash, Self::LostAnswer, Self::Error, Self::StaleList, Self::MissedEvents];

    pub fn name(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::LostAnswer => "lost_answer",
            Self::Error => "error",
            Self::StaleList => "stale_list",
            Self::MissedEvents => "missed_events",
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
