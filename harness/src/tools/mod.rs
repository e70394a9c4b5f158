//! Finds and installs the three programs.

mod ask;
mod download;
mod install;
mod kustomize;
mod packages;
mod releases;
mod version;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

pub use self::{
    install::{Method, Wanted, install},
    kustomize::kustomize,
    packages::executable,
    version::Version,
};
use crate::scenario::{Plan, Program};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub path: PathBuf,
    pub version: Version,
}

pub type Programs = BTreeMap<Program, Found>;

/// Where `chaos tools install` puts the programs.
pub fn folder() -> PathBuf {
    let set = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let data =
        || set("XDG_DATA_HOME").unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".local/share"));
    let folder = set("CHAOS_TOOLS").unwrap_or_else(|| data().join("chaos/tools"));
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

pub fn find(program: Program) -> Result<Found> {
    let path = which(program.name()).with_context(|| {
        format!(
            "{program} is not in {}, on PATH or in /usr/sbin\nrun `chaos tools install`",
            folder().display()
        )
    })?;
    inspect(program, path)
}

/// A program for a plan: at its `binary` key, or wherever it is found.
pub fn find_for(plan: &Plan, program: Program) -> Result<Found> {
    let Some(binary) = plan.scenario.cluster.program(program).0 else { return find(program) };
    let missing =
        || format!("the scenario's `binary` for {program}, {}, is not an executable file", binary.display());
    inspect(program, resolve(binary, plan.dir()).with_context(missing)?)
}

fn inspect(program: Program, path: PathBuf) -> Result<Found> {
    let version = Version::of(program, &path)?;
    Found::checked(program, path, version)
}

impl Found {
    /// Refuses a version that is too old.
    pub fn checked(program: Program, path: PathBuf, version: Version) -> Result<Self> {
        let (major, minor) = match program {
            Program::Etcd => (3, 4),
            Program::Apiserver => (1, 20),
            Program::Haproxy => (2, 2),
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
