//! Finds and installs the programs of a control plane.

mod apt;
mod ask;
pub mod banner;
mod dnf;
mod download;
mod etcd_tools;
mod install;
mod kustomize;
mod need;
mod packages;
mod releases;
mod shelf;

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
    panic::resume_unwind,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

pub use self::{
    etcd_tools::EtcdTools,
    install::{Method, Wanted, install},
    kustomize::kustomize,
    packages::{STREAM_MODULE, executable, modules},
};
use crate::{
    history::Observer,
    host::sudo,
    scenario::{Plan, Tool, ToolKeys, Version},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub path: PathBuf,
    pub version: Version,
}

pub type Programs = BTreeMap<Tool, Found>;

/// Where `chaos tools install` puts the programs.
pub fn folder() -> PathBuf {
    let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_a_home = || {
        let folders: Vec<PathBuf> = sudo::homes().map(|home| home.join(".local/share/chaos/tools")).collect();
        folders.iter().find(|folder| folder.exists()).or(folders.first()).cloned().unwrap_or_default()
    };
    let folder = set("CHAOS_TOOLS")
        .or(set("XDG_DATA_HOME").map(|data| data.join("chaos/tools")))
        .unwrap_or_else(in_a_home);
    std::path::absolute(&folder).unwrap_or(folder)
}

fn folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    [folder(), folder().join("bin")]
        .into_iter()
        .chain(env::split_paths(&path))
        .chain(["/usr/sbin".into()])
        .collect()
}

/// `PATH` for users' commands, which can then call the tools folder's `kubectl`, and `chaos` itself.
pub fn path_with_tools() -> OsString {
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    env::join_paths(folders().into_iter().chain(own))
        .unwrap_or_else(|_| env::var_os("PATH").unwrap_or_default())
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// Looks in the tools folder, on `PATH` and in `/usr/sbin`.
pub fn which(name: impl AsRef<Path>) -> Option<PathBuf> {
    std::path::absolute(
        folders().into_iter().map(|folder| folder.join(&name)).find(|path| is_executable(path))?,
    )
    .ok()
}

/// A command as a scenario names it: a path from its folder, or a name to look for.
pub fn resolve(command: &Path, dir: &Path) -> Option<PathBuf> {
    let beside = std::path::absolute(dir.join(command)).ok().filter(|path| is_executable(path));
    beside.or_else(|| which(command).filter(|_| command.components().count() == 1))
}

pub fn find(program: Tool) -> Result<Found> {
    let path = which(program.name()).with_context(|| {
        format!(
            "{program} is not in {}, on PATH or in /usr/sbin\nrun `chaos tools install`",
            folder().display()
        )
    })?;
    inspect(program, path)
}

/// A program for a plan: at its `binary` key, in its `version`, or wherever it is found.
pub fn find_for(plan: &Plan, program: Tool) -> Result<Found> {
    let ToolKeys { binary, version, .. } = program.keys(&plan.scenario.cluster);
    find_named(program, binary, version, plan.dir())
        .or_else(|| find_beside_apiserver(plan, program))
        .unwrap_or_else(|| find(program))
}

/// The one that a `binary` or a `version` names. None without either.
pub fn find_named(
    program: Tool,
    binary: Option<&PathBuf>,
    version: Option<&Version>,
    dir: &Path,
) -> Option<Result<Found>> {
    let at = |binary: &PathBuf| {
        let missing = || {
            format!("the scenario's `binary` for {program}, {}, is not an executable file", binary.display())
        };
        inspect(program, resolve(binary, dir).with_context(missing)?)
    };
    version.map(|version| find_version(program, version)).or_else(|| binary.map(at))
}

/// The same, but one that `chaos tools install` leaves out by default is installed now if the host lacks it.
pub fn provide(plan: &Plan, program: Tool, observer: &mut dyn Observer) -> Result<Found> {
    let keys = program.keys(&plan.scenario.cluster);
    if Tool::EXTRAS.contains(&program)
        && keys.binary.is_none()
        && keys.version.is_none()
        && which(program.name()).is_none_or(|path| !packages::is_whole(program, &path))
    {
        return install::extra(program, |step| observer.say(step));
    }
    find_for(plan, program)
}

/// All that a plan uses, at once, since each takes up to a tenth of a second to say its version.
pub fn provide_all(plan: &Plan, observer: &mut dyn Observer) -> Result<Vec<(Tool, Found)>> {
    let (extras, others): (Vec<Tool>, Vec<Tool>) =
        Tool::used_by(&plan.scenario.cluster).partition(|program| Tool::EXTRAS.contains(program));
    std::thread::scope(|scope| {
        let look = |program: Tool| scope.spawn(move || Ok((program, find_for(plan, program)?)));
        let looks: Vec<_> = others.into_iter().map(look).collect();
        let found = looks.into_iter().map(|look| look.join().unwrap_or_else(|panic| resume_unwind(panic)));
        found
            .chain(extras.into_iter().map(|program| Ok((program, provide(plan, program, observer)?))))
            .collect()
    })
}

/// A controller goes with its apiserver: a later scheduler does nothing against an earlier one.
fn find_beside_apiserver(plan: &Plan, program: Tool) -> Option<Result<Found>> {
    let apiserver = Tool::CONTROLLERS.contains(&program).then(|| find_for(plan, Tool::Apiserver))?.ok()?;
    let path = apiserver.path.canonicalize().ok()?.with_file_name(program.name());
    is_executable(&path).then(|| inspect(program, path))
}

/// The one that a run has by default, and then the others in the tools folder, newest first.
pub fn installed(program: Tool) -> Vec<Found> {
    find(program).into_iter().chain(shelf::versions(program)).collect()
}

fn find_version(program: Tool, wanted: &Version) -> Result<Found> {
    let installed = installed(program);
    if let Some(found) = installed.iter().find(|found| found.version.satisfies(wanted)) {
        return Ok(found.clone());
    }
    let versions: BTreeSet<String> = installed.iter().map(|found| found.version.to_string()).collect();
    let versions = if versions.is_empty() { "none".to_owned() } else { Vec::from_iter(versions).join(", ") };
    let remedy = match program {
        Tool::Etcd => format!("run `chaos tools install --etcd {wanted} --keep-default`"),
        Tool::Apiserver | Tool::ControllerManager | Tool::Scheduler => {
            format!("run `chaos tools install --kubernetes {wanted} --keep-default`")
        }
        Tool::Envoy => format!("run `chaos tools install --envoy {wanted}`"),
        _ => format!("put it at {}", shelf::place(program, wanted).display()),
    };
    bail!("the scenario wants {program} {wanted}, and this host has {versions}\n{remedy}")
}

fn inspect(program: Tool, path: PathBuf) -> Result<Found> {
    let version = banner::version_of(program, &path)?;
    Found::checked(program, path, version)
}

impl Found {
    /// Refuses a version that is too old.
    pub fn checked(program: Tool, path: PathBuf, version: Version) -> Result<Self> {
        let (major, minor) = match program {
            Tool::Etcd => (3, 4),
            Tool::Apiserver | Tool::ControllerManager | Tool::Scheduler => (1, 20),
            Tool::Haproxy | Tool::Keepalived => (2, 2),
            Tool::Nginx => (1, 20),
            Tool::Envoy => (1, 22),
        };
        if version.is_before(major, minor) {
            bail!(
                "{} is {program} {version}, and chaos needs {major}.{minor} or later\nrun `chaos tools install`",
                path.display()
            );
        }
        Ok(Self { path, version })
    }
}
