//! `defragment`: confirmed by etcd's own count of defragmentations.

use anyhow::Result;
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::context::{FaultContext, list};
use crate::{
    cluster::Defragmented,
    history::Proof,
    scenario::{Defragment, Group, Node},
};

pub async fn play(keys: &Defragment, context: &FaultContext) -> Result<()> {
    let nodes = context.resolve(&keys.node, Group::EtcdMembers).await?;
    context.begin(format!("defragment etcd on {}", list(&nodes)), &nodes);
    let done = try_join_all(nodes.iter().map(|&node| defragment(node, context))).await;
    context.injected(done.map(|done| {
        let (notes, members): (Vec<_>, Vec<_>) = done.into_iter().unzip();
        Proof::new(true, list(notes)).with("members", members)
    }));
    Ok(())
}

/// What happened, in words and as evidence.
async fn defragment(node: Node, context: &FaultContext) -> Result<(String, Value)> {
    let Defragmented { seconds, size_before, size_after } =
        context.cluster.storage(node)?.defragment().await?;
    Ok((
        format!(
            "{node} took {:.0} ms, from {} to {} KiB",
            seconds * 1e3,
            size_before >> 10,
            size_after >> 10
        ),
        json!({"node": node, "seconds": seconds, "size_before": size_before, "size_after": size_after}),
    ))
}
