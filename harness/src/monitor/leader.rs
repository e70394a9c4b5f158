//! Records who leads etcd, and each member's term and view. Each member is polled on its own, so one that hangs delays no other.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use futures_util::future::join_all;
use tokio::sync::watch;

use super::Resources;
use crate::{
    cluster::Cluster,
    history::{Event, MemberView},
    scenario::Node,
};

const INTERVAL: Duration = Duration::from_millis(100);
/// Each question costs etcd CPU, so followers are asked seldom until the leader stops claiming to lead.
const FOLLOWER_INTERVAL: Duration = Duration::from_millis(500);

/// Which members last claimed to lead, and in which term.
#[derive(Default)]
struct Claims {
    by_node: BTreeMap<Node, u64>,
    leader: Option<Node>,
    term: u64,
    /// How many restores there had been. With each, terms start over.
    restores: u32,
}

impl Claims {
    fn after(&mut self, restores: u32) -> &mut Self {
        if restores != self.restores {
            *self = Self { leader: self.leader, restores, ..Self::default() };
        }
        self
    }

    /// Whether this answer changes who leads. A claim from an older term is a deposed leader's.
    fn update(&mut self, node: Node, claim: Option<u64>) -> bool {
        match claim {
            Some(term) => self.by_node.insert(node, term),
            None => self.by_node.remove(&node),
        };
        let best = self.by_node.iter().filter(|(_, term)| **term >= self.term).max_by_key(|(_, term)| **term);
        let now = best.map_or((None, self.term), |(node, term)| (Some(*node), *term));
        let changed = now != (self.leader, self.term);
        (self.leader, self.term) = now;
        changed
    }
}

pub async fn watch(cluster: Rc<Cluster>, resources: Rc<Resources>) {
    let claims = watch::Sender::new(Claims::default());
    let recorder = &cluster.run.recorder;
    let members =
        cluster.components().filter_map(|component| Some((component.supervisor(), component.elected()?)));
    let restores = || cluster.snapshots.restores.get();
    let polls = members.map(async |(supervisor, member)| {
        let node = supervisor.node;
        let mut changes = claims.subscribe();
        let mut known = None;
        let mut known_view = None;
        loop {
            let before = restores();
            let status = if supervisor.is_out.get() { None } else { member.status().await.ok() };
            let status = status.filter(|_| restores() == before);
            if let Some(status) = status {
                resources.note_db_size(node, status.db_size);
                if known.replace((before, status.term)) != known {
                    recorder.record(Event::Term { t: recorder.now(), node, term: status.term });
                }
            }
            let has_leader = status.map(|status| status.leader != 0);
            let is_full = status.is_some_and(|status| status.is_full);
            if known_view.replace((has_leader, is_full)) != known_view {
                recorder.record(Event::Member(MemberView { t: recorder.now(), node, has_leader, is_full }));
            }
            let claim = status.filter(|status| status.leads()).map(|status| status.term);
            if claims.send_if_modified(|claims| claims.after(restores()).update(node, claim)) {
                let Claims { leader, term, .. } = *claims.borrow();
                recorder.record(Event::Leader { t: recorder.now(), node: leader, term });
            }
            let another_leads = changes.borrow_and_update().leader.is_some_and(|leader| leader != node);
            let _ = tokio::time::timeout(
                if another_leads { FOLLOWER_INTERVAL } else { INTERVAL },
                changes.changed(),
            )
            .await;
        }
    });
    join_all(polls).await;
}

#[cfg(test)]
mod tests {
    use super::{Claims, Node};

    #[test]
    fn a_deposed_leader_that_wakes_up_does_not_lead_again() {
        let mut claims = Claims::default();
        assert!(claims.update(Node::control_plane(1), Some(2)));
        assert!(claims.update(Node::control_plane(2), Some(3)));
        assert!(!claims.update(Node::control_plane(1), Some(2)));
        assert!(claims.update(Node::control_plane(2), None));
        assert_eq!((claims.leader, claims.term), (None, 3));
    }
}
