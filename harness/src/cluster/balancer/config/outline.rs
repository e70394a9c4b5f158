//! What every kind of load balancer has in its files, and where.

use std::{net::IpAddr, ops::Range};

use crate::scenario::{ClusterSpec, Diagnostic, Node, Problem, Template};

const API_NAMES: [&str; 6] = ["api", "kube", "k8s", "k3s", "master", "control"];

#[derive(Debug, Default)]
pub struct Outline {
    pub frontends: Vec<Frontend>,
    pub backends: Vec<Backend>,
}

#[derive(Debug, Default)]
pub struct Frontend {
    pub name: String,
    pub binds: Vec<Address>,
    /// The names of those that it may use, the usual one first.
    pub backends: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Backend {
    pub name: String,
    pub servers: Vec<Server>,
}

#[derive(Debug)]
pub struct Server {
    pub address: Address,
    /// Where its health checks go, if it says.
    pub check: Option<Address>,
    /// The bytes of its entry in a list of servers, or where that starts. `0..0` for one that is in no list.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Address {
    /// Which of the configuration's files has it.
    pub file: usize,
    /// The bytes of the host, with any brackets.
    pub span: Range<usize>,
    pub host: String,
    pub port: Option<u16>,
}

/// The way of an API request through a configuration.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub frontend: &'a Frontend,
    pub backend: &'a Backend,
}

impl Address {
    /// From `HOST:PORT` or `HOST`, which starts at a byte of a file.
    pub fn new(file: usize, at: usize, text: &str) -> Self {
        let (host, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((text, ""));
        Self {
            file,
            span: at..at + host.len(),
            host: host.trim_matches(['[', ']']).to_owned(),
            port: port.split('-').next().and_then(|port| port.parse().ok()),
        }
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// Whether it names a node, which has this address. Loopback is every node's, and so names none.
    pub fn is_of(&self, node: Node, ip: IpAddr) -> bool {
        !self.is_loopback() && (self.ip() == Some(ip) || self.host == node.to_string())
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    pub fn is_any(&self) -> bool {
        ["", "*"].contains(&self.host.as_str()) || self.ip().is_some_and(|ip| ip.is_unspecified())
    }

    pub fn blame(&self, files: &[Template], problem: Problem) -> Diagnostic {
        let file = &files[self.file];
        file.blame(Some(1 + file.text[..self.span.start].matches('\n').count()), problem)
    }
}

impl Outline {
    pub fn servers(&self) -> impl Iterator<Item = (&Backend, &Server)> {
        self.backends.iter().flat_map(|backend| backend.servers.iter().map(move |server| (backend, server)))
    }

    /// The frontend whose servers have the apiservers' port. Without one, that which is named like it, or the only one.
    pub fn api(&self, cluster: &ClusterSpec) -> Option<Api<'_>> {
        let mut ways: Vec<Api<'_>> = Vec::new();
        for frontend in self.frontends.iter().filter(|frontend| !frontend.binds.is_empty()) {
            let named = frontend
                .backends
                .iter()
                .filter_map(|name| self.backends.iter().find(|one| one.name == *name));
            ways.extend(
                named.filter(|backend| !backend.servers.is_empty()).map(|backend| Api { frontend, backend }),
            );
        }
        let is_only = ways.len() == 1;
        let signs = |way: &Api<'_>| {
            let names = format!("{} {}", way.frontend.name, way.backend.name).to_lowercase();
            [
                way.server_port() == Some(cluster.apiserver.port.get()),
                way.binds(cluster.load_balancer.port.get()).next().is_some(),
                names.contains(API_NAMES[0]),
                API_NAMES.iter().any(|name| names.contains(name)),
                is_only,
            ]
        };
        ways.into_iter().rev().filter(|way| signs(way).contains(&true)).max_by_key(signs)
    }
}

impl<'a> Api<'a> {
    /// That of most servers. One without a port has the frontend's.
    pub fn server_port(self) -> Option<u16> {
        let ports = self
            .backend
            .servers
            .iter()
            .filter_map(|server| server.address.port.or(self.frontend.binds[0].port));
        ports.clone().rev().max_by_key(|port| ports.clone().take(64).filter(|other| other == port).count())
    }

    pub fn binds(self, port: u16) -> impl Iterator<Item = &'a Address> {
        self.frontend.binds.iter().filter(move |bind| bind.port == Some(port))
    }
}
