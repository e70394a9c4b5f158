//! Histories that a later release wrote.

use serde_json::{Value, json};

use crate::{
    story::{Story, process},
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
    let faults = json!([{"flood": {"node": "cp1"}, "at": "1s"}]);
    for (ended, what) in [
        (report(|story| _ = story.at(11.0, "relist", json!({"load": "api"}))), "`relist` events"),
        (report(|story| _ = story.at(11.0, "audited", json!({"critical": true}))), "`audited` events"),
        (report(|story| story.0[0]["critical"] = json!(true)), "the key `critical`"),
        (report(|story| _ = story.census(12.0, [process("sidecar", json!({}))])), "in the role `sidecar`"),
        (report(|story| _ = story.request(11.0, 0.1, json!({"outcome": "cut"}))), "with the outcome `cut`"),
        (with_scenario(|scenario| scenario["checks"] = json!(["dns.gap < 1s"])), "`checks.0`"),
        (with_scenario(|scenario| scenario["phases"][1]["faults"] = faults), "`phases.1.faults.0.flood`"),
        (with_scenario(|scenario| scenario["load"]["cache"] = json!({"scanner": {}})), "`load.cache"),
        (
            with_scenario(|scenario| scenario["load"]["api"]["requests"]["burst"] = json!([])),
            "requests.burst`",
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

#[test]
fn the_crash_of_an_unknown_program_keeps_the_run_from_passing() {
    let stop = json!({"program": "traefik", "node": "lb2", "asked": false, "exit": {"status": 1, "last_words": [], "oom": true}});
    report(|story| _ = story.at(11.0, "stopped", stop))
        .exits(3)
        .prints("traefik on lb2 stopped unasked")
        .prints("`exit.oom`");
}

#[test]
fn a_comparison_does_not_pass_over_requests_that_it_cannot_read() {
    let history = |outcome: &str| {
        let mut story = Story::new("phases: [{for: 9s}]");
        for number in 0..800 {
            let fields = json!({"verb": "get", "outcome": if number % 2 == 0 { "ok" } else { outcome }});
            story.request(10.0 + f64::from(number) / 100.0, 0.01, fields);
        }
        story.end().0.iter().map(|line| format!("{line}\n")).collect::<String>()
    };
    let place = ["a", "b"]
        .iter()
        .fold(Place::new(), |place, name| place.with(&format!("{name}/history.jsonl"), history("ok")));
    let place = place.with("shed/history.jsonl", history("shed"));
    place.chaos(&["compare", "a", "b"]).exits(0);
    place.chaos(&["compare", "a", "shed"]).exits(3).prints("the run is in doubt");
}
