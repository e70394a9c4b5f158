//! One replica of a user's program, and all that a kubelet would do for it: restarts, and the readiness probe.

use std::{
    cell::{Cell, RefCell},
    net::{IpAddr, SocketAddr},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    sync::watch,
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

use super::{
    relay::{self, Certificates, Ledger},
    surroundings::Surroundings,
};
use crate::{
    cluster::{Call, Client, Component, Endpoint, Life, RunContext, Supervisor, describe, was_cut},
    history::{Event, Exit, ReplicaState},
    lab::{Process, procs, service_address, sockets},
    scenario::{Http, Node, ProcessSelector, Program, RestartPolicy, UserProgram},
};

/// With nothing else to go by, one that has run for this long is ready.
const LEAST_UPTIME: Duration = Duration::from_secs(1);
const PROBE_LIMIT: Duration = Duration::from_secs(1);
const PROBE_EVERY: Duration = Duration::from_secs(1);
const PROBE_EVERY_UNTIL_READY: Duration = Duration::from_millis(100);
/// As a kubelet's `failureThreshold`.
const FAILURES_TO_UNREADY: u32 = 3;
/// A shorter life than this may be one of a crash loop.
const SHORT_LIFE: Duration = Duration::from_secs(30);
const STOP_LIMIT: Duration = Duration::from_secs(5);

pub struct Replica {
    supervisor: Supervisor,
    run: Rc<RunContext>,
    pub surroundings: Surroundings,
    /// None with `record: false`.
    pub ledger: Option<Arc<Ledger>>,
    pub state: watch::Sender<State>,
    /// None until somebody has held the program's lease.
    pub is_holder: Cell<Option<bool>>,
    /// Why its probe last failed.
    complaint: RefCell<String>,
}

#[derive(Clone, Default)]
pub struct State {
    pub is_ready: bool,
    /// None while it is not running.
    pub since: Option<Instant>,
    /// How often it has exited unasked, and how it last did.
    pub exits: u32,
    pub last_exit: Option<Exit>,
    /// For how long it must run to show that it is in no crash loop.
    probation: Duration,
}

impl Replica {
    pub fn new(run: &Rc<RunContext>, node: Node, may_be_aimed_at: impl Fn(&str) -> bool) -> Result<Self> {
        let program = run.plan.topology.replica_of(node).context("the node is no replica")?;
        let surroundings = Surroundings::new(run, program, node);
        let keys = surroundings.keys();
        let aims = may_be_aimed_at(program).then(|| run.aims.clone());
        let ledger =
            || Arc::new(Ledger::new(run.recorder.clone(), program, node, keys.lease.clone()).with_aims(aims));
        Ok(Self {
            supervisor: Supervisor::new(run, Program::REPLICA, node, surroundings.spec()?)
                .without_recording(),
            run: run.clone(),
            ledger: keys.record.then(ledger),
            surroundings,
            state: watch::Sender::default(),
            is_holder: Cell::default(),
            complaint: RefCell::default(),
        })
    }

    pub fn node(&self) -> Node {
        self.supervisor.node
    }

    pub fn address(&self) -> IpAddr {
        self.run.lab.host(self.node()).address
    }

    fn keys(&self) -> &UserProgram {
        self.surroundings.keys()
    }

    /// Gives it its files and its way to the API.
    pub async fn prepare(&self, token: &str) -> Result<()> {
        self.surroundings.write_files(token)?;
        let host = self.run.lab.host(self.node());
        let api = self.surroundings.api_address();
        let balancer = self.run.balancer_address();
        service_address::free_low_ports(host).await;
        match &self.ledger {
            Some(ledger) => {
                relay::start(host, api, balancer, Certificates::of(&self.run.pki), ledger.clone()).await
            }
            None => service_address::translate(host, api.ip(), balancer).await,
        }
    }

    /// From now on it is kept running.
    pub async fn launch(self: Rc<Self>) -> Result<()> {
        self.supervisor.start().await?;
        spawn_local(async move {
            let restarts = self.keys().restart == RestartPolicy::Always;
            if let Err(error) =
                self.supervisor.keep_running(restarts, async |life| self.follow(life).await).await
            {
                self.run
                    .recorder
                    .doubt(None, format!("{} could not be started again: {error:#}", self.supervisor));
            }
        });
        Ok(())
    }

    fn record(&self, what: ReplicaState) {
        let recorder = &self.run.recorder;
        let program = self.surroundings.program.clone();
        recorder.record(Event::Replica {
            t: recorder.now(),
            program,
            node: self.node(),
            what,
            critical: true,
        });
    }

    async fn follow(&self, life: &Life) {
        let since = Instant::now();
        self.ledger.iter().for_each(|ledger| ledger.attend(life));
        self.state
            .send_modify(|state| *state = State { is_ready: false, since: Some(since), ..state.clone() });
        self.record(ReplicaState::Started);
        let exit = tokio::select! {
            exit = life.process.wait() => exit,
            never = self.keep_probing(&life.process, since) => never,
        };
        let asked = life.was_asked();
        self.state.send_modify(|state| {
            state.is_ready = !asked && exit.status == 0 && self.keys().restart == RestartPolicy::Never;
            state.since = None;
            // One exit may be a lost lease. After a second in a row, the next life must be longer than the last.
            let life = since.elapsed();
            state.probation = if asked || life >= SHORT_LIFE {
                Duration::ZERO
            } else if state.probation.is_zero() {
                life.min(3 * LEAST_UPTIME) + 2 * LEAST_UPTIME
            } else {
                life + 2 * LEAST_UPTIME
            };
            if !asked {
                state.exits += 1;
                state.last_exit = Some(exit.clone());
            }
        });
        self.record(ReplicaState::Exited { asked, exit });
    }

    async fn keep_probing(&self, process: &Process, since: Instant) -> Exit {
        let mut failures = 0;
        loop {
            let probed = self.probe(process, since).await;
            failures = if probed.is_ok() { 0 } else { failures + 1 };
            if let Err(error) = &probed {
                self.complaint.replace(describe(error));
            }
            let was_ready = self.state.borrow().is_ready;
            let is_ready = probed.is_ok() || (was_ready && failures < FAILURES_TO_UNREADY);
            if is_ready != was_ready {
                self.state.send_modify(|state| state.is_ready = is_ready);
                self.record(if is_ready { ReplicaState::Ready } else { ReplicaState::Unready });
            }
            sleep(if is_ready { PROBE_EVERY } else { PROBE_EVERY_UNTIL_READY }).await;
        }
    }

    async fn probe(&self, process: &Process, since: Instant) -> Result<()> {
        let keys = self.keys();
        let has_settled = since.elapsed() >= LEAST_UPTIME;
        ensure!(!keys.is_job(), "it has not ended; if it is not meant to, give it `ready`");
        if let Some(url) = &keys.ready.http {
            let ask = async |address: IpAddr| {
                let local = self.run.local_endpoint(self.node(), 0, Http::One);
                let client = Client::new(Endpoint {
                    address: SocketAddr::new(address, url.port.get()),
                    tls: None,
                    ..local
                });
                client.call(&Call::get(&url.path), PROBE_LIMIT).await
            };
            let reply = match ask(self.address()).await {
                Err(error) if !was_cut(&error) => ask(self.run.loopback).await,
                reply => reply,
            };
            let status = reply.with_context(|| format!("a GET of {url} failed"))?.status;
            ensure!(status.as_u16() < 400, "a GET of {url} gave {status}");
        } else if let Some(line) = &keys.ready.line {
            // Many a program prints its line only once it leads.
            let is_standby = has_settled && self.is_holder.get() == Some(false);
            ensure!(process.output().is_ready() || is_standby, "it has not printed \"{line}\"");
        } else if keys.serves.is_empty() {
            ensure!(has_settled, "it has only just started");
        }
        for served in &keys.serves {
            let port = SocketAddr::new(self.address(), served.port.get());
            ensure!(
                sockets::listens(&self.run.lab.host(self.node()).namespace, port).await?,
                "it does not listen on {port}"
            );
        }
        Ok(())
    }

    pub fn is_over(&self) -> bool {
        self.has_ended() || self.supervisor.is_gone.get()
    }

    /// Why it does not count as ready.
    pub fn unreadiness(&self) -> Option<String> {
        let state = self.state.borrow();
        let status = state.last_exit.as_ref().map_or(0, |exit| exit.status);
        let exited = match state.exits {
            1 => format!("it exited with status {status}"),
            exits => format!("it has exited {exits} times, last with status {status}"),
        };
        match state.since {
            None if state.is_ready => None,
            None if self.has_ended() => Some(exited),
            _ if self.supervisor.is_gone.get() => {
                self.keys().is_job().then(|| "its machine was powered off before it had ended".to_owned())
            }
            None if state.exits == 0 || self.supervisor.kills.get() > 0 => {
                Some("it is not running".to_owned())
            }
            None => Some(exited),
            Some(since) if since.elapsed() < state.probation => Some(exited),
            Some(_) => (!state.is_ready).then(|| self.complaint.borrow().clone()),
        }
    }

    /// Records how the run leaves it.
    pub fn leave(&self, unready: Option<String>) {
        let log_tail =
            self.supervisor.last_process().map(|process| process.output().log_tail()).unwrap_or_default();
        self.record(ReplicaState::Left { unready, log_tail });
    }

    /// For good.
    pub async fn stop(&self) {
        self.supervisor.kills.update(|kills| kills + 1);
        let Some(process) = self.supervisor.process() else { return };
        self.supervisor.expect_stop();
        self.pids(ProcessSelector::All).into_iter().flatten().for_each(|pid| _ = kill(pid, Signal::SIGTERM));
        let _ = timeout(STOP_LIMIT, process.wait()).await;
        process.signal(Signal::SIGKILL);
        let _ = timeout(STOP_LIMIT, process.wait()).await;
    }
}

#[async_trait(?Send)]
impl Component for Replica {
    fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    async fn answers(&self) -> Result<()> {
        self.supervisor.is_awake()
    }

    async fn check_ready(&self, _: Duration) -> Result<()> {
        self.unreadiness().map_or(Ok(()), |why| Err(anyhow::anyhow!(why)))
    }

    /// The program itself. All that it started goes with it.
    fn pids(&self, _: ProcessSelector) -> Result<Vec<Pid>> {
        let first = self.supervisor.pid()?;
        let under_our_init =
            procs::children(first).first().map(|child| child.pid).filter(|_| self.keys().image.is_none());
        Ok(vec![under_our_init.unwrap_or(first)])
    }

    fn pids_to_freeze(&self, _: ProcessSelector) -> Result<Vec<Pid>> {
        Ok(procs::family(self.supervisor.pid()?))
    }

    fn has_ended(&self) -> bool {
        let state = self.state.borrow();
        state.since.is_none() && state.exits > 0 && self.keys().restart == RestartPolicy::Never
    }

    fn holds_lease(&self) -> bool {
        self.is_holder.get() == Some(true)
    }

    fn wipe(&self) -> Result<()> {
        self.surroundings.make_data_folder()
    }
}
