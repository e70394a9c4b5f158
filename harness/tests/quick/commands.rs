//! The commands that start nothing.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Ended, Place, repository};

fn resolved(scenario: impl AsRef<[u8]>, args: &[&str]) -> Value {
    Place::new()
        .with("s.yaml", scenario)
        .chaos(&[&["validate", "s.yaml", "--json"], args].concat())
        .exits(0)
        .json()
}

#[test]
fn only_phases_is_required() {
    let scenario = resolved("phases: [{for: 1s}]", &[]);
    assert_eq!(scenario["name"], "s");
    assert_eq!(scenario["cluster"]["control_planes"], 3);
    assert_eq!(scenario["load"]["api"]["requests"]["rate"], "100/s");
    assert_eq!(scenario["load"]["api"]["requests"]["mix"], json!({"get": 3, "list": 1, "update": 6}));
    assert_eq!(resolved("{load: {}, phases: [{for: 1s}]}", &[])["load"], json!({}));
}

#[test]
fn vars_hold_any_value_and_only_declared_names_are_replaced() {
    let scenario = "
vars: {n: 3, args: [--a], word: x, v: 1.10}
description: $word-${word}s $wordy ${HOME} $v costs 5$
cluster: {control_planes: $n, etcd: {args: $args}}
phases: [{for: 1s}]";
    let scenario = resolved(scenario, &["--set", "n=5", "--set", "args=[-sf, 1]", "--seed", "9"]);
    assert_eq!(scenario["description"], "x-xs $wordy ${HOME} 1.10 costs 5$");
    assert_eq!(scenario["cluster"]["control_planes"], 5);
    assert_eq!(scenario["cluster"]["etcd"]["args"], json!(["-sf", "1"]));
    assert_eq!(scenario["seed"], 9);
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    let clean = "cluster: {ip_family: ipv6}\nenvironment: {peer_rtt: 50ms}\nphases:\n  - for: 90s\n    faults:\n      - kill: {node: cp1, signal: TERM}\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let typed = clean
        .replace("50ms", "50 MS")
        .replace("90s", "1m 30s")
        .replace("ipv6", "IPv6")
        .replace("TERM", "term")
        .replace("cp1", "CP1");
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        format!("---\n{}...\n---\n", clean.replace('\n', "  \n")).into_bytes(),
        typed.into_bytes(),
        utf16,
    ] {
        assert_eq!(resolved(variant, &[]), resolved(clean, &[]));
    }
}

#[test]
fn a_profile_fills_only_what_is_not_given() {
    let environment = &resolved(
        "{environment: {profile: multi-region, fsync: {p50: 2ms, p99: 20ms}}, phases: [{for: 1s}]}",
        &[],
    )["environment"];
    assert_eq!(environment["peer_rtt"], "50ms");
    assert_eq!(environment["fsync"], json!({"p50": "2ms", "p99": "20ms"}));
}

#[test]
fn a_kind_file_gives_the_nodes_and_the_family() {
    let kind = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnetworking: {ipFamily: ipv6}\nnodes: [{role: control-plane}, {role: worker}, {}]";
    let place = Place::new()
        .with("sub/kind.yaml", kind)
        .with("sub/s.yaml", "{cluster: {kind_config: kind.yaml}, phases: [{for: 1s}]}");
    let cluster = &place.chaos(&["validate", "sub", "--json"]).exits(2).json()[0]["cluster"];
    assert_eq!((&cluster["control_planes"], &cluster["ip_family"]), (&json!(2), &json!("ipv6")));
}

#[test]
fn every_built_in_is_listed_valid_and_the_same_once_copied_and_once_resolved() {
    let place = Place::new();
    let listed = place.chaos(&["list", "--json"]).exits(0).json();
    let count = |folder: &str| {
        fs::read_dir(repository(folder))
            .into_iter()
            .flatten()
            .filter(|entry| entry.as_ref().unwrap().path().extension() == Some("yaml".as_ref()))
            .count()
    };
    place.chaos(&["list"]).exits(0).prints("fail until they are fixed: certificate-expired");
    assert_eq!(listed.as_array().unwrap().len(), count("scenarios") + count("scenarios/incidents"));
    for name in listed.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()) {
        let built_in = place.chaos(&["validate", name, "--json"]).exits(0).json();
        place.chaos(&["init", name]).exits(0);
        assert_eq!(place.chaos(&["validate", &format!("{name}.yaml"), "--json"]).exits(0).json(), built_in);
        let yaml = serde_json::from_value::<chaos::scenario::Scenario>(built_in.clone()).unwrap().to_yaml();
        assert_eq!(
            place
                .clone()
                .with("resolved.yaml", yaml)
                .chaos(&["validate", "resolved.yaml", "--json"])
                .exits(0)
                .json(),
            built_in
        );
    }
}

#[test]
fn init_writes_a_valid_file_and_overwrites_none() {
    let place = Place::new();
    place.chaos(&["init", "mine"]).exits(0).prints("mine.yaml");
    assert_eq!(place.chaos(&["validate", "mine.yaml", "--json"]).exits(0).json()["name"], "mine");
    let place = place.with("mine.yaml", "edited");
    place.chaos(&["init", "mine"]).exits(2);
    assert_eq!(place.read("mine.yaml"), "edited");
}

#[test]
fn the_schema_and_the_reference_know_every_key_and_metric() {
    fn keys(schema: &Value, found: &mut Vec<String>) {
        found.extend(
            schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned()),
        );
        let children = schema
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .chain(schema.as_array().into_iter().flatten());
        children.for_each(|child| keys(child, found));
    }
    let mut found = Vec::new();
    keys(&Place::new().chaos(&["schema"]).exits(0).json(), &mut found);
    assert!(
        ["control_planes", "move_leader", "every", "renew_deadline"]
            .iter()
            .all(|key| found.contains(&key.to_string()))
    );
    let docs: String = ["scenarios", "checks", "your-program", "life", "hunt"]
        .map(|page| fs::read_to_string(repository(&format!("docs/{page}.md"))).unwrap())
        .concat();
    let metrics = chaos::scenario::Metric::all()
        .map(|metric| metric.to_string())
        .filter(|name| !name.starts_with("latency.") && !name.starts_with("watch.lag."));
    for name in found.into_iter().chain(metrics) {
        assert!(
            [format!("`{name}`"), format!("{name}:"), format!(".{name}`")]
                .iter()
                .any(|form| docs.contains(form)),
            "the docs lack {name}"
        );
    }
}

#[test]
fn completions_name_the_commands() {
    Place::new().chaos(&["completions", "bash"]).exits(0).prints("validate");
}

#[test]
fn a_misspelt_built_in_gets_a_suggestion() {
    Place::new().chaos(&["run", "etcd-leeder"]).exits(2).complains("did you mean `etcd-leader`?");
}

#[test]
fn a_missing_program_exits_4_before_anything_is_made_and_bad_input_outranks_it() {
    let place = Place::new()
        .with("s.yaml", "{cluster: {etcd: {binary: ./no-etcd}}, phases: [{for: 1s}]}")
        .with("bad.yaml", "phases: 1");
    place.chaos(&["run", "s.yaml"]).exits(4).complains("no-etcd");
    assert!(!place.0.join("results").exists());
    place.chaos(&["run", "s.yaml", "bad.yaml"]).exits(2).complains("no-etcd").complains("bad.yaml:1");
    place.chaos(&["run", "s.yaml", "bad.yaml", "--shard", "1/2"]).exits(4);
    place.chaos(&["run", "s.yaml", "bad.yaml", "--shard", "2/2"]).exits(2);
}

#[test]
fn doctor_names_what_is_missing_and_its_fix() {
    let place = Place::new();
    let ended = Ended::from(
        place.command(&["doctor"]).env("PATH", "").env("CHAOS_TOOLS", &place.0).output().unwrap(),
    );
    ended
        .exits(4)
        .prints("MISSING kube-apiserver")
        .prints("fix: run `chaos tools install`")
        .prints("ok delay");
}

#[test]
fn a_closed_stdout_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = Ended::from(Place::new().command(&["schema"]).stdout(writer).output().unwrap());
    assert_eq!((ended.code, ended.stderr.as_str()), (0, ""));
}

#[test]
fn inject_outside_a_cluster_says_where_it_works() {
    Place::new().chaos(&["inject", "move_leader"]).exits(2).complains("inside `chaos up`");
}

#[test]
fn a_fault_that_its_phase_cuts_short_gets_a_warning() {
    let scenario = "phases: [{name: p, for: 3s, faults: [{freeze: {node: cp1}, at: 1s, for: 30s}]}]";
    let ended = Place::new().with("s.yaml", scenario).chaos(&["validate", "s.yaml"]);
    ended.exits(0).complains("`p` ends after 3s, and cuts short its `freeze` at 1s for 30s");
}
