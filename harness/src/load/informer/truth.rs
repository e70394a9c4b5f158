//! What informers follow: where the API serves it, and what etcd has of it.
//!
//! The truth is read from etcd's leader, since an apiserver's own cache may be as wrong as an informer's.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::caches::Caches;
use crate::{
    cluster::{Call, Cluster, Gateway, REGISTRY, built_in_folder},
    load::store::Store,
    scenario::{Followed, Node},
};

const LOOK_EVERY: Duration = Duration::from_millis(500);

pub struct Subject {
    /// Ready for further parameters.
    pub path: String,
    /// In etcd: the resource's folder, and how the keys of the objects that are followed begin.
    folder: String,
    prefix: String,
    /// The latest revision that has been taken in, after so many restores. Nothing older is.
    heard: Cell<(u32, u64)>,
    pub caches: RefCell<Caches>,
}

impl Subject {
    pub async fn find(
        followed: Option<&Followed>,
        watched: Option<&Store>,
        cluster: &Cluster,
    ) -> Result<Self> {
        let collection = match followed {
            Some(Followed::Plural(name)) => cluster.resource(name).await?.path(),
            Some(Followed::Manifest(file)) => {
                cluster.collection(&cluster.run.plan.manifests[file][0]).await?.path
            }
            None => watched.context("no load writes")?.collection.path.clone(),
        };
        let parts: Vec<&str> = collection.split('/').skip(1).collect();
        let (root, rest) = parts.split_at(if parts[0] == "api" { 2 } else { 3 });
        let plural = rest[rest.len() - 1];
        let folder = format!(
            "{REGISTRY}{}/",
            folder(root.get(1).filter(|_| root.len() == 3).copied(), plural, cluster).await?
        );
        let (path, prefix) = match watched.filter(|_| followed.is_none()) {
            Some(store) => {
                let namespace = rest.get(1).map(|name| format!("{name}/")).unwrap_or_default();
                (store.list_path() + "&", format!("{folder}{namespace}{}", store.name_prefix()))
            }
            None => (format!("/{}/{plural}?", root.join("/")), folder.clone()),
        };
        let subject = Self { path, folder, prefix, heard: Cell::default(), caches: RefCell::default() };
        let (namespaces, _) = cluster.gateway().await?.keys(&format!("{REGISTRY}namespaces/")).await?;
        ensure!(
            !namespaces.is_empty(),
            "informers are held to what etcd has under {REGISTRY}, and it has nothing there"
        );
        Ok(subject)
    }

    pub async fn read_from_leader(&self, cluster: &Cluster) -> Result<()> {
        self.read(cluster.gateway().await?, cluster).await.map(drop)
    }

    /// False if a later revision has been heard of already.
    fn hear(&self, restores: u32, revision: u64) -> bool {
        self.heard.update(|latest| latest.max((restores, revision)));
        self.heard.get() == (restores, revision)
    }

    /// Returns the revision.
    async fn read(&self, gateway: &Gateway, cluster: &Cluster) -> Result<u64> {
        let restores = cluster.snapshots.restores.get();
        let (keys, revision) = gateway.keys(&self.prefix).await?;
        if !self.hear(restores, revision) {
            return Ok(revision);
        }
        let caches = &mut *self.caches.borrow_mut();
        let listed: Vec<_> =
            keys.iter().map(|one| (caches.index(&one.key[self.folder.len()..]), one.revision)).collect();
        caches.truth_is(&listed, revision, cluster.run.recorder.now());
        Ok(revision)
    }

    /// It ends only when it is dropped.
    pub async fn follow(&self, cluster: &Cluster) {
        loop {
            if let Ok((leader, _)) = cluster.leader().await {
                tokio::select! {
                    _ = self.follow_on(leader, cluster) => {}
                    () = deposed(leader, cluster) => {}
                }
            }
            sleep(LOOK_EVERY / 5).await;
        }
    }

    async fn follow_on(&self, member: Node, cluster: &Cluster) -> Result<()> {
        let gateway = &cluster.etcds[&member].gateway;
        let restores = cluster.snapshots.restores.get();
        let revision = self.read(gateway, cluster).await?;
        gateway
            .watch(&self.prefix, revision, |change| {
                if !self.hear(restores, change.revision) {
                    return;
                }
                let caches = &mut *self.caches.borrow_mut();
                let index = caches.index(&change.key[self.folder.len()..]);
                let state = if change.is_deletion { 0 } else { change.revision };
                caches.truth_changed(index, state, change.revision, cluster.run.recorder.now());
            })
            .await
    }
}

/// Also when it is asked to stop, which an open watch would hold up.
async fn deposed(member: Node, cluster: &Cluster) {
    while cluster.etcds[&member].supervisor.kills.get() == 0
        && !cluster.leader().await.is_ok_and(|(leader, _)| leader != member)
    {
        sleep(LOOK_EVERY).await;
    }
}

/// Where the apiserver keeps a resource in etcd.
async fn folder(group: Option<&str>, plural: &str, cluster: &Cluster) -> Result<String> {
    if let Some(group) = group {
        let definition = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{group}");
        let is_extension = ["apiextensions.k8s.io", "apiregistration.k8s.io"].contains(&group);
        if is_extension || cluster.call(&Call::get(definition)).await?.status.is_success() {
            return Ok(format!("{group}/{plural}"));
        }
    }
    Ok(built_in_folder(plural).to_owned())
}
