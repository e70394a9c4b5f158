//! An etcd member: how it starts, and how to ask it things through its JSON gateway.
//!
//! The replies used here, and all flags but `kubeadm_flags`, are the same from etcd 3.4 to 3.7.

use std::{net::SocketAddr, rc::Rc, time::Duration};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Call, Client, Endpoint, Supervisor, RunContext, supervisor::command_line};
use crate::{
    lab::{Disk, ProcessSpec},
    scenario::{ETCD_CLIENT_PORT, ETCD_METRICS_PORT, ETCD_PEER_PORT, Http, Node, Tool, Version},
};

const HANDOVER_LIMIT: Duration = Duration::from_secs(5);
const QUICK: Duration = Duration::from_secs(1);

pub struct Etcd {
    pub supervisor: Supervisor,
    /// Present only where the run may slow it.
    pub disk: Option<Disk>,
    pub gateway: Gateway,
    metrics: Client,
}

/// A client of one member.
pub struct Gateway(pub(super) Client);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub id: u64,
    /// Zero while it knows of none.
    pub leader: u64,
    pub term: u64,
    pub database_size: u64,
}

impl Etcd {
    pub(super) fn new(run: &Rc<RunContext>, node: Node, disk: Option<Disk>) -> Result<Self> {
        let cluster = &run.plan.scenario.cluster;
        let url =
            |node: Node, port: u16| format!("https://{}", SocketAddr::new(run.lab.host(node).address, port));
        let peers: Vec<String> = cluster
            .control_plane_nodes()
            .iter()
            .map(|&peer| format!("{peer}={}", url(peer, ETCD_PEER_PORT)))
            .collect();
        let (certificate, key) =
            (run.pki.file(&format!("{node}.crt")), run.pki.file(&format!("{node}.key")));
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
        let mut spec = ProcessSpec {
            args: command_line(flags, &cluster.etcd.args),
            disk: disk.clone(),
            ..ProcessSpec::default()
        };
        if cfg!(target_arch = "aarch64") {
            // etcd 3.4 refuses to start on Arm without it.
            spec.env.push(("ETCD_UNSUPPORTED_ARCH".to_owned(), "arm64".into()));
        }
        Ok(Self {
            supervisor: Supervisor::new(run, Tool::Etcd, node, spec)?,
            disk,
            gateway: Gateway(Client::new(Endpoint {
                tls: Some(run.pki.etcd_client()),
                ..run.local_endpoint(node, ETCD_CLIENT_PORT, Http::One)
            })),
            metrics: Client::new(Endpoint { tls: None, ..run.local_endpoint(node, ETCD_METRICS_PORT, Http::One) }),
        })
    }

    /// Its `/metrics` page.
    pub async fn metrics(&self) -> Result<String> {
        let reply = self.metrics.call(&Call::get("/metrics"), 3 * QUICK).await?.success()?;
        Ok(String::from_utf8_lossy(&reply.body).into_owned())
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

    pub async fn status(&self) -> Result<Status> {
        Ok(Status::from_json(&self.maintenance("status", json!({}), QUICK).await?))
    }

    pub async fn version(&self) -> Result<String> {
        Ok(self.maintenance("status", json!({}), QUICK).await?["version"]
            .as_str()
            .unwrap_or_default()
            .to_owned())
    }

    /// Must go to the leader. etcd puts no deadline of its own on it.
    pub async fn hand_over(&self, to: u64) -> Result<()> {
        self.maintenance("transfer-leadership", json!({"targetID": to.to_string()}), HANDOVER_LIMIT)
            .await
            .map(drop)
    }

    pub async fn defragment(&self, limit: Duration) -> Result<()> {
        self.maintenance("defragment", json!({}), limit).await.map(drop)
    }

    /// Commits one entry, outside Kubernetes' keys, so that every member syncs its log.
    pub async fn touch(&self, limit: Duration) -> Result<()> {
        // The key is "chaos", in base64.
        self.0.call(&Call::post("/v3/kv/put", &json!({"key": "Y2hhb3M="})), limit).await?.success().map(drop)
    }
}

/// A deposed leader may not know it yet, so the claim with the highest term holds.
pub fn leader_among<T>(members: impl IntoIterator<Item = (T, Status)>) -> Result<(T, Status)> {
    let claims = members.into_iter().filter(|(_, status)| status.leads());
    claims.max_by_key(|(_, status)| status.term).context("etcd has no leader")
}

impl Status {
    /// The gateway writes 64-bit numbers as strings, and leaves out zeros.
    fn from_json(reply: &Value) -> Self {
        let number = |value: &Value| value.as_str().and_then(|text| text.parse().ok()).unwrap_or(0);
        Self {
            id: number(&reply["header"]["member_id"]),
            leader: number(&reply["leader"]),
            term: number(&reply["raftTerm"]),
            database_size: number(&reply["dbSize"]),
        }
    }

    pub fn leads(self) -> bool {
        self.leader != 0 && self.leader == self.id
    }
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
