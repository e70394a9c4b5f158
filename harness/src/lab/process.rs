//! A process on a node: how to ask for one, and the handle to one that runs.

use std::{ffi::OsString, path::PathBuf};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use tokio::sync::watch;

use super::{Disk, Output, docker::Image, pod::PodView};
use crate::history::Exit;

#[derive(Clone, Default)]
pub struct ProcessSpec {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub env: Vec<(String, OsString)>,
    /// Whether it also gets the user's environment. Programs under test do not, so that `ETCD_*` or a proxy
    /// setting cannot change an experiment.
    pub inherit_env: bool,
    pub dir: Option<PathBuf>,
    /// The file to which its output is added. Without one it has the user's terminal.
    pub log: Option<PathBuf>,
    /// Text in its output that `Output::is_ready` waits for.
    pub ready: Option<String>,
    /// Lines of its output that have one of these texts are kept for `Output::take_noted`.
    pub noted: &'static [&'static str],
    /// Its calls of `setgroups`, which a user namespace forbids, succeed and do nothing. Not for containers.
    pub keeps_groups: bool,
    /// Whether it is PID 1 of a namespace of its own, as in a container.
    pub as_init: bool,
    pub nofile: Option<u64>,
    /// In place of `nofile` and of `disk`: a descriptor limit that it is only told it has. Not for containers.
    pub shown_nofile: Option<u64>,
    /// Keeps huge pages from it, so that its memory can be measured to the kilobyte.
    pub small_pages: bool,
    /// The disk that times its syncs.
    pub disk: Option<Disk>,
    /// On Docker, the image in which `program` is.
    pub image: Option<Image>,
    /// A file or a folder, and the path whose place it takes for this process.
    pub overlay: Option<(PathBuf, PathBuf)>,
    /// With this it runs as in a pod. Without an image, the process that is started is then the pod's PID 1.
    pub pod: Option<PodView>,
}

#[derive(Clone)]
pub struct Process {
    pub(super) pid: Pid,
    pub(super) output: Output,
    pub(super) exit: watch::Receiver<Option<Exit>>,
}

impl Process {
    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub fn output(&self) -> &Output {
        &self.output
    }

    pub fn exit(&self) -> Option<Exit> {
        self.exit.borrow().clone()
    }

    pub async fn wait(&self) -> Exit {
        let mut exit = self.exit.clone();
        exit.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone()).unwrap_or_default()
    }

    /// Does nothing if it has ended.
    pub fn signal(&self, signal: Signal) {
        if self.exit.borrow().is_none() {
            let _ = kill(self.pid, signal);
        }
    }

    /// Signals it together with the processes that it started.
    pub fn signal_group(&self, signal: Signal) {
        let _ = killpg(self.pid, signal);
    }
}
