//! What is done to the load balancers on all their nodes together.

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use nix::sys::signal::Signal;

use super::{Recipe, Reloaded, keepalived, serving::wait_serving};
use crate::cluster::Cluster;

/// Returns when a client's request gets through.
pub async fn start_all(cluster: &Cluster) -> Result<()> {
    try_join_all(cluster.balancers.iter().map(|balancer| balancer.start())).await?;
    keepalived::start_all(cluster).await?;
    wait_serving(cluster).await
}

/// One after another. It counts as one reload, which failed if it did on any node.
pub async fn reload_all(
    cluster: &Cluster,
    change: &dyn Fn(Recipe) -> Recipe,
    signal: Signal,
) -> Result<Reloaded> {
    let mut outcomes = Vec::new();
    for balancer in &cluster.balancers {
        let reloads = balancer.reloads().context("this load balancer cannot be reloaded")?;
        let place = match cluster.balancers.len() {
            1 => String::new(),
            _ => format!("on {}, ", balancer.supervisor().node),
        };
        outcomes.push((place, reloads.reload(change, signal).await?));
    }
    let mut failure = None;
    let mut notes = Vec::new();
    let mut newest = None;
    for (place, outcome) in outcomes {
        match outcome {
            Reloaded::Worked(note, worker) => {
                notes.push(place + &note);
                newest = worker;
            }
            Reloaded::Failed(reason) => failure = failure.or(Some(Reloaded::Failed(place + &reason))),
            Reloaded::Later => {}
        }
    }
    let worked = (!notes.is_empty()).then(|| Reloaded::Worked(notes.join("; "), newest));
    let outcome = failure.or(worked).unwrap_or(Reloaded::Later);
    outcome.record(&cluster.run);
    Ok(outcome)
}
