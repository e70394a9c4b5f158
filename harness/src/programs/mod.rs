//! Users' own programs, unmodified. Each replica has a node of its own and sees the API as a pod does, and its requests
//! are recorded as it feels them.

mod afresh;
mod lease;
mod objects;
mod program;
pub mod relay;
mod replica;
mod surroundings;

use std::{cell::RefCell, rc::Rc, time::Duration};

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};

use self::program::Program;
pub use self::{
    afresh::{Absence, SavedData},
    program::NeverReady,
    replica::Replica,
};
use crate::{
    cluster::{
        Cluster,
        samples::{Ending, Follower},
    },
    history::Micros,
};

/// For a request that is under way when a trial's time is up, or when the run ends.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

pub struct Programs {
    cluster: Rc<Cluster>,
    all: Vec<Rc<Program>>,
    samples: RefCell<Vec<Follower>>,
}

impl Programs {
    /// Starts nothing.
    pub fn new(cluster: &Rc<Cluster>) -> Self {
        let all = cluster.run.plan.scenario.programs.keys().map(|name| Rc::new(Program::new(cluster, name)));
        Self { cluster: cluster.clone(), all: all.collect(), samples: RefCell::default() }
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.all.iter().flat_map(|program| &program.replicas).map(Rc::as_ref)
    }

    /// Returns when it is ready, which a job is once it has ended.
    pub async fn start(&self, name: &str) -> Result<()> {
        for program in self.all.iter().filter(|program| program.name == name) {
            self.launch(program).await?;
            program.wait_ready().await?;
        }
        Ok(())
    }

    /// Those that no step has started.
    pub async fn start_all_but_jobs(&self) -> Result<()> {
        let rest: Vec<_> =
            self.all.iter().filter(|program| !program.has_started() && !program.keys().is_job()).collect();
        for program in &rest {
            self.launch(program).await?;
        }
        try_join_all(rest.iter().map(|program| program.wait_ready())).await?;
        self.cluster.spread_authority().await
    }

    /// Those that no step has started run beside the phases.
    pub async fn start_jobs(&self) -> Result<()> {
        for program in self.all.iter().filter(|program| !program.has_started()) {
            self.launch(program).await?;
        }
        Ok(())
    }

    async fn launch(&self, program: &Rc<Program>) -> Result<()> {
        program.prepare().await?;
        for replica in &program.replicas {
            if let Some(ledger) = replica.ledger.clone() {
                self.cluster.hurry_when(move |from, until| ledger.is_troubled(from, until));
            }
            let file = replica.surroundings.samples_file();
            self.samples.borrow_mut().push(Follower::start(
                &file,
                &program.name,
                self.cluster.run.recorder.clone(),
            )?);
        }
        program.launch().await
    }

    /// After a trial, gives them time to get over it. A job is waited for only after the last.
    pub async fn settle(&self, lifted: Option<Micros>, is_last: bool) {
        let now = self.cluster.run.recorder.now();
        let settle = async |program: &Rc<Program>| {
            // Only a renewal from now on shows that the holder has not hung.
            let since = if is_last { Some(now) } else { lifted.filter(|_| !program.keys().is_job()) };
            if let Some(since) = since {
                program.settle(since).await;
            }
            program.requests_ended(now, ANSWER_LIMIT).await;
        };
        join_all(self.all.iter().map(settle)).await;
    }

    /// Records how each replica is left, and stops it. With `haste` the run was cut short, and none had time to recover.
    pub async fn stop(self, haste: Option<Duration>) {
        let now = self.cluster.run.recorder.now();
        join_all(self.all.iter().map(|program| program.requests_ended(now, haste.unwrap_or(ANSWER_LIMIT))))
            .await;
        if haste.is_none() {
            join_all(self.all.iter().map(|program| program.settle(Micros(0)))).await;
        }
        for program in &self.all {
            for replica in &program.replicas {
                replica.ledger.iter().for_each(|ledger| ledger.close(now));
                let unready = replica.unreadiness().or(program.lapse().filter(|_| !replica.is_over()));
                if haste.is_none() || unready.is_none() {
                    replica.leave(unready);
                }
            }
        }
        join_all(self.all.iter().map(|program| program.stop())).await;
        join_all(
            self.samples
                .take()
                .into_iter()
                .map(|samples| samples.finish(Ending { load_stopped: now, was_stopped: true })),
        )
        .await;
    }
}
