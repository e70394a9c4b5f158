//! The files of an attached cluster's Envoy, which reads one when another is renamed over it.

use std::{
    collections::BTreeMap,
    fs::{File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
};

use anyhow::{Context, Result, ensure};
use nix::{
    fcntl::{OFlag, OpenHow, ResolveFlag, openat, openat2, renameat},
    sys::stat::Mode,
    unistd::Pid,
};

use super::signature::{is_signed, may_replace, signature, signed};
use crate::{
    lab::{
        docker::{Engine, Owner},
        procs,
    },
    scenario::Tool,
};

pub const FOLDER: &str = "/home/envoy";
/// Its clusters and its listeners.
const RELOADED: [&str; 2] = ["cds.yaml", "lds.yaml"];
const BOOTSTRAP: &str = "envoy.yaml";

/// The text of each, by its name.
pub type Files = BTreeMap<String, String>;

/// With its bootstrap. `None` unless the container runs Envoy on kind's files.
pub(super) async fn own_files(engine: &Engine, id: &str, root: Pid, cluster: &str) -> Result<Option<Files>> {
    if procs::on_node(root, Tool::Envoy.name()).is_empty() {
        return Ok(None);
    }
    let mut files = Files::new();
    for name in RELOADED.into_iter().chain([BOOTSTRAP]) {
        let Ok(text) = engine.read(id, &format!("{FOLDER}/{name}")).await else { return Ok(None) };
        ensure!(
            !is_signed(&text),
            "the load balancer of {cluster} has another run's file\n\
             wait for that run, or run `chaos clean`; if that finds nothing, put the cluster's own {FOLDER}/{name} back"
        );
        files.insert(name.to_owned(), text);
    }
    Ok(Some(files))
}

pub(super) async fn replace(
    engine: &Engine,
    (id, root): (&str, Pid),
    owner: Owner,
    own: &Files,
    (name, text): (&str, &str),
) -> Result<()> {
    ensure!(RELOADED.contains(&name), "an attached cluster's Envoy keeps its own bootstrap");
    let own = own.get(name).map(String::as_str);
    may_replace(&engine.read(id, &format!("{FOLDER}/{name}")).await?, own, owner)?;
    rename_over(root, name, &if own == Some(text) { text.to_owned() } else { signed(text, owner) })
}

/// A container that has stopped has no `root`, and reads them when it starts.
pub(super) async fn put_back(
    engine: &Engine,
    id: &str,
    root: Option<Pid>,
    own: &Files,
    owner: Owner,
) -> Result<()> {
    for (name, text) in own {
        let path = format!("{FOLDER}/{name}");
        if engine.read(id, &path).await?.ends_with(&signature(owner)) {
            match root {
                Some(root) => rename_over(root, name, text)?,
                None => engine.overwrite(id, &path, text).await?,
            }
        }
    }
    Ok(())
}

/// No link in the container leads this out of it.
fn rename_over(root: Pid, name: &str, text: &str) -> Result<()> {
    let put = || {
        let inside =
            OpenHow::new().flags(OFlag::O_DIRECTORY | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        let folder = openat2(File::open(format!("/proc/{root}/root"))?, FOLDER, inside)?;
        let pending = format!("{name}.chaos");
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&folder, &*pending, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
        // As kind leaves them.
        file.set_permissions(Permissions::from_mode(0o666))?;
        file.write_all(text.as_bytes())?;
        anyhow::Ok(renameat(&folder, &*pending, &folder, name)?)
    };
    put().with_context(|| format!("cannot write {FOLDER}/{name}"))
}
