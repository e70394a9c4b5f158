//! Each way in which a run does not pass.

use std::sync::LazyLock;

use crate::run::{Run, SMALL};

pub static STALLED: LazyLock<Run> = LazyLock::new(|| {
    let phases = "phases: [{name: stall, for: 4s, checks: [latency.p99 < 1s], faults: [{freeze: {node: cp1, process: apiserver}, at: 1s, for: 2s}]}]";
    Run::of(&format!("{SMALL}{phases}"))
});

#[test]
fn a_failed_check_exits_1() {
    STALLED.fails_on(&["latency.p99 < 1s"]).ended.prints("FAIL").prints("(cause: apiserver_down)");
}

#[test]
fn a_server_that_stalls_shows_in_every_request_that_was_due_meanwhile() {
    let time = |event: &serde_json::Value, key: &str| event[key].as_f64().unwrap();
    let (frozen, thawed) =
        (time(&STALLED.events("injected")[0], "t"), time(&STALLED.events("healing")[0], "t"));
    let mut requests = STALLED.events("request");
    requests.retain(|request| (frozen..thawed).contains(&time(request, "due")));
    assert!(thawed - frozen > 1.5);
    assert!(requests.len().abs_diff(((thawed - frozen) * 100.0) as usize) <= 1);
    assert!(requests.iter().all(|request| time(request, "t") >= thawed && request["outcome"] == "ok"));
    assert!(STALLED.metric("latency.max") > 1.9 && STALLED.metric("stalled") > 90.0);
}

#[test]
fn a_fault_that_had_no_effect_exits_3_and_excuses_its_phase() {
    let run = Run::of(
        "{cluster: {control_planes: 2}, load: {}, phases: [{for: 1s, faults: [move_leader: {to: cp1}], checks: [etcd.leader_changes == 1]}]}",
    );
    run.exits(3).says("doubts", "cp1 was the leader already").ended.complains("NOT CONFIRMED");
    assert_eq!(run.list("checks")[0]["verdict"], "inconclusive");
}

#[test]
fn a_program_that_dies_on_the_way_up_is_reported_at_once_in_its_own_words() {
    for (program, words) in [
        ("etcd", "flag provided but not defined: -no-such-flag"),
        ("apiserver", "unknown flag: --no-such-flag"),
    ] {
        let run = Run::of(&format!(
            "{{cluster: {{{program}: {{args: [--no-such-flag]}}}}, phases: [{{for: 1s}}]}}"
        ));
        run.exits(4).ended.complains(words);
        assert!(run.summary["duration_s"].as_f64().unwrap() < 15.0);
    }
}

#[test]
fn a_crash_fails_the_run_and_ends_it() {
    let crash = "for p in /proc/[0-9]*; do [ \"$(cat $p/comm)\" != etcd ] || victim=${p#/proc/}; done; sleep 1; kill -9 $victim";
    let run = Run::of(&format!(
        "{SMALL}load: {{x: {{exec: {{command: [sh, -c, '{crash}']}}}}}}\nphases: [{{for: 100s}}]"
    ));
    run.fails_on(&["etcd.crashes == 0"]).says("findings", "exited with status 137");
    assert!(run.summary["duration_s"].as_f64().unwrap() < 60.0);
}
