//! The signals that ask the command line to stop, taken when it is ready for them.

use std::cell::Cell;

use anyhow::Result;
use nix::sys::{
    signal::{SigSet, Signal},
    signalfd::{SfdFlags, SignalFd},
};

/// A signal has asked the command to stop.
#[derive(Debug, thiserror::Error)]
#[error("it was interrupted")]
pub struct Interrupted;

pub struct Signals {
    descriptor: SignalFd,
    first: Cell<Option<Signal>>,
}

impl Signals {
    /// Must be called before any other thread starts, since threads inherit the mask.
    pub fn catch() -> Result<Self> {
        let mut set = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
        // A blocked signal is queued even when it is ignored, which would undo `nohup`.
        let ignored = procfs::process::Process::myself()
            .and_then(|process| process.status())
            .map_or(0, |status| status.sigign);
        if ignored & 1 << (Signal::SIGHUP as u32 - 1) != 0 {
            set.remove(Signal::SIGHUP);
        }
        set.thread_block()?;
        Ok(Self {
            descriptor: SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?,
            first: Cell::new(None),
        })
    }

    /// A signal that has come since the last call. With `pass_interrupt`, Ctrl-C is someone else's.
    pub fn take(&self, pass_interrupt: bool) -> Option<Signal> {
        let signal = Signal::try_from(self.descriptor.read_signal().ok()??.ssi_signo as i32).ok();
        let signal = signal.filter(|signal| !(pass_interrupt && *signal == Signal::SIGINT));
        self.first.set(self.first.get().or(signal));
        signal
    }

    /// The first signal that came, if any has.
    pub fn received(&self) -> Option<Signal> {
        self.take(false);
        self.first()
    }

    /// The same, without looking for a new one.
    pub fn first(&self) -> Option<Signal> {
        self.first.get()
    }
}
