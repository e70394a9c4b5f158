//! etcd on nodes of its own.

use serde_json::json;

use crate::run::Run;

#[test]
fn every_fault_and_role_finds_the_members_on_their_own_nodes() {
    let run = Run::of(
        "
cluster: {control_planes: 2, etcd: {external: 3}}
load: {api: {requests: {rate: 30/s}}, informers: {watch: {}}}
phases:
  - {name: moved, for: 1s, faults: [move_leader: {to: etcd3}], checks: ['etcd.leader_changes{node=etcd3} == 1']}
  - {name: killed, for: 4s, faults: [kill: {node: leader}], checks: [etcd.leader_changes >= 1]}
  - {name: frozen, for: 4s, faults: [freeze: {node: leader, process: etcd}], checks: [etcd.leader_changes >= 1]}
  - name: far
    for: 2s
    faults: [netem: {between: [control-planes, etcd-members], port: 2379, rtt: 40ms}]
    checks: ['latency.p50{verb=get} > 40ms']
  - {name: disks, for: 2s, faults: [slow_disk: {node: any, fsync: 5ms}, defragment: {node: followers}]}
  - {name: cut off, for: 1s, faults: [partition: {between: [follower, control-planes]}]}",
    );
    run.exits(0).ended.complains("SIGKILL to everything on etcd3: etcd on etcd3 exited");
    let faults = run.list("faults");
    assert_eq!(faults[0]["nodes"], json!(["etcd1", "etcd3"]));
    for fault in faults.iter().filter(|fault| fault["kind"] != "netem" && fault["kind"] != "partition") {
        assert!(
            fault["nodes"].as_array().unwrap().iter().all(|node| node.as_str().unwrap().starts_with("etcd"))
        );
    }
    assert_eq!(run.summary["setup"]["external_etcd"], 3);
    let servers =
        "--etcd-servers=https://10.213.0.13:2379,https://10.213.0.14:2379,https://10.213.0.15:2379\n";
    assert!(run.place.read("out/config/kube-apiserver-cp2.args").contains(servers));
    assert!(!run.place.read("out/report.html").contains("(follower)"));
}
