//! Requests that timed out or took over a second, and the leader changes that they can be laid to.

use std::collections::HashSet;

use super::Checker;
use crate::{
    history::{Micros, Outcome},
    judge::{
        Figure, Kind, Run, Sample, Scope,
        notes::Notes,
        query::Query,
        samples::STALL,
        words::{count, range, seconds},
    },
    scenario::{Labels, Metric, Role, Statistic},
};

pub struct Stalls;

impl Checker for Stalls {
    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        if !matches!(query.metric, Metric::Stalled | Metric::StalledTrials) {
            return None;
        }
        run.requests(query).next()?;
        let stalled = run.requests(query).chain(run.under_way(query)).filter(Sample::is_stalled);
        let count = if query.metric == Metric::Stalled {
            stalled.count()
        } else {
            let trials = stalled.filter_map(|sample| {
                Some(run.timeline.trial_at(sample.end.min(query.window.end - Micros(1)))?.start)
            });
            trials.collect::<HashSet<_>>().len()
        };
        let none_succeeded = run.requests(query).all(|sample| sample.outcome != Outcome::Ok);
        Some(Figure::count(count).unseen_if(none_succeeded, "no request succeeded"))
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        notes.for_each_phase(run, |phase| finding(run, phase));
    }
}

fn finding(run: &Run, phase: usize) -> Option<String> {
    let window = run.phase_window(phase);
    let scope = Scope::Phase(phase);
    let requests = run.samples.select(window.clone(), |series| series.kind == Kind::Request);
    let stalled: Vec<&Sample> = requests.filter(|sample| sample.is_stalled()).collect();
    let changes: Vec<Micros> =
        run.timeline.leader_changes().map(|(time, _)| time).filter(|time| window.contains(time)).collect();
    let of_changes = count(changes.len(), "leader change");
    let Some(detail) = describe(run, &stalled, !changes.is_empty()) else {
        let slowest =
            run.stats(scope, &Labels::default()).figure(Statistic::Max).filter(|_| !changes.is_empty())?;
        return Some(format!(
            "0 of {of_changes} hung writes: the slowest request took {}",
            seconds(slowest.value)
        ));
    };

    // A write is laid at the door of the change nearest to when it was due, if it was in flight by then
    // and nothing else explains it.
    let hurt: Vec<_> = run.hurt_by_elections().collect();
    let blamed = |sample: &Sample| {
        let nearest = *changes.iter().min_by_key(|change| change.0.abs_diff(sample.due().0))?;
        let was_in_flight = sample.due() <= nearest + STALL && nearest <= sample.end;
        (was_in_flight && hurt.iter().any(|episode| episode.contains(&sample.due()))).then_some(nearest)
    };
    let caught: Vec<&Sample> = stalled.into_iter().filter(|sample| blamed(sample).is_some()).collect();
    let writes = caught.iter().filter(|sample| run.samples.series_of(sample).is_write());
    Some(match writes.filter_map(|sample| blamed(sample)).collect::<HashSet<_>>().len() {
        0 => {
            let trials = count(run.timeline.trials_in(scope).count(), "trial");
            format!("{} of {trials} stalled requests: {detail}", run.value(Metric::StalledTrials, scope))
        }
        hung => format!("{hung} of {of_changes} hung writes: {}", describe(run, &caught, true)?),
    })
}

/// "2 requests took 7.0 s, all through followers".
fn describe(run: &Run, stalled: &[&Sample], leader_changed: bool) -> Option<String> {
    let latencies = || stalled.iter().map(|sample| sample.latency());
    let took = range(latencies().min()?.seconds(), latencies().max()?.seconds());
    let labels = || stalled.iter().map(|sample| &run.samples.series_of(sample).labels);
    let is_one = stalled.len() == 1;
    let route = if leader_changed && labels().all(|labels| labels.role == Some(Role::Follower)) {
        if is_one { ", through a follower" } else { ", all through followers" }.to_owned()
    } else if let Some(node) = labels().next()?.node
        && labels().all(|labels| labels.node == Some(node))
    {
        format!(", {}through {node}", if is_one { "" } else { "all " })
    } else {
        String::new()
    };
    let timeouts = stalled.iter().filter(|sample| sample.outcome == Outcome::Timeout).count();
    let timeouts = if timeouts > 0 { format!("; {timeouts} of them timed out") } else { String::new() };
    Some(format!("{} took {took}{route}{timeouts}", count(stalled.len(), "request")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    #[test]
    fn a_timeout_is_a_stall_however_short() {
        let mut story = Story::checking("stalled == 0");
        story.requests(11.0, 3, 0.2, "timeout").requests(12.0, 1, 1.1, "ok").requests(13.0, 1, 1.0, "ok");
        let judged = story.end().judge();
        judged
            .fails_on("stalled == 0")
            .finds("1 of 1 trial stalled requests: 4 requests took 200 ms to 1.1 s");
    }

    #[test]
    fn requests_that_were_all_refused_show_nothing_about_stalls() {
        let judged =
            Story::checking("stalled{verb=update} == 0").requests(11.0, 9, 0.001, "error").end().judge();
        judged.is(Inconclusive).explains("no request succeeded");
    }

    #[test]
    fn a_role_is_the_one_held_when_the_request_was_due() {
        let mut story = Story::checking("stalled{role=follower} == 2");
        story.leader(11.1, None).leader(11.2, Some("cp2"));
        story.request(11.0, 7.0, json!({})).request(11.15, 7.0, json!({"node": "cp3"})).trial(19.0, 0);
        story.leader(20.0, Some("cp2")).leader(21.0, Some("cp3"));
        let judged = story.end().judge();
        judged
            .is(Pass)
            .finds("1 of 2 leader changes hung writes: 2 requests took 7.0 s, all through followers");
        assert_eq!([judged.metric("etcd.leader_changes"), judged.metric("stalled_trials")], [2.0, 1.0]);
    }
}
