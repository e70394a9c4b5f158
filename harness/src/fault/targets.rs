//! Which nodes and programs a fault's keys mean, when it begins.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use tokio::time::timeout;

use super::context::{FaultContext, list};
use crate::{
    cluster::{Component, eventually},
    scenario::{Group, Node, ProcessSelector, Selector, derive_seed},
};

/// Long enough for an election that is under way.
const LEADER_LIMIT: Duration = Duration::from_secs(5);
/// The longest that a fault's search for the leader keeps the next fault waiting.
const TURN_LIMIT: Duration = Duration::from_millis(100);

impl FaultContext {
    /// Who led when the fault first asked.
    pub async fn leader(&self) -> Result<Node> {
        if let Some(leader) = self.leader.get() {
            return Ok(*leader);
        }
        let (leader, _) = self.search(async || self.cluster.leader().await).await?;
        Ok(*self.leader.get_or_init(|| leader))
    }

    async fn search<T>(&self, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
        let mut search = pin!(eventually(LEADER_LIMIT, attempt));
        match timeout(TURN_LIMIT, &mut search).await {
            Ok(found) => found,
            Err(_) => {
                self.turn.take();
                search.await
            }
        }
    }

    /// The nodes that the selectors mean, where `any` is one of a group. Within one fault a role always means the
    /// same nodes.
    pub async fn resolve(&self, selectors: &[Selector], any: Group) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for &selector in selectors {
            let mut candidates = self.plan.topology.candidates(selector, any);
            candidates.retain(|&node| self.is_there(node, selector, any));
            if selector.needs_leader() {
                let leader = self.leader().await?;
                candidates.retain(|node| (*node == leader) == (selector == Selector::Leader));
            }
            if let Selector::Holder(program) = selector {
                let replicas = self.cluster.components_on(&candidates, ProcessSelector::All);
                let holder = async || {
                    let holder = replicas.iter().find(|replica| replica.holds_lease());
                    Ok(holder
                        .with_context(|| format!("no replica of `{program}` holds its lease"))?
                        .supervisor()
                        .node)
                };
                candidates = vec![self.search(holder).await?];
            }
            if selector == Selector::VipHolder {
                let holder = async || {
                    self.cluster.run.vip_holders().await.pop().context("no replica has the shared address")
                };
                candidates = vec![self.search(holder).await?];
            }
            if matches!(selector, Selector::Follower | Selector::Any) {
                let mut random = fastrand::Rng::with_seed(derive_seed(self.seed, &selector.to_string()));
                candidates = vec![random.choice(candidates).context("there is no follower")?];
            }
            nodes.extend(candidates);
        }
        ensure!(
            !nodes.is_empty() || selectors.is_empty(),
            "no node is left that `{}` could mean",
            list(selectors)
        );
        nodes.sort();
        nodes.dedup();
        Ok(nodes)
    }

    /// The same, in the order of the selectors.
    pub async fn resolve_in_order(&self, selectors: &[Selector], any: Group) -> Result<Vec<Node>> {
        let mut nodes = IndexSet::new();
        for &selector in selectors {
            nodes.extend(self.resolve(&[selector], any).await?);
        }
        Ok(nodes.into_iter().collect())
    }

    /// A group or a role leaves out nodes that have yet to join, or are gone. For etcd, those that have left too.
    fn is_there(&self, node: Node, selector: Selector, any: Group) -> bool {
        let which = match (selector, any) {
            (Selector::Group(Group::ControlPlanes), _) | (Selector::Any, Group::ControlPlanes) => {
                ProcessSelector::Apiserver
            }
            (
                Selector::Group(Group::EtcdMembers)
                | Selector::Any
                | Selector::Follower
                | Selector::Followers,
                _,
            ) => ProcessSelector::Etcd,
            _ => return true,
        };
        self.cluster.components_on(&[node], which).iter().all(|component| component.supervisor().belongs())
    }

    /// Those nodes, and the components on them that `process` means. Where a proxy shares its node with a program,
    /// `lb` means only the proxy, and the program's name only the program.
    pub async fn components(
        &self,
        selectors: &[Selector],
        which: ProcessSelector,
    ) -> Result<(Vec<Node>, Vec<&dyn Component>)> {
        let nodes = self.resolve(selectors, which.group()).await?;
        let mut components = self.cluster.components_on(&nodes, which);
        components.retain(|component| !component.supervisor().is_out.get());
        ensure!(!components.is_empty(), "{} is no part of the cluster now", which.on(&list(&nodes)));
        if which == ProcessSelector::All && self.plan.topology.has_proxy_on_client() {
            let (proxies, others): (Vec<_>, Vec<_>) =
                selectors.iter().partition(|one| **one == Selector::Node(Node::LB));
            let others = self.resolve(&others, which.group()).await?;
            components.retain(|component| match component.supervisor() {
                proxy if proxy.program.is_balancer() => !proxies.is_empty() || proxy.node == Node::CLIENT,
                other => others.contains(&other.node),
            });
        }
        Ok((nodes, components))
    }
}
