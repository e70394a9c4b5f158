//! How often the monitors look: seldom while the clients are well, and often while they are not.

use std::{rc::Rc, time::Duration};

use tokio::{
    sync::watch,
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

use super::Cluster;
use crate::history::Micros;

/// How often a client's requests are looked over, and how long the hurry then lasts.
const INTERVAL: Duration = Duration::from_millis(200);
const HURRY: Duration = Duration::from_secs(1);
/// A request is news from the first of these ages to the second. One that hangs on does not keep up the hurry.
const NEWS: [Micros; 2] = [Micros::from_millis(300), Micros::from_millis(800)];

#[derive(Default)]
pub struct Pace {
    hurried_until: watch::Sender<Option<Instant>>,
}

impl Pace {
    pub fn is_hurried(&self) -> bool {
        *self.hurried_until.borrow() > Some(Instant::now())
    }

    /// Waits for one of the two times, or from the shorter until a hurry begins.
    pub async fn wait(&self, hurried: Duration, calm: Duration) {
        sleep(hurried).await;
        if !self.is_hurried() {
            let _ = timeout(calm - hurried, self.hurried_until.subscribe().changed()).await;
        }
    }
}

impl Cluster {
    /// From now on the monitors hurry whenever `is_troubled` says so of the requests that were due between two times.
    pub fn hurry_when(self: &Rc<Self>, is_troubled: impl Fn(Micros, Micros) -> bool + 'static) {
        let cluster = self.clone();
        spawn_local(async move {
            loop {
                sleep(INTERVAL).await;
                let now = cluster.run.recorder.now();
                let [young, old] = NEWS;
                if is_troubled(now - old, now - young) {
                    cluster.pace.hurried_until.send_replace(Some(Instant::now() + HURRY));
                }
            }
        });
    }
}
