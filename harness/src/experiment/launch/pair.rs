//! Two runs side by side, which keep in step through a socket.

use std::{
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::PathBuf,
};

use anyhow::Result;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::{
    Launch,
    follow::{Running, follow},
};
use crate::{
    experiment::{Observer, Signals},
    runner::{Job, Pairing, Task},
};

/// Records both, each into its folder. With `turns` they take turns, in an order drawn from that seed. An inner error
/// says why one could not run.
pub fn record_pair(
    sides: [(&Launch, &PathBuf); 2],
    turns: Option<u64>,
    signals: &Signals,
    observer: &mut dyn Observer,
) -> Result<[Result<()>; 2]> {
    // Each process must be the only one with its end, so that the other hears when it has gone.
    let start = |(launch, out): (&Launch, &PathBuf), socket: UnixStream, is_a: bool| {
        let pairing = Some(Pairing { socket: socket.as_raw_fd(), is_a, turns });
        let job = Job { pairing, ..launch.job(out, Task::Play, &[])? };
        fcntl(&socket, FcntlArg::F_SETFD(FdFlag::empty()))?;
        Running::start(job, None)
    };
    let (one_end, other_end) = UnixStream::pair()?;
    let mut runs = [start(sides[0], one_end, true)?, start(sides[1], other_end, false)?];
    let recorded = follow(runs.each_mut(), signals, observer);
    sides.iter().try_for_each(|(launch, _)| launch.backend.take_down(observer))?;
    Ok(recorded.map(|recorded| recorded.map(drop)))
}
