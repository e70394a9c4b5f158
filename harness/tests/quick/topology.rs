//! Which nodes a scenario may name.

use crate::support::{Ended, Place};

const EXTERNAL: &str = "{control_planes: 2, etcd: {external: 3}}";

fn with(command: &str, cluster: &str, phase: &str) -> Ended {
    let scenario = format!("cluster: {cluster}\nphases:\n  - {{for: 1s, {phase}}}\n");
    Place::new().with("s.yaml", scenario).chaos(&[command, "s.yaml"])
}

#[test]
fn a_fault_names_only_nodes_that_run_what_it_needs() {
    for (cluster, phase, complaint) in [
        ("{}", "faults: [kill: {node: etcd1}]", "unless `cluster` has `etcd: {external: 3}`"),
        ("{}", "faults: [kill: {node: leeder}]", "did you mean `leader`"),
        ("{}", "checks: ['errors{node=leader} == 0']", "`leader` works only in a fault"),
        ("{}", "faults: [kill: {node: worker1}]", "`worker1` has no such process"),
        (EXTERNAL, "faults: [kill: {node: etcd4}]", "where `etcd.external` is 3"),
        (EXTERNAL, "faults: [kill: {node: cp1, process: etcd}]", "`cp1` has no such process"),
        (EXTERNAL, "faults: [freeze: {node: leader, process: apiserver}]", "`leader` has no such process"),
        (EXTERNAL, "faults: [move_leader: {to: cp2}]", "`cp2` runs no etcd"),
        (EXTERNAL, "faults: [defragment: {node: control-planes}]", "its members are on etcd1, etcd2, etcd3"),
        (EXTERNAL, "faults: [reload: {backends: [followers]}]", "`followers` is not a control plane"),
        (EXTERNAL, "checks: ['errors{node=etcd1} == 0']", "`etcd1` is not a control plane"),
        (EXTERNAL, "checks: ['etcd.crashes{node=cp1} == 0']", "`cp1` runs no etcd"),
        (EXTERNAL, "checks: ['errors{role=leader} == 0']", "with external etcd it has none"),
    ] {
        with("validate", cluster, phase).exits(2).complains("s.yaml:3").complains(complaint);
    }
    with("validate", "{etcd: {external: 0}}", "").exits(2).complains("s.yaml:1").complains("1 to 7 members");
}

#[test]
fn workers_are_refused_once_it_is_known_that_there_are_none() {
    let phase = "faults: [partition: {between: [workers, lb]}]";
    with("validate", "{}", phase).exits(0);
    with("run", "{}", phase).exits(2).complains("s.yaml:3").complains("only a cluster that --attach finds");
}

#[test]
fn what_would_hit_no_traffic_gets_a_warning() {
    with("validate", EXTERNAL, "faults: [netem: {between: control-planes, rtt: 1s}]")
        .exits(0)
        .complains("write `between: etcd-members`");
    with("validate", "{control_planes: 1}\nenvironment: {peer_rtt: 5ms}", "")
        .exits(0)
        .complains("only one member");
}
