//! The longest time without an acknowledged write.

use std::ops::Range;

use super::Checker;
use crate::{
    history::{Micros, Outcome},
    judge::{
        Figure, Run, Scope, Series, gaps, notes::Notes, query::Query, samples::STALL, spans::Spans,
        words::seconds,
    },
    scenario::{Load, Metric},
};

pub struct WriteGap;

impl Checker for WriteGap {
    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        if query.metric != Metric::WriteGap {
            return None;
        }
        let played = run.timeline.played();
        let is_wanted = |series: &Series| series.is_write() && series.is_request_of(query.labels);
        let might_be_wanted = |series: &Series| series.is_write() && series.might_be_request_of(query.labels);
        run.samples.series.iter().find(|series| might_be_wanted(series))?;
        let successes = |window: Range<Micros>| {
            run.samples
                .select(window, is_wanted)
                .filter(|write| write.outcome == Outcome::Ok)
                .map(|write| write.end)
        };

        let start = successes(played.start..query.window.start).next_back().unwrap_or(played.start);
        let writes = |name: &str, load: &Load| {
            query.labels.selects_load(name) && matches!(load, Load::Requests(keys) if keys.writes())
        };
        let mut idle =
            if query.labels.program.is_some() { Spans::default() } else { run.without_load(writes) };
        if idle.covers(&query.window) {
            return None;
        }
        run.timeline.pauses.iter().for_each(|pause| idle.add(pause));
        let all = gaps::between(start..played.end, successes(start..query.window.end))
            .flat_map(|gap| idle.outside(gap));
        let figure = gaps::longest(query, all, |gap| match query.pardon {
            Some(pardon) if gap.end - gap.start > STALL => {
                pardon.shorten(gap.clone(), run.samples.select(gap, might_be_wanted))
            }
            Some(pardon) => pardon.shorten(gap, std::iter::empty()),
            None => gap.end - gap.start,
        })?;

        let last = successes(played.start..Micros::FOREVER).next_back().unwrap_or(played.start);
        let failures = run
            .samples
            .select(last..Micros::FOREVER, might_be_wanted)
            .filter(|write| write.outcome.is_failure());
        let is_still_out =
            query.window.contains(&played.end) && played.end - last > STALL && failures.count() > 1;
        Some(figure.unseen_if(is_still_out, gaps::STILL_OUT))
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        let writers = run.start.scenario.requests().filter(|(_, keys)| keys.writes());
        let rate: f64 = writers.map(|(_, keys)| keys.rate.0).sum();
        notes.for_each_phase(run, |phase| {
            let gap = run.value(Metric::WriteGap, Scope::Phase(phase));
            (gap > STALL.seconds() && gap * rate > 10.0)
                .then(|| format!("No write was acknowledged for {}", seconds(gap)))
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    #[test]
    fn a_gap_counts_whole_where_it_ends_and_before_that_as_far_as_it_had_got() {
        let mut story = Story::checking("write_gap < 3s");
        story.request(11.0, 0.1, json!({})).trial(15.0, 1).request(14.0, 3.0, json!({}));
        let judged = story.end().judge();
        judged.fails_on("write_gap < 3s").finds("No write was acknowledged for 3.9 s (in `one`)");
        assert_eq!([judged.phase(0, "write_gap"), judged.phase(1, "write_gap")], [3.9, 5.9]);
    }

    #[test]
    fn a_phase_in_which_nothing_succeeded_has_a_gap() {
        let mut story = Story::checking("write_gap < 3s");
        story.trial(15.0, 1).request(10.0, 10.0, json!({"outcome": "timeout"})).request(20.0, 0.1, json!({}));
        assert_eq!(story.end().judge().fails_on("write_gap < 3s").phase(0, "write_gap"), 5.0);
    }

    #[test]
    fn a_gap_that_never_ends_passes_no_limit() {
        let never = |check| {
            let mut story = Story::checking(check);
            story.request(10.0, 0.5, json!({})).requests(11.0, 5, 0.1, "error").at(
                20.0,
                "load_stopped",
                json!({}),
            );
            story.end().judge()
        };
        assert_eq!(never("write_gap < 3s").fails_on("write_gap < 3s").metric("write_gap"), 9.5);
        never("write_gap < 1h").is(Inconclusive).explains("had not ended");
        never("write_gap > 9s").is(Pass);
    }

    #[test]
    fn a_phase_in_which_the_load_does_not_run_is_no_gap() {
        let load = "{api: {requests: {during: [one, three]}}}";
        let phases = "[{name: one, for: 1s}, {name: two, for: 9s}, {name: three, for: 2s}]";
        let mut story = Story::new(&format!("{{load: {load}, phases: {phases}}}"));
        story.request(10.4, 0.1, json!({})).trial(11.0, 1).trial(20.0, 2).request(21.0, 1.0, json!({}));
        let judged = story.end().judge();
        assert_eq!([judged.phase(0, "write_gap"), judged.metric("write_gap")], [0.5, 2.0]);
        assert!(!judged.0.phases[1].metrics.contains_key("write_gap"));
    }

    #[test]
    fn a_node_that_no_write_reached_has_a_gap() {
        let check = "write_gap{node=cp1} < 3s";
        let mut story = Story::checking(check);
        story.request(10.0, 5.0, json!({"node": null, "outcome": "timeout"})).end().judge().fails_on(check);
    }

    #[test]
    fn the_turn_of_another_run_is_no_gap() {
        let mut story = Story::checking("write_gap < 3s");
        story.request(10.4, 0.1, json!({})).at(14.0, "paused", json!({"since": 11})).request(
            14.0,
            0.1,
            json!({}),
        );
        assert_eq!(story.end().judge().is(Pass).phase(0, "write_gap"), 0.5);
    }
}
