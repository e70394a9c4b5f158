//! Faults on the control planes, under clients that hold watches and leases.

use std::sync::LazyLock;

use crate::{
    run::{Run, SMALL},
    support::Place,
};

static STORM: LazyLock<Run> = LazyLock::new(|| {
    Run::of(
        "
load:
  api: {requests: {rate: 40/s, mix: {create: 1, get: 2, list: 1, update: 2, patch: 2, delete: 1}}}
  informers: {watch: {count: 3}}
  quiet: {watch: {idle: true, http: 1.1}}
  tight: {lease: {duration: 2s, renew_deadline: 500ms, retry: 100ms, candidates: 2, via: cp1}}
  loose: {lease: {duration: 60s, renew_deadline: 40s}}
phases:
  - {name: calm, for: 2s, faults: [defragment: {node: followers}]}
  - {name: killed, for: 4s, faults: [kill: {node: leader, process: etcd}]}
  - {name: frozen, for: 4s, faults: [freeze: {node: leader}]}
  - {name: cut off, for: 4s, faults: [partition: {between: [leader, followers], port: peer}]}
  - name: overlapping
    for: 2s
    faults:
      - {kill: {node: cp2, process: apiserver}}
      - {kill: {node: [cp2]}, at: 500ms, for: 1s}
  - {name: after, for: 2s}",
    )
});

#[test]
fn losing_the_leader_gives_an_election_and_a_write_gap_and_heals() {
    STORM.exits(0);
    for phase in ["killed", "frozen", "cut off"] {
        assert!(STORM.phase(phase, "etcd.leader_changes") >= 1.0, "{phase}");
        assert!(STORM.phase(phase, "write_gap") > 0.8, "{phase}");
        assert!(STORM.phase(phase, "recovery") < 60.0, "{phase}");
    }
    assert_eq!([STORM.phase("calm", "errors"), STORM.phase("after", "errors")], [0.0, 0.0]);
}

#[test]
fn each_way_of_losing_the_leader_is_told_apart_and_a_harmless_fault_is_not_blamed() {
    let causes = |phase: &str| {
        let episodes = STORM.list("episodes").iter().filter(|episode| episode["phase"] == phase);
        episodes.map(|episode| episode["cause"].as_str().unwrap()).collect::<Vec<_>>()
    };
    for (phase, cause) in
        [("killed", "member_unreachable"), ("frozen", "apiserver_down"), ("cut off", "member_unreachable")]
    {
        assert!(
            causes(phase).contains(&cause) && causes(phase).contains(&"leader_change"),
            "{phase}: {:?}",
            causes(phase)
        );
    }
    assert!(!causes("calm").contains(&"defragment"));
}

#[test]
fn the_safety_checks_raise_no_false_alarm() {
    for name in ["linearizability.violations", "lost_writes", "stale_reads", "watch.missed", "etcd.crashes"] {
        assert_eq!(STORM.metric(name), 0.0, "{name}");
    }
    let requests = STORM.events("request");
    for verb in ["create", "get", "list", "update", "patch", "delete"] {
        assert!(
            requests.iter().filter(|request| request["verb"] == verb && request["outcome"] == "ok").count()
                > 20,
            "{verb}"
        );
    }
}

#[test]
fn watches_are_cut_resume_and_measure_their_lag() {
    assert_eq!(STORM.phase("calm", "watch.cuts"), 0.0);
    assert!(STORM.phase("overlapping", "watch.cuts") >= 1.0);
    assert!(STORM.phase("calm", "watch.lag.p50") < 0.5 && STORM.metric("watch.lag.max") > 1.0);
    let closed: Vec<_> = STORM
        .events("watch")
        .into_iter()
        .filter_map(|event| event["what"]["closed"]["caught_up"].as_bool())
        .collect();
    assert_eq!(closed, [true; 4]);
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_watches_that_a_long_outage_left_backing_off_are_waited_for() {
    Run::of(&format!(
        "{SMALL}load: {{api: {{requests: {{rate: 5/s}}}}, watches: {{watch: {{count: 10}}}}}}
phases: [{{for: 40s, faults: [kill: {{node: cp1, process: apiserver}}]}}]"
    ))
    .exits(0);
}

#[test]
fn only_the_lease_with_a_tight_deadline_is_lost() {
    let events = STORM.events("lease");
    let count = |load: &str, what: &str| {
        events.iter().filter(|event| event["load"] == load && event["what"] == what).count()
    };
    assert!(count("tight", "lost") >= 1 && count("tight", "acquired") >= 2);
    assert_eq!((count("loose", "lost"), count("loose", "acquired")), (0, 1));
}

#[test]
fn overlapping_kills_heal_alone() {
    let kills: Vec<_> = STORM.list("faults").iter().filter(|fault| fault["phase"] == "overlapping").collect();
    crate::support::contains(
        kills[1]["evidence"]["healing"]["note"].as_str().unwrap(),
        "etcd on cp2 answers again, another fault holds kube-apiserver on cp2 down",
    );
    crate::support::contains(
        kills[0]["evidence"]["healing"]["note"].as_str().unwrap(),
        "kube-apiserver on cp2 answers again",
    );
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_writes_are_lost_on_a_cluster_whose_data_was_wiped() {
    let wipe = "until grep -q '\"injected\"' out/history.jsonl; do sleep 0.1; done; rm -r \"$(sed -n 's/^--data-dir=//p' out/config/etcd-cp1.args)\"";
    let scenario = format!(
        "{SMALL}load: {{api: {{requests: {{rate: 20/s}}}}, wipe: {{exec: {{command: [sh, wipe.sh]}}}}}}\nphases: [{{for: 4s, faults: [{{kill: {{node: cp1}}, at: 2s}}]}}]"
    );
    let run = Run::in_place(Place::new().with("wipe.sh", wipe).with("s.yaml", scenario), &["s.yaml"]);
    run.exits(1).says("findings", "acknowledged writes");
    run.ended.prints("fail (standing) linearizability.violations == 0");
    assert!(run.metric("lost_writes") >= 60.0);
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_slow_disk_shows_in_etcds_histogram_and_calibrate_gives_the_environment_back() {
    // etcd notes a round trip 5 s after its start, and then every 30 s. The first page must come after the first note,
    // which is from before the delay, and the second page after the next.
    let run = Run::of(
        "{environment: {fsync: 10ms, peer_rtt: 20ms}, setup: [run: [sleep, 5]], load: {api: {requests: {rate: 10/s}}}, phases: [{for: 31s, checks: ['latency.p50{verb=update} > 30ms']}]}",
    );
    run.exits(0);
    let printed =
        run.place.chaos(&["calibrate", "out/logs/etcd-cp1-start.metrics", "out/logs/etcd-cp1-end.metrics"]);
    printed.exits(0).prints("p50 between 8.0 ms and 16 ms");
    let place = run.place.clone().with("again.yaml", printed.stdout + "phases: [{for: 1s}]");
    let environment: chaos::scenario::Environment = serde_json::from_value(
        place.chaos(&["validate", "again.yaml", "--json"]).json()["environment"].take(),
    )
    .unwrap();
    for (found, asked) in [(environment.fsync, 10.0), (environment.peer_rtt, 20.0)] {
        let ratio = found.unwrap().p50.0.as_secs_f64() * 1e3 / asked;
        assert!((0.5..=2.0).contains(&ratio), "{found:?}");
    }
}
