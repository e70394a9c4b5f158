//! A slow disk for a stock program: a seccomp filter holds each of its syncs until the time is up.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, ppoll};

use super::{network::normal_quantile, sys};
use crate::scenario::Spread;

/// Outlives the processes that use it, so that a restarted member has the same disk.
#[derive(Clone)]
pub struct Disk(Arc<Mutex<State>>);

struct State {
    /// By the id of the fault that asked for each. They add up.
    delays: BTreeMap<u32, Spread>,
    random: fastrand::Rng,
}

impl Disk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State { delays: BTreeMap::new(), random: fastrand::Rng::with_seed(seed) })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn slow(&self, id: u32, delay: Spread) {
        self.state().delays.insert(id, delay);
    }

    pub fn restore(&self, id: u32) {
        self.state().delays.remove(&id);
    }

    /// The delay that lies `z` standard deviations above the median.
    pub fn delay_at(&self, z: f64) -> Duration {
        self.state().delays.values().map(|spread| spread.at(z)).sum()
    }

    /// Serves one process's syncs, each on its own clock, until that process is gone.
    pub(super) fn serve(&self, listener: &OwnedFd) {
        sys::wake_promptly();
        let mut waiting: BinaryHeap<Reverse<(Instant, u64)>> = BinaryHeap::new();
        loop {
            let timeout =
                waiting.peek().map(|Reverse((due, _))| due.saturating_duration_since(Instant::now()).into());
            let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
            let _ = ppoll(&mut polled, timeout, None);
            let events = polled[0].revents().unwrap_or(PollFlags::empty());
            if events.contains(PollFlags::POLLHUP) {
                return;
            }
            // Both calls fail only for a sync whose thread was killed or interrupted meanwhile.
            if events.contains(PollFlags::POLLIN)
                && let Ok(call) = sys::next_call(listener)
            {
                let z = normal_quantile(self.state().random.f64());
                waiting.push(Reverse((Instant::now() + self.delay_at(z), call.id)));
            }
            while let Some(&Reverse((due, id))) = waiting.peek()
                && due <= Instant::now()
            {
                waiting.pop();
                let _ = sys::release_sync(listener, id);
            }
        }
    }
}
