//! How far etcd's term rose, which counts the elections that nobody won too.

use std::collections::HashMap;

use super::Checker;
use crate::{
    history::{Event, Micros},
    judge::{Figure, Run, query::Query},
    scenario::{Metric, Node},
};

/// From when a leader was last heard until the next term is seen.
const ELECTION: Micros = Micros(3_000_000);

#[derive(Default)]
pub struct Elections {
    /// Each member's term, and with no node the highest of all. A restore starts them over.
    terms: HashMap<Option<Node>, u64>,
    /// When one of those was first seen or rose, and by how much.
    rises: Vec<(Micros, Option<Node>, u64)>,
}

impl Run {
    /// How many there had been, whenever that changed.
    pub fn elections(&self) -> Vec<(Micros, u64)> {
        let rises = self.checker::<Elections>().rises.iter().filter(|(_, node, _)| node.is_none());
        let add = |total: &mut u64, &(t, _, rise): &(Micros, Option<Node>, u64)| {
            *total += rise;
            Some((t, *total))
        };
        rises.scan(0, add).collect()
    }
}

impl Checker for Elections {
    fn take(&mut self, event: &Event, _: &Run) {
        match *event {
            Event::Restored(_) => self.terms.clear(),
            Event::Term { t, node, term } => {
                for whose in [None, Some(node)] {
                    let known = self.terms.entry(whose).or_insert(term);
                    self.rises.push((t, whose, term.saturating_sub(*known)));
                    *known = term.max(*known);
                }
            }
            _ => {}
        }
    }

    fn measure(&self, query: &Query<'_>, _: &Run) -> Option<Figure> {
        let its =
            self.rises.iter().filter(|(t, node, _)| *node == query.labels.node && *t < query.window.end);
        let counted =
            its.clone().filter(|(t, ..)| *t >= query.window.start && !query.slows(&(*t - ELECTION..*t)));
        let was_seen = query.metric == Metric::Elections && its.count() > 0;
        was_seen.then(|| Figure::count(counted.map(|(.., rise)| *rise as usize).sum()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    fn terms(check: &str, seen: &[(f64, &str, u64)]) -> Story {
        let mut story = Story::checking(check);
        seen.iter().for_each(|(t, node, term)| _ = story.at(*t, "term", json!({"node": node, "term": term})));
        story
    }

    #[test]
    fn each_term_counts_once_however_many_members_reach_it() {
        let seen = [
            (9.0, "cp1", 2),
            (9.0, "cp2", 2),
            (11.0, "cp2", 5),
            (12.0, "cp1", 6),
            (12.0, "cp2", 6),
            (13.0, "cp4", 6),
        ];
        let judged = terms("etcd.elections == 0", &seen).end().judge();
        assert_eq!(judged.fails_on("etcd.elections == 0").metric("etcd.elections"), 4.0);
        terms("etcd.elections{node=cp3} == 0", &seen).end().judge().is(Inconclusive);
    }

    #[test]
    fn elections_after_a_restore_count_though_their_terms_are_low() {
        let mut story = terms("etcd.elections == 1", &[(9.0, "cp1", 9)]);
        story.restored(11.0, 2, false);
        story.at(12.0, "term", json!({"node": "cp1", "term": 2})).at(
            13.0,
            "term",
            json!({"node": "cp1", "term": 3}),
        );
        story.end().judge().is(Pass);
    }
}
