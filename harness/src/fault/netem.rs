//! `netem` and `partition`: an effect on some routes, confirmed by probes that take them.

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    context::{FaultContext, list},
    open_path::open_path,
};
use crate::{
    history::{Micros, Proof},
    lab::network::{Effect, Impairment, Measurement, Noise, PROBES, Route},
    scenario::{ETCD_PEER_PORT, Group, Netem, Node, Percent, Port, Program},
};

pub async fn play(keys: &Netem, context: &FaultContext) -> Result<()> {
    let (routes, place) = routes(keys, context).await?;
    let effect = effect(keys);
    let impairment: Impairment = routes.iter().map(|&route| (route, effect.clone())).collect();
    let text = format!("{} {place}", describe(keys));

    context.begin(text.clone(), &ends(&routes));
    if let Some(path) = open_path(&context.plan, &routes) {
        context.cluster.run.recorder.caveat(format!("The fault \"{text}\" left a path open: {path}"));
    }
    let placed = context.network.impair(context.id, impairment).await;
    context.in_force();
    let after_probes = Cell::new(None);
    let proof = async {
        placed?;
        let proof = confirm(&routes, || !context.is_lifted(), context).await;
        after_probes.set(context.network.packets(&routes).await.ok());
        proof
    };
    let lift = async {
        if after_probes.get().is_some() && context.network.packets(&routes).await.ok() == after_probes.get() {
            let recorder = &context.cluster.run.recorder;
            let unmet = format!("No traffic but the probes met the fault \"{text}\".");
            match keys.port {
                Some(_) => recorder.doubt(None, unmet + " Check that those nodes use that `port`."),
                None => recorder.caveat(unmet),
            }
        }
        context.network.heal(context.id).await
    };
    // Probes that were sent under the rule are waited for, which their own limit bounds.
    let lifted = context.hold(proof, Duration::MAX, lift).await;
    context.healed(lifted.and(confirm(&routes, || true, context).await));
    Ok(())
}

/// Those that the keys name, and the same in words.
pub async fn routes(keys: &Netem, context: &FaultContext) -> Result<(Vec<Route>, String)> {
    let (pairs, place) = pairs(keys, context).await?;
    ensure!(!pairs.is_empty(), "both ends are the same node: {place}");
    let route = |(from, to): (Node, Node)| Route {
        from,
        to,
        port: keys.port.map(|port| number(port, [from, to], context)),
        larger_than: keys.larger_than.map(|size| size.0 as u16),
    };
    let routes: BTreeSet<Route> = pairs.into_iter().map(route).collect();
    let port = keys.port.map(|port| format!(", port {port}")).unwrap_or_default();
    let size = keys.larger_than.map(|size| format!(", packets above {} bytes", size.0)).unwrap_or_default();
    Ok((routes.into_iter().collect(), place + &port + &size))
}

pub fn ends(routes: &[Route]) -> Vec<Node> {
    let ends: BTreeSet<Node> = routes.iter().flat_map(|route| [route.from, route.to]).collect();
    ends.into_iter().collect()
}

pub async fn inject(impairment: Impairment, context: &FaultContext) -> Result<Proof> {
    let routes: Vec<Route> = impairment.keys().copied().collect();
    context.network.impair(context.id, impairment).await?;
    confirm(&routes, || true, context).await
}

/// Each sender and receiver that the keys name, and the same in words.
async fn pairs(keys: &Netem, context: &FaultContext) -> Result<(Vec<(Node, Node)>, String)> {
    let mut sides = Vec::new();
    for side in keys.between.iter().flat_map(|sides| sides.iter()).chain(&keys.from).chain(&keys.to) {
        sides.push(context.resolve(side, Group::ControlPlanes).await?);
    }
    // A single node is not its own counterpart.
    let is_opposite = |side: &Vec<Node>, node: &Node| side.len() > 1 && sides.contains(&vec![*node]);
    let names: Vec<String> =
        sides.iter().map(|side| list(side.iter().filter(|node| !is_opposite(side, node)))).collect();
    let (place, joined): (String, fn(usize, usize) -> bool) = match names.as_slice() {
        [only] => (format!("among {only}"), |_, _| true),
        [from, to] if keys.between.is_none() => (format!("from {from} to {to}"), |from, to| from < to),
        _ => (format!("between {}", names.join(" and ")), |from, to| from != to),
    };
    let nodes =
        || sides.iter().enumerate().flat_map(|(side, nodes)| nodes.iter().map(move |node| (side, *node)));
    let all = nodes().flat_map(|from| nodes().map(move |to| (from, to)));
    Ok((
        all.filter(|(from, to)| joined(from.0, to.0) && from.1 != to.1)
            .map(|(from, to)| (from.1, to.1))
            .collect(),
        place,
    ))
}

/// `api` is the apiserver's port where an end has one, and otherwise the load balancer's.
fn number(port: Port, ends: [Node; 2], context: &FaultContext) -> u16 {
    let server =
        ends.into_iter().find(|&end| context.plan.topology.runs(end, Program::APISERVER)).unwrap_or(Node::LB);
    match port {
        Port::Peer => ETCD_PEER_PORT,
        Port::Api => context.plan.scenario.cluster.api_port(server),
        Port::Number(number) => number.get(),
    }
}

fn effect(keys: &Netem) -> Effect {
    let jitter = keys.jitter.filter(|jitter| !jitter.is_zero());
    Effect {
        delay: keys.rtt.map(|rtt| rtt.0 / 2).or(keys.delay.map(|delay| delay.0)).unwrap_or_default(),
        noise: jitter
            .map(|jitter| Noise::Jitter(jitter.0, keys.distribution.unwrap_or_default()))
            .into_iter()
            .collect(),
        loss: keys.loss.unwrap_or_default(),
        duplicate: keys.duplicate.unwrap_or_default(),
        corrupt: keys.corrupt.unwrap_or_default(),
        reorder: keys.reorder.unwrap_or_default(),
        rate: keys.rate,
    }
}

fn describe(keys: &Netem) -> String {
    if keys.loss == Some(Percent::ALL) && keys.larger_than.is_none() {
        return "partition".to_owned();
    }
    let settings = serde_json::to_value(Netem {
        between: None,
        from: None,
        to: None,
        port: None,
        larger_than: None,
        ..keys.clone()
    })
    .unwrap_or_default();
    list(
        settings
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("{key} {}", value.as_str().unwrap_or_default())),
    )
}

/// Measures the combined effect of all active faults on the routes.
pub async fn confirm(
    routes: &[Route],
    may_repeat: impl Fn() -> bool,
    context: &FaultContext,
) -> Result<Proof> {
    // Where only large packets are meant, small ones must be seen to be spared.
    let small = routes.iter().filter(|route| route.larger_than.is_some()).map(|route| route.any_size());
    let probed: Vec<Route> = routes.iter().copied().chain(small).collect();
    let measurements = context.network.measure(&probed, may_repeat).await?;
    let evidence = measurements.iter().map(|measured| {
        json!({
            "from": measured.route.from,
            "to": measured.route.to,
            "port": measured.route.port,
            "larger_than": measured.route.larger_than,
            "to_shared_address": measured.is_to_shared,
            "asked_delay": Micros::from(measured.expected.delay),
            "measured_delay": measured.median().map(Micros::from),
            "is_plain_delay": measured.expected.is_plain_delay(),
            "probes": PROBES,
            "arrived": measured.delays.len(),
            "rule_packets": measured.rule.map(|rule| rule.packets),
        })
    });
    let proof = match measurements.iter().find(|measured| !measured.is_as_expected()) {
        Some(wrong) => {
            Proof::new(false, format!("from {}: {}", wrong.route, observed(std::slice::from_ref(wrong))))
        }
        None => match measurements.split_at(routes.len()) {
            (all, []) => Proof::new(true, observed(all)),
            (large, small) => {
                Proof::new(true, format!("large: {}; small: {}", observed(large), observed(small)))
            }
        },
    };
    Ok(proof.with("routes", evidence.collect::<Vec<_>>()))
}

fn observed(measurements: &[Measurement]) -> String {
    let range = |delays: Vec<Duration>| {
        let milliseconds =
            |delay: Option<&Duration>| delay.map(|delay| format!("{:.1}", delay.as_secs_f64() * 1e3));
        let low = milliseconds(delays.iter().min())?;
        let high = milliseconds(delays.iter().max())?;
        Some(if low == high { format!("{low} ms") } else { format!("{low} to {high} ms") })
    };
    let sent = PROBES * measurements.len();
    let arrived = measurements.iter().map(|measured| measured.delays.len()).sum::<usize>();
    let asked =
        range(measurements.iter().map(|measured| measured.expected.delay).collect()).unwrap_or_default();
    let took = range(measurements.iter().filter_map(Measurement::median).collect());
    let parts = [
        (arrived < sent).then(|| format!("{arrived} of {sent} probes arrived")),
        took.map(|took| format!("probes took {took} one way ({asked} asked)")),
        measurements
            .iter()
            .any(|measured| measured.rule.is_some_and(|rule| !rule.agrees))
            .then(|| "the rule is not in force".to_owned()),
    ];
    list(parts.into_iter().flatten())
}
