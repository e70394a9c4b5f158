//! Envoy's admin interface: its view of the backends, and how its updates went.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::tree::Role;
use crate::{
    cluster::{
        Call, Client, Endpoint, Reply, RunContext,
        balancer::{Server, Stats, reload::Outcome},
    },
    scenario::{Http, Node},
};

const LIMIT: Duration = Duration::from_secs(1);

pub struct Admin {
    endpoint: Endpoint,
    /// For the servers' names.
    nodes: BTreeMap<std::net::IpAddr, Node>,
}

/// The counters and gauges of its cluster manager and its listener manager.
#[derive(Debug, Default)]
pub struct Updates(BTreeMap<String, u64>);

impl Admin {
    pub fn new(run: &RunContext, node: Node, address: SocketAddr) -> Self {
        let endpoint = Endpoint { address, tls: None, ..run.local_endpoint(node, 0, Http::One) };
        Self { endpoint, nodes: run.addresses().into_iter().map(|(node, address)| (address, node)).collect() }
    }

    /// Each on a connection of its own, which would otherwise count among Envoy's descriptors.
    async fn get(&self, path: &str) -> Result<Reply> {
        Client::new(self.endpoint.clone()).call(&Call::get(path), LIMIT).await?.success()
    }

    /// It has loaded its files, and has checked each backend once.
    pub async fn is_ready(&self) -> Result<()> {
        self.get("/ready").await.map(drop)
    }

    pub async fn updates(&self) -> Result<Updates> {
        Ok(Updates::parse(&String::from_utf8_lossy(&self.get("/stats?filter=_manager").await?.body)))
    }

    pub async fn stats(&self) -> Result<Stats> {
        let mut servers = servers(&self.get("/clusters?format=json").await?.json()?);
        for server in &mut servers {
            if let Some(node) = server.address.and_then(|address| self.nodes.get(&address.ip())) {
                server.name = node.to_string();
            }
        }
        Ok(Stats { servers, ..Stats::default() })
    }
}

impl Updates {
    fn parse(page: &str) -> Self {
        let pairs = page.lines().filter_map(|line| line.split_once(": "));
        Self(pairs.filter_map(|(name, value)| Some((name.to_owned(), value.parse().ok()?))).collect())
    }

    fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// How often it has taken a file, and how often it has refused it.
    fn of(&self, role: Role) -> (u64, u64) {
        let prefix = if role == Role::Clusters { "cluster_manager.cds" } else { "listener_manager.lds" };
        let count = |what: &str| self.get(&format!("{prefix}.update_{what}"));
        (count("success"), count("rejected") + count("failure"))
    }

    /// What became of these files since `before`. An error until each has been read, and all that is new is warm.
    pub(crate) fn outcome(&self, before: &Self, files: &[&str]) -> Result<Outcome> {
        let mut has_failed = false;
        for role in [Role::Clusters, Role::Listeners].into_iter().filter(|role| files.contains(&role.file()))
        {
            ensure!(self.of(role) != before.of(role), "Envoy did not read {}", role.file());
            has_failed |= self.of(role).1 > before.of(role).1;
        }
        if has_failed {
            return Ok(Outcome::Failed);
        }
        let warming = self.get("cluster_manager.warming_clusters")
            + self.get("listener_manager.total_listeners_warming");
        ensure!(warming == 0, "the new configuration is still warming");
        Ok(Outcome::Worked(None))
    }
}

/// One that only drains is up, as one of weight 0 is.
fn servers(clusters: &Value) -> Vec<Server> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut servers = Vec::new();
    for cluster in list(&clusters["cluster_statuses"]) {
        for host in list(&cluster["host_statuses"]) {
            let socket = &host["address"]["socket_address"];
            let ip = socket["address"].as_str().and_then(|ip| ip.parse().ok());
            let address =
                ip.zip(socket["port_value"].as_u64()).map(|(ip, port)| SocketAddr::new(ip, port as u16));
            let health = &host["health_status"];
            let mut flags: Vec<&str> =
                ["failed_active_health_check", "failed_outlier_check", "active_hc_timeout"].into();
            flags.retain(|flag| health[flag] == true);
            let given = health["eds_health_status"]
                .as_str()
                .filter(|status| ["UNHEALTHY", "TIMEOUT"].contains(status));
            flags.extend(given);
            servers.push(Server {
                backend: cluster["name"].as_str().unwrap_or_default().to_owned(),
                name: address.map(|address| address.to_string()).unwrap_or_default(),
                address,
                // A check that timed out is flagged before it has failed often enough to count.
                up: flags.iter().all(|flag| *flag == "active_hc_timeout"),
                checked: health["pending_active_hc"] != true,
                checking: false,
                drained: health["eds_health_status"] == "DRAINING",
                failing: false,
                reason: flags.join(", "),
            });
        }
    }
    servers
}

/// Why it refused a file or did not start, from its log.
pub fn complaints(lines: &[String]) -> Vec<String> {
    let marks = [
        "Filesystem config update rejected: ",
        "Filesystem config update failure: ",
        "error initializing config ",
        "error `",
    ];
    let texts = lines.iter().filter_map(|line| {
        marks.iter().find_map(|mark| {
            line.find(mark).map(|at| &line[at + if mark.starts_with('F') { mark.len() } else { 0 }..])
        })
    });
    texts.map(str::to_owned).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reload_has_worked_only_once_every_file_is_taken_and_warm() {
        let page = |cds: [u8; 2], lds: u8, warming: u8| {
            Updates::parse(&format!(
                "cluster_manager.cds.update_success: {}\ncluster_manager.cds.update_rejected: {}\n\
                 listener_manager.lds.update_success: {lds}\ncluster_manager.warming_clusters: {warming}\nx: No values",
                cds[0], cds[1]
            ))
        };
        let outcome = |now: Updates| now.outcome(&page([1, 0], 1, 0), &["cds.yaml", "lds.yaml"]).ok();
        assert!(outcome(page([2, 0], 1, 0)).is_none() && outcome(page([2, 0], 2, 1)).is_none());
        assert!(matches!(outcome(page([2, 0], 2, 0)), Some(Outcome::Worked(None))));
        assert!(matches!(outcome(page([1, 1], 2, 0)), Some(Outcome::Failed)));
    }

    #[test]
    fn a_server_is_down_by_its_flags() {
        let host = |health: Value| json!({"address": {"socket_address": {"address": "fd00::b", "port_value": 1}}, "health_status": health});
        let hosts = [
            json!({"eds_health_status": "DRAINING"}),
            json!({"active_hc_timeout": true}),
            json!({"failed_active_health_check": true, "active_hc_timeout": true}),
            json!({"failed_outlier_check": true}),
        ];
        let found =
            servers(&json!({"cluster_statuses": [{"name": "api", "host_statuses": hosts.map(host)}]}));
        assert_eq!(found.iter().map(|server| server.up).collect::<Vec<_>>(), [true, true, false, false]);
        assert_eq!(found[2].reason, "failed_active_health_check, active_hc_timeout");
        assert_eq!(found[0].address, "[fd00::b]:1".parse().ok());
    }
}
