use serde_json::{Value, json};

use crate::judge::{
    Verdict::*,
    story::{Judged, Story},
};

/// One step a second from 11 s: a watch's event, a write that takes half a second, or the next phase.
fn play(check: &str, steps: &[Value]) -> Judged {
    let phases = format!("[{{for: 1s, checks: [{check}]}}, {{for: 1s}}]");
    let mut story =
        Story::new(&format!("{{load: {{api: {{requests: {{}}}}, w: {{watch: {{}}}}}}, phases: {phases}}}"));
    story.request(10.0, 0.001, json!({"verb": "get"}));
    for (step, t) in steps.iter().zip((11..).map(f64::from)) {
        match step.get("what") {
            Some(what) => {
                story.at(t, "watch", json!({"load": "w", "watcher": 0, "node": null, "what": what}))
            }
            None if step.is_null() => story.trial(t, 1),
            None if step["restored"].is_u64() => story.restored(t, step["restored"].as_u64().unwrap(), false),
            None => story.request(t, 0.5, step.clone()),
        };
    }
    story.end().judge()
}

fn write(version: u64) -> Value {
    json!({"object": "a", "version": version})
}

fn listed(version: u64) -> Value {
    json!({"what": {"listed": {"version": version}}})
}

fn saw(version: u64) -> Value {
    json!({"what": {"saw": {"version": version, "lag": 0.01}}})
}

fn closed(caught_up: bool) -> Value {
    json!({"what": {"closed": {"caught_up": caught_up}}})
}

#[test]
fn missed_events() {
    let unanswered = json!({"object": "a", "outcome": "timeout"});
    let delete = || json!({"object": "a", "verb": "delete"});
    let gone = json!({"what": {"saw": {"version": 3, "lag": null}}});
    for (why, steps, caught_up, missed) in [
        ("a delete that was told", vec![delete(), gone], true, Some(0.0)),
        ("a delete that was not", vec![delete(), write(4), saw(4)], true, Some(1.0)),
        ("a delete that a list skipped", vec![delete(), listed(4)], true, Some(0.0)),
        ("before or after the answer", vec![saw(3), write(3), write(4), saw(4)], true, Some(0.0)),
        ("lost", vec![write(3), write(4), saw(4)], true, Some(1.0)),
        ("lost, though it never caught up", vec![write(3), write(4), saw(4)], false, Some(1.0)),
        ("repeated", vec![write(3), saw(3), saw(3)], true, Some(1.0)),
        ("out of order", vec![write(3), write(4), saw(4), saw(3)], true, Some(1.0)),
        ("skipped by a list", vec![write(3), listed(4), write(4), write(5), saw(5)], true, Some(0.0)),
        ("lost before a list", vec![write(3), write(4), saw(4), listed(9)], true, Some(1.0)),
        ("an unanswered write may show", vec![unanswered, saw(3)], true, Some(0.0)),
        ("perhaps still on its way", vec![write(3)], false, None),
    ] {
        let judged = play("", &[vec![listed(2)], steps, vec![closed(caught_up)]].concat());
        assert_eq!(judged.0.metrics.get("watch.missed").map(|value| value.0), missed, "{why}");
    }
}

#[test]
fn a_write_that_no_event_told_of_has_a_lag_too() {
    let check = "watch.lag.max < 900ms";
    let begun = [listed(2), write(3), saw(3), write(4)];
    let lag = |rest: &[Value]| play(check, &[&begun, rest].concat());
    lag(&[saw(4), closed(true)]).is(Pass);
    assert_eq!(lag(&[listed(4), closed(true)]).fails_on(check).metric("watch.lag.max"), 1.0);
    assert!(lag(&[closed(false)]).fails_on(check).0.checks[0].unbounded);
    lag(&[json!(null), listed(4), closed(true)]).fails_on(check);
}

#[test]
fn a_watch_that_is_not_open_cannot_be_cut() {
    let opened = json!({"what": {"opened": {"version": 2}}});
    let cut = json!({"what": {"cut": {"reason": "EOF"}}});
    let judged = play("watch.cuts == 0", &[listed(2), opened, cut, json!(null), closed(true)]);
    judged.fails_on("watch.cuts == 0").finds("Watches had 1 cut");
    assert!(!judged.0.phases[1].metrics.contains_key("watch.cuts"));
    assert!(play("", &[closed(true)]).0.metrics.keys().all(|name| !name.starts_with("watch.")));
}

#[test]
fn after_a_restore_a_watch_misses_events_unless_it_lists_again() {
    let missed = |again: &[Value]| {
        let restore = json!({"restored": 2});
        let steps = [&[listed(2), write(9), saw(9), restore, write(3)], again, &[closed(true)]].concat();
        play("", &steps).metric("watch.missed")
    };
    assert_eq!([missed(&[]), missed(&[listed(3)])], [1.0, 0.0]);
}
