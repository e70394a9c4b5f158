//! Who held each program's lease, and for how long nobody did.

use std::{collections::BTreeMap, ops::Range};

use super::Checker;
use crate::{
    history::{Event, Micros},
    judge::{Figure, Run, Scope, gaps, notes::Notes, query::Query, spans::Spans, words::seconds},
    scenario::{Labels, Metric, Node},
};

#[derive(Default)]
pub struct Holders(BTreeMap<String, Vec<Holding>>);

/// A lease as one write left it.
pub struct Holding {
    pub t: Micros,
    pub version: u64,
    pub identity: String,
    pub node: Option<Node>,
    expires: Micros,
}

impl Run {
    /// In order.
    pub(super) fn holdings(&self, program: &str) -> &[Holding] {
        self.checker::<Holders>().of(program)
    }

    /// Each time for which one replica held the program's lease unexpired.
    pub fn tenures(&self, program: &str) -> Vec<(Range<Micros>, Node)> {
        let holdings = self.holdings(program);
        let nexts = holdings.iter().skip(1).map(|next| next.t).chain([Micros::FOREVER]);
        let mut tenures: Vec<(Range<Micros>, Node)> = Vec::new();
        for (holding, next) in holdings.iter().zip(nexts) {
            let Some(node) = holding.node else { continue };
            match tenures.last_mut() {
                Some((span, last)) if *last == node && span.end == holding.t => {
                    span.end = holding.expires.min(next)
                }
                _ => tenures.push((holding.t..holding.expires.min(next), node)),
            }
        }
        tenures
    }
}

impl Holders {
    fn of(&self, program: &str) -> &[Holding] {
        self.0.get(program).map_or(&[], Vec::as_slice)
    }
}

impl Checker for Holders {
    fn take(&mut self, event: &Event, run: &Run) {
        if let Event::Holder { t, program, identity, node, duration, version } = event {
            let holding = Holding {
                t: *t,
                version: run.timeline.in_order(*version),
                identity: identity.clone(),
                node: *node,
                expires: if *duration > Micros(0) { *t + *duration } else { Micros::FOREVER },
            };
            self.0.entry(program.clone()).or_default().push(holding);
        }
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let played = run.timeline.played();
        if query.metric != Metric::ProgramLeaderless || played.is_empty() {
            return None;
        }
        let longest = |name: &String| {
            let held: Spans = run.tenures(name).into_iter().map(|(span, _)| span).collect();
            let figure = gaps::longest(query, held.outside(played.clone()), |gap| {
                query.pardon.map_or(gap.end - gap.start, |pardon| pardon.shorten(gap, std::iter::empty()))
            });
            let is_still_out = query.window.contains(&played.end) && !held.touches(&(played.end..played.end));
            figure.unwrap_or(Figure::exactly(0.0)).unseen_if(is_still_out, gaps::STILL_OUT)
        };
        let programs = run.start.scenario.programs.iter();
        let elected =
            programs.filter(|(name, keys)| keys.lease.is_some() && query.labels.selects_program(name));
        elected.map(|(name, _)| longest(name)).reduce(Figure::max)
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        for (name, holdings) in &self.0 {
            if let Some(stranger) =
                holdings.iter().find(|holding| holding.node.is_none() && !holding.identity.is_empty())
            {
                notes.doubts.insert(format!(
                    "The lease of `{name}` was held by \"{:.100}\", which is none of its replicas. Check its `lease`, and that no \
                     other program uses that one.",
                    stranger.identity
                ));
            }
            let tenures = run.tenures(name);
            notes.for_each_phase(run, |phase| {
                let window = run.phase_window(phase);
                let moves = tenures
                    .windows(2)
                    .filter(|pair| pair[0].1 != pair[1].1 && window.contains(&pair[1].0.start));
                let gap = run
                    .measure(Metric::ProgramLeaderless, &Labels::of_program(name), Scope::Phase(phase))?
                    .value;
                let unheld = (gap > 0.0).then(|| format!("nobody held it for up to {}", seconds(gap)));
                let moved = match moves.clone().count() {
                    0 => return unheld.map(|unheld| format!("The lease of `{name}` lapsed: {unheld}")),
                    1 => moves.map(|pair| format!("from {} to {}", pair[0].1, pair[1].1)).collect(),
                    times => format!("{times} times"),
                };
                Some(format!(
                    "The lease of `{name}` moved {moved}{}",
                    unheld.map(|unheld| format!(", and {unheld}")).unwrap_or_default()
                ))
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    const CHECK: &str = "program.leaderless < 2s";

    fn held() -> Story {
        let mut story = Story::of_program("lease: a/lock", CHECK);
        story.holder(9.0, 1, 1).holder(11.0, 1, 2).at(20.0, "load_stopped", json!({}));
        story
    }

    #[test]
    fn a_lease_counts_as_held_until_it_expires_or_is_given_up() {
        held()
            .holder(17.0, 2, 3)
            .leave()
            .judge()
            .is(Pass)
            .finds("moved from op-1 to op-2, and nobody held it for up to 1.0 s");
        assert_eq!(
            held().holder(19.0, 2, 3).leave().judge().fails_on(CHECK).metric("program.leaderless"),
            3.0
        );
        held().holder(12.0, 0, 3).holder(15.0, 2, 4).leave().judge().fails_on(CHECK);
    }

    #[test]
    fn a_lease_that_nobody_holds_at_the_end_passes_no_limit() {
        held().holder(14.0, 1, 3).leave().judge().is(Inconclusive).explains("had not ended");
        Story::of_program("lease: a/lock", CHECK)
            .at(20.0, "load_stopped", json!({}))
            .leave()
            .judge()
            .fails_on(CHECK);
    }

    #[test]
    fn a_holder_that_is_no_replica_keeps_the_run_from_passing() {
        let stranger =
            json!({"program": "op", "identity": "cp1_x", "node": null, "duration": 5, "version": 3});
        held()
            .at(15.0, "holder", stranger)
            .holder(15.5, 1, 4)
            .leave()
            .judge()
            .is(Inconclusive)
            .doubts("none of its replicas");
    }
}
