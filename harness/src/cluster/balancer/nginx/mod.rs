//! A real nginx in the foreground, as PID 1 of its own namespace, reloaded with SIGHUP.

mod adapt;
mod control;
mod log;
mod parse;
mod syntax;

use std::{cell::RefCell, collections::HashSet, net::SocketAddr, path::PathBuf, rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use nix::{sys::signal::Signal, unistd::Pid};
use tokio::task::{spawn_blocking, spawn_local};

use self::log::News;
pub use self::syntax::NginxSyntax;
use super::{
    HasClients, Instance, Recipe, Reloaded, Reloader, Reloads, Server, api_node,
    config::{Syntax, fitted},
    instance::START_LIMIT,
    untested,
};
use crate::{
    cluster::{Component, Life, ReplacesWorkers, Supervisor, eventually},
    history::{BalancerRole, Event, Exit, UNIX_SOCKET},
    lab::{ProcessSpec, procs},
    scenario::ProcessSelector,
};

const FILE: &str = "nginx.conf";
const READ_EVERY: Duration = Duration::from_millis(50);

pub struct Nginx(Rc<Shared>);

/// Shared with the task that reads its log.
struct Shared {
    supervisor: Supervisor,
    instance: Instance,
    /// The workers that a fault has told to stop, by their ids in its log.
    asked: RefCell<HashSet<u32>>,
    servers: Vec<Server>,
}

impl Nginx {
    pub(super) fn new(instance: Instance) -> Result<Self> {
        let run = &instance.run;
        let module: Option<PathBuf> =
            run.binaries.modules.as_ref().map(|folder| folder.join(crate::tools::STREAM_MODULE));
        let quoted = |path: &PathBuf| path.display().to_string().replace('\\', r"\\").replace('"', "\\\"");
        let load =
            module.as_ref().map(|module| format!("load_module \"{}\"; ", quoted(module))).unwrap_or_default();
        // Without `user`, its workers would change to an account that the sandbox lacks.
        let settings = format!(
            "{load}daemon off; pid {}; user root; error_log stderr notice;",
            instance.path("nginx.pid")
        );
        let ours = ["-e", "stderr", "-p", &instance.path(""), "-c", &instance.path(FILE), "-g", &settings];
        let theirs = run.plan.scenario.cluster.load_balancer.args.iter().map(String::as_str);
        let spec = ProcessSpec {
            args: ours.into_iter().chain(theirs).map(Into::into).collect(),
            overlay: module.map(|module| (module.clone(), module)),
            noted: log::NOTED,
            keeps_groups: true,
            ..instance.spec()
        };
        let servers = servers(&instance)?;
        Ok(Self(Rc::new(Shared {
            supervisor: instance.supervisor(spec),
            instance,
            asked: RefCell::default(),
            servers,
        })))
    }

    fn workers(&self) -> Vec<procs::Status> {
        let serving = self.processes().into_iter().filter(|(_, role)| *role == BalancerRole::Worker);
        serving.map(|(worker, _)| worker).collect()
    }

    async fn connected(&self) -> Result<Vec<SocketAddr>> {
        let master = self.supervisor().pid()?;
        Ok(spawn_blocking(move || procs::connections(master).accepted).await?)
    }
}

/// Those in its first file, each named after its node. nginx itself cannot be asked for them.
fn servers(instance: &Instance) -> Result<Vec<Server>> {
    let (files, _) = fitted(&instance.reloader.recipe(), &instance.run.plan.scenario, &instance.addresses)?;
    let mut servers = Vec::new();
    for (backend, server) in NginxSyntax.outline(&files)?.servers() {
        let node = instance.addresses.iter().find(|(node, ip)| server.address.is_of(**node, **ip));
        let ip = node.map(|(_, ip)| *ip).or(server.address.ip());
        let Some(address) = ip.zip(server.address.port).map(SocketAddr::from) else { continue };
        let name = node.map_or(address.to_string(), |(node, _)| node.to_string());
        servers.push(Server {
            backend: backend.name.clone(),
            name,
            address: Some(address),
            ..Server::default()
        });
    }
    Ok(servers)
}

impl Shared {
    /// The master replaces a worker that crashes, and only its log tells.
    async fn read_log(&self, life: &Life) {
        let recorder = &self.instance.run.recorder;
        self.asked.take();
        while life.process.exit().is_none() {
            tokio::time::sleep(READ_EVERY).await;
            for line in life.process.output().take_noted() {
                let t = recorder.now();
                match log::news(&line) {
                    Some(News::WorkerDied { pid, status }) => recorder.record(Event::Stopped {
                        t,
                        program: self.supervisor.program,
                        node: self.supervisor.node,
                        asked: life.was_asked() || self.asked.borrow().contains(&pid),
                        exit: Exit { status, log_tail: vec![line] },
                    }),
                    Some(News::Disabled { server, reason }) => {
                        let known = self.servers.iter().find(|known| known.address == server.parse().ok());
                        if let Some(known) =
                            known.filter(|known| untested(&self.instance.run, known, &self.servers).is_none())
                        {
                            let Server { backend, name, .. } = known.clone();
                            let node = api_node(&self.instance.run, known);
                            recorder.record(Event::Backend {
                                t,
                                backend,
                                server: name,
                                up: false,
                                reason,
                                node,
                            });
                        }
                    }
                    None => {}
                }
            }
        }
    }
}

#[async_trait(?Send)]
impl Component for Nginx {
    fn supervisor(&self) -> &Supervisor {
        &self.0.supervisor
    }

    /// It has no socket to ask on. It listens before it starts a worker.
    async fn answers(&self) -> Result<()> {
        ensure!(!self.workers().is_empty(), "it has no worker");
        ensure!(self.processes().iter().all(|(process, _)| !process.stopped), "it is stopped");
        Ok(())
    }

    async fn check_config(&self) -> Result<()> {
        let instance = &self.0.instance;
        for recipe in [instance.reloader.recipe()].iter().chain(&Recipe::boot(&instance.run.plan)) {
            let files = instance.reloader.install(self, recipe).await?;
            let mut spec = self.supervisor().spec.clone();
            spec.args.push("-t".into());
            let (exit, lines) = instance.try_out(spec, "-t").await?;
            if exit.status != 0 {
                let words =
                    Some(log::emergencies(&lines)).filter(|words| !words.is_empty()).unwrap_or(exit.log_tail);
                ensure!(
                    !words.iter().any(|word| word.starts_with("unknown directive \"stream\"")),
                    "this nginx has no stream module\nremove `binary` or `image`, or give one that has it"
                );
                return Err(instance.rejection(recipe, &files[0], &instance.path(FILE), &words).into());
            }
        }
        Ok(())
    }

    async fn start(&self) -> Result<()> {
        let Shared { supervisor, instance, servers, .. } = &*self.0;
        let run = &instance.run;
        servers
            .iter()
            .filter_map(|server| untested(run, server, servers))
            .for_each(|caveat| run.recorder.caveat(caveat));
        let boot = Recipe::boot(&run.plan);
        instance.reloader.install(self, boot.as_ref().unwrap_or(&instance.reloader.recipe())).await?;
        supervisor.start().await?;
        let shared = self.0.clone();
        spawn_local(async move {
            shared.supervisor.keep_running(false, async |life| shared.read_log(life).await).await
        });
        eventually(START_LIMIT, async || self.answers().await).await?;
        if boot.is_some() {
            self.reload(&|recipe| recipe, Signal::SIGHUP).await?.record(run);
        }
        Ok(())
    }

    fn pids(&self, which: ProcessSelector) -> Result<Vec<Pid>> {
        let pids: Vec<Pid> = match which {
            ProcessSelector::Worker => self.workers().iter().map(|worker| worker.pid).collect(),
            ProcessSelector::All => procs::family(self.supervisor().pid()?),
            _ => vec![self.supervisor().pid()?],
        };
        Some(pids).filter(|pids| !pids.is_empty()).context("the load balancer has no worker")
    }

    fn reloads(&self) -> Option<&dyn Reloads> {
        Some(self)
    }

    fn clients(&self) -> Option<&dyn HasClients> {
        Some(self)
    }

    fn replaces_workers(&self) -> Option<&dyn ReplacesWorkers> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl Reloads for Nginx {
    async fn reload(&self, change: &dyn Fn(Recipe) -> Recipe, signal: Signal) -> Result<Reloaded> {
        self.reloader().reload(self.supervisor(), self, change, signal).await
    }

    fn reloader(&self) -> &Reloader {
        &self.0.instance.reloader
    }

    /// Each says in its title what it is. A cache's manager counts with the master.
    fn processes(&self) -> Vec<(procs::Status, BalancerRole)> {
        let role = |process: &procs::Status| match procs::command_line(process.pid).join(" ") {
            title if title.contains("worker process is shutting down") => BalancerRole::OldWorker,
            title if title.starts_with("nginx: worker process") => BalancerRole::Worker,
            _ => BalancerRole::Master,
        };
        let master = self.supervisor().pid().ok().and_then(procs::status);
        master
            .into_iter()
            .chain(self.supervisor().workers())
            .map(|process| (process, role(&process)))
            .collect()
    }
}

#[async_trait(?Send)]
impl HasClients for Nginx {
    async fn is_idle(&self) -> Result<bool> {
        Ok(self.connected().await?.is_empty())
    }

    /// Every connection has a timer: `proxy_timeout` cannot be turned off.
    async fn expiring(&self) -> Vec<SocketAddr> {
        self.connected().await.unwrap_or_default()
    }

    /// The master has both ends of a channel for each worker, and each worker one end of every channel.
    async fn overhead(&self, role: BalancerRole) -> Option<(&'static str, u32)> {
        let ends = if role == BalancerRole::Master { 2 } else { 1 };
        Some((UNIX_SOCKET, ends * self.workers().len() as u32))
    }
}

impl ReplacesWorkers for Nginx {
    fn expect_stops(&self, workers: &[Pid]) {
        self.0
            .asked
            .borrow_mut()
            .extend(workers.iter().filter_map(|&pid| Some(procs::status(pid)?.inner_pid)));
    }
}
