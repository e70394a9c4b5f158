//! What rules on a scenario are written with. Each refusal names the path of the key to blame.

use std::fmt::Display;

use super::{Files, Group, Node, Preset, Problem, Program, Selector, Time, Topology, unknown};

const MAX_DELAY: Time = Time::secs(10);

#[derive(Debug)]
pub struct Refusal {
    /// Such as `phases/0/for`.
    pub path: String,
    pub problem: Problem,
}

pub type Checked = Result<(), Refusal>;

/// A second line of the message is a hint.
pub fn require(holds: bool, path: impl Into<String>, message: impl Display) -> Checked {
    if holds { Ok(()) } else { Err(Refusal { path: path.into(), problem: Problem::explained(message) }) }
}

pub fn under(prefix: impl Display, checked: Checked) -> Checked {
    checked.map_err(|refusal| Refusal { path: format!("{prefix}/{}", refusal.path), ..refusal })
}

pub(super) fn one_base(preset: Option<Preset>, template: Option<&Files>) -> Checked {
    require(
        preset.is_none() || template.is_none(),
        "preset",
        "`template` replaces the preset, so give only one of them",
    )
}

pub(super) fn within_delay(path: &str, delay: Option<Time>) -> Checked {
    require(delay.is_none_or(|delay| delay <= MAX_DELAY), path, format!("a delay is at most {MAX_DELAY}"))
}

pub(super) fn exists(path: &str, selector: Selector, topology: &Topology) -> Checked {
    let count = |group: Group| topology.founders(group).len();
    let is_like = |like: Node| matches!(selector, Selector::Node(node) if node.is_like(like));
    let is_external = topology.runs(Node::etcd(1), Program::ETCD);
    let programs: Vec<&String> = topology.user_programs().collect();
    let message = if let Selector::Holder(program) = selector {
        if topology.replicas(program).is_empty() {
            unknown("program", program, &programs)
        } else {
            format!("`{program}` has no `lease`, so none of its replicas is the holder")
        }
    } else if selector == Selector::Group(Group::Workers) || is_like(Node::worker(1)) {
        match count(Group::Workers) {
            0 => format!("there is no `{selector}`\nonly a cluster that --attach finds can have workers"),
            workers => format!("there is no `{selector}`\nthe last worker is worker{workers}"),
        }
    } else if selector == Selector::VipHolder || is_like(Node::balancer(1)) {
        match topology.sharing().len() {
            0 => format!("there is no `{selector}`\nit needs `replicas` under `load_balancer`"),
            replicas => format!("there is no `{selector}` where `load_balancer.replicas` is {replicas}"),
        }
    } else if is_like(Node::etcd(1)) && !is_external {
        format!(
            "there is no `{selector}`\netcd is on the control planes, unless `cluster` has `etcd: {{external: 3}}`"
        )
    } else if is_external && (is_like(Node::etcd(1)) || selector.needs_leader()) {
        format!("there is no `{selector}` where `etcd.external` is {}", count(Group::EtcdMembers))
    } else if is_like(Node::control_plane(1)) || selector.needs_leader() {
        format!("there is no `{selector}` where `control_planes` is {}", count(Group::ControlPlanes))
    } else if Selector::WORDS.iter().any(|word| word.to_string() == selector.to_string()) {
        format!("`{selector}` works only in a fault\nname one node here, such as `cp1`")
    } else {
        let all = Selector::WORDS.into_iter().chain(topology.nodes().into_iter().map(Selector::Node));
        let names: Vec<String> =
            all.map(|name| name.to_string()).chain(programs.into_iter().cloned()).collect();
        unknown("node", &selector.to_string(), &names)
    };
    require(
        !topology.candidates(selector, Group::ControlPlanes).is_empty(),
        format!("{path}/={selector}"),
        message,
    )
}

pub(super) fn control_plane(path: &str, selector: Selector, topology: &Topology) -> Checked {
    exists(path, selector, topology)?;
    let nodes = topology.candidates(selector, Group::ControlPlanes);
    let all_are = nodes.into_iter().all(|node| topology.runs(node, Program::APISERVER));
    require(all_are, path, format!("`{selector}` is not a control plane"))
}

pub(super) fn control_planes(path: &str, selectors: &[Selector], topology: &Topology) -> Checked {
    selectors.iter().try_for_each(|&selector| control_plane(path, selector, topology))
}

pub(super) fn etcd_members(path: &str, selectors: &[Selector], topology: &Topology) -> Checked {
    let members: Vec<String> = topology.group(Group::EtcdMembers).iter().map(Node::to_string).collect();
    selectors.iter().try_for_each(|&selector| {
        exists(path, selector, topology)?;
        let nodes = topology.candidates(selector, Group::EtcdMembers);
        let all_are = nodes.into_iter().all(|node| topology.runs(node, Program::ETCD));
        require(
            all_are,
            path,
            format!("`{selector}` runs no etcd\nits members are on {}", members.join(", ")),
        )
    })
}
