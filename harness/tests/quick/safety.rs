//! The safety checks, on histories that must fail and on close ones that must not.

use serde_json::{Value, json};

use crate::story::Story;

/// Each step is a request that is sent after the one before it has ended, unless it gives its own `due`.
fn play(steps: &[Value], last: Value) -> Story {
    let mut story = Story::new("{load: {api: {requests: {}}, w: {watch: {}}}, phases: [{for: 1s}]}");
    story.request(10.0, 0.001, json!({"verb": "list", "version": 2}));
    for (index, step) in steps.iter().enumerate() {
        let t = 11.0 + index as f64;
        if step.get("what").is_some() {
            story.at(t, "watch", json!({"load": "w", "watcher": 0, "node": null, "what": step["what"]}));
        } else {
            story.request(t, 0.5, step.clone());
        }
    }
    story.at(100.0, "objects", json!({"load": "api", "versions": last})).end();
    story
}

fn write(object: &str, version: u64) -> Value {
    json!({"object": object, "version": version})
}

fn with(mut step: Value, key: &str, value: impl Into<Value>) -> Value {
    step[key] = value.into();
    step
}

fn unanswered(object: &str) -> Value {
    json!({"object": object, "outcome": "timeout"})
}

#[test]
fn lost_writes() {
    let delete = || json!({"verb": "delete", "object": "a", "status": 200});
    for (why, steps, last, lost) in [
        ("all there", vec![write("a", 3), write("b", 4)], json!({"a": 3, "b": 4}), 0),
        ("the last is gone", vec![write("a", 3), write("a", 4)], json!({"a": 3, "b": 2}), 1),
        ("an object is gone", vec![write("a", 3)], json!({"b": 2}), 2),
        (
            "an overwrite hides nothing",
            vec![write("a", 7), write("a", 8), write("a", 3), write("a", 9)],
            json!({"a": 9, "b": 2}),
            2,
        ),
        (
            "nor does a write elsewhere",
            vec![write("a", 7), write("b", 7), write("a", 9)],
            json!({"a": 9, "b": 7}),
            1,
        ),
        (
            "two writes share a version",
            vec![write("a", 3), with(write("b", 3), "due", 11.2)],
            json!({"a": 9, "b": 3}),
            1,
        ),
        ("a delete was undone", vec![delete()], json!({"a": 1, "b": 2}), 1),
        ("deleted", vec![write("a", 3), delete()], json!({"b": 2}), 0),
        ("perhaps deleted, and gone", vec![with(delete(), "outcome", "timeout")], json!({"b": 2}), 0),
        (
            "perhaps deleted, and there",
            vec![with(delete(), "outcome", "timeout")],
            json!({"a": 1, "b": 2}),
            0,
        ),
        ("unanswered, and absent", vec![unanswered("a")], json!({"a": 1, "b": 2}), 0),
        ("unanswered, and landed late", vec![unanswered("a"), write("a", 3)], json!({"a": 4, "b": 2}), 0),
        (
            "concurrent, answered out of order",
            vec![write("a", 4), with(write("a", 3), "due", 11.2)],
            json!({"a": 4, "b": 2}),
            0,
        ),
    ] {
        assert_eq!(play(&steps, last).judge().metric("lost_writes"), f64::from(lost), "{why}");
    }
}

#[test]
fn without_the_last_read_no_loss_is_claimed_either_way() {
    let mut story = play(&[write("a", 3)], json!({}));
    story.0.retain(|event| event["event"] != "objects" || event["t"] != 100.0);
    assert!(!story.judge().0.metrics.contains_key("lost_writes"));
}

#[test]
fn stale_reads() {
    let get = |version: u64| with(write("a", version), "verb", "get");
    let list = |version: u64| json!({"verb": "list", "version": version});
    let missing = json!({"verb": "get", "object": "a", "outcome": "error", "status": 404});
    for (why, steps, stale) in [
        ("current", vec![write("a", 3), get(3), list(3)], 0),
        ("an old object", vec![write("a", 3), get(1)], 1),
        ("an old list", vec![write("b", 3), list(2)], 1),
        ("no object at all", vec![missing.clone()], 1),
        ("another object is newer", vec![write("b", 3), get(1)], 0),
        (
            "sent before the write was acknowledged",
            vec![write("a", 3), with(get(1), "due", 11.4), with(list(2), "due", 11.4)],
            0,
        ),
        ("due before, but sent after", vec![write("a", 3), with(with(get(1), "due", 11.4), "late", 0.2)], 1),
        ("an unanswered write may show or not", vec![unanswered("a"), get(1), get(3)], 0),
        ("a read that failed otherwise", vec![with(missing, "status", 500)], 0),
    ] {
        assert_eq!(
            play(&steps, json!({"a": 9, "b": 9})).judge().metric("stale_reads"),
            f64::from(stale),
            "{why}"
        );
    }
}

#[test]
fn a_stale_read_is_tied_to_etcds_known_bug_only_on_versions_that_have_it() {
    for (version, read, is_named) in [
        ("3.5.27", 1, true),
        ("3.6.8", 1, true),
        ("3.5.28", 1, false),
        ("3.7.0", 1, false),
        ("3.4.23", 3, false),
    ] {
        let mut story =
            play(&[write("a", 3), with(write("a", read), "verb", "get")], json!({"a": 9, "b": 9}));
        story.0[0]["versions"]["etcd"] = version.into();
        assert_eq!(
            story.judge().0.caveats.iter().any(|text| text.contains("stale reads")),
            is_named,
            "{version}"
        );
    }
}

#[test]
fn missed_watch_events() {
    let listed = |version: u64| json!({"what": {"listed": {"version": version}}});
    let saw = |version: u64| json!({"what": {"saw": {"version": version, "lag": null}}});
    for (why, steps, caught_up, missed) in [
        ("before or after the answer", vec![saw(3), write("a", 3), write("a", 4), saw(4)], true, Some(0.0)),
        ("lost", vec![write("a", 3), write("a", 4), saw(4)], true, Some(1.0)),
        ("lost, though it never caught up", vec![write("a", 3), write("a", 4), saw(4)], false, Some(1.0)),
        ("repeated", vec![write("a", 3), saw(3), saw(3)], true, Some(1.0)),
        ("out of order", vec![write("a", 3), write("a", 4), saw(4), saw(3)], true, Some(1.0)),
        (
            "skipped by a list",
            vec![write("a", 3), listed(4), write("a", 4), write("a", 5), saw(5)],
            true,
            Some(0.0),
        ),
        ("lost before a list", vec![write("a", 3), write("a", 4), saw(4), listed(9)], true, Some(1.0)),
        ("an unanswered write may show", vec![unanswered("a"), saw(3)], true, Some(0.0)),
        ("perhaps still on its way", vec![write("a", 3)], false, None),
    ] {
        let steps =
            [vec![listed(2)], steps, vec![json!({"what": {"closed": {"caught_up": caught_up}}})]].concat();
        assert_eq!(
            play(&steps, json!({"a": 9, "b": 9})).judge().0.metrics.get("watch.missed").map(|value| value.0),
            missed,
            "{why}"
        );
    }
}
