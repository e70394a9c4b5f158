//! The command line's end of a run: starts its process, and hears how it went.

use std::{
    io::{BufRead, BufReader, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    process::Command,
};

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use serde::{Deserialize, Serialize};

use super::{Job, Report};
use crate::{
    lab::sandbox::{self, LAUNCHER, SELF},
    scenario::Diagnostic,
};

/// The first argument that makes `chaos` a run's process.
pub const RUNNER: &str = "__run";

/// Why a command could not do its work.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub message: String,
    /// Whether the input is to blame, as opposed to the host.
    pub bad_input: bool,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        let is_bad_input = |cause: &(dyn std::error::Error + 'static)| {
            cause.is::<Diagnostic>() || cause.downcast_ref::<Self>().is_some_and(|failure| failure.bad_input)
        };
        Self { message: format!("{error:#}"), bad_input: error.chain().any(is_bad_input) }
    }
}

pub struct Child {
    launcher: std::process::Child,
    control: UnixStream,
}

impl Child {
    /// Must be called on the main thread: the run dies with the thread that started it.
    pub fn spawn(job: &Job) -> Result<Self> {
        let (mut control, theirs) = UnixStream::pair()?;
        fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let sandbox: &[&str] = if job.order.backend.is_sandboxed() { &[LAUNCHER, SELF] } else { &[] };
        let launcher =
            Command::new(SELF).args(sandbox).arg(RUNNER).arg(theirs.as_raw_fd().to_string()).spawn();
        let launcher = launcher.context("cannot start the run's process")?;
        drop(theirs);
        // If the launcher has failed it has said why, and `finish` will tell.
        let _ = writeln!(control, "{}", serde_json::to_string(job)?);
        Ok(Self { launcher, control })
    }

    /// Asks it to heal, record what there is, and exit.
    pub fn stop(&mut self) {
        let _ = writeln!(self.control, "stop");
    }

    pub fn kill(&mut self) {
        let _ = self.launcher.kill();
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.launcher.try_wait(), Ok(None))
    }

    /// The status of an interactive command, if that ran.
    pub fn finish(mut self) -> Result<Option<i32>> {
        let status = sandbox::shell_status(self.launcher.wait()?);
        let mut line = String::new();
        let _ = BufReader::new(&self.control).read_line(&mut line);
        match serde_json::from_str(&line) {
            Ok(Report::Finished(status)) => Ok(status),
            Ok(Report::Failed(failure)) => Err(failure.into()),
            Err(_) => anyhow::bail!("the run's process ended early, with status {status}"),
        }
    }
}
