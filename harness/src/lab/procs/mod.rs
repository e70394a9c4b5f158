//! What `/proc` says of the run's processes. A process may end at any moment, so what is missing is skipped.

mod cpu;
mod descriptors;

use std::{path::Path, sync::LazyLock};

use nix::unistd::Pid;
use procfs::{
    FromRead,
    process::{LimitValue, Process, Stat, all_processes},
};

pub use self::{
    cpu::{Cpu, cpu_time},
    descriptors::{Connections, Sockets, canonical, connections, descriptors, has_connection_from},
};

/// A living process.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub pid: Pid,
    /// Its id in its own PID namespace.
    pub inner_pid: u32,
    pub resident: u64,
    /// The highest that `resident` has been.
    pub peak: u64,
    /// The part of `resident` that is its own data, not a file's.
    pub anonymous: u64,
    pub stopped: bool,
    pub threads: u32,
}

pub fn status(pid: Pid) -> Option<Status> {
    let status = Process::new(pid.as_raw()).ok()?.status().ok()?;
    Some(Status {
        pid,
        inner_pid: status.nspid.and_then(|ids| ids.last().copied()).unwrap_or(status.pid) as u32,
        resident: status.vmrss? * 1024,
        peak: status.vmhwm? * 1024,
        anonymous: status.rssanon? * 1024,
        stopped: status.state.starts_with('T'),
        threads: status.threads as u32,
    })
}

/// Quicker than `status`.
pub fn is_stopped(pid: Pid) -> bool {
    Stat::from_file(format!("/proc/{pid}/task/{pid}/stat")).is_ok_and(|stat| stat.state == 'T')
}

/// Oldest first.
pub fn children(parent: Pid) -> Vec<Status> {
    child_ids(parent).into_iter().filter_map(status).collect()
}

/// A process and its descendants, parents first.
pub fn family(root: Pid) -> Vec<Pid> {
    [root].into_iter().chain(child_ids(root).into_iter().flat_map(family)).collect()
}

fn child_ids(parent: Pid) -> Vec<Pid> {
    static KERNEL_LISTS_THEM: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if *KERNEL_LISTS_THEM {
        let tasks =
            Process::new(parent.as_raw()).and_then(|process| process.tasks()).into_iter().flatten().flatten();
        return tasks
            .flat_map(|task| task.children().unwrap_or_default())
            .map(|pid| Pid::from_raw(pid as i32))
            .collect();
    }
    stats().filter(|stat| stat.ppid == parent.as_raw()).map(|stat| Pid::from_raw(stat.pid)).collect()
}

fn stats() -> impl Iterator<Item = Stat> {
    all_processes().into_iter().flatten().filter_map(|process| process.ok()?.stat().ok())
}

/// A process and its descendants, parents first.
fn family_among(root: Pid, all: &[Stat]) -> Vec<&Stat> {
    let (mut family, mut next): (Vec<&Stat>, _) =
        (all.iter().filter(|stat| stat.pid == root.as_raw()).collect(), 0);
    while let Some(parent) = family.get(next).map(|stat| stat.pid) {
        family.extend(all.iter().filter(|stat| stat.ppid == parent));
        next += 1;
    }
    family
}

/// Those of a process and its descendants that run this program, parents first.
pub fn running(root: Pid, program: &str) -> Vec<Pid> {
    let all: Vec<Stat> = stats().collect();
    let named = family_among(root, &all).into_iter().filter(|stat| stat.comm == program && stat.state != 'Z');
    named.map(|stat| Pid::from_raw(stat.pid)).collect()
}

/// The same, without those of pods that have a network of their own, which may well run an etcd too.
pub fn on_node(root: Pid, program: &str) -> Vec<Pid> {
    let network = |pid: &Pid| std::fs::read_link(format!("/proc/{pid}/ns/net")).ok();
    running(root, program).into_iter().filter(|pid| network(pid) == network(&root)).collect()
}

pub fn command_line(pid: Pid) -> Vec<String> {
    Process::new(pid.as_raw()).and_then(|process| process.cmdline()).unwrap_or_default()
}

pub fn descriptor_limit(pid: Pid) -> Option<u64> {
    let limit = Process::new(pid.as_raw()).ok()?.limits().ok()?.max_open_files.hard_limit;
    if let LimitValue::Value(limit) = limit { Some(limit) } else { None }
}
