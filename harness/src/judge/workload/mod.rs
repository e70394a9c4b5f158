//! Judges a workload's plays: learns from those with no fault, plans those with one, and says what came of each.
//!
//! A run's own process folds its events too, to know what it is waiting for and what to play next.

mod expected;
mod habits;
mod hunt;
mod objects;
mod outcome;
mod plans;
mod reference;
mod routine;
mod shape;
#[cfg(test)]
pub(super) mod stories;

use std::{cell::OnceCell, collections::BTreeMap, rc::Rc};

use serde_json::Value;

pub use self::{
    expected::Difference,
    hunt::{Finding, Hunted, Look, Next, Standing},
    objects::changed_field,
    outcome::{Outcome, Trouble},
    plans::{HuntPlan, Script},
    reference::{LEARNING_PLAYS, Reference},
};
use crate::{
    history::{
        ChangeKind, Event, Micros, Objects, Obstacle, PlanName, Played, ProgramRequest, ReplicaState, quote,
    },
    scenario::Scenario,
};

/// By then the run has heard from etcd of a write that was answered.
const HEARD: Micros = Micros(250_000);
/// Of the programs' log, beside a failure with no fault.
const LOG_LINES: usize = 10;

pub struct Plays {
    pub scenario: Rc<Scenario>,
    pub all: Vec<Play>,
    /// What a hunt has planned, and what it has left out.
    pub planned: Vec<PlanName>,
    pub left_out: Vec<String>,
    /// Those that the run has recorded.
    pub doubts: Vec<String>,
    pub caveats: Vec<String>,
    originals: Objects,
    /// Forgotten whenever there is more to learn from.
    reference: OnceCell<Reference>,
}

#[derive(Default)]
pub struct Play {
    pub start: Micros,
    /// Empty for one with no fault.
    pub steps: Vec<Value>,
    pub plan: Option<PlanName>,
    pub is_quick: bool,
    /// When each step began. What comes before the first is of step 0.
    began: BTreeMap<usize, Micros>,
    requests: Vec<(usize, ProgramRequest)>,
    changes: Vec<Change>,
    rests: Vec<Rest>,
    faults: BTreeMap<u32, FaultSeen>,
    stuck: Option<Stuck>,
    /// How often a replica exited unasked.
    pub exits: usize,
    pub ending: Option<Ending>,
}

struct Change {
    t: Micros,
    step: usize,
    resource: String,
    object: String,
    how: ChangeKind,
}

struct Rest {
    t: Micros,
    step: usize,
    objects: Objects,
    pause: Micros,
}

struct FaultSeen {
    t: Micros,
    text: String,
    is_confirmed: bool,
    /// Why it or its healing was not confirmed.
    flaw: Option<String>,
    /// None while it is in force.
    lifted: Option<Micros>,
}

#[derive(Clone, Debug)]
pub struct Stuck {
    t: Micros,
    step: usize,
    on: Obstacle,
    text: String,
}

pub struct Ending {
    pub t: Micros,
    is_whole: bool,
    was_slow: bool,
    pub log: Vec<String>,
}

impl Plays {
    pub fn new(scenario: &Scenario) -> Self {
        let (all, planned, left_out, doubts, caveats, originals, reference) = Default::default();
        Self {
            scenario: Rc::new(scenario.clone()),
            all,
            planned,
            left_out,
            doubts,
            caveats,
            originals,
            reference,
        }
    }

    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Doubt { text, .. } => self.doubts.push(text.clone()),
            Event::Caveat { text, .. } => self.caveats.push(text.clone()),
            Event::Workload { what: Played::Planned { plans, left_out }, .. } => {
                self.planned.clone_from(plans);
                self.left_out.clone_from(left_out);
            }
            Event::Workload { t, what: Played::Began { steps, plan, quick }, .. } => self.all.push(Play {
                start: *t,
                steps: steps.clone(),
                plan: plan.clone(),
                is_quick: *quick,
                ..Play::default()
            }),
            Event::Workload { what: Played::Original { name, object }, .. } => {
                self.originals.insert(name.clone(), object.clone());
                self.reference.take();
            }
            _ => {
                let Some(play) = self.all.last_mut().filter(|play| play.ending.is_none()) else { return };
                play.take(event);
                if play.ending.is_some() && !play.has_faults() {
                    self.reference.take();
                }
            }
        }
    }

    pub fn reference(&self) -> &Reference {
        self.reference.get_or_init(|| Reference::learn(&self.fault_free(), &self.originals, &self.scenario))
    }

    /// Those that have ended.
    pub fn fault_free(&self) -> Vec<&Play> {
        self.all.iter().filter(|play| !play.has_faults() && play.ending.is_some()).collect()
    }

    /// Why nothing can be concluded from the plays with faults, or from the later of them.
    pub fn failure(&self) -> Option<String> {
        let plays = self.fault_free();
        if let Some((play, stuck)) = plays.iter().find_map(|play| Some((play, play.stuck.as_ref()?))) {
            let told = stuck.told(&self.scenario);
            let log =
                play.ending.as_ref().filter(|_| !told.contains('\n')).map_or(&[][..], |ending| &ending.log);
            return Some(format!(
                "With no fault, {told}{}",
                quote(&log[log.len().saturating_sub(LOG_LINES)..])
            ));
        }
        let is_idle = |program: &&String| plays.iter().any(|play| !play.has_work(program));
        let hunted = self.scenario.programs.iter().filter(|(_, keys)| keys.can_be_hunted());
        // A webhook need not write, as long as another program does.
        let is_all_idle = hunted.clone().all(|(program, _)| is_idle(&program));
        let mut needed =
            hunted.filter(|(_, keys)| is_all_idle || keys.serves.is_empty()).map(|(program, _)| program);
        if let Some(program) = needed.find(is_idle) {
            let helper =
                if is_all_idle { "" } else { " If it only helps another program, give it `record: false`." };
            return Some(format!(
                "With no fault, `{program}` changed nothing in answer to the workload, Events and Leases aside. If it is only \
                 slow, `wait` for its work, or raise `hunt.quiet`.{helper}"
            ));
        }
        if let Some((step, objects)) = self.reference().uneven() {
            return Some(format!(
                "With no fault, the plays do not have the same number of {objects} after {}. If that is only late, `wait` for \
                 it; if it is meant to vary, add its kind to `hunt.mask`.",
                step_title(&self.scenario, step)
            ));
        }
        self.reference().drift.first().map(|difference| {
            format!(
                "Plays with no fault no longer end as the first did: {difference}. Either the program keeps something \
                 outside the cluster and `CHAOS_DATA`, or that varies by itself and belongs in `hunt.mask`."
            )
        })
    }
}

impl Play {
    pub fn has_faults(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Whether a program wrote in some step, and an object of that resource changed then.
    fn has_work(&self, program: &str) -> bool {
        let writes = self.requests.iter().filter(|(step, request)| {
            *step > 0 && request.program == program && routine::is_effective(request)
        });
        writes.filter_map(|(_, request)| Some((request, request.call.as_ref()?))).any(|(request, call)| {
            let mut changes =
                self.changes.iter().filter(|change| (request.due..=request.t + HEARD).contains(&change.t));
            changes.any(|change| call.resource.split('/').next() == Some(&change.resource))
        })
    }

    /// The step of its last rest, and how long after its start the last object changed.
    pub fn last_change(&self) -> Option<(usize, Micros)> {
        Some((self.rests.last()?.step, self.changes.last()?.t - self.start))
    }

    pub fn is_stuck(&self) -> bool {
        self.stuck.is_some()
    }

    fn step(&self) -> usize {
        self.began.keys().next_back().copied().unwrap_or(0)
    }

    fn take(&mut self, event: &Event) {
        let step = self.step();
        match event {
            Event::ProgramRequest(request) => self.requests.push((step, (**request).clone())),
            Event::Fault { t, id, text, lasts, .. } => {
                let lifted = (!lasts).then_some(*t);
                let fault = FaultSeen { t: *t, text: text.clone(), is_confirmed: false, flaw: None, lifted };
                self.faults.insert(*id, fault);
            }
            Event::Injected { id, proof, .. } | Event::Healed { id, proof, .. } => {
                let Some(fault) = self.faults.get_mut(id) else { return };
                fault.is_confirmed |= proof.confirmed && matches!(event, Event::Injected { .. });
                fault.flaw = fault.flaw.take().or((!proof.confirmed).then(|| proof.note.clone()));
            }
            Event::Replica { what: ReplicaState::Exited { asked: false, .. }, .. } => self.exits += 1,
            Event::Healing { t, id, .. } => {
                self.faults.entry(*id).and_modify(|fault| fault.lifted = Some(*t));
            }
            Event::Workload { t, what, .. } => match what.clone() {
                Played::Step { number } => _ = self.began.insert(number, *t),
                Played::Changed { resource, object, how } => {
                    self.changes.push(Change { t: *t, step, resource, object, how })
                }
                Played::Rested { step, objects, pause } => {
                    self.rests.push(Rest { t: *t, step, objects, pause })
                }
                Played::Stuck { on, text } => self.stuck = Some(Stuck { t: *t, step, on, text }),
                Played::Ended { whole, slow, log } => {
                    self.ending = Some(Ending { t: *t, is_whole: whole, was_slow: slow, log });
                }
                Played::Planned { .. } | Played::Began { .. } | Played::Original { .. } => {}
            },
            _ => {}
        }
    }
}

impl Stuck {
    /// The end of a sentence, with its full stop, and perhaps a program's lines below it.
    fn told(&self, scenario: &Scenario) -> String {
        let step = step_title(scenario, self.step);
        let (text, quoted) = self.text.split_at(self.text.find('\n').unwrap_or(self.text.len()));
        let what = match self.on {
            Obstacle::Step => format!("{step} fails"),
            Obstacle::Wait => format!("{step} never ends"),
            Obstacle::NeverQuiet => format!("the program never goes quiet after {step}"),
            Obstacle::Program => format!("the program is not at work after {step}"),
            Obstacle::Verify => "`verify` fails".to_owned(),
        };
        format!("{what}: {text}.{quoted}")
    }
}

/// Such as "step 2 (apply a.yaml)".
pub fn step_title(scenario: &Scenario, number: usize) -> String {
    let step = number.checked_sub(1).and_then(|index| scenario.plain_steps().get(index).copied());
    step.map_or("its start".to_owned(), |step| format!("step {number} ({step})"))
}
