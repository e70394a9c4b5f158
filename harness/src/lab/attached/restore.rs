//! Puts an attached cluster's qdiscs, processes and configuration back. It works from what is there, not from a
//! list of what was done, so it is right wherever the run was killed, and it can be done twice.

use std::{collections::HashMap, net::IpAddr};

use anyhow::{Result, bail};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    discovery::{BALANCER, CONTROL_PLANE, WORKER, members},
    envoy,
    haproxy::put_back,
};
use crate::{
    lab::{
        Namespace,
        docker::{Engine, Leftovers, Owner, containers},
        network, procs,
    },
    scenario::{IpFamily, Tool},
};

const CLUSTER_LABEL: &str = "chaos.attached.cluster";
const NETWORK_LABEL: &str = "chaos.attached.network";
const FILE_LABEL: &str = "chaos.attached.haproxy";
const ENVOY_LABEL: &str = "chaos.attached.envoy";

/// What putting a cluster back needs to know, kept in the labels of the run's own container.
pub struct RestoreRecord {
    pub cluster: String,
    /// The Docker network that its nodes use.
    pub network: String,
    /// The load balancer's file as it was found.
    pub balancer_file: Option<String>,
    pub envoy_files: Option<envoy::Files>,
}

impl RestoreRecord {
    pub fn of(run: &Leftovers) -> Option<Self> {
        let label = |name: &str| run.labels.get(name).cloned();
        Some(Self {
            cluster: label(CLUSTER_LABEL)?,
            network: label(NETWORK_LABEL)?,
            balancer_file: label(FILE_LABEL),
            envoy_files: label(ENVOY_LABEL).and_then(|files| serde_json::from_str(&files).ok()),
        })
    }

    pub(super) fn labels(self) -> HashMap<String, String> {
        let file = self.balancer_file.map(|text| (FILE_LABEL.to_owned(), text));
        let files =
            self.envoy_files.map(|files| (ENVOY_LABEL.to_owned(), serde_json::json!(files).to_string()));
        file.into_iter()
            .chain(files)
            .chain([(CLUSTER_LABEL.to_owned(), self.cluster), (NETWORK_LABEL.to_owned(), self.network)])
            .collect()
    }

    /// Carries on past a node that fails, and gives every error.
    pub async fn restore(&self, engine: &Engine, owner: Owner) -> Result<()> {
        let mut errors = Vec::new();
        for role in [CONTROL_PLANE, BALANCER, WORKER] {
            for (id, name) in members(engine, &self.cluster, role).await? {
                let root = engine.pid(&id).await?;
                let address = containers::address(engine, &id, &self.network, IpFamily::Ipv4).await.ok();
                let address =
                    address.or(containers::address(engine, &id, &self.network, IpFamily::Ipv6).await.ok());
                let mut results = vec![free(root, &name, address, role != WORKER).await];
                if let Some(original) = self.balancer_file.as_ref().filter(|_| role == BALANCER) {
                    results.push(put_back(engine, &id, root, original, owner).await);
                }
                if let Some(originals) = self.envoy_files.as_ref().filter(|_| role == BALANCER) {
                    results.push(envoy::put_back(engine, &id, root, originals, owner).await);
                }
                errors.extend(
                    results.into_iter().filter_map(|result| Some(format!("{name}: {:#}", result.err()?))),
                );
            }
        }
        if errors.is_empty() { Ok(()) } else { bail!(errors.join("; ")) }
    }
}

/// A container that has stopped has lost its namespace and its processes anyway.
async fn free(root: Option<Pid>, name: &str, address: Option<IpAddr>, may_be_frozen: bool) -> Result<()> {
    let Some((root, address)) = root.zip(address) else { return Ok(()) };
    for pid in Tool::CORE
        .iter()
        .chain([&Tool::Envoy])
        .filter(|_| may_be_frozen)
        .flat_map(|tool| procs::on_node(root, tool.name()))
    {
        if procs::status(pid).is_some_and(|status| status.stopped) {
            kill(pid, Signal::SIGCONT)?;
        }
    }
    network::dismantle(&Namespace::of(name, root)?, address).await
}
