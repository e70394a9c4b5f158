//! Whether a check's labels name things that the scenario has, so that it could fail.

use super::{rule::*, *};

const PROGRAM_VERBS: [&str; 2] = ["watch", "deletecollection"];

pub fn check(check: &Check, scenario: &Scenario, topology: &Topology) -> Checked {
    let Labels { load, program, verb, resource, .. } = &check.labels;
    let is_self_timed = scenario.self_timed().any(|name| Some(name) == load.as_ref());
    if let Some(name) = load {
        let known: Vec<&String> = scenario.load.keys().collect();
        require(known.contains(&name) || is_self_timed, "", unknown("load", name, &known))?;
    }
    require(load.is_none() || program.is_none(), "", "give `load` or `program`, not both")?;
    require(resource.is_none() || program.is_some(), "", "`resource` goes with `program`")?;
    of_programs(check, scenario)?;
    if matches!(check.metric, Metric::InformerRelists | Metric::InformerStale) {
        let mut selected = scenario.load.iter().filter(|(name, _)| check.labels.selects_load(name));
        let message = format!("`{}` needs an `informer` load", check.metric);
        require(selected.any(|(_, load)| matches!(load, Load::Informer(_))), "", message)?;
    }
    validate_balancer::check(check, &scenario.cluster.load_balancer)?;
    // A program's own samples name their operations freely.
    if let Some(verb) = verb.as_ref().filter(|_| !is_self_timed) {
        let further: &[&str] = match load.as_ref().and_then(|name| scenario.load.get(name)) {
            _ if program.is_some() => &PROGRAM_VERBS,
            Some(Load::Converge(_)) => &["converge"],
            Some(Load::Informer(_)) => &["watch"],
            _ => &["probe"],
        };
        let verbs = [&Verb::ALL.map(Verb::name), further].concat();
        require(verbs.contains(&verb.as_str()), "", unknown("verb", verb, &verbs))?;
    }
    require(
        check.labels.role.is_none() || scenario.cluster.etcd.external.is_none(),
        "",
        "`role` is that of an apiserver's own etcd member, and with external etcd it has none",
    )?;
    let Some(node) = check.labels.node.map(Selector::Node) else { return Ok(()) };
    match check.metric.program() {
        Program::ETCD => etcd_members("", &[node], topology),
        _ => control_plane("", node, topology),
    }
}

fn of_programs(Check { metric, labels, .. }: &Check, scenario: &Scenario) -> Checked {
    if let Some(name) = &labels.program {
        let known: Vec<&String> = scenario.programs.keys().collect();
        require(known.contains(&name), "", unknown("program", name, &known))?;
    }
    let any = |test: fn(&UserProgram) -> bool| {
        scenario.programs.iter().any(|(name, program)| labels.selects_program(name) && test(program))
    };
    let needs = |holds: bool, what: &str| require(holds, "", format!("`{metric}` needs {what}"));
    match metric {
        Metric::ProgramRestarts | Metric::ProgramUnready => needs(any(|_| true), "`programs`"),
        Metric::WorkloadFailures | Metric::WorkloadChurn => {
            needs(scenario.plays_workload(), "a `workload`, and no `phases`")
        }
        Metric::ProgramLeaderless => {
            needs(any(|program| program.lease.is_some()), "a program with a `lease`")
        }
        Metric::UnfencedWrites => needs(
            any(|program| program.lease.is_some() && program.record),
            "a program with a `lease`, whose requests are recorded",
        ),
        _ if labels.program.is_none() => Ok(()),
        _ => {
            needs(any(|program| program.record), "the program's requests, and it has `record: false`")?;
            let is_plural = |resource: &String| {
                !resource.is_empty() && !resource.contains(|c: char| c == '.' || c.is_uppercase())
            };
            let message = "write `resource` as RBAC does, such as `deployments` or `pods/status`";
            require(labels.resource.as_ref().is_none_or(is_plural), "", message)?;
            let counts_errors = matches!(metric, Metric::Errors | Metric::ErrorRate);
            require(
                !counts_errors || labels.status.is_none_or(is_program_error),
                "",
                "of a program's answers, only 429 and 5xx are errors\ncount others with `requests`",
            )
        }
    }
}
