//! A cluster's life: nodes join and leave, programs restart, certificates run out, and etcd is restored.

use serde_json::Value;

use crate::{
    run::{Run, SMALL, Unprivileged, turn},
    support::{Place, contains},
};

const LIFE: &str = r#"
cluster:
  control_planes: 1
  # A joining apiserver has twelve periods to start in, and takes 4 s, or 13 s on a busy host.
  liveness: {period: 1500ms, timeout: 1s, failures: 4, grace: 100ms}
  apiserver: {args: [--shutdown-watch-termination-grace-period=1s]}
  load_balancer: {preset: hardened}
load:
  api: {requests: {rate: 20/s, mix: {update: 3, get: 1, list: 1, create: 1, delete: 1}, timeout: 2s}}
  watches: {watch: {}}
  paged: {informer: {count: 2}}
  streamed: {informer: {streaming: true, resource: configmaps}}
phases:
  - name: replaced
    for: 1s
    faults:
      - sequence:
          - join: {node: cp2}
          - move_leader: {to: cp2}
          - reload: {backends: [cp2]}
          - leave: {node: cp1}
          - drop_connections: {between: [client, lb], reset: true}
          - power_off: {node: cp1, for_good: true}
  - name: expired
    for: 1s
    faults:
      - sequence:
          - {expire: {certificate: apiserver}, for: 1s}
          - {expire: {certificate: etcd}, for: 500ms}
          - {expire: {certificate: etcd-peer}, for: 500ms}
          - {expire: {certificate: client}, for: 500ms}
          - {expire: {certificate: client, node: cp2}, for: 500ms}
          - {expire: {certificate: ca}, for: 1s}
  - name: restored
    for: 1s
    faults:
      - sequence:
          - snapshot: {}
          - {restore: {bump_revision: true}, at: 1s}
          - restart: {node: etcd-members, process: etcd, args: [--snapshot-count=777], grace: 1s}
          - run: {node: cp2, command: [sh, -ec, 'etcdctl member list | grep cp2; grep -l "count=77[7]" /proc/*/cmdline']}
          - {kill: {node: cp2, process: etcd, signal: USR1, grace: 100ms}, for: 200ms}
    checks: ["informer.relists{load=paged} >= 2", "informer.relists{load=streamed} >= 1"]
  - name: probed
    for: 10s
    faults:
      - {freeze: {node: cp2, process: etcd}, at: 1s}
checks: ["lost_writes{by=restore} < 100", informer.stale < 100s]
"#;

fn faults<'a>(run: &'a Run, kind: &str) -> Vec<&'a Value> {
    run.list("faults").iter().filter(|fault| fault["kind"] == kind).collect()
}

fn note(fault: &Value) -> &str {
    fault["evidence"]["note"].as_str().unwrap()
}

fn has_lived(run: &Run) {
    run.exits(0)
        .says("findings", "The restore of `backup`")
        .says("findings", "The kubelet stopped etcd on cp2");
    assert_eq!(faults(run, "leave")[0]["evidence"]["members"], serde_json::json!(["cp2"]));
    assert!(faults(run, "join")[0]["cost"]["requests"].as_u64().unwrap() > 20);
    contains(note(faults(run, "kill")[0]), "outlasted its grace");
    assert_eq!(faults(run, "expire").len(), 6);
    assert!(run.phase("expired", "errors") > 0.0 && run.metric("lost_writes") > 0.0);
    assert_eq!([run.metric("etcd.restarts"), run.metric("etcd.crashes")], [1.0, 0.0]);
    assert!(run.metric("etcd.elections") >= 2.0 && run.metric("etcd.db_size") > 100e3);
    assert!(run.metric("apiserver.memory") > 100e6 && run.metric("apiserver.cpu") > 0.01);
}

#[test]
fn a_node_is_replaced_and_the_new_one_lives_through_it_all_without_root() {
    let (user, _turn) = (Unprivileged::new(), turn());
    std::fs::write(user.place.0.join("s.yaml"), LIFE).unwrap();
    let ended = user.command(&["run", "s.yaml", "--out", "out"]).output().unwrap().into();
    has_lived(&Run::read(Place(user.place.0.clone()), ended));
}

#[test]
#[ignore = "slow, and needs Docker: make test-slow"]
fn slow_so_it_does_on_docker() {
    has_lived(&Run::in_place(Place::new().with("s.yaml", LIFE), &["s.yaml", "--backend", "docker"]));
}

#[test]
fn each_step_that_does_not_come_about_is_unconfirmed_and_ends_its_sequence() {
    let run = Run::of(&format!(
        "{SMALL}load: {{}}
phases:
  - for: 1s
    faults:
      - join: {{node: cp1}}
      - leave: {{node: cp1}}
      - sequence: [run: {{command: [sh, -c, 'echo no good; exit 3']}}, run: {{command: [touch, played]}}]
  - for: 5s
    faults:
      - kill: {{node: cp1, process: etcd}}
      - {{kill: {{node: cp1, process: etcd, signal: TERM, grace: 1s}}, at: 500ms}}
      - {{restart: {{node: cp1, process: etcd}}, at: 500ms}}
      - {{expire: {{certificate: etcd}}, at: 500ms, for: 1s}}
      - {{snapshot: {{}}, at: 500ms}}
      - {{restore: {{}}, at: 4s}}"
    ));
    run.exits(3).says("doubts", "it ended at step 1 of 2").says("doubts", "| no good");
    assert!(!run.place.0.join("played").exists());
    for (kind, why) in [
        ("join", "cp1 is part of the cluster already"),
        ("leave", "cp1 is the last member"),
        ("run", "exited with status 3"),
        ("sequence", "exited with status 3"),
        ("kill", "was already down"),
        ("restart", "another fault holds etcd on cp1 down"),
        ("expire", "before its effect could be seen"),
        ("snapshot", "no member answers"),
        ("restore", "no snapshot `backup` has been saved"),
    ] {
        let fault = faults(&run, kind).pop().unwrap();
        assert_eq!(fault["confirmed"], false, "{fault}");
        contains(note(fault), why);
    }
}

#[test]
fn a_restart_with_a_bad_flag_fails_in_the_programs_own_words() {
    let run = Run::of(&format!(
        "{SMALL}phases: [{{for: 1s, faults: [restart: {{node: cp1, process: apiserver, args: [--no-such-flag]}}]}}]"
    ));
    run.fails_on(&["apiserver.crashes == 0", "failed_upgrades == 0"])
        .says("findings", "unknown flag: --no-such-flag");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_an_upgrade_fails_though_its_program_runs_at_first() {
    for (process, flag, why) in [
        ("apiserver", "--anonymous-auth=false", "the load balancer's check of cp1 fails"),
        ("controller_manager", "--cluster-signing-cert-file=/nonexistent", "exited with status 1"),
    ] {
        let restart = format!("restart: {{node: cp1, process: {process}, args: [{flag}], grace: 1s}}");
        let cluster = format!("cluster: {{control_planes: 1, controllers: {}}}", process != "apiserver");
        let run = Run::of(&format!("{{{cluster}, load: {{}}, phases: [{{for: 1s, faults: [{restart}]}}]}}"));
        run.fails_on(&["failed_upgrades == 0"]).says("doubts", why);
    }
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_leader_that_leaves_and_joins_again_is_no_crash() {
    let run = Run::of(
        "cluster: {control_planes: 1, etcd: {external: 3}}
load: {api: {requests: {rate: 20/s}}}
phases:
  - for: 1s
    repeat: 4
    faults: [sequence: [move_leader: {to: etcd2}, leave: {node: leader}, {join: {node: etcd2}, at: 2s}]]",
    );
    assert_eq!(faults(run.exits(0), "leave").len(), 4);
}

#[test]
fn a_program_is_killed_past_its_memory_limit() {
    let run =
        Run::of("{cluster: {control_planes: 1, apiserver: {memory_limit: 100MiB}}, phases: [{for: 1s}]}");
    run.ended.exits(4).complains("past its `memory_limit` of 100MiB");
}
