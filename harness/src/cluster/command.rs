//! A user's command: its kubeconfig, its environment and its token.

use std::{
    ffi::{OsStr, OsString},
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use http::StatusCode;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Call, Cluster, Endpoint, LIMIT, RunContext, etcd, pki::ETCD_AUTHORITY};
use crate::{
    history::Exit,
    lab::{Process, ProcessSpec},
    scenario::{ETCD_CLIENT_PORT, Group, Http, Node, ObjectName, User},
};

/// For a command that is meant to end.
pub const COMMAND_LIMIT: Duration = Duration::from_secs(600);

/// On one line, and cut to a width.
pub fn shown(command: &[String], width: usize) -> String {
    let words: Vec<&str> = command.iter().flat_map(|word| word.split_whitespace()).collect();
    console::truncate_str(&words.join(" "), width, "…").into_owned()
}

impl RunContext {
    fn kubeconfig_file(&self, name: &str) -> PathBuf {
        self.lab.scratch().join(format!("{name}.kubeconfig"))
    }

    /// That of the command with this name.
    pub fn write_kubeconfig(
        &self,
        name: &str,
        server: SocketAddr,
        namespace: &str,
        user: Value,
    ) -> Result<PathBuf> {
        let mut kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "chaos", "cluster": {"server": format!("https://{server}"), "certificate-authority": self.pki.file("ca.crt")}}],
            "users": [{"name": "chaos", "user": user}],
            "contexts": [{"name": "chaos", "context": {"cluster": "chaos", "user": "chaos", "namespace": namespace}}],
            "current-context": "chaos",
        });
        if let Some(name) = self.pki.api_name() {
            kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = name.into();
        }
        let file = self.kubeconfig_file(name);
        fs::write(&file, format!("{kubeconfig:#}\n"))?;
        Ok(file)
    }

    /// The folder that a command may fill, and that is kept with the results.
    pub fn out_folder(&self, name: &str) -> PathBuf {
        self.out.join("out").join(name)
    }

    /// What all users' commands get.
    pub fn command_env(&self, name: &str) -> Result<Vec<(String, OsString)>> {
        let out = self.out_folder(name);
        fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
        let control_planes = self.plan.topology.founders(Group::ControlPlanes);
        let nodes: Vec<String> = control_planes
            .into_iter()
            .map(|node| format!("{node}={}", self.lab.host(node).address))
            .collect();
        let env = [
            ("KUBECONFIG", self.kubeconfig_file(name).into()),
            // kubectl would otherwise leave a cache in the user's home.
            ("KUBECACHEDIR", self.lab.scratch().join("kube-cache").into()),
            ("CHAOS_LB", self.balancer_address().to_string().into()),
            ("CHAOS_NODES", nodes.join(" ").into()),
            ("CHAOS_OUT", out.into()),
            ("PATH", self.path()),
        ];
        Ok(env.map(|(name, value)| (name.to_owned(), value)).into())
    }

    /// With the tools folder, and the folder of the etcdctl that goes with the run's etcd.
    fn path(&self) -> OsString {
        let mut path = crate::tools::path_with_tools();
        if let Some(folder) = self.binaries.etcd_tools.etcdctl.as_deref().and_then(Path::parent) {
            path.extend([OsStr::new(":"), folder.as_os_str()]);
        }
        path
    }

    /// Its kubeconfig is still to be written.
    pub fn command(&self, command: &[String], name: &str) -> Result<ProcessSpec> {
        let (program, args) = command.split_first().context("the command is empty")?;
        let dir = self.plan.dir();
        Ok(ProcessSpec {
            program: if program.contains('/') { dir.join(program) } else { program.into() },
            args: args.iter().map(Into::into).collect(),
            env: self.command_env(name)?,
            inherit_env: true,
            dir: Some(dir.to_owned()),
            ..ProcessSpec::default()
        })
    }

    /// The same, for one that reaches the load balancer as an admin.
    pub fn admin_command(&self, command: &[String], name: &str) -> Result<ProcessSpec> {
        let namespace = self.confined_to.as_deref().unwrap_or("default");
        self.write_kubeconfig(name, self.balancer_address(), namespace, self.pki.kubeconfig_user("admin"))?;
        self.command(command, name)
    }

    /// Runs one in the client's place, as an admin. None if it did not end in time, and was killed.
    pub async fn run_command(
        &self,
        command: &[String],
        name: &str,
        env: &[(&str, &str)],
    ) -> Result<Option<Exit>> {
        let mut spec = ProcessSpec { log: Some(self.log(name)), ..self.admin_command(command, name)? };
        spec.env.extend(env.iter().map(|&(name, value)| (name.to_owned(), value.into())));
        let running = Awaited(self.lab.spawn(Node::CLIENT, &spec).await?);
        Ok(tokio::time::timeout(COMMAND_LIMIT, running.0.wait()).await.ok())
    }
}

/// A command that is killed once nobody waits for it.
struct Awaited(Process);

impl Drop for Awaited {
    fn drop(&mut self) {
        if self.0.exit().is_none() {
            self.0.signal_group(Signal::SIGKILL);
        }
    }
}

impl Cluster {
    /// What etcdctl needs on a node: for its own member if it has one, and otherwise for them all.
    pub fn etcdctl_env(&self, node: Node) -> [(String, OsString); 4] {
        let is_member = self.members().any(|etcd| etcd.supervisor.node == node);
        let members =
            self.members().map(|etcd| etcd.supervisor.node).filter(|member| !is_member || *member == node);
        let urls: Vec<String> =
            members.map(|member| etcd::url(&self.run, member, ETCD_CLIENT_PORT)).collect();
        let file = |name: &str| self.run.pki.file(name);
        [
            ("ENDPOINTS", urls.join(",")),
            ("CACERT", file(ETCD_AUTHORITY)),
            ("CERT", file("etcdctl.crt")),
            ("KEY", file("etcdctl.key")),
        ]
        .map(|(name, value)| (format!("ETCDCTL_{name}"), value.into()))
    }

    /// It outlasts any run. `key` is where the scenario names the account.
    pub async fn token(&self, account: &ObjectName, key: &str) -> Result<String> {
        let ObjectName { namespace, name } = account;
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let call = Call::post(path, &json!({"spec": {"expirationSeconds": 8 * 24 * 3600}}));
        let reply = self.admin().call(&call, LIMIT).await?;
        if reply.status == StatusCode::NOT_FOUND {
            let message = format!("there is no service account {account}\ncreate it in a `setup` step");
            bail!(self.run.plan.blame(key, message));
        }
        let reply = reply.json().with_context(|| format!("no token for the service account {account}"))?;
        Ok(reply["status"]["token"].as_str().unwrap_or_default().to_owned())
    }

    /// None for a load that has no `service_account`.
    pub async fn token_of_load(&self, name: &str) -> Result<Option<String>> {
        let load = &self.run.plan.scenario.load[name];
        let Some(account) = load.service_account() else { return Ok(None) };
        self.token(account, &format!("load/{name}/{}/service_account", load.kind())).await.map(Some)
    }

    /// The API as a load reaches it: as its service account, or else as `user`.
    pub async fn api_for_load(&self, name: &str, via: Node, user: User, http: Http) -> Result<Endpoint> {
        let mut endpoint = self.run.api(via, user, http);
        if let Some(token) = self.token_of_load(name).await? {
            endpoint.tls = Some(self.run.pki.client_without_certificate(http));
            endpoint.authorization = Some(format!("Bearer {token}").try_into()?);
        }
        Ok(endpoint)
    }
}
