//! Puts Kubernetes objects in place, as an admin and before anything is measured.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Call, Cluster, eventually, pki::LOAD_GROUP};
use crate::scenario::ObjectName;

/// Generous, since the first request for a new kind waits for its cache.
pub const LIMIT: Duration = Duration::from_secs(30);
const RBAC: &str = "rbac.authorization.k8s.io";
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

/// What a kubelet would report of a pod whose containers are all alike.
pub fn pod_status(pod: &Value, phase: &str, is_ready: bool, address: IpAddr, restarts: u32) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    let state = match phase {
        "Running" => json!({"running": {"startedAt": now}}),
        "Pending" => json!({"waiting": {"reason": "ContainerCreating"}}),
        _ => {
            json!({"terminated": {"exitCode": u8::from(phase == "Failed"), "startedAt": now, "finishedAt": now}})
        }
    };
    let container = |spec: &Value| json!({"name": spec["name"], "image": spec["image"], "imageID": "", "ready": is_ready, "restartCount": restarts, "state": state});
    let containers: Vec<Value> =
        pod["spec"]["containers"].as_array().into_iter().flatten().map(container).collect();
    let conditions =
        [("PodScheduled", true), ("Initialized", true), ("ContainersReady", is_ready), ("Ready", is_ready)];
    json!({
        "phase": phase,
        "conditions": conditions.map(|(kind, holds)| condition(kind, holds)),
        "containerStatuses": containers,
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": pod["status"]["startTime"].as_str().unwrap_or(&now),
    })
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
        self.authorise(
            "chaos-load",
            json!({"apiGroup": RBAC, "kind": "Group", "name": LOAD_GROUP}),
            json!({"groups": [LOAD_GROUP]}),
        )
        .await
    }

    /// The same for a service account.
    pub async fn authorise_account(&self, ObjectName { namespace, name }: &ObjectName) -> Result<()> {
        let subject = json!({"kind": "ServiceAccount", "namespace": namespace, "name": name});
        let user = json!({"user": format!("system:serviceaccount:{namespace}:{name}")});
        self.authorise(&format!("chaos-account-{name}"), subject, user).await
    }

    /// Returns when every apiserver knows of it. `access` says who the subject is in a review.
    async fn authorise(&self, binding: &str, subject: Value, mut access: Value) -> Result<()> {
        self.apply(json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": binding},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [subject],
        }))
        .await?;
        access["resourceAttributes"] = json!({"verb": "update", "resource": "configmaps"});
        let review =
            Call::post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &json!({"spec": access}));
        for apiserver in self.serving() {
            let knows = async || {
                let verdict = apiserver.admin.call(&review, LIMIT).await?.json()?;
                ensure!(
                    verdict["status"]["allowed"] == true,
                    "{} does not know of the binding {binding}",
                    apiserver.supervisor
                );
                Ok(())
            };
            eventually(LIMIT, knows).await?;
        }
        Ok(())
    }
}
