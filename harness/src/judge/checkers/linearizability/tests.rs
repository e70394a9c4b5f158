use serde_json::{Value, json};

use crate::judge::{Verdict::*, story::Story};

/// Each step is a request that is sent after the one before it has ended, unless it gives its own `due`.
fn play(checks: &str, steps: &[Value], last: Value) -> Story {
    let load = "{api: {requests: {}}, other: {requests: {mix: {get: 1}}}}";
    let mut story = Story::new(&format!("{{load: {load}, phases: [{{for: 1s}}], checks: [{checks}]}}"));
    story.at(9.0, "objects", json!({"load": "other", "versions": {}})).request(10.0, 0.001, list(2));
    for (step, due) in steps.iter().zip(11..) {
        story.request(due.into(), 0.5, step.clone());
    }
    story.at(100.0, "objects", json!({"load": "api", "versions": last}));
    story.at(100.0, "objects", json!({"load": "other", "versions": {}})).end();
    story
}

fn with(mut step: Value, key: &str, value: impl Into<Value>) -> Value {
    step[key] = value.into();
    step
}

fn write(object: &str, version: u64) -> Value {
    json!({"object": object, "version": version})
}

fn get(version: u64) -> Value {
    with(write("a", version), "verb", "get")
}

fn list(version: u64) -> Value {
    json!({"verb": "list", "version": version})
}

fn delete() -> Value {
    json!({"verb": "delete", "object": "a", "status": 200})
}

fn missing(verb: &str) -> Value {
    json!({"verb": verb, "object": "a", "outcome": "error", "status": 404})
}

fn unanswered(verb: &str) -> Value {
    json!({"verb": verb, "object": "a", "outcome": "timeout"})
}

#[test]
fn lost_writes() {
    let refused = json!({"verb": "delete", "object": "a", "outcome": "error", "status": 403});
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
            "two share a version",
            vec![write("a", 3), with(write("b", 3), "due", 11.2)],
            json!({"a": 9, "b": 3}),
            1,
        ),
        ("a write lands below a read", vec![list(9), write("a", 5)], json!({"a": 5, "b": 2}), 1),
        ("what only a read saw is gone", vec![unanswered("update"), get(5)], json!({"a": 1, "b": 2}), 1),
        ("an update made it anew", vec![with(write("a", 3), "status", 201)], json!({"a": 3, "b": 2}), 1),
        ("a delete was undone", vec![delete()], json!({"a": 1, "b": 2}), 1),
        ("deleted twice", vec![delete(), delete()], json!({"b": 2}), 1),
        ("a delete finds nothing", vec![missing("delete")], json!({"b": 2}), 1),
        ("a refused delete explains nothing", vec![refused], json!({"b": 2}), 1),
        ("deleted", vec![write("a", 3), delete()], json!({"b": 2}), 0),
        (
            "deleted, and made again",
            vec![delete(), with(write("a", 5), "verb", "create")],
            json!({"a": 5, "b": 2}),
            0,
        ),
        ("perhaps deleted, and gone", vec![unanswered("delete")], json!({"b": 2}), 0),
        ("perhaps deleted, and there", vec![unanswered("delete")], json!({"a": 1, "b": 2}), 0),
        ("unanswered, and absent", vec![unanswered("update")], json!({"a": 1, "b": 2}), 0),
        (
            "unanswered, and landed late",
            vec![unanswered("update"), write("a", 3)],
            json!({"a": 4, "b": 2}),
            0,
        ),
        (
            "answered out of order",
            vec![write("a", 4), with(write("a", 3), "due", 11.2)],
            json!({"a": 4, "b": 2}),
            0,
        ),
    ] {
        let judged = play("", &steps, last).judge();
        assert_eq!(judged.metric("lost_writes"), f64::from(lost), "{why}");
        assert_eq!(judged.metric("linearizability.violations"), f64::from(lost), "{why}");
    }
}

#[test]
fn stale_reads() {
    let slow_write = with(write("a", 3), "due", 10.5);
    for (why, steps, stale) in [
        ("current", vec![write("a", 3), get(3), list(3)], 0),
        ("an old object", vec![write("a", 3), get(1)], 1),
        ("an old list", vec![write("b", 3), list(2)], 1),
        ("an old list, of another load", vec![write("b", 3), with(list(2), "load", "other")], 1),
        ("a get goes back", vec![unanswered("update"), get(5), get(1)], 1),
        ("a list goes back", vec![list(50), list(10)], 1),
        ("a write that is acknowledged later", vec![list(4), get(1), slow_write], 1),
        ("another object's revision", vec![write("b", 3), get(3)], 1),
        ("no object at all", vec![missing("get")], 1),
        ("there after its delete", vec![delete(), get(1)], 1),
        ("there after it was seen gone", vec![unanswered("delete"), missing("get"), get(1)], 1),
        ("gone after its delete", vec![delete(), missing("get")], 0),
        ("another object is newer", vec![write("b", 3), get(1)], 0),
        (
            "sent before the answer",
            vec![write("a", 3), with(get(1), "due", 11.4), with(list(2), "due", 11.4)],
            0,
        ),
        ("due before, but sent after", vec![write("a", 3), with(with(get(1), "due", 11.4), "late", 0.2)], 1),
        ("an unanswered write may show or not", vec![unanswered("update"), get(1), get(3)], 0),
        ("a read that failed otherwise", vec![with(missing("get"), "status", 500)], 0),
        ("what was lost is not missed again", vec![write("a", 7), write("b", 3), write("b", 8), get(1)], 0),
    ] {
        assert_eq!(
            play("", &steps, json!({"a": 9, "b": 9})).judge().metric("stale_reads"),
            f64::from(stale),
            "{why}"
        );
    }
}

#[test]
fn without_the_last_read_no_loss_is_claimed_either_way() {
    let mut story = play("", &[write("a", 3)], json!({}));
    story.0.retain(|event| event["event"] != "objects" || event["t"] != 100.0);
    let metrics = story.judge().is(Inconclusive).0.metrics.clone();
    assert!(!metrics.contains_key("lost_writes") && !metrics.contains_key("linearizability.violations"));
}

#[test]
fn with_no_read_answered_nothing_is_known_of_stale_ones() {
    let mut story = Story::new("phases: [{for: 1s}]");
    story.request(10.0, 0.1, json!({"verb": "get", "outcome": "error"})).requests(10.0, 5, 0.1, "ok");
    assert!(!story.end().judge().is(Inconclusive).0.metrics.contains_key("stale_reads"));
}

#[test]
fn a_violation_is_shown_as_the_operations_that_conflict() {
    let steps = [write("b", 3), get(1), write("a", 4), write("b", 5), with(get(1), "node", "cp3"), get(4)];
    let judged = play("", &steps, json!({"a": 4, "b": 5})).judge();
    let lines: Vec<&str> = judged.is(Fail).0.findings[0].lines().skip(1).collect();
    assert_eq!(
        lines,
        [
            "  | 13.000 s to 13.500 s: `api` update a through cp2: version 4",
            "  | 15.000 s to 15.500 s: `api` get a through cp3: version 1"
        ]
    );
}

#[test]
fn a_scenario_that_expects_one_kind_is_still_held_to_the_other() {
    let stale = [write("a", 3), get(1)];
    for check in ["stale_reads == 1", "linearizability.violations == 1"] {
        play(check, &stale, json!({"a": 3, "b": 2})).judge().is(Pass);
    }
    let judged = play("stale_reads == 1", &stale, json!({"a": 1, "b": 2})).judge();
    assert_eq!(judged.failed(), ["lost_writes == 0", "linearizability.violations == 0"]);
}

const ALLOWED: &str = "lost_writes{by=restore} <= 2";

/// `a` was written and `b` deleted after a snapshot at revision 2, which is restored before the steps.
fn restored(check: &str, is_unnoticed: bool, steps: &[Value], last: Value) -> Story {
    let mut story = Story::new(&format!("{{phases: [{{for: 1s}}], checks: ['{check}']}}"));
    story.request(10.0, 0.001, list(2)).request(12.0, 0.1, write("a", 30));
    story.request(13.0, 0.1, with(delete(), "object", "b")).restored(14.0, 2, is_unnoticed);
    for (step, due) in steps.iter().zip(15..) {
        story.request(due.into(), 0.5, step.clone());
    }
    story.at(100.0, "objects", json!({"load": "api", "versions": last})).end();
    story
}

#[test]
fn a_restore_loses_what_came_after_its_snapshot_and_a_check_can_allow_only_that() {
    let after = [get(1), list(2), write("a", 3), with(get(2), "object", "b")];
    let judged = restored("errors == 0", false, &after, json!({"a": 3, "b": 2})).judge();
    assert_eq!(judged.failed(), ["lost_writes == 0", "linearizability.violations == 0"]);
    judged
        .finds("The restore of `backup` at 14.0 s undid 2 acknowledged writes")
        .finds("update a through cp2: version 30");

    restored(ALLOWED, false, &after, json!({"a": 3, "b": 2})).judge().is(Pass);
    for last in [json!({"a": 1, "b": 2}), json!({"a": 3})] {
        let judged = restored(ALLOWED, false, &after, last).judge();
        assert_eq!(judged.failed(), ["lost_writes == 0", "linearizability.violations == 0"]);
    }
}

#[test]
fn a_list_of_the_history_that_a_restore_undid_is_stale_and_blames_no_later_write() {
    let judged =
        restored(ALLOWED, true, &[list(31), write("a", 3), write("a", 4)], json!({"a": 4, "b": 2})).judge();
    assert_eq!(judged.failed(), ["stale_reads == 0", "linearizability.violations == 0"]);
    assert_eq!(judged.finds("knew nothing of the restore").metric("lost_writes"), 2.0);
    restored(ALLOWED, true, &[list(3), write("a", 4)], json!({"a": 4, "b": 2})).judge().is(Pass);
}

#[test]
fn a_loss_that_is_allowed_does_not_stand_in_for_the_last_read() {
    let mut story = restored(ALLOWED, false, &[], json!({}));
    story.0.retain(|event| event["event"] != "objects" || event["t"] != 100.0);
    story.judge().is(Inconclusive).explains("not read back");
}
