//! The load balancer: a real HAProxy in master-worker mode, as PID 1 of its own namespace, as kind runs it.

mod adapt;
mod attached;
mod command;
mod config;
mod go_template;
pub mod master;
mod projection;
mod reload;
mod render;
mod start;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, Permissions},
    net::IpAddr,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use tokio::sync::Mutex;

pub use self::{
    adapt::{Adapted, Conditions, adapt},
    command::Shipped,
    reload::Reloaded,
    render::{Base, Recipe},
};
use self::{
    command::Command,
    master::{Master, Server, Stats},
};
use super::{Supervisor, RunContext};
use crate::{
    lab::{ProcessSpec, procs, sandbox},
    scenario::{Node, Preset, Tool},
};

const START_LIMIT: Duration = Duration::from_secs(10);
/// Under a higher limit a configuration without `maxconn` would really take the memory that it is tested for.
const SAFE_LIMIT: u64 = 1 << 21;

pub struct Balancer {
    pub supervisor: Supervisor,
    pub master: Master,
    /// Held during a reload, and by whoever must not see one half done.
    pub turn: Mutex<()>,
    run: Rc<RunContext>,
    command: Command,
    addresses: BTreeMap<Node, IpAddr>,
    limit: u64,
    run_dir: PathBuf,
    file: PathBuf,
    /// What the running worker was made from.
    recipe: RefCell<Recipe>,
    /// Each text that it has been given, and the name in the results of the last.
    versions: RefCell<Vec<String>>,
    saved_as: RefCell<String>,
}

/// The descriptor limit that the load balancer gets on this host.
pub fn descriptor_limit(nofile: Option<u64>) -> u64 {
    sandbox::descriptor_limit().min(SAFE_LIMIT).min(nofile.unwrap_or(u64::MAX))
}

impl Balancer {
    pub(super) fn new(run: &Rc<RunContext>) -> Result<Self> {
        let cluster = &run.plan.scenario.cluster;
        let keys = &cluster.load_balancer;
        let run_dir = run.lab.scratch().join("lb");
        // An image may run HAProxy as any user.
        fs::create_dir(&run_dir)
            .and_then(|()| fs::set_permissions(&run_dir, Permissions::from_mode(0o777)))?;
        let (file, master) = (run_dir.join("haproxy.cfg"), Master(run_dir.join("master.sock")));
        let limit = descriptor_limit(keys.nofile);
        if let Some(nofile) = keys.nofile.filter(|nofile| *nofile > limit) {
            run.recorder.caveat(format!(
                "The load balancer ran with a limit of {limit} descriptors, the most it can have here; its memory is projected to `nofile: {nofile}`."
            ));
        }
        let (command, moved) = Command::new(run.binaries.shipped.clone(), &keys.args, &run_dir);
        moved.into_iter().for_each(|caveat| run.recorder.caveat(caveat));
        let mut recipe = Recipe::initial(&run.plan);
        // `stock` stands for what kind and CAPD give a cluster, and an attached one has the real thing.
        if let (Base::Preset(Preset::Stock), Some(attached)) = (&recipe.base, &run.attached) {
            let text = attached.discovered.haproxy.clone().unwrap_or_default();
            recipe.base = Base::Given { name: "the cluster's own file".to_owned(), text };
        }
        let spec = ProcessSpec {
            dir: Some(run.plan.dir().to_owned()),
            as_init: true,
            nofile: Some(limit),
            ..ProcessSpec::default()
        };
        Ok(Self {
            supervisor: Supervisor::new(run, Tool::Haproxy, Node::Lb, command.serve(&file, &master, &spec))?,
            master,
            command,
            turn: Mutex::default(),
            run: run.clone(),
            addresses: cluster.nodes().into_iter().map(|node| (node, run.lab.host(node).address)).collect(),
            limit,
            run_dir,
            file,
            recipe: RefCell::new(recipe),
            versions: RefCell::default(),
            saved_as: RefCell::default(),
        })
    }

    /// Whether its master and its worker are at work, whatever the state of the backends.
    pub async fn answers(&self) -> Result<()> {
        if self.run.attached.is_none() {
            return self.stats().await.map(drop);
        }
        let master = self.supervisor.process().and_then(|master| procs::status(master.pid()));
        ensure!(master.into_iter().chain(self.workers()?).all(|process| !process.stopped), "it is stopped");
        Ok(())
    }

    /// The current worker's view.
    pub async fn stats(&self) -> Result<Stats> {
        self.master.stats(self.master.processes().await?.serving().context("HAProxy has no worker")?).await
    }

    /// Has every worker close the connections that it would time out anyway. Returns how many there were.
    pub async fn close_expiring(&self) -> u32 {
        let processes = self.master.processes().await.unwrap_or_default();
        let mut closed = 0;
        for &worker in processes.workers.iter().chain(&processes.old_workers) {
            closed += self.master.close_expiring(worker).await.unwrap_or(0);
        }
        closed
    }

    /// Whether a server is one of the apiservers.
    pub fn is_api(&self, server: &Server) -> bool {
        let port = self.run.plan.scenario.cluster.apiserver.port.get();
        let is_ours = |ip: IpAddr| {
            self.addresses.iter().any(|(node, address)| node.is_control_plane() && *address == ip)
        };
        server.address.is_some_and(|address| address.port() == port && is_ours(address.ip()))
    }

    /// The master's children, oldest first.
    pub fn workers(&self) -> Result<Vec<procs::Status>> {
        let workers =
            procs::children(self.supervisor.process().context("the load balancer is not running")?.pid());
        ensure!(!workers.is_empty(), "the load balancer has no worker");
        Ok(workers)
    }
}
