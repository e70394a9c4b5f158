//! The keys under `load_balancer`.

use std::{fmt, num::NonZeroU16, path::PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{API_PORT, ImageName, Metric, Node, OneOrMany, Tool, Version, is_default};

pub const MAX_BALANCERS: u8 = 7;

pub type Files = OneOrMany<PathBuf>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LoadBalancer {
    /// By default what `template` looks like, and otherwise `haproxy`.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Option<BalancerKind>,
    #[serde(skip_serializing_if = "is_default")]
    pub binary: Option<PathBuf>,
    /// One of those in the tools folder.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<Version>,
    /// With `--backend docker`; by default one is made from the host's program.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<ImageName>,
    /// Added to the command line.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// The port that clients use; by default that of the API's frontend in `template`, or 6443.
    pub port: NonZeroU16,
    /// A built-in template; `stock` unless `template` is given.
    #[serde(skip_serializing_if = "is_default")]
    pub preset: Option<Preset>,
    /// A file that replaces the preset: a plain config, a Go or Jinja template, or YAML with a ConfigMap. For Envoy,
    /// a list of them.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<Files>,
    /// The node for each address or host name in `template`; by default the API's servers are `cp1`… in their order.
    /// `lb` is for the address that clients use, and `none` for a server that is gone.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "IndexMap<String, String>")]
    pub hosts: IndexMap<String, Node>,
    /// Gives a Go template only the fields that this program has.
    #[serde(skip_serializing_if = "is_default")]
    pub dialect: Option<GoDialect>,
    /// Text added at the end; a template too.
    #[serde(skip_serializing_if = "is_default")]
    pub append: Option<String>,
    /// A file to start on, before the real configuration is written over it and SIGHUP sent.
    #[serde(skip_serializing_if = "is_default")]
    pub boot: Option<PathBuf>,
    /// The control planes that it knows at the start; by default all.
    #[serde(skip_serializing_if = "is_default")]
    pub backends: Option<Vec<Node>>,
    /// Its descriptor limit; by default the host's.
    #[serde(skip_serializing_if = "is_default")]
    pub nofile: Option<u64>,
    /// By default `client` if the API's frontend binds only to loopback.
    #[serde(skip_serializing_if = "is_default")]
    pub on: Option<Placement>,
    /// 1 to 7 nodes, `lb1`…, behind one address that keepalived moves.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 7))]
    pub replicas: Option<u8>,
    #[serde(skip_serializing_if = "is_default")]
    pub keepalived: Keepalived,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Keepalived {
    /// One file, or one for each replica; by default a built-in one that goes with `preset`.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<Files>,
    /// For each script's path in that file, your copy of the script.
    #[serde(skip_serializing_if = "is_default")]
    pub scripts: IndexMap<String, PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub binary: Option<PathBuf>,
    /// Added to the command line.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BalancerKind {
    #[default]
    Haproxy,
    Nginx,
    Envoy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// As CAPD sets HAProxy up, kubespray nginx, and kind Envoy.
    #[default]
    Stock,
    /// The best settings that we know.
    Hardened,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum GoDialect {
    /// Also CAPD to 1.5.
    #[serde(rename = "kind")]
    Kind,
    /// To 1.8.
    #[serde(rename = "capd-1.6")]
    Capd16,
    /// And later.
    #[serde(rename = "capd-1.9")]
    Capd19,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    /// On a node of its own.
    Lb,
    /// One on the client's node, and one on each node of a program.
    Client,
}

impl LoadBalancer {
    pub fn kind(&self) -> BalancerKind {
        self.kind.unwrap_or_default()
    }

    pub fn is_on_client(&self) -> bool {
        self.on == Some(Placement::Client)
    }
}

impl BalancerKind {
    pub fn tool(self) -> Tool {
        match self {
            Self::Haproxy => Tool::Haproxy,
            Self::Nginx => Tool::Nginx,
            Self::Envoy => Tool::Envoy,
        }
    }

    /// The kind whose configuration a text looks like, template or not.
    pub fn of(text: &str) -> Option<Self> {
        let code = text.lines().map(|line| line.split('#').next().unwrap_or_default());
        let lines: Vec<Vec<&str>> = code.map(|line| line.split_whitespace().collect()).collect();
        let has = |words: &[&str]| {
            lines
                .iter()
                .filter_map(|line| line.first())
                .any(|first| words.contains(&first.trim_end_matches('{')))
        };
        let marks = ["type.googleapis.com/envoy.", "static_resources", "dynamic_resources"];
        if lines.iter().flatten().any(|word| marks.iter().any(|mark| word.contains(mark))) {
            Some(Self::Envoy)
        } else if has(&["stream", "upstream", "events", "proxy_pass"]) {
            Some(Self::Nginx)
        } else {
            has(&["frontend", "listen", "backend"]).then_some(Self::Haproxy)
        }
    }

    /// The metrics that it cannot give.
    pub fn unmeasured(self) -> &'static [Metric] {
        match self {
            Self::Haproxy => &[],
            Self::Nginx => &[Metric::LbBackendsUp, Metric::LbProjectedMemory],
            Self::Envoy => &[Metric::LbProjectedMemory],
        }
    }
}

impl Default for LoadBalancer {
    fn default() -> Self {
        Self {
            kind: None,
            binary: None,
            version: None,
            image: None,
            args: Vec::new(),
            port: API_PORT,
            preset: None,
            template: None,
            hosts: IndexMap::new(),
            dialect: None,
            append: None,
            boot: None,
            backends: None,
            nofile: None,
            on: None,
            replicas: None,
            keepalived: Keepalived::default(),
        }
    }
}

/// As its makers write it.
impl fmt::Display for BalancerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Haproxy => "HAProxy",
            Self::Nginx => "nginx",
            Self::Envoy => "Envoy",
        })
    }
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Stock { "stock" } else { "hardened" })
    }
}
