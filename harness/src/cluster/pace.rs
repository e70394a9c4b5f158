//! How often the monitors look: seldom while the clients are well, and often while they are not.

use std::{rc::Rc, time::Duration};

use tokio::{
    sync::watch,
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

use super::Cluster;
use crate::{
    history::Micros,
    scenario::{Load, Scenario},
};

/// A request that has waited so long hurries the monitors.
pub const OVERDUE: Duration = Duration::from_millis(300);
/// How often a client's requests are looked over. One that hangs on is news only once, and does not keep up the hurry.
const INTERVAL: Duration = Duration::from_millis(200);
const HURRY: Duration = Duration::from_millis(1200);
const CALM: Duration = Duration::from_secs(10);

pub struct Pace {
    hurried_until: watch::Sender<Option<Instant>>,
    /// Whether some client tells of its requests only when they are over, so that the monitors cannot wait for it.
    has_silent_clients: bool,
}

impl Pace {
    pub fn new(scenario: &Scenario) -> Self {
        let has_informers = scenario.load.values().any(|load| matches!(load, Load::Informer(_)));
        let has_silent_clients = has_informers || scenario.self_timed().next().is_some();
        Self { hurried_until: watch::Sender::default(), has_silent_clients }
    }

    pub fn hurry(&self) {
        self.hurried_until.send_replace(Some(Instant::now() + HURRY));
    }

    pub fn is_hurried(&self) -> bool {
        *self.hurried_until.borrow() > Some(Instant::now())
    }

    /// Waits for the next look of a monitor that in a hurry looks so often.
    pub async fn wait(&self, hurried: Duration) {
        sleep(hurried).await;
        if !self.is_hurried() {
            let longer = if self.has_silent_clients { 3 * hurried } else { CALM - hurried };
            let _ = timeout(longer, self.hurried_until.subscribe().changed()).await;
        }
    }
}

impl Cluster {
    /// From now on the monitors hurry whenever `is_troubled` says so of the requests that were due between two times.
    pub fn hurry_when(self: &Rc<Self>, is_troubled: impl Fn(Micros, Micros) -> bool + 'static) {
        let cluster = self.clone();
        spawn_local(async move {
            let recorder = &cluster.run.recorder;
            let mut until = recorder.now();
            loop {
                sleep(INTERVAL).await;
                let from = until;
                until = from.max(recorder.now() - OVERDUE.into());
                if is_troubled(from, until) {
                    cluster.pace.hurry();
                }
            }
        });
    }
}
