//! `sweep`, `find`, `ab`, `explore` and `shrink`, on clusters of one. `make soak` has them at full size.

use std::{fs, os::unix::process::CommandExt};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    run::{turn, wait_until},
    support::{Ended, Place, contains},
};

/// No request is quicker than the round trip, and one is nearly that quick, so the edge is just under 100 ms.
const DISTANCE: &str = "
vars: {rtt: 0ms}
cluster: {control_planes: 1}
environment: {client_rtt: $rtt}
load: {api: {requests: {rate: 40/s, mix: {get: 1}, objects: 1}}}
phases: [{for: 500ms, checks: [latency.min < 100ms]}]";

#[test]
fn two_shards_of_a_sweep_carry_on_after_ctrl_c_and_merge_into_one_page() {
    let (place, _turn) = (Place::new().with("s.yaml", DISTANCE), turn());
    let sweep = ["sweep", "s.yaml", "--vary", "rtt=0ms,30ms,120ms", "--shard"];
    let first = [&sweep[..], &["1/2"]].concat();
    let child = place.command(&first).process_group(0).spawn().unwrap();
    let runs = place.0.join("results/s-sweep/latest/runs");
    wait_until("the second run begins", || fs::read_dir(&runs).is_ok_and(|runs| runs.count() == 2));
    killpg(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    Ended::from(child.wait_with_output().unwrap())
        .exits(130)
        .prints("1 of 2 runs are missing")
        .complains("left");

    let resumed = place.chaos(&first);
    assert_eq!(resumed.exits(0).stderr.matches("done earlier").count(), 1);
    assert_eq!(fs::read_dir(place.0.join("results/s-sweep/latest/unfinished")).unwrap().count(), 1);
    place.chaos(&["report", "results/s-sweep", "--out", "all"]).exits(3).prints("1 of 3 runs are missing");
    place.chaos(&[&sweep[..], &["2/2", "--out", "second"]].concat()).exits(0);
    place
        .chaos(&["sweep", "s.yaml", "--vary", "rtt=1ms", "--out", "second"])
        .exits(2)
        .complains("another question");

    let answer =
        place.chaos(&["report", "results/s-sweep", "second", "--out", "all", "--json"]).exits(0).json();
    let points = answer["points"].as_array().unwrap();
    assert_eq!(points.iter().map(|point| point["fail"].clone()).collect::<Value>(), json!([0, 0, 1]));
    for (point, rtt) in points.iter().zip([0.0, 0.03, 0.12]) {
        assert!(
            (rtt..rtt + 0.03).contains(&point["metrics"]["latency.min"]["median"].as_f64().unwrap()),
            "{point}"
        );
    }
    let mut browser = Browser::open(&place.0.join("all/report.html"));
    contains(browser.evaluate("document.body.innerText").as_str().unwrap(), "latency.p50 by rtt");
    let links =
        browser.evaluate("[...document.querySelectorAll('td a')].map(a => decodeURIComponent(a.pathname))");
    assert_eq!(
        links.as_array().unwrap().iter().filter(|link| fs::exists(link.as_str().unwrap()).unwrap()).count(),
        3
    );
    assert!(browser.complaints().is_empty());
}

#[test]
fn a_sweep_reuses_its_control_planes_and_no_run_meets_what_the_last_left() {
    let scenario = "
vars: {rtt: 0ms}
cluster: {control_planes: 1}
environment: {client_rtt: $rtt}
load: {api: {requests: {rate: 40/s, mix: {create: 1, get: 1}, objects: 1}}}
phases: [{for: 500ms, checks: [errors == 0]}]";
    let (place, _turn) = (Place::new().with("s.yaml", scenario), turn());
    place.chaos(&["sweep", "s.yaml", "--vary", "rtt=0ms,100ms", "--repeat", "2", "--out", "out"]).exits(0);
    let mut reused = 0;
    for (point, rtt) in [("001-rtt-0ms", 0.0), ("002-rtt-100ms", 0.1)] {
        for round in 1..=2 {
            let run = format!("out/runs/{point}-run{round}");
            let summary: Value = serde_json::from_str(&place.read(&format!("{run}/summary.json"))).unwrap();
            assert_eq!(summary["verdict"], "pass", "{summary}");
            assert!(
                (rtt..rtt + 0.05).contains(&summary["metrics"]["latency.min"].as_f64().unwrap()),
                "{summary}"
            );
            let is_new =
                place.read(&format!("{run}/logs/kube-apiserver-cp1.log")).contains("Serving securely");
            assert_eq!(summary["metrics"]["etcd.db_size"].is_number(), is_new);
            reused += usize::from(!is_new);
        }
    }
    assert_eq!(reused, 3);
}

#[test]
fn the_sides_of_a_pair_take_turns_and_one_pair_decides_nothing() {
    let (place, _turn) = (Place::new().with("s.yaml", DISTANCE), turn());
    let answer = place
        .chaos(&["ab", "s.yaml", "--vary", "rtt=0ms,50ms", "--budget", "1s", "--out", "out", "--json"])
        .exits(3)
        .json();
    assert_eq!(json!([answer["result"], answer["pairs"], answer["pairing"]]), json!(["unclear", 1, "turns"]));
    assert!(answer["changes"][0]["ratio"].as_f64().unwrap() > 2.0, "{answer}");
    for side in ["a", "b"] {
        assert_eq!(
            place.read(&format!("out/runs/001-{side}/history.jsonl")).matches("\"paused\"").count(),
            3
        );
    }
    assert_eq!(place.chaos(&["report", "out", "--json"]).exits(3).json(), answer);
    place.chaos(&["trend", "."]).exits(0).prints("s: ab rtt=0ms,50ms inconclusive ?").prints("1 answer:");
    let mut browser = Browser::open(&place.0.join("out/report.html"));
    contains(
        browser.evaluate("document.body.innerText").as_str().unwrap(),
        "latency.p50, B against A, by pair",
    );
    assert!(browser.complaints().is_empty());
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_side_that_cannot_start_is_not_the_same() {
    let scenario = DISTANCE
        .replace("vars: {", "vars: {flag: --v=2, ")
        .replace("control_planes: 1", "control_planes: 1, apiserver: {args: [$flag]}");
    let (place, _turn) = (Place::new().with("s.yaml", scenario), turn());
    place
        .chaos(&["ab", "s.yaml", "--vary", "flag=--v=2,--nonsense"])
        .exits(3)
        .prints("B was unsound in pair 1 and 1 more");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_the_nightly_job_shows_a_comparison_that_failed_and_one_that_did_not_run() {
    let place = Place::new()
        .with("s.yaml", DISTANCE)
        .with("list", "further: ab s.yaml --vary 'rtt=0ms, 50ms' # It's slower.\nidle: ab --help\n");
    let _turn = turn();
    let mut command = std::process::Command::new(crate::support::repository("scripts/nightly.sh"));
    command.current_dir(&place.0).envs([
        ("CHAOS", crate::support::CHAOS),
        ("SCENARIOS", "s.yaml"),
        ("STUDIES", "list"),
    ]);
    Ended::from(command.output().unwrap()).exits(4).prints("idle (not run)");
    contains(&place.read("results/nightly/tonight.md"), "| further | FAIL | B is worse");
    contains(&place.read("results/nightly/index.html"), "1 run of 1 scenario, and 1 answer");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_find_brackets_a_known_edge() {
    let (place, _turn) = (Place::new().with("s.yaml", DISTANCE), turn());
    let args = ["find", "s.yaml", "--vary", "rtt=0ms..240ms", "--steps", "4", "--repeat", "1", "--json"];
    let answer = place.chaos(&args).exits(0).json();
    assert_eq!(
        json!([answer["low"], answer["high"], answer["fails"], answer["runs"]]),
        json!([0.06, 0.12, "above", 4])
    );
}

/// The weakness is that the cluster has only one node.
#[test]
#[ignore = "slow: make test-slow"]
fn slow_explore_finds_a_planted_weakness_and_shrink_keeps_the_fault_that_matters() {
    let scenario = "
cluster: {control_planes: 1}
load: {api: {requests: {rate: 20/s, mix: {get: 1}, objects: 1}}}
phases: [{for: 2s, checks: [latency.max < 1s]}]";
    let (place, _turn) = (Place::new().with("s.yaml", scenario), turn());
    let explore = ["explore", "s.yaml", "--seed", "25", "--schedules", "1", "--out", "found", "--json"];
    let kinds = ["--break-quorum", "--faults", "freeze,reload", "--max-faults", "4"];
    let answer = place.chaos(&[&explore[..], &kinds].concat()).exits(1).json();
    assert_eq!(answer["fails_without_faults"], false);
    let saved = place.chaos(&["validate", "found/failures/0001.yaml", "--json"]).exits(0).json();
    assert_eq!(saved["phases"][0]["faults"].as_array().unwrap().len(), 2);

    let answer = place
        .chaos(&["shrink", "found/runs/0001", "--tries", "1", "--repeat", "1", "--out", "small", "--json"])
        .exits(0)
        .json();
    assert_eq!(json!([answer["faults_after"], answer["reproduced"]]), json!([1, 1]));
    let smallest = place.chaos(&["validate", "small/smallest.yaml", "--json"]).exits(0).json();
    assert!(smallest["phases"][0]["faults"][0]["freeze"].is_object());
    place.chaos(&["shrink", "found/runs/0000-no-faults"]).exits(2).complains("nothing to shrink");
}
