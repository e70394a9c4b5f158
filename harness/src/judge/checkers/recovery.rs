//! How long after a trial's last planned healing the cluster was healthy, and its clients were served again.

use std::ops::Range;

use super::Checker;
use crate::{
    history::{Event, Micros, Outcome},
    judge::{
        FaultRecord, Figure, Kind, Run, Sample, Scope, Series, Trial, gaps, notes::Notes, query::Query,
        samples::STALL, words::seconds,
    },
    scenario::{Load, Metric},
};

/// Over a second without a success is an outage only if this many requests were due in it.
const LEAST_KEPT_OUT: usize = 3;
/// Failures with fewer successes than this between them are one outage, as when one backend of several is dead.
const SUCCESSES_TO_END: usize = 20;
/// Such an outage is taken to go on for good only once it has lasted this long.
const LASTING: Micros = Micros(5_000_000);
/// A recovery that takes longer is a finding.
const LONG: Micros = Micros(10_000_000);

#[derive(Default)]
pub struct Recovery {
    reports: Vec<Report>,
    outages: Vec<Outage>,
}

/// What the run said when it stopped waiting for the cluster.
struct Report {
    t: Micros,
    healed: Micros,
    tried_balancer: bool,
    /// Why it gave up, if it did.
    failure: Option<String>,
}

/// One trial's recovery.
struct Outage {
    phase: usize,
    span: Range<Micros>,
    state: State,
}

enum State {
    Over,
    /// With who was still kept out when the wait ended.
    GivenUp(String),
    /// The run ended first.
    Unseen,
}

impl Checker for Recovery {
    fn take(&mut self, event: &Event, _: &Run) {
        match *event {
            Event::Healthy { t, healed, served } => {
                self.reports.push(Report { t, healed, tried_balancer: served, failure: None });
            }
            Event::Unhealthy { t, healed, ref reason } => {
                let failure = reason.clone().or(Some("the cluster was not healthy".to_owned()));
                self.reports.push(Report { t, healed, tried_balancer: true, failure });
            }
            _ => {}
        }
    }

    fn finish(&mut self, run: &Run) {
        self.outages = run.timeline.trials.iter().filter_map(|trial| self.outage(trial, run)).collect();
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let figure = |Outage { span, state, .. }: &Outage| {
            let length = match query.pardon {
                Some(pardon) => pardon.shorten(
                    span.clone(),
                    run.samples.select(span.clone(), |series| series.kind == Kind::Request),
                ),
                None => span.end - span.start,
            };
            Figure::time(length)
                .unbounded_if(matches!(state, State::GivenUp(_)) && !query.voids(span.end))
                .unseen_if(matches!(state, State::Unseen), gaps::STILL_OUT)
        };
        let outages = self.outages.iter().filter(|outage| query.scope.includes(outage.phase));
        outages.filter(|_| query.metric == Metric::Recovery).map(figure).reduce(Figure::max)
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        notes.for_each_phase(run, |phase| {
            let outages = self.outages.iter().filter(|outage| outage.phase == phase);
            let worst =
                outages.max_by_key(|outage| (matches!(outage.state, State::GivenUp(_)), outage.length()))?;
            let length = seconds(worst.length().seconds());
            match &worst.state {
                State::GivenUp(who) => Some(format!("There was no recovery in {length}: {who}")),
                State::Unseen if worst.length() >= LONG => {
                    Some(format!("There had been no recovery in {length} when the run ended"))
                }
                _ if worst.length() >= LONG => {
                    Some(format!("Recovery took {length}{}", slow_exit(run, phase)))
                }
                _ => None,
            }
        });
        let ends_out = self.outages.last().is_some_and(|outage| matches!(outage.state, State::GivenUp(_)));
        if ends_out && run.start.scenario.all_checks().all(|check| check.metric != Metric::Recovery) {
            let text = "The clients did not recover from the last faults, and no check asks about that. Add one on `recovery`.";
            notes.caveats.insert(text.to_owned());
        }
        let has_clients = run.start.scenario.requests().next().is_some();
        if !has_clients && self.reports.iter().any(|report| !report.tried_balancer) {
            notes.caveats.insert(
                "This run did not record when the load balancer served again, so `recovery` ends at a healthy cluster."
                    .to_owned(),
            );
        }
    }
}

impl Outage {
    fn length(&self) -> Micros {
        self.span.end - self.span.start
    }
}

impl Recovery {
    fn outage(&self, trial: &Trial, run: &Run) -> Option<Outage> {
        let trial_end = run.timeline.trial_end(trial.start);
        let load_ended = run.timeline.load_ended();
        let report = self.reports.iter().rfind(|report| (trial.start..trial_end).contains(&report.t));
        let planned = run.faults.of_trial(trial).filter_map(FaultRecord::planned_end).max();
        let from = planned.into_iter().chain(report.map(|report| report.healed)).min()?;
        let was_cut_short = trial_end == Micros::FOREVER && run.timeline.cut_short().is_some();
        let (mut end, mut state) = match report {
            Some(Report { t, failure: None, .. }) => (*t, State::Over),
            Some(Report { t, failure: Some(reason), .. }) => (*t, State::GivenUp(reason.clone())),
            None if was_cut_short && from < load_ended => (load_ended, State::Unseen),
            None => return None,
        };

        // What a later fault does to the clients is that fault's.
        let later = run.faults.iter().filter(|fault| fault.start >= trial_end).map(|fault| fault.start);
        let watched = from..later.min().unwrap_or(load_ended).max(from);
        for (name, load) in &run.start.scenario.load {
            let writes = match load {
                _ if !load.runs_in(run.phase_name(trial.phase)) => continue,
                Load::Requests(keys) => keys.writes(),
                Load::Probe(_) => false,
                _ => continue,
            };
            let what = if writes { "write" } else { "request" };
            let served = served_again(name, writes, &watched, trial_end, run)
                .ok_or_else(|| format!("no {what} of `{name}` succeeded"))
                .and_then(|served| {
                    let failed = last_failure(name, &watched, trial_end, run);
                    Ok(served.max(failed.ok_or_else(|| format!("requests of `{name}` kept failing"))?))
                });
            end = end.max(*served.as_ref().unwrap_or(&watched.end));
            if let (Err(who), State::Over) = (served, &state) {
                state = State::GivenUp(who);
            }
        }
        Some(Outage { phase: trial.phase, span: from..end, state })
    }
}

/// The end of a load's last outage that began in the trial. None if it was still kept out when `watched` ended.
fn served_again(
    name: &str,
    writes: bool,
    watched: &Range<Micros>,
    trial_end: Micros,
    run: &Run,
) -> Option<Micros> {
    let is_wanted =
        |series: &Series| series.labels.load.as_deref() == Some(name) && (series.is_write() || !writes);
    let successes =
        run.samples.select(watched.clone(), is_wanted).filter(|sample| sample.outcome == Outcome::Ok);
    let mut served = watched.start;
    for gap in gaps::between(watched.clone(), successes.map(|sample| sample.end))
        .take_while(|gap| gap.start < trial_end)
    {
        let is_first = gap.start == watched.start;
        if !is_first && gap.end - gap.start <= STALL {
            continue;
        }
        let kept_out: Vec<_> = run.samples.due_in(gap.clone(), is_wanted).collect();
        let failures = kept_out.iter().filter(|sample| sample.outcome.is_failure()).count();
        let is_last = gap.end == watched.end;
        let is_out =
            if is_first { failures > 0 && failures == kept_out.len() } else { failures >= LEAST_KEPT_OUT };
        if is_last && is_out {
            return None;
        }
        if kept_out.len() >= LEAST_KEPT_OUT || (is_first && failures > 0) {
            served = gap.end;
        } else if is_first {
            // The time until a slow load's next request is due is no outage.
            let first_due = kept_out.iter().map(|sample| sample.due()).min();
            let waited_from = first_due.unwrap_or(if is_last { gap.end } else { gap.start });
            served = gap.start + (gap.end - waited_from);
        }
    }
    Some(served)
}

/// For an outage that lets some requests through: when its last failure was due. None if it outlasted `watched`.
fn last_failure(name: &str, watched: &Range<Micros>, trial_end: Micros, run: &Run) -> Option<Micros> {
    let is_its = |series: &Series| series.labels.load.as_deref() == Some(name);
    let requests = || run.samples.due_in(watched.clone(), is_its);
    let failed = requests().filter(|sample| sample.outcome.is_failure());
    let mut failures: Vec<Micros> = failed.map(Sample::due).collect();
    failures.sort_unstable();
    // For each failure, the successes that were due between it and the next.
    let mut failures: Vec<(Micros, usize)> = failures.into_iter().map(|due| (due, 0)).collect();
    for success in requests().filter(|sample| sample.outcome == Outcome::Ok) {
        let earlier = failures.partition_point(|(due, _)| *due <= success.due());
        failures[..earlier].last_mut().into_iter().for_each(|(_, successes)| *successes += 1);
    }
    let mut outages = failures.split_inclusive(|(_, successes)| *successes >= SUCCESSES_TO_END);
    let outage = outages.rfind(|outage| outage.len() >= LEAST_KEPT_OUT && outage[0].0 < trial_end);
    let Some(([earlier @ .., (last, since)], first)) = outage.map(|outage| (outage, outage[0].0)) else {
        return Some(watched.start);
    };
    let looks_the_same = earlier.iter().any(|(_, between)| between >= since);
    let goes_on = looks_the_same && watched.end - *last < STALL && *last - first >= LASTING;
    (!goes_on).then_some(*last)
}

/// A process that is asked to stop may take longer over it than it was meant to be down.
fn slow_exit(run: &Run, phase: usize) -> String {
    let kills = run.faults.within(Scope::Phase(phase)).filter(|fault| fault.kind == "kill");
    let slow = kills.filter_map(|fault| {
        let exited = fault.proven.filter(|exited| Some(*exited) > fault.planned_end())?;
        Some((exited - fault.start, &fault.text))
    });
    let sentence =
        |(took, text): (Micros, _)| format!(": after \"{text}\" it took {} to exit", seconds(took.seconds()));
    slow.max().map(sentence).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    /// A kill from 11 s that is planned to heal at 13 s.
    fn killed(check: &str) -> Story {
        let fault = "{kill: {node: cp1}, at: 1s, for: 2s}";
        let mut story =
            Story::new(&format!("phases: [{{for: 5s, faults: [{fault}], checks: [{check}]}}, {{for: 5s}}]"));
        story.request(10.0, 0.001, json!({"verb": "get"})).requests(10.0, 100, 0.001, "ok");
        story
    }

    fn healthy(story: &mut Story, healed: f64, t: f64) -> &mut Story {
        story.at(t, "healthy", json!({"healed": healed, "served": true}))
    }

    #[test]
    fn it_counts_from_the_planned_healing_and_names_a_slow_exit() {
        let mut story = killed("recovery < 30s");
        story.lasting("kill", 1.0, 11.0, 71.0);
        story
            .0
            .iter_mut()
            .filter(|event| event["event"] == "injected")
            .for_each(|event| event["t"] = json!(71));
        let judged = healthy(&mut story, 71.0, 75.0).requests(74.0, 200, 0.001, "ok").end().judge();
        judged
            .fails_on("recovery < 30s")
            .finds("Recovery took 62.0 s: after \"a kill\" it took 60.0 s to exit");
    }

    #[test]
    fn it_lasts_until_the_clients_are_served_in_whichever_phase_that_is() {
        let mut story = killed("recovery < 3s");
        healthy(story.lasting("kill", 1.0, 11.0, 13.0), 13.0, 13.5).requests(13.0, 200, 0.001, "error");
        story.trial(15.0, 1).requests(15.0, 300, 0.001, "error").requests(18.0, 100, 0.5, "ok");
        assert_eq!(story.end().judge().fails_on("recovery < 3s").phase(0, "recovery"), 5.5);
    }

    #[test]
    fn one_success_does_not_end_an_outage_that_goes_on() {
        let mut story = killed("recovery < 3s");
        healthy(story.lasting("kill", 1.0, 11.0, 13.0), 13.0, 13.5).requests(13.0, 1, 0.1, "ok");
        story.requests(13.2, 50, 4.0, "ok").end().judge().fails_on("recovery < 3s");
    }

    #[test]
    fn an_outage_goes_on_while_every_third_request_fails() {
        let failing_until = |until: f64| {
            let mut story = killed("recovery < 3s");
            healthy(story.lasting("kill", 1.0, 11.0, 13.0), 13.0, 13.1);
            for number in 0..140 {
                let due = 13.0 + f64::from(number) / 20.0;
                let outcome = if number % 3 == 0 && due < until { "error" } else { "ok" };
                story.request(due, 0.001, json!({"outcome": outcome}));
            }
            story.end().judge()
        };
        assert_eq!(failing_until(14.6).is(Pass).phase(0, "recovery"), 1.5);
        assert_eq!(failing_until(17.6).fails_on("recovery < 3s").phase(0, "recovery"), 4.5);
        failing_until(99.0).fails_on("recovery < 3s").finds("requests of `api` kept failing");
    }

    #[test]
    fn a_probe_is_a_client_too() {
        let mut story = killed("recovery < 1h");
        story.0[0]["scenario"]["load"] = json!({"api": {"requests": {}}, "svc": {"probe": {}}});
        healthy(story.lasting("kill", 1.0, 11.0, 13.0), 13.0, 13.1).requests(13.0, 200, 0.001, "ok");
        story.request(14.0, 0.001, json!({"load": "svc", "verb": "probe", "outcome": "error"}));
        story.end().judge().fails_on("recovery < 1h").finds("no request of `svc` succeeded");
    }

    #[test]
    fn the_wait_for_a_slow_loads_next_request_is_no_outage() {
        let mut story = killed("recovery < 1s");
        healthy(story.lasting("kill", 1.0, 11.0, 13.0), 13.0, 13.5).requests(14.9, 1, 0.01, "ok");
        assert_eq!(story.requests(19.9, 1, 0.01, "ok").end().judge().is(Pass).phase(0, "recovery"), 0.5);
    }

    #[test]
    fn clients_that_are_never_served_pass_no_limit() {
        let mut story = killed("recovery < 1h");
        healthy(story.lasting("kill", 1.0, 11.0, 13.0), 13.0, 13.5).requests(13.0, 200, 0.001, "error");
        story.end().judge().fails_on("recovery < 1h").finds("no write of `api` succeeded");
    }

    #[test]
    fn a_cluster_that_never_recovers_fails_though_that_cuts_the_run_short() {
        let mut story = killed("recovery < 1h");
        story.lasting("kill", 1.0, 11.0, 13.0).at(73.0, "unhealthy", json!({"healed": 13}));
        story
            .at(76.0, "end", json!({"cut_short": "the cluster was not healthy"}))
            .judge()
            .fails_on("recovery < 1h");
    }

    #[test]
    fn a_run_that_ends_during_the_wait_fails_only_a_limit_that_is_already_passed() {
        for (check, verdict) in [("recovery < 5s", Fail), ("recovery < 30s", Inconclusive)] {
            let mut story = killed(check);
            story.lasting("kill", 1.0, 11.0, 13.0).at(
                23.0,
                "end",
                json!({"cut_short": "it was interrupted"}),
            );
            story.judge().is(verdict);
        }
    }

    #[test]
    fn an_older_history_says_what_it_lacks() {
        let mut story = Story::new("{load: {}, phases: [{for: 5s}]}");
        let judged = story.at(12.0, "healthy", json!({"healed": 11})).end().judge();
        assert_eq!(judged.metric("recovery"), 1.0);
        assert!(judged.0.caveats[0].contains("did not record when the load balancer served again"));
    }
}
