//! Puts Kubernetes objects in place, as an admin and before anything is measured.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Call, Cluster, eventually, pki::LOAD_GROUP};

/// Generous, since the first request for a new kind waits for its cache.
pub const LIMIT: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 16;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// Where the objects of one kind live.
#[derive(Clone, Debug)]
pub struct Collection {
    /// Such as `/api/v1/namespaces/default/configmaps`.
    pub path: String,
}

impl Collection {
    pub fn object(&self, name: &str) -> String {
        format!("{}/{}", self.path, utf8_percent_encode(name, ESCAPED))
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

impl Cluster {
    /// Finds an object's collection by discovery, and waits a little for a kind that was only just defined.
    pub async fn collection(&self, object: &Value) -> Result<Collection> {
        let version = object["apiVersion"].as_str().unwrap_or_default();
        let kind = &object["kind"];
        let root = if version.contains('/') { format!("/apis/{version}") } else { format!("/api/{version}") };
        let discover = async || {
            let known = self.admin().call(&Call::get(&root), LIMIT).await?.json()?;
            let mut resources = known["resources"].as_array().into_iter().flatten();
            let found = resources
                .find(|resource| resource["kind"] == *kind && !resource["name"].to_string().contains('/'));
            found.cloned().context("no such kind")
        };
        let resource = eventually(Duration::from_secs(3), discover).await;
        let resource = resource.ok().with_context(|| {
            format!("the apiserver has no kind {kind} in {version}; is its CRD applied first?")
        })?;
        let plural = resource["name"].as_str().unwrap_or_default();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let scope =
            if resource["namespaced"] == true { format!("/namespaces/{namespace}") } else { String::new() };
        Ok(Collection { path: format!("{root}{scope}/{plural}") })
    }

    /// Creates or overwrites objects of one collection, several at a time.
    pub async fn apply_all(
        &self,
        collection: &Collection,
        objects: impl Iterator<Item = Value>,
    ) -> Result<()> {
        let apply = async |object: Value| {
            let call = Call::apply(&collection.object(name_of(&object)), &object);
            let mut reply = self.admin().call(&call, LIMIT).await?;
            // Server-side apply refuses what a create only warns of, such as a variable that `env` has twice.
            if !reply.status.is_success() && reply.message().contains("duplicate entries for key") {
                let path = format!("{}?fieldValidation=Strict", collection.path);
                reply = self.admin().call(&Call::post(path, &object), LIMIT).await?;
            }
            reply.success().map(drop)
        };
        stream::iter(objects).map(apply).buffer_unordered(AT_ONCE).try_collect().await
    }

    pub async fn apply(&self, object: Value) -> Result<()> {
        self.apply_all(&self.collection(&object).await?, [object].into_iter()).await
    }

    pub async fn create_namespace(&self) -> Result<()> {
        self.apply(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.run.namespace()}}),
        )
        .await
    }

    /// Lets the load's user do anything, while it stays subject to priority and fairness.
    pub async fn authorise_load(&self) -> Result<()> {
        const RBAC: &str = "rbac.authorization.k8s.io";
        self.apply(json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "chaos-load"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": LOAD_GROUP}],
        }))
        .await?;
        let access = json!({"spec": {"groups": [LOAD_GROUP], "resourceAttributes": {"verb": "update", "resource": "configmaps"}}});
        let review = Call::post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &access);
        for apiserver in self.apiservers.values() {
            let knows = async || {
                let verdict = apiserver.admin.call(&review, LIMIT).await?.json()?;
                ensure!(
                    verdict["status"]["allowed"] == true,
                    "{} does not authorise the load's user",
                    apiserver.supervisor
                );
                Ok(())
            };
            eventually(LIMIT, knows).await?;
        }
        Ok(())
    }
}
