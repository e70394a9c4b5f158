//! Files that were written for other hosts, in each kind's syntax, through `chaos render --adapted`.

use crate::support::{Ended, Place};

const HAPROXY: &str = "\
frontend join
  bind 10.0.0.9:9345
  default_backend join
frontend front
  bind lb.example.com:6443,10.0.1.9:6443 # public and internal
  default_backend back
backend join
  server c 10.0.0.3:9345
  server w worker.example.com:9345
backend back
  timeout check 7s
  server a 10.0.0.1:6443 check addr 10.0.0.1 weight 3 # 10.0.0.1
  server b b.example.com:6443 check
  server c 10.0.0.3:6443 check inter 10s
";
const NGINX: &str = "\
upstream api { server 10.0.0.1:6443 max_fails=2 weight=3; server b.example.com:6443;
  server 10.0.0.3:6443; }
server { listen 10.0.0.9:8443; proxy_pass api; }
";
const ENVOY: &str = r#"
admin: {address: {socket_address: {address: 10.0.0.9, port_value: 9901}}}
static_resources:
  listeners:
  - address: {socket_address: {address: 10.0.0.9, port_value: 6443}}
    filter_chains: [filters: [{name: é, typed_config: {cluster: api}}]]
  clusters:
  - name: api
    load_assignment:
      endpoints:
      - lb_endpoints:
        - endpoint: {address: {socket_address: {é: 1, address: "10.0.0.1", port_value: 6443}}}
        - {endpoint: {address: {socketAddress: {address: b.example.com, portValue: 6443}}}}
"#;

fn with(files: &[(&str, &str)], scenario: &str) -> Ended {
    let place = files.iter().fold(Place::new(), |place, (name, text)| place.with(name, text));
    let phases = if scenario.contains("phases") { "" } else { "phases: [{for: 1s}]" };
    place.with("s.yaml", format!("{scenario}\n{phases}")).chaos(&["render", "s.yaml", "--adapted"])
}

fn adapted(file: &str, keys: &str) -> Ended {
    with(&[("lb", file)], &format!("cluster: {{load_balancer: {{template: lb, {keys}}}}}"))
}

#[test]
fn the_apis_servers_become_the_nodes_in_every_backend_and_nothing_else_changes() {
    let ended = adapted(HAPROXY, "");
    let expected = HAPROXY
        .replace("10.0.0.9", "10.213.0.3")
        .replace("lb.example.com", "10.213.0.3")
        .replace("10.0.1.9", "127.0.0.2")
        .replace("10.0.0.1:", "10.213.0.11:")
        .replace("addr 10.0.0.1", "addr 10.213.0.11")
        .replace("b.example.com", "10.213.0.12")
        .replace("10.0.0.3", "10.213.0.13")
        .replace("worker.example.com", "192.0.2.1");
    assert_eq!(ended.exits(0).stdout, expected);
    ended.complains("10.0.0.3 is cp3").complains("worker.example.com in `join` is no node");
}

#[test]
fn hosts_chooses_the_nodes_and_the_rest_take_the_free_ones() {
    adapted(HAPROXY, "hosts: {10.0.0.3: cp1}")
        .exits(0)
        .prints("server a 10.213.0.12:")
        .prints("server c 10.213.0.11:6443");
    adapted(HAPROXY, "hosts: {10.0.0.33: cp1}")
        .exits(2)
        .complains("s.yaml:1")
        .complains("no file of the load balancer has `10.0.0.33`");
    let local = "listen api\n  bind :8443\n  server me 127.0.0.1:6443\n";
    adapted(local, "").exits(2).complains("lb:3").complains(r#"hosts: {"127.0.0.1": cp1}"#);
    adapted(local, "hosts: {127.0.0.1: cp2}").exits(0).prints("10.213.0.12:6443");
}

#[test]
fn fewer_servers_are_a_caveat_and_more_are_refused() {
    let on = |count: u8| {
        with(
            &[("lb", HAPROXY)],
            &format!("cluster: {{control_planes: {count}, load_balancer: {{template: lb}}}}"),
        )
    };
    on(5).exits(0).complains("only 3 of the control planes, so no request through it goes to cp4 or cp5");
    let gone = "cluster: {control_planes: 2, load_balancer: {template: lb, hosts: {10.0.0.1: none}}}";
    with(&[("lb", HAPROXY)], gone)
        .exits(0)
        .prints("server a 192.0.2.1:6443")
        .prints("server b 10.213.0.11:6443");
    on(2).exits(2).complains("lb:14").complains("`control_planes: 3`");
}

#[test]
fn the_files_ports_and_place_hold_unless_the_scenario_gives_them() {
    let file =
        "listen kube\n  bind 127.0.0.1:7443\n  server a a:16443\nlisten web\n  bind :80\n  server w w:80\n";
    adapted(file, "")
        .exits(0)
        .prints("bind 127.0.0.1:7443")
        .complains("apiservers listen on port 16443")
        .complains("Clients use port 7443")
        .complains("its own node");
    adapted(file, "on: lb").exits(0).prints("bind 10.213.0.3:7443");
    adapted(file, "replicas: 2").exits(0).prints("bind 10.213.0.250:7443");
    assert!(!adapted(file, "port: 6443").exits(0).stderr.contains("Clients use port"));
    adapted(&file.replace("kube", "x"), "").exits(2).complains("lb:3").complains("apiserver: {port: …}");
    // The lab's own nodes were given the lab's port, so another is a mistake that the run must show.
    assert!(!adapted("listen api\n  bind :6443\n  server a cp1:6444\n", "").exits(0).stderr.contains("6444"));
}

#[test]
fn a_part_of_an_nginx_file_is_completed_on_its_own_lines() {
    let ended = adapted(NGINX, "backends: [cp1, cp3]");
    let lines: Vec<&str> = ended.exits(0).stdout.lines().collect();
    assert_eq!(
        lines[0],
        "stream { upstream api { server 10.213.0.11:6443 max_fails=2 weight=3; server 10.213.0.12:6443 down;"
    );
    assert_eq!(lines[2], "server { listen 10.213.0.3:8443; proxy_pass api; }");
    assert_eq!(lines[4..], ["}", "events {}"]);
    let whole = format!(
        "user www;\npid /run/n.pid;\ninclude /etc/m/*.conf;\nevents {{}}\nstream {{\naccess_log /var/log/a b;\n{NGINX}}}"
    );
    let ended = adapted(&whole, "");
    assert!(
        ended
            .exits(0)
            .stdout
            .starts_with("\n\n\nevents {}\nstream {\naccess_log /dev/shm/chaos/lb/var-log-a b;\n")
    );
    ended.complains("without `include /etc/m/*.conf`");
}

#[test]
fn envoys_addresses_are_found_in_any_style() {
    let ended = adapted(ENVOY, "");
    let expected = ENVOY
        .replacen("10.0.0.9", "127.0.0.1", 1)
        .replace("10.0.0.9", "10.213.0.3")
        .replace("10.0.0.1", "10.213.0.11")
        .replace("b.example.com", "10.213.0.12");
    assert_eq!(ended.exits(0).stdout, expected);
    adapted(ENVOY, "backends: []")
        .exits(0)
        .prints("- health_status: DRAINING endpoint:")
        .prints("- {health_status: DRAINING, endpoint:");
    adapted(&ENVOY.replace("  clusters:", "  clusters: ["), "")
        .exits(2)
        .complains("lb:8")
        .complains("not valid YAML");
}

#[test]
fn what_a_kind_or_a_place_cannot_do_is_refused_before_the_start() {
    let fault = |fault: &str| format!("phases: [{{for: 1s, faults: [{fault}]}}]");
    for (keys, rest, why) in [
        ("kind: nginx", "checks: [lb.backends_up == 3]".to_owned(), "nginx cannot give `lb.backends_up`"),
        ("kind: envoy", "checks: [lb.projected_memory < 1GiB]".to_owned(), "Envoy cannot give"),
        ("", "checks: [vip.gap < 1s]".to_owned(), "needs a shared address"),
        ("kind: nginx, template: haproxy", String::new(), "is a file for HAProxy, not for nginx"),
        ("template: [haproxy, haproxy]", String::new(), "HAProxy takes one file"),
        ("kind: nginx", fault("reload: {signal: USR2}"), "does not reload on this signal"),
        ("template: envoy", fault("reload: {}"), "reads its bootstrap only at the start"),
        ("template: two", fault("reload: {weights: {cp3: 0}}"), "`weights` names cp3"),
        ("", fault("reload: {weights: {cp1: 257}}"), "a weight is from 0 to 256"),
        ("", fault("kill: {node: vip-holder}"), "it needs `replicas`"),
        ("replicas: 2", fault("kill: {node: lb3}"), "`load_balancer.replicas` is 2"),
        ("replicas: 2, on: client", String::new(), "has no replicas"),
        ("keepalived: {args: [-D]}", String::new(), "only with `replicas`"),
        ("on: client", fault("partition: {between: [client, lb]}"), "no link leads to it"),
        ("on: client", fault("power_off: {node: lb}"), "cannot be powered off"),
    ] {
        let files = [("haproxy", HAPROXY), ("envoy", ENVOY), ("two", &HAPROXY.replace("server c", "#"))];
        with(&files, &format!("cluster: {{load_balancer: {{{keys}}}}}\n{rest}")).exits(2).complains(why);
    }
}

const KEEPALIVED: &str = r#"global_defs { script_user nobody }
vrrp_script alive { script "/etc/keepalived/alive.sh 10.0.0.100" ! not 10.0.0.1000
}
vrrp_script unit {
  script "/usr/bin/systemctl is-active --quiet haproxy"
}
vrrp_track_process p {
  process haproxy
  delay 2
}
vrrp_instance api {
  interface <NIC>
  priority ${PRIORITY} # <OTHER>
  use_vmac
  unicast_src_ip 10.0.0.7
  unicast_peer {
    10.0.0.8
    10.0.0.9
  }
  virtual_ipaddress { 10.0.0.100/24 dev bond0 label bond0:1 }
  track_process { p }
  notify_master "/etc/keepalived/mail.sh"
}
"#;

#[test]
fn a_keepalived_file_gets_the_labs_interface_addresses_and_scripts() {
    let render = |file: &str, vars: &str, keys: &str| {
        let scenario = format!(
            "vars: {{{vars}}}\ncluster: {{load_balancer: {{replicas: 2, keepalived: {{template: k, {keys}}}}}}}"
        );
        with(&[("k", file), ("s", "true")], &scenario)
    };
    let scripts = "scripts: {/etc/keepalived/alive.sh: s}";
    let ended = render(KEEPALIVED, "PRIORITY: [101, 100]", scripts);
    let second = ended.exits(0).stdout.split("<==\n").nth(4).unwrap().split("# ==>").next().unwrap();
    assert_eq!(second.lines().count(), KEEPALIVED.lines().count());
    crate::support::contains(
        second,
        r#"global_defs { } vrrp_script alive { script "/etc/keepalived/alive.sh 10.213.0.250" ! not 10.0.0.1000 }
        vrrp_script unit { script "pidof haproxy" } vrrp_script p { script "pidof haproxy" fall 3 }
        vrrp_instance api { interface eth0 priority 100 # <OTHER> unicast_src_ip 10.213.0.5 unicast_peer { 10.213.0.4 }
        virtual_ipaddress { 10.213.0.250 dev eth0 label eth0:1 } track_script { p } }"#,
    );
    render(KEEPALIVED, "", scripts).exits(2).complains("k:13: `${PRIORITY}` has no value");
    render(KEEPALIVED, "PRIORITY: [1, 2, 3]", scripts).exits(2).complains("k:13").complains("has 3 values");
    render(KEEPALIVED, "PRIORITY: 1", "")
        .exits(2)
        .complains("k:2")
        .complains("scripts: {/etc/keepalived/alive.sh: FILE}");
    let alone = KEEPALIVED.replace("    10.0.0.8\n    10.0.0.9\n", "");
    render(&alone, "PRIORITY: 1", scripts).exits(2).complains("k:17").complains("too few peers");
}

#[test]
fn the_shared_address_is_the_one_that_the_api_listens_on_and_the_same_on_each_replica() {
    let instance = |name: &str, address: &str| {
        format!("vrrp_instance {name} {{\nvirtual_ipaddress {{\n{address}\n}}\n}}\n")
    };
    let two = instance("web", "10.0.0.8") + &instance("other", "10.0.0.9");
    let render = |lb: &str, files: &str| {
        let keys = format!("{{template: lb, replicas: 2, keepalived: {{template: {files}}}}}");
        let files = [
            ("lb", lb),
            ("two", &two),
            ("named", &two.replace("other", "API")),
            ("one", &instance("a", "10.0.0.7")),
        ];
        with(&files, &format!("cluster: {{load_balancer: {keys}}}"))
    };
    let any = NGINX.replace("10.0.0.9:", "");
    render(NGINX, "two").exits(0).complains("10.213.0.250, in place of 10.0.0.9");
    render(&any, "named").exits(0).complains("10.213.0.250, in place of 10.0.0.9");
    render(&any, "two").exits(0).complains("10.213.0.250, in place of 10.0.0.8");
    render(NGINX, "one").exits(0).complains("listens on 10.0.0.9, which keepalived does not move");
    render(&any, "[one, two]").exits(2).complains("would share no address");
}
