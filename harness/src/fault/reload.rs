//! `reload`: confirmed by a new worker that takes a fresh connection, or by the load balancer's own refusal.

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use super::context::{FaultContext, list};
use crate::{
    cluster::balancer::{Recipe, Reloaded},
    history::Proof,
    scenario::{Group, Node, Reload, ReloadSignal},
};

pub async fn play(keys: &Reload, context: &FaultContext) -> Result<()> {
    let balancer = context.cluster.balancer.reloads().context("this load balancer cannot be reloaded")?;
    let backends = match &keys.backends {
        Some(selectors) => Some(context.resolve(selectors, Group::ControlPlanes).await?),
        None => None,
    };
    let changes = [
        keys.preset.map(|preset| format!(" to the {preset} preset")),
        keys.template.as_ref().map(|path| format!(" to {}", path.display())),
        keys.append.as_ref().map(|_| " with appended text".to_owned()),
        backends.as_ref().map(|nodes| format!(" with backends [{}]", list(nodes))),
    ];
    context.begin(
        format!("reload the load balancer{}", changes.into_iter().flatten().collect::<String>()),
        &[Node::LB],
    );

    let change = |recipe: Recipe| {
        let recipe = recipe.changed(&context.plan, keys);
        Recipe { backends: backends.clone().unwrap_or(recipe.backends), ..recipe }
    };
    let signal = if keys.signal == ReloadSignal::Hup { Signal::SIGHUP } else { Signal::SIGUSR2 };
    context.injected(balancer.reload(&change, signal).await.map(|outcome| match outcome {
        Reloaded::Worker(pid) => {
            Proof::new(true, format!("the new worker {pid} took a connection")).with("worker", pid)
        }
        // The fault did happen. `lb.failed_reloads` judges how it went.
        Reloaded::Failed(reason) => {
            Proof::new(true, format!("the reload failed: {reason}")).with("failed", true)
        }
    }));
    Ok(())
}
