//! Puts an attached cluster's qdiscs, processes and configuration back. It works from what is there, not from a
//! list of what was done, so it is right wherever the run was killed, and it can be done twice.

use std::{collections::HashMap, net::IpAddr, time::Duration};

use anyhow::{Context, Result, bail};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::discovery::{BALANCER, CONTROL_PLANE, HAPROXY_FILE, members};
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
pub const SIGNED: &str = ". `chaos clean` puts the cluster's own file back.\n";
const RELOAD_TRIES: usize = 3;

/// A run's stay in a cluster.
pub struct RestoreRecord {
    pub cluster: String,
    /// The Docker network that its nodes use.
    pub network: String,
    /// The load balancer's file as it was found.
    pub haproxy: Option<String>,
}

/// The last line of any file that a run gives the load balancer.
pub fn signature(owner: Owner) -> String {
    format!("# Written by {}{SIGNED}", owner.name())
}

impl RestoreRecord {
    pub fn of(run: &Leftovers) -> Option<Self> {
        let label = |name: &str| run.labels.get(name).cloned();
        Some(Self {
            cluster: label(CLUSTER_LABEL)?,
            network: label(NETWORK_LABEL)?,
            haproxy: label(FILE_LABEL),
        })
    }

    pub(super) fn labels(self) -> HashMap<String, String> {
        let file = self.haproxy.map(|text| (FILE_LABEL.to_owned(), text));
        file.into_iter()
            .chain([(CLUSTER_LABEL.to_owned(), self.cluster), (NETWORK_LABEL.to_owned(), self.network)])
            .collect()
    }

    /// Carries on past a node that fails, and gives every error.
    pub async fn restore(&self, engine: &Engine, owner: Owner) -> Result<()> {
        let mut errors = Vec::new();
        for role in [CONTROL_PLANE, BALANCER] {
            for (id, name) in members(engine, &self.cluster, role).await? {
                let root = engine.pid(&id).await?;
                let address = containers::address(engine, &id, &self.network, IpFamily::Ipv4).await.ok();
                let address =
                    address.or(containers::address(engine, &id, &self.network, IpFamily::Ipv6).await.ok());
                let mut results = vec![free(root, &name, address).await];
                if let Some(original) = self.haproxy.as_ref().filter(|_| role == BALANCER) {
                    results.push(put_back(engine, &id, root, original, owner).await);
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
async fn free(root: Option<Pid>, name: &str, address: Option<IpAddr>) -> Result<()> {
    let Some((root, address)) = root.zip(address) else { return Ok(()) };
    for pid in Tool::ALL.iter().flat_map(|program| procs::on_node(root, program.name())) {
        if procs::status(pid).is_some_and(|status| status.stopped) {
            kill(pid, Signal::SIGCONT)?;
        }
    }
    network::dismantle(&Namespace::of(name, root)?, address).await
}

async fn put_back(
    engine: &Engine,
    id: &str,
    master: Option<Pid>,
    original: &str,
    owner: Owner,
) -> Result<()> {
    if !engine.read(id, HAPROXY_FILE).await?.ends_with(&signature(owner)) {
        return Ok(());
    }
    // Signed until it is in force, so that a second try knows that there is work left.
    engine.overwrite(id, HAPROXY_FILE, &format!("{}\n{}", original.trim_end(), signature(owner))).await?;
    match master {
        Some(master) => reload(master).await?,
        None => engine
            .0
            .start_container(id, None)
            .await
            .context("it stopped on the run's file, and does not start")?,
    }
    engine.overwrite(id, HAPROXY_FILE, original).await
}

async fn reload(master: Pid) -> Result<()> {
    let newest = || procs::children(master).last().map(|worker| worker.pid);
    let before = newest();
    // The master ignores a signal that comes while it is still reloading.
    for _ in 0..RELOAD_TRIES {
        kill(master, Signal::SIGHUP).context("cannot signal HAProxy")?;
        for _ in 0..60 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            if newest().is_some_and(|worker| Some(worker) != before) {
                return Ok(());
            }
        }
    }
    bail!("HAProxy does not reload its own file")
}
