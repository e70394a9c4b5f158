//! Starts a process on a node. A thread of its own enters the node, forks, and then waits for it.

use std::{
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use anyhow::{Context, Result};
use nix::{
    sched::{CloneFlags, setns, unshare},
    unistd::{Pid, sethostname},
};
use tokio::sync::watch;

use crate::{
    history::Exit,
    lab::{
        Namespace, Output, Process, ProcessSpec, output::LOG_TAIL_LIMIT, sandbox::shell_status, shown_limit,
        sys,
    },
    scenario::Node,
};

/// Installs a seccomp filter, and gives the descriptor on which the calls that it holds arrive.
type Filter = fn() -> Result<OwnedFd>;

/// Outside the sandbox, which has its own `/etc/hosts`, it takes the file that names the nodes.
pub fn spawn(
    node: Node,
    namespace: &Namespace,
    spec: &ProcessSpec,
    hosts_file: Option<&Path>,
) -> Result<Process> {
    try_spawn(node, namespace, spec, hosts_file.map(Path::to_owned))
        .with_context(|| format!("cannot start {} on {node}", spec.program.display()))
}

fn try_spawn(
    node: Node,
    namespace: &Namespace,
    spec: &ProcessSpec,
    hosts_file: Option<PathBuf>,
) -> Result<Process> {
    let mut command = command(spec);
    let output = Output::of(spec);
    let mut copied = None;
    if let Some(path) = &spec.log {
        let (writer, done) = output.capture(path)?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        copied = Some(done);
    }

    let network = namespace.as_fd().try_clone_to_owned()?;
    let as_init = spec.as_init || spec.pod.is_some();
    let filter: Option<Filter> = match (&spec.disk, spec.shown_nofile) {
        (Some(_), _) => {
            Some(|| sys::hold_syncs().context("a slow disk needs seccomp and Linux 5.19 or later"))
        }
        (None, Some(_)) => Some(|| Ok(sys::hold_descriptor_limits()?)),
        (None, None) => None,
    };
    let (report, started) = mpsc::channel::<Result<(u32, Option<OwnedFd>)>>();
    let (announce, exit) = watch::channel(None);
    let words = output.clone();
    let keeps_groups = spec.keeps_groups;
    let mounts: Vec<_> =
        hosts_file.map(|file| (file, "/etc/hosts".into())).into_iter().chain(spec.overlay.clone()).collect();
    thread::Builder::new().name(format!("wait {node}")).spawn(move || {
        let prepared = mount_privately(&mounts)
            .and_then(|()| if keeps_groups { Ok(sys::ignore_setgroups()?) } else { Ok(()) });
        match prepared.and_then(|()| start(node, &network, as_init, filter, command)) {
            Err(error) => drop(report.send(Err(error))),
            Ok((mut child, listener)) => {
                let _ = report.send(Ok((child.id(), listener)));
                let status = child.wait().map_or(-1, shell_status);
                copied.map(|copied| copied.recv_timeout(LOG_TAIL_LIMIT));
                let _ = announce.send(Some(Exit { status, log_tail: words.log_tail() }));
            }
        }
    })?;
    let (pid, listener) = started.recv()??;
    if let Some(listener) = listener {
        let disk = spec.disk.clone();
        let limit = spec.shown_nofile.unwrap_or_default();
        thread::Builder::new().name(format!("calls {node}")).spawn(move || match disk {
            Some(disk) => disk.serve(&listener),
            None => shown_limit::serve(&listener, limit),
        })?;
    }
    Ok(Process { pid: Pid::from_raw(pid as i32), output, exit })
}

fn command(spec: &ProcessSpec) -> Command {
    let mut command =
        spec.pod.as_ref().map_or_else(|| Command::new(&spec.program), |pod| pod.command(&spec.program));
    if spec.inherit_env {
        // There is no route to a proxy.
        for name in ["http_proxy", "https_proxy", "all_proxy"] {
            command.env_remove(name).env_remove(name.to_uppercase());
        }
    } else {
        let needed =
            ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command.env_clear().envs(needed);
    }
    command.args(&spec.args).envs(spec.env.iter().cloned());
    if let Some(dir) = &spec.dir {
        command.current_dir(dir);
    }
    sys::prepare_child(&mut command, spec);
    command
}

/// In a mount namespace that only the calling thread and its child have.
fn mount_privately(mounts: &[(PathBuf, PathBuf)]) -> Result<()> {
    if !mounts.is_empty() {
        unshare(CloneFlags::CLONE_NEWNS)?;
        super::sandbox::keep_mounts_private()?;
    }
    mounts.iter().try_for_each(|(from, to)| super::bind(from, to))
}

/// Changes the calling thread for good; the child inherits all of it.
fn start(
    node: Node,
    network: &OwnedFd,
    as_init: bool,
    filter: Option<Filter>,
    mut command: Command,
) -> Result<(Child, Option<OwnedFd>)> {
    setns(network, CloneFlags::CLONE_NEWNET)?;
    // Apiservers that share a hostname fight over one Lease.
    unshare(CloneFlags::CLONE_NEWUTS)?;
    sethostname(node.to_string())?;
    if as_init {
        unshare(CloneFlags::CLONE_NEWPID)?;
    }
    let listener = filter.map(|install| install()).transpose()?;
    Ok((command.spawn()?, listener))
}
