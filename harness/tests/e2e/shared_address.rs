//! Replicas of the load balancer behind keepalived.

use std::sync::LazyLock;

use serde_json::Value;

use crate::run::{Run, Unprivileged, turn};

const KEEPALIVED: &str = r#"
global_defs {
  enable_script_security
  vrrp_version 3
}
vrrp_script alive {
  script "/etc/keepalived/alive.sh"
  interval 1
  weight -20
}
vrrp_instance api {
  interface ens3
  virtual_router_id 7
  priority <PRIORITY>
  advert_int 0.3
  virtual_ipaddress {
    192.168.1.100/24
  }
  track_script {
    alive
  }
}
"#;
const HAPROXY: &str = "global\n  maxconn 500\nlisten api\n  bind 192.168.1.100:6443\n  timeout client 1m\n  timeout server 1m\n  server a a:6443\n";
const SCENARIO: &str = "
vars: {PRIORITY: [110, 100], NAME: haproxy}
cluster:
  control_planes: 1
  load_balancer:
    template: haproxy.cfg
    replicas: 2
    keepalived: {template: keepalived.conf, scripts: {/etc/keepalived/alive.sh: alive.sh}}
load: {new: {requests: {rate: 40/s, connections: new, timeout: 500ms}}}
phases:
  - {name: calm, for: 1s, faults: [reload: {}], checks: [lb.reloads == 1, vip.holders == 1]}
  - {name: off, for: 3s, faults: [power_off: {node: vip-holder}], checks: [vip.holders == 1, vip.gap < 100ms]}
  - {name: split, for: 3s, faults: [partition: {between: lb}], checks: [vip.holders == 1]}
  - {name: script, for: 4s, faults: [kill: {node: lb1, process: master}]}
  - {name: cut, for: 3s, faults: [partition: {between: [client, lb]}, {power_off: {node: vip-holder}, at: 500ms}]}";

fn without_root(scenario: &str) -> (Run, Unprivileged) {
    let user = Unprivileged::new();
    let _turn = turn();
    let files = [
        ("keepalived.conf", KEEPALIVED),
        ("haproxy.cfg", HAPROXY),
        ("alive.sh", "#!/bin/sh\npidof ${NAME}\n"),
        ("s.yaml", scenario),
    ];
    let place = files.iter().fold(user.place.clone(), |place, (name, text)| place.with(name, text));
    (Run::read(place, user.command(&["run", "s.yaml", "--out", "out"]).output().unwrap().into()), user)
}

static RUN: LazyLock<(Run, Unprivileged)> = LazyLock::new(|| without_root(SCENARIO));

fn time(event: &Value, key: &str) -> f64 {
    event[key].as_f64().unwrap()
}

/// The events of a kind between a fault's proof and its healing.
fn during(fault: usize, kind: &str, key: &str) -> Vec<Value> {
    let run = &RUN.0;
    let id = &run.events("fault")[fault]["id"];
    let moment = |kind: &str| time(run.events(kind).iter().find(|event| event["id"] == *id).unwrap(), "t");
    let span = moment("injected")..moment("healing");
    run.events(kind).into_iter().filter(|event| span.contains(&time(event, key))).collect()
}

fn last_holders(fault: usize) -> Value {
    during(fault, "vip", "t").last().unwrap()["holders"].clone()
}

#[test]
fn the_address_moves_when_its_holder_vanishes_and_the_gap_is_what_a_client_saw() {
    let run = &RUN.0;
    run.fails_on(&["vip.gap < 100ms", "vip.holders == 1"]);
    assert_eq!(last_holders(1), serde_json::json!(["lb2"]));
    let first = during(1, "request", "due").into_iter().filter(|request| request["outcome"] == "ok");
    let outage = first.map(|request| time(&request, "t")).fold(f64::MAX, f64::min)
        - time(&run.events("fault")[1], "t");
    assert!(
        (run.phase("off", "vip.gap") - outage).abs() < 0.4 && outage > 0.6,
        "{outage}\n{}",
        run.ended.stdout
    );
}

#[test]
fn with_vrrp_cut_both_hold_it() {
    assert_eq!([RUN.0.phase("off", "vip.holders"), RUN.0.phase("split", "vip.holders")], [1.0, 2.0]);
    RUN.0.says("findings", "lb1 and lb2 held the shared address at once");
}

#[test]
fn a_script_sees_only_its_own_load_balancer_and_moves_the_address_without_root() {
    assert_eq!(last_holders(3), serde_json::json!(["lb2"]));
    assert!(RUN.0.place.read("out/logs/keepalived-lb1.log").contains("VRRP_Script(alive) failed"));
}

#[test]
fn a_partition_from_the_address_stops_every_request_before_and_after_it_moves() {
    assert_eq!(last_holders(4), serde_json::json!(["lb2"]));
    let requests = during(4, "request", "t");
    assert!(requests.len() > 50 && requests.iter().all(|request| request["outcome"] != "ok"));
    let routes = RUN.0.list("faults")[4]["evidence"]["routes"].as_array().unwrap();
    assert!(routes.iter().any(|route| route["to_shared_address"] == true && route["arrived"] == 0));
}

#[test]
fn a_script_that_fails_with_no_fault_keeps_the_run_from_passing() {
    let scenario = SCENARIO.replace("NAME: haproxy", "NAME: [haproxy, other]");
    let (run, _user) =
        without_root(&format!("{}phases: [{{for: 1s}}]", scenario.split_once("phases:").unwrap().0));
    run.exits(3).says("doubts", "script failed: `alive` on lb2");
}
