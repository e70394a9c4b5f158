//! Each fault as it was planned and as it happened, and whether that confirms it.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::{Scope, Trial, timeline::Timeline, words::seconds};
use crate::{
    history::{Event, Micros, Proof},
    scenario::{FaultKind, Node, Scenario},
};

/// A fault must hold for this share of its plan.
const LEAST_SHARE: f64 = 0.8;

#[derive(Clone, Debug)]
pub struct FaultRecord {
    pub id: u32,
    /// The fault of which it is a step.
    pub parent: Option<u32>,
    pub kind: String,
    pub text: String,
    pub nodes: Vec<Node>,
    /// None for the environment.
    pub trial: Option<Trial>,
    /// As planned, from the trial's start.
    pub at: Option<Micros>,
    pub planned_length: Option<Micros>,
    /// Its `for`, which may be more than its phase has room for. Repetitions are meant to end with the phase.
    asked_length: Option<Micros>,
    pub start: Micros,
    /// When it was known whether it had its effect.
    pub proven: Option<Micros>,
    pub end: Option<Micros>,
    pub held: Option<Micros>,
    pub lasts: bool,
    pub injected: Option<Proof>,
    pub healed: Option<Proof>,
}

#[derive(Default)]
pub struct Faults(BTreeMap<u32, FaultRecord>);

impl FaultRecord {
    pub fn is_confirmed(&self) -> bool {
        self.flaw().is_none() && self.healing_flaw().is_none()
    }

    /// Why the fault is not known to have happened as planned.
    pub fn flaw(&self) -> Option<String> {
        flaw_in(self.injected.as_ref()).or_else(|| {
            let held = self.held?.seconds();
            let planned = self.planned_length.max(self.asked_length)?.seconds();
            (held < LEAST_SHARE * planned)
                .then(|| format!("it held for {} of the {} planned", seconds(held), seconds(planned)))
        })
    }

    pub fn outlasts_its_phase(&self) -> bool {
        self.asked_length > self.planned_length
    }

    /// When it was done, if it is work that takes its own time.
    pub fn done(&self) -> Option<Micros> {
        self.proven.filter(|_| !self.lasts && FaultKind::is_procedure(&self.kind))
    }

    /// When it healed or was done. One that is over in a moment ends as it starts, and one that never healed does not.
    pub fn until(&self) -> Micros {
        if self.lasts { self.end.unwrap_or(Micros::FOREVER) } else { self.done().unwrap_or(self.start) }
    }

    pub fn healing_flaw(&self) -> Option<String> {
        flaw_in(self.healed.as_ref()).filter(|_| self.lasts)
    }

    /// When it was planned to heal or, if it happens once, to happen. A procedure has no plan, and ends when it is done.
    pub fn planned_end(&self) -> Option<Micros> {
        let length = if self.lasts { self.planned_length? } else { Micros(0) };
        let planned = self.trial?.start + self.at? + length;
        Some(self.done().unwrap_or(planned))
    }

    /// For each route with a plain delay, the seconds by which probes took longer than asked.
    pub fn delay_errors(&self) -> impl Iterator<Item = f64> {
        let routes = self.injected.as_ref().and_then(|proof| proof.evidence.get("routes")?.as_array());
        let error = |route: &Value| Some(route["measured_delay"].as_f64()? - route["asked_delay"].as_f64()?);
        routes.into_iter().flatten().filter(|route| route["is_plain_delay"] == true).filter_map(error)
    }
}

fn flaw_in(proof: Option<&Proof>) -> Option<String> {
    match proof {
        Some(proof) => (!proof.confirmed).then(|| proof.note.clone()),
        None => Some("the run ended first".to_owned()),
    }
}

impl Faults {
    pub fn take(&mut self, event: &Event, timeline: &Timeline) {
        match event {
            Event::Fault { t, id, kind, text, nodes, at, lasts, step, length } => {
                let fault = FaultRecord {
                    id: *id,
                    parent: step.map(|step| step.of),
                    kind: kind.clone(),
                    text: text.clone(),
                    nodes: nodes.clone(),
                    trial: timeline.trials.last().copied(),
                    at: *at,
                    planned_length: step.and_then(|step| step.length).or(*length),
                    asked_length: None,
                    start: *t,
                    proven: None,
                    end: None,
                    held: None,
                    lasts: *lasts,
                    injected: None,
                    healed: None,
                };
                self.0.insert(*id, fault);
            }
            Event::Injected { t, id, proof } => {
                if let Some(fault) = self.0.get_mut(id) {
                    fault.proven = Some(*t);
                    fault.injected = Some(proof.clone());
                }
            }
            Event::Healing { t, id, held } => {
                if let Some(fault) = self.0.get_mut(id) {
                    fault.end = Some(*t);
                    fault.held = Some(held.unwrap_or(*t - fault.start));
                }
            }
            Event::Healed { id, proof, .. } => {
                if let Some(fault) = self.0.get_mut(id) {
                    fault.healed = Some(proof.clone());
                }
            }
            _ => {}
        }
    }

    /// Finds each fault's planned length. Of those with one kind and one time, ids follow the scenario's order.
    pub fn match_to(&mut self, scenario: &Scenario) {
        let mut lengths = HashMap::<_, Vec<_>>::new();
        for (index, phase) in scenario.phases.iter().enumerate() {
            for planned in phase.occurrences() {
                let fault = &phase.faults[planned.instance.0];
                let asked =
                    fault.length.filter(|_| planned.instance.1 == 0).map(|length| Micros::from(length.0));
                let length = planned.until.map(|until| (Micros::from(until - planned.at), asked));
                let alike = lengths.entry((index, fault.kind.name(), Micros::from(planned.at))).or_default();
                alike.extend(fault.when.is_none().then(|| length.filter(|_| !fault.kind.ends_by_itself())));
            }
        }
        let mut seen: HashMap<(Micros, String, Micros), usize> = HashMap::new();
        for fault in self.0.values_mut() {
            let Some((trial, at)) = fault.trial.zip(fault.at) else { continue };
            let earlier = seen.entry((trial.start, fault.kind.clone(), at)).or_default();
            let alike = lengths.get(&(trial.phase, fault.kind.as_str(), at));
            if let Some(&Some((planned, asked))) = alike.and_then(|alike| alike.get(*earlier)) {
                fault.planned_length = Some(planned);
                fault.asked_length = asked;
            }
            *earlier += 1;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &FaultRecord> + Clone {
        self.0.values()
    }

    pub fn parent_of(&self, fault: &FaultRecord) -> Option<&FaultRecord> {
        self.0.get(&fault.parent?)
    }

    /// Those that acted on a scope, which the environment's always do.
    pub fn within(&self, scope: Scope) -> impl Iterator<Item = &FaultRecord> {
        self.iter().filter(move |fault| fault.trial.is_none_or(|trial| scope.includes(trial.phase)))
    }

    pub fn of_trial(&self, trial: &Trial) -> impl Iterator<Item = &FaultRecord> + Clone {
        self.iter().filter(|fault| fault.trial.is_some_and(|own| own.start == trial.start))
    }

    /// "at 7.1 s", with the fault that came last before.
    pub fn moment(&self, time: Micros) -> String {
        let earlier = self.iter().filter(|fault| fault.trial.is_some() && fault.start <= time);
        let after = earlier
            .max_by_key(|fault| fault.start)
            .map(|fault| format!(", {} after \"{}\"", seconds((time - fault.start).seconds()), fault.text));
        format!("at {:.1} s{}", time.seconds(), after.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use crate::judge::{Verdict::*, story::Story};

    fn frozen(spans: &[(f64, f64)]) -> Story {
        let freeze = |length| format!("{{freeze: {{node: cp1}}, at: 1s, for: {length}}}");
        let faults = [freeze("700ms"), freeze("3s")].join(", ");
        let mut story = Story::new(&format!("{{load: {{}}, phases: [{{for: 5s, faults: [{faults}]}}]}}"));
        for &(from, until) in spans {
            story.lasting("freeze", 1.0, from, until);
        }
        story
    }

    #[test]
    fn a_fault_that_held_for_under_four_fifths_of_its_plan_is_not_confirmed() {
        frozen(&[(11.1, 11.7), (11.1, 14.0)]).end().judge().is(Pass);
        frozen(&[(11.69, 11.7)])
            .end()
            .judge()
            .is(Inconclusive)
            .doubts("held for 10 ms of the 700 ms planned");
        frozen(&[(11.0, 11.7), (11.0, 13.0)]).end().judge().is(Inconclusive).doubts("2.0 s of the 3.0 s");
    }

    #[test]
    fn a_fault_that_its_phase_has_no_room_for_is_not_confirmed() {
        let mut story =
            Story::new("{load: {}, phases: [{for: 2s, faults: [{freeze: {node: cp1}, at: 1s, for: 30s}]}]}");
        let judged = story.lasting("freeze", 1.0, 11.0, 12.0).end().judge();
        judged.is(Inconclusive).doubts("1.0 s of the 30.0 s planned. Lengthen the phase");
    }

    #[test]
    fn the_evidence_says_for_how_long_it_held() {
        let evidence = &frozen(&[(11.1, 11.7)]).end().judge().0.faults[0].evidence;
        assert_eq!([&evidence["held_s"], &evidence["planned_s"]], [0.6, 0.7]);
    }
}
