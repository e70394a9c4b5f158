//! What every part of a run shares.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    rc::Rc,
    sync::Arc,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Pki, aims::Aims};
use crate::{
    history::Recorder,
    lab::{self, Backend, docker::Image},
    scenario::{Http, Node, Plan, Restart, Tool, User},
    tools::{self, EtcdTools, Found, Programs},
};

/// What the programs are started from. Empty for a cluster that runs already.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Binaries {
    pub programs: Programs,
    /// On Docker.
    pub images: BTreeMap<Tool, Image>,
    /// Of the scenario's `programs` that have one.
    pub program_images: BTreeMap<String, Image>,
    /// Where the scenario gives the load balancer an `image`.
    pub shipped: Option<Shipped>,
    /// The folder of the load balancer's modules, where it is a program of this host that has one.
    pub modules: Option<PathBuf>,
    pub upgrades: Vec<Upgrade>,
    pub etcd_tools: EtcdTools,
}

/// The program that a `restart` names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upgrade {
    pub keys: Restart,
    pub found: Found,
    /// On Docker.
    pub image: Option<Image>,
}

impl Upgrade {
    /// On this host. None where the program stays the same.
    pub fn find(keys: &Restart, plan: &Plan) -> Option<Result<Self>> {
        let found =
            tools::find_named(keys.upgraded()?, keys.binary.as_ref(), keys.version.as_ref(), plan.dir())?;
        Some(found.map(|found| Self { keys: keys.clone(), found, image: None }))
    }
}

/// How an image starts the load balancer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shipped {
    /// Its entry point and command, after their first word.
    pub args: Vec<String>,
    /// Where it reads its configuration.
    pub path: String,
    /// What it has there. Some images have nothing.
    pub config: Option<String>,
}

pub struct RunContext {
    pub plan: Plan,
    pub binaries: Binaries,
    /// The results folder.
    pub out: PathBuf,
    pub lab: Rc<dyn Backend>,
    /// The only Kubernetes namespace in which the run may write, if it may not in all.
    pub confined_to: Option<String>,
    /// The loopback address on which etcd and the apiservers listen.
    pub loopback: IpAddr,
    pub recorder: Recorder,
    pub pki: Rc<Pki>,
    pub aims: Arc<Aims>,
}

impl RunContext {
    pub fn log(&self, name: &str) -> PathBuf {
        self.out.join("logs").join(format!("{name}.log"))
    }

    /// The Kubernetes namespace that holds the run's own objects.
    pub fn namespace(&self) -> String {
        self.confined_to.clone().unwrap_or("chaos".to_owned())
    }

    /// That of `lb` is the one that clients use, whether or not a node has that name.
    pub fn addresses(&self) -> BTreeMap<Node, IpAddr> {
        lab::addresses(self.lab.hosts())
    }

    pub fn balancer_address(&self) -> SocketAddr {
        self.api_address(Node::LB)
    }

    pub fn api_address(&self, node: Node) -> SocketAddr {
        let own = self.lab.hosts().get(&node).map(|host| host.address);
        SocketAddr::new(
            own.unwrap_or_else(|| self.addresses()[&node]),
            self.plan.scenario.cluster.api_port(node),
        )
    }

    /// The replicas of the load balancer that have the shared address now.
    pub async fn vip_holders(&self) -> Vec<Node> {
        let address = self.balancer_address().ip();
        let mut holders = Vec::new();
        for node in self.plan.topology.sharing() {
            if self.lab.host(node).has(address).await {
                holders.push(node);
            }
        }
        holders
    }

    /// The API as a client reaches it: over the network, through `via`.
    pub fn api(&self, via: Node, user: User, http: Http) -> Endpoint {
        Endpoint {
            from: self.lab.host(Node::CLIENT).namespace.clone(),
            address: self.api_address(via),
            tls: Some(self.pki.client(user, http)),
            http,
            pings: true,
            authorization: None,
        }
    }

    /// A port as the node itself reaches it, which no fault on the network touches.
    pub fn local_endpoint(&self, node: Node, port: u16, http: Http) -> Endpoint {
        let address = SocketAddr::new(self.loopback, port);
        let from = self.lab.host(node).namespace.clone();
        Endpoint { from, address, tls: Some(self.pki.own(http)), http, pings: false, authorization: None }
    }
}
