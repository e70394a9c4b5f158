//! The command line's end of a run: starts its process, and hears how it went.

use std::{
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, AsRawFd},
        unix::net::UnixStream,
    },
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    poll::{PollFd, PollFlags, poll},
};
use serde::{Deserialize, Serialize};

use super::{Job, Report, Word};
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
    pub fn spawn(job: Job) -> Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let sandbox: &[&str] = if job.order.backend.is_sandboxed() { &[LAUNCHER, SELF] } else { &[] };
        let launcher =
            Command::new(SELF).args(sandbox).arg(RUNNER).arg(theirs.as_raw_fd().to_string()).spawn();
        let launcher = launcher.context("cannot start the run's process")?;
        drop(theirs);
        let mut child = Self { launcher, control };
        child.play(job);
        Ok(child)
    }

    /// If the launcher has failed it has said why, and `finish` will tell.
    fn say(&mut self, word: &Word) {
        let _ = serde_json::to_string(word).map(|line| writeln!(self.control, "{line}"));
    }

    pub fn play(&mut self, job: Job) {
        self.say(&Word::Play(job.into()));
    }

    /// Asks it to heal, record what there is, and exit.
    pub fn stop(&mut self) {
        self.say(&Word::Stop);
    }

    pub fn give_terminal(&mut self) {
        self.say(&Word::TakeTerminal);
    }

    pub fn kill(&mut self) {
        let _ = self.launcher.kill();
    }

    /// Waits for that, at most so long.
    pub fn has_ended(&mut self, within: Duration) -> bool {
        let report = PollFd::new(self.control.as_fd(), PollFlags::POLLIN);
        poll(&mut [report], within.as_millis() as u16) == Ok(1) || self.has_exited()
    }

    /// After `finish`, false means that it has kept its cluster.
    pub fn has_exited(&mut self) -> bool {
        !matches!(self.launcher.try_wait(), Ok(None))
    }

    /// The status of an interactive command, if that ran.
    pub fn finish(&mut self) -> Result<Option<i32>> {
        let mut line = String::new();
        let _ = BufReader::new(&self.control).read_line(&mut line);
        let report = serde_json::from_str(&line);
        if matches!(report, Ok(Report::Kept)) {
            return Ok(None);
        }
        let exit = sandbox::shell_status(self.launcher.wait()?);
        match report {
            Ok(Report::Finished(status)) => Ok(status),
            Ok(Report::Failed(failure)) => Err(failure.into()),
            _ => anyhow::bail!("the run's process ended early, with status {exit}"),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.control.shutdown(Shutdown::Both);
        let _ = self.launcher.wait();
    }
}
