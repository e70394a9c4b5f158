//! The kinds of fault, and when one is injected. Each kind's keys are one file.

mod aim;
mod api_error;
mod backup;
mod defragment;
mod dice;
mod drop_connections;
mod expire;
mod freeze;
mod hold_watch;
mod kill;
mod membership;
mod move_leader;
mod netem;
mod partition;
mod power_off;
mod process;
mod reload;
mod restart;
mod run;
mod sequence;
mod slow_disk;
mod stale_list;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

pub use self::{
    aim::*, api_error::*, backup::*, defragment::*, dice::*, drop_connections::*, expire::*, freeze::*,
    hold_watch::*, kill::*, membership::*, move_leader::*, netem::*, partition::*, power_off::*, process::*,
    reload::*, restart::*, run::*, sequence::*, slow_disk::*, stale_list::*,
};
use super::{
    Time, Topology,
    forms::KeyAmong,
    is_default,
    rule::{Checked, require, under},
};

/// All that `scenario` knows of one kind of fault.
trait FaultSpec {
    /// Whether it is work that takes its own time, so that recovery counts from when it is done.
    const IS_PROCEDURE: bool = false;

    /// Whether it holds until it is healed, as opposed to happening once.
    fn lasts(&self) -> bool {
        true
    }

    fn check(&self, topology: &Topology) -> Checked;

    /// For one that acts on a program's requests.
    fn aim(&self) -> Option<Aim> {
        None
    }

    /// Random keys, for `chaos explore`. `None` where this cluster cannot have the fault that the dice show.
    fn draw(_dice: &Dice<'_>) -> Option<Drawn> {
        None
    }
}

/// Declares the kinds of fault, each with its name in a scenario and the type of its keys.
macro_rules! kinds {
    ($($(#[$doc:meta])* $name:literal => $kind:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
        pub enum FaultKind {
            $($(#[$doc])* #[serde(rename = $name)] $kind($kind),)*
        }

        impl FaultKind {
            pub const NAMES: &[&str] = &[$($name),*];

            pub fn name(&self) -> &'static str {
                match self { $(Self::$kind(_) => $name,)* }
            }

            pub fn lasts(&self) -> bool {
                match self { $(Self::$kind(keys) => keys.lasts(),)* }
            }

            pub fn aim(&self) -> Option<Aim> {
                match self { $(Self::$kind(keys) => FaultSpec::aim(keys),)* }
            }

            pub fn is_procedure(name: &str) -> bool {
                match name {
                    $($name => $kind::IS_PROCEDURE,)*
                    _ => false,
                }
            }

            pub(super) fn check(&self, topology: &Topology) -> Checked {
                match self { $(Self::$kind(keys) => keys.check(topology),)* }
            }

            pub fn draw(name: &str, dice: &Dice<'_>) -> Option<Drawn> {
                match name {
                    $($name => $kind::draw(dice),)*
                    _ => None,
                }
            }

            fn read<'de, A: de::MapAccess<'de>>(name: &str, map: &mut A) -> Result<Self, A::Error> {
                match name {
                    $($name => map.next_value().map(Self::$kind),)*
                    _ => Err(de::Error::unknown_field(name, Self::NAMES)),
                }
            }
        }
    };
}

kinds! {
    /// Delays, loses or otherwise mistreats packets.
    "netem" => Netem,
    /// Makes packets vanish silently.
    "partition" => Partition,
    /// Hands etcd's leadership over gracefully.
    "move_leader" => MoveLeader,
    /// Reloads the load balancer.
    "reload" => Reload,
    /// Signals a process, and starts it again when the fault ends.
    "kill" => Kill,
    /// Stops a process from running, without ending it.
    "freeze" => Freeze,
    /// Slows etcd's disk syncs.
    "slow_disk" => SlowDisk,
    /// Defragments an etcd member's database.
    "defragment" => Defragment,
    /// Makes a machine vanish, with no FIN and no reset.
    "power_off" => PowerOff,
    /// Makes the connections that exist go silent for good.
    "drop_connections" => DropConnections,
    /// Stops programs gracefully and starts them again, one node at a time, changed for good.
    "restart" => Restart,
    /// Adds a control plane or an etcd member, as kubeadm does.
    "join" => Join,
    /// Removes a member from etcd, and does nothing else.
    "leave" => Leave,
    /// Saves a snapshot of etcd.
    "snapshot" => Snapshot,
    /// Puts etcd back to a snapshot.
    "restore" => Restore,
    /// Makes a certificate run out.
    "expire" => Expire,
    /// Answers a program's requests with an error.
    "api_error" => ApiError,
    /// Keeps the events of a program's watches from it.
    "hold_watch" => HoldWatch,
    /// Has an apiserver that is behind serve a program's cached lists and watches.
    "stale_list" => StaleList,
    /// Runs a command of your own.
    "run" => RunCommand,
    /// Plays faults one after another, each once the one before it is confirmed.
    "sequence" => Sequence,
}

impl FaultKind {
    /// Those that make sense alone, and that `chaos explore` can draw.
    pub const DRAWN: &[&str] = &[
        "netem",
        "partition",
        "move_leader",
        "reload",
        "kill",
        "freeze",
        "slow_disk",
        "defragment",
        "power_off",
        "drop_connections",
        "restart",
        "expire",
    ];

    /// Whether it may be over before it is healed, and still be whole.
    pub fn ends_by_itself(&self) -> bool {
        matches!(self, Self::ApiError(keys) if keys.count.is_some())
    }

    /// Itself and the steps within it, each with the path of its keys. `parent` is the fault's own path.
    pub fn with_steps(&self, parent: &str) -> Vec<(String, &Self)> {
        let path = format!("{parent}/{}", self.name()).trim_start_matches('/').to_owned();
        let mut all = vec![(path.clone(), self)];
        if let Self::Sequence(Sequence(steps)) = self {
            for (index, step) in steps.iter().enumerate() {
                all.extend(step.kind.with_steps(&format!("{path}/{index}")));
            }
        }
        all
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Fault {
    #[serde(flatten)]
    pub kind: FaultKind,
    /// From the trial's start or, in a `sequence`, from the end of the step before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at: Time,
    /// In place of `at`: the request of a program's that sets it off.
    #[serde(skip_serializing_if = "is_default")]
    pub when: Option<When>,
    /// By default to the trial's end.
    #[serde(rename = "for", skip_serializing_if = "is_default")]
    pub length: Option<Time>,
    /// Again at this interval, to the trial's end.
    #[serde(skip_serializing_if = "is_default")]
    pub every: Option<Time>,
}

impl Fault {
    pub(super) fn check(&self, topology: &Topology) -> Checked {
        let name = self.kind.name();
        let once = format!(
            "`{name}` happens once and has no length\nuse `at` to say when, and `every` to repeat it"
        );
        require(self.kind.lasts() || self.length.is_none(), "for", once)?;
        require(self.length != Some(Time::ZERO), "for", "a fault must last longer than 0s")?;
        if let Some(when) = &self.when {
            require(self.at.is_zero(), "when", "give `at` or `when`, not both")?;
            require(self.every.is_none(), "every", "`when` names one request, so the fault cannot repeat")?;
            under("when", when.aim().check(topology))?;
        }
        under(name, self.kind.check(topology))
    }

    /// The programs whose requests it or its steps act on, or wait for.
    pub fn aimed_at(&self) -> Vec<String> {
        let aims = self.when.iter().map(When::aim).chain(self.kind.aim());
        let steps = if let FaultKind::Sequence(Sequence(steps)) = &self.kind { &steps[..] } else { &[] };
        aims.map(|aim| aim.program).chain(steps.iter().flat_map(Self::aimed_at)).collect()
    }
}

impl From<FaultKind> for Fault {
    fn from(kind: FaultKind) -> Self {
        Self { kind, at: Time::ZERO, when: None, length: None, every: None }
    }
}

// Written out because serde's `flatten` would lose the place of an error and accept unknown keys.
impl<'de> Deserialize<'de> for Fault {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Keys;
        impl<'de> de::Visitor<'de> for Keys {
            type Value = Fault;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a fault, such as `move_leader: {}`")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Fault, A::Error> {
                let keys = [FaultKind::NAMES, &["at", "when", "for", "every"]].concat();
                let mut kind = None::<FaultKind>;
                let mut at = Time::ZERO;
                let mut when = None;
                let mut length = None;
                let mut every = None;
                while let Some(key) = map.next_key_seed(KeyAmong(&keys))? {
                    match (key.as_str(), &kind) {
                        ("at", _) => at = map.next_value()?,
                        ("when", _) => when = map.next_value()?,
                        ("for", _) => length = map.next_value()?,
                        ("every", _) => every = map.next_value()?,
                        (name, None) => kind = Some(FaultKind::read(name, &mut map)?),
                        (name, Some(first)) => {
                            return Err(de::Error::custom(format!(
                                "a fault is one kind, but this has `{}` and `{name}`\nstart each with its own `-`",
                                first.name()
                            )));
                        }
                    }
                }
                let kinds = FaultKind::NAMES.join(", ");
                let kind = kind.ok_or_else(|| {
                    de::Error::custom(format!("this fault has no kind\nchoose from: {kinds}"))
                })?;
                Ok(Fault { kind, at, when, length, every })
            }
        }
        deserializer.deserialize_map(Keys)
    }
}
