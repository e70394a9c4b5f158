//! Each replica's life: when it ran and was ready, how often it exited, and whether it was ready at the end.

use std::ops::Range;

use indexmap::IndexMap;

use super::Checker;
use crate::{
    history::{Event, Micros, ReplicaState, quote},
    judge::{
        Figure, Run,
        marks::Marks,
        notes::{FEW, Notes},
        query::Query,
    },
    scenario::{Labels, Metric, Node, RestartPolicy},
};

#[derive(Default)]
pub struct Replicas {
    all: IndexMap<Node, ReplicaRecord>,
    marks: Marks,
}

#[derive(Default)]
pub struct ReplicaRecord {
    pub program: String,
    /// Each from when it began.
    changes: Vec<(Micros, Stretch)>,
    /// When it ended with status 0, if it was meant to.
    pub finished: Option<Micros>,
    has_left: bool,
    pub log_tail: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stretch {
    NotReady,
    Ready,
    Down,
    Finished,
}

impl Run {
    pub fn replicas(&self) -> &IndexMap<Node, ReplicaRecord> {
        &self.checker::<Replicas>().all
    }
}

impl ReplicaRecord {
    pub fn stretches(&self, end: Micros) -> impl Iterator<Item = (Range<Micros>, Stretch)> {
        let ends = self.changes.iter().skip(1).map(|(since, _)| *since).chain([end]);
        self.changes.iter().zip(ends).map(|(&(since, stretch), until)| (since..until, stretch))
    }
}

impl Checker for Replicas {
    fn take(&mut self, event: &Event, run: &Run) {
        let Event::Replica { t, program, node, what, .. } = event else { return };
        let replica = self
            .all
            .entry(*node)
            .or_insert_with(|| ReplicaRecord { program: program.clone(), ..Default::default() });
        if replica.has_left {
            return;
        }
        let labels = || Labels { node: Some(*node), ..Labels::of_program(program) };
        let may_end =
            run.start.scenario.programs.get(program).is_some_and(|keys| keys.restart == RestartPolicy::Never);
        let stretch = match what {
            ReplicaState::Started | ReplicaState::Unready => Stretch::NotReady,
            ReplicaState::Ready => Stretch::Ready,
            ReplicaState::Exited { asked: true, .. } => Stretch::Down,
            ReplicaState::Exited { exit, .. } if may_end && exit.status == 0 => {
                replica.finished = Some(*t);
                Stretch::Finished
            }
            ReplicaState::Exited { exit, .. } => {
                self.marks.add(*t, Metric::ProgramRestarts, labels(), exit.to_string());
                Stretch::Down
            }
            ReplicaState::Left { unready, log_tail } => {
                replica.has_left = true;
                replica.log_tail.clone_from(log_tail);
                return unready
                    .iter()
                    .for_each(|why| self.marks.add(*t, Metric::ProgramUnready, labels(), why));
            }
        };
        replica.changes.push((*t, stretch));
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let programs =
            run.start.scenario.programs.iter().filter(|(name, _)| query.labels.selects_program(name));
        let mut replicas = programs.flat_map(|(name, keys)| keys.nodes(name)).map(|node| self.all.get(&node));
        match query.metric {
            Metric::ProgramRestarts => self.marks.count(query, replicas.all(|replica| replica.is_some())),
            Metric::ProgramUnready => {
                self.marks.count(query, replicas.all(|replica| replica.is_some_and(|one| one.has_left)))
            }
            _ => None,
        }
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        for (node, replica) in &self.all {
            let its = |metric: Metric| self.marks.of(metric).filter(|mark| mark.labels.node == Some(*node));
            if let Some(unready) = its(Metric::ProgramUnready).next() {
                let was_ready = replica.changes.iter().any(|(_, stretch)| *stretch == Stretch::Ready);
                let what = if was_ready { "was not ready at the end" } else { "never became ready" };
                let refused = run
                    .last_refusal(*node)
                    .map(|request| format!(" Its last refused request: {request}."))
                    .unwrap_or_default();
                notes.grave.push(format!(
                    "{node} {what}: {}.{refused}{}",
                    unready.note,
                    quote(&replica.log_tail)
                ));
                continue;
            }
            let may_end = run
                .start
                .scenario
                .programs
                .get(&replica.program)
                .is_some_and(|keys| keys.restart == RestartPolicy::Never);
            if may_end && replica.has_left && replica.finished.is_none() {
                notes.caveats.insert(format!(
                    "`{}` had not ended when the run did, so its exit status was not judged.",
                    replica.program
                ));
            }
            let exits = its(Metric::ProgramRestarts);
            for exit in exits.clone().take(FEW) {
                notes.grave.push(format!(
                    "{node} stopped by itself {}: it {}",
                    run.faults.moment(exit.t),
                    exit.note
                ));
            }
            if let more @ 1.. = exits.count().saturating_sub(FEW) {
                notes.grave.push(format!("{more} more exits of {node} are in the history."));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    fn exit(asked: bool, status: i32) -> serde_json::Value {
        json!({"exited": {"asked": asked, "exit": {"status": status, "last_words": ["bye"]}}})
    }

    #[test]
    fn only_an_exit_that_nobody_asked_for_is_a_restart() {
        const CHECK: &str = "program.restarts{program=op} == 0";
        let judge = |keys: &str, what| Story::of_program(keys, CHECK).replica(11.0, 1, what).leave().judge();
        judge("", exit(false, 0))
            .fails_on(CHECK)
            .finds("op-1 stopped by itself at 11.0 s: it exited with status 0 | bye");
        judge("", exit(true, 137)).is(Pass);
        judge("restart: never", exit(false, 0)).is(Pass);
        assert!(judge("restart: never", json!("ready")).0.caveats.concat().contains("status was not judged"));
    }

    #[test]
    fn a_replica_that_is_not_ready_at_the_end_fails_and_one_that_was_not_seen_then_does_not_pass() {
        let mut story = Story::of_program("", "program.restarts == 0");
        story.clone().end().judge().is(Inconclusive);
        story.program_request(9.0, 0.1, json!({"status": 403}));
        story.replica(20.0, 1, json!({"left": {"unready": "it is silent", "last_words": ["forbidden"]}}));
        let judged = story.leave().judge();
        judged
            .fails_on("program.unready == 0")
            .finds("it is silent. Its last refused request: update pods a/b, with 403. | forbidden");
    }
}
