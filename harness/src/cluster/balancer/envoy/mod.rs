//! A real Envoy as PID 1 of its own namespace. It is reloaded as kind does it, by renaming new files over the old.

mod adapt;
pub mod admin;
mod syntax;
mod tree;

use std::{cell::RefCell, collections::HashSet, fs, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::task::spawn_blocking;

use self::admin::{Admin, Updates, complaints};
pub use self::{adapt::admin_address, syntax::EnvoySyntax, tree::Role};
use super::{
    HasBackends, HasClients, Instance, Recipe, Reloaded, Reloader, Reloads, Stats,
    config::{Config, Files, refusal_to_reload},
    connect,
    instance::{START_LIMIT, write_for_anyone},
    is_api,
    reload::{Control, Outcome, Signalled},
    template::regex,
};
use crate::{
    cluster::{Component, Supervisor, eventually},
    history::{BalancerRole, TCP_SOCKET},
    lab::{Process, ProcessSpec, procs},
};

/// For a bootstrap that has no admin interface.
const ADMIN: &str = "127.0.0.1:19901";
/// By default its workers learn of a change in health up to a second after its admin interface does.
const MERGE_WINDOW: Duration = Duration::from_millis(1100);
const UNKNOWN_FIELD: &str = "Unknown field: ";

pub struct Envoy {
    supervisor: Supervisor,
    instance: Instance,
    admin: Admin,
    /// The files that it was last given.
    files: RefCell<Files>,
}

/// It is one process, with a thread for each worker.
pub fn processes(supervisor: &Supervisor) -> Vec<(procs::Status, BalancerRole)> {
    Vec::from_iter(supervisor.pid().ok().and_then(procs::status).map(|envoy| (envoy, BalancerRole::Worker)))
}

impl Envoy {
    pub(super) fn new(instance: Instance) -> Result<Self> {
        // It reads no file under `/dev`.
        let instance = instance.seeing_scratch_at("/run".as_ref())?;
        let run = &instance.run;
        let bootstrap = Role::Bootstrap.file();
        let files = instance.config(&instance.reloader.recipe())?.files;
        let own = files.iter().find(|(name, _)| *name == bootstrap).and_then(|(_, text)| admin_address(text));
        let address = own.unwrap_or(ADMIN.parse()?);
        let mut args =
            vec!["--config-path".to_owned(), instance.path(bootstrap), "--disable-hot-restart".to_owned()];
        if own.is_none() {
            let socket = json!({"address": address.ip(), "port_value": address.port()});
            args.extend([
                "--config-yaml".to_owned(),
                json!({"admin": {"address": {"socket_address": socket}}}).to_string(),
            ]);
        }
        args.extend(run.plan.scenario.cluster.load_balancer.args.iter().cloned());
        let spec = ProcessSpec {
            args: args.into_iter().map(Into::into).collect(),
            noted: &[UNKNOWN_FIELD],
            ..instance.spec()
        };
        let admin = Admin::new(run, instance.node, address);
        Ok(Self { supervisor: instance.supervisor(spec), instance, admin, files: RefCell::default() })
    }

    fn names(&self) -> Vec<&'static str> {
        self.files.borrow().iter().map(|(name, _)| *name).collect()
    }

    /// In a file of listeners or clusters Envoy skips them, so a mistyped setting is simply not in force.
    fn note_unknown_fields(&self, process: &Process) {
        for line in process.output().take_noted() {
            // Its message ends with the name, and has spaces at random.
            let said = line.split_whitespace().next_back().unwrap_or_default();
            self.instance
                .run
                .recorder
                .caveat(format!("Envoy skipped a field that it does not know: {said}."));
        }
    }

    async fn connections(&self) -> Result<procs::Connections> {
        let pid = self.supervisor.pid()?;
        Ok(spawn_blocking(move || procs::connections(pid)).await?)
    }
}

#[async_trait(?Send)]
impl Component for Envoy {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.admin.is_ready().await
    }

    /// `--mode validate` does not read the files of listeners and clusters, so it is started for a moment.
    async fn check_config(&self) -> Result<()> {
        let instance = &self.instance;
        let recipe = instance.reloader.recipe();
        let files = instance.reloader.install(self, &recipe).await?;
        let spec = ProcessSpec { log: Some(instance.run.log("envoy-check")), ..self.supervisor.spec.clone() };
        let process = instance.run.lab.spawn(instance.node, &spec).await?;
        let has_read = async || {
            if complaints(&process.output().since(0)).is_empty() {
                self.admin.is_ready().await
            } else {
                Ok(())
            }
        };
        let exit = tokio::select! {
            _ = eventually(START_LIMIT, has_read) => None,
            exit = process.wait() => Some(exit),
        };
        process.signal(Signal::SIGKILL);
        process.wait().await;
        self.note_unknown_fields(&process);
        let words = match (complaints(&process.output().since(0)), exit) {
            (words, _) if !words.is_empty() => words,
            (_, Some(exit)) => exit.log_tail,
            (_, None) => return Ok(()),
        };
        let is_named = |name: &str| words.iter().any(|word| word.contains(name));
        let name = if is_named("listener") { Role::Listeners.file() } else { Role::Clusters.file() };
        let file = files
            .iter()
            .find(|file| is_named(file.0))
            .or(files.iter().find(|file| file.0 == name))
            .unwrap_or(&files[0]);
        Err(instance.rejection(&recipe, file, &instance.path(file.0), &words).into())
    }

    /// It is ready once one name has resolved, and a first check that fails keeps a server out for seconds. Clients that
    /// connected then would never use that server.
    async fn start(&self) -> Result<()> {
        self.supervisor.start().await?;
        self.wait_for_answer().await?;
        let run = &self.instance.run;
        let expected = self.instance.reloader.recipe().backends.len();
        let has_all = async || {
            let servers = self.stats().await?.servers;
            anyhow::ensure!(
                servers.iter().filter(|server| server.up && server.checked && is_api(run, server)).count()
                    >= expected
            );
            Ok(())
        };
        let _ = eventually(START_LIMIT / 2, has_all).await;
        tokio::time::sleep(MERGE_WINDOW).await;
        Ok(())
    }

    fn reloads(&self) -> Option<&dyn Reloads> {
        Some(self)
    }

    fn backends(&self) -> Option<&dyn HasBackends> {
        Some(self)
    }

    fn clients(&self) -> Option<&dyn HasClients> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl Reloads for Envoy {
    async fn reload(&self, change: &dyn Fn(Recipe) -> Recipe, signal: Signal) -> Result<Reloaded> {
        let Instance { run, addresses, reloader, .. } = &self.instance;
        let old = reloader.recipe();
        if let Some(why) = refusal_to_reload(&old, &change(old.clone()), &run.plan.scenario, addresses)? {
            anyhow::bail!("{}", why.replace('\n', "; "));
        }
        let reloaded = reloader.reload(&self.supervisor, self, change, signal).await;
        self.supervisor.process().inspect(|process| self.note_unknown_fields(process));
        reloaded
    }

    fn reloader(&self) -> &Reloader {
        &self.instance.reloader
    }

    fn processes(&self) -> Vec<(procs::Status, BalancerRole)> {
        processes(&self.supervisor)
    }
}

impl Control for Envoy {
    type Before = Updates;

    fn path(&self, name: &str) -> String {
        self.instance.path(name)
    }

    async fn before(&self) -> Result<Updates> {
        self.admin.updates().await
    }

    async fn write(&self, recipe: &Recipe) -> Result<Config> {
        let config = self.instance.config(recipe)?;
        let pending = self.instance.run_dir.join("pending");
        for (name, text) in &config.files {
            write_for_anyone(&pending, text)?;
            fs::rename(&pending, self.instance.run_dir.join(name))
                .with_context(|| format!("cannot put {name} in place"))?;
        }
        self.files.replace(config.files.clone());
        Ok(config)
    }

    /// The renaming has told it.
    fn signal(&self, _: &Process, _: Signal) {}

    async fn outcome(&self, before: &mut Updates, _: &Signalled) -> Result<Outcome> {
        self.admin.updates().await?.outcome(before, &self.names())
    }

    async fn takes_connection(&self, _: Option<u32>) -> Result<()> {
        connect(&self.instance.run, self.instance.node).await.map(drop)
    }

    fn reasons(&self, lines: &[String]) -> Vec<String> {
        complaints(lines)
    }
}

#[async_trait(?Send)]
impl HasBackends for Envoy {
    async fn stats(&self) -> Result<Stats> {
        self.admin.stats().await
    }
}

#[async_trait(?Send)]
impl HasClients for Envoy {
    async fn is_idle(&self) -> Result<bool> {
        Ok(self.connections().await?.accepted.is_empty())
    }

    /// `idle_timeout` is an hour, unless it is turned off.
    async fn expiring(&self) -> Vec<SocketAddr> {
        let never = regex(r#"(?m)^[^#\n]*idle_?[tT]imeout"?:\s*["']?0+(\.0*)?s"#);
        if self.files.borrow().iter().any(|(_, text)| never.is_match(text)) {
            return Vec::new();
        }
        self.connections().await.unwrap_or_default().accepted
    }

    /// A health check keeps its connection, so there is one to each server.
    async fn overhead(&self, _: BalancerRole) -> Option<(&'static str, u32)> {
        let servers: HashSet<SocketAddr> = self.connections().await.ok()?.opened.into_iter().collect();
        Some((TCP_SOCKET, servers.len() as u32))
    }
}
