//! The load balancer under test.

use std::sync::LazyLock;

use crate::{
    run::{Run, Unprivileged, turn},
    support::Place,
};

const BARE: &str = "defaults\n  mode tcp\n  timeout connect 5s\n  timeout client 50s\n  timeout server 50s\n";
const API: &str = "listen api\n  bind *:6443\n  server cp1 cp1:6443\n";

fn small(balancer: &str, rest: &str, files: &[(&str, &str)]) -> Run {
    let place = files.iter().fold(Place::new(), |place, (name, text)| place.with(name, text));
    Run::in_place(
        place
            .with("s.yaml", format!("cluster: {{control_planes: 1, load_balancer: {{{balancer}}}}}\n{rest}")),
        &["s.yaml"],
    )
}

#[test]
fn twenty_reloads_leave_old_workers_and_no_leak() {
    let run = Run::in_place(Place::new(), &["lb-reload"]);
    run.exits(0).says("findings", "20 reloads worked").says("findings", "which is no leak");
    assert_eq!(["lb.reloads", "lb.leaked_fds", "errors"].map(|name| run.metric(name)), [20.0, 0.0, 0.0]);
    assert!(
        run.phase("reloads", "lb.workers") >= 2.0
            && run.phase("reloads", "lb.fds") > run.phase("baseline", "lb.fds")
    );
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_the_other_shipped_scenarios_pass() {
    for name in ["lb-boot", "lb-custom-template"] {
        Run::in_place(Place::new(), &[name]).exits(0);
    }
}

static TROUBLES: LazyLock<Run> = LazyLock::new(|| {
    let phases = "
load: {kept: {requests: {rate: 20/s}}, new: {requests: {rate: 10/s, connections: new, http: 1.1}}}
phases:
  - {name: broken, for: 2s, faults: [reload: {append: nonsense}], checks: [errors == 0]}
  - {name: grown, for: 1s, faults: [reload: {append: \"listen more\\n  bind *:8000\", signal: USR2}], checks: [errors == 0, lb.reloads == 1]}
  - {name: frozen, for: 2s, faults: [freeze: {node: lb, process: worker}], checks: ['stalled{load=new} > 0', errors == 0]}
  - {name: master frozen, for: 1s, faults: [freeze: {node: lb, process: master}], checks: [errors == 0]}
  - {name: worker killed, for: 1s, faults: [kill: {node: lb, process: worker, signal: SEGV}], checks: [errors > 0]}
  - {name: master killed, for: 1s, faults: [kill: {node: lb, process: master}], checks: [errors > 0]}
  - {name: backend down, for: 3s, faults: [partition: {between: [lb, cp1]}], checks: [lb.backends_up == 0]}
  - {name: settle, for: 2s}
  - {name: after, for: 1s, checks: [errors == 0]}";
    small("port: 7777, preset: hardened", phases, &[])
});

#[test]
fn a_reload_to_a_broken_file_fails_with_haproxys_reason_while_clients_carry_on() {
    TROUBLES.fails_on(&["lb.failed_reloads == 0"]).says("findings", "unknown keyword 'nonsense'");
    assert_eq!(
        [TROUBLES.phase("broken", "lb.failed_reloads"), TROUBLES.phase("broken", "errors")],
        [1.0, 0.0]
    );
}

#[test]
fn its_processes_can_be_killed_and_frozen_and_that_is_no_crash() {
    assert!(
        TROUBLES.list("faults").iter().all(|fault| fault["confirmed"] == true),
        "{}",
        TROUBLES.ended.stderr
    );
    assert!(
        TROUBLES
            .list("checks")
            .iter()
            .all(|check| check["verdict"] == "pass" || check["check"] == "lb.failed_reloads == 0"),
        "{}",
        TROUBLES.ended.stdout
    );
    assert_eq!([TROUBLES.metric("lb.crashes"), TROUBLES.metric("lb.leaked_fds")], [0.0, 0.0]);
    TROUBLES.says("findings", "marked kube-apiservers/cp1 down").says("findings", "Layer4 timeout");
}

/// Connects, and leaves in a partition with a reset, which is never sent again.
const VANISHING: &str = r#"
import os, socket, ssl, struct, time
host, port = os.environ["CHAOS_LB"].split(":")
client = ssl._create_unverified_context().wrap_socket(socket.create_connection((host, int(port))))
client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
time.sleep(1)  # Until all is acknowledged, so that HAProxy has nothing to send again.
print("connected", flush=True)
for _ in range(1000):
    if '"injected"' in open("out/history.jsonl").read().partition('"kind":"partition"')[2]:
        break
    time.sleep(0.05)
client.close()
"#;
const VANISHER: &str = "gone: {exec: {command: [python3, vanish.py], ready: connected}}";
const CUT_OFF: &str = "{for: 2s, faults: [partition: {between: [client, lb]}]}";

#[test]
fn a_client_that_vanished_is_no_leak_if_haproxy_would_time_it_out() {
    let rest = format!("load: {{{VANISHER}}}\nphases: [{CUT_OFF}]");
    let run =
        |config: String| small("template: lb.cfg", &rest, &[("lb.cfg", &config), ("vanish.py", VANISHING)]);
    run(format!("global\n  maxconn 500\n{BARE}{API}")).exits(0).says("findings", "whose client had vanished");
    run(format!("global\n  maxconn 500\ndefaults\n  mode tcp\n{API}")).fails_on(&["lb.leaked_fds == 0"]);
}

#[test]
fn a_real_leak_fails_and_is_named_by_process_and_kind() {
    let lua = "held = {io.open('/etc/passwd')}\ncore.register_action('leak', {'tcp-req'}, function() table.insert(held, io.open('/etc/group')) end)\n";
    let config =
        format!("global\n  maxconn 500\n  lua-load leak.lua\n{BARE}{API}  tcp-request content lua.leak\n");
    let rest = format!(
        "load: {{new: {{requests: {{rate: 10/s, connections: new}}}}, {VANISHER}}}
phases: [{{for: 2s, faults: [{{reload: {{}}, every: 500ms}}]}}, {{for: 2s}}, {CUT_OFF}]"
    );
    let run =
        small("template: lb.cfg", &rest, &[("lb.cfg", &config), ("leak.lua", lua), ("vanish.py", VANISHING)]);
    run.fails_on(&["lb.leaked_fds == 0"])
        .says("findings", "master (pid 1) leaked 4 descriptors: 4 × file /etc/passwd")
        .says("findings", "× file /etc/group")
        .says("findings", "whose client had vanished");
    assert!(run.metric("lb.leaked_fds") > 20.0);
    assert!(!run.ended.stdout.contains("An old worker"));
}

#[test]
fn a_quiet_exit_is_a_crash() {
    let run = small("args: [-sf, '1']", "phases: [{for: 100s}]\n# Fix: --set 'args=[]'", &[]);
    run.ended.complains("To see it fixed: chaos run s.yaml --set 'args=[]'");
    run.stopped_itself().says("caveats", "`-sf 1` names a fixed process id");
    assert!(run.metric("lb.crashes") == 1.0 && run.summary["duration_s"].as_f64().unwrap() < 30.0);
}

#[test]
fn a_limit_too_low_for_maxconn_is_a_crash_in_haproxys_words() {
    small("nofile: 1000", "phases: [{for: 100s}]", &[])
        .fails_on(&["lb.crashes == 0"])
        .says("findings", "Cannot raise FD limit");
}

#[test]
fn a_boot_file_without_maxconn_fails_on_its_projection_and_takes_little() {
    let run =
        small("boot: stub.cfg", "phases: [{for: 1s}]", &[("stub.cfg", "frontend stub\n  bind *:6443\n")]);
    run.says("findings", "stub.cfg has no `maxconn`").says("findings", "Add `maxconn");
    let gibibytes = run.metric("lb.projected_memory") / f64::from(1 << 30);
    if run.summary["setup"]["versions"]["haproxy"].as_str().unwrap() < "3.1" {
        run.fails_on(&["lb.projected_memory < 1GiB"]);
        assert!((48.0..80.0).contains(&gibibytes), "{gibibytes}");
    } else {
        assert!((0.04..0.2).contains(&gibibytes), "{gibibytes}");
    }
    assert!(run.metric("lb.memory") < 300e6);
}

#[test]
fn a_configuration_that_haproxy_rejects_is_bad_input_in_its_words() {
    let run = small("append: \"listen x\\n  frobnicate\"", "phases: [{for: 1s}]", &[]);
    run.exits(2).ended.complains("unknown keyword 'frobnicate'").complains("| frobnicate");
    assert!(!run.place.0.join("out/logs/etcd-cp1.log").exists());
}

#[test]
fn one_that_never_serves_is_a_finding() {
    let config = format!(
        "global\n  maxconn 100\n{BARE}listen api\n  bind *:6443\n  option httpchk GET /nowhere\n  server cp1 cp1:6443 check check-ssl verify none\n"
    );
    small("template: lb.cfg", "phases: [{for: 100s}]", &[("lb.cfg", &config)])
        .fails_on(&["lb.never_served == 0"])
        .says("findings", "api/cp1 is down (Layer7 wrong status, 403")
        .says("findings", "cp1 answers /healthz with \"200 ok\"");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_probe_fails_the_run_when_its_backends_port_is_wrong() {
    let run = Run::in_place(Place::new(), &["lb-custom-template", "--set", "join_port=9346"]);
    run.fails_on(&["errors{load=join} == 0"])
        .says("caveats", "backend `join` went untested: nothing in the lab listens on port 9345");
}

#[test]
fn a_file_written_for_other_hosts_serves_unchanged_without_root() {
    let config = format!(
        "global\n  daemon\n  user haproxy\n  group haproxy\n  chroot /var/lib/elsewhere\n  pidfile /run/haproxy.pid\n  log /dev/log local0\n  \
         stats socket /run/haproxy/admin.sock mode 660 level admin\n  maxconn 5000000\nresolvers docker\n  nameserver dns 127.0.0.11:53\n\
         {BARE}  default-server init-addr none\nlisten unserved\n  bind *:9345\n  server cp1 ${{HOST}}:9345 check\n{} resolvers docker",
        API.trim_end()
    );
    let (user, _turn) = (Unprivileged::new(), turn());
    let scenario = "{vars: {HOST: cp1}, cluster: {control_planes: 1, load_balancer: {template: lb.cfg}}, phases: [{for: 2s, faults: [reload: {}]}], checks: [errors == 0]}";
    let place = user.place.clone().with("lb.cfg", config).with("s.yaml", scenario);
    let run = Run::read(place, user.command(&["run", "s.yaml", "--out", "out"]).output().unwrap().into());
    for caveat in [
        "`user haproxy`",
        "/run/haproxy.pid was moved",
        "not to /dev/log",
        "`maxconn 5000000` was lowered",
        "last newline",
        "no DNS server",
        "`unserved` went untested",
    ] {
        run.exits(0).says("caveats", caveat);
    }
}

#[test]
fn a_cap_that_only_haproxy_knows_of_is_measured() {
    let boot = "global\n  fd-hard-limit \"${CAP-900000}\"\nfrontend waiting\n  bind *:6443\n";
    let scenario =
        "{cluster: {control_planes: 1, load_balancer: {boot: boot.cfg}}, load: {}, phases: [{for: 1s}]}";
    let run = Run::in_place(Place::new().with("boot.cfg", boot).with("s.yaml", scenario), &["s.yaml"]);
    let cap = run.exits(0).events("projection")[0]["cap"]["descriptors"].as_u64().unwrap();
    assert!((890_000..=900_000).contains(&cap), "{cap}");
    assert!((40e6..100e6).contains(&run.metric("lb.projected_memory")));
}

#[test]
fn a_reload_to_a_file_whose_maxconn_does_not_apply_fails_on_its_projection() {
    let config = format!("global\n.if defined(NEVER)\n  maxconn 100\n.endif\n{BARE}{API}");
    let phases =
        "phases: [{for: 1s, faults: [reload: {template: lb.cfg}]}]\nchecks: [lb.projected_memory < 48MiB]";
    small("preset: stock", phases, &[("lb.cfg", &config)])
        .fails_on(&["lb.projected_memory < 48MiB"])
        .says("findings", "lb.cfg has no `maxconn`");
}
