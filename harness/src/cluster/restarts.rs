//! Starts a program again whenever it exits by itself, as a kubelet does.

use std::time::Duration;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use tokio::time::{Instant, sleep};

use super::{Life, Supervisor};
use crate::scenario::Program;

impl Supervisor {
    /// Has `follow` see each life to its end, from the present one on. It returns only if a start fails.
    ///
    /// What a fault has stopped, that fault starts again. Without `restarts`, nothing else does.
    pub async fn keep_running(&self, restarts: bool, mut follow: impl AsyncFnMut(&Life)) -> Result<()> {
        let mut lives = self.lives();
        lives.mark_changed();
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
                () = sleep(self.next_backoff(began.elapsed())) => if self.is_due_to_start() {
                    self.start().await?;
                }
            }
        }
    }

    fn next_backoff(&self, life: Duration) -> Duration {
        self.backoff.borrow_mut().after(life)
    }

    /// Kills it, and holds it down until `resume`.
    pub async fn halt(&self) {
        self.kills.update(|kills| kills + 1);
        self.expect_stop();
        if let Some(process) = self.process() {
            process.signal(Signal::SIGKILL);
            process.wait().await;
        }
    }

    /// Starts it as if for the first time.
    pub async fn resume(&self) -> Result<()> {
        self.kills.update(|kills| kills - 1);
        self.backoff.take();
        self.start().await.map(drop)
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
