//! Undoes what a run did to an attached cluster through its API and etcd's.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{FIRST_LEADER, credentials};
use crate::{
    cluster::{Call, Client, Elected, Endpoint, Gateway, LIMIT, Pki, Tls, leader_among, name_of, poll},
    lab::{attached::ControlPlanes, docker::Engine},
    scenario::{ETCD_CLIENT_PORT, Http, User},
};

const CONTROLLER_LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager";

/// Hands etcd's leadership back, and deletes the run's namespace. Needs nothing of the run but that name.
pub async fn leave(engine: &Engine, cluster: &str, namespace: &str) -> Result<()> {
    let Some(nodes) = ControlPlanes::find(engine, cluster).await? else { return Ok(()) };
    let pki = Pki::borrow(None, &credentials(engine, &nodes).await?)?;
    let mut apiservers = Vec::new();
    let mut etcds = Vec::new();
    for (_, container) in nodes.nodes() {
        let host = container.host(engine).await?;
        let client = |port: u16, tls: Tls, http: Http| {
            let address = SocketAddr::new(nodes.family.loopback(), port);
            Client::new(Endpoint {
                from: host.namespace.clone(),
                address,
                tls: Some(tls),
                http,
                pings: false,
                authorization: None,
            })
        };
        apiservers.push(client(nodes.api_port, pki.client(User::Admin, Http::Two), Http::Two));
        etcds.push(Gateway(client(ETCD_CLIENT_PORT, pki.etcd_client(), Http::One)));
    }
    let path = format!("/api/v1/namespaces/{namespace}");
    let mut turns = apiservers.iter().cycle();
    let began = Instant::now();
    let attempt = async || {
        let admin = turns.next().context("it has no apiserver")?;
        let Some(found) = get(admin, &path).await? else { return Ok(()) };
        if let Some(leader) =
            found["metadata"]["annotations"][FIRST_LEADER].as_str().and_then(|id| id.parse().ok())
        {
            // Any member will do as leader, so this must not keep the namespace for ever.
            hand_back(&etcds, leader)
                .await
                .or_else(|error| if began.elapsed() < LIMIT / 2 { Err(error) } else { Ok(()) })?;
        }
        delete(admin, &path, found).await?;
        ensure!(get(admin, &path).await?.is_none(), "it is still terminating");
        Ok(())
    };
    poll(2 * LIMIT, Duration::from_millis(500), attempt)
        .await
        .with_context(|| format!("cannot delete the namespace {namespace}"))
}

async fn get(admin: &Client, path: &str) -> Result<Option<Value>> {
    let reply = admin.call(&Call::get(path), LIMIT / 3).await?;
    (reply.status != StatusCode::NOT_FOUND).then(|| reply.json()).transpose()
}

async fn hand_back(etcds: &[Gateway], first: u64) -> Result<()> {
    let mut members = BTreeMap::new();
    for etcd in etcds {
        members.extend(etcd.status().await.map(|status| (status.id, (etcd, status))));
    }
    let (leader, status) = leader_among(members.values().copied())?;
    if status.id != first && members.contains_key(&first) {
        leader.hand_over(first).await?;
    }
    Ok(())
}

async fn delete(admin: &Client, path: &str, namespace: Value) -> Result<()> {
    let call = async |call: Call| admin.call(&call, LIMIT / 3).await?.success().map(drop);
    if namespace["metadata"]["deletionTimestamp"].is_null() {
        return call(Call::new(Method::DELETE, path, "")).await;
    }
    if get(admin, CONTROLLER_LEASE).await?.is_some() {
        return Ok(());
    }
    // With no controller manager, nobody else would empty the namespace and let it go.
    let name = name_of(&namespace);
    for collection in
        [format!("{path}/configmaps"), format!("/apis/coordination.k8s.io/v1/namespaces/{name}/leases")]
    {
        call(Call::new(Method::DELETE, collection, "")).await?;
    }
    let mut finalized = namespace.clone();
    finalized["spec"]["finalizers"] = json!([]);
    call(Call::new(Method::PUT, format!("{path}/finalize"), finalized.to_string())).await
}
