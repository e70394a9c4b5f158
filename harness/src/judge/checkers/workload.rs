//! A workload's plays: whether each ended well, and as those with no fault did.

use super::Checker;
use crate::{
    history::{Event, quote},
    judge::{
        Figure, Run,
        notes::{FEW, Notes},
        query::Query,
        workload::{Outcome, Plays},
    },
    scenario::Metric,
};

/// Of the differences that a finding lists.
const MOST_DIFFERENCES: usize = 10;

#[derive(Default)]
pub struct Workload {
    plays: Option<Plays>,
    /// Of the plays with faults, but for a hunt's quick ones.
    outcomes: Vec<Outcome>,
}

impl Run {
    /// None where no workload was played.
    pub fn plays(&self) -> Option<&Plays> {
        self.checker::<Workload>().plays.as_ref()
    }
}

impl Checker for Workload {
    fn take(&mut self, event: &Event, run: &Run) {
        if run.start.scenario.plays_workload() {
            self.plays.get_or_insert_with(|| Plays::new(&run.start.scenario)).take(event);
        }
    }

    fn finish(&mut self, _: &Run) {
        let Some(plays) = self.plays.as_ref().filter(|plays| plays.failure().is_none()) else { return };
        let judged = plays.all.iter().filter(|play| play.has_faults() && !play.is_quick);
        self.outcomes = judged.map(|play| plays.outcome(play)).collect();
    }

    fn measure(&self, query: &Query<'_>, _: &Run) -> Option<Figure> {
        let plays = self.plays.as_ref().filter(|plays| !plays.fault_free().is_empty())?;
        let count = |is_meant: fn(&&Outcome) -> bool| self.outcomes.iter().filter(is_meant).count();
        let count = match query.metric {
            Metric::WorkloadFailures => {
                let stuck = plays.fault_free().into_iter().filter(|play| play.is_stuck()).count();
                stuck + count(|outcome| matches!(outcome, Outcome::Broken(_)))
            }
            Metric::WorkloadChurn => count(|outcome| matches!(outcome, Outcome::Churn(_))),
            _ => return None,
        };
        let is_unplayed =
            self.outcomes.is_empty() && !plays.scenario.workload.iter().all(|step| step.is_plain());
        Some(Figure::count(count).unseen_if(is_unplayed, "the play with faults was not judged"))
    }

    fn notes(&self, _: &Run, notes: &mut Notes) {
        let Some(plays) = &self.plays else { return };
        if plays.fault_free().iter().any(|play| play.is_stuck()) {
            notes.grave.extend(plays.failure());
        } else {
            notes.doubts.extend(plays.failure());
        }
        for outcome in self.outcomes.iter().filter(|outcome| !matches!(outcome, Outcome::Clean)).take(FEW) {
            match outcome {
                Outcome::Broken(trouble) => {
                    let lines: Vec<String> =
                        trouble.differences.iter().take(MOST_DIFFERENCES).map(ToString::to_string).collect();
                    let is_told = matches!(&lines[..], [only] if trouble.text.contains(only));
                    notes.grave.push(format!(
                        "With the faults, {}{}",
                        trouble.text,
                        quote(if is_told { &[] } else { &lines })
                    ));
                }
                Outcome::Churn(lines) => {
                    let lines: Vec<&str> = lines.iter().map(|(_, line)| line.as_str()).collect();
                    notes.asides.push(format!(
                        "With the faults it ended well, but not as with none: {}.",
                        lines.join("; ")
                    ));
                }
                Outcome::Void(why) => {
                    _ = notes.doubts.insert(format!("The play with faults shows nothing: {why}."))
                }
                // A fault that is not confirmed is a doubt of its own.
                Outcome::NotFired(_) | Outcome::Clean => {}
            }
        }
    }
}
