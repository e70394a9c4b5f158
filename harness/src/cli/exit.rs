//! Exit codes.

use std::process::ExitCode;

use console::style;
use nix::sys::signal::Signal;

use super::output::note;
use crate::{judge::Verdict, report::printable, runner::Failure};

/// Ordered so that, over several scenarios, the greatest is the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExitStatus {
    Pass,
    Inconclusive,
    Failed,
    CannotRun,
    BadInput,
    /// Another process's status, passed on.
    PassedOn(i32),
}

impl ExitStatus {
    /// Prints an error, and gives its code.
    pub fn report(error: anyhow::Error) -> Self {
        let failure = Failure::from(error);
        note(&format!("{} {}", style("error:").for_stderr().red().bold(), printable(&failure.message)));
        if failure.bad_input { Self::BadInput } else { Self::CannotRun }
    }

    /// A signal overrides any other ending.
    pub fn or_signal(self, signal: Option<Signal>) -> Self {
        signal.map_or(self, |signal| Self::PassedOn(128 + signal as i32))
    }
}

impl From<Verdict> for ExitStatus {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Fail => Self::Failed,
        }
    }
}

impl From<ExitStatus> for ExitCode {
    fn from(exit: ExitStatus) -> Self {
        Self::from(match exit {
            ExitStatus::Pass => 0,
            ExitStatus::Failed => 1,
            ExitStatus::BadInput => 2,
            ExitStatus::Inconclusive => 3,
            ExitStatus::CannotRun => 4,
            ExitStatus::PassedOn(status) => status as u8,
        })
    }
}
