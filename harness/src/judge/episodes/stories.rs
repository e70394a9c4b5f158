//! Histories with observations, and what must hold of episodes whatever their cause.

use std::ops::Range;

use serde_json::{Value, json};

use super::Cause::{self, *};
use crate::judge::{Episode, story::Story};

/// Three control planes that run, of which cp1 leads, from 10 s until the story ends.
pub fn observed() -> Story {
    observing("phases: [{name: one, for: 60s}]")
}

pub fn observing(scenario: &str) -> Story {
    let mut story = Story::new(scenario);
    story.state(9.0, "nginx", "lb", "running");
    for node in ["cp1", "cp2", "cp3"] {
        story.state(9.0, "etcd", node, "running").state(9.0, "apiserver", node, "running");
    }
    story
}

/// Twice a second.
fn looks(span: Range<f64>) -> impl Iterator<Item = f64> {
    (1..).map(move |look| span.start + 0.5 * f64::from(look)).take_while(move |t| *t <= span.end)
}

impl Story {
    fn with(&mut self, t: f64, event: &str, mut fields: Value, more: &Value) -> &mut Self {
        fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.at(t, event, fields)
    }

    /// By default a write through cp2 that timed out after 2 s.
    pub fn hangs(&mut self, due: f64, fields: Value) -> &mut Self {
        let request =
            json!({"due": due, "load": "api", "verb": "update", "node": "cp2", "outcome": "timeout"});
        self.with(due + 2.0, "request", request, &fields)
    }

    /// By default a write through cp2. An error that starts with no status is one of the connection.
    pub fn fails(&mut self, due: f64, error: &str, fields: Value) -> &mut Self {
        let status = error.split(' ').next().unwrap().parse::<u16>().ok();
        let request = json!({"due": due, "load": "api", "verb": "update", "node": "cp2", "outcome": "error", "status": status, "error": error});
        self.with(due + 0.01, "request", request, &fields)
    }

    /// A new connection is closed before it has a backend.
    pub fn is_turned_away(&mut self, due: f64) -> &mut Self {
        self.fails(due, "TLS failed: unexpected EOF", json!({"node": null}))
    }

    pub fn state(&mut self, t: f64, program: &str, node: &str, state: &str) -> &mut Self {
        self.at(t, "process", json!({"program": program, "node": node, "state": state}))
    }

    pub fn frozen(&mut self, span: Range<f64>, program: &str, node: &str) -> &mut Self {
        self.state(span.start, program, node, "frozen").state(span.end, program, node, "running")
    }

    /// By default quick and sound.
    pub fn path(&mut self, span: Range<f64>, [from, to, service]: [&str; 3], fields: Value) -> &mut Self {
        let mut path = json!({"from": from, "to": to, "service": service, "rtt": 0.001, "sent": 100, "resent": 0, "stuck": 0});
        path.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        looks(span).for_each(|t| _ = self.at(t, "connections", json!({"since": t - 0.5, "paths": [path]})));
        self
    }

    pub fn cut(&mut self, span: Range<f64>, route: [&str; 3]) -> &mut Self {
        self.path(span, route, json!({"rtt": null, "sent": 2, "resent": 2, "stuck": 1}))
    }

    pub fn dialled(&mut self, t: f64, [from, to]: [&str; 2], worked: bool) -> &mut Self {
        self.at(t, "dialled", json!({"since": t, "from": from, "to": to, "worked": worked}))
    }

    pub fn unaccepted(&mut self, span: Range<f64>) -> &mut Self {
        looks(span).for_each(|t| {
            _ = self.at(t, "connections", json!({"since": t - 0.5, "paths": [], "unaccepted": 7}))
        });
        self
    }

    pub fn syncs(&mut self, span: Range<f64>, node: &str, each: f64) -> &mut Self {
        let total = span.end - span.start;
        self.at(span.end, "syncs", json!({"since": span.start, "node": node, "count": (total / each) as u32, "total": total, "longest": each}))
    }

    pub fn logs(&mut self, t: f64, program: &str, node: &str, topic: Value) -> &mut Self {
        self.at(t, "log", json!({"program": program, "node": node, "topic": topic, "text": "a line"}))
    }

    pub fn readiness(&mut self, span: Range<f64>, node: &str, failing: &[&str]) -> &mut Self {
        looks(span)
            .for_each(|t| _ = self.at(t, "readiness", json!({"since": t, "node": node, "failing": failing})));
        self
    }

    pub fn marks_down(&mut self, t: f64, node: &str) -> &mut Self {
        self.at(t, "backend", json!({"backend": "api", "server": "a", "node": node, "up": false, "reason": "Layer7 wrong status"}))
    }

    pub fn backends(&mut self, t: f64, up: u32) -> &mut Self {
        self.at(
            t,
            "balancer",
            json!({"processes": [crate::judge::story::process("worker", json!({}))], "backends_up": up}),
        )
    }

    pub fn elects(&mut self, span: Range<f64>, node: &str) -> &mut Self {
        self.leader(span.start, None).leader(span.end, Some(node))
    }

    /// The run and other processes each use so many of the two cores.
    pub fn uses(&mut self, seconds: Range<u8>, inside: f64, outside: f64) -> &mut Self {
        seconds.for_each(|second| _ = self.host(f64::from(second) + 1.0, outside, inside));
        self
    }

    /// With its events in order, and an end.
    pub fn told(&self) -> Self {
        let mut story = self.clone();
        story.0[1..].sort_by(|one, other| one["t"].as_f64().partial_cmp(&other["t"].as_f64()).unwrap());
        story.at(70.0, "settling", json!({})).end().clone()
    }

    pub fn episodes(&self) -> Vec<Episode> {
        self.told().judge().0.episodes
    }

    /// It has one episode, with this chain of causes.
    #[track_caller]
    pub fn blames(&self, chain: &[Cause]) -> Episode {
        let mut episodes = self.episodes();
        assert_eq!(
            episodes.iter().map(|episode| &episode.chain[..]).collect::<Vec<_>>(),
            [chain],
            "{episodes:#?}"
        );
        episodes.remove(0)
    }
}

#[test]
fn a_run_with_no_stall_and_no_error_has_no_episode_whatever_was_observed() {
    let mut story = observed();
    story.requests(11.0, 500, 0.9, "ok").frozen(11.0..14.0, "etcd", "cp3").elects(15.0..15.1, "cp2").uses(
        10..20,
        2.0,
        0.0,
    );
    assert_eq!(story.episodes(), []);
}

#[test]
fn two_troubles_at_once_are_two_episodes() {
    let mut story = observed();
    story.frozen(11.0..15.0, "apiserver", "cp1").frozen(11.0..15.0, "etcd", "cp3");
    for due in [11.0, 11.5, 12.0] {
        story.hangs(due, json!({"node": "cp1"})).hangs(due + 0.1, json!({"node": "cp3"}));
    }
    let episodes: Vec<_> = story.episodes().iter().map(|episode| (episode.cause, episode.requests)).collect();
    assert_eq!(episodes, [(ApiserverDown, 3), (MemberUnreachable, 3)]);
}

#[test]
fn one_cause_with_a_pause_is_two_episodes_and_one_finding() {
    let mut story = observed();
    story
        .frozen(11.0..13.0, "nginx", "lb")
        .hangs(11.0, json!({}))
        .frozen(20.0..22.0, "nginx", "lb")
        .hangs(20.0, json!({}));
    let summary = story.told().judge().0;
    assert_eq!(summary.episodes.len(), 2);
    assert_eq!(
        summary.found()[0],
        "`lb_down`: 2 requests failed after up to 2.0 s because the load balancer was frozen (2 times from 11.0 s, in `one`)."
    );
}

#[test]
fn a_fault_explains_nothing() {
    observed().lasting("freeze", 1.0, 11.0, 15.0).hangs(11.0, json!({})).blames(&[Unknown]);
}

#[test]
fn an_unbroken_run_of_failures_is_an_aftermath_but_not_for_long() {
    let mut story = observed();
    story.frozen(11.0..13.0, "apiserver", "cp2");
    (0..20).for_each(|step| _ = story.fails(12.0 + 0.5 * f64::from(step), "500 no", json!({})));
    let episodes = story.episodes();
    assert_eq!(
        episodes.iter().map(|episode| (episode.cause, episode.requests)).collect::<Vec<_>>(),
        [(ApiserverDown, 9), (Unknown, 11)]
    );
    assert!(episodes[0].evidence.iter().any(|fact| fact.contains("6 writes followed with no break")));
}

#[test]
fn what_began_after_a_request_had_stalled_is_not_why() {
    observed().request(11.0, 9.0, json!({})).frozen(14.0..20.0, "apiserver", "cp2").blames(&[Unknown]);
}

#[test]
fn a_stop_of_the_harness_is_not_laid_to_the_cluster() {
    let mut story = observed();
    story.at(14.0, "behind", json!({"since": 11.0})).request(11.0, 3.0, json!({})).elects(11.5..14.0, "cp3");
    assert_eq!(story.blames(&[Unknown]).because, "the harness itself did not run");
}

#[test]
fn the_requests_of_programs_and_of_leases_have_episodes() {
    let mut story =
        observing("{programs: {op: {command: [sh]}}, load: {lock: {lease: {}}}, phases: [{for: 60s}]}");
    story.frozen(11.0..14.0, "apiserver", "cp1").program_request(11.0, 3.0, json!({}));
    story.at(
        14.0,
        "lease_request",
        json!({"due": 12.0, "load": "lock", "verb": "update", "node": "cp1", "outcome": "timeout"}),
    );
    assert_eq!(story.blames(&[ApiserverDown]).of, ["op", "lock"]);
}

#[test]
fn a_programs_long_operation_is_no_episode_unless_something_held_it() {
    let mut story = observing("{load: {job: {exec: {command: [sh]}}}, phases: [{for: 60s}]}");
    story.at(14.0, "sample", json!({"due": 11.0, "load": "job", "verb": "sync", "outcome": "ok"}));
    assert_eq!(story.episodes(), []);
    story.frozen(11.0..14.0, "nginx", "lb").blames(&[LbDown]);
}

#[test]
fn a_failed_check_has_the_causes_of_its_own_requests() {
    let checks = "[errors == 0, stalled == 0, 'errors{node=cp1} == 0', latency.p50 < 1ms, requests > 1000]";
    let mut story = observing(&format!("phases: [{{for: 60s, checks: {checks}}}]"));
    story.requests(20.0, 99, 0.01, "ok").fails(11.0, "500 database space exceeded", json!({"node": "cp1"}));
    story.frozen(30.0..33.0, "apiserver", "cp2").request(30.0, 3.0, json!({}));
    let causes: Vec<_> =
        story.told().judge().0.checks.into_iter().take(5).map(|check| check.causes).collect();
    assert_eq!(causes, [vec![Quota], vec![ApiserverDown], vec![Quota], vec![], vec![]]);
}

#[test]
fn a_history_of_the_first_release_has_the_episodes_that_it_can_support() {
    let mut story = Story::new("phases: [{for: 60s}]");
    let exit = json!({"status": 137, "last_words": []});
    story.at(11.0, "stopped", json!({"program": "apiserver", "node": "cp2", "asked": true, "exit": exit}));
    story
        .fails(11.0, "the connection failed", json!({}))
        .request(15.0, 0.01, json!({}))
        .hangs(20.0, json!({}));
    story.elects(30.0..38.0, "cp1").hangs(31.0, json!({}));
    let summary = story.told().judge().0;
    assert_eq!(
        Vec::from_iter(summary.episodes.iter().map(|episode| episode.cause)),
        [ApiserverDown, Unknown, NoQuorum]
    );
    assert!(summary.caveats.iter().any(|caveat| caveat.contains("an earlier release recorded the run")));
}

#[test]
fn what_a_program_does_anyway_is_not_laid_to_an_outage() {
    let mut story = observing("{load: {job: {exec: {command: [sh]}}}, phases: [{for: 60s}]}");
    for t in [11.0, 12.5] {
        story.at(
            t,
            "sample",
            json!({"due": t, "load": "job", "verb": "sync", "outcome": "error", "error": "x509: no vault"}),
        );
    }
    let episode = story.frozen(12.2..14.0, "nginx", "lb").blames(&[Unknown]);
    assert_eq!(episode.because, "of \"x509: no vault\", which nothing observed explains");
}

#[test]
fn each_link_and_each_trial_has_episodes_of_its_own() {
    let mut story = observing("phases: [{name: one, for: 5s, checks: [errors == 0]}, {name: two, for: 5s}]");
    story.fails(11.0, "422 no", json!({})).trial(15.0, 1);
    story.cut(15.0..20.0, ["lb", "cp2", "api"]).hangs(14.99999, json!({}));
    story.cut(15.0..20.0, ["lb", "cp3", "api"]).hangs(16.0, json!({"node": "cp3"}));
    let summary = story.told().judge().0;
    let episodes: Vec<_> =
        summary.episodes.iter().map(|episode| (episode.phase.as_deref().unwrap(), episode.cause)).collect();
    assert_eq!(episodes, [("one", Unknown), ("two", ClientNetwork), ("two", ClientNetwork)]);
    assert_eq!(summary.checks[0].causes, [Unknown]);
}
