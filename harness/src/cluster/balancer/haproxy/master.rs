//! HAProxy's master socket, which reaches every worker, and the replies of versions 2.2 to 3.3.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use crate::cluster::balancer::{Server, Stats};

const LIMIT: Duration = Duration::from_secs(1);

pub struct Master(pub PathBuf);

/// `show proc`. Process ids are those of HAProxy's own PID namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Processes {
    /// Grows with every attempt, failed or not.
    pub reloads: u32,
    /// Since the last one that worked. Before 2.5 HAProxy does not say.
    pub failed: Option<u32>,
    pub workers: Vec<u32>,
    pub old_workers: Vec<u32>,
}

impl Master {
    /// What makes HAProxy listen on it.
    pub fn flag(&self) -> [String; 2] {
        ["-S".to_owned(), self.0.display().to_string()]
    }

    async fn ask(&self, command: &str) -> Result<String> {
        let exchange = async {
            let mut stream = UnixStream::connect(&self.0).await?;
            stream.write_all(format!("{command}\n").as_bytes()).await?;
            stream.shutdown().await?;
            let mut reply = Vec::new();
            stream.read_to_end(&mut reply).await?;
            anyhow::Ok(String::from_utf8_lossy(&reply).into_owned())
        };
        tokio::time::timeout(LIMIT, exchange)
            .await
            .ok()
            .context("no answer")?
            .context("HAProxy's master socket")
    }

    pub async fn processes(&self) -> Result<Processes> {
        Processes::parse(&self.ask("show proc").await?).context("HAProxy's master did not list its processes")
    }

    pub async fn stats(&self, worker: u32) -> Result<Stats> {
        stats(&self.ask(&format!("@!{worker} show stat")).await?)
            .context("HAProxy's worker gave no statistics")
    }

    /// The clients whose connections a worker would time out.
    pub async fn expiring(&self, worker: u32) -> Result<Vec<SocketAddr>> {
        Ok(expiring_clients(&self.ask(&format!("@!{worker} show sess")).await?).collect())
    }

    pub async fn maxsock(&self, worker: u32) -> Result<u64> {
        maxsock(&self.ask(&format!("@!{worker} show info")).await?)
            .context("HAProxy's worker gave no Maxsock")
    }
}

impl Processes {
    /// The worker that takes new connections. After a failed reload most versions list it as an old one.
    pub fn serving(&self) -> Option<u32> {
        self.workers.first().or(self.old_workers.iter().max()).copied()
    }

    pub fn parse(reply: &str) -> Option<Self> {
        let mut lines = reply.lines().skip_while(|line| !line.starts_with("#<PID>"));
        // The column went in 2.5, with multi-process mode.
        let reloads_column = if lines.next()?.contains("<relative PID>") { 3 } else { 2 };
        let master: Vec<&str> = lines.next()?.split_whitespace().collect();
        let failed = master
            .iter()
            .skip_while(|word| **word != "[failed:")
            .nth(1)
            .and_then(|count| count.trim_end_matches(']').parse().ok());
        let mut processes =
            Self { reloads: master.get(reloads_column)?.parse().ok()?, failed, ..Self::default() };
        let mut heading = "";
        for line in lines {
            match (heading, line.split_whitespace().next().map(str::parse)) {
                ("# workers", Some(Ok(pid))) => processes.workers.push(pid),
                ("# old workers", Some(Ok(pid))) => processes.old_workers.push(pid),
                _ if line.starts_with('#') => heading = line.trim(),
                _ => {}
            }
        }
        Some(processes)
    }
}

/// `show stat`. Columns are found by name, since each version adds some.
pub fn stats(reply: &str) -> Option<Stats> {
    let mut table = csv::ReaderBuilder::new()
        .flexible(true)
        .from_reader(reply.trim_start().strip_prefix("# ")?.as_bytes());
    let names = table.headers().ok()?.clone();
    let mut stats = Stats::default();
    for row in table.records() {
        let row = row.ok()?;
        let field = |name: &str| {
            names.iter().position(|found| found == name).and_then(|index| row.get(index)).unwrap_or_default()
        };
        match field("type") {
            "0" => {
                stats.accepted += field("conn_tot").parse().unwrap_or(0);
                stats.open += field("scur").parse().unwrap_or(0);
            }
            "1" => stats.queued += field("qcur").parse().unwrap_or(0),
            "2" => {
                stats.queued += field("qcur").parse().unwrap_or(0);
                let reason = [field("check_desc"), field("check_code"), field("last_chk")];
                let reason: indexmap::IndexSet<&str> =
                    reason.into_iter().filter(|part| !matches!(*part, "" | "0")).collect();
                stats.servers.push(Server {
                    backend: field("pxname").to_owned(),
                    name: field("svname").to_owned(),
                    address: field("addr").parse().ok(),
                    // "UP 1/3" is up, and on its way down.
                    up: field("status").starts_with("UP") || field("status") == "no check",
                    drained: field("weight") == "0",
                    failing: field("status").starts_with("UP "),
                    checked: !field("check_status").ends_with("INI") || field("status").starts_with("MAINT"),
                    checking: field("check_status").starts_with('*'),
                    reason: if reason.is_empty() {
                        field("status").to_owned()
                    } else {
                        Vec::from_iter(reason).join(", ")
                    },
                });
            }
            _ => {}
        }
    }
    Some(stats)
}

/// The clients, in `show sess`, of the sessions that have a timer running.
pub fn expiring_clients(reply: &str) -> impl Iterator<Item = SocketAddr> {
    reply.lines().filter_map(|line| {
        let field = |name: &str| line.split_whitespace().find_map(|field| field.strip_prefix(name));
        // An IPv6 address has no brackets here.
        let (address, port) = field("src=")?.rsplit_once(':')?;
        let address: IpAddr = address.parse().ok()?;
        let client = SocketAddr::new(address.to_canonical(), port.parse().ok()?);
        (!field("exp=")?.is_empty()).then_some(client)
    })
}

pub fn maxsock(info: &str) -> Option<u64> {
    info.lines().find_map(|line| line.strip_prefix("Maxsock:")?.trim().parse().ok())
}

/// HAProxy's alerts among its log lines, each without its prefix, whose form differs by version.
pub fn alerts(lines: &[String]) -> Vec<String> {
    let texts =
        lines.iter().filter(|line| line.starts_with("[ALERT]")).filter_map(|line| line.split_once(") : "));
    texts.map(|(_, text)| text.trim_start_matches("config : ").to_owned()).collect()
}

/// The first few alerts, without those that only sum the others up.
pub fn reasons(lines: &[String]) -> Vec<String> {
    let alerts = alerts(lines).into_iter().filter(|alert| !alert.contains("found in configuration"));
    alerts.take(5).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_tcp_session_with_a_timer_is_expiring() {
        let reply = "\
0x1: proto=tcpv4 src=10.0.0.2:41 fe=api be=api srv=cp1 ts=00 age=3s rq[f=848000h,i=0,an=00h,rx=46s,wx=,ax=] exp=46s
0x2: proto=tcpv6 src=fd00::2:42 fe=api be=api srv=cp1 ts=00 age=3s exp=1m
0x3: proto=tcpv6 src=::ffff:10.0.0.2:43 fe=api be=api srv=cp1 ts=00 age=3s exp=1m
0x4: proto=tcpv4 src=10.0.0.2:44 fe=api be=api srv=cp1 ts=00 age=3s exp=
0x5: proto=sockpair src=unix:1 fe=GLOBAL be=<NONE> srv=<none> ts=00 age=0s exp=10s";
        let clients: Vec<String> = super::expiring_clients(reply).map(|client| client.to_string()).collect();
        assert_eq!(clients, ["10.0.0.2:41", "[fd00::2]:42", "10.0.0.2:43"]);
    }
}
