//! Faults that are aimed at requests, and `chaos hunt`. The scenarios are in `fixtures/hunt`, and `make soak` runs more of them.

use std::os::unix::process::CommandExt;

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    run::{Run, turn, wait_until},
    support::{Ended, Place, contains, repository},
};

fn fixture(name: &str) -> String {
    repository(&format!("harness/tests/fixtures/hunt/{name}")).display().to_string()
}

#[test]
fn a_program_meets_each_fault_that_is_aimed_at_its_requests() {
    let run = Run::in_place(Place::new(), &[&fixture("aimed.yaml")]);
    run.exits(3).says("doubts", "its `when` never came: `op` did not send `delete`");
    let confirmed: Vec<&Value> = run.list("faults").iter().map(|fault| &fault["confirmed"]).collect();
    assert_eq!(json!(confirmed), json!([true, true, true, true, true, true, true, false]));

    run.says("findings", "from an `api_error`");
    assert!(run.list("episodes").iter().all(|episode| episode["failed"] == 0));

    let met = run.place.read("out/out/op-1/met");
    let met: Vec<Value> = met.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let with = |key: &'static str| met.iter().filter(move |line| !line[key].is_null());
    let statuses = |status: u16| with("created").filter(move |line| line["status"] == status);
    assert_eq!(statuses(429).count(), 2);
    assert!(statuses(504).count() > 0);
    // So no consistent list was stale either.
    assert!(with("created").all(|line| line["exists"] == (line["status"] != 429)));
    assert!(with("behind").any(|line| line["behind"].as_i64().unwrap() >= 3));

    let expiry = met.iter().position(|line| line["code"] == 410).unwrap();
    let seen = |name: &Value| with("saw").any(|line| line["saw"] == *name);
    let made: Vec<bool> = met[..expiry]
        .iter()
        .filter(|line| line["exists"] == true)
        .map(|line| seen(&line["created"]))
        .collect();
    // Each event came, some of them late, until the hold that expired. Those of the first moments precede the watch.
    let runs: Vec<bool> =
        made.chunk_by(|a, b| a == b).map(|run| run[0]).skip_while(|seen| !seen).take(3).collect();
    assert_eq!(runs[..2], [true, false], "{made:?}");
    let longest_lag = met[..expiry].iter().filter_map(|line| line["lag"].as_f64()).fold(0.0, f64::max);
    assert!(longest_lag > 0.5, "{longest_lag}");

    let was_applied = |(place, start): (usize, &Value)| {
        let sent = met[..place].iter().rfind(|line| !line["sent"].is_null())?;
        assert!(with("created").all(|line| line["created"] != sent["sent"]), "the program got its answer");
        Some(start["started"].as_array()?.contains(&sent["sent"]))
    };
    let starts = met.iter().enumerate().filter(|(_, line)| !line["started"].is_null());
    assert_eq!(starts.filter_map(was_applied).collect::<Vec<_>>(), [false, true]);
}

/// The example, in a cluster of one and with little patience.
fn example() -> Place {
    let place = Place::new();
    place.chaos(&["init", "my-controller"]).exits(0);
    let keys = "cluster: {control_planes: 1}\nhunt: {quiet: 500ms, patience: 1s}\nprograms:";
    let scenario =
        place.read("my-controller.yaml").replace("programs:", keys).replace("count: 200", "count: 2");
    place.with("my-controller.yaml", scenario)
}

#[test]
fn a_hunt_finds_the_examples_bug_and_its_scenario_fails() {
    let place = example();
    let answer = {
        let _turn = turn();
        place
            .chaos(&["hunt", "my-controller.yaml", "--plans", "1", "--out", "hunt", "--json"])
            .exits(1)
            .json()
    };
    let finding = &answer["findings"][0];
    let told = json!([answer["plans"], finding["pattern"], finding["difference"], finding["seen"]]);
    assert_eq!(told, json!([1, "crash", "ConfigMap widgets/sign is missing", 2]));
    contains(&place.read("hunt/junit.xml"), "<failure message=\"found: If `operator` is killed just after");
    let mut browser = Browser::open(&place.0.join("hunt/report.html"));
    let page = browser.evaluate("document.body.textContent");
    for text in ["FAULT SIGKILL", "publishing sign", "not played"] {
        contains(page.as_str().unwrap(), text);
    }
    assert!(browser.complaints().is_empty());

    let run = Run::in_place(place, &[finding["scenario"].as_str().unwrap()]);
    run.fails_on(&["workload.failures == 0"]).says("findings", "ConfigMap widgets/sign is missing");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_two_shards_of_a_hunt_carry_on_after_ctrl_c_and_pass_the_mended_example() {
    const FILE: &str = "files/my-controller/controller.py";
    let place = example();
    let [first, second] =
        ["    set_status(widget, {\"published\": True})\n", "    create_config_map(widget)\n"];
    let mended = place.read(FILE).replace(&[first, second].concat(), &[second, first].concat());
    let place = place.with(FILE, mended);
    let _turn = turn();
    let hunt = |shard, out| ["hunt", "my-controller.yaml", "--shard", shard, "--out", out];
    let child = place.command(&hunt("1/2", "shards/1")).process_group(0).spawn().unwrap();
    let history =
        || std::fs::read_to_string(place.0.join("shards/1/runs/0001/history.jsonl")).unwrap_or_default();
    wait_until("the second plan begins", || history().matches("\"began\"").count() > 4);
    killpg(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    Ended::from(child.wait_with_output().unwrap()).exits(130).prints("No finding, with 1 of");
    assert!(!place.chaos(&hunt("1/2", "shards/1")).exits(0).stderr.contains("   1 passed"));
    place.chaos(&["report", "shards"]).exits(3).prints("a shard is missing");
    place.chaos(&hunt("2/2", "shards/2")).exits(0);
    let answer = place.chaos(&["report", "shards", "--json"]).exits(0).json();
    assert!(answer["plans"] == answer["planned"] && answer["passed"].as_u64().unwrap() > 12, "{answer}");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_program_that_is_dead_idle_or_never_quiet_is_not_hunted() {
    let _turn = turn();
    for (bug, why) in [
        ("dead", "it will not start"),
        ("idle", "never ends"),
        ("restless", "Gadget status.beat keeps changing"),
    ] {
        let args = ["hunt", &fixture("planted.yaml"), "--set", &format!("bug={bug}"), "--json"];
        let answer = Place::new().chaos(&args).exits(3).json();
        assert_eq!(answer["plans"], 0);
        contains(answer["failure"].as_str().unwrap(), why);
    }
}
