//! A kube-apiserver: how it starts, and how to see that it is ready and can write.

use std::{rc::Rc, time::Duration};

use anyhow::Result;
use serde_json::json;

use super::{Call, Client, Supervisor, RunContext, supervisor::command_line};
use crate::{
    lab::ProcessSpec,
    scenario::{ETCD_CLIENT_PORT, Http, IpFamily, Node, Tool},
};

pub struct Apiserver {
    pub supervisor: Supervisor,
    /// An admin's client on the node itself, which no fault on the network touches.
    pub admin: Client,
    run: Rc<RunContext>,
}

impl Apiserver {
    pub(super) fn new(run: &Rc<RunContext>, node: Node) -> Result<Self> {
        let cluster = &run.plan.scenario.cluster;
        let (certificate, key) =
            (run.pki.file(&format!("{node}.crt")), run.pki.file(&format!("{node}.key")));
        let (any, services) = match cluster.ip_family {
            IpFamily::Ipv4 => ("0.0.0.0", "10.96.0.0/16"),
            IpFamily::Ipv6 => ("::", "fd00:10:96::/112"),
        };
        let flags = vec![
            // With no default route it cannot find its own address.
            ("advertise-address", run.lab.host(node).address.to_string()),
            ("bind-address", any.to_owned()),
            ("secure-port", cluster.apiserver.port.to_string()),
            ("service-cluster-ip-range", services.to_owned()),
            ("etcd-servers", format!("https://127.0.0.1:{ETCD_CLIENT_PORT}")),
            ("etcd-cafile", run.pki.file("ca.crt")),
            ("etcd-certfile", certificate.clone()),
            ("etcd-keyfile", key.clone()),
            ("tls-cert-file", certificate),
            ("tls-private-key-file", key),
            ("client-ca-file", run.pki.file("ca.crt")),
            ("authorization-mode", "Node,RBAC".to_owned()),
            ("allow-privileged", "true".to_owned()),
            ("service-account-issuer", "https://kubernetes.default.svc.cluster.local".to_owned()),
            ("service-account-key-file", run.pki.file("sa.pub")),
            ("service-account-signing-key-file", run.pki.file("sa.key")),
        ];
        let spec =
            ProcessSpec { args: command_line(flags, &cluster.apiserver.args), ..ProcessSpec::default() };
        Ok(Self {
            supervisor: Supervisor::new(run, Tool::Apiserver, node, spec)?,
            admin: Client::new(run.local_endpoint(node, cluster.api_port(node), Http::Two)),
            run: run.clone(),
        })
    }

    /// Asks `/readyz` or `/livez`.
    pub async fn check(&self, path: &str, limit: Duration) -> Result<()> {
        self.admin.call(&Call::get(path), limit).await?.success().map(drop)
    }

    /// Changes an object of its own, so that the write must reach etcd.
    pub async fn write(&self, limit: Duration) -> Result<()> {
        let name = format!("chaos-health-{}", self.supervisor.node);
        let data = json!({"at": self.run.recorder.now().0.to_string()});
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        let call =
            Call::apply(&format!("/api/v1/namespaces/{}/configmaps/{name}", self.run.namespace()), &object);
        self.admin.call(&call, limit).await?.success().map(drop)
    }
}
