//! `defragment`: confirmed by etcd's own count of defragmentations.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::json;

use super::context::{FaultContext, list};
use crate::{
    cluster::{
        Etcd,
        prometheus::{DEFRAGMENT, Histogram},
    },
    history::Proof,
    scenario::Defragment,
};

const LIMIT: Duration = Duration::from_secs(120);

pub async fn play(keys: &Defragment, context: &FaultContext) -> Result<()> {
    let nodes = context.resolve(&keys.node).await?;
    context.begin(format!("defragment etcd on {}", list(&nodes)), &nodes);
    let done = try_join_all(nodes.iter().map(|node| defragment(&context.cluster.etcds[node]))).await;
    context.injected(done.map(|done| {
        let (notes, members): (Vec<_>, Vec<_>) = done.into_iter().unzip();
        Proof::new(true, list(notes)).with("members", members)
    }));
    Ok(())
}

async fn defragment(etcd: &Etcd) -> Result<(String, serde_json::Value)> {
    let read = async || {
        anyhow::Ok((
            Histogram::read(&etcd.metrics().await?, DEFRAGMENT)?,
            etcd.gateway.status().await?.database_size,
        ))
    };
    let (before, size_before) = read().await?;
    etcd.gateway.defragment(LIMIT).await?;
    let (after, size_after) = read().await?;
    let (node, since) = (etcd.supervisor.node, after.plus(&before, -1.0));
    ensure!(since.count > 0.0, "etcd on {node} counts no defragmentation");
    Ok((
        format!(
            "{node} took {:.0} ms, from {} to {} KiB",
            since.sum * 1e3,
            size_before >> 10,
            size_after >> 10
        ),
        json!({"node": node, "seconds": since.sum, "size_before": size_before, "size_after": size_after}),
    ))
}
