//! An etcd member: how it starts, and where it keeps its data.
//!
//! All flags but `kubeadm_flags` are the same from etcd 3.4 to 3.7.

use std::{fs, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::json;

use super::{
    Call, Client, Component, Defragmented, Elected, Endpoint, Gateway, RunContext, Storage, Supervisor,
    flags::command_line,
    pki::ETCD_AUTHORITY,
    prometheus::{DEFRAGMENT, Histogram, WAL_FSYNC},
    supervisor::REMOVED,
};
use crate::{
    lab::{Disk, ProcessSpec},
    scenario::{
        Certificate, ETCD_CLIENT_PORT, ETCD_METRICS_PORT, ETCD_PEER_PORT, Group, Http, Node, Tool, Version,
    },
};

const DEFRAGMENT_LIMIT: Duration = Duration::from_secs(120);
const QUICK: Duration = Duration::from_secs(1);

pub struct Etcd {
    pub supervisor: Supervisor,
    pub gateway: Gateway,
    metrics: Client,
    /// Its folder, and the address at which the other members reach it.
    pub data: PathBuf,
    pub peer_url: String,
}

impl Etcd {
    pub fn new(run: &RunContext, supervisor: Supervisor) -> Self {
        let endpoint = |port: u16| run.local_endpoint(supervisor.node, port, Http::One);
        Self {
            gateway: Gateway(Client::new(Endpoint {
                tls: Some(run.pki.etcd_client()),
                ..endpoint(ETCD_CLIENT_PORT)
            })),
            metrics: Client::new(Endpoint { tls: None, ..endpoint(ETCD_METRICS_PORT) }),
            data: data_folder(run, supervisor.node),
            peer_url: url(run, supervisor.node, ETCD_PEER_PORT),
            supervisor,
        }
    }

    /// How a member of ours starts.
    pub fn spec(run: &RunContext, node: Node, disk: Option<Disk>) -> ProcessSpec {
        let cluster = &run.plan.scenario.cluster;
        let url = |node: Node, port: u16| url(run, node, port);
        let peers: Vec<String> = run
            .plan
            .topology
            .founders(Group::EtcdMembers)
            .iter()
            .map(|&peer| format!("{peer}={}", url(peer, ETCD_PEER_PORT)))
            .collect();
        let certificate = |which: Certificate| run.pki.file_on(node, which);
        let key = run.pki.file(&format!("{node}.key"));
        let mut flags = vec![
            ("name", node.to_string()),
            ("data-dir", data_folder(run, node).display().to_string()),
            (
                "listen-client-urls",
                format!("https://127.0.0.1:{ETCD_CLIENT_PORT},{}", url(node, ETCD_CLIENT_PORT)),
            ),
            ("advertise-client-urls", url(node, ETCD_CLIENT_PORT)),
            ("listen-peer-urls", url(node, ETCD_PEER_PORT)),
            ("initial-advertise-peer-urls", url(node, ETCD_PEER_PORT)),
            ("listen-metrics-urls", format!("http://127.0.0.1:{ETCD_METRICS_PORT}")),
            ("initial-cluster", peers.join(",")),
            ("cert-file", certificate(Certificate::Etcd)),
            ("key-file", key.clone()),
            ("trusted-ca-file", run.pki.file(ETCD_AUTHORITY)),
            ("client-cert-auth", "true".to_owned()),
            ("peer-cert-file", certificate(Certificate::EtcdPeer)),
            ("peer-key-file", key),
            ("peer-trusted-ca-file", run.pki.file(ETCD_AUTHORITY)),
            ("peer-client-cert-auth", "true".to_owned()),
            // Otherwise it looks for journald when its parent is PID 1.
            ("log-outputs", "stderr".to_owned()),
        ];
        if let Some(found) = run.binaries.programs.get(&Tool::Etcd) {
            flags.extend(kubeadm_flags(&found.version, &cluster.etcd.args));
        }
        let mut spec = ProcessSpec {
            args: command_line(flags, &cluster.etcd.args),
            disk,
            noted: REMOVED,
            ..ProcessSpec::default()
        };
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

fn data_folder(run: &RunContext, node: Node) -> PathBuf {
    run.lab.scratch().join(format!("etcd-{node}"))
}

pub(super) fn url(run: &RunContext, node: Node, port: u16) -> String {
    format!("https://{}", SocketAddr::new(run.lab.host(node).address, port))
}

#[async_trait(?Send)]
impl Component for Etcd {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.metrics().await.map(drop)
    }

    async fn check_live(&self, limit: Duration) -> Result<()> {
        let is_from = |patch: u32| *self.supervisor.version.borrow() >= Some(Version::new(3, 5, patch));
        let path = if is_from(11) {
            "/livez"
        } else if is_from(3) {
            "/health?exclude=NOSPACE&serializable=true"
        } else {
            "/health"
        };
        self.metrics.call(&Call::get(path), limit).await?.success().map(drop)
    }

    async fn check_ready(&self, limit: Duration) -> Result<()> {
        self.gateway.read_with_quorum(limit).await
    }

    async fn reported_version(&self) -> Result<Option<Version>> {
        Ok(Version::of_build(&self.gateway.version().await?))
    }

    fn flags_for(&self, version: &Version, others: &[String]) -> Vec<(&'static str, String)> {
        kubeadm_flags(version, others)
    }

    fn wipe(&self) -> Result<()> {
        if self.data.exists() {
            fs::remove_dir_all(&self.data)?;
        }
        Ok(())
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
        self.gateway.post("kv/put", json!({"key": "Y2hhb3M="}), limit).await.map(drop)
    }

    async fn defragment(&self) -> Result<Defragmented> {
        let read = async || {
            let times = Histogram::read(&self.metrics().await?, DEFRAGMENT)?;
            anyhow::Ok((times, self.gateway.status().await?.db_size))
        };
        let (before, size_before) = read().await?;
        self.gateway.post("maintenance/defragment", json!({}), DEFRAGMENT_LIMIT).await?;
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
