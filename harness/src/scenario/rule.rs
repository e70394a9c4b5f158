//! What rules on a scenario are written with. Each refusal names the path of the key to blame.

use std::{fmt::Display, path::PathBuf};

use super::{ClusterSpec, Node, Preset, Problem, Selector, Time};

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

pub(super) fn one_base(preset: Option<Preset>, template: Option<&PathBuf>) -> Checked {
    require(
        preset.is_none() || template.is_none(),
        "preset",
        "`template` replaces the preset, so give only one of them",
    )
}

pub(super) fn within_delay(path: &str, delay: Option<Time>) -> Checked {
    require(delay.is_none_or(|delay| delay <= MAX_DELAY), path, format!("a delay is at most {MAX_DELAY}"))
}

pub(super) fn exists(path: &str, selector: Selector, cluster: &ClusterSpec) -> Checked {
    let count = cluster.control_planes;
    let exists = match selector {
        Selector::Node(Node::ControlPlane(number)) => number <= count,
        Selector::Follower | Selector::Followers => count > 1,
        _ => true,
    };
    require(exists, path, format!("there is no `{selector}` where `control_planes` is {count}"))
}

pub(super) fn control_plane(path: &str, selector: Selector, cluster: &ClusterSpec) -> Checked {
    require(selector.is_control_plane(), path, format!("`{selector}` is not a control plane"))?;
    exists(path, selector, cluster)
}

pub(super) fn control_planes(path: &str, selectors: &[Selector], cluster: &ClusterSpec) -> Checked {
    selectors.iter().try_for_each(|&selector| control_plane(path, selector, cluster))
}
