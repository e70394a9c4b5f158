//! `expire`: confirmed when a handshake or a request is refused for that certificate, and healed when it is not.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use http::StatusCode;

use super::context::{FaultContext, list};
use crate::{
    cluster::{Call, Client, Cluster, Endpoint, poll, was_cut, was_distrusted},
    history::Proof,
    scenario::{Certificate, ETCD_CLIENT_PORT, ETCD_PEER_PORT, Expire, Http, Node, User},
};

/// Before 1.22 an apiserver looks at its files only once a minute.
const NOTICE_LIMIT: Duration = Duration::from_secs(75);
const TRY_LIMIT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(50);

pub async fn play(keys: &Expire, context: &FaultContext) -> Result<()> {
    let which = keys.certificate;
    let nodes = context.resolve(&keys.selectors(), which.group()).await?;
    let cluster = &context.cluster;
    let pki = &cluster.run.pki;
    context.begin(format!("expire the `{which}` certificate on {}", list(&nodes)), &nodes);
    let scenario = &context.plan.scenario;
    if !scenario.programs.is_empty() && matches!(which, Certificate::Client | Certificate::Ca) {
        cluster.run.recorder.caveat(format!(
            "The scenario's programs have tokens, and do not feel an expired `{which}` certificate."
        ));
    }

    let swapped: Vec<Result<()>> = nodes.iter().map(|&node| pki.expire(node, which)).collect();
    let proof = async {
        swapped.into_iter().collect::<Result<()>>()?;
        try_join_all(nodes.iter().map(|&node| wait_for_effect(node, which, cluster))).await?;
        Ok(Proof::new(true, effect(which, &nodes)))
    };
    let renew = async { nodes.iter().map(|&node| pki.renew(node, which)).fold(Ok(()), Result::and) };
    let renewed = context.hold(proof, Duration::ZERO, renew).await;
    // A program that is down reads the file when it starts.
    let is_up = |node: &&Node| {
        cluster
            .components()
            .map(|one| one.supervisor())
            .all(|one| one.node != **node || one.condition().is_none())
    };
    let accepted =
        try_join_all(nodes.iter().filter(is_up).map(|&node| wait_for_effect(node, which, cluster))).await;
    context.healed(
        renewed.and(accepted).map(|_| {
            Proof::new(true, format!("the `{which}` certificate on {} is valid again", list(&nodes)))
        }),
    );
    Ok(())
}

fn effect(which: Certificate, nodes: &[Node]) -> &'static str {
    match which {
        Certificate::Ca => "the clients' certificates are trusted no longer",
        Certificate::Client if nodes == [Node::CLIENT] => "the apiserver answers 401",
        Certificate::Client => "etcd refuses it on a new connection; those that exist go on",
        _ => "a new connection finds it expired; those that exist go on",
    }
}

/// Until what is seen agrees with the file.
async fn wait_for_effect(node: Node, which: Certificate, cluster: &Cluster) -> Result<()> {
    let agrees = async || {
        let is_expired = cluster.run.pki.is_expired(node, which);
        let is_refused = tokio::time::timeout(TRY_LIMIT, is_refused(node, which, cluster))
            .await
            .context("no answer")??;
        ensure!(
            is_refused == is_expired,
            "on {node} it is still {}",
            if is_refused { "refused" } else { "accepted" }
        );
        Ok(())
    };
    poll(NOTICE_LIMIT, PAUSE, agrees).await
}

/// Each try is on a node's own loopback, and on a new connection.
async fn is_refused(node: Node, which: Certificate, cluster: &Cluster) -> Result<bool> {
    let run = &cluster.run;
    let api_port = run.plan.scenario.cluster.apiserver.port.get();
    let served = async |port: u16| {
        let host = run.lab.host(node);
        run.pki.is_served_expired(&host.namespace, SocketAddr::new(host.address, port)).await
    };
    let ask = async |endpoint: Endpoint| Client::new(endpoint).call(&Call::get("/version"), TRY_LIMIT).await;
    let running = || {
        cluster
            .serving()
            .map(|one| &one.supervisor)
            .find(|one| one.condition().is_none())
            .context("no apiserver runs")
    };
    match (which, node) {
        (Certificate::Apiserver, _) => served(api_port).await,
        (Certificate::Etcd, _) => served(ETCD_CLIENT_PORT).await,
        (Certificate::EtcdPeer, _) => served(ETCD_PEER_PORT).await,
        (_, Node::CLIENT) => {
            let local = run.local_endpoint(running()?.node, api_port, Http::Two);
            match ask(Endpoint { tls: Some(run.pki.client(User::User, Http::Two)), ..local }).await {
                Err(error) if which == Certificate::Ca && was_distrusted(&error) => Ok(true),
                reply => Ok(reply?.status == StatusCode::UNAUTHORIZED && which == Certificate::Client),
            }
        }
        (Certificate::Ca, _) => {
            Ok(ask(run.local_endpoint(node, api_port, Http::Two)).await?.status == StatusCode::UNAUTHORIZED)
        }
        (Certificate::Client, _) => {
            let member = run
                .plan
                .topology
                .etcd_for(node)
                .into_iter()
                .find(|member| cluster.etcds[member].supervisor.condition().is_none());
            let local = run.local_endpoint(member.context("no member runs")?, ETCD_CLIENT_PORT, Http::One);
            ask(local.clone()).await?;
            match ask(Endpoint { tls: Some(run.pki.apiserver_as_client(node)?), ..local }).await {
                Err(error) if was_cut(&error) => Ok(true),
                reply => reply.map(|_| false),
            }
        }
    }
}
