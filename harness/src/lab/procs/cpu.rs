//! The CPU time of the host and of the run.

use std::{collections::HashMap, time::Duration};

use nix::unistd::Pid;
use procfs::{
    CurrentSI, KernelStats,
    process::{Process, Stat},
};

use super::{family_among, stats};

/// CPU seconds since boot. Only differences mean anything.
#[derive(Clone, Debug, Default)]
pub struct Cpu {
    /// Of the cores that the run may use, with time stolen by a hypervisor.
    pub busy: f64,
    /// For each of the run's roots: by it and its descendants, living or reaped.
    pub inside: HashMap<Pid, f64>,
    pub harness: f64,
    /// For each thread, the time it has been ready to run but waiting.
    pub waits: HashMap<i32, f64>,
}

impl Cpu {
    pub fn read(roots: &[Pid]) -> Self {
        let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        let mut cpu = Self::default();
        let allowed = nix::sched::sched_getaffinity(Pid::from_raw(0));
        for (index, core) in KernelStats::current().iter().flat_map(|stats| &stats.cpu_time).enumerate() {
            if allowed.and_then(|set| set.is_set(index)).unwrap_or(true) {
                cpu.busy += seconds(core.user + core.nice + core.system + core.steal.unwrap_or(0));
            }
        }
        let all: Vec<Stat> = stats().collect();
        for (root, stat) in
            roots.iter().flat_map(|&root| family_among(root, &all).into_iter().map(move |stat| (root, stat)))
        {
            *cpu.inside.entry(root).or_default() +=
                seconds(stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64);
            if stat.pid as u32 == std::process::id() {
                cpu.harness = seconds(stat.utime + stat.stime);
            }
            let tasks =
                Process::new(stat.pid).and_then(|process| process.tasks()).into_iter().flatten().flatten();
            cpu.waits.extend(
                tasks.filter_map(|task| Some((task.tid, task.schedstat().ok()?.run_delay as f64 / 1e9))),
            );
        }
        cpu
    }
}

/// Of one process, since it started.
pub fn cpu_time(pid: Pid) -> Option<Duration> {
    let stat = Process::new(pid.as_raw()).ok()?.stat().ok()?;
    Some(Duration::from_secs(stat.utime + stat.stime) / procfs::ticks_per_second() as u32)
}
