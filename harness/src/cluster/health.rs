//! Who leads etcd, and whether the cluster is healthy.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::future::{join_all, try_join_all};
use tokio::time::Instant;

use super::{Cluster, Component, Status, leader_among, poll};
use crate::scenario::Node;

impl Cluster {
    /// The status of each member that can answer. One that a fault has frozen is not waited for.
    pub async fn statuses(&self) -> BTreeMap<Node, Status> {
        let awake = self
            .components()
            .filter(|component| !component.supervisor().is_frozen() && !component.supervisor().is_out.get());
        let ask = async |component: &dyn Component| {
            Some((component.supervisor().node, component.elected()?.status().await.ok()?))
        };
        join_all(awake.map(ask)).await.into_iter().flatten().collect()
    }

    pub async fn leader(&self) -> Result<(Node, Status)> {
        leader_among(self.statuses().await)
    }

    /// Asks the leader to hand over to a node, unless that node leads already.
    pub async fn move_leader(&self, to: Node) -> Result<()> {
        let (leader, _) = self.leader().await?;
        if leader != to {
            let target =
                self.elected(to)?.status().await.with_context(|| format!("etcd on {to} does not answer"))?;
            self.elected(leader)?.hand_over(target.id).await?;
        }
        Ok(())
    }

    /// One agreed leader, and a write through each apiserver. A node that crashed, has left or is gone is left out.
    async fn check_health(&self, limit: Duration) -> Result<()> {
        let members = self.members().filter(|etcd| !etcd.supervisor.is_lost());
        let mut members = members.map(|etcd| etcd.supervisor.node);
        let statuses = self.statuses().await;
        let (_, leader) = leader_among(statuses.clone())?;
        if let Some(node) =
            members.find(|node| statuses.get(node).is_none_or(|status| status.leader != leader.id))
        {
            bail!("etcd on {node} does not follow the leader");
        }
        try_join_all(self.serving().map(|apiserver| apiserver.check_ready(limit))).await.map(drop)
    }

    pub async fn wait_healthy(&self, limit: Duration) -> Result<()> {
        // A write lost in an election hangs for seconds, so the first tries are short. Distant or slow
        // members need longer ones.
        let began = Instant::now();
        let check = async || self.check_health(began.elapsed().max(Duration::from_millis(500))).await;
        poll(limit, Duration::from_millis(50), check).await
    }
}
