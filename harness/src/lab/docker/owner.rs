//! Whose a container, a network or a folder is, and whether that command still runs.

use std::{
    fmt, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::Result;
use procfs::process::Process;
use serde::{Deserialize, Serialize};

/// The label on all that a run makes. Its value is the run's `Owner`.
pub const LABEL: &str = "chaos.run";
pub const SCRATCH_ROOT: &str = "/dev/shm";
pub const SCRATCH_PREFIX: &str = "chaos-";

/// One run of one process. A process id alone would be reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    boot: u64,
    pid_namespace: u64,
    pid: u64,
    started: u64,
    run: u64,
}

impl Owner {
    /// A new run of this process.
    pub fn new() -> Result<Self> {
        let boot = procfs::sys::kernel::random::boot_id()?;
        let myself = Process::myself()?.stat()?;
        Ok(Self {
            boot: crate::scenario::derive_seed(0, boot.trim()) >> 32,
            pid_namespace: fs::metadata("/proc/self/ns/pid")?.ino(),
            pid: myself.pid as u64,
            started: myself.starttime,
            run: fastrand::u32(..).into(),
        })
    }

    /// One that cannot be seen from here counts as live.
    pub fn is_live(self) -> bool {
        let Ok(here) = Self::new() else { return true };
        let stat = Process::new(self.pid as i32).and_then(|process| process.stat());
        self.boot == here.boot
            && (self.pid_namespace != here.pid_namespace
                || stat.is_ok_and(|stat| stat.starttime == self.started && stat.state != 'Z'))
    }

    /// For its network and its Kubernetes namespace, and the start of its containers' names.
    pub fn name(self) -> String {
        format!("chaos-{:08x}", self.run)
    }

    pub fn folder(self) -> PathBuf {
        Path::new(SCRATCH_ROOT).join(format!("{SCRATCH_PREFIX}{self}"))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { boot, pid_namespace, pid, started, run } = self;
        write!(f, "{run:08x}-{boot:x}-{pid_namespace:x}-{pid:x}-{started:x}")
    }
}

impl FromStr for Owner {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let numbers: Option<Vec<u64>> =
            text.split('-').map(|part| u64::from_str_radix(part, 16).ok()).collect();
        let [run, boot, pid_namespace, pid, started] = numbers.ok_or(())?.try_into().map_err(drop)?;
        Ok(Self { boot, pid_namespace, pid, started, run })
    }
}
