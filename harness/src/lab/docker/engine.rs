//! The Docker engine: reaching it, seeing that it shares this kernel, and the few things asked of any container.

use std::{env, fs, net::IpAddr, rc::Rc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use bollard::{
    API_DEFAULT_VERSION, Docker, errors::Error, models::ContainerInspectResponse,
    query_parameters::WaitContainerOptions,
};
use futures_util::StreamExt;
use nix::unistd::Pid;

use crate::lab::{Host, Namespace};

const SOCKET: &str = "unix:///var/run/docker.sock";
/// Seconds until the engine begins an answer. Importing an image takes longest.
pub(super) const ANSWER_LIMIT: u64 = 300;
const GREETING: Duration = Duration::from_secs(10);

const IN_A_CONTAINER: &str =
    "run chaos on the engine's own host, or in a container on that engine (see docs/docker.md)";

#[derive(Clone)]
pub struct Engine(pub(in crate::lab) Docker);

/// No engine answers.
#[derive(Debug, thiserror::Error)]
#[error(
    "no Docker engine answers at {0}\nstart it, or set DOCKER_HOST; without `--backend docker` chaos needs none"
)]
pub struct Absent(String);

impl Engine {
    /// Agrees an API version, and refuses an engine whose containers' namespaces are out of reach.
    pub async fn connect() -> Result<Self> {
        let host = env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty()).unwrap_or(SOCKET.to_owned());
        let docker = match host.strip_prefix("unix://") {
            Some(path) => {
                let denied = std::os::unix::net::UnixStream::connect(path)
                    .is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied);
                ensure!(!denied, "this user may not use the Docker engine at {host}\nrun chaos with sudo");
                Docker::connect_with_unix(path, ANSWER_LIMIT, API_DEFAULT_VERSION)
            }
            None if is_loopback(&host) => Docker::connect_with_http(&host, ANSWER_LIMIT, API_DEFAULT_VERSION),
            None => bail!(
                "DOCKER_HOST={host} is a remote engine, and chaos must enter its containers' namespaces\n{IN_A_CONTAINER}"
            ),
        };
        let greeting = tokio::time::timeout(GREETING, async { docker?.negotiate_version().await }).await;
        let docker = greeting.ok().and_then(Result::ok).ok_or_else(|| Absent(host.clone()))?;
        let version = docker.client_version();
        ensure!(
            (version.major_version, version.minor_version) >= (1, 41),
            "the Docker engine speaks API {version}, and chaos needs 1.41\nupgrade to Docker 20.10 or later"
        );
        let info = docker.info().await.context("cannot ask the Docker engine about itself")?;
        ensure!(
            !info.security_options.iter().flatten().any(|option| option.contains("rootless")),
            "the Docker engine at {host} is rootless, and chaos cannot shape its containers' packets\n\
             use an engine that runs as root, or leave out `--backend docker`: a native run needs no root"
        );
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        ensure!(
            info.kernel_version.as_deref().is_none_or(|theirs| theirs == kernel.trim()),
            "the Docker engine at {host} runs on another kernel, in a virtual machine or remotely\n{IN_A_CONTAINER}"
        );
        Ok(Self(docker))
    }

    /// Entering a container's namespaces and signalling its processes take more than the engine's socket does.
    pub fn require_rights() -> Result<()> {
        const KILL_NET_ADMIN_PTRACE_SYS_ADMIN: u64 = 1 << 5 | 1 << 12 | 1 << 19 | 1 << 21;
        let held = procfs::process::Process::myself()?.status()?.capeff;
        ensure!(
            held & KILL_NET_ADMIN_PTRACE_SYS_ADMIN == KILL_NET_ADMIN_PTRACE_SYS_ADMIN,
            "chaos lacks the rights to enter a container's network namespace; the `docker` group does not give them\n\
             run it with sudo, or leave out `--backend docker`: a native run needs no root"
        );
        Ok(())
    }

    pub fn api_version(&self) -> String {
        self.0.client_version().to_string()
    }

    pub(in crate::lab) async fn inspect(&self, id: &str) -> Result<ContainerInspectResponse> {
        Ok(self.0.inspect_container(id, None).await?)
    }

    /// A container's first process, unless it has stopped.
    pub(in crate::lab) async fn pid(&self, id: &str) -> Result<Option<Pid>> {
        let pid = self.inspect(id).await?.state.and_then(|state| state.pid).filter(|pid| *pid > 0);
        // In another PID namespace than the engine's, that number is nobody's or a stranger's.
        let is_ours = |pid: &i64| {
            fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|groups| groups.contains(id))
        };
        Ok(pid.filter(is_ours).map(|pid| Pid::from_raw(pid as i32)))
    }

    pub(in crate::lab) async fn running(&self, id: &str, name: &str) -> Result<Pid> {
        self.pid(id).await?.with_context(|| {
            format!("the container {name} has stopped, or its processes are in another PID namespace than chaos\n{IN_A_CONTAINER}")
        })
    }

    pub(in crate::lab) async fn host(&self, id: &str, name: &str, address: IpAddr) -> Result<Host> {
        Host::find(Rc::new(Namespace::of(name, self.running(id, name).await?)?), address).await
    }

    /// Its status once it stops, also where a restart policy starts it again.
    pub(in crate::lab) async fn exit(&self, id: &str, condition: &str) -> i32 {
        let options = WaitContainerOptions { condition: condition.to_owned() };
        match self.0.wait_container(id, Some(options)).next().await {
            Some(Ok(exit)) => exit.status_code as i32,
            Some(Err(Error::DockerContainerWaitError { code, .. })) => code as i32,
            _ => -1,
        }
    }
}

fn is_loopback(host: &str) -> bool {
    let uri = host.parse::<http::Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("tcp" | "http")));
    uri.as_ref().and_then(http::Uri::host).is_some_and(|name| {
        name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

pub fn is_missing(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}
