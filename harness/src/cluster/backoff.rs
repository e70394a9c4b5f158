//! How long a kubelet waits before it starts a program again.

use std::time::Duration;

const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// A life of this length makes the backoff start over.
const HEALTHY: Duration = Duration::from_secs(600);

/// The waits before each restart: none, then 10 s, and doubling.
#[derive(Default)]
pub struct Backoff(Duration);

impl Backoff {
    pub fn after(&mut self, life: Duration) -> Duration {
        let wait = if life >= HEALTHY { Duration::ZERO } else { self.0 };
        self.0 = (2 * wait).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        wait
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
