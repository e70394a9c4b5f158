//! Starts a program again whenever it exits by itself, as a kubelet does.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{Instant, sleep};

use super::{Life, Supervisor};
use crate::scenario::Program;

const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A life of this length makes the backoff start over.
const HEALTHY: Duration = Duration::from_secs(600);

/// The waits before each restart: none, then 10 s, and doubling.
#[derive(Default)]
struct Backoff(Duration);

impl Backoff {
    fn after(&mut self, life: Duration) -> Duration {
        let wait = if life >= HEALTHY { Duration::ZERO } else { self.0 };
        self.0 = (2 * wait).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        wait
    }
}

impl Supervisor {
    /// Has `follow` see each life to its end, from the present one on. It returns only if a start fails.
    ///
    /// What a fault has stopped, that fault starts again. Without `restarts`, nothing else does.
    pub async fn keep_running(&self, restarts: bool, mut follow: impl AsyncFnMut(&Life)) -> Result<()> {
        let mut lives = self.lives();
        lives.mark_changed();
        let mut backoff = Backoff::default();
        loop {
            lives.changed().await?;
            let Some(life) = lives.borrow_and_update().clone() else { continue };
            let began = Instant::now();
            follow(&life).await;
            if life.was_asked() || !restarts {
                continue;
            }
            tokio::select! {
                _ = lives.changed() => lives.mark_changed(),
                () = sleep(backoff.after(began.elapsed())) => if self.is_due_to_start() {
                    self.start().await?;
                }
            }
        }
    }

    /// Whether it is down, though it is part of the cluster and no fault holds it so.
    pub(super) fn is_due_to_start(&self) -> bool {
        self.kills.get() == 0 && self.belongs() && self.process().is_none()
    }

    /// What a fault's healing has seen, in words.
    pub fn is_back(&self) -> String {
        let is_kept =
            [Program::REPLICA, Program::CONTROLLER_MANAGER, Program::SCHEDULER].contains(&self.program);
        format!("{self} {} again", if is_kept { "runs" } else { "answers" })
    }

    /// All that a fault asks of a program which is kept running. Whether it then works is for the checks to say.
    pub fn is_awake(&self) -> Result<()> {
        ensure!(!self.is_frozen(), "it is frozen");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backoff_is_a_kubelets() {
        let mut backoff = Backoff::default();
        let waits =
            [1, 1, 1, 1, 1, 1, 1, 1, 600, 1].map(|life| backoff.after(Duration::from_secs(life)).as_secs());
        assert_eq!(waits, [0, 10, 20, 40, 80, 160, 300, 300, 0, 10]);
    }
}
