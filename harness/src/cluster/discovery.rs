//! The resources that the API serves: what each is called, where it is served, and where etcd keeps it.

use anyhow::{Context, Result};
use futures_util::future::join_all;
use serde_json::Value;

use super::{Call, Cluster, Collection};

/// Under which the apiservers keep everything in etcd.
pub const REGISTRY: &str = "/registry/";

#[derive(Clone, Debug)]
pub struct Resource {
    /// Such as `/apis/apps/v1`.
    root: String,
    pub group: String,
    pub plural: String,
    pub kind: String,
    pub is_namespaced: bool,
    /// Its singular and its short names.
    other_names: Vec<String>,
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Resource {
    /// Of all its objects, in every namespace.
    pub fn path(&self) -> String {
        format!("{}/{}", self.root, self.plural)
    }

    pub fn object(&self, namespace: &str, name: &str) -> String {
        let scope = if self.is_namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        Collection { path: format!("{}{scope}/{}", self.root, self.plural) }.object(name)
    }

    /// As kubectl takes it: `deployments`, `deploy`, `Deployment` or `deployments.apps`.
    pub fn is_called(&self, name: &str) -> bool {
        let (name, group) = name.split_once('.').unwrap_or((name, &self.group));
        let mut names = [&self.plural, &self.kind].into_iter().chain(&self.other_names);
        group == self.group && names.any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// The folder in etcd of a resource that is part of Kubernetes. That of an extension is `GROUP/PLURAL`.
pub fn built_in_folder(plural: &str) -> &str {
    match plural {
        "nodes" => "minions",
        "services" => "services/specs",
        "endpoints" => "services/endpoints",
        "ingresses" => "ingress",
        "replicationcontrollers" => "controllers",
        _ => plural,
    }
}

impl Cluster {
    /// Those that can be watched, the core group's first, each in its preferred version.
    pub async fn resources(&self) -> Result<Vec<Resource>> {
        let groups = self.call(&Call::get("/apis")).await?.json()?;
        let mut roots = vec![(String::new(), "/api/v1".to_owned())];
        for group in items(&groups["groups"]) {
            for version in [&group["preferredVersion"]].into_iter().chain(items(&group["versions"])) {
                let root = (text(&group["name"]), format!("/apis/{}", text(&version["groupVersion"])));
                roots.extend((!roots.contains(&root)).then_some(root));
            }
        }
        let ask = async |root: &str| self.call(&Call::get(root)).await.and_then(|reply| reply.json());
        let lists = join_all(roots.iter().map(|(_, root)| ask(root))).await;
        let mut all = Vec::<Resource>::new();
        // The server of an aggregated API may be down.
        for ((group, root), list) in roots.iter().zip(lists.into_iter().map(Result::unwrap_or_default)) {
            for one in
                items(&list["resources"]).filter(|one| items(&one["verbs"]).any(|verb| verb == "watch"))
            {
                let plural = text(&one["name"]);
                if !all.iter().any(|known| known.group == *group && known.plural == plural) {
                    all.push(Resource {
                        root: root.clone(),
                        group: group.clone(),
                        plural,
                        kind: text(&one["kind"]),
                        is_namespaced: one["namespaced"] == true,
                        other_names: items(&one["shortNames"])
                            .chain([&one["singularName"]])
                            .map(text)
                            .collect(),
                    });
                }
            }
        }
        Ok(all)
    }

    pub async fn resource(&self, name: &str) -> Result<Resource> {
        let found = self.resources().await?.into_iter().find(|resource| resource.is_called(name));
        found.with_context(|| {
            format!("the apiserver has no resource `{name}` that can be watched; write its plural, and apply its CRD first")
        })
    }
}
