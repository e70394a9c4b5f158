//! A user's command in the client's place: its kubeconfig and its environment.

use std::{fs, net::SocketAddr};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Call, Cluster, LIMIT};
use crate::{
    lab::ProcessSpec,
    scenario::{Node, Problem},
};

impl Cluster {
    /// A user's command with its environment: as an admin, or as a service account given as NAMESPACE/NAME.
    pub async fn user_command(
        &self,
        command: &[String],
        name: &str,
        account: Option<&str>,
    ) -> Result<ProcessSpec> {
        let run = &self.run;
        let balancer =
            SocketAddr::new(run.lab.host(Node::LB).address, run.plan.scenario.cluster.api_port(Node::LB));
        let own = run.confined_to.as_deref().unwrap_or("default");
        let (namespace, user) = match account.and_then(|account| account.split_once('/')) {
            Some((namespace, name)) => (namespace, json!({"token": self.token(namespace, name).await?})),
            None => (
                own,
                json!({"client-certificate": run.pki.file("admin.crt"), "client-key": run.pki.file("admin.key")}),
            ),
        };
        let mut kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "chaos", "cluster": {"server": format!("https://{balancer}"), "certificate-authority": run.pki.file("ca.crt")}}],
            "users": [{"name": "chaos", "user": user}],
            "contexts": [{"name": "chaos", "context": {"cluster": "chaos", "user": "chaos", "namespace": namespace}}],
            "current-context": "chaos",
        });
        if let Some(name) = run.pki.api_name() {
            kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = name.into();
        }
        let file = run.lab.scratch().join(format!("{name}.kubeconfig"));
        fs::write(&file, format!("{kubeconfig:#}\n"))?;
        let out = run.out.join("out").join(name);
        fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;

        let nodes: Vec<String> =
            self.apiservers.keys().map(|&node| format!("{node}={}", run.lab.host(node).address)).collect();
        let env = [
            ("KUBECONFIG", file.into()),
            // kubectl would otherwise leave a cache in the user's home.
            ("KUBECACHEDIR", run.lab.scratch().join("kube-cache").into()),
            ("CHAOS_LB", balancer.to_string().into()),
            ("CHAOS_NODES", nodes.join(" ").into()),
            ("CHAOS_OUT", out.into()),
            ("PATH", crate::tools::path_with_tools()),
        ];
        let (program, args) = command.split_first().context("the command is empty")?;
        let dir = run.plan.dir();
        Ok(ProcessSpec {
            program: if program.contains('/') { dir.join(program) } else { program.into() },
            args: args.iter().map(Into::into).collect(),
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            inherit_env: true,
            dir: Some(dir.to_owned()),
            ..ProcessSpec::default()
        })
    }

    async fn token(&self, namespace: &str, name: &str) -> Result<Value> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let call = Call::post(path, &json!({"spec": {"expirationSeconds": 8 * 24 * 3600}}));
        let mut reply = self.admin().call(&call, LIMIT).await?.json().map_err(|error| {
            let problem =
                Problem::new(format!("no token for the service account {namespace}/{name}: {error}"));
            problem.hint("create the account in a `setup` step").in_file(&self.run.plan.scenario.name, "")
        })?;
        Ok(reply["status"]["token"].take())
    }
}
