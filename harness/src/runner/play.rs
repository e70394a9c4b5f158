//! One run from end to end: brings everything up, plays the phases, and winds down.

use std::{fs, rc::Rc, time::Duration};

use anyhow::Result;
use futures_util::future::{OptionFuture, join_all};
use tokio::sync::watch;

use super::{Heard, Job, Task, console, partner::Partner, session::Session, timeline, verify, workload};
use crate::{
    cluster::{Cluster, Component, Etcd, Supervisor, balancer, first_crash},
    fault::Faults,
    history::{Event, Recorder},
    lab::network::Network,
    load::Loads,
    monitor::{self, FdSnapshot, Monitors, Observers},
    programs::{NeverReady, Programs},
    provision::{self, Provisioner, provision},
    scenario::{Check, FaultKind, Metric},
};

const INTERRUPTED: &str = "it was interrupted";
/// How long a run that was stopped waits for each thing that is still under way.
const HASTE: Duration = Duration::from_secs(2);
const HEAL_LIMIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Ending {
    pub cut_short: Option<String>,
    /// Of an interactive command.
    pub status: Option<i32>,
    /// Where the job asks to keep the cluster.
    pub remains: Option<Remains>,
}

pub struct Remains {
    provisioner: Box<dyn Provisioner>,
    network: Rc<Network>,
}

/// What one run leaves to the next. The network goes with it, so that no packet which it holds is lost.
pub struct Kept {
    control_planes: provision::Kept,
    network: Rc<Network>,
}

impl Remains {
    pub async fn keep(&self) -> Option<Kept> {
        self.network.heal_all().await.ok()?;
        Some(Kept { control_planes: self.provisioner.keep().await?, network: self.network.clone() })
    }
}

impl Ending {
    fn early(reason: impl Into<String>) -> Self {
        Self { cut_short: Some(reason.into()), ..Self::default() }
    }
}

pub async fn play(
    job: &Job,
    kept: Option<Kept>,
    recorder: Recorder,
    heard: watch::Receiver<Heard>,
) -> Result<Ending> {
    let plan = &job.order.plan;
    let mut partner = job.pairing.map(Partner::new).transpose()?;
    let (control_planes, network) = kept.map(|kept| (kept.control_planes, kept.network)).unzip();
    let provisioner = provision(&job.order, control_planes, recorder.clone()).await?;
    let cluster = provisioner.cluster();
    let network = match network {
        Some(network) => network,
        None => {
            let mut network = Network::new(cluster.run.lab.hosts().clone(), job.shaper, plan.seed()).await?;
            network.share(cluster.run.balancer_address().ip(), plan.topology.sharing()).await?;
            network.into()
        }
    };
    plan.warnings.iter().chain(&plan.notes).for_each(|warning| recorder.caveat(warning));
    let events = plan.scenario.plays_workload().then(|| recorder.subscribe());
    let hear = async |word: fn(&Heard) -> bool| drop(heard.clone().wait_for(word).await);
    let stopped = || hear(|heard| heard.must_stop);
    let mut session = tokio::select! {
        session = bring_up(job, &*provisioner, network.clone(), partner.as_mut()) => match session? {
            Ok(session) => session,
            Err(ending) => return Ok(ending),
        },
        _ = first_crash(cluster.front().collect()) => return Ok(Ending::early("the load balancer exited")),
        () = stopped() => return Ok(Ending::early(INTERRUPTED)),
    };

    let play = async {
        session.loads.enter(&plan.scenario.phases[0].name).await?;
        let ended = |cut_short: Option<String>| Ending { cut_short, ..Ending::default() };
        match (&job.task, events) {
            (Task::Command { words, .. }, _) => {
                console::serve(&session, words, hear(|heard| heard.has_terminal))
                    .await
                    .map(|status| Ending { status: Some(status), ..Ending::default() })
            }
            (Task::Hunt(order), Some(events)) => {
                workload::play(&session, events, Some(order)).await.map(|()| ended(None))
            }
            (_, Some(events)) => workload::play(&session, events, None).await.map(|()| ended(None)),
            (_, None) => Ok(ended(timeline::play(&mut session, partner).await.err())),
        }
    };
    let ending = tokio::select! {
        ending = play => ending?,
        crashed = unexpected_crash(cluster), if !job.task.is_interactive() => Ending::early(format!("{crashed} exited")),
        () = stopped() => Ending::early(INTERRUPTED),
    };
    wind_down(session, &*provisioner, ending.cut_short.is_some() || !matches!(job.task, Task::Play)).await;
    Ok(Ending { remains: job.keeps.then_some(Remains { provisioner, network }), ..ending })
}

/// The inner error is a finding about the load balancer or a program, which ends the run but is no failure to run.
async fn bring_up(
    job: &Job,
    provisioner: &dyn Provisioner,
    network: Rc<Network>,
    partner: Option<&mut Partner>,
) -> Result<Result<Session, Ending>> {
    let cluster = provisioner.cluster();
    let recorder = &cluster.run.recorder;
    provisioner.start().await?;
    // Only now, so that its first health checks find the apiservers well.
    if let Err(error) = balancer::start_all(cluster).await {
        if let Some(gone) = cluster.front().find(|one| one.has_started() && one.process().is_none()) {
            let _ = tokio::time::timeout(HASTE, gone.crashed()).await;
            return Ok(Err(Ending::early("the load balancer exited")));
        }
        recorder.record(Event::NeverServed { t: recorder.now(), reason: format!("{error:#}") });
        return Ok(Err(Ending::early("the load balancer never served")));
    }
    recorder.record(Event::Ready { t: recorder.now(), shaper: network.shaper().to_owned() });
    let fd_snapshot = if job.task.is_judged() { FdSnapshot::begin(cluster).await } else { None };
    let Monitors { cpu, resources, observers } = monitor::start(cluster);

    let programs = Programs::new(cluster);
    let set_up = async {
        let calm = cluster.set_up(async |name| programs.start(name).await).await?;
        programs.start_all_but_jobs().await.map(|()| calm)
    };
    let calm = match set_up.await {
        Err(error) if error.is::<NeverReady>() => return Ok(Err(Ending::early(error.to_string()))),
        calm => calm?,
    };
    if cluster.run.plan.scenario.has_fault(|kind| matches!(kind, FaultKind::StaleList(_))) {
        cluster.laggard().await?;
    }
    if let Some(partner) = partner {
        recorder.caveat("It shared the host with another run, as one side of `chaos ab`.");
        partner.meet().await;
    }
    let mut loads = Loads::prepare(cluster.clone()).await?;
    let faults = Faults::start(cluster.clone(), network);
    faults.establish_environment().await;
    loads.warm_up(&cluster.run.plan.scenario.phases[0].name).await?;
    tokio::time::sleep_until(calm).await;
    save_etcd_metrics(cluster, "start").await;
    programs.start_jobs().await?;
    let capabilities = job.order.backend.capabilities();
    Ok(Ok(Session {
        cluster: cluster.clone(),
        capabilities,
        faults,
        loads,
        programs,
        cpu,
        resources,
        observers,
        fd_snapshot,
    }))
}

/// A crash ends the run, unless `liveness` starts the program again, or a check of the scenario's own expects such crashes.
async fn unexpected_crash(cluster: &Cluster) -> &Supervisor {
    let is_expected = |supervisor: &Supervisor| {
        let allows =
            |check: &Check| check.holds(1.0) && check.labels.node.is_none_or(|node| node == supervisor.node);
        cluster
            .run
            .plan
            .scenario
            .all_checks()
            .any(|check| check.metric == Metric::crashes_of(supervisor.program) && allows(check))
    };
    let supervisors: Vec<&Supervisor> = cluster
        .components()
        .map(Component::supervisor)
        .filter(|supervisor| !supervisor.is_kept.get() && !is_expected(supervisor))
        .collect();
    if supervisors.is_empty() { std::future::pending().await } else { first_crash(supervisors).await.0 }
}

async fn wind_down(session: Session, provisioner: &dyn Provisioner, in_haste: bool) {
    let Session { cluster, faults, loads, programs, resources, observers, fd_snapshot, .. } = session;
    cluster.run.recorder.stage("finishing");
    let _ = tokio::time::timeout(HEAL_LIMIT, faults.heal_all()).await;
    let haste = in_haste.then_some(HASTE);
    loads.stop(haste).await;
    // After a workload it has been run for each play.
    if !in_haste && !cluster.run.plan.scenario.plays_workload() {
        verify::run(&cluster.run, None).await;
    }
    programs.stop(haste).await;
    resources.sample();
    tokio::join!(
        OptionFuture::from(fd_snapshot.map(|fd_snapshot| fd_snapshot.end(&cluster))),
        OptionFuture::from((!in_haste).then(|| provisioner.finish())),
        OptionFuture::from(observers.as_ref().map(Observers::finish)),
        save_etcd_metrics(&cluster, "end")
    );
}

/// For `chaos calibrate`, and for whoever wants etcd's own view.
async fn save_etcd_metrics(cluster: &Cluster, moment: &str) {
    let save = async |etcd: &Etcd| {
        let file =
            cluster.run.log(&format!("etcd-{}-{moment}", etcd.supervisor.node)).with_extension("metrics");
        anyhow::Ok(fs::write(file, etcd.metrics().await?)?)
    };
    join_all(cluster.members().map(save)).await;
}
