//! Runs a script as it would run on a load balancer's own machine: among the processes it sees only that node's load
//! balancer, and it cannot reach this host's services.
//!
//! `chaos` is started twice for that: once to join the PID namespace, and once inside it, to mount `/proc`.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns, unshare},
};
use serde::{Deserialize, Serialize};

use super::{docker::HOLDER, sandbox};

/// The first arguments that make `chaos` each of the two.
pub const OUTSIDE: &str = "__beside";
pub const INSIDE: &str = "__inside";
const VARIABLE: &str = "CHAOS_BESIDE";
const MAX_LOG: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct View {
    /// The file that takes the place of each of these words in a command.
    pub scripts: BTreeMap<String, PathBuf>,
    /// Takes what it prints.
    pub log: PathBuf,
}

impl View {
    /// For the environment of whatever starts the launcher.
    pub fn variable(&self) -> (String, OsString) {
        (VARIABLE.to_owned(), serde_json::to_string(self).unwrap_or_default().into())
    }
}

/// The words that go before a command.
pub fn launcher() -> String {
    format!("/usr/bin/env /proc/{}/exe {OUTSIDE}", std::process::id())
}

/// Returns the command's status.
pub fn outside(command: &[OsString]) -> Result<i32> {
    match balancers_namespace() {
        Some(namespace) => setns(namespace, CloneFlags::CLONE_NEWPID)?,
        None => unshare(CloneFlags::CLONE_NEWPID)?,
    }
    Ok(sandbox::shell_status(Command::new(sandbox::SELF).arg(INSIDE).args(command).status()?))
}

/// That of the process on this node's network which is a PID 1, and is not the one that only holds the network.
fn balancers_namespace() -> Option<File> {
    let namespace =
        |pid: &dyn std::fmt::Display, kind: &str| fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok();
    let network = namespace(&"self", "net");
    let on_node = procfs::process::all_processes()
        .ok()?
        .flatten()
        .filter(|process| namespace(&process.pid, "net") == network);
    let balancer = on_node.filter_map(|process| process.status().ok()).find(|status| {
        status.name != HOLDER
            && status.nspid.as_ref().is_some_and(|ids| ids.len() > 1 && ids.last() == Some(&1))
            && !is_script(status.pid)
    })?;
    File::open(format!("/proc/{}/ns/pid", balancer.pid)).ok()
}

/// While there is no load balancer, another script is a PID 1 too.
fn is_script(pid: i32) -> bool {
    let environment = procfs::process::Process::new(pid).and_then(|process| process.environ());
    environment.is_ok_and(|environment| environment.contains_key(&OsString::from(VARIABLE)))
}

/// Becomes the command.
pub fn inside(command: &[OsString]) -> Result<i32> {
    let view: View = serde_json::from_str(&env::var(VARIABLE).context("this only runs inside a lab")?)?;
    let log = File::options().create(true).append(true).open(&view.log)?;
    if log.metadata()?.len() > MAX_LOG {
        log.set_len(0)?;
    }
    unshare(CloneFlags::CLONE_NEWNS)?;
    sandbox::keep_mounts_private()?;
    sandbox::mount_proc()?;
    mount(Some("node"), "/run", Some("tmpfs"), MsFlags::MS_NOSUID, None::<&str>)?;
    let own = |word: &OsString| {
        word.to_str().and_then(|word| view.scripts.get(word)).map_or(word.clone(), Into::into)
    };
    let command: Vec<OsString> = command.iter().map(own).collect();
    let (program, args) = command.split_first().context("no command")?;
    Err(Command::new(program).args(args).stdout(log.try_clone()?).stderr(log).exec())
        .with_context(|| format!("cannot run {}", program.display()))
}
