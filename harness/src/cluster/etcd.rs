//! An etcd member: how it starts, and how to ask it things through its JSON gateway.
//!
//! The replies used here, and all flags but `kubeadm_flags`, are the same from etcd 3.4 to 3.7.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    Call, Client, Component, Defragmented, Elected, Endpoint, RunContext, Status, Storage, Supervisor,
    prometheus::{DEFRAGMENT, Histogram, WAL_FSYNC},
    supervisor::command_line,
};
use crate::{
    lab::{Disk, ProcessSpec},
    scenario::{ETCD_CLIENT_PORT, ETCD_METRICS_PORT, ETCD_PEER_PORT, Group, Http, Node, Tool, Version},
};

const HANDOVER_LIMIT: Duration = Duration::from_secs(5);
const DEFRAGMENT_LIMIT: Duration = Duration::from_secs(120);
const QUICK: Duration = Duration::from_secs(1);

pub struct Etcd {
    pub supervisor: Supervisor,
    pub gateway: Gateway,
    metrics: Client,
}

/// A client of one member.
pub struct Gateway(pub Client);

impl Etcd {
    pub fn new(run: &RunContext, supervisor: Supervisor) -> Self {
        let endpoint = |port: u16| run.local_endpoint(supervisor.node, port, Http::One);
        Self {
            gateway: Gateway(Client::new(Endpoint {
                tls: Some(run.pki.etcd_client()),
                ..endpoint(ETCD_CLIENT_PORT)
            })),
            metrics: Client::new(Endpoint { tls: None, ..endpoint(ETCD_METRICS_PORT) }),
            supervisor,
        }
    }

    /// How a member of ours starts.
    pub fn spec(run: &RunContext, node: Node, disk: Option<Disk>) -> ProcessSpec {
        let cluster = &run.plan.scenario.cluster;
        let url =
            |node: Node, port: u16| format!("https://{}", SocketAddr::new(run.lab.host(node).address, port));
        let peers: Vec<String> = run
            .plan
            .topology
            .group(Group::EtcdMembers)
            .iter()
            .map(|&peer| format!("{peer}={}", url(peer, ETCD_PEER_PORT)))
            .collect();
        let certificate = run.pki.file(&format!("{node}.crt"));
        let key = run.pki.file(&format!("{node}.key"));
        let mut flags = vec![
            ("name", node.to_string()),
            ("data-dir", run.lab.scratch().join(format!("etcd-{node}")).display().to_string()),
            (
                "listen-client-urls",
                format!("https://127.0.0.1:{ETCD_CLIENT_PORT},{}", url(node, ETCD_CLIENT_PORT)),
            ),
            ("advertise-client-urls", url(node, ETCD_CLIENT_PORT)),
            ("listen-peer-urls", url(node, ETCD_PEER_PORT)),
            ("initial-advertise-peer-urls", url(node, ETCD_PEER_PORT)),
            ("listen-metrics-urls", format!("http://127.0.0.1:{ETCD_METRICS_PORT}")),
            ("initial-cluster", peers.join(",")),
            ("cert-file", certificate.clone()),
            ("key-file", key.clone()),
            ("trusted-ca-file", run.pki.file("ca.crt")),
            ("client-cert-auth", "true".to_owned()),
            ("peer-cert-file", certificate),
            ("peer-key-file", key),
            ("peer-trusted-ca-file", run.pki.file("ca.crt")),
            ("peer-client-cert-auth", "true".to_owned()),
            // Otherwise it looks for journald when its parent is PID 1.
            ("log-outputs", "stderr".to_owned()),
        ];
        if let Some(found) = run.binaries.programs.get(&Tool::Etcd) {
            flags.extend(kubeadm_flags(&found.version, &cluster.etcd.args));
        }
        let mut spec =
            ProcessSpec { args: command_line(flags, &cluster.etcd.args), disk, ..ProcessSpec::default() };
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 refuses to start on Arm without it.
            spec.env.push(("ETCD_UNSUPPORTED_ARCH".to_owned(), "arm64".into()));
        }
        spec
    }

    /// Its `/metrics` page.
    pub async fn metrics(&self) -> Result<String> {
        let reply = self.metrics.call(&Call::get("/metrics"), 3 * QUICK).await?.success()?;
        Ok(String::from_utf8_lossy(&reply.body).into_owned())
    }
}

#[async_trait(?Send)]
impl Component for Etcd {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.metrics().await.map(drop)
    }

    fn elected(&self) -> Option<&dyn Elected> {
        Some(&self.gateway)
    }

    fn storage(&self) -> Option<&dyn Storage> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl Storage for Etcd {
    fn disk(&self) -> Option<&Disk> {
        self.supervisor.spec.disk.as_ref()
    }

    async fn syncs(&self) -> Result<Histogram> {
        Ok(Histogram::read(&self.metrics().await?, WAL_FSYNC)?)
    }

    /// Commits one entry, outside Kubernetes' keys, so that every member syncs its log.
    async fn touch(&self, limit: Duration) -> Result<()> {
        // The key is "chaos", in base64.
        self.gateway
            .0
            .call(&Call::post("/v3/kv/put", &json!({"key": "Y2hhb3M="})), limit)
            .await?
            .success()
            .map(drop)
    }

    async fn defragment(&self) -> Result<Defragmented> {
        let read = async || {
            let times = Histogram::read(&self.metrics().await?, DEFRAGMENT)?;
            anyhow::Ok((times, number(&self.gateway.status_reply().await?["dbSize"])))
        };
        let (before, size_before) = read().await?;
        self.gateway.maintenance("defragment", json!({}), DEFRAGMENT_LIMIT).await?;
        let (after, size_after) = read().await?;
        let since = after.plus(&before, -1.0);
        ensure!(since.count > 0.0, "{} counts no defragmentation", self.supervisor);
        Ok(Defragmented { seconds: since.sum, size_before, size_after })
    }
}

/// What kubeadm sets besides addresses and files. etcd refuses two spellings of one setting, so one that the user
/// gives in either is left out.
fn kubeadm_flags(version: &Version, theirs: &[String]) -> Vec<(&'static str, String)> {
    let gives = |words: &[&str]| theirs.iter().any(|arg| words.iter().any(|word| arg.contains(word)));
    let (check, progress) = if version.is_before(3, 6) {
        (("experimental-initial-corrupt-check", "true"), "experimental-watch-progress-notify-interval")
    } else {
        (("feature-gates", "InitialCorruptCheck=true"), "watch-progress-notify-interval")
    };
    let mut flags = vec![("snapshot-count", "10000")];
    if !version.is_before(3, 5) {
        flags.extend((!gives(&["initial-corrupt-check", "InitialCorruptCheck"])).then_some(check));
        flags.extend((!gives(&["watch-progress-notify-interval"])).then_some((progress, "5s")));
    }
    flags.into_iter().map(|(flag, value)| (flag, value.to_owned())).collect()
}

impl Gateway {
    async fn maintenance(&self, action: &str, body: Value, limit: Duration) -> Result<Value> {
        self.0.call(&Call::post(format!("/v3/maintenance/{action}"), &body), limit).await?.json()
    }

    async fn status_reply(&self) -> Result<Value> {
        self.maintenance("status", json!({}), QUICK).await
    }

    pub async fn version(&self) -> Result<String> {
        Ok(self.status_reply().await?["version"].as_str().unwrap_or_default().to_owned())
    }
}

#[async_trait(?Send)]
impl Elected for Gateway {
    async fn status(&self) -> Result<Status> {
        let reply = self.status_reply().await?;
        Ok(Status {
            id: number(&reply["header"]["member_id"]),
            leader: number(&reply["leader"]),
            term: number(&reply["raftTerm"]),
        })
    }

    /// etcd puts no deadline of its own on it.
    async fn hand_over(&self, to: u64) -> Result<()> {
        self.maintenance("transfer-leadership", json!({"targetID": to.to_string()}), HANDOVER_LIMIT)
            .await
            .map(drop)
    }
}

/// The gateway writes 64-bit numbers as strings, and leaves out zeros.
fn number(value: &Value) -> u64 {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn kubeadms_flags_follow_the_version_and_give_way_to_either_spelling() {
        let flags = |version: &str, theirs: &[&str]| {
            let theirs: Vec<String> = theirs.iter().map(ToString::to_string).collect();
            let flags = super::kubeadm_flags(&version.parse().unwrap(), &theirs);
            flags.iter().map(|(flag, value)| format!("{flag}={value} ")).collect::<String>()
        };
        assert_eq!(flags("3.4.23", &[]), "snapshot-count=10000 ");
        assert!(
            flags("3.5.30", &[])
                .ends_with("corrupt-check=true experimental-watch-progress-notify-interval=5s ")
        );
        assert!(flags("3.6.5", &[]).ends_with("InitialCorruptCheck=true watch-progress-notify-interval=5s "));
        let theirs =
            ["--experimental-initial-corrupt-check", "--experimental-watch-progress-notify-interval=1s"];
        assert_eq!(flags("3.6.5", &theirs), "snapshot-count=10000 ");
    }
}
