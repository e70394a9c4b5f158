//! Histories that a later release wrote.

use serde_json::{Value, json};

use crate::{
    story::Story,
    support::{Ended, Place},
};

fn report(change: impl FnOnce(&mut Story)) -> Ended {
    let mut story = Story::checking("errors == 0");
    change(&mut story);
    let lines: String = story.end().0.iter().map(|line| format!("{line}\n")).collect();
    Place::new().with("run/history.jsonl", lines).chaos(&["report", "run"])
}

fn with_scenario(change: impl FnOnce(&mut Value)) -> Ended {
    report(|story| change(&mut story.0[0]["scenario"]))
}

#[test]
fn what_bears_on_no_check_is_named_and_leaves_the_verdict() {
    report(|story| _ = story.at(11.0, "gc_pause", json!({})))
        .exits(0)
        .prints("skipped the `gc_pause` events");
    report(|story| story.0[0]["extra"] = json!(1)).exits(0).prints("the key `extra` of `start` events");
    report(|story| _ = story.request(11.0, 0.1, json!({"verb": "get", "node": "edge-7", "trace": "a"})))
        .exits(0)
        .prints("the key `trace` of `request` events");
    with_scenario(|scenario| scenario["cluster"]["zones"] = json!(3))
        .exits(0)
        .prints("the scenario's `cluster.zones`");
    assert!(!report(|_| {}).exits(0).stdout.contains("skipped"));
}

#[test]
fn what_could_bear_on_a_check_keeps_the_run_from_passing() {
    let faults = json!([{"power_off": {"node": "cp1"}, "at": "1s"}]);
    for (ended, what) in [
        (report(|story| _ = story.at(11.0, "relist", json!({"load": "api"}))), "`relist` events"),
        (report(|story| _ = story.at(11.0, "verified", json!({"critical": true}))), "`verified` events"),
        (report(|story| _ = story.request(11.0, 0.1, json!({"outcome": "cut"}))), "with the outcome `cut`"),
        (with_scenario(|scenario| scenario["checks"] = json!(["vip.gap < 1s"])), "`checks.0`"),
        (with_scenario(|scenario| scenario["phases"][1]["faults"] = faults), "`phases.1.faults.0.power_off`"),
        (with_scenario(|scenario| scenario["load"]["cache"] = json!({"informer": {}})), "`load.cache"),
        (
            with_scenario(|scenario| scenario["load"]["api"]["requests"]["during"] = json!([])),
            "requests.during`",
        ),
    ] {
        ended.exits(3).prints(what).prints("could bear on a check");
    }
}

#[test]
fn a_check_that_this_release_knows_still_fails() {
    report(|story| {
        story.0[0]["scenario"]["phases"][0]["checks"] = json!(["vip.gap < 1s", "errors == 0"]);
        story.request(11.0, 0.1, json!({"outcome": "error"}));
    })
    .exits(1);
}

#[test]
fn damage_is_still_refused() {
    report(|story| _ = story.request(11.0, 0.1, json!({"due": "soon"}))).exits(2).complains("not an event");
    with_scenario(|scenario| scenario["phases"][0]["for"] = json!("long"))
        .exits(2)
        .complains("history.jsonl:1");
}
