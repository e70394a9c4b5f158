//! The keys under `programs`: users' own programs, each replica on a node of its own.

use std::{collections::BTreeMap, fmt, num::NonZeroU16, path::PathBuf, str::FromStr};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ImageName, Node, ObjectName, Time,
    forms::written_as_text,
    is_default,
    name::intern,
    rule::{Checked, require, under},
};

pub const MAX_REPLICAS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct UserProgram {
    /// `$(NAME)` is replaced as in a pod. With an `image`, by default its own.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    /// With `--backend docker`.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<ImageName>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: IndexMap<String, String>,
    pub replicas: NonZeroU16,
    /// By default one that may do anything.
    #[serde(skip_serializing_if = "is_default")]
    pub service_account: Option<ObjectName>,
    /// The Lease by which its replicas elect a leader.
    #[serde(skip_serializing_if = "is_default")]
    pub lease: Option<ObjectName>,
    #[serde(skip_serializing_if = "is_default")]
    pub ready: Ready,
    #[serde(skip_serializing_if = "is_default")]
    pub restart: RestartPolicy,
    /// Services that lead to its ready replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub serves: Vec<Served>,
    /// Gives each replica a Pod object.
    #[serde(skip_serializing_if = "is_default")]
    pub pod: Option<Pod>,
    /// Whether its API requests are recorded.
    pub record: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Ready {
    /// It is ready while a GET of this succeeds, such as `:8081/readyz`.
    #[serde(skip_serializing_if = "is_default")]
    pub http: Option<ReadyUrl>,
    /// It is ready once it has printed this.
    #[serde(skip_serializing_if = "is_default")]
    pub line: Option<String>,
    /// How long it may take to get ready.
    pub timeout: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadyUrl {
    pub port: NonZeroU16,
    pub path: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RestartPolicy {
    /// With a kubelet's backoff.
    #[default]
    Always,
    /// Status 0 then counts as ready.
    Never,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Served {
    pub service: ObjectName,
    /// Where the program listens.
    pub port: NonZeroU16,
    /// The folder in which it finds `tls.crt` and `tls.key`. Without one, it brings its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub certs: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Pod {
    pub labels: BTreeMap<String, String>,
}

impl UserProgram {
    /// Its replicas, where it has this name.
    pub fn nodes(&self, name: &str) -> Vec<Node> {
        let stem = intern(&format!("{name}-"), &[]);
        (1..=self.replicas.get()).map(|number| Node::new(stem, number)).collect()
    }

    /// Whether it is meant to end, and is ready only once it has.
    pub fn is_job(&self) -> bool {
        let has_probe = self.ready.http.is_some() || self.ready.line.is_some() || !self.serves.is_empty();
        self.restart == RestartPolicy::Never && !has_probe && self.lease.is_none()
    }

    pub fn can_be_hunted(&self) -> bool {
        self.record && !self.is_job()
    }

    pub(super) fn check(&self) -> Checked {
        let has_command = self.command.first().map_or(self.image.is_some(), |word| !word.is_empty());
        require(has_command, "command", "a program needs a `command`")?;
        let Ready { http, line, timeout } = &self.ready;
        require(http.is_none() || line.is_none(), "ready", "give `http` or `line`, not both")?;
        require(line.as_ref().is_none_or(|line| !line.trim().is_empty()), "ready/line", "the line is empty")?;
        require(!timeout.is_zero(), "ready/timeout", "a timeout is above 0")?;
        for name in self.env.keys() {
            let is_name = !name.is_empty() && !name.contains(['=', '\0']);
            require(is_name, format!("env/{name}"), "this cannot be a variable's name")?;
        }
        self.serves.iter().enumerate().try_for_each(|(index, served)| {
            let is_folder = served.certs.as_ref().is_none_or(|certs| certs.file_name().is_some());
            under(format!("serves/{index}"), require(is_folder, "certs", "name a folder of its own"))
        })
    }
}

impl Default for UserProgram {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            image: None,
            env: IndexMap::new(),
            replicas: NonZeroU16::MIN,
            service_account: None,
            lease: None,
            ready: Ready::default(),
            restart: RestartPolicy::default(),
            serves: Vec::new(),
            pod: None,
            record: true,
        }
    }
}

impl Default for Ready {
    fn default() -> Self {
        Self { http: None, line: None, timeout: Time::secs(120) }
    }
}

impl FromStr for ReadyUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = text.trim().trim_start_matches("http://");
        let (place, path) = url.find('/').map_or((url, "/"), |slash| url.split_at(slash));
        let (host, port) = place.rsplit_once(':').unwrap_or(("", place));
        let is_own = ["", "localhost", "127.0.0.1", "0.0.0.0"].contains(&host);
        let port = port.parse().ok().filter(|_| is_own && path.chars().all(|c| c.is_ascii_graphic()));
        let port = port.ok_or(format!(
            "`{text}` is not a port and a path of the program's own\nwrite it as \":8081/readyz\"; it is asked in plain HTTP"
        ))?;
        Ok(Self { port, path: path.to_owned() })
    }
}

impl fmt::Display for ReadyUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ":{}{}", self.port, self.path)
    }
}

written_as_text!(ReadyUrl, "a port and a path, such as :8081/readyz", {"type": "string"});

/// Any other 4xx is part of a controller's ordinary work.
pub fn is_program_error(status: u16) -> bool {
    status == 429 || status >= 500
}
