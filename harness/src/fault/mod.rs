//! Injects faults, confirms them by their effect, and heals them. Each kind is one file.
//!
//! Commands come over a channel: a scenario's timeline is one sender, and `chaos up` another. Each fault runs
//! as a task of its own, so faults overlap and each heals alone.

mod aimed;
mod api_error;
mod backup;
mod context;
mod defragment;
mod drop_connections;
mod environment;
mod expire;
mod freeze;
mod hold_watch;
mod kill;
mod membership;
mod move_leader;
mod netem;
mod open_path;
mod power_off;
mod reload;
mod restart;
mod run;
mod sequence;
mod slow_disk;
mod stale_list;
mod targets;
mod trigger;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::{FutureExt, future::OptionFuture};
use tokio::{
    sync::{Mutex, mpsc, watch},
    task::spawn_local,
};

use self::context::FaultContext;
pub use self::context::Progress;
use crate::{
    cluster::Cluster,
    history::Micros,
    lab::network::Network,
    scenario::{FaultKind, Plan, When},
};

async fn play(kind: &FaultKind, context: &FaultContext) -> Result<()> {
    match kind {
        FaultKind::Netem(keys) => netem::play(keys, context).await,
        FaultKind::Partition(keys) => netem::play(&keys.as_netem(), context).await,
        FaultKind::MoveLeader(keys) => move_leader::play(keys, context).await,
        FaultKind::Reload(keys) => reload::play(keys, context).await,
        FaultKind::Kill(keys) => kill::play(keys, context).await,
        FaultKind::Freeze(keys) => freeze::play(keys, context).await,
        FaultKind::SlowDisk(keys) => slow_disk::play(keys, context).await,
        FaultKind::Defragment(keys) => defragment::play(keys, context).await,
        FaultKind::PowerOff(keys) => power_off::play(keys, context).await,
        FaultKind::DropConnections(keys) => drop_connections::play(keys, context).await,
        FaultKind::Restart(keys) => restart::play(keys, context).await,
        FaultKind::Join(keys) => membership::join(keys, context).await,
        FaultKind::Leave(keys) => membership::leave(keys, context).await,
        FaultKind::Snapshot(keys) => backup::snapshot(keys, context).await,
        FaultKind::Restore(keys) => backup::restore(keys, context).await,
        FaultKind::Expire(keys) => expire::play(keys, context).await,
        FaultKind::ApiError(keys) => api_error::play(keys, context).await,
        FaultKind::HoldWatch(keys) => hold_watch::play(keys, context).await,
        FaultKind::StaleList(keys) => stale_list::play(keys, context).await,
        FaultKind::RunCommand(keys) => run::play(keys, context).await,
        FaultKind::Sequence(steps) => sequence::play(steps, context).await,
    }
}

/// Plays a fault as a task of its own, after those that asked for `order` before it.
fn launch(Injection { kind, when, .. }: Injection, context: FaultContext, order: Arc<Mutex<()>>) {
    spawn_local(async move {
        let caught = OptionFuture::from(when.as_ref().map(|when| trigger::wait(when, &context))).await;
        let caught = match caught.transpose() {
            Ok(caught) => caught,
            Err(error) => return context.give_up(error),
        };
        context.await_turn(order).await;
        let played = async { play(&kind, &context).await.unwrap_or_else(|error| context.give_up(error)) };
        let handle = context.handle();
        tokio::join!(played, handle.in_force().map(|_| drop(caught)));
    });
}

pub struct Injection {
    pub kind: FaultKind,
    /// Holds the files that the fault names.
    pub plan: Rc<Plan>,
    /// When it was planned, from the trial's start. One with no such time heals by itself after its `length`.
    pub at: Option<Micros>,
    pub when: Option<When>,
    /// For how long it is planned to hold.
    pub length: Option<Duration>,
    /// Decides its random choices.
    pub seed: u64,
}

/// One injected fault.
#[derive(Clone)]
pub struct FaultHandle {
    pub id: u32,
    pub progress: watch::Receiver<Progress>,
}

enum Command {
    Inject(u32, Box<Injection>, watch::Sender<Progress>),
    Heal(u32),
}

/// The sending end of the channel.
pub struct Faults {
    commands: mpsc::UnboundedSender<Command>,
    /// Those not yet over.
    handles: RefCell<Vec<FaultHandle>>,
    /// From which every fault's context is made.
    root: Rc<FaultContext>,
}

impl Faults {
    pub fn start(cluster: Rc<Cluster>, network: Rc<Network>) -> Self {
        let (commands, queue) = mpsc::unbounded_channel();
        let root = Rc::new(FaultContext::root(cluster, network));
        spawn_local(serve(queue, root.clone()));
        Self { commands, handles: RefCell::default(), root }
    }

    pub fn inject(&self, injection: Injection) -> FaultHandle {
        let (report, progress) = watch::channel(Progress::default());
        let handle = FaultHandle { id: self.root.next_id(), progress };
        let _ = self.commands.send(Command::Inject(handle.id, Box::new(injection), report));
        let mut handles = self.handles.borrow_mut();
        handles.retain(|handle| !handle.is_over());
        handles.push(handle.clone());
        handle
    }

    pub fn heal(&self, handle: &FaultHandle) {
        let _ = self.commands.send(Command::Heal(handle.id));
    }

    /// While this is so, no fault waits for its `when`.
    pub fn set_time_is_up(&self, is_up: bool) {
        self.root.shared.time_is_up.send_replace(is_up);
    }

    pub fn active(&self) -> Vec<FaultHandle> {
        self.handles.borrow().iter().filter(|handle| !handle.is_over()).cloned().collect()
    }

    /// Heals what is active, and waits until each healing has been confirmed or given up.
    pub async fn heal_all(&self) {
        let active = self.active();
        active.iter().for_each(|handle| self.heal(handle));
        for handle in active {
            handle.over().await;
        }
    }
}

impl FaultHandle {
    pub fn is_over(&self) -> bool {
        self.progress.has_changed().is_err()
    }

    async fn until(&self, holds: impl FnMut(&Progress) -> bool) -> Progress {
        let _ = self.progress.clone().wait_for(holds).await;
        self.progress.borrow().clone()
    }

    /// Waits until it waits for its `when`, or is in force.
    pub async fn armed(&self) -> Progress {
        self.until(|progress| progress.is_armed || progress.is_in_force).await
    }

    /// Waits until it acts or has failed to. One that is aimed at requests does before any has met it.
    async fn in_force(&self) -> Progress {
        self.until(|progress| progress.is_in_force).await
    }

    /// Waits until what is to follow a fault of this kind may begin.
    pub async fn in_place(&self, kind: &FaultKind) -> Progress {
        if kind.aim().is_some() { self.in_force().await } else { self.injected().await }
    }

    /// Waits until it is known whether the fault had its effect.
    pub async fn injected(&self) -> Progress {
        self.until(|progress| progress.injected.is_some()).await
    }

    pub async fn over(&self) -> Progress {
        self.until(|_| false).await
    }
}

async fn serve(mut queue: mpsc::UnboundedReceiver<Command>, root: Rc<FaultContext>) {
    let order = Arc::new(Mutex::new(()));
    let mut heal_signals: BTreeMap<u32, watch::Sender<bool>> = BTreeMap::new();
    while let Some(command) = queue.recv().await {
        heal_signals.retain(|_, signal| !signal.is_closed());
        match command {
            Command::Heal(id) => drop(heal_signals.get(&id).map(|signal| signal.send(true))),
            Command::Inject(id, injection, report) => {
                let (signal, heal) = watch::channel(false);
                heal_signals.insert(id, signal);
                let context = root.planned(id, &injection, heal, report);
                launch(*injection, context, order.clone());
            }
        }
    }
}
