//! `reload`: confirmed when the new configuration takes a fresh connection, or by the load balancer's own refusal.

use std::collections::BTreeMap;

use anyhow::Result;
use nix::sys::signal::Signal;

use super::context::{FaultContext, list};
use crate::{
    cluster::balancer::{Recipe, Reloaded, reload_all},
    history::Proof,
    scenario::{Group, Node, Reload, ReloadSignal, Selector},
};

pub async fn play(keys: &Reload, context: &FaultContext) -> Result<()> {
    let backends = match &keys.backends {
        Some(selectors) => Some(context.resolve(selectors, Group::ControlPlanes).await?),
        None => None,
    };
    let weights = match &keys.weights {
        Some(given) => Some(weights(given, context).await?),
        None => None,
    };
    let each = |weights: &BTreeMap<Node, u16>| {
        list(weights.iter().map(|(node, weight)| format!("{node}: {weight}")))
    };
    let changes = [
        keys.preset.map(|preset| format!(" to the {preset} preset")),
        keys.template.as_ref().map(|paths| format!(" to {}", list(paths.iter().map(|path| path.display())))),
        keys.append.as_ref().map(|_| " with appended text".to_owned()),
        backends.as_ref().map(|nodes| format!(" with backends [{}]", list(nodes))),
        weights.as_ref().map(|weights| format!(" with weights {{{}}}", each(weights))),
    ];
    context.begin(
        format!("reload the load balancer{}", changes.into_iter().flatten().collect::<String>()),
        &context.plan.topology.balancers(),
    );

    let change = |recipe: Recipe| {
        let recipe = recipe.changed(&context.plan, keys);
        let backends = backends.clone().unwrap_or(recipe.backends);
        Recipe { backends, weights: weights.clone().unwrap_or(recipe.weights), ..recipe }
    };
    let signal = if keys.signal == ReloadSignal::Hup { Signal::SIGHUP } else { Signal::SIGUSR2 };
    context.injected(reload_all(&context.cluster, &change, signal).await.map(|outcome| match outcome {
        Reloaded::Worked(note, worker) => Proof::new(true, note).with("worker", worker),
        // The fault did happen. `lb.failed_reloads` judges how it went.
        Reloaded::Failed(reason) => {
            Proof::new(true, format!("the reload failed: {reason}")).with("failed", true)
        }
        Reloaded::Later => Proof::new(false, "the load balancer is not running"),
    }));
    Ok(())
}

/// A role's weight holds over a group's, and a node's own over both.
async fn weights(given: &BTreeMap<Selector, u16>, context: &FaultContext) -> Result<BTreeMap<Node, u16>> {
    let mut given: Vec<(&Selector, &u16)> = given.iter().collect();
    given.sort_by_key(|(selector, _)| {
        (matches!(selector, Selector::Node(_)), !matches!(selector, Selector::Group(_)))
    });
    let mut weights = BTreeMap::new();
    for (&selector, &weight) in given {
        weights.extend(
            context.resolve(&[selector], Group::ControlPlanes).await?.into_iter().map(|node| (node, weight)),
        );
    }
    Ok(weights)
}
