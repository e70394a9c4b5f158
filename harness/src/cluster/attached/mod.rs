//! A visit to somebody else's cluster: arriving, and making the run's own namespace.

mod credentials;
mod leave;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result};
use serde_json::json;

pub use self::{credentials::credentials, leave::leave};
use super::{Call, Cluster, LIMIT, eventually};
use crate::{
    history::Event,
    lab::attached::Attached,
    scenario::{IpFamily, Node, Tool},
};

/// On the run's namespace: the member that led etcd when the run came.
const FIRST_LEADER: &str = "chaos/first-leader";

/// kubeadm has etcd listen on the loopback address of the cluster's family.
pub fn loopback(family: IpFamily) -> IpAddr {
    if family == IpFamily::Ipv4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() }
}

impl Cluster {
    /// Takes the running programs for the cluster's members, and makes the run's namespace.
    pub async fn arrive(&self, attached: &Attached) -> Result<()> {
        let (recorder, discovered) = (&self.run.recorder, &attached.discovered);
        let names: Vec<String> =
            discovered.nodes().map(|(node, container)| format!("{node} is {}", container.name)).collect();
        recorder.stage(format!("attaching to {}", discovered.name));
        recorder.caveat(format!(
            "It ran against the existing cluster {}, where {}.",
            discovered.name,
            names.join(", ")
        ));
        for supervisor in self.supervisors().filter(|supervisor| supervisor.node != Node::Lb) {
            supervisor.start().await?;
        }
        let (_, leader) = eventually(LIMIT / 3, async || self.leader().await)
            .await
            .context("the cluster is not healthy")?;
        let version = self.admin().call(&Call::get("/version"), LIMIT).await?.json()?;
        let versions = [
            (
                Tool::Apiserver,
                version["gitVersion"].as_str().unwrap_or_default().trim_start_matches('v').to_owned(),
            ),
            (Tool::Etcd, self.etcds[&Node::ControlPlane(1)].gateway.version().await?),
        ];
        recorder.record(Event::Versions {
            t: recorder.now(),
            versions: versions.map(|(program, version)| (program.to_string(), version)).into(),
        });
        let metadata =
            json!({"name": self.run.namespace(), "annotations": {FIRST_LEADER: leader.id.to_string()}});
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await?;
        self.wait_healthy(LIMIT).await.context("the cluster is not healthy")
    }
}
