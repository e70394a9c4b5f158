//! `chaos run scenarios/etcd-leader.yaml`.

use std::{fs, sync::LazyLock};

use crate::{
    run::{Run, SMALL, Unprivileged, turn},
    support::{Place, contains, repository},
};

/// As shipped the load takes from one to two cores, by the host's speed, and with both full no latency is bounded.
/// This has nearly as many writes, which is what a handover hangs. `make soak` runs it as shipped.
pub const LIGHTER: [&str; 4] = ["--set", "rate=50/s", "--set", "mix={update: 1}"];

pub static MAIN: LazyLock<Run> = LazyLock::new(|| {
    Run::in_place(
        Place::new(),
        &[&[repository("scenarios/etcd-leader.yaml").to_str().unwrap()], &LIGHTER[..]].concat(),
    )
});

#[test]
fn leader_changes_hang_writes_and_the_output_says_so() {
    MAIN.exits(0).ended.prints("of 3 leader changes hung writes").prints("PASS etcd-leader");
    assert!(MAIN.phase("handover", "stalled_trials") >= 2.0);
    assert!((7.0..9.0).contains(&MAIN.phase("handover", "latency.max")));
    assert_eq!(MAIN.metric("etcd.leader_changes"), 3.0);
}

#[test]
fn the_hung_writes_are_laid_to_the_handovers_and_their_time_to_etcd() {
    let hung: Vec<_> =
        MAIN.list("episodes").iter().filter(|episode| episode["slowest_s"].as_f64() >= Some(7.0)).collect();
    assert!(hung.len() >= 2 && hung.iter().all(|episode| episode["cause"] == "leader_change"), "{hung:#?}");
    for (key, text) in [
        ("evidence", "began to hand over"),
        ("evidence", "a round trip between cp"),
        ("log", "request timed out"),
    ] {
        contains(&hung[0][key].to_string(), text);
    }
    assert!(MAIN.list("slowest")[0]["etcd_s"].as_f64() > Some(6.9));
    let split = &MAIN.list("phases")[1]["split"][0];
    assert!(split["etcd_s"].as_f64() > Some(0.045) && split["queue_s"].as_f64() < Some(0.02), "{split}");
}

#[test]
fn each_fault_and_each_healing_has_its_evidence() {
    let faults = MAIN.list("faults");
    assert_eq!(
        faults.iter().map(|fault| fault["kind"].as_str().unwrap()).collect::<Vec<_>>(),
        ["netem", "move_leader"].repeat(3)
    );
    assert!(faults.iter().all(|fault| fault["confirmed"] == true));
    for (evidence, range) in
        [(&faults[0]["evidence"], 0.025..0.045), (&faults[0]["evidence"]["healing"], 0.0..0.02)]
    {
        let routes = evidence["routes"].as_array().unwrap();
        assert_eq!(routes.len(), 6);
        assert!(
            routes.iter().all(|route| range.contains(&route["measured_delay"].as_f64().unwrap())),
            "{evidence}"
        );
    }
}

#[test]
fn every_request_that_was_due_is_recorded_with_its_backend_and_every_write_changes_its_object() {
    let requests = MAIN.events("request");
    let mut due: Vec<f64> = requests.iter().map(|request| request["due"].as_f64().unwrap()).collect();
    due.sort_by(f64::total_cmp);
    assert!(due.len() > 950 && due.windows(2).all(|pair| (pair[1] - pair[0] - 0.02).abs() < 1e-5));
    for node in ["cp1", "cp2", "cp3"] {
        assert!(
            requests.iter().filter(|request| request["node"] == node).count().abs_diff(due.len() / 3) <= 1
        );
    }
    let versions: Vec<u64> = requests
        .iter()
        .filter(|request| request["verb"] == "update")
        .filter_map(|request| request["version"].as_u64())
        .collect();
    assert!(versions.len() > 900);
    assert_eq!(versions.iter().collect::<std::collections::HashSet<_>>().len(), versions.len());
}

#[test]
fn the_results_run_again_as_they_are_and_hold_no_key() {
    let resolved = MAIN.place.chaos(&["validate", "out/scenario.yaml", "--json"]).exits(0).json();
    assert_eq!(resolved, MAIN.events("start")[0]["scenario"]);
    assert_eq!(resolved["seed"], MAIN.summary["seed"]);
    let files: Vec<_> = ["out", "out/logs", "out/config"]
        .iter()
        .flat_map(|folder| fs::read_dir(MAIN.place.0.join(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(
        files.iter().any(|file| file.ends_with("logs/etcd-cp3.log"))
            && files.iter().any(|file| file.ends_with("config/haproxy.cfg"))
    );
    assert!(
        files
            .iter()
            .filter_map(|file| fs::read_to_string(file).ok())
            .all(|text| !text.contains("PRIVATE KEY"))
    );
}

#[test]
fn a_folder_that_holds_results_is_not_overwritten() {
    MAIN.place.chaos(&["run", "etcd-leader", "--out", "out"]).exits(2).complains("not a new or empty folder");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_five_control_planes_on_ipv6_without_root() {
    let scenario = "
cluster: {control_planes: 5, ip_family: ipv6}
load: {api: {requests: {rate: 25/s}}}
phases:
  - for: 3s
    faults:
      - netem: {between: control-planes, rtt: 10ms, jitter: 1ms}
      - slow_disk: {node: any, fsync: 5ms}
      - {partition: {from: client, to: cp5}}
    checks: [errors == 0, lb.backends_up == 5, 'requests{node=cp5} > 0']
  - for: 1s
    faults: [move_leader: {to: cp4}]
    checks: ['etcd.leader_changes{node=cp4} == 1']";
    let (user, _turn) = (Unprivileged::new(), turn());
    let place = user.place.clone().with("s.yaml", scenario);
    Run::read(place, user.command(&["run", "s.yaml", "--out", "out"]).output().unwrap().into())
        .exits(0)
        .says("caveats", "No traffic but the probes met the fault \"partition from client to cp5\"");
}

#[test]
fn two_runs_at_once_each_get_their_own_folder_whatever_the_environment() {
    let (place, _turn) =
        (Place::new().with("s.yaml", format!("{SMALL}phases: [{{for: 2s, checks: [errors == 0]}}]")), turn());
    // If these are taken already, so much the better.
    let _taken = [6443, 2379].map(|port| std::net::TcpListener::bind(("127.0.0.1", port)));
    let start = || {
        place
            .command(&["run", "s.yaml", "--json"])
            .envs([("ETCD_NAME", "other"), ("HTTPS_PROXY", "http://127.0.0.1:9")])
            .spawn()
            .unwrap()
    };
    for child in [start(), start()] {
        assert_eq!(
            crate::support::Ended::from(child.wait_with_output().unwrap()).exits(0).json()["verdict"],
            "pass"
        );
    }
    assert_eq!(fs::read_dir(place.0.join("results/s")).unwrap().count(), 3);
    assert!(place.0.join("results/s/latest/summary.json").exists());
}
