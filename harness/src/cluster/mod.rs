//! The programs under test: how each starts, and how to ask it things.
//!
//! The harness asks through each node's loopback interface, which no fault on the network touches.

pub mod aims;
mod apiserver;
mod backoff;
pub mod balancer;
mod call;
mod change;
mod checkpoint;
mod command;
mod component;
mod context;
mod controllers;
mod discovery;
mod etcd;
pub mod fake_nodes;
mod flags;
mod follow;
mod gateway;
mod health;
mod http;
mod laggard;
pub mod liveness;
mod memory_limit;
mod objects;
mod pace;
pub mod pki;
pub mod prometheus;
pub mod protobuf;
mod restarts;
mod retry;
pub mod samples;
pub mod services;
mod setup;
pub mod snapshots;
mod supervisor;
mod tls;
pub mod tracing;
mod tracker;
mod webhooks;

use std::{any::Any, cell::Cell, collections::BTreeMap, rc::Rc};

use anyhow::{Context, Result};

pub use self::{
    apiserver::Apiserver,
    call::{Call, Metadata, Reply, is_protobuf},
    change::change,
    checkpoint::Checkpoint,
    command::{COMMAND_LIMIT, shown},
    component::{Component, Defragmented, Elected, ReplacesWorkers, Status, Storage, leader_among},
    context::{Binaries, RunContext, Shipped, Upgrade},
    controllers::Controller,
    discovery::{REGISTRY, Resource, built_in_folder},
    etcd::Etcd,
    follow::{Change, version_of},
    gateway::{Gateway, Member},
    http::{Client, Endpoint, Stream, describe, was_cut, was_distrusted},
    laggard::Laggard,
    objects::{Collection, LIMIT, name_of, pod_status},
    pace::{OVERDUE, Pace},
    pki::Pki,
    retry::{eventually, poll},
    setup::refused,
    supervisor::{Life, Supervisor, first_crash},
    tls::Tls,
    tracker::Tracker,
};
use crate::scenario::{Node, ProcessSelector, Program};

pub struct Cluster {
    pub run: Rc<RunContext>,
    components: Vec<Rc<dyn Component>>,
    pub etcds: BTreeMap<Node, Rc<Etcd>>,
    pub apiservers: BTreeMap<Node, Rc<Apiserver>>,
    /// One on each node that `lb` means.
    pub balancers: Vec<Rc<dyn Component>>,
    pub snapshots: snapshots::Snapshots,
    pub pace: Rc<Pace>,
    pub tracer: Rc<tracing::Tracer>,
    laggard: laggard::Slot,
    /// Counts through the apiservers, and stays at one that answers.
    preferred: Cell<usize>,
}

impl Cluster {
    /// Starts nothing. `make` gives the component for each program on each node of the topology.
    pub fn new(
        run: &Rc<RunContext>,
        make: impl Fn(Program, Node) -> Result<Rc<dyn Component>>,
    ) -> Result<Self> {
        let topology = &run.plan.topology;
        let mut components = Vec::new();
        for node in topology.nodes() {
            for &program in topology.programs(node) {
                components.push(make(program, node)?);
            }
        }
        let balancers = components.iter().filter(|component| component.supervisor().program.is_balancer());
        Ok(Self {
            run: run.clone(),
            etcds: of_type(&components),
            apiservers: of_type(&components),
            balancers: balancers.cloned().collect(),
            components,
            snapshots: snapshots::Snapshots::default(),
            pace: Pace::new(&run.plan.scenario).into(),
            tracer: Rc::default(),
            laggard: laggard::Slot::default(),
            preferred: Cell::default(),
        })
    }

    pub fn components(&self) -> impl Iterator<Item = &dyn Component> {
        self.components.iter().map(Rc::as_ref)
    }

    pub fn components_of<T: Component>(&self) -> impl Iterator<Item = Rc<T>> {
        self.components.iter().filter_map(downcast)
    }

    /// etcd's members: those that have joined, and have neither left nor gone for good.
    pub fn members(&self) -> impl Iterator<Item = &Etcd> {
        self.etcds.values().map(Rc::as_ref).filter(|etcd| etcd.supervisor.belongs())
    }

    /// The apiservers that should be able to serve: neither they nor their own members are lost.
    pub fn serving(&self) -> impl Iterator<Item = &Apiserver> {
        self.apiservers.values().map(Rc::as_ref).filter(|apiserver| self.should_serve(apiserver))
    }

    fn should_serve(&self, apiserver: &Apiserver) -> bool {
        let own = self.etcds.get(&apiserver.supervisor.node);
        !apiserver.supervisor.is_lost() && own.is_none_or(|etcd| !etcd.supervisor.is_lost())
    }

    /// Those that a fault's `node` and `process` mean.
    pub fn components_on(&self, nodes: &[Node], which: ProcessSelector) -> Vec<&dyn Component> {
        let is_meant =
            |supervisor: &Supervisor| nodes.contains(&supervisor.node) && which.means(supervisor.program);
        self.components().filter(|component| is_meant(component.supervisor())).collect()
    }

    /// The load balancers, and the keepalived beside each.
    pub fn front(&self) -> impl Iterator<Item = &Supervisor> {
        self.components().map(Component::supervisor).filter(|supervisor| supervisor.program.is_in_front())
    }

    pub fn elected(&self, node: Node) -> Result<&dyn Elected> {
        let found =
            self.components_on(&[node], ProcessSelector::All).into_iter().find_map(Component::elected);
        found.with_context(|| format!("nothing on {node} is elected"))
    }

    pub fn storage(&self, node: Node) -> Result<&dyn Storage> {
        let found =
            self.components_on(&[node], ProcessSelector::All).into_iter().find_map(Component::storage);
        found.with_context(|| format!("nothing on {node} keeps a database"))
    }

    /// An admin's client that bypasses the network.
    pub fn admin(&self) -> &Client {
        let running = self.serving().find(|apiserver| apiserver.supervisor.condition().is_none());
        &running.unwrap_or(&self.apiservers[&Node::control_plane(1)]).admin
    }
}

fn downcast<T: Component>(component: &Rc<dyn Component>) -> Option<Rc<T>> {
    (component.clone() as Rc<dyn Any>).downcast().ok()
}

fn of_type<T: Component>(components: &[Rc<dyn Component>]) -> BTreeMap<Node, Rc<T>> {
    components
        .iter()
        .filter_map(downcast::<T>)
        .map(|component| (component.supervisor().node, component))
        .collect()
}
