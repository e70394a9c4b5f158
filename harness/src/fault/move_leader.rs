//! `move_leader`: a graceful handover, confirmed by the new leader's own word.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::FaultContext;
use crate::{
    cluster::eventually,
    history::Proof,
    scenario::{Group, MoveLeader, Node, Selector},
};

pub async fn play(keys: &MoveLeader, context: &FaultContext) -> Result<()> {
    let from = context.leader().await?;
    let to = context
        .resolve(&[if keys.to == Selector::Any { Selector::Follower } else { keys.to }], Group::EtcdMembers)
        .await?[0];
    context.begin(format!("move the leader from {from} to {to}"), &[from, to]);
    context.injected(hand_over(from, to, context).await);
    Ok(())
}

async fn hand_over(from: Node, to: Node, context: &FaultContext) -> Result<Proof> {
    ensure!(from != to, "{to} was the leader already");
    context.cluster.move_leader(to).await?;
    let leads = async || {
        let status = context.cluster.elected(to)?.status().await?;
        ensure!(status.leads(), "etcd accepted the handover, but {to} does not lead");
        Ok(status.term)
    };
    let term = eventually(Duration::from_secs(2), leads).await?;
    Ok(Proof::new(true, format!("{to} leads in term {term}"))
        .with("from", from)
        .with("to", to)
        .with("term", term))
}
