//! Injects faults, confirms them by their effect, and heals them. Each kind is one file.
//!
//! Commands come over a channel: a scenario's timeline is one sender, and `chaos up` another. Each fault runs
//! as a task of its own, so faults overlap and each heals alone.

mod backup;
mod context;
mod defragment;
mod drop_connections;
mod environment;
mod expire;
mod freeze;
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
mod targets;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc, time::Duration};

use anyhow::Result;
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
    scenario::{FaultKind, Plan},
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
        FaultKind::RunCommand(keys) => run::play(keys, context).await,
        FaultKind::Sequence(steps) => sequence::play(steps, context).await,
    }
}

/// Plays a fault as a task of its own, after those that asked for `order` before it.
fn launch(kind: FaultKind, context: FaultContext, order: Arc<Mutex<()>>) {
    spawn_local(async move {
        context.await_turn(order).await;
        if let Err(error) = play(&kind, &context).await {
            context.give_up(error);
        }
    });
}

pub struct Injection {
    pub kind: FaultKind,
    /// Holds the files that the fault names.
    pub plan: Rc<Plan>,
    /// When it was planned, from the trial's start.
    pub at: Option<Micros>,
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
    fn is_over(&self) -> bool {
        self.progress.has_changed().is_err()
    }

    /// Waits until it is known whether the fault had its effect.
    pub async fn injected(&self) -> Progress {
        let _ = self.progress.clone().wait_for(|progress| progress.injected.is_some()).await;
        self.progress.borrow().clone()
    }

    pub async fn over(&self) -> Progress {
        let _ = self.progress.clone().wait_for(|_| false).await;
        self.progress.borrow().clone()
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
                launch(injection.kind, context, order.clone());
            }
        }
    }
}
