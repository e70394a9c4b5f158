//! Lets the commands on one host take turns.

use std::{fs, time::Duration};

use anyhow::{Result, bail};

use super::engine::ANSWER_LIMIT;

/// Held while images are made or leftovers removed, so that two commands do not both do it.
pub async fn turn() -> Result<fs::File> {
    let folder = fs::File::open(super::owner::SCRATCH_ROOT)?;
    for _ in 0..ANSWER_LIMIT * 20 {
        if folder.try_lock().is_ok() {
            return Ok(folder);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    bail!("another chaos has been making images or cleaning up for {ANSWER_LIMIT} s")
}
