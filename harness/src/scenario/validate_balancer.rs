//! The rules on the load balancer: its own keys, and what depends on its kind and its place.

use super::{rule::*, *};

pub fn keys(keys: &LoadBalancer, topology: &Topology) -> Checked {
    one_base(keys.preset, keys.template.as_ref())?;
    require(keys.nofile.is_none_or(|limit| limit >= 16), "nofile", "no program starts below 16")?;
    for &node in keys.backends.iter().flatten() {
        control_plane("backends", Selector::Node(node), topology)?;
    }
    for (host, &node) in &keys.hosts {
        if ![Node::LB, Node::NONE].contains(&node) {
            control_plane(&format!("hosts/{host}"), Selector::Node(node), topology)?;
        }
    }
    let Some(replicas) = keys.replicas else {
        return require(
            is_default(&keys.keepalived),
            "keepalived",
            "this runs only with `replicas`\nadd `replicas: 2`",
        );
    };
    let message = format!("a load balancer has 1 to {MAX_BALANCERS} replicas, not {replicas}");
    require((1..=MAX_BALANCERS).contains(&replicas), "replicas", message)?;
    require(!keys.is_on_client(), "replicas", "a proxy on each client's own node has no replicas")?;
    let files = keys.keepalived.template.as_ref().map_or(1, |files| files.len());
    require(
        files == 1 || files == usize::from(replicas),
        "keepalived/template",
        format!("give one file, or one for each of the {replicas} replicas, not {files}"),
    )
}

/// Those that can be checked only once the kind is known, which a template may decide.
pub fn kind(scenario: &Scenario) -> Checked {
    let keys = &scenario.cluster.load_balancer;
    let kind = keys.kind();
    let one_file = |files: &Option<Files>| {
        let fits = kind == BalancerKind::Envoy || files.as_ref().is_none_or(|files| files.len() == 1);
        require(fits, "template", format!("{kind} takes one file"))
    };
    under("cluster/load_balancer", one_file(&keys.template))?;
    let can_boot = keys.boot.is_none() || kind != BalancerKind::Envoy;
    require(
        can_boot,
        "cluster/load_balancer/boot",
        "Envoy starts on its real files\nuse `reload` to change them",
    )?;
    for (path, fault) in scenario.all_faults() {
        if let FaultKind::Reload(reload) = fault {
            under(path, one_file(&reload.template).and(signal(reload, kind)))?;
        }
    }
    Ok(())
}

pub fn signal(reload: &Reload, kind: BalancerKind) -> Checked {
    let fits = is_default(&reload.signal) || kind == BalancerKind::default();
    require(fits, "signal", format!("{kind} does not reload on this signal\nleave it out"))
}

pub fn check(check: &Check, keys: &LoadBalancer) -> Checked {
    let metric = check.metric;
    let kind = keys.kind();
    require(
        !kind.unmeasured().contains(&metric),
        "",
        format!("{kind} cannot give `{metric}`\nremove the check"),
    )?;
    require(
        keys.replicas.is_some() || !matches!(metric, Metric::VipGap | Metric::VipHolders),
        "",
        format!("`{metric}` needs a shared address\ngive `load_balancer` some `replicas`"),
    )
}
