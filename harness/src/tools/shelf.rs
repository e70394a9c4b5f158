//! The versions in the tools folder. `versions/etcd-3.6.5/etcd` names each, and `etcd` the default. Both are links.

use std::{
    cmp::Reverse,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{Found, folder, inspect};
use crate::scenario::{Tool, Version};

/// Installed beside kube-apiserver where its source has them.
const COMPANIONS: [&str; 3] = ["kubectl", "kube-controller-manager", "kube-scheduler"];

pub fn place(program: Tool, version: &Version) -> PathBuf {
    folder().join(format!("versions/{program}-{version}/{program}"))
}

/// Newest first, as each gives its version itself.
pub fn versions(program: Tool) -> Vec<Found> {
    let entries = fs::read_dir(folder().join("versions")).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path().join(program.name())).filter(|path| path.exists());
    let mut versions: Vec<Found> = paths.filter_map(|path| inspect(program, path).ok()).collect();
    versions.sort_by_key(|found| Reverse(found.version.clone()));
    versions
}

/// Puts it under its version only.
pub fn add(program: Tool, found: &Found) -> Result<Found> {
    let path = place(program, &found.version);
    link(program, &found.path, &path)?;
    Ok(Found { path, version: found.version.clone() })
}

/// Makes it the default. The one that was stays under its version.
pub fn choose(program: Tool, found: &Found) -> Result<Found> {
    let default = folder().join(program.name());
    if let Ok(former) = inspect(program, default.clone()) {
        let place = place(program, &former.version);
        if default.is_symlink() {
            link(program, &default, &place)?;
        } else if !place.exists() {
            fs::create_dir_all(place.with_file_name("")).and_then(|()| fs::hard_link(&default, &place))?;
        }
    }
    link(program, &found.path, &place(program, &found.version))?;
    link(program, &found.path, &default)?;
    Ok(Found { path: default, version: found.version.clone() })
}

/// With relative links, so that the tools folder can be moved or cached.
fn link(program: Tool, from: &Path, to: &Path) -> Result<()> {
    let parent = to.with_file_name("");
    fs::create_dir_all(&parent)?;
    let parent = parent.canonicalize()?;
    let companions = COMPANIONS.into_iter().filter(|_| program == Tool::Apiserver);
    for name in companions.chain([program.name()]) {
        let Ok(target) = from.with_file_name(name).canonicalize() else { continue };
        if target == parent.join(name) {
            continue;
        }
        let pending = parent.join(".link");
        let _ = fs::remove_file(&pending);
        symlink(pathdiff::diff_paths(&target, &parent).unwrap_or(target), &pending)
            .and_then(|()| fs::rename(&pending, parent.join(name)))
            .with_context(|| format!("cannot make the link {}", parent.join(name).display()))?;
    }
    Ok(())
}
