//! Users' own programs, unmodified. The scenarios are in `fixtures/programs`, and `make soak` runs more of them.

use std::{fs, path::Path};

use serde_json::Value;

use crate::{
    run::{Run, SMALL, Unprivileged, turn},
    support::{Place, contains, repository},
};

fn fixture(name: &str) -> String {
    repository(&format!("harness/tests/fixtures/programs/{name}")).display().to_string()
}

/// An ordinary user cannot read the repository under root's home, so it gets a copy.
fn without_root(user: &Unprivileged, args: &[&str]) -> Run {
    user.place.copy_from(fixture(""));
    let _turn = turn();
    let mut command = user.command(&[&["run", "--out", "out"], args].concat());
    Run::read(user.place.clone(), command.env("PATH", "/usr/bin:/bin").output().unwrap().into())
}

#[test]
fn the_example_fails_with_a_long_round_trip() {
    let run = Run::in_place(Place::new(), &["my-controller", "--set", "rtt=400ms"]);
    run.fails_on(&["latency.p90{load=edits} < 500ms"]).says("findings", "`operator` made");
    assert!(run.summary["phases"][1]["loads"]["edits"]["latency.p50"].as_f64().unwrap() > 0.8);
    assert!(run.summary["phases"][1]["programs"]["operator"]["latency.p50"].as_f64().unwrap() > 0.4);
    run.ended.prints("| watching widgets").prints("program=operator far");
    contains(
        &run.place.read("out/report.html"),
        r#"<td class="">patch</td><td class="">widgets/status</td>"#,
    );
    run.place.chaos(&["validate", "out/scenario.yaml"]).exits(0);
}

#[test]
fn a_controller_manager_is_fenced_in_a_failover_and_not_after_a_freeze() {
    let user = Unprivileged::new();
    let run = without_root(&user, &["controller-manager.yaml"]);
    run.fails_on(&["program.unfenced_writes == 0"]).says("findings", "leaderelection lost");
    assert_eq!(run.phase("failover", "program.unfenced_writes"), 0.0);
    assert!(run.phase("frozen", "program.unfenced_writes") > 0.0);
    let requests = run.events("program_request");
    let has = |verb: &str, resource: &str| {
        requests
            .iter()
            .any(|request| request["call"]["verb"] == verb && request["call"]["resource"] == resource)
    };
    assert!(has("watch", "pods") && has("update", "leases") && has("update", "deployments/status"));
    assert!(!run.place.read("out/history.jsonl").contains("eyJhbGci"), "a token was stored");
}

#[test]
fn helm_installs_a_chart_and_waits_on_a_cluster_with_controllers() {
    assert!(chaos::tools::which("helm").is_some(), "`make test-e2e` installs helm");
    Run::in_place(Place::new(), &[&fixture("helm.yaml")]).exits(0).says("caveats", "ran nothing");
}

#[test]
fn a_webhook_is_called_and_its_faults_show_in_the_writes_that_it_guards() {
    let user = Unprivileged::new();
    let run = without_root(&user, &["webhook.yaml"]);
    run.exits(0);
    let log = run.place.read("out/logs/program-guard-1.log");
    let starts: Vec<&str> = log.lines().filter(|line| line.starts_with("start ")).collect();
    assert_eq!(starts, ["start 1 as 65534", "start 2 as 65534", "start 1 as 65534"]);
    assert!(!Path::new("/tmp/chaos-test-webhook").exists());
    let frozen = run.list("episodes").iter().find(|episode| episode["phase"] == "frozen").unwrap();
    assert_eq!(frozen["because"], "the webhook guard.example.com held or refused them");
}

#[test]
fn a_program_meets_the_same_recorded_or_not() {
    let run = Run::in_place(Place::new(), &[&fixture("invisible.yaml"), "--set", "family=ipv6"]);
    run.exits(0);
    let met = |replica: &str| -> (Vec<f64>, Vec<String>) {
        let lines = run.place.read(&format!("out/out/{replica}-1/met"));
        lines
            .lines()
            .map(|line| line.split_once(' ').unwrap())
            .map(|(time, what)| (time.parse::<f64>().unwrap(), what.to_owned()))
            .unzip()
    };
    for suffix in ["", "-bare"] {
        let (_, dialled) = met(&format!("dial{suffix}"));
        assert_eq!(
            dialled,
            ["connected", "ConnectionRefusedError", "connected", "TimeoutError", "connected"]
        );
        let (times, watched) = met(&format!("watch{suffix}"));
        assert_eq!(watched, [&["watching", "lost"].repeat(4)[..], &["watching"]].concat());
        // Only its keep-alives can tell it of silence, and of a machine that has vanished. They take over 2 s.
        let lost_after = |index: usize| times[index] - times[index - 1];
        assert!(lost_after(1) > 2.0 && lost_after(7) > 2.0, "{times:?}");
    }
    let errors: String =
        run.events("program_request").iter().map(|request| request["error"].to_string()).collect();
    assert!(errors.contains("refused") && errors.contains("gave up waiting for a connection"), "{errors}");
}

#[test]
fn a_program_that_is_stuck_or_silent_passes_nothing() {
    let scenario = format!(
        "{SMALL}
programs:
  stuck: {{command: [sleep, 999]}}
  job: {{command: [sleep, 999], restart: never, ready: {{timeout: 1s}}}}
  lost: {{command: [sleep, 999], restart: never}}
  done: {{command: [echo, once], restart: never}}
setup: [apply: {install:?}, start: done]
load:
  edits: {{converge: {{resource: {widget:?}, change: spec.colour, until: status.colour, timeout: 1s, rate: 5/s}}}}
phases:
  - for: 1s
    faults: [power_off: {{node: lost, for_good: true}}, kill: {{node: done}}]
    checks: ['latency.p50{{load=edits}} < 1h', 'errors{{program=stuck}} == 0']
    verify: [sh, -c, 'echo no $CHAOS_PHASE; exit 3']",
        install = repository("scenarios/files/my-controller/install.yaml"),
        widget = repository("scenarios/files/my-controller/widget.yaml"),
    );
    let run = Run::of(&scenario);
    run.fails_on(&[
        "latency.p50{load=edits} < 1h",
        "program.unready == 0",
        "unconverged == 0",
        "verify.failures == 0",
    ])
    .says("findings", "job-1 never became ready: it has not ended")
    .says("findings", "its machine was powered off before it had ended")
    .says("findings", "status 3 | no phase-1");
    assert_eq!(run.place.read("out/logs/program-done-1.log").matches("once").count(), 1);
    assert_eq!(run.list("checks")[1]["verdict"], "inconclusive");
}

#[test]
fn a_program_that_never_gets_ready_is_reported_with_its_log_and_its_refused_request() {
    let run = Run::of(&format!(
        "{SMALL}
programs:
  weak: {{command: [kubectl, get, secrets], service_account: default/weak, ready: {{line: NAME, timeout: 4s}}}}
setup: [run: [kubectl, create, serviceaccount, weak]]
phases: [{{for: 1s}}]"
    ));
    run.fails_on(&["program.unready == 0"]).says("findings", "weak-1 never became ready").says(
        "findings",
        "last refused request: list secrets in default, with 403. | Error from server (Forbidden)",
    );
}

#[test]
fn up_starts_the_programs_and_a_machine_can_be_powered_off_for_good() {
    let scenario = format!(
        "{SMALL}programs: {{mine: {{command: [sh, -c, 'env > $CHAOS_OUT/env; exec sleep 999'], replicas: 2}}}}\nphases: [{{for: 1s}}]"
    );
    let script = "chaos inject 'power_off: {node: mine-2, for_good: true}' && chaos status && chaos inject 'drop_connections: {between: [mine-1, lb]}'";
    let place = Place::new().with("s.yaml", scenario);
    let _turn = turn();
    let ended = place.chaos(&["up", "s.yaml", "--out", "out", "--", "sh", "-c", script]);
    ended
        .exits(3)
        .prints("mine-1 at 10.213.0.12: ready")
        .prints("mine-2 at 10.213.0.13: gone")
        .prints("NOT CONFIRMED");
    let env = fs::read_to_string(place.0.join("out/out/mine-2/env")).unwrap();
    assert!(
        ["POD_NAME=mine-2", "POD_IP=10.213.0.13", "KUBERNETES_SERVICE_HOST=10.96.0.1"]
            .iter()
            .all(|line| env.contains(line))
    );
    let summary: Value = serde_json::from_str(&place.read("out/summary.json")).unwrap();
    assert_eq!(summary["faults"][0]["confirmed"], true);
}
