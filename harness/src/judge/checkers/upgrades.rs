//! Programs that a `restart` changed, and that then did not work. That is the cluster's failure, not the experiment's.

use super::Checker;
use crate::{
    history::{FAILED_UPGRADE, Micros},
    judge::{FaultRecord, Figure, Run, query::Query},
    scenario::Metric,
};

pub struct Upgrades;

impl Checker for Upgrades {
    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let has_failed = |fault: &&FaultRecord| {
            let failed = fault.injected.as_ref().and_then(|proof| proof.evidence.get(FAILED_UPGRADE));
            failed.is_some_and(|failed| failed == true)
                && query.counts(Metric::FailedUpgrades, query.labels, fault.start)
        };
        // Another fault that was in force when the wait ended may be why.
        let is_alone = |fault: &&FaultRecord| {
            let gave_up = fault.proven.unwrap_or(fault.start);
            let mut lasting = run.faults.iter().filter(|other| other.lasts && !other.nodes.is_empty());
            !lasting.any(|other| other.start <= gave_up && other.end.unwrap_or(Micros::FOREVER) >= gave_up)
        };
        (query.metric == Metric::FailedUpgrades)
            .then(|| Figure::count(run.faults.iter().filter(has_failed).filter(is_alone).count()))
    }
}

#[cfg(test)]
mod tests {
    use crate::judge::{Verdict::*, story::Story};

    #[test]
    fn one_that_does_not_come_back_fails_the_run_unless_another_fault_may_be_why() {
        let restart = "restart: {node: cp1, process: etcd, args: [--x]}";
        let mut story = Story::new(&format!("{{load: {{}}, phases: [{{for: 5s, faults: [{restart}]}}]}}"));
        story.failed_upgrade(11.0).clone().end().judge().fails_on("failed_upgrades == 0");
        story.lasting("netem", 0.0, 10.0, 12.0).end().judge().is(Inconclusive);
    }
}
