//! Shows a stock program a higher descriptor limit than this host has, to see what it makes of that.

use std::{
    io::IoSlice,
    os::fd::{AsFd, OwnedFd},
};

use nix::{
    poll::{PollFd, PollFlags, ppoll},
    sys::{
        signal::{Signal, kill},
        uio::{RemoteIoVec, process_vm_writev},
    },
    unistd::Pid,
};

use super::sys;

/// Answers each `prlimit` of one program with `limit`, and lets it seem to set any, until the program is gone.
pub(super) fn serve(listener: &OwnedFd, limit: u64) {
    let soft_and_hard = [limit.to_ne_bytes(); 2].concat();
    loop {
        let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut polled, None, None).is_err() {
            continue;
        }
        if polled[0].revents() != Some(PollFlags::POLLIN) {
            return;
        }
        let Ok(call) = sys::next_call(listener) else { continue };
        let caller = Pid::from_raw(call.pid as i32);
        let answer = RemoteIoVec { base: call.data.args[3] as usize, len: soft_and_hard.len() };
        // It must not go on with a limit that nobody wrote, by which it might take all memory.
        if answer.base != 0 && process_vm_writev(caller, &[IoSlice::new(&soft_and_hard)], &[answer]).is_err()
        {
            let _ = kill(caller, Signal::SIGKILL);
        }
        let _ = sys::pretend(listener, call.id);
    }
}
