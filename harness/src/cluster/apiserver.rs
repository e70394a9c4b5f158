//! A kube-apiserver: how it starts, and how to see that it is ready and can write.

use std::{net::SocketAddr, rc::Rc, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::json;

use super::{
    Call, Client, Component, Endpoint, RunContext, Supervisor, flags::command_line, pki::ETCD_AUTHORITY,
    tracing,
};
use crate::{
    lab::ProcessSpec,
    scenario::{Certificate, ETCD_CLIENT_PORT, Http, IpFamily, Node, Tool, Version},
};

pub struct Apiserver {
    pub supervisor: Supervisor,
    /// An admin's client on the node itself, which no fault on the network touches.
    pub admin: Client,
    /// With no certificate, as a kubelet probes.
    anonymous: Client,
    run: Rc<RunContext>,
}

impl Apiserver {
    pub fn new(run: &Rc<RunContext>, supervisor: Supervisor) -> Self {
        let port = run.plan.scenario.cluster.apiserver.port.get();
        let local = run.local_endpoint(supervisor.node, port, Http::Two);
        Self {
            anonymous: Client::new(Endpoint {
                tls: Some(run.pki.own_without_certificate(Http::Two)),
                ..local.clone()
            }),
            admin: Client::new(local),
            run: run.clone(),
            supervisor,
        }
    }

    /// How one of ours starts.
    pub fn spec(run: &RunContext, node: Node) -> ProcessSpec {
        let cluster = &run.plan.scenario.cluster;
        let certificate = |which: Certificate| run.pki.file_on(node, which);
        let key = run.pki.file(&format!("{node}.key"));
        let url = |member: Node| {
            let address = if member == node { run.loopback } else { run.lab.host(member).address };
            format!("https://{}", SocketAddr::new(address, ETCD_CLIENT_PORT))
        };
        let members: Vec<String> = run.plan.topology.etcd_for(node).into_iter().map(url).collect();
        let any = if cluster.ip_family == IpFamily::Ipv4 { "0.0.0.0" } else { "::" };
        let (_, services) = cluster.ip_family.services();
        let mut flags = vec![
            // With no default route it cannot find its own address.
            ("advertise-address", run.lab.host(node).address.to_string()),
            ("bind-address", any.to_owned()),
            ("secure-port", cluster.apiserver.port.to_string()),
            ("service-cluster-ip-range", services.to_owned()),
            ("etcd-servers", members.join(",")),
            ("etcd-cafile", run.pki.file(ETCD_AUTHORITY)),
            ("etcd-certfile", certificate(Certificate::Client)),
            ("etcd-keyfile", key.clone()),
            ("tls-cert-file", certificate(Certificate::Apiserver)),
            ("tls-private-key-file", key),
            ("client-ca-file", certificate(Certificate::Ca)),
            ("authorization-mode", "Node,RBAC".to_owned()),
            ("allow-privileged", "true".to_owned()),
            ("service-account-issuer", "https://kubernetes.default.svc.cluster.local".to_owned()),
            ("service-account-key-file", run.pki.file("sa.pub")),
            ("service-account-signing-key-file", run.pki.file("sa.key")),
        ];
        if run.plan.scenario.programs.values().any(|program| !program.serves.is_empty()) {
            // With no kube-proxy, it must go straight to a Service's endpoints.
            flags.push(("enable-aggregator-routing", "true".to_owned()));
        }
        let mut env = Vec::new();
        if run.plan.scenario.observes() {
            // From this level on it logs the steps of each slow request, its webhooks among them.
            flags.push(("v", "2".to_owned()));
            env.push((
                "OTEL_BSP_SCHEDULE_DELAY".to_owned(),
                tracing::EXPORT_DELAY.as_millis().to_string().into(),
            ));
        }
        let found = run.binaries.programs.get(&Tool::Apiserver);
        flags.extend(found.and_then(|found| tracing_flag(run, &found.version)));
        ProcessSpec { args: command_line(flags, &cluster.apiserver.args), env, ..ProcessSpec::default() }
    }

    /// Whether it will send its spans to the run.
    pub fn is_traced(&self) -> bool {
        let flag =
            self.supervisor.version.borrow().as_ref().and_then(|version| tracing_flag(&self.run, version));
        flag.is_some_and(|(name, file)| {
            self.supervisor.spec.args.contains(&format!("--{name}={file}").into())
        })
    }

    /// What a load balancer's health check would be answered, in words.
    pub async fn answers_to_checks(&self) -> String {
        let ask = async |path: &str| match self.anonymous.call(&Call::get(path), Duration::from_secs(3)).await
        {
            Ok(reply) => format!("{path} with \"{:.100}\"", reply.message()),
            Err(error) => format!("{path} with \"{error:#}\""),
        };
        let (health, ready) = tokio::join!(ask("/healthz"), ask("/readyz"));
        format!(
            "asked with no certificate, as a health check asks, {} answers {health} and {ready}",
            self.supervisor.node
        )
    }

    /// Asks `/readyz` or `/livez`.
    pub async fn check(&self, path: &str, limit: Duration) -> Result<()> {
        self.admin.call(&Call::get(path), limit).await?.success().map(drop)
    }

    /// Changes an object of its own, so that the write must reach etcd.
    async fn write(&self, limit: Duration) -> Result<()> {
        let name = format!("chaos-health-{}", self.supervisor.node);
        let data = json!({"at": self.run.recorder.now().0.to_string()});
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        let call =
            Call::apply(&format!("/api/v1/namespaces/{}/configmaps/{name}", self.run.namespace()), &object);
        self.admin.call(&call, limit).await?.success().map(drop)
    }
}

fn tracing_flag(run: &RunContext, version: &Version) -> Option<(&'static str, String)> {
    let file = tracing::config_file(run, version).filter(|_| run.plan.scenario.observes())?;
    Some(("tracing-config-file", file.display().to_string()))
}

#[async_trait(?Send)]
impl Component for Apiserver {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.check("/livez/ping", Duration::from_secs(1)).await
    }

    async fn check_live(&self, limit: Duration) -> Result<()> {
        self.anonymous.call(&Call::get("/livez"), limit).await?.success().map(drop)
    }

    async fn check_ready(&self, limit: Duration) -> Result<()> {
        // A booting apiserver takes an admin's write before it would take anyone else's.
        self.check("/readyz", limit).await.with_context(|| format!("{} is not ready", self.supervisor))?;
        self.write(limit).await.with_context(|| format!("a write through {} failed", self.supervisor.node))
    }

    fn flags_for(&self, version: &Version, _: &[String]) -> Vec<(&'static str, String)> {
        Vec::from_iter(tracing_flag(&self.run, version))
    }

    async fn reported_version(&self) -> Result<Option<Version>> {
        let reply = self.admin.call(&Call::get("/version"), Duration::from_secs(5)).await?.json()?;
        Ok(reply["gitVersion"].as_str().and_then(Version::of_build))
    }
}
