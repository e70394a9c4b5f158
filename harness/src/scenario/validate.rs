//! The rules that span several keys.

use std::collections::HashSet;

use super::{rule::*, validate_check::check, *};

const MAX_TRIALS: u32 = 10_000;
const MAX_INJECTIONS: u128 = 10_000;
const MAX_OBJECTS: u32 = 100_000;
const MAX_CONNECTIONS: u16 = 5000;
const MAX_OBJECT_SIZE: Size = Size(1 << 20);

pub fn scenario(scenario: &Scenario, topology: &Topology) -> Checked {
    require(scenario.version == 1, "version", "this release of chaos reads scenarios of `version: 1`")?;
    require(!scenario.name.trim().is_empty(), "name", "the name is empty")?;
    under("cluster", cluster(&scenario.cluster, topology))?;
    validate_balancer::kind(scenario)?;
    under("programs", programs(scenario))?;
    let Environment { peer_rtt, client_rtt, fsync, .. } = scenario.environment;
    for (key, spread) in [("peer_rtt", peer_rtt), ("client_rtt", client_rtt), ("fsync", fsync)] {
        within_delay(&format!("environment/{key}"), spread.map(|spread| spread.p99))?;
    }
    for (index, step) in scenario.setup.iter().enumerate() {
        let path = format!("setup/{index}");
        let kinds = [step.apply.is_some(), !step.run.is_empty(), step.start.is_some()];
        let is_one = kinds.into_iter().filter(|is| *is).count() == 1;
        require(is_one, &path, "a step is one of `apply`, `run` and `start`")?;
        if let Some(name) = &step.start {
            let known: Vec<&String> = scenario.programs.keys().collect();
            require(known.contains(&name), format!("{path}/start"), unknown("program", name, &known))?;
            let is_first = scenario.setup[..index].iter().all(|earlier| earlier.start != step.start);
            require(is_first, format!("{path}/start"), format!("an earlier step starts `{name}`"))?;
        }
        let count_fits = step.count.is_none_or(|count| step.apply.is_some() && count <= MAX_OBJECTS);
        require(
            count_fits,
            path + "/count",
            format!("`count` goes with `apply`, and is at most {MAX_OBJECTS}"),
        )?;
    }
    for (name, client) in &scenario.load {
        let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let message = "a load's name is 1 to 40 letters, digits, `-` or `_`, since checks and files use it";
        require(plain && (1..=40).contains(&name.len()), format!("load/{name}"), message)?;
        under(format!("load/{name}"), load(client, scenario, topology))?;
        let phases: Vec<&String> = scenario.phases.iter().map(|phase| &phase.name).collect();
        for phase in client.during() {
            let path = format!("load/{name}/{}/during/={phase}", client.kind());
            require(phases.contains(&phase), path, unknown("phase", phase, &phases))?;
        }
    }
    require(!scenario.phases.is_empty(), "phases", "a scenario needs at least one phase, or a `workload`")?;
    workload(scenario, topology)?;
    for (path, fault) in scenario.written_faults() {
        under(path, is_recorded(fault, scenario))?;
    }
    let mut names = HashSet::new();
    let mut total = 0u128;
    for (index, one) in scenario.phases.iter().enumerate() {
        let path = format!("phases/{index}");
        require(
            names.insert(&one.name),
            format!("{path}/name"),
            format!("two phases are named `{}`", one.name),
        )?;
        under(&path, phase(one, scenario, topology))?;
        total += one.length.0.as_nanos() * u128::from(one.repeat);
        require(total <= Time::MAX.0.as_nanos(), path, format!("the phases last longer than {}", Time::MAX))?;
    }
    restores(scenario)?;
    let mut checks = scenario.checks.iter().enumerate();
    checks.try_for_each(|(index, one)| under(format!("checks/{index}"), check(one, scenario, topology)))
}

impl Scenario {
    pub fn is_valid(&self) -> bool {
        scenario(self, &Topology::of_scenario(self)).is_ok()
    }
}

fn workload(scenario: &Scenario, topology: &Topology) -> Checked {
    let Scenario { workload, programs, phases, .. } = scenario;
    under("hunt", scenario.hunt.check())?;
    if workload.is_empty() && !scenario.plays_workload() {
        return Ok(());
    }
    for (index, step) in workload.iter().enumerate() {
        let message = "`chaos run` plays the phases of a scenario that has some, so this would never happen\n\
            remove `phases`, or put the fault in one";
        let is_played = require(step.is_plain() || scenario.plays_workload(), "", message);
        under(format!("workload/{index}"), step.check(topology).and(is_played))?;
    }
    let message = "a hunt needs a `workload`, and `programs`\n`chaos init my-controller` writes an example";
    require(!workload.is_empty(), "workload", message)?;
    require(!scenario.plain_steps().is_empty(), "workload", "a workload needs a step that is no fault")?;
    let stands_in = matches!(&phases[..], [only] if only.faults.is_empty() && only.verify.is_empty());
    require(stands_in || !scenario.plays_workload(), "phases", "no phase goes with the workload's own")?;
    let message = format!("a workload has at most {MAX_WORKLOAD_STEPS} steps");
    require(workload.len() <= MAX_WORKLOAD_STEPS, "workload", message)?;
    let message = "a workload needs one of `programs` that is recorded, and is no job";
    require(programs.values().any(UserProgram::can_be_hunted), "workload", message)?;
    Ok(())
}

/// A fault reaches a program's requests through the relay that records them.
pub fn is_recorded(fault: &Fault, scenario: &Scenario) -> Checked {
    fault.aimed_at().iter().try_for_each(|name| {
        let message = format!("`{name}` has `record: false`, so no fault can aim at its requests");
        require(scenario.programs.get(name).is_none_or(|program| program.record), "", message)
    })
}

/// Each needs a snapshot that the scenario has above it.
fn restores(scenario: &Scenario) -> Checked {
    let mut taken = HashSet::new();
    for (path, kind) in scenario.all_faults() {
        match kind {
            FaultKind::Snapshot(keys) => _ = taken.insert(&keys.name),
            FaultKind::Restore(Restore { name, .. }) => {
                let message =
                    format!("no snapshot `{name}` comes before this\nadd `snapshot: {{name: {name}}}` above");
                require(taken.contains(name), path + "/name", message)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn programs(scenario: &Scenario) -> Checked {
    let cluster = Topology::of(&scenario.cluster);
    let replicas: Vec<Node> =
        scenario.programs.iter().flat_map(|(name, program)| program.nodes(name)).collect();
    require(
        replicas.len() <= MAX_REPLICAS,
        "",
        format!("the programs have at most {MAX_REPLICAS} replicas in all"),
    )?;
    let mut services = HashSet::new();
    for (name, program) in &scenario.programs {
        let is_host_name = name::is_name(name) && name.len() <= 40 && *name == name.to_lowercase();
        let message = "a program's name is a small letter, and up to 39 more, digits or `-`, since hosts are named after it";
        require(is_host_name, name, message)?;
        let is_free = matches!(name.parse(), Ok(selector @ Selector::Node(node))
            if cluster.candidates(selector, Group::ControlPlanes).is_empty() && !replicas.contains(&node));
        require(is_free, name, format!("in a fault, `{name}` means something else\nchoose another name"))?;
        require(!scenario.load.contains_key(name), name, format!("a load is named `{name}` too"))?;
        under(name, program.check())?;
        for (index, Served { service, .. }) in program.serves.iter().enumerate() {
            let path = format!("{name}/serves/{index}/service");
            require(services.insert(service), path, format!("`{service}` is served twice"))?;
        }
    }
    Ok(())
}

fn cluster(cluster: &ClusterSpec, topology: &Topology) -> Checked {
    let count = cluster.control_planes;
    let message = format!("a cluster has 1 to {MAX_CONTROL_PLANES} control planes, not {count}");
    require((1..=MAX_CONTROL_PLANES).contains(&count), "control_planes", message)?;
    let members = cluster.etcd.external.unwrap_or(count);
    let message = format!("etcd has 1 to {MAX_CONTROL_PLANES} members, not {members}");
    require((1..=MAX_CONTROL_PLANES).contains(&members), "etcd/external", message)?;
    let mut ports = HashSet::from([ETCD_CLIENT_PORT, ETCD_PEER_PORT, ETCD_METRICS_PORT]);
    require(ports.insert(cluster.apiserver.port.get()), "apiserver/port", "etcd uses this port")?;
    for (index, service) in cluster.services.iter().enumerate() {
        let message = "etcd, the apiserver or another service uses this port";
        require(ports.insert(service.port.get()), format!("services/{index}/port"), message)?;
        status(&format!("services/{index}/status"), service.status)?;
    }
    for (key, keys) in
        [("controller_manager", &cluster.controller_manager), ("scheduler", &cluster.scheduler)]
    {
        require(cluster.controllers || is_default(keys), key, "this runs only with `controllers: true`")?;
    }
    for program in Tool::with_keys(cluster) {
        let ToolKeys { binary, version, image, .. } = program.keys(cluster);
        require(
            binary.is_none() || image.is_none(),
            format!("{}/image", program.key()),
            "give `binary` or `image`, not both",
        )?;
        require(
            version.is_none() || (binary.is_none() && image.is_none()),
            format!("{}/version", program.key()),
            "`version` picks an installed program, so it cannot go with `binary` or `image`",
        )?;
    }
    if let Some(Liveness { period, timeout, .. }) = cluster.liveness.0 {
        for (key, time) in [("period", period), ("timeout", timeout)] {
            require(
                time >= Time::micros(100_000),
                format!("liveness/{key}"),
                format!("`{key}` is at least 100ms"),
            )?;
        }
    }
    under("load_balancer", validate_balancer::keys(&cluster.load_balancer, topology))
}

fn status(path: &str, status: u16) -> Checked {
    require((200..600).contains(&status), path, "an HTTP status is from 200 to 599")
}

fn load(load: &Load, scenario: &Scenario, topology: &Topology) -> Checked {
    let via = |node: Node| {
        exists("via", Selector::Node(node), topology)?;
        require(
            node == Node::LB || topology.runs(node, Program::APISERVER),
            "via",
            "`via` is `lb` or a control plane",
        )
    };
    let few = |path: &str, count: u16| {
        require(count <= MAX_CONNECTIONS, path, format!("the limit is {MAX_CONNECTIONS}"))
    };
    let timeout = |time: Time| {
        require(!time.is_zero() && time <= Time::secs(600), "timeout", "a timeout is above 0 and at most 10m")
    };
    match load {
        Load::Requests(requests) => under("requests", {
            let message = format!("`objects` is from 1 to {MAX_OBJECTS}");
            require(requests.verbs().next().is_some(), "mix", "give at least one verb a weight above 0")
                .and(require((1..=MAX_OBJECTS).contains(&requests.objects), "objects", message))
                .and(require(requests.size < MAX_OBJECT_SIZE, "size", "Kubernetes keeps objects under 1MiB"))
                .and(few("clients", requests.clients.map_or(0, u16::from)))
                .and(timeout(requests.timeout))
                .and(via(requests.via))
                .and(require(
                    requests.user == User::User || requests.service_account.is_none(),
                    "user",
                    "give `user` or `service_account`, not both",
                ))
        }),
        Load::Probe(probe) => under("probe", {
            let is_path = probe.path.starts_with('/') && probe.path.chars().all(|c| c.is_ascii_graphic());
            require(is_path, "path", "a path starts with `/` and has no spaces")
                .and(probe.expect.map_or(Ok(()), |expected| status("expect", expected)))
                .and(timeout(probe.timeout))
        }),
        Load::Watch(watch) => under("watch", few("count", watch.count.get()).and(via(watch.via))),
        Load::Informer(informer) => under("informer", {
            let message = "these informers have nothing to follow\ngive `resource`, or add a `requests` load that writes";
            few("count", informer.count.get()).and(via(informer.via)).and(require(
                informer.resource.is_some() || scenario.watched().is_some(),
                "",
                message,
            ))
        }),
        Load::Lease(lease) => under("lease", {
            let Lease { duration, renew_deadline, retry, .. } = *lease;
            let longer = format!(
                "as in client-go, `duration` ({duration}) must exceed `renew_deadline` ({renew_deadline})"
            );
            let retries = format!(
                "as in client-go, `renew_deadline` ({renew_deadline}) must exceed 1.2 times `retry` ({retry})"
            );
            require(duration > renew_deadline, "duration", longer)
                .and(require(duration >= Time::secs(1), "duration", "a Lease lasts at least 1s"))
                .and(require(retry >= Time::micros(10_000), "retry", "`retry` is at least 10ms"))
                .and(require(renew_deadline.0 > retry.0.mul_f64(1.2), "retry", retries))
                .and(few("candidates", lease.candidates.get()))
                .and(via(lease.via))
        }),
        Load::Converge(converge) => under("converge", {
            let message = format!("`objects` is from 1 to {MAX_OBJECTS}");
            let Converge { values, change, until, .. } = converge;
            let differ = values.is_empty() || values.iter().any(|value| *value != values[0]);
            require((1..=MAX_OBJECTS).contains(&converge.objects), "objects", message)
                .and(timeout(converge.timeout))
                .and(require(differ, "values", "give two values that differ, or there is nothing to change"))
                .and(require(
                    until.as_ref() != Some(change),
                    "until",
                    "this is the field that the load itself writes\nname one that your controller writes",
                ))
        }),
        Load::Exec(exec) => require(!exec.command.is_empty(), "exec/command", "the command is empty"),
    }
}

fn phase(phase: &Phase, scenario: &Scenario, topology: &Topology) -> Checked {
    require(!phase.length.is_zero(), "for", "a phase must last longer than 0s")?;
    require(
        (1..=MAX_TRIALS).contains(&phase.repeat),
        "repeat",
        format!("`repeat` is from 1 to {MAX_TRIALS}"),
    )?;
    for (index, one) in phase.faults.iter().enumerate() {
        let late = format!("the phase ends after {}, so this fault would never start", phase.length);
        let few =
            one.every.is_none_or(|every| every.0.as_nanos() * MAX_INJECTIONS >= phase.length.0.as_nanos());
        let often = format!("this would inject it more than {MAX_INJECTIONS} times in a trial");
        let checked = require(one.at < phase.length, "at", late).and(require(few, "every", often));
        under(format!("faults/{index}"), checked.and(one.check(topology)))?;
    }
    for (index, one) in phase.checks.iter().enumerate() {
        let message =
            format!("`{}` exists only for the whole run\nmove the check to the top level", one.metric);
        require(!one.metric.is_whole_run_only(), format!("checks/{index}"), message)?;
        under(format!("checks/{index}"), check(one, scenario, topology))?;
        let mut absent = scenario.load.iter().filter(|(_, load)| !load.runs_in(&phase.name));
        if let Some((name, _)) = absent.find(|(name, _)| one.labels.load.as_ref() == Some(name)) {
            let message =
                format!("`{name}` does not run in this phase\nadd `{}` to its `during`", phase.name);
            require(false, format!("checks/{index}"), message)?;
        }
    }
    Ok(())
}
