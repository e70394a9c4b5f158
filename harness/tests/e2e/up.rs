//! `chaos up`, and faults by hand.

use crate::{
    run::{SMALL, Unprivileged, turn},
    support::{Ended, Place},
};

#[test]
fn a_command_reaches_the_cluster_without_root() {
    let (user, _turn) = (Unprivileged::new(), turn());
    let ended =
        Ended::from(user.command(&["up", "--", "kubectl", "get", "--raw", "/readyz"]).output().unwrap());
    assert_eq!(ended.exits(0).stdout, "ok");
}

#[test]
fn faults_are_injected_and_healed_by_hand_and_the_commands_status_is_returned() {
    let script = "
chaos inject 'netem: {between: [client, lb], rtt: 40ms}'
chaos inject 'freeze: {node: cp1, process: etcd}'
chaos inject '{slow_disk: {node: cp9, fsync: 1ms}}' || echo refused with $?
chaos status
chaos heal 2
chaos inject '{reload: {}, every: 200ms}'
sleep 1
chaos heal
chaos status
chaos inject 'sequence: [snapshot: {}, run: {command: [etcdctl, member, list]}]'
exit 42";
    let (place, _turn) = (Place::new().with("s.yaml", format!("{SMALL}phases: [{{for: 1h}}]")), turn());
    let ended = place.chaos(&["up", "s.yaml", "--out", "out", "--", "sh", "-c", script]);
    ended
        .exits(42)
        .complains("there is no `cp9`")
        .prints("refused with 2")
        .prints("(20.0 ms asked)")
        .prints("cp1 10.213.0.11 frozen");
    ended.prints("fault 2: healed freeze etcd on cp1").prints("leader, term").prints("no fault is active");
    ended.prints("can join: cp2").prints("a sequence of 2 steps: done");
    let summary: serde_json::Value = serde_json::from_str(&place.read("out/summary.json")).unwrap();
    assert!(
        summary["metrics"]["lb.reloads"].as_u64().unwrap() >= 2
            && summary["metrics"]["requests"].as_u64().unwrap() > 100
    );
}

#[test]
fn a_load_balancer_that_does_not_come_up_is_no_success() {
    let scenario =
        "{cluster: {control_planes: 1, load_balancer: {args: [-p, lb.pid, -sf, 1]}}, phases: [{for: 1s}]}";
    let (place, _turn) = (Place::new().with("s.yaml", scenario), turn());
    place.chaos(&["up", "s.yaml", "--", "true"]).exits(1).complains("haproxy on lb stopped unasked");
    assert!(!place.0.join("lb.pid").exists());
}
