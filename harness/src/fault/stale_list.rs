//! `stale_list`: confirmed once the program has been sent to an apiserver whose list is no longer the true one.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::try_join_all;

use super::context::FaultContext;
use crate::{
    cluster::{Call, Client, Cluster, LIMIT, Laggard, aims::Effect, eventually, version_of},
    history::Proof,
    scenario::StaleList,
};

/// Under steady writes a cache may never be seen to equal etcd.
const CATCH_UP_LIMIT: Duration = Duration::from_millis(500);
const LIST_LIMIT: Duration = Duration::from_secs(3);

pub async fn play(keys: &StaleList, context: &FaultContext) -> Result<()> {
    let cluster = &context.cluster;
    let program = &keys.program;
    let aim = keys.aim();
    let laggard = cluster.laggard().await?;
    let mut resources = cluster.resources().await?;
    resources.retain(|resource| aim.takes_resource(&resource.group, &resource.plural));
    let named = keys.resource.as_deref().unwrap_or("everything");
    ensure!(!resources.is_empty(), "the apiserver has no resource `{named}`");
    if !laggard.is_behind() {
        try_join_all(resources.iter().map(|resource| catch_up(cluster, laggard, resource.path() + "?")))
            .await?;
    }

    let behind = laggard.hold_back();
    let text = format!("serve {program} its cached lists of {named} from the past");
    let mut aimed = context.begin_aimed(text, aim, Effect::Divert { to: laggard.address, has_listed: false });
    let mut flaw = format!("`{program}` asked for no cached list meanwhile, as it may when it starts");
    let mut lists = 0;
    let mut is_confirmed = false;
    while let Some(hit) = context.next_hit(&mut aimed).await {
        lists += usize::from(hit.asked.call.cached);
        if hit.asked.call.cached && !is_confirmed {
            match confirm_behind(cluster, laggard, &hit.asked.path).await {
                Ok(()) => {
                    is_confirmed = true;
                    context.injected(Ok(Proof::new(true, format!("`{}` was out of date", hit.asked.call))));
                }
                Err(error) => flaw = format!("{error:#}"),
            }
        }
    }
    context.confirm_at_last(Err(anyhow!(flaw)));
    context.lift();
    drop((aimed, behind));
    let reads_etcd =
        async || laggard.admin.call(&Call::get("/api/v1/namespaces/default"), LIMIT).await?.success();
    let healed = eventually(LIMIT, reads_etcd).await.context("that apiserver does not reach etcd again");
    context.healed(healed.map(|_| Proof::new(true, "that apiserver has caught up").with("lists", lists)));
    Ok(())
}

/// Of each object in a list.
async fn versions(client: &Client, path: String) -> Result<Vec<u64>> {
    let list = client.call(&Call::get(path), LIST_LIMIT).await?.json()?;
    let mut versions: Vec<u64> = list["items"].as_array().into_iter().flatten().map(version_of).collect();
    versions.sort_unstable();
    Ok(versions)
}

async fn cached(laggard: &Laggard, path: &str) -> Result<Vec<u64>> {
    versions(&laggard.admin, format!("{path}resourceVersion=0")).await
}

/// An apiserver fills its cache of a custom resource only when it is first asked for that.
async fn catch_up(cluster: &Cluster, laggard: &Laggard, path: String) -> Result<()> {
    eventually(LIMIT, async || cached(laggard, &path).await).await?;
    let truth = versions(cluster.admin(), path.clone()).await?;
    let has_it = async || (cached(laggard, &path).await? == truth).then_some(()).context("");
    let _ = eventually(CATCH_UP_LIMIT, has_it).await;
    Ok(())
}

async fn confirm_behind(cluster: &Cluster, laggard: &Laggard, path: &str) -> Result<()> {
    let (served, truth) =
        tokio::try_join!(cached(laggard, path), versions(cluster.admin(), path.to_owned()))?;
    ensure!(served != truth, "nothing in its cached list had changed since the fault began");
    Ok(())
}
