//! The certificates and keys that an attached cluster is reached with.

use anyhow::{Context, Result};
use base64::{Engine as _, engine::general_purpose::STANDARD};

use crate::{
    cluster::pki::{Borrowed, Pair},
    lab::{attached::ControlPlanes, docker::Engine},
    scenario::yaml_as_json,
};

const FOLDER: &str = "/etc/kubernetes";

/// What kubeadm has left on the nodes. No certificate is issued, and the authority's key is not read.
pub async fn credentials(engine: &Engine, nodes: &ControlPlanes) -> Result<Borrowed> {
    let read = async |name: &str| nodes.containers[0].read(engine, &format!("{FOLDER}/{name}")).await;
    let user = user_in(&read("admin.conf").await?).context("admin.conf holds no client certificate")?;
    let mut apiservers = Vec::new();
    let mut admin = None;
    for (node, container) in nodes.nodes() {
        apiservers.push((node, container.read(engine, &format!("{FOLDER}/pki/apiserver.crt")).await?));
        // From 1.29 only this user is exempt from priority and fairness, and only the node of `kubeadm init` has it.
        let config = container.read(engine, &format!("{FOLDER}/super-admin.conf")).await;
        admin = admin.or(config.ok().and_then(|text| user_in(&text)));
    }
    Ok(Borrowed {
        authority: read("pki/ca.crt").await?,
        admin: admin.unwrap_or(user.clone()),
        user,
        apiservers,
        etcd_authority: read("pki/etcd/ca.crt").await?,
        etcd: Pair {
            certificate: read("pki/etcd/healthcheck-client.crt").await?,
            key: read("pki/etcd/healthcheck-client.key").await?,
        },
    })
}

fn user_in(kubeconfig: &str) -> Option<Pair> {
    let config = yaml_as_json(kubeconfig)?;
    let field = |name: &str| {
        String::from_utf8(STANDARD.decode(config["users"][0]["user"][name].as_str()?).ok()?).ok()
    };
    Some(Pair { certificate: field("client-certificate-data")?, key: field("client-key-data")? })
}
