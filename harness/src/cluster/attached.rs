//! A visit to somebody else's cluster: its credentials, the run's own namespace, and leaving again.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use base64::{Engine as _, engine::general_purpose::STANDARD};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{
    Call, Client, Cluster, Endpoint, LIMIT, Pki,
    etcd::Gateway,
    eventually,
    http::Tls,
    pki::{Borrowed, Pair},
    poll,
};
use crate::{
    history::Event,
    lab::{
        attached::{Attached, ControlPlanes},
        docker::Engine,
    },
    scenario::{ETCD_CLIENT_PORT, Http, IpFamily, Node, Program, User, yaml_as_json},
};

const FOLDER: &str = "/etc/kubernetes";
/// On the run's namespace: the member that led etcd when the run came.
const FIRST_LEADER: &str = "chaos/first-leader";
const CONTROLLER_LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager";

/// kubeadm has etcd listen on the loopback address of the cluster's family.
pub fn loopback(family: IpFamily) -> IpAddr {
    if family == IpFamily::Ipv4 { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() }
}

/// What kubeadm has left on the nodes. No certificate is issued, and the authority's key is not read.
pub async fn credentials(engine: &Engine, nodes: &ControlPlanes) -> Result<Borrowed> {
    let read = async |name: &str| nodes.containers[0].read(engine, &format!("{FOLDER}/{name}")).await;
    let user = user_in(&read("admin.conf").await?).context("admin.conf holds no client certificate")?;
    let (mut apiservers, mut admin) = (Vec::new(), None);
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

impl Cluster {
    /// Takes the running programs for the cluster's members, and makes the run's namespace.
    pub async fn arrive(&self, attached: &Attached) -> Result<()> {
        let (recorder, survey) = (&self.site.recorder, &attached.survey);
        let names: Vec<String> =
            survey.nodes().map(|(node, container)| format!("{node} is {}", container.name)).collect();
        recorder.stage(format!("attaching to {}", survey.name));
        recorder.caveat(format!(
            "It ran against the existing cluster {}, where {}.",
            survey.name,
            names.join(", ")
        ));
        for member in self.members().filter(|member| member.node != Node::Lb) {
            member.start().await?;
        }
        let (_, leader) = eventually(LIMIT / 3, async || self.leader().await)
            .await
            .context("the cluster is not healthy")?;
        let version = self.admin().call(&Call::get("/version"), LIMIT).await?.json()?;
        let versions = [
            (
                Program::Apiserver,
                version["gitVersion"].as_str().unwrap_or_default().trim_start_matches('v').to_owned(),
            ),
            (Program::Etcd, self.etcds[&Node::ControlPlane(1)].gateway.version().await?),
        ];
        recorder.record(Event::Versions {
            t: recorder.now(),
            versions: versions.map(|(program, version)| (program.to_string(), version)).into(),
        });
        let metadata =
            json!({"name": self.site.namespace(), "annotations": {FIRST_LEADER: leader.id.to_string()}});
        self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await?;
        self.wait_healthy(LIMIT).await.context("the cluster is not healthy")
    }
}

/// Hands etcd's leadership back, and deletes the run's namespace. Needs nothing of the run but that name.
pub async fn leave(engine: &Engine, cluster: &str, namespace: &str) -> Result<()> {
    let Some(nodes) = ControlPlanes::find(engine, cluster).await? else { return Ok(()) };
    let pki = Pki::borrow(None, &credentials(engine, &nodes).await?)?;
    let (mut apiservers, mut etcds) = (Vec::new(), Vec::new());
    for (_, container) in nodes.nodes() {
        let host = container.host(engine).await?;
        let client = |port: u16, tls: Tls, http: Http| {
            let address = SocketAddr::new(loopback(nodes.family), port);
            Client::new(Endpoint {
                from: host.namespace.clone(),
                address,
                tls: Some(tls),
                http,
                pings: false,
            })
        };
        apiservers.push(client(nodes.api_port, pki.client(User::Admin, Http::Two), Http::Two));
        etcds.push(Gateway(client(ETCD_CLIENT_PORT, pki.etcd_client(), Http::One)));
    }
    let path = format!("/api/v1/namespaces/{namespace}");
    let (mut turns, began) = (apiservers.iter().cycle(), Instant::now());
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
    let (leader, status) =
        members.values().find(|(_, status)| status.leads()).context("etcd has no leader")?;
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
    let name = super::name_of(&namespace);
    for collection in
        [format!("{path}/configmaps"), format!("/apis/coordination.k8s.io/v1/namespaces/{name}/leases")]
    {
        call(Call::new(Method::DELETE, collection, "")).await?;
    }
    let mut finalized = namespace.clone();
    finalized["spec"]["finalizers"] = json!([]);
    call(Call::new(Method::PUT, format!("{path}/finalize"), finalized.to_string())).await
}
