//! Records how long each member's syncs take, by its own count. That page costs etcd some milliseconds.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use futures_util::future::join_all;
use nix::unistd::Pid;

use crate::{
    cluster::{Cluster, Component, prometheus::Histogram},
    history::{Event, Micros, Syncs},
    scenario::Node,
};

const HURRIED: Duration = Duration::from_secs(2);

pub struct SyncTimes {
    cluster: Rc<Cluster>,
    /// What each member's process had counted when it was last asked.
    before: RefCell<HashMap<Node, (Pid, Micros, Histogram)>>,
}

impl SyncTimes {
    pub(super) fn new(cluster: Rc<Cluster>) -> Self {
        Self { cluster, before: RefCell::default() }
    }

    pub(super) async fn watch(self: Rc<Self>) {
        let follow = async |member: &dyn Component| {
            loop {
                self.read(member).await;
                self.cluster.pace.wait(HURRIED).await;
            }
        };
        join_all(self.members().map(follow)).await;
    }

    pub(super) async fn read_all(&self) {
        join_all(self.members().map(|member| self.read(member))).await;
    }

    fn members(&self) -> impl Iterator<Item = &dyn Component> {
        self.cluster.components().filter(|component| component.storage().is_some())
    }

    async fn read(&self, member: &dyn Component) -> Option<()> {
        let recorder = &self.cluster.run.recorder;
        let node = member.supervisor().node;
        let pid = member.supervisor().pid().ok()?;
        let now = member.storage()?.syncs().await.ok()?;
        let t = recorder.now();
        let before = self.before.borrow_mut().insert(node, (pid, t, now.clone()));
        let (_, since, before) = before.filter(|(known, ..)| *known == pid)?;
        let new = now.plus(&before, -1.0);
        let longest = Micros::from_seconds(new.mean()?.max(new.bucket_of(1.0)?.0));
        let total = Micros::from_seconds(new.sum);
        recorder.record(Event::Syncs(Syncs { t, since, node, count: new.count as u32, total, longest }));
        Some(())
    }
}
