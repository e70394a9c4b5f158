//! Follows every object of the cluster, whoever writes it: etcd says which have changed, and the API what they are now.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    rc::Rc,
    sync::mpsc,
    time::Duration,
};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::{task::JoinSet, time::sleep};

use super::{
    Call, Cluster, REGISTRY, Resource, built_in_folder, checkpoint::OWN_ENDPOINTS, gateway::KeyChange,
    name_of,
};
use crate::history::{ChangeKind, Event, Micros, Objects, Played};

/// What tells of the work and is no part of it, and what the apiservers keep for themselves.
const IGNORED: [&str; 9] = [
    "events/",
    "leases/",
    "masterleases/",
    "peerserverleases/",
    "ranges/",
    "ipaddresses/",
    "flowschemas/",
    "prioritylevelconfigurations/",
    "configmaps/chaos/chaos-health-",
];
const AT_ONCE: usize = 16;
const DISCOVERY_TRIES: u32 = 5;
const PAUSE: Duration = Duration::from_millis(100);

pub struct Tracker {
    cluster: Rc<Cluster>,
    changes: mpsc::Receiver<(Micros, KeyChange)>,
    _watch: JoinSet<()>,
    /// Taken from `changes`, and not recorded yet.
    heard: VecDeque<(Micros, KeyChange)>,
    /// By their folders in etcd. A folder that was looked for in vain has None.
    resources: BTreeMap<String, Option<Resource>>,
    /// Changes up to this revision are past.
    since: u64,
    /// What there was at the origin, and which of that the history has.
    originals: Objects,
    recorded: HashSet<String>,
    /// What has changed since. What is still to be read has its path.
    current: Objects,
    unread: BTreeMap<String, String>,
    exists: BTreeMap<String, bool>,
}

pub struct Listing {
    by_path: BTreeMap<String, Result<Objects>>,
    revision: u64,
}

/// An object before and after, where null is none.
pub struct Update {
    pub name: String,
    pub before: Value,
    pub after: Value,
}

fn is_ignored(key: &str) -> bool {
    IGNORED.iter().any(|prefix| key.starts_with(prefix)) || OWN_ENDPOINTS.contains(&key)
}

/// As the history has it, such as `Deployment.apps default/web`.
fn full_name(resource: &Resource, namespace: &str, name: &str) -> String {
    let Resource { kind, group, .. } = resource;
    let dot = if group.is_empty() { "" } else { "." };
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("{kind}{dot}{group} {namespace}{slash}{name}")
}

/// What is worth keeping of it. Of a Secret's values only digests are kept, and that one is empty.
fn trimmed(name: &str, mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| key != "kind" && key != "apiVersion");
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.shift_remove("managedFields");
    }
    if name.starts_with("Secret ") {
        for pointer in ["/data", "/metadata/annotations"] {
            let values = object.pointer_mut(pointer).and_then(Value::as_object_mut);
            for value in values.into_iter().flat_map(|all| all.values_mut()).filter(|value| **value != "") {
                *value = format!("(digest {})", hex::encode(&Sha256::digest(value.to_string())[..6])).into();
            }
        }
    }
    object
}

impl Tracker {
    pub async fn start(cluster: &Rc<Cluster>) -> Result<Self> {
        let (_, since) = cluster.gateway().await?.keys(REGISTRY).await?;
        let (sender, changes) = mpsc::channel();
        let mut watch = JoinSet::new();
        let followed = cluster.clone();
        watch.spawn_local(async move {
            let mut heard = since;
            loop {
                if let Ok(gateway) = followed.gateway().await {
                    let from = heard;
                    let hear = |change: KeyChange| {
                        heard = change.revision;
                        let _ = sender.send((followed.run.recorder.now(), change));
                    };
                    let _ = gateway.watch(REGISTRY, from, hear).await;
                }
                sleep(PAUSE).await;
            }
        });
        let (resources, originals, recorded, current, unread, exists) = Default::default();
        let cluster = cluster.clone();
        Ok(Self {
            cluster,
            changes,
            _watch: watch,
            heard: VecDeque::new(),
            resources,
            since,
            originals,
            recorded,
            current,
            unread,
            exists,
        })
    }

    /// The objects of each resource that has any now.
    pub async fn list(&mut self) -> Result<Listing> {
        let (keys, revision) = self.cluster.gateway().await?.keys(REGISTRY).await?;
        let mut resources = BTreeMap::new();
        for key in keys {
            resources.extend(self.locate(&key.key).await?.map(|(resource, ..)| (resource.path(), resource)));
        }
        let mut by_path = BTreeMap::new();
        for (path, resource) in resources {
            let named = |object: &mut Value| {
                let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
                let name = full_name(&resource, namespace, name_of(object));
                (name.clone(), trimmed(&name, object.take()))
            };
            let list = self.cluster.call(&Call::get(&path)).await.and_then(|reply| reply.json());
            let objects =
                list.map(|mut list| list["items"].as_array_mut().into_iter().flatten().map(named).collect());
            by_path.insert(path, objects);
        }
        Ok(Listing { by_path, revision })
    }

    /// What there is now is what later changes are changes to. A resource that needs a program's conversion webhook
    /// cannot be read while that is down, and is taken from `earlier`.
    pub async fn set_origin(&mut self, mut earlier: Listing) -> Result<()> {
        let Listing { by_path, revision } = self.list().await?;
        for (path, objects) in by_path {
            match objects.or_else(|error| earlier.by_path.remove(&path).unwrap_or(Err(error))) {
                Ok(objects) => self.originals.extend(objects),
                Err(error) => self.cluster.run.recorder.doubt(
                    None,
                    format!("{path} could not be listed, so the loss of one of its objects would not show: {error:#}."),
                ),
            }
        }
        self.go_back(revision);
        Ok(())
    }

    /// At this revision all is as it was at the origin.
    pub fn go_back(&mut self, revision: u64) {
        self.since = revision;
        self.current.clear();
        self.unread.clear();
        self.exists.clear();
    }

    /// A key's resource, namespace and name. None for one that is not followed.
    async fn locate(&mut self, key: &str) -> Result<Option<(Resource, String, String)>> {
        let key = key.strip_prefix(REGISTRY).unwrap_or(key);
        if is_ignored(key) {
            return Ok(None);
        }
        let ends: Vec<usize> = key.match_indices('/').map(|(end, _)| end).take(2).collect();
        let Some(&longest) = ends.last() else { return Ok(None) };
        let is_known = |this: &Self| ends.iter().any(|&end| this.resources.contains_key(&key[..end]));
        // The API may tell of a new kind a moment after it has begun to serve it.
        for tries in 0..DISCOVERY_TRIES {
            if !is_known(self) {
                sleep(PAUSE * tries).await;
                self.discover().await?;
            }
        }
        if !is_known(self) {
            let folder = &key[..longest];
            self.resources.insert(folder.to_owned(), None);
            self.cluster.run.recorder.caveat(format!(
                "What etcd has under {REGISTRY}{folder} is of no resource that the API serves, and was not compared."
            ));
        }
        let found = ends
            .iter()
            .rev()
            .find_map(|&end| Some((self.resources.get(&key[..end])?.clone()?, &key[end + 1..])));
        let Some((resource, rest)) = found else { return Ok(None) };
        let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
        // The harness writes the Pod of a replica, with the count of its restarts.
        let is_replica =
            name.parse().is_ok_and(|node| self.cluster.run.plan.topology.replica_of(node).is_some());
        Ok((resource.plural != "pods" || !is_replica)
            .then(|| (resource, namespace.to_owned(), name.to_owned())))
    }

    async fn discover(&mut self) -> Result<()> {
        for resource in self.cluster.resources().await?.into_iter().rev() {
            let is_built_in = !resource.group.contains('.') || resource.group.ends_with(".k8s.io");
            if is_built_in {
                self.resources.insert(built_in_folder(&resource.plural).to_owned(), Some(resource.clone()));
            }
            self.resources.insert(format!("{}/{}", resource.group, resource.plural), Some(resource));
        }
        Ok(())
    }

    /// Records the changes since it was last asked, and reads those objects. After an error they are still to be read.
    pub async fn refresh(&mut self) -> Result<Vec<Update>> {
        let recorder = self.cluster.run.recorder.clone();
        self.heard.extend(self.changes.try_iter());
        while let Some((t, change)) = self.heard.front().cloned() {
            let located = if change.revision > self.since { self.locate(&change.key).await? } else { None };
            self.heard.pop_front();
            let Some((resource, namespace, name)) = located else { continue };
            let path = resource.object(&namespace, &name);
            let name = full_name(&resource, &namespace, &name);
            let original = self.originals.get(&name);
            if let Some(object) = original.filter(|_| self.recorded.insert(name.clone())) {
                recorder.played(Played::Original { name: name.clone(), object: object.clone() });
            }
            let how =
                match self.exists.insert(name.clone(), !change.is_deletion).unwrap_or(original.is_some()) {
                    _ if change.is_deletion => ChangeKind::Deleted,
                    true => ChangeKind::Updated,
                    false => ChangeKind::Created,
                };
            let what = Played::Changed { resource: resource.plural, object: name.clone(), how };
            recorder.record(Event::Workload { t, what, critical: true });
            self.unread.insert(name, path);
        }
        let read = async |(name, path): (&String, &String)| {
            let reply = self.cluster.call(&Call::get(path)).await?;
            let after = if reply.status == StatusCode::NOT_FOUND {
                Value::Null
            } else {
                trimmed(name, reply.json()?)
            };
            let before = self.current.get(name).or(self.originals.get(name)).cloned().unwrap_or_default();
            anyhow::Ok(Update { name: name.clone(), before, after })
        };
        let updates: Vec<Update> =
            stream::iter(&self.unread).map(read).buffered(AT_ONCE).try_collect().await?;
        self.unread.clear();
        self.current.extend(updates.iter().map(|update| (update.name.clone(), update.after.clone())));
        Ok(updates)
    }

    /// A garbage collector leaves an object whose owner is of no known kind, or is in a namespace while it is in none.
    fn can_own(&self, owner: &Value, name: &str) -> bool {
        let group =
            owner["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0;
        let mut resources = self.resources.values().flatten();
        resources.any(|one| {
            one.group == group && owner["kind"] == one.kind && (name.contains('/') || !one.is_namespaced)
        })
    }

    /// Those that have changed since the origin. Where no garbage collector runs, what it would take counts as gone.
    pub fn objects(&self) -> Objects {
        let mut objects = self.current.clone();
        let mut may_have_orphans = !self.cluster.run.plan.scenario.cluster.controllers;
        while may_have_orphans {
            let untouched = self.originals.iter().filter(|(name, _)| !objects.contains_key(*name));
            let all = objects.iter().chain(untouched);
            let uids: BTreeSet<&str> =
                all.filter_map(|(_, object)| object["metadata"]["uid"].as_str()).collect();
            let is_orphan = |(name, object): &(&String, &Value)| {
                let owners = object["metadata"]["ownerReferences"].as_array().map_or(&[][..], Vec::as_slice);
                let has_finalizer = object["metadata"]["finalizers"].is_array();
                let is_gone = |owner: &Value| {
                    self.can_own(owner, name) && !uids.contains(owner["uid"].as_str().unwrap_or_default())
                };
                !owners.is_empty() && !has_finalizer && owners.iter().all(is_gone)
            };
            let orphans: Vec<String> =
                objects.iter().filter(is_orphan).map(|(name, _)| name.clone()).collect();
            may_have_orphans = !orphans.is_empty();
            objects.extend(orphans.into_iter().map(|name| (name, Value::Null)));
        }
        objects.retain(|name, object| !object.is_null() || self.originals.contains_key(name));
        objects
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{is_ignored, trimmed};

    #[test]
    fn the_apiservers_own_endpoints_are_ignored_and_no_others() {
        assert!(is_ignored("endpointslices/default/kubernetes"));
        assert!(!is_ignored("endpointslices/default/kubernetes-dashboard"));
    }

    #[test]
    fn a_secrets_value_is_hidden_and_an_empty_one_stays_empty() {
        let secret = trimmed("Secret a/b", json!({"data": {"token": "c2VjcmV0", "lost": ""}}));
        assert!(secret["data"]["token"].as_str().unwrap().starts_with("(digest "));
        assert_eq!(secret["data"]["lost"], "");
    }
}
