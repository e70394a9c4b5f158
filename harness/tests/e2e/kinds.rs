//! nginx and Envoy, and weights and a proxy on each client, which every kind has.

use crate::{run::Run, support::Place};

const NGINX: &str = "\
user www-data;
events {}
stream {
  upstream api {
    server 10.0.0.1:6443;
    server b.example.com:6443;
  }
  server {
    listen 10.0.0.9:8443;
    proxy_pass api;
    # MORE
  }
}
";
const HAPROXY: &str = "\
global
  maxconn 500
  log 127.0.0.1 local0
listen api
  bind 10.0.0.9:8443
  log global
  timeout client 1m
  timeout server 1m
  server a 10.0.0.1:6443
  server b b.example.com:6443
";
const LDS: &str = r#"
resources:
- "@type": type.googleapis.com/envoy.config.listener.v3.Listener
  name: api
  address: {socket_address: {address: 10.0.0.9, port_value: 8443}}
  filter_chains:
  - filters:
    - name: proxy
      typed_config:
        "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        stat_prefix: api
        cluster: api
        # MORE
"#;
const CDS: &str = r#"
resources:
- "@type": type.googleapis.com/envoy.config.cluster.v3.Cluster
  name: api
  load_assignment:
    cluster_name: api
    endpoints:
    - lb_endpoints:
      - endpoint: {address: {socket_address: {address: 10.0.0.1, port_value: 6443}}}
      - endpoint: {address: {socket_address: {address: b.example.com, port_value: 6443}}}
"#;

fn place() -> Place {
    Place::new().with("nginx", NGINX).with("haproxy", HAPROXY).with("lds", LDS).with("cds", CDS)
}

/// Twenty reloads that work, the last two of which move the clients from one server to the other, and one that fails.
fn reloads(template: &str, broken: &str, reason: &str) -> Run {
    let only = |node: &str, other: &str| {
        format!(
            "{{for: 300ms, faults: [reload: {{weights: {{{node}: 3, {other}: 0}}}}]}},
             {{for: 1s, checks: ['requests{{load=new,node={node}}} > 10', 'requests{{load=new,node={other}}} == 0']}}"
        )
    };
    let scenario = format!(
        "cluster: {{control_planes: 2, load_balancer: {{template: {template}}}}}
load: {{kept: {{requests: {{rate: 10/s}}}}, new: {{requests: {{rate: 20/s, connections: new}}}}}}
phases: [{{for: 3600ms, faults: [{{reload: {{}}, every: 200ms}}]}}, {}, {}, {{for: 1s, faults: [reload: {{append: '{broken}'}}]}}]
checks: [errors == 0, lb.reloads == 20]",
        only("cp1", "cp2"),
        only("cp2", "cp1")
    );
    let run = Run::in_place(place().with("s.yaml", scenario), &["s.yaml"]);
    run.fails_on(&["lb.failed_reloads == 0"])
        .says("findings", reason)
        .says("caveats", "b.example.com is cp2");
    assert_eq!(run.metric("lb.leaked_fds"), 0.0);
    run
}

#[test]
fn each_kind_takes_twenty_reloads_and_its_weights_and_refuses_a_broken_file_in_its_own_words() {
    reloads("haproxy", "nonsense", "unknown keyword 'nonsense'");
    reloads("nginx", "nonsense;", "unknown directive \"nonsense\" in config/nginx-4.conf:15")
        .says("findings", "old worker");
    reloads("[lds, cds]", "  connect_timeout: -1s", "duration");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_reload_to_a_wrong_address_is_wrong_in_the_lab_too_and_a_silent_server_is_no_leak() {
    let one = HAPROXY.replace("  server b b.example.com:6443\n", "");
    let scenario = "
cluster: {control_planes: 1, load_balancer: {template: haproxy}}
load: {kept: {requests: {rate: 10/s, timeout: 300ms, during: [last]}}, new: {probe: {rate: 20/s, timeout: 300ms}}}
phases:
  - {for: 3s, faults: [reload: {template: server}, {reload: {template: bind}, at: 1s}, {reload: {template: haproxy}, at: 1100ms}]}
  - {name: last, for: 1s, faults: [{drop_connections: {between: [lb, cp1]}, at: 500ms}]}";
    let files = [
        ("server", one.replace("10.0.0.1", "10.0.0.11")),
        ("bind", one.replace("10.0.0.9", "10.0.0.99")),
        ("haproxy", one),
    ];
    let place = files.iter().fold(Place::new(), |place, (name, text)| place.with(name, text));
    let run = Run::in_place(place.with("s.yaml", scenario), &["s.yaml"]);
    run.exits(3)
        .says("caveats", "10.0.0.11 in `api` is no node")
        .says("doubts", "nothing takes a connection");
    assert!(run.phase("phase-1", "errors") > 20.0);
    assert_eq!(
        [run.metric("lb.leaked_fds"), run.events("census")[1]["lingering"].as_f64().unwrap().min(1.0)],
        [0.0, 1.0]
    );
}

/// The run's sandbox has no other processes.
fn crashing(signal: &str, pattern: &str) -> String {
    let wait = r#"for _ in $(seq 600); do grep -q '"phase":1' out/history.jsonl && break; sleep 0.05; done"#;
    let script = format!("{wait}; pkill -{signal} -f '{pattern}'");
    serde_json::json!({"exec": {"command": ["sh", "-c", script]}}).to_string()
}

#[test]
fn a_worker_that_nginx_replaces_has_crashed_unless_a_fault_killed_it_and_files_that_it_keeps_are_a_leak() {
    let leaking = NGINX
        .replace("# MORE", "access_log /var/log/$remote_port plain; open_log_file_cache max=999 inactive=1h;")
        .replace("stream {", "stream { log_format plain $status;")
        .replace("server b.example.com:6443;", "");
    let scenario = format!(
        "cluster: {{control_planes: 1, load_balancer: {{template: nginx}}}}
load: {{new: {{requests: {{rate: 10/s, connections: new}}}}, crash: {}}}
phases: [{{name: asked, for: 1s, faults: [kill: {{node: lb, process: worker}}]}}, {{name: unasked, for: 3s}}]",
        crashing("SEGV", "^nginx: worker")
    );
    let run = Run::in_place(Place::new().with("nginx", leaking).with("s.yaml", scenario), &["s.yaml"]);
    run.fails_on(&["lb.crashes == 0", "lb.leaked_fds == 0"])
        .says("findings", "exited on signal 11")
        .says("findings", "× file ");
    assert_eq!([run.phase("asked", "lb.crashes"), run.phase("unasked", "lb.crashes")], [0.0, 1.0]);
}

#[test]
fn envoy_can_leak_crash_and_reject_its_first_files() {
    let one = CDS.rsplit_once("      - endpoint").unwrap().0;
    let run = |place: Place, rest: &str| {
        let cluster = "cluster: {control_planes: 1, load_balancer: {template: [lds, cds]}}";
        Run::in_place(place.with("s.yaml", format!("{cluster}\n{rest}")), &["s.yaml"])
    };
    // It never closes a log that it has stopped writing to.
    let log = r#"access_log: [{name: file, typed_config: {"@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog, path: /var/log/api}}]"#;
    let logging = place().with("cds", format!("{one}  frob: 1")).with("logging", LDS.replace("# MORE", log));
    run(logging, "phases: [{for: 1s, faults: [reload: {template: logging}]}, {for: 1s, faults: [reload: {template: lds}]}]")
        .fails_on(&["lb.leaked_fds == 0"])
        .says("findings", "var-log-api")
        .says("caveats", "does not know: 'frob'");

    let rest = format!(
        "load: {{crash: {}}}\nphases: [{{for: 1s}}, {{for: 60s}}]",
        crashing("KILL", "^[^ ]*envoy --config")
    );
    run(place().with("cds", one), &rest)
        .fails_on(&["lb.crashes == 0"])
        .says("findings", "envoy on lb stopped unasked");

    let rejected = run(place().with("cds", format!("{one}  connect_timeout: -1s")), "phases: [{for: 1s}]");
    rejected.exits(2).ended.complains("Envoy rejects").complains("duration");
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_with_most_backends_down_envoys_stock_uses_the_dead_ones_and_hardened_does_not() {
    let down = "partition: {between: [lb, [cp2, cp3]]}";
    let scenario = format!(
        "cluster: {{load_balancer: {{kind: envoy}}}}
load: {{new: {{requests: {{rate: 20/s, connections: new}}}}}}
phases: [{{for: 18s, faults: [{down}, {{reload: {{preset: hardened}}, at: 13s}}], checks: [lb.backends_up == 1]}}]"
    );
    let run = Run::of(&scenario);
    let time = |event: &serde_json::Value, key: &str| event[key].as_f64().unwrap();
    let known =
        run.exits(0).events("backend").iter().take(2).map(|event| time(event, "t")).fold(0.0, f64::max);
    let asked = time(&run.events("fault")[1], "t");
    let hardened = time(&run.events("reload")[0], "t");
    let failed = |span: std::ops::Range<f64>| {
        let requests = run.events("request");
        let within: Vec<_> = requests.iter().filter(|request| span.contains(&time(request, "due"))).collect();
        assert!(within.len() > 20, "{span:?}");
        within.iter().filter(|request| request["outcome"] != "ok").count() as f64 / within.len() as f64
    };
    assert!(failed(known..asked) > 0.4);
    assert_eq!(failed(hardened..time(&run.events("healing")[0], "t")), 0.0);
}

#[test]
fn a_proxy_on_each_client_serves_programs_too_and_is_killed_without_them() {
    let scenario = "
cluster: {control_planes: 1, load_balancer: {template: nginx}}
programs:
  op: {command: [sh, -c, 'while :; do kubectl get --raw /livez --request-timeout 1s; sleep 0.2; done']}
load: {new: {requests: {rate: 20/s, connections: new, timeout: 500ms}}}
phases:
  - {for: 1s, checks: [errors == 0, 'requests{program=op} > 0', 'errors{program=op} == 0']}
  - {name: program, for: 1s, faults: [kill: {node: op}], checks: [errors == 0]}
  - {name: proxies, for: 2s, faults: [kill: {node: lb}], checks: [errors > 0, 'errors{program=op} > 0']}
  - {for: 1s, faults: [partition: {between: [op, control-planes]}], checks: [errors == 0]}
  - {for: 1s, faults: [partition: {between: [lb, control-planes]}], checks: [errors > 0]}";
    let local = NGINX.replace("10.0.0.9", "127.0.0.1").replace("server b.example.com:6443;", "");
    let run = Run::in_place(Place::new().with("nginx", local).with("s.yaml", scenario), &["s.yaml"]);
    let killed = |index: usize| -> Vec<&String> {
        run.list("faults")[index]["evidence"]["processes"].as_object().unwrap().keys().collect()
    };
    run.exits(0);
    assert_eq!(killed(0), ["op-1"]);
    assert_eq!(killed(1), ["nginx on client", "nginx on op-1"]);
}
