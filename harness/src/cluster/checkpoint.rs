//! All of Kubernetes' objects as etcd had them at one time, and putting them back while the cluster runs.
//!
//! It writes to etcd itself, so no finalizer, webhook or immutable field is in its way. The apiservers follow.

use std::{collections::HashMap, time::Duration};

use anyhow::{Result, bail, ensure};
use tokio::time::sleep;

use super::{Cluster, Gateway, REGISTRY};

/// What the control plane's own programs keep fresh, and would miss.
const LEFT_ALONE: [&str; 5] = [
    "masterleases/",
    "peerserverleases/",
    "leases/kube-node-lease/",
    "leases/kube-system/apiserver-",
    "configmaps/chaos/chaos-health-",
];
/// Each apiserver puts its address in these, up to ten seconds after it is ready.
pub(super) const OWN_ENDPOINTS: [&str; 2] =
    ["services/endpoints/default/kubernetes", "endpointslices/default/kubernetes"];
const OF_CONTROLLERS: [&str; 2] =
    ["leases/kube-system/kube-controller-manager", "leases/kube-system/kube-scheduler"];
/// etcd takes 128 operations in one transaction, and 1.5 MiB.
const DELETES_AT_ONCE: usize = 100;
/// For the apiservers' caches to follow, and for the cluster's own controllers to answer what was put back.
const PAUSE: Duration = Duration::from_millis(50);
const MAX_ROUNDS: usize = 200;

pub struct Checkpoint {
    /// Each key's value, and the revision at which etcd last had that.
    stored: HashMap<String, (String, u64)>,
}

impl Cluster {
    /// That of the leader.
    pub async fn gateway(&self) -> Result<&Gateway> {
        Ok(&self.etcds[&self.leader().await?.0].gateway)
    }

    fn is_left_alone(&self, key: &str) -> bool {
        let key = key.strip_prefix(REGISTRY).unwrap_or(key);
        LEFT_ALONE.iter().any(|prefix| key.starts_with(prefix))
            || OWN_ENDPOINTS.contains(&key)
            || (self.run.plan.scenario.cluster.controllers && OF_CONTROLLERS.contains(&key))
    }

    pub async fn checkpoint(&self) -> Result<Checkpoint> {
        let values = self.gateway().await?.values(REGISTRY).await?;
        ensure!(
            !values.is_empty(),
            "a workload needs etcd to have the objects under {REGISTRY}, and it has none there"
        );
        let kept = values.into_iter().filter(|(key, _)| !self.is_left_alone(&key.key));
        Ok(Checkpoint { stored: kept.map(|(key, value)| (key.key, (value, key.revision))).collect() })
    }

    /// Returns a revision at which all was as the checkpoint has it.
    pub async fn go_back_to(&self, checkpoint: &mut Checkpoint) -> Result<u64> {
        let gateway = self.gateway().await?;
        let mut last = String::new();
        for _ in 0..MAX_ROUNDS {
            let (keys, revision) = gateway.keys(REGISTRY).await?;
            let now: HashMap<&str, u64> = keys.iter().map(|key| (key.key.as_str(), key.revision)).collect();
            let is_new = |key: &&str| !checkpoint.stored.contains_key(*key) && !self.is_left_alone(key);
            let new: Vec<(&str, Option<&str>)> =
                now.keys().copied().filter(is_new).map(|key| (key, None)).collect();
            let mut changed: Vec<_> = checkpoint
                .stored
                .iter_mut()
                .filter(|(key, (_, known))| now.get(key.as_str()) != Some(known))
                .collect();
            match new.first().map(|(key, _)| *key).or(changed.first().map(|(key, _)| key.as_str())) {
                Some(key) => key.clone_into(&mut last),
                None => return Ok(revision),
            }
            for some in new.chunks(DELETES_AT_ONCE) {
                gateway.write(some).await?;
            }
            for (key, (value, known)) in &mut changed {
                *known = gateway.write(&[(key, Some(value))]).await?;
            }
            sleep(PAUSE).await;
        }
        bail!("the cluster cannot be put back as it was: something keeps writing {last}")
    }
}
