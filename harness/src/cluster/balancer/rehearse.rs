//! Makes every file that a run would give its load balancer and keepalived, to find bad input before anything starts.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{
    Recipe,
    config::{fitted, refusal_to_reload, render},
    keepalived,
};
use crate::{
    scenario::{Diagnostic, FaultKind, Group, Node, Plan, Selector, with_front},
    tools,
};

/// Unless it `fits` them to the lab, the files are only rendered. `hosts` are those that the scenario itself gives.
pub fn rehearse(plan: &Plan, fits: bool, hosts: &IndexMap<String, Node>) -> Result<(), Diagnostic> {
    let scenario = &plan.scenario;
    let addresses = with_front(plan.topology.addresses());
    let mut recipes = vec![Recipe::initial(plan)];
    for (path, kind) in scenario.all_faults() {
        let FaultKind::Reload(keys) = kind else { continue };
        let named = keys.weights.iter().flatten().filter_map(|(selector, weight)| match selector {
            Selector::Node(node) => Some((*node, *weight)),
            _ => None,
        });
        let last = &recipes[recipes.len() - 1];
        // What roles will mean is not known yet, so any node that could have a weight is taken to be a backend.
        let joined = keys
            .backends
            .iter()
            .flatten()
            .flat_map(|&one| plan.topology.candidates(one, Group::ControlPlanes));
        let backends: BTreeSet<Node> = last.backends.iter().copied().chain(joined).collect();
        let next = Recipe {
            backends: Vec::from_iter(backends),
            weights: named.collect(),
            ..last.clone().changed(plan, keys)
        };
        if fits && let Some(why) = refusal_to_reload(last, &next, scenario, &addresses)? {
            return Err(plan.blame(&path, why));
        }
        recipes.push(next);
    }
    // The shared address may be only in keepalived's file.
    let is_shared = |host: &String| hosts[host] == Node::LB && !plan.topology.sharing().is_empty();
    let mut unseen: Vec<&String> = hosts.keys().filter(|host| !is_shared(host)).collect();
    for recipe in recipes.iter().chain(&Recipe::boot(plan)) {
        let files = render(recipe, scenario, &addresses)?;
        unseen.retain(|host| files.iter().all(|file| !file.text.contains(*host)));
        if fits {
            fitted(recipe, scenario, &addresses)?;
        }
    }
    if let Some(host) = unseen.first() {
        let message = format!(
            "no file of the load balancer has `{host}`\nwrite the address or the name as the file does, without a port"
        );
        return Err(plan.blame(&format!("cluster/load_balancer/hosts/{host}"), message));
    }
    let mut first = None;
    for node in plan.topology.sharing() {
        let keepalived::Config { theirs, commands, .. } =
            keepalived::config(keepalived::Replica::on_paper(plan, node, &addresses))?;
        let first = first.get_or_insert(theirs.clone());
        if *first != theirs {
            let message = format!(
                "the replicas would share no address: lb1's file has {first}, and {node}'s has {theirs}"
            );
            return Err(plan.blame("cluster/load_balancer/keepalived/template", message));
        }
        let missing =
            commands.into_iter().find(|(command, _)| tools::resolve(command.as_ref(), plan.dir()).is_none());
        missing.map_or(Ok(()), |(_, diagnostic)| Err(diagnostic))?;
    }
    Ok(())
}
