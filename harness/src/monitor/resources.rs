//! Records each second the memory and CPU of etcd and the apiservers, and the size of each database.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};

use nix::unistd::Pid;

use crate::{
    cluster::{Cluster, Component, Supervisor},
    history::{Event, Micros, Usage},
    lab::procs,
    scenario::{Node, Program},
};

pub struct Resources {
    cluster: Rc<Cluster>,
    since: Cell<Micros>,
    /// Each process's peak of memory and its CPU time, at `since`.
    before: RefCell<HashMap<Pid, (u64, Duration)>>,
    /// The largest that each member has reported since then.
    db_sizes: RefCell<HashMap<Node, u64>>,
}

impl Resources {
    pub(super) fn new(cluster: Rc<Cluster>) -> Self {
        let since = cluster.run.recorder.now().into();
        let resources = Self { cluster, since, before: RefCell::default(), db_sizes: RefCell::default() };
        resources.read();
        resources
    }

    pub(super) async fn watch(self: Rc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.sample();
        }
    }

    pub(super) fn note_db_size(&self, node: Node, size: u64) {
        self.db_sizes.borrow_mut().entry(node).and_modify(|known| *known = size.max(*known)).or_insert(size);
    }

    pub fn sample(&self) {
        let recorder = &self.cluster.run.recorder;
        let t = recorder.now();
        recorder.record(Event::Usage { t, since: self.since.replace(t), of: self.read() });
    }

    fn read(&self) -> Vec<Usage> {
        let before = self.before.take();
        let db_sizes = self.db_sizes.take();
        let usage = |supervisor: &Supervisor| {
            let Supervisor { program, node, .. } = *supervisor;
            let pid = supervisor.pid().ok()?;
            let status = procs::status(pid)?;
            let cpu = procs::cpu_time(pid)?;
            self.before.borrow_mut().insert(pid, (status.peak, cpu));
            let (peak_before, cpu_before) = before.get(&pid).copied().unwrap_or_default();
            Some(Usage {
                program,
                node,
                // A new peak was reached since the last sample, however briefly.
                memory: if status.peak > peak_before { status.peak } else { status.resident },
                cpu: cpu.saturating_sub(cpu_before).into(),
                db_size: db_sizes.get(&node).copied().filter(|_| program == Program::ETCD),
            })
        };
        let supervisors = self.cluster.components().map(Component::supervisor);
        supervisors
            .filter(|one| [Program::ETCD, Program::APISERVER].contains(&one.program))
            .filter_map(usage)
            .collect()
    }
}
