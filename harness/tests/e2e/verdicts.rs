//! Outages, silences and accidents that must not pass, and that only a live run can show.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::{
    no_trace::{family, has_recorded},
    run::{Run, SMALL, turn, wait_until},
    support::{Place, contains},
};

fn verdicts(run: &Run) -> Vec<&Value> {
    let own = run.list("checks").iter().filter(|check| check["standing"] == false);
    own.map(|check| &check["verdict"]).collect()
}

#[test]
fn a_reload_that_leaves_no_backend_passes_no_limit_and_the_next_phase_still_runs() {
    let run = Run::of(&format!(
        "{SMALL}
load:
  api: {{requests: {{rate: 10/s, objects: 5, connections: new, timeout: 1s}}}}
phases:
  - {{name: emptied, for: 3s, faults: [{{reload: {{backends: []}}, at: 1s}}], checks: [recovery < 1h, write_gap < 2s]}}
  - {{name: mended, for: 1s, faults: [reload: {{backends: [cp1]}}], checks: [recovery < 20s]}}
  - {{name: after, for: 1s, checks: [errors == 0]}}"
    ));
    run.exits(1).says("findings", "There was no recovery");
    assert_eq!(verdicts(&run), ["fail", "fail", "pass", "pass"]);
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_program_that_is_stuck_under_a_fault_passes_no_check() {
    let program = r#"
sample() { echo "{\"op\": \"sync\", \"start\": $(date +%s.%N), $1}" >>"$CHAOS_SAMPLES"; }
echo began
until grep -q '"event":"trial"' out/history.jsonl; do sleep 0.05; done
sample '"seconds": 0'
[ "$1" = silent ] || sample '"id": 1'
exec sleep 100"#;
    let rest = "
load:
  silent: {exec: {command: [sh, program, silent], ready: began}}
  open: {exec: {command: [sh, program, open], ready: began}}
phases:
  - for: 3s
    faults: [{freeze: {node: cp1, process: apiserver}, at: 2s}]
    checks: ['latency.max{load=silent} < 1s', 'latency.max{load=open} < 1s']";
    let place = Place::new().with("program", program).with("s.yaml", format!("{SMALL}{rest}"));
    let run = Run::in_place(place, &["s.yaml"]);
    run.exits(1).says("findings", "`open` began 1 operation that never ended");
    run.ended.prints("`silent` reported nothing");
    assert_eq!(verdicts(&run), ["inconclusive", "fail"]);
}

#[test]
fn a_fault_is_on_time_while_another_waits_and_one_without_a_target_is_unconfirmed() {
    // With the leader gone, `leader` names no node until the election is over.
    let run = Run::of(
        "
load: {api: {requests: {rate: 10/s}}}
phases:
  - for: 3s
    faults:
      - kill: {node: cp1, process: etcd}
      - {netem: {between: [leader, followers], port: peer, rtt: 10ms}, at: 200ms, for: 1s}
      - {freeze: {node: lb, process: worker}, at: 300ms, for: 1500ms}
      - {kill: {node: cp1, process: etcd}, at: 2s}
      - {partition: {between: [client, lb], port: 6444}, at: 400ms}",
    );
    run.exits(3).says("doubts", "etcd on cp1 was already down").says("doubts", "use that `port`");
    let fault = |at: f64| run.list("faults").iter().find(|fault| fault["at_s"] == at).unwrap();
    assert_eq!([0.0, 0.2, 0.3, 2.0].map(|at| fault(at)["confirmed"] == true), [true, false, true, false]);
    assert!((1.2..2.5).contains(&fault(0.3)["evidence"]["held_s"].as_f64().unwrap()));
}

#[test]
fn time_in_which_the_harness_was_stopped_is_not_the_clusters() {
    let rest = "
load: {api: {requests: {rate: 20/s, timeout: 2s}}}
phases: [{for: 6s, faults: [netem: {between: [client, lb], rtt: 20ms}], checks: [errors == 0, latency.p99 < 1s]}]";
    let place = Place::new().with("s.yaml", format!("{SMALL}{rest}"));
    let _turn = turn();
    let child = place.command(&["run", "s.yaml", "--out", "out"]).spawn().unwrap();
    wait_until("the fault is in force", || has_recorded(&place, "\"injected\""));
    let is_harness = |pid: &i32| {
        std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.trim() == "chaos")
    };
    let harness: Vec<i32> = family(child.id() as i32).into_iter().filter(is_harness).collect();
    let signal = |signal: Signal| harness.iter().for_each(|&pid| kill(Pid::from_raw(pid), signal).unwrap());
    signal(Signal::SIGSTOP);
    std::thread::sleep(std::time::Duration::from_secs(3));
    signal(Signal::SIGCONT);
    let run = Run::read(place, child.wait_with_output().unwrap().into());
    run.exits(3).says("doubts", "The harness itself was stopped");
    assert_eq!(verdicts(&run), ["inconclusive"; 2]);
}

#[test]
fn a_load_that_the_cluster_cannot_carry_ends_soon_and_is_named() {
    let rate = 750 * std::thread::available_parallelism().unwrap().get();
    let run = Run::of(&format!(
        "{SMALL}load: {{api: {{requests: {{rate: {rate}/s, timeout: 2s}}}}}}\nphases: [{{for: 2s, checks: [errors == 0]}}]"
    ));
    assert!([1, 3].contains(&run.ended.code));
    contains(&run.ended.stdout, &format!("`rate` of {rate}/s is too high"));
    assert!(run.summary["duration_s"].as_f64().unwrap() < 45.0);
}

#[test]
fn a_flood_of_samples_makes_no_request_late() {
    let program = r#"
until grep -q '"event":"trial"' out/history.jsonl; do sleep 0.05; done
yes "{\"op\": \"a\", \"start\": $(date +%s.%N), \"seconds\": 0}" | head -n 500000 >>"$CHAOS_SAMPLES""#;
    let rest = "
load:
  api: {requests: {rate: 20/s, mix: {get: 1}, objects: 5}}
  flood: {exec: {command: [sh, program]}}
phases: [{for: 3s}]
checks: ['requests{load=flood} == 500000', 'stalled{load=api} == 0']";
    let place = Place::new().with("program", program).with("s.yaml", format!("{SMALL}{rest}"));
    let run = Run::in_place(place, &["s.yaml"]);
    assert!(run.exits(0).summary["accuracy"]["send_lateness_p99_s"].as_f64().unwrap() < 0.4);
}
