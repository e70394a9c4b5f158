//! Users' load balancer files, through `chaos render`.

use crate::support::{Ended, Place};

fn render(template: &str, keys: &str, args: &[&str]) -> Ended {
    let scenario = format!(
        "vars: {{NAME: api, odd: '{{{{ .Nope }}}}'}}\nphases: [{{for: 1s}}]\ncluster:\n  load_balancer:\n    template: lb.cfg\n{keys}"
    );
    Place::new()
        .with("lb.cfg", template)
        .with("s.yaml", scenario)
        .chaos(&[&["render", "s.yaml"], args].concat())
}

#[test]
fn each_dialect_gets_the_values_it_expects() {
    let keys = "    port: 7777\n  ip_family: ipv6\n  control_planes: 2";
    for (port, server) in [
        (".ControlPlanePort", "{{ $b }}"),
        (".FrontendControlPlanePort", "{{ JoinHostPort $b $.BackendControlPlanePort }}"),
        (".FrontendControlPlanePort", "{{ JoinHostPort $b.Address $.BackendControlPlanePort }}"),
    ] {
        let template = format!(
            "bind :{{{{ {port} }}}} {{{{ .IPv6 }}}}\n{{{{- range $n, $b := .BackendServers }}}}\nserver {{{{ $n }}}} {server}\n{{{{- end }}}}\n"
        );
        assert_eq!(
            render(&template, keys, &[]).exits(0).stdout,
            "bind :7777 true\nserver cp1 [fd00:c4a0::b]:6443\nserver cp2 [fd00:c4a0::c]:6443\n"
        );
    }
}

#[test]
fn a_pinned_dialect_has_only_its_own_fields_and_functions() {
    let pinned = |dialect: &str, code: &str| {
        let template = format!("{{{{ range $b := .BackendServers }}}}{{{{ {code} }}}}{{{{ end }}}}");
        render(&template, &format!("    dialect: {dialect}\n  control_planes: 1"), &[])
    };
    pinned("kind", "(hostPort $b).host").exits(0).prints("10.213.0.11");
    pinned("capd-1.9", "$b.Weight").exits(0).prints("100");
    for (dialect, code) in [
        ("kind", "$.FrontendControlPlanePort"),
        ("kind", "JoinHostPort $b 1"),
        ("capd-1.6", "$.ControlPlanePort"),
        ("capd-1.6", "$b.Address"),
        ("capd-1.9", "hostPort $b"),
        ("capd-1.9", "$.Vars"),
    ] {
        pinned(dialect, code).exits(2).complains("lb.cfg:1");
    }
}

#[test]
fn vars_are_filled_in_and_stay_text() {
    let template = "listen ${NAME} {{ .Vars.NAME }} ${odd} ${PORT:=1} \"${HAPROXYS}\" # ${ALSO}\n";
    assert_eq!(
        render(template, "", &[]).exits(0).stdout,
        "listen api api {{ .Nope }} 1 \"${HAPROXYS}\" # ${ALSO}\n"
    );
}

#[test]
fn a_template_is_found_in_its_config_map_and_blamed_by_the_files_lines() {
    let file = "kind: Cluster\nspec: {replicas: ${COUNT}}\n---\nkind: ConfigMap\nmetadata:\n  name: ${CLUSTER}-lb\ndata:\n  value: |-\n    listen api\n      bind :{{ .ControlPlanePort }}\n---\nkind: Other\n";
    render(file, "    append: 'listen ${NAME}2'", &[]).exits(0).prints("listen api bind :6443 listen api2");
    render(&file.replace("PlanePort", "PlainPort"), "", &[])
        .exits(2)
        .complains("lb.cfg:10: unknown field `ControlPlainPort`")
        .complains("did you mean `ControlPlanePort`?");
    render("kind: Cluster\n", "", &[]).exits(2).complains("no ConfigMap");
}

#[test]
fn a_broken_template_is_bad_input_with_its_line() {
    for (line, cause) in [
        ("{{ .IPv6 ", "the template is broken"),
        ("{{ toYaml .Vars }}", "toYaml"),
        ("{{ JoinHostPort 1 }}", "JoinHostPort expects 2"),
        ("{{ .Vars.NAM }}", "did you mean `NAME`?"),
        ("bind :${PORT}", "vars: {PORT: …}"),
    ] {
        render(&format!("global\n  maxconn {{{{ .ControlPlanePort }}}}\n{line}"), "", &[])
            .exits(2)
            .complains("lb.cfg:3")
            .complains(cause);
    }
    render("{{ range 99999 }}{{ printf \"%999s\" \"x\" }}{{ end }}", "", &[])
        .exits(2)
        .complains("more than 4MiB");
}

#[test]
fn what_works_only_on_the_users_hosts_is_adapted_line_by_line() {
    let theirs = "global\n  user haproxy\n  log /dev/log local0\n  pidfile /run/haproxy.pid\n  stats socket /run/haproxy/admin.sock level admin\n  maxconn 900000000\n\
                  userlist people\n  user admin\nbackend b\n  maxconn 900000000\n  server cp1 cp1:6443 resolvers docker";
    let ended = render(theirs, "", &["--adapted"]);
    let lines: Vec<&str> = ended.exits(0).stdout.lines().collect();
    assert_eq!(
        lines[1..5],
        [
            "#   user haproxy",
            "  log stdout local0",
            "  pidfile /dev/shm/chaos/lb/run-haproxy.pid",
            "  stats socket /dev/shm/chaos/lb/run-haproxy-admin.sock level admin"
        ]
    );
    assert_ne!(lines[5], "  maxconn 900000000");
    assert_eq!(
        lines[6..],
        [
            "userlist people",
            "  user admin",
            "backend b",
            "  maxconn 900000000",
            "  server cp1 10.213.0.11:6443 resolvers docker"
        ]
    );
    assert_eq!(ended.stderr.lines().count(), 7, "one caveat for each change:\n{}", ended.stderr);
    assert_eq!(render(theirs, "", &[]).stdout.trim_end(), theirs);
}

#[test]
fn a_limit_that_the_scenario_sets_is_not_worked_around() {
    render("global\n  maxconn 100000\n", "    nofile: 1000", &["--adapted"])
        .exits(0)
        .prints("maxconn 100000");
}

#[test]
fn a_literal_pid_gets_a_warning() {
    render("global\n", "    args: [-sf, 7]", &[])
        .exits(0)
        .complains("warning: `-sf 7` names a fixed process id");
}

#[test]
fn each_line_in_which_hardened_differs_says_what_it_prevents() {
    for kind in ["haproxy", "nginx", "envoy"] {
        let preset = |name: &str| {
            let [kind, preset] = [format!("kind={kind}"), format!("preset={name}")];
            Place::new()
                .chaos(&["render", "vip-failover", "--adapted", "--set", &kind, "--set", &preset])
                .stdout
        };
        let stock = preset("stock");
        let hardened = preset("hardened");
        let lines: Vec<&str> = hardened.lines().collect();
        let differing: Vec<_> = lines
            .windows(2)
            .filter(|pair| !pair[1].trim().starts_with('#') && !stock.lines().any(|line| line == pair[1]))
            .collect();
        assert!(differing.len() >= 10);
        differing.iter().for_each(|pair| assert!(pair[0].trim().starts_with("# Prevents"), "{}", pair[1]));
    }
}
