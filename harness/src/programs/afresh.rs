//! Between a workload's plays: stops the programs, and starts them again with the files that they had at first.

use std::{collections::HashMap, fs, path::PathBuf, rc::Rc};

use anyhow::{Context, Result};
use futures_util::future::join_all;

use super::{Programs, Replica, program::Program};
use crate::{cluster::Component, history::quote, scenario::Node};

/// One that has exited this often in a play keeps crashing.
const MOST_EXITS: u32 = 3;

/// Each replica's `CHAOS_DATA`, as an archive.
pub struct SavedData(HashMap<Node, Vec<u8>>);

/// Why the programs are not at work.
pub struct Absence {
    pub why: String,
    /// Whether no waiting will mend it.
    pub is_final: bool,
}

impl Programs {
    /// All but the jobs.
    fn lasting(&self) -> impl Iterator<Item = &Rc<Program>> {
        self.all.iter().filter(|program| !program.keys().is_job())
    }

    fn lasting_replicas(&self) -> impl Iterator<Item = &Replica> {
        self.lasting().flat_map(|program| &program.replicas).map(Rc::as_ref)
    }

    pub async fn halt(&self) {
        join_all(self.lasting_replicas().map(|replica| replica.supervisor().halt())).await;
    }

    pub fn save_data(&self) -> Result<SavedData> {
        let save = |replica: &Replica| {
            let mut archive = tar::Builder::new(Vec::new());
            archive.follow_symlinks(false);
            archive.append_dir_all(".", replica.surroundings.data_folder())?;
            anyhow::Ok((replica.node(), archive.into_inner()?))
        };
        self.lasting_replicas()
            .map(save)
            .collect::<Result<_>>()
            .map(SavedData)
            .context("cannot save `CHAOS_DATA`")
    }

    /// After `halt`.
    pub async fn start_afresh(&self, data: &SavedData) -> Result<()> {
        for replica in self.lasting_replicas() {
            replica.wipe()?;
            let mut archive = tar::Archive::new(&data.0[&replica.node()][..]);
            archive.set_preserve_permissions(true);
            archive.unpack(replica.surroundings.data_folder()).context("cannot put `CHAOS_DATA` back")?;
            replica.state.send_modify(|state| *state = Default::default());
            replica.supervisor().resume().await?;
        }
        Ok(())
    }

    /// None if each replica that no fault holds is ready, and each lease has been renewed since they all started.
    pub fn absence(&self) -> Option<Absence> {
        let is_free = |replica: &&Replica| {
            let supervisor = replica.supervisor();
            supervisor.kills.get() == 0 && supervisor.belongs() && !supervisor.is_frozen()
        };
        let unready = self.lasting_replicas().filter(is_free).find_map(|replica| {
            let state = replica.state.borrow().clone();
            let is_final = state.exits >= MOST_EXITS || replica.has_ended();
            // After one exit it is taken at its word.
            let is_well = state.exits == 1 && state.is_ready && state.since.is_some() && !is_final;
            let exit = state.last_exit.filter(|_| is_final);
            let why = match &exit {
                Some(exit) => {
                    format!("it keeps crashing, last with status {}{}", exit.status, quote(&exit.log_tail))
                }
                None => replica.unreadiness().filter(|_| !is_well)?,
            };
            Some(Absence { why: format!("{}: {why}", replica.node()), is_final })
        });
        let leaderless = |program: &Rc<Program>| {
            let free = program.replicas.iter().map(Rc::as_ref).filter(is_free);
            let started = free.filter_map(|replica| replica.state.borrow().since).max()?;
            let lease = program.keys().lease.as_ref()?;
            let started = self.cluster.run.recorder.at(started.into());
            (!program.is_led_since(started))
                .then(|| Absence { why: format!("nobody holds the lease {lease}"), is_final: false })
        };
        unready.or_else(|| self.lasting().find_map(leaderless))
    }

    /// Each replica's log, and its length now.
    pub fn logs(&self) -> Vec<(Node, PathBuf, u64)> {
        let log = |replica: &Replica| {
            let file = replica.supervisor().spec.log.clone()?;
            Some((replica.node(), file.clone(), fs::metadata(file).ok()?.len()))
        };
        self.lasting_replicas().filter_map(log).collect()
    }
}
