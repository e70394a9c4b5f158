//! The real keepalived on each replica of the load balancer, which moves the shared address between them.
//!
//! keepalived runs its scripts itself. Each sees only its own node's load balancer among the processes.

mod adapt;
mod config;
mod replica;
mod services;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use nix::{sys::signal::Signal, unistd::Pid};
use tokio::{task::spawn_local, time::Instant};

pub use self::{
    config::{Config, config},
    replica::Replica,
};
use super::template::regex;
use crate::{
    cluster::{Cluster, Component, Life, RunContext, Supervisor, poll},
    history::quote,
    lab::{ProcessSpec, beside, procs, shared_address},
    scenario::{Node, ProcessSelector, Program},
};

/// Three of the longest `advert_int` in use, and scripts that must pass a few times.
const ELECTION_LIMIT: Duration = Duration::from_secs(25);
/// A replica that starts a little later may yet take the address from the first.
const SETTLED: Duration = Duration::from_secs(1);
/// What a replica needs, with the usual settings, to pass its script and to take the address back.
const TAKEOVER: Duration = Duration::from_secs(7);
const READ_EVERY: Duration = Duration::from_millis(50);
/// "Ignoring" comes with and without its capital.
const NOTED: &[&str] =
    &["VRRP_Script(", "now returning", "Unknown keyword", "disabling", "gnoring", "not used"];

pub struct Keepalived {
    supervisor: Supervisor,
    run: Rc<RunContext>,
    stop_file: PathBuf,
    /// Whether each script passed when it last ran.
    scripts: RefCell<BTreeMap<String, bool>>,
    /// Whether it alone had the address at the start.
    held_first: Cell<bool>,
}

impl Keepalived {
    pub fn new(run: &Rc<RunContext>, node: Node) -> Result<Self> {
        let keys = &run.plan.scenario.cluster.load_balancer;
        let balancer =
            run.binaries.programs[&keys.kind().tool()].path.file_name().unwrap_or_default().to_string_lossy();
        let config = config(Replica {
            plan: &run.plan,
            node,
            addresses: &run.addresses(),
            launcher: &beside::launcher(),
            balancer: &balancer,
            has_multicast: run.binaries.images.is_empty(),
        })?;
        config.caveats.iter().for_each(|caveat| run.recorder.caveat(caveat));

        let name = format!("keepalived-{node}");
        let mut scripts = BTreeMap::new();
        for (number, (path, text)) in (1..).zip(config.scripts) {
            let file = run.out.join(format!("config/{name}-script-{number}"));
            fs::write(&file, text)
                .and_then(|()| fs::set_permissions(&file, Permissions::from_mode(0o755)))?;
            scripts.insert(path, file);
        }
        let private = |extension: &str| run.lab.scratch().join(&name).with_extension(extension);
        fs::write(run.out.join(format!("config/{name}.conf")), &config.text)?;
        fs::write(private("conf"), &config.text)?;
        // On a host that has the account `keepalived_script`, it would try to run scripts as that.
        fs::write(
            private("main"),
            format!("global_defs {{\n  script_user root\n}}\ninclude {}\n", private("conf").display()),
        )?;

        let flags =
            ["--dont-fork", "--dont-respawn", "--log-console", "--no-syslog", "--vrrp"].map(str::to_owned);
        let files = [("use-file", "main"), ("pid", "pid"), ("vrrp_pid", "vrrp")]
            .map(|(flag, extension)| format!("--{flag}={}", private(extension).display()));
        let view = beside::View { scripts, log: run.log(&format!("{name}-scripts")) };
        let spec = ProcessSpec {
            args: flags.iter().chain(&files).chain(&keys.keepalived.args).map(Into::into).collect(),
            env: vec![
                view.variable(),
                (services::STOP_FILE.to_owned(), private("stop").into()),
                ("PATH".to_owned(), crate::tools::path_with_tools()),
            ],
            dir: Some(run.plan.dir().to_owned()),
            noted: NOTED,
            // Where it cannot set a script's groups, it takes the script to have passed.
            keeps_groups: true,
            ..ProcessSpec::default()
        };
        Ok(Self {
            supervisor: Supervisor::new(run, Program::KEEPALIVED, node, spec),
            run: run.clone(),
            stop_file: private("stop"),
            scripts: RefCell::default(),
            held_first: Cell::default(),
        })
    }

    /// keepalived skips what it does not understand and runs on, so what it says of that must reach the result.
    async fn follow(&self, life: &Life) {
        let result =
            regex(r"VRRP_Script\((.*)\) (succeeded|failed|timed_out)|Script `(.*)` now returning (\d+)");
        let place = regex(r"^.*?\d{4}: (\(\S*: (Line \d+)\))?");
        let recorder = &self.run.recorder;
        while life.process.exit().is_none() {
            tokio::time::sleep(READ_EVERY).await;
            if fs::remove_file(&self.stop_file).is_ok() {
                self.supervisor.expect_stop();
                life.process.signal(Signal::SIGTERM);
                recorder
                    .caveat(format!("A script stopped {}, and nothing started it again.", self.supervisor));
            }
            for line in life.process.output().take_noted() {
                let said = format!("keepalived said: {}", place.replace(&line, "$2").trim());
                if let Some(found) = result.captures(&line) {
                    let text = |group: usize| {
                        found.get(group).or(found.get(group + 2)).map_or("", |text| text.as_str())
                    };
                    self.scripts
                        .borrow_mut()
                        .insert(text(1).to_owned(), ["succeeded", "0"].contains(&text(2)));
                } else if line.contains("disabling") && line.to_lowercase().contains("script") {
                    recorder.doubt(None, said);
                } else {
                    recorder.caveat(said);
                }
            }
        }
    }
}

/// Returns when the address has found its holder, or has had its time to.
pub(super) async fn start_all(cluster: &Cluster) -> Result<()> {
    let run = &cluster.run;
    let all: Vec<Rc<Keepalived>> = cluster.components_of().collect();
    let Some(first) = all.first() else { return Ok(()) };
    for one in all.iter().cloned() {
        one.supervisor.start().await?;
        spawn_local(
            async move { one.supervisor.keep_running(false, async |life| one.follow(life).await).await },
        );
    }
    let elected = wait_for_calm(run, SETTLED).await;
    let holders = run.vip_holders().await;
    all.iter().for_each(|one| one.held_first.set(holders == [one.supervisor.node]));
    let failing = |one: &Rc<Keepalived>| {
        let scripts = one.scripts.borrow();
        let names = scripts.iter().filter(|(_, passed)| !**passed);
        names.map(|(name, _)| format!("`{name}` on {}", one.supervisor.node)).collect::<Vec<_>>()
    };
    let failing: Vec<String> = all.iter().flat_map(failing).collect();
    if holders.len() > 1 {
        let names: Vec<String> = holders.iter().map(Node::to_string).collect();
        run.recorder.doubt(None, format!(
            "With no fault, the replicas do not agree on who holds the shared address: {} each have it. Compare their \
             `virtual_router_id` and `authentication`.",
            names.join(", ")
        ));
    }
    let why = format!(
        "with no fault, keepalived's script failed: {}; see logs/keepalived-lb*-scripts.log",
        failing.join(", ")
    );
    match (elected, failing.is_empty()) {
        (Ok(()), true) => {}
        (Ok(()), false) => {
            run.recorder.doubt(None, format!("Not every replica was fit to take the address: {why}."))
        }
        (Err(_), false) => bail!("no replica took the shared address: {why}"),
        (Err(_), true) => {
            let said = first
                .supervisor
                .last_process()
                .map(|process| process.output().log_tail())
                .unwrap_or_default();
            bail!("no replica kept the shared address{}", quote(&said));
        }
    }
    Ok(())
}

/// After a healing, waits for the address to go back if it is going to, so that this counts with the fault.
pub async fn settle(cluster: &Cluster) {
    let first = cluster.components_of::<Keepalived>().filter(|one| one.held_first.get());
    let first: Vec<Node> = first.map(|one| one.supervisor.node).collect();
    let is_back = async || {
        ensure!(cluster.run.vip_holders().await == first);
        Ok(())
    };
    tokio::select! {
        Ok(()) = poll(ELECTION_LIMIT, READ_EVERY, is_back) => {}
        _ = wait_for_calm(&cluster.run, TAKEOVER) => {}
    }
}

/// Until one replica has had the address for so long, or several have had it for as long as a takeover takes.
async fn wait_for_calm(run: &RunContext, calm: Duration) -> Result<()> {
    let mut last = Vec::new();
    let mut since = Instant::now();
    let is_calm = async || {
        let holders = run.vip_holders().await;
        if holders != last {
            last = holders;
            since = Instant::now();
        }
        ensure!(!last.is_empty() && since.elapsed() > if last.len() == 1 { calm } else { TAKEOVER });
        Ok(())
    };
    poll(ELECTION_LIMIT, READ_EVERY, is_calm).await
}

#[async_trait(?Send)]
impl Component for Keepalived {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        let vrrp = *self.supervisor.workers().first().context("it has no VRRP process")?;
        ensure!(!vrrp.stopped, "it is stopped");
        Ok(())
    }

    /// VRRP's comes first: it would answer its parent's death by giving the address up in good order.
    fn pids(&self, _: ProcessSelector) -> Result<Vec<Pid>> {
        let parent = self.supervisor.pid()?;
        Ok(procs::children(parent).iter().map(|child| child.pid).chain([parent]).collect())
    }

    async fn lose_power(&self) -> Result<()> {
        shared_address::remove(self.run.lab.host(self.supervisor.node), self.run.balancer_address().ip())
            .await
    }
}
