//! What is refused before a run on Docker starts, with no engine or a made-up one.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixListener,
};

use chaos::scenario::{ImageName, Mirror};
use serde_json::{Value, json};

use crate::support::{Ended, Place};

fn with_engine(host: &str, args: &[&str]) -> Ended {
    let place = Place::new()
        .with("image.yaml", "phases: [{for: 1s}]\ncluster:\n  etcd: {image: 'etcd:3'}\n")
        .with("vary.yaml", "vars: {slow: []}\nphases: [{for: 1s, faults: $slow}]\n")
        .with("disk.yaml", "phases:\n  - for: 1s\n    faults:\n      - slow_disk: {node: any, fsync: 1ms}\n");
    let ended = place.command(args).env("DOCKER_HOST", host).output().unwrap().into();
    assert!(!place.0.join("results").exists());
    ended
}

const NO_ENGINE: &str = "unix:///nowhere/docker.sock";
const ON_DOCKER: [&str; 4] = ["run", "etcd-leader", "--backend", "docker"];

#[test]
fn what_a_backend_cannot_do_is_refused_with_its_line() {
    with_engine(NO_ENGINE, &["run", "image.yaml"])
        .exits(2)
        .complains("image.yaml:3")
        .complains("add `--backend docker`");
    with_engine(NO_ENGINE, &["run", "disk.yaml", "--backend", "docker"])
        .exits(2)
        .complains("disk.yaml:4")
        .complains("only the native backend");
    with_engine(NO_ENGINE, &["explore", "etcd-leader", "--faults", "netem,slow_disk", "--backend", "docker"])
        .exits(2)
        .complains("--faults: only the native backend");
    let one_point = "slow=[],[slow_disk: {node: any, fsync: 1ms}]";
    with_engine(NO_ENGINE, &["sweep", "vary.yaml", "--vary", one_point, "--backend", "docker"])
        .exits(2)
        .complains("vary.yaml:2")
        .complains("only the native backend");
    with_engine(NO_ENGINE, &[&ON_DOCKER[..], &["--image-mirror", "no mirror"]].concat())
        .exits(2)
        .complains("expected a host");
}

#[test]
fn attaching_asks_first() {
    with_engine(NO_ENGINE, &["run", "etcd-leader", "--attach", "kind"])
        .exits(2)
        .complains("Go on?")
        .complains("--yes");
}

#[test]
fn with_no_engine_only_docker_is_missing() {
    with_engine(NO_ENGINE, &ON_DOCKER)
        .exits(4)
        .complains("no Docker engine answers at unix:///nowhere/docker.sock");
    with_engine(NO_ENGINE, &["clean"]).exits(0).prints("nothing to clean");
    with_engine(NO_ENGINE, &["doctor"]).prints("lacks Docker");
}

/// Gives this answer to each of its first few requests.
fn against(answer: Value) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(folder.path().join("sock")).unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(8).flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let body = answer.to_string();
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    with_engine(&format!("unix://{}/sock", folder.path().display()), &ON_DOCKER)
}

#[test]
fn an_engine_that_is_out_of_reach_is_explained() {
    with_engine("ssh://me@127.0.0.1", &ON_DOCKER).exits(4).complains("is a remote engine");
    against(json!({"ApiVersion": "1.39"})).exits(4).complains("speaks API 1.39");
    against(json!({"ApiVersion": "1.47", "SecurityOptions": ["name=rootless"]}))
        .exits(4)
        .complains("is rootless");
    against(json!({"ApiVersion": "1.47", "KernelVersion": "6.1-linuxkit"}))
        .exits(4)
        .complains("in a virtual machine");
}

#[test]
fn a_mirror_takes_the_place_of_any_registry() {
    let mirror: Mirror = "https://art.example/docker-remote/".parse().unwrap();
    for (name, mirrored, version) in [
        ("haproxy", "library/haproxy", "latest"),
        ("docker.io/haproxy:2.8", "library/haproxy:2.8", "2.8"),
        ("kindest/haproxy:v1", "kindest/haproxy:v1", "v1"),
        ("registry.k8s.io/etcd:3.5.21-0@sha256:ab", "etcd:3.5.21-0@sha256:ab", "sha256:ab"),
        ("localhost:5000/a/b", "a/b", "latest"),
        ("[::1]:5000/a__b/c--d:V_1", "a__b/c--d:V_1", "V_1"),
        ("Art.Example/a", "a", "latest"),
        ("index.docker.io/haproxy", "library/haproxy", "latest"),
        ("art.example/docker-remote/a:1", "a:1", "1"),
    ] {
        let name = name.parse::<ImageName>().unwrap().through(&mirror);
        assert_eq!(
            (name.to_string(), name.version()),
            (format!("art.example/docker-remote/{mirrored}"), version)
        );
    }
    assert!(
        ["", "Upper", "a b", "a:", "../x", "a?b=1", "a/../b"]
            .iter()
            .all(|name| name.parse::<ImageName>().is_err())
    );
}
