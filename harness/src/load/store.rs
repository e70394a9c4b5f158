//! The objects of one `requests` client: their names, their bodies, and the calls that act on them.
//!
//! Every write carries a new stamp, since an update that changes nothing never reaches etcd.

use std::{cell::Cell, collections::BTreeMap, rc::Rc};

use anyhow::{Context, Result};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::schedule::Schedule;
use crate::{
    cluster::{
        Call, Cluster, Collection, LIMIT,
        protobuf::{self, ConfigMap, Decoded, ObjectMeta},
        refused,
    },
    history::{Event, Micros},
    scenario::{Requests, Verb},
};

/// An annotation: the write's number, and when it was sent, in microseconds of the run.
const STAMP: &str = "chaos/write";
const LABEL: &str = "chaos/load";

pub struct Store {
    pub load: String,
    index: usize,
    pub collection: Collection,
    template: Value,
    writes: Cell<u64>,
    keys: Requests,
}

/// The part of any object or list that the clients read.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Object {
    pub metadata: Metadata,
    /// Only in a `Status`.
    pub code: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    resource_version: String,
    deletion_timestamp: Option<String>,
    r#continue: String,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "chaos/write")]
    stamp: String,
}

impl From<Decoded> for Object {
    fn from(decoded: Decoded) -> Self {
        match decoded {
            Decoded::Status(status) => Self { code: status.code as u16, ..Self::default() },
            Decoded::Object(ObjectMeta { name, resource_version, mut annotations, .. }) => {
                let annotations = Annotations { stamp: annotations.remove(STAMP).unwrap_or_default() };
                Self {
                    metadata: Metadata { name, resource_version, annotations, ..Metadata::default() },
                    code: 0,
                }
            }
        }
    }
}

impl Metadata {
    pub fn version(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }

    /// When the client's last write to this object was sent.
    pub fn sent(&self) -> Option<Micros> {
        self.annotations.stamp.split_once(' ')?.1.parse().ok().map(Micros)
    }
}

/// What copies of a manifest have in common. Without a namespace of its own, it gets the one given.
pub fn template(mut manifest: Value, namespace: &str, cluster: &Cluster) -> Value {
    // A manifest saved from a cluster has a uid and a resourceVersion, which no copy may have.
    let given = manifest["metadata"].take();
    let map = |key: &str| given[key].as_object().cloned().unwrap_or_default();
    let namespace = cluster.run.confined_to.as_deref().or(given["namespace"].as_str()).unwrap_or(namespace);
    manifest["metadata"] = json!({"name": given["name"], "namespace": namespace, "labels": map("labels"), "annotations": map("annotations")});
    manifest
}

/// Where its copies go.
pub async fn collection(template: &Value, cluster: &Cluster) -> Result<Collection> {
    let collection = cluster.collection(template).await?;
    anyhow::ensure!(
        cluster.run.confined_to.as_ref().is_none_or(|namespace| collection.path.contains(namespace)),
        "in an attached cluster chaos writes only in its own namespace, and this kind has none"
    );
    Ok(collection)
}

impl Store {
    pub async fn create(cluster: &Cluster, load: &str, index: usize, keys: &Requests) -> Result<Rc<Self>> {
        let given = match &keys.resource {
            Some(path) => cluster.run.plan.manifests[path][0].clone(),
            None => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}, "data": {"payload": "x".repeat(keys.size.0 as usize)}})
            }
        };
        let mut template = template(given, &cluster.run.namespace(), cluster);
        template["metadata"]["labels"][LABEL] = index.to_string().into();

        let created = async {
            let store = Self {
                load: load.to_owned(),
                index,
                collection: collection(&template, cluster).await?,
                template: template.clone(),
                writes: Cell::new(0),
                keys: keys.clone(),
            };
            let objects =
                (0..Schedule::initial_objects(keys)).map(|number| store.object(&store.name(number), ""));
            cluster.apply_all(&store.collection, objects).await.map(|()| store)
        };
        let store = created.await.map_err(|error| match &keys.resource {
            Some(path) => refused(path, &template, &error),
            None => error,
        })?;
        store.audit(cluster).await?;
        Ok(Rc::new(store))
    }

    pub fn name(&self, number: u64) -> String {
        format!("{}{number}", self.name_prefix())
    }

    pub fn name_prefix(&self) -> String {
        format!("chaos-{}-", self.index)
    }

    /// The path that lists them, ready for further parameters.
    pub fn list_path(&self) -> String {
        format!("{}?labelSelector={LABEL}%3D{}", self.collection.path, self.index)
    }

    fn object(&self, name: &str, stamp: &str) -> Value {
        let mut object = self.template.clone();
        object["metadata"]["name"] = name.into();
        object["metadata"]["annotations"][STAMP] = stamp.into();
        object
    }

    /// One of the default ConfigMaps. A user's own manifest is always sent as JSON.
    fn in_protobuf(&self, method: Method, path: &str, name: &str, stamp: String) -> Call {
        let metadata = ObjectMeta {
            name: name.to_owned(),
            labels: [(LABEL.to_owned(), self.index.to_string())].into(),
            annotations: [(STAMP.to_owned(), stamp)].into(),
            managed_fields: vec![(); usize::from(method == Method::PUT)],
            ..ObjectMeta::default()
        };
        let data = [("payload".to_owned(), "x".repeat(self.keys.size.0 as usize))].into();
        let body = ConfigMap { metadata, data }.to_body();
        Call { content_type: protobuf::MEDIA_TYPE, ..Call::new(method, path, body) }
    }

    pub fn call(&self, verb: Verb, name: &str, now: Micros) -> Call {
        let sends_protobuf = self.keys.protobuf && self.keys.resource.is_none();
        let path = self.collection.object(name);
        let stamp = || format!("{} {}", self.writes.replace(self.writes.get() + 1), now.0);
        let call = match verb {
            Verb::Get => Call::get(path),
            Verb::List => Call::get(self.list_path()),
            Verb::Delete => Call::new(Method::DELETE, path, ""),
            Verb::Create if sends_protobuf => {
                self.in_protobuf(Method::POST, &self.collection.path, name, stamp())
            }
            Verb::Update if sends_protobuf => self.in_protobuf(Method::PUT, &path, name, stamp()),
            Verb::Create => Call::post(&self.collection.path, &self.object(name, &stamp())),
            Verb::Patch => {
                Call::merge_patch(path, json!({"metadata": {"annotations": {STAMP: stamp()}}}).to_string())
            }
            Verb::Update if self.template["kind"] == "ConfigMap" => {
                let mut object = self.object(name, &stamp());
                // Tracking who owns each field would cost the apiserver CPU that a laptop's cluster is short of.
                object["metadata"]["managedFields"] = json!([{}]);
                Call::new(Method::PUT, path, object.to_string())
            }
            // Custom resources refuse a PUT without a resourceVersion, and with one, writes would depend on each other.
            Verb::Update => Call::apply(&path, &self.object(name, &stamp())),
        };
        Call { protobuf: self.keys.protobuf, gzip: self.keys.gzip, ..call }
    }

    /// Records each object's version, from a consistent list that bypasses the network.
    pub async fn audit(&self, cluster: &Cluster) -> Result<()> {
        #[derive(Deserialize)]
        struct Page {
            metadata: Metadata,
            items: Vec<Object>,
        }
        let mut versions = BTreeMap::new();
        let mut token = String::new();
        loop {
            let call = Call::get(format!("{}&limit=500&continue={token}", self.list_path()));
            let page: Page =
                serde_json::from_slice(&cluster.admin().call(&call, LIMIT).await?.success()?.body)?;
            // One that only a finalizer keeps has been deleted.
            for Object { metadata, .. } in
                page.items.into_iter().filter(|item| item.metadata.deletion_timestamp.is_none())
            {
                let version = metadata.version().context("a resourceVersion is not a number")?;
                versions.insert(metadata.name, version);
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                let recorder = &cluster.run.recorder;
                recorder.record(Event::Objects { t: recorder.now(), load: self.load.clone(), versions });
                return Ok(());
            }
        }
    }
}
