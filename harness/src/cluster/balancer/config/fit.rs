//! Makes the addresses in a user's files those of the lab's nodes.

use std::{
    collections::{BTreeMap, HashSet},
    net::{IpAddr, Ipv4Addr},
};

use indexmap::{IndexMap, IndexSet};

use super::{Address, Api, Edits, Outline, Syntax};
use crate::scenario::{ClusterSpec, Diagnostic, MAX_CONTROL_PLANES, Node, Problem, Template};

/// For a server that stands for no node. It is kept for documentation, and the lab has no route to it.
const NOWHERE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

pub struct Fit<'a> {
    pub cluster: &'a ClusterSpec,
    pub addresses: &'a BTreeMap<Node, IpAddr>,
    pub syntax: &'a dyn Syntax,
}

impl Fit<'_> {
    /// The node that an address names as it is.
    pub fn node_at(&self, address: &Address) -> Option<Node> {
        self.addresses.iter().find(|(node, ip)| address.is_of(**node, **ip)).map(|(node, _)| *node)
    }

    /// Whether it is of the user's own hosts. One with a `$` is for the program to work out.
    pub fn is_foreign(&self, address: &Address) -> bool {
        self.node_at(address).is_none()
            && !address.is_loopback()
            && !address.is_any()
            && !address.host.contains('$')
    }

    /// The node for each of the user's hosts: as `hosts` says, and then the free control planes in their order.
    ///
    /// After the first file a node stays its host's, so that a later file with a wrong address is wrong here too.
    pub fn hosts(
        &self,
        api: Option<Api<'_>>,
        files: &[Template],
        is_first: bool,
    ) -> Result<IndexMap<String, Node>, Diagnostic> {
        let mut hosts = self.cluster.load_balancer.hosts.clone();
        let Some(api) = api else { return Ok(hosts) };
        let servers = || api.backend.servers.iter().map(|server| &server.address);
        let mut taken: HashSet<Node> = servers()
            .filter_map(|server| hosts.get(&server.host).copied().or(self.node_at(server)))
            .collect();
        taken.extend(hosts.values().filter(|_| !is_first));
        let mut free =
            (1..=self.cluster.control_planes).map(Node::control_plane).filter(|node| !taken.contains(node));
        let names_nodes = servers().any(|server| self.node_at(server).is_some());
        for server in servers().filter(|server| self.is_foreign(server)) {
            if hosts.contains_key(&server.host) {
                continue;
            }
            let node = match free.next() {
                Some(node) => node,
                // In a file that was written for the lab, one too many is meant to be a dead one.
                None if names_nodes && server.host.parse::<Node>().is_err() => continue,
                None if is_first => return Err(server.blame(files, self.too_many(api))),
                None => Node::NONE,
            };
            hosts.insert(server.host.clone(), node);
        }
        if is_first
            && let Some(bind) = api.frontend.binds.iter().find(|bind| self.is_foreign(bind))
            && !hosts.values().any(|node| *node == Node::LB)
        {
            hosts.entry(bind.host.clone()).or_insert(Node::LB);
        }
        Ok(hosts)
    }

    fn too_many(&self, api: Api<'_>) -> Problem {
        let count =
            api.backend.servers.iter().map(|server| &server.address.host).collect::<HashSet<_>>().len();
        let problem = Problem::new(format!(
            "`{}` has {count} servers, and `control_planes` is {}",
            api.backend.name, self.cluster.control_planes
        ));
        if count <= MAX_CONTROL_PLANES.into() {
            problem
                .hint(format!("give `cluster` the key `control_planes: {count}`"))
                .hint("or say which is gone, under `load_balancer`: hosts: {ADDRESS: none}")
        } else {
            problem.hint(format!(
                "a cluster has at most {MAX_CONTROL_PLANES}; give several servers one node with `hosts`"
            ))
        }
    }

    pub fn servers(&self, outline: &Outline, hosts: &IndexMap<String, Node>, edits: &mut Edits) {
        let mut changed = IndexSet::new();
        for (backend, server) in outline.servers() {
            for address in [&server.address].into_iter().chain(&server.check) {
                let node = hosts.get(&address.host);
                let new = if let Some(node) = node.filter(|node| **node != Node::NONE) {
                    changed.insert(format!("{} is {node}", address.host));
                    self.addresses[node]
                } else if node.is_some() || (self.is_foreign(address) && address.ip().is_none()) {
                    edits.say(format!(
                        "The server {} in `{}` is no node of the lab, and was given an address that leads nowhere. `hosts` can give it a node.",
                        address.host, backend.name
                    ));
                    NOWHERE.into()
                } else {
                    continue;
                };
                edits.replace(address.file, address.span.clone(), self.syntax.host(new));
            }
        }
        if !changed.is_empty() {
            edits.say(format!(
                "The load balancer's servers became the lab's nodes: {}.",
                Vec::from_iter(changed).join(", ")
            ));
        }
    }

    /// On each port the first foreign address becomes the one that clients use, and any others stay out of its way.
    pub fn binds(&self, outline: &Outline, api: Option<Api<'_>>, edits: &mut Edits) {
        let hosts = &self.cluster.load_balancer.hosts;
        // Once it is known which address clients use, the API on any other is out of their reach.
        let is_astray = |bind: &Address| {
            self.is_foreign(bind)
                && !hosts.contains_key(&bind.host)
                && hosts.values().any(|node| *node == Node::LB)
        };
        let front = self.addresses[&Node::LB];
        let is_front = |bind: &Address| bind.ip() == Some(front) || self.node_at(bind) == Some(Node::LB);
        let mut change = |bind: &Address, new: IpAddr| {
            edits.replace(bind.file, bind.span.clone(), self.syntax.host(new));
            let who = if new == front { "" } else { ", where no client reaches it" };
            edits.say(format!("In place of {}, the load balancer listened on {new}{who}.", bind.host));
        };
        let all = || outline.frontends.iter().flat_map(|frontend| &frontend.binds);
        let mut taken: HashSet<Option<u16>> =
            all().filter(|bind| is_front(bind)).map(|bind| bind.port).collect();
        let of_api: Vec<&Address> =
            api.iter().flat_map(|api| api.binds(self.cluster.load_balancer.port.get())).collect();
        let mut moved = None;
        let reaches = |bind: &&Address| {
            bind.is_any() || is_front(bind) || (front.is_loopback() && bind.host == "localhost")
        };
        if !of_api.iter().any(reaches)
            && let Some(&bind) =
                of_api.iter().filter(|bind| !is_astray(bind)).min_by_key(|bind| bind.is_loopback())
        {
            change(bind, front);
            taken.insert(bind.port);
            moved = Some((bind.file, bind.span.clone()));
        }
        taken.extend(of_api.iter().map(|bind| bind.port));
        let mut spare = (2..).map(|number: u32| IpAddr::from(Ipv4Addr::from_bits(0x7f00_0000 + number)));
        for bind in
            all().filter(|bind| self.is_foreign(bind) && moved != Some((bind.file, bind.span.clone())))
        {
            change(bind, if taken.insert(bind.port) { front } else { spare.next().unwrap_or(front) });
        }
    }
}
