//! The shared address: for how long nobody answered on it, and how many held it at once.

use std::ops::Range;

use super::Checker;
use crate::{
    history::{Event, Micros},
    judge::{Figure, Run, Scope, gaps, notes::Notes, query::Query, words::seconds},
    scenario::{Metric, Node},
};

/// In every handover both have the address until the old holder hears of the new one.
const HANDOVER: Micros = Micros(250_000);
/// A shorter silence gets no finding.
const NOTABLE: f64 = 0.2;

#[derive(Default)]
pub struct Vip {
    tenures: Vec<(Range<Micros>, Vec<Node>)>,
    silences: Vec<Range<Micros>>,
}

impl Run {
    /// Who held the shared address, from each change to the next.
    pub fn vip_tenures(&self) -> &[(Range<Micros>, Vec<Node>)] {
        &self.checker::<Vip>().tenures
    }
}

impl Checker for Vip {
    fn take(&mut self, event: &Event, _: &Run) {
        let Event::Vip { t, holders, silent_since } = event else { return };
        if self.tenures.last().is_none_or(|(_, last)| last != holders) {
            self.tenures.last_mut().into_iter().for_each(|(span, _)| span.end = *t);
            self.tenures.push((*t..Micros::FOREVER, holders.clone()));
        }
        let open = self.silences.last_mut().filter(|silence| silence.end == Micros::FOREVER);
        match (open, *silent_since) {
            (Some(open), Some(since)) if open.start == since => {}
            (open, since) => {
                open.into_iter().for_each(|open| open.end = since.unwrap_or(*t));
                self.silences.extend(since.map(|since| since..Micros::FOREVER));
            }
        }
    }

    fn finish(&mut self, run: &Run) {
        self.tenures
            .last_mut()
            .into_iter()
            .for_each(|(span, _)| span.end = run.timeline.last.max(span.start));
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        self.tenures.first()?;
        match query.metric {
            Metric::VipHolders => {
                let counted = self
                    .lasting(&query.window)
                    .filter(|(span, holders)| holders.len() < 2 || !query.slows(span));
                Some(Figure::count(counted.map(|(_, holders)| holders.len()).max().unwrap_or(1)))
            }
            Metric::VipGap => {
                let end = run.timeline.played().end;
                let silences = self.silences.iter().filter(|silence| silence.start < end);
                let length = |gap: Range<Micros>| {
                    query.pardon.map_or(gap.end - gap.start, |pardon| pardon.shorten(gap, std::iter::empty()))
                };
                let longest = gaps::longest(
                    query,
                    silences.clone().map(|silence| silence.start..silence.end.min(end)),
                    length,
                );
                let is_still_out = query.window.contains(&end)
                    && silences.clone().any(|silence| silence.end == Micros::FOREVER);
                Some(longest.unwrap_or(Figure::time(Micros(0))).unseen_if(is_still_out, gaps::STILL_OUT))
            }
            _ => None,
        }
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        let names = |holders: &[Node]| match holders {
            [others @ .., last] if !others.is_empty() => {
                format!("{} and {last}", others.iter().map(Node::to_string).collect::<Vec<_>>().join(", "))
            }
            _ => holders.iter().map(Node::to_string).collect(),
        };
        notes.for_each_phase(run, |phase| {
            let window = run.phase_window(phase);
            let mut holders: Vec<String> = self
                .lasting(&window)
                .filter(|(_, holders)| holders.len() == 1)
                .map(|(_, holders)| names(holders))
                .collect();
            holders.dedup();
            holders.truncate(5);
            let gap = run.value(Metric::VipGap, Scope::Phase(phase));
            let silence = format!("answered on it for {}", seconds(gap));
            match (holders.len() > 1, gap >= NOTABLE) {
                (true, true) => Some(format!(
                    "The shared address went from {}, and nobody {silence}",
                    holders.join(" to ")
                )),
                (true, false) => Some(format!("The shared address went from {}", holders.join(" to "))),
                (false, true) => Some(format!("The shared address did not move, and nobody {silence}")),
                (false, false) => None,
            }
        });
        notes.for_each_phase(run, |phase| {
            let window = run.phase_window(phase);
            let split = self.lasting(&window).filter(|(_, holders)| holders.len() > 1);
            let (span, holders) = split.max_by_key(|(span, _)| span.end - span.start)?;
            Some(format!(
                "{} held the shared address at once, for {}",
                names(holders),
                seconds((span.end - span.start).seconds())
            ))
        });
    }
}

impl Vip {
    /// The tenures in a window, without the moments of a handover.
    fn lasting(&self, window: &Range<Micros>) -> impl Iterator<Item = &(Range<Micros>, Vec<Node>)> {
        self.tenures.iter().filter(|(span, holders)| {
            span.start < window.end
                && span.end > window.start
                && (holders.len() < 2 || span.end - span.start > HANDOVER)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{
        Verdict::*,
        story::{Judged, Story},
    };

    /// Each change: when, who holds it, and since when it is silent. The one phase lasts from 10 s to 15 s.
    fn judged(check: &str, changes: &[(f64, &[&str], Option<f64>)]) -> Judged {
        let mut story = Story::new(&format!(
            "{{cluster: {{load_balancer: {{replicas: 2}}}}, phases: [{{for: 5s}}], checks: ['{check}']}}"
        ));
        story.at(9.0, "vip", json!({"holders": ["lb1"], "silent_since": null}));
        story.request(10.0, 0.001, json!({"verb": "get"}));
        for (t, holders, since) in changes {
            story.at(*t, "vip", json!({"holders": holders, "silent_since": since}));
        }
        story.end().judge()
    }

    #[test]
    fn a_gap_lasts_from_the_last_answer_to_the_next() {
        let failover: &[(f64, &[&str], _)] = &[
            (11.0, &[], None),
            (11.1, &[], Some(11.0)),
            (13.9, &["lb2"], Some(11.0)),
            (14.0, &["lb2"], None),
        ];
        let failed = judged("vip.gap < 2s", failover);
        failed.fails_on("vip.gap < 2s").finds("went from lb1 to lb2, and nobody answered on it for 3.0 s");
        assert_eq!(failed.metric("vip.gap"), 3.0);
        assert_eq!(judged("vip.gap < 2s", &[]).is(Pass).metric("vip.gap"), 0.0);
        judged("vip.gap < 60s", &[(14.1, &["lb1"], Some(14.0))]).is(Inconclusive).explains("had not ended");
    }

    #[test]
    fn two_holders_count_unless_it_is_only_a_handover() {
        let both_until =
            |end| judged("vip.holders == 1", &[(11.0, &["lb1", "lb2"], None), (end, &["lb2"], None)]);
        both_until(11.02).is(Pass);
        both_until(12.0).fails_on("vip.holders == 1").finds("lb1 and lb2 held the shared address at once");
    }
}
