//! How often another etcd member became leader.

use super::Checker;
use crate::{
    history::Micros,
    judge::{Figure, Run, marks::count_if, query::Query},
    scenario::{Labels, Metric},
};

/// From when a leader was last heard until its successor is seen.
const ELECTION: Micros = Micros(3_000_000);

pub struct Leaders;

impl Checker for Leaders {
    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        if query.metric != Metric::LeaderChanges {
            return None;
        }
        let leaders = &run.timeline.leaders;
        let was_led = run
            .timeline
            .leaders_until(Micros::FOREVER)
            .any(|(span, node)| node.is_some() && query.overlaps(&span));
        let changes = run.timeline.leader_changes().filter(|&(t, node)| {
            query.counts(Metric::LeaderChanges, &Labels::of_node(node), t) && !query.slows(&(t - ELECTION..t))
        });
        let ends_leaderless = query.window.contains(&run.timeline.last)
            && leaders
                .last()
                .is_some_and(|(since, node)| node.is_none() && *since < run.timeline.load_ended());
        Some(count_if(was_led, changes.count())?.unseen_if(ends_leaderless, "nobody led when the run ended"))
    }
}

#[cfg(test)]
mod tests {
    use crate::judge::{Verdict::*, story::Story};

    const CHECK: &str = "etcd.leader_changes == 0";

    #[test]
    fn only_another_member_is_a_change() {
        Story::checking(CHECK).leader(11.0, None).leader(12.0, Some("cp1")).end().judge().is(Pass);
        Story::checking(CHECK).leader(11.0, None).leader(12.0, Some("cp2")).end().judge().fails_on(CHECK);
    }

    #[test]
    fn a_leader_that_is_never_replaced_is_not_one_that_stayed() {
        Story::checking(CHECK).leader(11.0, None).end().judge().is(Inconclusive).explains("nobody led");
    }
}
