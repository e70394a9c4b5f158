//! The `informer` loads: how often they listed again, and for how long their caches were wrong.

use std::{collections::HashMap, ops::Range};

use super::Checker;
use crate::{
    history::{Event, Informed, Micros},
    judge::{
        Figure, Run, Scope, gaps,
        marks::Marks,
        notes::Notes,
        query::Query,
        words::{count, seconds},
    },
    scenario::{Labels, Load, Metric},
};

#[derive(Default)]
pub struct Informers {
    relists: Marks,
    loads: HashMap<String, Seen>,
    findings: Vec<String>,
}

#[derive(Default)]
struct Seen {
    /// Each time that all had listed.
    synced: Vec<Micros>,
    stale: Vec<Range<Micros>>,
    /// Each time that the load ended, and since when a cache was then wrong.
    closed: Vec<(Micros, Option<Micros>)>,
}

impl Checker for Informers {
    fn take(&mut self, event: &Event, run: &Run) {
        let Event::Informer { t, load, what } = event else { return };
        let seen = self.loads.entry(load.clone()).or_default();
        match *what {
            Informed::Synced => seen.synced.push(*t),
            Informed::Relists { ref reason, .. } => {
                self.relists.add(*t, Metric::InformerRelists, Labels::of_load(load), reason)
            }
            Informed::Stale { since, until } => seen.stale.push(since..until),
            Informed::Closed { wrong, since, ref example } => {
                seen.closed.push((*t, since));
                self.findings.extend(since.zip(example.as_ref()).map(|(since, example)| {
                    format!(
                        "`{load}` ended with {} wrong. One {example}: that began {}, and had lasted {}.",
                        count(wrong.into(), "cache"),
                        run.faults.moment(since),
                        seconds((*t - since).seconds())
                    )
                }));
            }
        }
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        if !matches!(query.metric, Metric::InformerRelists | Metric::InformerStale) {
            return None;
        }
        let runs = |load: &Load| {
            run.phases().any(|phase| query.scope.includes(phase) && load.runs_in(run.phase_name(phase)))
        };
        let loads = run.start.scenario.load.iter();
        let selected = loads.filter(|(name, load)| {
            matches!(load, Load::Informer(_)) && query.labels.selects_load(name) && runs(load)
        });
        let all: Vec<&Seen> = selected.map(|(name, _)| self.loads.get(name)).collect::<Option<_>>()?;
        if query.metric == Metric::InformerStale {
            return all.iter().map(|seen| seen.staleness(query, run)).reduce(Figure::max);
        }
        // One that never listed could not list again.
        let had_listed =
            !all.is_empty() && all.iter().all(|seen| seen.synced.iter().any(|t| *t < query.window.end));
        self.relists.count_except(query, had_listed, |relist| query.voids(relist.t))
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        notes.grave.extend(self.findings.iter().cloned());
        notes.for_each_phase(run, |phase| {
            let window = run.phase_window(phase);
            let relists = self.relists.within(Metric::InformerRelists, &window);
            let first = relists.clone().next()?;
            let times = count(relists.count(), "time");
            Some(format!(
                "Informers had to list again {times}, first {}: {}",
                run.faults.moment(first.t),
                first.note
            ))
        });
        for (name, _) in run.start.scenario.load.iter().filter(|(_, load)| matches!(load, Load::Informer(_)))
        {
            let errors = run.stats(Scope::Run, &Labels::of_load(name)).errors;
            notes.asides.extend((errors > 0).then(|| {
                format!("`{name}` had {} fail{}.", count(errors, "request"), run.commonest_error(name))
            }));
            notes.caveats.extend(run.errors_that_no_check_counts(&Labels::of_load(name)));
        }
    }
}

impl Seen {
    fn staleness(&self, query: &Query<'_>, run: &Run) -> Figure {
        let start = run.timeline.played().start;
        let open = self.closed.iter().filter_map(|&(t, since)| Some(since?..t));
        let spans = self.stale.iter().cloned().chain(open.clone()).filter(|span| span.end > start);
        let longest = gaps::longest(query, spans.map(|span| span.start.max(start)..span.end), |span| {
            query.pardon.map_or(span.end - span.start, |pardon| pardon.shorten(span, std::iter::empty()))
        });
        let is_closed = self.closed.iter().any(|(t, _)| *t >= query.window.start);
        longest
            .unwrap_or(Figure::exactly(0.0))
            .unbounded_if(open.clone().any(|span| query.overlaps(&span) && !query.voids(span.end)))
            .unseen_if(!is_closed, "the informers were not seen to their end")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::judge::{
        Verdict::*,
        story::{Judged, Story},
    };

    fn judge(check: &str, told: &[(f64, Value)]) -> Judged {
        let load = "{api: {requests: {}}, caches: {informer: {}}}";
        let mut story = Story::new(&format!("{{load: {load}, phases: [{{for: 5s, checks: ['{check}']}}]}}"));
        story.request(10.0, 0.001, json!({"verb": "get"}));
        told.iter()
            .for_each(|(t, what)| _ = story.at(*t, "informer", json!({"load": "caches", "what": what})));
        story.end().judge()
    }

    fn closed(since: Option<f64>) -> (f64, Value) {
        (15.0, json!({"closed": {"wrong": u8::from(since.is_some()), "since": since, "example": "lacked a"}}))
    }

    #[test]
    fn a_cache_counts_as_wrong_from_the_first_phase_on_and_for_ever_if_it_stays_so() {
        let stale = |since: f64, until: f64| (until, json!({"stale": {"since": since, "until": until}}));
        judge("informer.stale < 2s", &[stale(5.0, 11.0), closed(None)]).is(Pass);
        judge("informer.stale < 2s", &[stale(11.0, 14.0), closed(None)]).fails_on("informer.stale < 2s");
        judge("informer.stale < 60s", &[closed(Some(14.0))])
            .fails_on("informer.stale < 60s")
            .finds("1 cache wrong. One lacked a");
        judge("informer.stale < 2s", &[stale(11.0, 12.0)]).is(Inconclusive);
    }

    #[test]
    fn informers_that_never_listed_do_not_pass_for_not_listing_again() {
        let check = "informer.relists == 0";
        let synced = (9.0, json!("synced"));
        judge(check, &[synced.clone(), closed(None)]).is(Pass);
        judge(check, &[closed(None)]).is(Inconclusive);
        let relists = (12.0, json!({"relists": {"informer": 0, "node": null, "reason": "410 too old"}}));
        judge(check, &[synced, relists, closed(None)]).fails_on(check).finds("410 too old");
    }
}
