//! What every part of a run shares.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    rc::Rc,
};

use super::{Endpoint, Pki, attached, balancer::Shipped};
use crate::{
    history::Recorder,
    lab::{Backend, attached::Attached, docker::Image},
    scenario::{Http, Node, Plan, Tool, User},
    tools::Programs,
};

/// What the cluster is made of. An attached one has its own, and this is empty.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Binaries {
    pub programs: Programs,
    /// On Docker.
    pub images: BTreeMap<Tool, Image>,
    /// Where the scenario gives the load balancer an `image`.
    pub shipped: Option<Shipped>,
}

pub struct RunContext {
    pub plan: Plan,
    pub binaries: Binaries,
    /// The results folder.
    pub out: PathBuf,
    pub lab: Rc<dyn Backend>,
    /// The same as `lab`, where the cluster is somebody else's.
    pub attached: Option<Rc<Attached>>,
    pub recorder: Recorder,
    pub pki: Pki,
}

impl RunContext {
    pub fn log(&self, name: &str) -> PathBuf {
        self.out.join("logs").join(format!("{name}.log"))
    }

    /// The Kubernetes namespace that holds the run's own objects.
    pub fn namespace(&self) -> String {
        self.attached.as_ref().map_or("chaos".to_owned(), |attached| attached.owner.name())
    }

    /// The API as a client reaches it: over the network, through `via`.
    pub fn api(&self, via: Node, user: User, http: Http) -> Endpoint {
        Endpoint {
            from: self.lab.host(Node::Client).namespace.clone(),
            address: SocketAddr::new(self.lab.host(via).address, self.plan.scenario.cluster.api_port(via)),
            tls: Some(self.pki.client(user, http)),
            http,
            pings: true,
        }
    }

    pub(super) fn local_endpoint(&self, node: Node, port: u16, http: Http) -> Endpoint {
        let family = self.attached.as_ref().map(|attached| attached.discovered.control_planes.family);
        let address = SocketAddr::new(family.map_or(Ipv4Addr::LOCALHOST.into(), attached::loopback), port);
        let from = self.lab.host(node).namespace.clone();
        Endpoint { from, address, pings: false, ..self.api(node, User::Admin, http) }
    }
}
