//! The file of an attached cluster's HAProxy.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::signature::{is_signed, may_replace, signature, signed};
use crate::{
    lab::{
        docker::{Engine, Owner},
        procs,
    },
    scenario::Program,
};

pub const FILE: &str = "/usr/local/etc/haproxy/haproxy.cfg";
const RELOAD_TRIES: usize = 3;

/// `None` if the container's first process is another program.
pub(super) async fn own_file(engine: &Engine, id: &str, root: Pid, cluster: &str) -> Result<Option<String>> {
    if !procs::on_node(root, Program::BALANCER.name()).contains(&root) {
        return Ok(None);
    }
    let text = engine.read(id, FILE).await.with_context(|| format!("in the load balancer of {cluster}"))?;
    ensure!(
        !is_signed(&text),
        "the load balancer of {cluster} has another run's file\n\
         wait for that run, or run `chaos clean`; if that finds nothing, put the cluster's own {FILE} back"
    );
    Ok(Some(text))
}

pub(super) async fn overwrite(
    engine: &Engine,
    id: &str,
    owner: Owner,
    own: Option<&str>,
    text: &str,
) -> Result<()> {
    let found = engine.read(id, FILE).await?;
    let is_ours = found.ends_with(&signature(owner));
    let wanted = signed(text, owner);
    if found == wanted || (own == Some(text) && !is_ours) {
        return Ok(());
    }
    may_replace(&found, own, owner)?;
    engine.overwrite(id, FILE, &wanted).await
}

pub(super) async fn put_back(
    engine: &Engine,
    id: &str,
    master: Option<Pid>,
    original: &str,
    owner: Owner,
) -> Result<()> {
    if !engine.read(id, FILE).await?.ends_with(&signature(owner)) {
        return Ok(());
    }
    // Signed until it is in force, so that a second try knows that there is work left.
    engine.overwrite(id, FILE, &signed(original, owner)).await?;
    match master {
        Some(master) => reload(master).await?,
        None => engine
            .0
            .start_container(id, None)
            .await
            .context("it stopped on the run's file, and does not start")?,
    }
    engine.overwrite(id, FILE, original).await
}

async fn reload(master: Pid) -> Result<()> {
    let newest = || procs::children(master).last().map(|worker| worker.pid);
    let before = newest();
    // The master ignores a signal that comes while it is still reloading.
    for _ in 0..RELOAD_TRIES {
        kill(master, Signal::SIGHUP).context("cannot signal HAProxy")?;
        for _ in 0..60 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            if newest().is_some_and(|worker| Some(worker) != before) {
                return Ok(());
            }
        }
    }
    bail!("HAProxy does not reload its own file")
}
