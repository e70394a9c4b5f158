//! Fills in the keys that a scenario leaves to its load balancer's file: the ports, the place, and `hosts`.

use std::num::NonZeroU16;

use super::{Fit, Recipe, render, syntax};
use crate::scenario::{ClusterSpec, Diagnostic, FaultKind, Placement, Plan, Problem, with_front};

/// The cluster's keys, and what to say of them.
pub fn complete(plan: &Plan) -> Result<(ClusterSpec, Vec<String>), Diagnostic> {
    let mut cluster = plan.scenario.cluster.clone();
    let mut notes = Vec::new();
    let addresses = with_front(plan.topology.addresses());
    let syntax = syntax(cluster.load_balancer.kind());
    let fit = Fit { cluster: &plan.scenario.cluster, addresses: &addresses, syntax };
    if cluster.load_balancer.template.is_none() {
        // The first file is then one that a reload brings, which may well be broken.
        let first = plan.scenario.all_faults().find_map(|(_, kind)| match kind {
            FaultKind::Reload(keys) if keys.template.is_some() => {
                Some(Recipe::initial(plan).changed(plan, keys))
            }
            _ => None,
        });
        if let Some(recipe) = first {
            let files = render(&recipe, &plan.scenario, &addresses)?;
            let outline = syntax.outline(&files).unwrap_or_default();
            cluster.load_balancer.hosts = fit.hosts(outline.api(&cluster), &files, true)?;
        }
        return Ok((cluster, notes));
    }
    let files = render(&Recipe::initial(plan), &plan.scenario, &addresses)?;
    let outline = syntax.outline(&files)?;
    let Some(api) = outline.api(&cluster) else {
        // Where there is nothing to fit, the run shows that it never serves.
        let Some((_, server)) = outline.servers().find(|(_, server)| fit.is_foreign(&server.address)) else {
            return Ok((cluster, notes));
        };
        let problem = Problem::new(format!("no frontend leads to servers on the API's port, {}", cluster.apiserver.port))
            .hint("name the servers' port with `apiserver: {port: …}`, or the frontend's with `load_balancer: {port: …}`");
        return Err(server.address.blame(&files, problem));
    };
    let first = &api.backend.servers[0].address;
    let hosts = fit.hosts(Some(api), &files, true)?;
    if api
        .backend
        .servers
        .iter()
        .all(|server| server.address.is_loopback() && !hosts.contains_key(&server.address.host))
        && outline.servers().all(|(_, server)| fit.node_at(&server.address).is_none())
    {
        let problem = Problem::new(format!(
            "`{}` has servers only on loopback, where the lab has no apiserver",
            api.backend.name
        ));
        return Err(first.blame(&files, problem.hint(format!("add `hosts: {{\"{}\": cp1}}`", first.host))));
    }

    let usual = ClusterSpec::default();
    let is_open = |key: &str, port: NonZeroU16| {
        port == usual.apiserver.port && !plan.gives(&format!("cluster/{key}/port"))
    };
    // Servers that name the lab's nodes were given the lab's port, so there another is a mistake.
    if let Some(port) =
        api.server_port().and_then(NonZeroU16::new).filter(|port| *port != cluster.apiserver.port)
        && fit.node_at(first).is_none()
        && is_open("apiserver", cluster.apiserver.port)
    {
        notes.push(format!(
            "The apiservers listen on port {port}, since the servers of `{}` do.",
            api.backend.name
        ));
        cluster.apiserver.port = port;
    }
    let keys = &mut cluster.load_balancer;
    if let Some(port) = api.frontend.binds.iter().find_map(|bind| NonZeroU16::new(bind.port?))
        && api.binds(keys.port.get()).next().is_none()
        && is_open("load_balancer", keys.port)
    {
        notes
            .push(format!("Clients use port {port}, where the frontend for `{}` listens.", api.backend.name));
        keys.port = port;
    }
    if api.binds(keys.port.get()).next().is_none() {
        notes.push(format!(
            "`load_balancer.port` is {}, and the frontend for `{}` listens on another.",
            keys.port, api.backend.name
        ));
    }
    if keys.on.is_none()
        && keys.replicas.is_none()
        && api.frontend.binds.iter().all(|bind| bind.is_loopback())
    {
        notes.push(
            "The API's frontend binds only to loopback, so each client has the proxy on its own node."
                .to_owned(),
        );
        keys.on = Some(Placement::Client);
    }
    keys.hosts = hosts;
    Ok((cluster, notes))
}
