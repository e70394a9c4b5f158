//! A run's own containers. Each carries the run's label from the moment that it exists.

use std::{collections::HashMap, net::IpAddr, path::Path, time::Duration};

use anyhow::{Context, Result};
use bollard::{
    container::LogOutput,
    models::{ContainerCreateBody, HostConfig, HostConfigLogConfig, Mount, MountType, ResourcesUlimits},
    query_parameters::{AttachContainerOptions, CreateContainerOptions},
};
use futures_util::{Stream, StreamExt};
use nix::unistd::Pid;
use tokio::{io::AsyncWriteExt, net::unix::pipe, sync::watch};

use super::{Engine, Image, Owner, image::LIBRARIES, owner::LABEL};
use crate::{
    history::Exit,
    lab::{Host, Output, Process, ProcessSpec, output::LOG_TAIL_LIMIT, pod},
    scenario::{IpFamily, Node},
};

/// The program that keeps a node's network namespace alive, as a pod's pause container does.
pub const HOLDER: &str = "sleep";
const ASK_LIMIT: Duration = Duration::from_secs(30);
const MAX_ANSWER: usize = 64 << 10;
/// For a process that had gone before its id could be asked. No process has this one.
const NOBODY: Pid = Pid::from_raw(i32::MAX);

pub struct Containers {
    pub engine: Engine,
    pub owner: Owner,
}

impl Containers {
    /// `command` takes the place of the image's entry point and command.
    fn body(&self, image: &Image, command: Vec<String>, network: String) -> ContainerCreateBody {
        ContainerCreateBody {
            image: Some(image.id.clone()),
            entrypoint: Some(command),
            env: image.is_made_here.then(|| vec![format!("LD_LIBRARY_PATH={LIBRARIES}")]),
            labels: Some([(LABEL.to_owned(), self.owner.to_string())].into()),
            host_config: Some(HostConfig {
                network_mode: Some(network),
                // The output is read as it comes, and kept with the results.
                log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
                // Whatever the engine's defaults: the program is PID 1, and may use the scratch folder.
                init: Some(false),
                userns_mode: Some("host".to_owned()),
                security_opt: Some(vec!["label=disable".to_owned()]),
                ..Default::default()
            }),
            ..Default::default()
        }
    }

    async fn create(&self, role: &str, body: ContainerCreateBody) -> Result<String> {
        let name = format!("{}-{role}-{:06x}", self.owner.name(), fastrand::u32(..1 << 24));
        let options = CreateContainerOptions { name: Some(name), ..Default::default() };
        Ok(self.engine.0.create_container(Some(options), body).await?.id)
    }

    /// Starts a container, and gives all that it prints.
    async fn start(
        &self,
        id: &str,
    ) -> Result<impl Stream<Item = Result<LogOutput, bollard::errors::Error>> + use<>> {
        let options =
            AttachContainerOptions { stream: true, stdout: true, stderr: true, ..Default::default() };
        let attached = self.engine.0.attach_container(id, Some(options)).await?;
        self.engine.0.start_container(id, None).await?;
        Ok(attached.output)
    }

    /// What a command prints in an image, with no network.
    pub async fn ask(&self, image: &Image, command: Vec<String>) -> Result<String> {
        let mut output =
            self.start(&self.create("ask", self.body(image, command, "none".to_owned())).await?).await?;
        let mut answer = Vec::new();
        let read = async {
            while let Some(Ok(chunk)) = output.next().await.filter(|_| answer.len() < MAX_ANSWER) {
                answer.extend(chunk.into_bytes());
            }
        };
        let _ = tokio::time::timeout(ASK_LIMIT, read).await;
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }

    /// A file of an image.
    pub async fn read(&self, image: &Image, path: &str) -> Result<String> {
        let never_started = self.body(image, vec!["none".to_owned()], "none".to_owned());
        self.engine.read(&self.create("read", never_started).await?, path).await
    }

    /// Makes a node on a network, and gives its container's id.
    pub async fn node(
        &self,
        node: Node,
        image: &Image,
        (network, family): (&str, IpFamily),
        labels: HashMap<String, String>,
    ) -> Result<(String, Host)> {
        let mut body = self.body(image, vec![HOLDER.to_owned(), i32::MAX.to_string()], network.to_owned());
        body.hostname = Some(node.to_string());
        body.labels.get_or_insert_default().extend(labels);
        let id = self.create(&node.to_string(), body).await?;
        self.engine
            .0
            .start_container(&id, None)
            .await
            .with_context(|| format!("cannot start {node}'s container"))?;
        let address = address(&self.engine, &id, network, family).await?;
        self.engine.host(&id, &node.to_string(), address).await.map(|host| (id, host))
    }

    /// Starts a program in a container that shares a node's network. `shared` is seen there as it is here.
    pub async fn spawn(
        &self,
        node: (Node, &str),
        image: &Image,
        spec: &ProcessSpec,
        shared: &[(&Path, &Path)],
    ) -> Result<Process> {
        let words = [spec.program.as_os_str()].into_iter().chain(spec.args.iter().map(AsRef::as_ref));
        let command = words.map(|word| word.to_string_lossy().into_owned()).collect();
        let mut body = self.body(image, command, format!("container:{}", node.1));
        body.env
            .get_or_insert_default()
            .extend(spec.env.iter().map(|(name, value)| format!("{name}={}", value.display())));
        // kubeadm runs a control plane as root, while a load balancer keeps its image's user and folder. So does a
        // replica, unless that user is root.
        body.user = match spec.pod {
            Some(_) => is_root(&image.user).then(|| format!("{0}:{0}", pod::NOBODY)),
            None => (!spec.as_init).then(|| "0".to_owned()),
        };
        let dir = spec.dir.as_deref().filter(|dir| dir.is_absolute() && dir.parent().is_some());
        body.working_dir = dir.filter(|_| image.is_made_here).map(|dir| dir.display().to_string());

        let mount = |(source, target): (&Path, &Path), read_only: bool| Mount {
            typ: Some(MountType::BIND),
            source: Some(source.display().to_string()),
            target: Some(target.display().to_string()),
            read_only: Some(read_only),
            ..Default::default()
        };
        let files = spec.overlay.iter().chain(spec.pod.iter().flat_map(|pod| &pod.mounts));
        let files = files.map(|(source, target)| (source.as_path(), target.as_path()));
        let mounts = shared.iter().copied().chain(files).map(|paths| mount(paths, false));
        let limit = |name: &str, limit: u64| ResourcesUlimits {
            name: Some(name.to_owned()),
            soft: Some(limit as i64),
            hard: Some(limit as i64),
        };
        let host = body.host_config.get_or_insert_default();
        host.mounts = Some(mounts.chain(dir.map(|dir| mount((dir, dir), true))).collect());
        host.ulimits = Some(
            spec.nofile.map(|nofile| limit("nofile", nofile)).into_iter().chain([limit("core", 0)]).collect(),
        );

        let name = spec.log.as_deref().and_then(Path::file_stem).unwrap_or_default().to_string_lossy();
        let id = self.create(&name, body).await?;
        let printed = self.start(&id).await?;
        let pid = self.engine.pid(&id).await?.unwrap_or(NOBODY);
        let engine = self.engine.clone();
        follow(pid, spec, printed, async move { engine.exit(&id, "not-running").await })
    }
}

fn is_root(user: &str) -> bool {
    matches!(user.split(':').next(), Some("" | "0" | "root"))
}

/// A container's address on a network.
pub(in crate::lab) async fn address(
    engine: &Engine,
    id: &str,
    network: &str,
    family: IpFamily,
) -> Result<IpAddr> {
    let networks = engine.inspect(id).await?.network_settings.and_then(|settings| settings.networks);
    let endpoint = networks.and_then(|mut networks| networks.remove(network)).unwrap_or_default();
    let address = if family == IpFamily::Ipv4 { endpoint.ip_address } else { endpoint.global_ipv6_address };
    address
        .and_then(|address| address.parse().ok())
        .with_context(|| format!("a container has no {family:?} address on the network {network}"))
}

/// The handle to a container's process, from what it prints and the status that it will end with.
pub(in crate::lab) fn follow(
    pid: Pid,
    spec: &ProcessSpec,
    mut printed: impl Stream<Item = Result<LogOutput, bollard::errors::Error>> + Send + Unpin + 'static,
    status: impl Future<Output = i32> + Send + 'static,
) -> Result<Process> {
    let output = Output::of(spec);
    let (writer, copied) = output.capture(spec.log.as_deref().context("a container needs a log")?)?;
    let mut writer = pipe::Sender::from_owned_fd(writer.into())?;
    tokio::spawn(async move {
        while let Some(Ok(chunk)) = printed.next().await {
            let _ = writer.write_all(&chunk.into_bytes()).await;
        }
    });
    let ((announce, exit), words) = (watch::channel(None), output.clone());
    tokio::spawn(async move {
        let status = status.await;
        let _ = tokio::task::spawn_blocking(move || copied.recv_timeout(5 * LOG_TAIL_LIMIT)).await;
        let _ = announce.send(Some(Exit { status, log_tail: words.log_tail() }));
    });
    Ok(Process { pid, output, exit })
}
