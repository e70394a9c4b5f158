//! When the run was ready, played each trial and ended, and who led etcd meanwhile.

use std::ops::Range;

use super::spans::Spans;
use crate::{
    history::{Event, Micros, Restored},
    scenario::{Node, Role, Scenario},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Run,
    Phase(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub phase: usize,
    pub number: u32,
    pub start: Micros,
    pub settling: Option<Micros>,
}

#[derive(Default)]
pub struct Timeline {
    /// When the cluster served, and the shaper.
    pub ready: Option<(Micros, String)>,
    pub trials: Vec<Trial>,
    pub leaders: Vec<(Micros, Option<Node>)>,
    pub restores: Vec<Restored>,
    /// When the loads with a rate did not run, for the sake of another run.
    pub(super) pauses: Spans,
    /// The time of the latest event.
    pub last: Micros,
    /// Then no apiserver has a member of its own, and so none has a role.
    is_etcd_external: bool,
    load_stopped: Option<Micros>,
    /// None if the history breaks off; and why it was cut short, if it was.
    end: Option<Option<String>>,
}

impl Scope {
    pub fn includes(self, phase: usize) -> bool {
        self == Self::Run || self == Self::Phase(phase)
    }
}

impl Timeline {
    pub fn of(scenario: &Scenario) -> Self {
        Self { is_etcd_external: scenario.cluster.etcd.external.is_some(), ..Self::default() }
    }

    pub fn take(&mut self, event: &Event, scenario: &Scenario) {
        let t = event.time();
        self.last = self.last.max(t);
        match event {
            Event::Ready { shaper, .. } => self.ready = Some((t, shaper.clone())),
            &Event::Trial { phase, trial, .. } if phase < scenario.phases.len() => {
                self.trials.push(Trial { phase, number: trial, start: t, settling: None });
            }
            Event::Settling { .. } => {
                if let Some(trial) = self.trials.last_mut() {
                    trial.settling = Some(t);
                }
            }
            Event::Leader { node, .. } => self.leaders.push((t, *node)),
            Event::Restored(restored) => self.restores.push(restored.clone()),
            Event::Paused { since, .. } => self.pauses.add(*since..t),
            Event::LoadStopped { .. } => self.load_stopped = Some(t),
            Event::End { cut_short, .. } => self.end = Some(cut_short.clone()),
            _ => {}
        }
    }

    /// A revision that is seen now, as a number above those from before any restore so far.
    pub fn in_order(&self, revision: u64) -> u64 {
        revision + ((self.restores.len() as u64) << 48)
    }

    pub fn cut_short(&self) -> Option<&str> {
        self.end.as_ref().map_or(Some("its history breaks off, as when it is killed"), Option::as_deref)
    }

    pub fn load_ended(&self) -> Micros {
        self.load_stopped.unwrap_or(self.last)
    }

    /// From the first trial until no further request was due.
    pub fn played(&self) -> Range<Micros> {
        self.trials.first().map_or(self.load_ended(), |trial| trial.start)..self.load_ended()
    }

    pub fn trials_in(&self, scope: Scope) -> impl Iterator<Item = &Trial> {
        self.trials.iter().filter(move |trial| scope.includes(trial.phase))
    }

    pub fn trial_at(&self, time: Micros) -> Option<&Trial> {
        self.trials[..self.begun_by(time)].last()
    }

    /// When the trial that was under way at `time` gave way to the next. The last one never does.
    pub fn trial_end(&self, time: Micros) -> Micros {
        self.trials.get(self.begun_by(time)).map_or(Micros::FOREVER, |next| next.start)
    }

    fn begun_by(&self, time: Micros) -> usize {
        self.trials.partition_point(|trial| trial.start <= time)
    }

    /// None for a phase that never began.
    pub fn window(&self, scope: Scope) -> Option<Range<Micros>> {
        let Scope::Phase(phase) = scope else { return Some(Micros(0)..Micros::FOREVER) };
        let start = self.trials_in(scope).next()?.start;
        let next = self.trials.iter().find(|trial| trial.phase > phase);
        Some(start..next.map_or(Micros::FOREVER, |next| next.start))
    }

    /// While nobody leads, the last leader keeps its role.
    pub fn role(&self, node: Option<Node>, time: Micros) -> Option<Role> {
        let node = node.filter(|_| !self.is_etcd_external)?;
        let known = &self.leaders[..self.leaders.partition_point(|(since, _)| *since <= time)];
        let leader = known.iter().rev().find_map(|(_, node)| *node)?;
        Some(if node == leader { Role::Leader } else { Role::Follower })
    }

    /// Each stretch with who led in it, the last of them until `end`.
    pub fn leaders_until(&self, end: Micros) -> impl Iterator<Item = (Range<Micros>, Option<Node>)> {
        let ends = self.leaders.iter().skip(1).map(|(since, _)| *since).chain([end]);
        self.leaders.iter().zip(ends).map(|(&(since, node), until)| (since..until, node))
    }

    /// Each time that another member became leader.
    pub fn leader_changes(&self) -> impl Iterator<Item = (Micros, Node)> {
        let leaders = self.leaders.iter().filter_map(|&(since, node)| Some((since, node?)));
        leaders.clone().zip(leaders.skip(1)).filter(|(old, new)| old.1 != new.1).map(|(_, new)| new)
    }
}
