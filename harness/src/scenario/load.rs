//! The keys under `load`: the clients.

use std::{collections::BTreeMap, fmt, num::NonZeroU16, path::PathBuf, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    FieldPath, Followed, Informer, Node, ObjectName, Rate, Size, Time, forms::written_as_text, is_default,
    unknown,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Load {
    /// API requests at a fixed rate, timed from when each was due.
    Requests(Requests),
    /// HTTP requests to any port of the load balancer, each on a new connection.
    Probe(Probe),
    /// Watches that resume as client-go's do.
    Watch(Watch),
    /// Caches that list and watch as client-go's reflector does.
    Informer(Informer),
    /// Leader election as client-go does it.
    Lease(Lease),
    /// Changes objects, and times how long a controller takes to act on each change.
    Converge(Converge),
    /// A command in the client's place.
    Exec(Exec),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Requests {
    pub rate: Rate,
    /// The weight of each verb.
    pub mix: BTreeMap<Verb, u32>,
    /// The payload of each object.
    pub size: Size,
    /// How many objects the reads and updates go to.
    pub objects: u32,
    /// A manifest to copy, in place of ConfigMaps.
    #[serde(skip_serializing_if = "is_default")]
    pub resource: Option<PathBuf>,
    pub timeout: Time,
    pub connections: Connections,
    /// How many clients share the rate, each on its own connection; by default one for each apiserver.
    #[serde(skip_serializing_if = "is_default")]
    pub clients: Option<NonZeroU16>,
    pub http: Http,
    /// HTTP/2 pings as client-go sends them: after 30s of silence, waiting 15s.
    pub pings: bool,
    /// `lb`, or a control plane to talk to directly.
    pub via: Node,
    pub user: User,
    /// Ask for protobuf, as client-go does for built-in kinds.
    #[serde(skip_serializing_if = "is_default")]
    pub protobuf: bool,
    /// Accept compressed answers, as client-go does.
    #[serde(skip_serializing_if = "is_default")]
    pub gzip: bool,
    /// How often to try a request again where client-go would, which allows itself 10.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u8,
    /// The phases in which it runs; by default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub during: Vec<String>,
    /// By default it may do anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: Option<ObjectName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Get,
    List,
    Update,
    Patch,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Connections {
    Kept,
    New,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Http {
    Two,
    One,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum User {
    User,
    /// Exempt from priority and fairness.
    Admin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Probe {
    /// By default the API's.
    #[serde(skip_serializing_if = "is_default")]
    pub port: Option<NonZeroU16>,
    pub rate: Rate,
    pub path: String,
    /// By default on for the API's port and for a port that `services` gives TLS.
    #[serde(skip_serializing_if = "is_default")]
    pub tls: Option<bool>,
    /// The status that counts as success; by default any below 500.
    #[serde(skip_serializing_if = "is_default")]
    pub expect: Option<u16>,
    pub timeout: Time,
    /// The phases in which it runs; by default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub during: Vec<String>,
    /// By default it may do anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: Option<ObjectName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Watch {
    /// How many watches, each on its own connection.
    pub count: NonZeroU16,
    /// Watch something that never changes.
    pub idle: bool,
    /// The time between one watch's opening and the next one's.
    #[serde(skip_serializing_if = "is_default")]
    pub stagger: Time,
    pub pings: bool,
    pub http: Http,
    pub via: Node,
    #[serde(skip_serializing_if = "is_default")]
    pub protobuf: bool,
    /// The phases in which it runs; by default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub during: Vec<String>,
    /// By default it may do anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: Option<ObjectName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Lease {
    pub candidates: NonZeroU16,
    pub duration: Time,
    pub renew_deadline: Time,
    pub retry: Time,
    pub via: Node,
    /// The phases in which it runs; by default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub during: Vec<String>,
    /// By default it may do anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: Option<ObjectName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    pub command: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// Text in a line of its output that the first phase waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: Option<String>,
    /// The phases in which it runs; by default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub during: Vec<String>,
    /// By default it may do anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: Option<ObjectName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Converge {
    /// A manifest to copy.
    pub resource: PathBuf,
    /// How many copies take the changes in turn.
    #[serde(default = "Converge::objects")]
    pub objects: u32,
    #[serde(default = "Converge::rate")]
    pub rate: Rate,
    /// The field that is written; by default an annotation.
    #[serde(default = "Converge::change")]
    pub change: FieldPath,
    /// What is written, in turn; by default a new value each time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<Value>,
    /// The field that must change to the value; by default `status.observedGeneration` must catch up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<FieldPath>,
    #[serde(default = "Converge::timeout")]
    pub timeout: Time,
    /// The phases in which it runs; by default all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub during: Vec<String>,
    /// By default it may do anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account: Option<ObjectName>,
}

impl Converge {
    /// The field that must take the value. None if it is the generation that must be observed.
    pub fn mirror(&self) -> Option<&FieldPath> {
        self.until.as_ref().filter(|until| until.to_string() != "status.observedGeneration")
    }

    fn objects() -> u32 {
        5
    }

    fn rate() -> Rate {
        Rate(1.0)
    }

    fn change() -> FieldPath {
        "metadata.annotations.chaos/write".parse().expect("a valid path")
    }

    fn timeout() -> Time {
        Time::secs(60)
    }
}

/// Reaches the keys that every kind of load has.
macro_rules! common {
    ($load:expr, $keys:ident => $value:expr) => {
        match $load {
            Load::Requests($keys) => $value,
            Load::Probe($keys) => $value,
            Load::Watch($keys) => $value,
            Load::Informer($keys) => $value,
            Load::Lease($keys) => $value,
            Load::Converge($keys) => $value,
            Load::Exec($keys) => $value,
        }
    };
}

impl Load {
    /// Its key in a scenario.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Requests(_) => "requests",
            Self::Probe(_) => "probe",
            Self::Watch(_) => "watch",
            Self::Informer(_) => "informer",
            Self::Lease(_) => "lease",
            Self::Converge(_) => "converge",
            Self::Exec(_) => "exec",
        }
    }

    /// Empty if it runs for the whole run.
    pub fn during(&self) -> &[String] {
        common!(self, keys => &keys.during)
    }

    pub(super) fn during_mut(&mut self) -> &mut Vec<String> {
        common!(self, keys => &mut keys.during)
    }

    pub fn runs_in(&self, phase: &str) -> bool {
        self.during().is_empty() || self.during().iter().any(|name| name == phase)
    }

    pub fn service_account(&self) -> Option<&ObjectName> {
        common!(self, keys => keys.service_account.as_ref())
    }

    /// The manifest that it copies, or whose kind it follows.
    pub fn resource(&self) -> Option<&PathBuf> {
        match self {
            Self::Requests(keys) => keys.resource.as_ref(),
            Self::Converge(keys) => Some(&keys.resource),
            Self::Informer(Informer { resource: Some(Followed::Manifest(path)), .. }) => Some(path),
            _ => None,
        }
    }
}

impl Verb {
    pub const ALL: [Self; 6] = [Self::Create, Self::Get, Self::List, Self::Update, Self::Patch, Self::Delete];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Get => "get",
            Self::List => "list",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|verb| verb.name() == name)
    }

    pub fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::List)
    }
}

impl Requests {
    pub fn verbs(&self) -> impl Iterator<Item = Verb> {
        self.mix.iter().filter(|(_, weight)| **weight > 0).map(|(verb, _)| *verb)
    }

    pub fn writes(&self) -> bool {
        self.verbs().any(Verb::is_write)
    }

    pub fn reads(&self) -> bool {
        !self.verbs().all(Verb::is_write)
    }
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            rate: Rate(100.0),
            mix: [(Verb::Update, 6), (Verb::Get, 3), (Verb::List, 1)].into(),
            size: Size(1024),
            objects: 50,
            resource: None,
            timeout: Time::secs(10),
            connections: Connections::Kept,
            clients: None,
            http: Http::Two,
            pings: true,
            via: Node::LB,
            user: User::User,
            protobuf: false,
            gzip: false,
            retries: 0,
            during: Vec::new(),
            service_account: None,
        }
    }
}

impl Default for Probe {
    fn default() -> Self {
        Self {
            port: None,
            rate: Rate(10.0),
            path: "/".to_owned(),
            tls: None,
            expect: None,
            timeout: Time::secs(10),
            during: Vec::new(),
            service_account: None,
        }
    }
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            count: NonZeroU16::MIN,
            idle: false,
            stagger: Time::ZERO,
            pings: true,
            http: Http::Two,
            via: Node::LB,
            protobuf: false,
            during: Vec::new(),
            service_account: None,
        }
    }
}

impl Default for Lease {
    fn default() -> Self {
        Self {
            candidates: NonZeroU16::MIN,
            duration: Time::secs(15),
            renew_deadline: Time::secs(10),
            retry: Time::secs(2),
            via: Node::LB,
            during: Vec::new(),
            service_account: None,
        }
    }
}

impl FromStr for Http {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "2" | "2.0" => Ok(Self::Two),
            "1.1" => Ok(Self::One),
            _ => Err(unknown("HTTP version", text, &["2", "1.1"])),
        }
    }
}

impl fmt::Display for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Two { "2" } else { "1.1" })
    }
}

written_as_text!(Http, "an HTTP version: 2 or 1.1", {"enum": [2, 1.1, "2", "1.1"]});
