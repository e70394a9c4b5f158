//! HAProxy's master socket, which reaches every worker, and the replies of versions 2.2 to 3.3.

use std::{path::PathBuf, time::Duration};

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

    /// Closes the connections that a worker would time out anyway, and says how many there were.
    pub async fn close_expiring(&self, worker: u32) -> Result<u32> {
        let sessions = self.ask(&format!("@!{worker} show sess")).await?;
        let mut closed = 0;
        for session in expiring_sessions(&sessions) {
            self.ask(&format!("@!{worker} shutdown session {session}")).await?;
            closed += 1;
        }
        Ok(closed)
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
            "2" => {
                let reason = [field("check_desc"), field("check_code"), field("last_chk")];
                let reason: indexmap::IndexSet<&str> =
                    reason.into_iter().filter(|part| !matches!(*part, "" | "0")).collect();
                stats.servers.push(Server {
                    backend: field("pxname").to_owned(),
                    name: field("svname").to_owned(),
                    address: field("addr").parse().ok(),
                    // "UP 1/3" is up, and on its way down.
                    up: field("status").starts_with("UP") || field("status") == "no check",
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

/// The ids, in `show sess`, of clients' sessions that have a timer running.
pub fn expiring_sessions(reply: &str) -> impl Iterator<Item = &str> {
    reply.lines().filter_map(|line| {
        let (id, fields) = line.split_once(": ")?;
        let field = |name: &str| fields.split_whitespace().find_map(|field| field.strip_prefix(name));
        (field("proto=")?.starts_with("tcp") && !field("exp=")?.is_empty()).then_some(id)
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
pub fn reason(lines: &[String]) -> Option<String> {
    let alerts = alerts(lines).into_iter().filter(|alert| !alert.contains("found in configuration"));
    Some(alerts.take(5).collect::<Vec<_>>().join("; ")).filter(|text| !text.is_empty())
}
