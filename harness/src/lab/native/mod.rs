//! The native backend: each node is a network namespace inside the sandbox, and all share the host's files.

pub mod wiring;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use nix::{
    mount::{MsFlags, mount},
    unistd::Pid,
};

use self::wiring::Wiring;
use super::{Backend, Host, Process, ProcessSpec, spawn};
use crate::scenario::Node;

pub struct Native {
    wiring: Wiring,
    scratch: PathBuf,
}

impl Native {
    /// Must run inside the sandbox, since it mounts. No mount hides a path in `visible`.
    pub fn new(wiring: Wiring, visible: &[&Path]) -> Result<Self> {
        anyhow::ensure!(nix::unistd::getppid().as_raw() == 1, "a native lab only runs inside the sandbox");
        let scratch = mount_scratch(visible).context("cannot mount the lab's private tmpfs")?;
        super::bind(&super::write_hosts_file(&wiring.hosts, &scratch)?, "/etc/hosts".as_ref())
            .context("cannot put the nodes' names in the lab's /etc/hosts")?;
        Ok(Self { wiring, scratch })
    }
}

/// Mounts over a folder that exists, since making one would be a trace on the host.
fn mount_scratch(visible: &[&Path]) -> Result<PathBuf> {
    let visible: Vec<PathBuf> = visible.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let candidates = ["/dev/shm", "/var/tmp", "/mnt", "/run"]
        .into_iter()
        .filter_map(|path| Path::new(path).canonicalize().ok());
    let mut free = candidates.filter(|folder| !visible.iter().any(|path| path.starts_with(folder)));
    let folder = free.next().context("the run's files are in every folder that could hold it")?;
    mount(Some("chaos"), &folder, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some("mode=1777"))?;
    let scratch = folder.join("chaos");
    fs::create_dir(&scratch)?;
    Ok(scratch)
}

#[async_trait(?Send)]
impl Backend for Native {
    fn hosts(&self) -> &BTreeMap<Node, Host> {
        &self.wiring.hosts
    }

    async fn spawn(&self, node: Node, spec: &ProcessSpec) -> Result<Process> {
        spawn::spawn(node, &self.host(node).namespace, spec, None)
    }

    fn scratch(&self) -> &Path {
        &self.scratch
    }

    fn roots(&self) -> Vec<Pid> {
        vec![Pid::from_raw(1)]
    }
}
