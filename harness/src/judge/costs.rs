//! What each step of a sequence, and each node of a rolling restart, cost the clients.

use std::collections::{BTreeMap, HashSet};

use super::{FaultRecord, Kind, Run, Sample, Stats};
use crate::history::Micros;

/// A request that was sent this shortly before a step, and had no answer yet, is that step's.
const UNDER_WAY: Micros = Micros(100_000);

impl Run {
    /// In order. A step has the requests from its start until the next step's, and the last those to its trial's end.
    pub fn step_costs(&self) -> Vec<(&FaultRecord, Stats)> {
        let parents: HashSet<u32> = self.faults.iter().filter_map(|fault| fault.parent).collect();
        let mut by_root = BTreeMap::<u32, Vec<&FaultRecord>>::new();
        for step in self.faults.iter().filter(|fault| fault.parent.is_some() && !parents.contains(&fault.id))
        {
            // A parent's id is the lower, so that a damaged history makes no loop.
            let above = std::iter::successors(Some(step), |fault| {
                self.faults.parent_of(fault).filter(|parent| parent.id < fault.id)
            });
            by_root.entry(above.last().unwrap_or(step).id).or_default().push(step);
        }
        let mut costs = Vec::new();
        for steps in by_root.values() {
            for (index, &step) in steps.iter().enumerate() {
                let end = steps.get(index + 1).map_or(self.timeline.trial_end(step.start), |next| next.start);
                let window = step.start..end.min(self.timeline.last);
                let due = self.samples.due_in(window.start - UNDER_WAY..window.end, |series| {
                    matches!(series.kind, Kind::Request | Kind::Program)
                });
                let its = due.filter(|sample| window.contains(&sample.end.min(sample.due() + UNDER_WAY)));
                costs.push((step, Stats::of_ended(its.map(Sample::counted_whole))));
            }
        }
        costs
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    fn two_steps(second_holds: f64) -> Story {
        let steps = "[{reload: {}}, {freeze: {node: cp1}, for: 1s}]";
        let mut story = Story::new(&format!("phases: [{{for: 5s, faults: [{{sequence: {steps}}}]}}]"));
        let proof = json!({"confirmed": true, "note": "seen"});
        for (id, t, kind, at, step) in [
            (1, 10.0, "sequence", json!(0), json!(null)),
            (2, 10.0, "reload", json!(null), json!({"of": 1})),
            (3, 11.0, "freeze", json!(null), json!({"of": 1, "length": 1})),
        ] {
            story.at(t, "fault", json!({"id": id, "kind": kind, "text": kind, "nodes": [], "at": at, "lasts": id == 3, "step": step}));
            story.at(t, "injected", json!({"id": id, "proof": proof}));
        }
        story.at(11.0 + second_holds, "healing", json!({"id": 3})).at(
            12.0,
            "healed",
            json!({"id": 3, "proof": proof}),
        );
        story.request(10.0, 0.001, json!({"verb": "get"}));
        story
    }

    #[test]
    fn a_request_that_a_step_caught_under_way_is_that_steps() {
        let mut story = two_steps(1.0);
        story.request(10.95, 0.01, json!({})).request(10.97, 2.0, json!({})).request(
            13.0,
            0.01,
            json!({"outcome": "error"}),
        );
        let judged = story.end().judge();
        let costs = judged
            .is(Pass)
            .0
            .faults
            .iter()
            .map(|fault| fault.cost.as_ref().map(|cost| [cost.requests, cost.errors, cost.stalled]));
        assert_eq!(costs.collect::<Vec<_>>(), [None, Some([2, 0, 0]), Some([2, 1, 1])]);
    }

    #[test]
    fn a_step_is_held_to_its_own_length() {
        two_steps(0.5).end().judge().is(Inconclusive).doubts("held for 500 ms of the 1.0 s planned");
    }
}
