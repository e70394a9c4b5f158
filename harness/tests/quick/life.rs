//! What is refused of a cluster's life before anything starts.

use chaos::provision::Capabilities;

use crate::support::Place;

fn with(fault: &str) -> String {
    format!("phases:\n  - for: 5s\n    faults:\n      - {fault}\n")
}

#[test]
fn each_mistake_is_refused_at_its_line() {
    for (fault, why) in [
        ("sequence: []", "at least one step"),
        ("sequence: [{reload: {}, every: 1s}]", "a step happens once"),
        ("sequence: [kill: {node: cp4}]", "there is no `cp4`"),
        ("sequence: [reload: {template: missing.cfg}]", "missing.cfg"),
        ("{restart: {node: cp1}, for: 1s}", "happens once"),
        ("restart: {node: cp1, args: [--v=2]}", "give `process`"),
        ("restart: {node: lb, process: worker}", "restarts as a whole"),
        ("join: {node: leader}", "cannot join"),
        ("join: {node: etcd4}", "there is no `etcd4`"),
        ("leave: {node: lb}", "runs no etcd"),
        ("restore: {name: nightly}", "no snapshot `nightly`"),
        ("snapshot: {name: ../x}", "a snapshot's name"),
        ("expire: {node: lb, certificate: etcd}", "has no `etcd` certificate"),
        ("run: {command: [no-such-command]}", "`no-such-command` is not in the tools folder"),
        ("kill: {node: cp1, grace: 1s}", "add `signal: TERM`"),
        ("netem: {between: [lb, cp1], loss: 100%, larger_than: 2KiB}", "no packet is above 1500"),
    ] {
        let place = Place::new().with("s.yaml", with(fault));
        place.chaos(&["validate", "s.yaml"]).exits(2).complains("s.yaml:4:").complains(why);
    }
}

#[test]
fn a_step_that_an_attached_cluster_cannot_have_is_refused() {
    let scenario = serde_json::json!({"phases": [{"for": "1s", "faults": [{"sequence": [{"reload": {}}, {"leave": {"node": "cp1"}}]}]}]});
    let refusal = Capabilities::ATTACHED.check(&serde_json::from_value(scenario).unwrap()).unwrap_err();
    assert!(refusal.path.starts_with("phases/0/faults/0/sequence/1/leave"), "{refusal:?}");
}
