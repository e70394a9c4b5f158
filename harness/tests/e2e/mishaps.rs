//! Troubles of the host and of the programs, each of which gives the right result or a clear error.

use std::{
    os::unix::fs::PermissionsExt,
    time::{Duration, Instant},
};

use crate::{
    no_trace::has_recorded,
    run::{Run, SMALL, turn, wait_until},
    support::{CHAOS, Ended, Place},
};

/// A cluster of one, in which a script takes a program's place.
fn with_script(program: &str, script: &str) -> Place {
    let scenario =
        format!("{{cluster: {{control_planes: 1, {program}: {{binary: ./script}}}}, phases: [{{for: 1s}}]}}");
    let place = Place::new().with("script", format!("#!/bin/sh\n{script}\n")).with("s.yaml", scenario);
    std::fs::set_permissions(place.0.join("script"), PermissionsExt::from_mode(0o755)).unwrap();
    place
}

#[test]
#[ignore = "slow: make test-slow"]
fn slow_a_program_that_hangs_at_start_is_named() {
    let hang = "echo stuck here; exec sleep 600";
    let after_banner =
        |banner: &str| format!("case $1 in --version | -v) exec echo '{banner}' ;; esac; {hang}");
    let cases = [
        ("etcd", hang.to_owned(), "--version`: it does not end"),
        ("etcd", after_banner("etcd Version: 3.5.0"), "etcd on cp1 does not serve"),
        ("apiserver", after_banner("Kubernetes v1.34.0"), "kube-apiserver on cp1 was not ready after 40s"),
        ("load_balancer", after_banner("HAProxy version 2.8.0"), "`haproxy -c` did not end"),
    ];
    // They only wait, so they can do it together.
    let _turn = turn();
    let started = cases.map(|(program, script, words)| {
        let place = with_script(program, &script);
        (place.command(&["run", "s.yaml", "--out", "out"]).spawn().unwrap(), words)
    });
    for (child, words) in started {
        let ended = Ended::from(child.wait_with_output().unwrap());
        assert_eq!(ended.exits(4).complains(words).stderr.contains("| stuck here"), words.contains("on cp1"));
    }
}

/// libfaketime steps the clock of the harness and of the user's program, and leaves the host's alone.
#[test]
fn a_step_of_the_wall_clock_changes_no_figure_and_loses_no_sample() {
    // The first sample is written only once the clock has moved from under it.
    let program = r#"
sample() { echo "{\"op\": \"$1\", \"start\": $2, \"seconds\": 0.01}" >>"$CHAOS_SAMPLES"; }
first=$(date +%s.%N) && echo began
for step in ahead behind; do
  until [ -e $step ]; do sleep 0.05; done
  sleep 0.5 && sample $step "$(date +%s.%N)"
done
sample first "$first""#;
    let rest = "
load: {api: {requests: {rate: 50/s}}, mine: {exec: {command: [sh, program], ready: began}}}
phases: [{for: 5s, checks: [errors == 0,  latency.max < 2s], faults: [netem: {between: [client, lb], rtt: 20ms}]}]";
    let place = Place::new().with("s.yaml", format!("{SMALL}{rest}"));
    let (place, _turn) = (place.with("program", program).with("offset", "+0\n"), turn());
    let mut command = place.command(&["run", "s.yaml", "--out", "out"]);
    command
        .env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1")
        .env("FAKETIME_TIMESTAMP_FILE", place.0.join("offset"));
    let child =
        command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1").spawn().unwrap();
    for (after, offset, step) in
        [("\"injected\"", "+1h\n", "ahead"), ("\"verb\":\"ahead\"", "-2h\n", "behind")]
    {
        wait_until(after, || has_recorded(&place, after));
        std::fs::rename(place.clone().with("next", offset).0.join("next"), place.0.join("offset")).unwrap();
        place.clone().with(step, "");
    }
    let run = Run::read(place, child.wait_with_output().unwrap().into());
    assert!(!run.exits(0).ended.stderr.contains("LD_PRELOAD"), "libfaketime is not installed");
    assert!(run.summary["duration_s"].as_f64().unwrap() < 120.0 && run.metric("requests") >= 250.0);
    let moment = |event: &str| run.events(event)[0]["t"].as_f64().unwrap();
    let delayed = moment("injected")..moment("healing") - 1.0;
    for request in run.events("request") {
        let [due, ended] = ["due", "t"].map(|key| request[key].as_f64().unwrap());
        assert!(!delayed.contains(&due) || ended - due >= 0.02, "{request}");
    }
    let due =
        |verb: &str| run.events("sample").iter().find(|one| one["verb"] == verb).unwrap()["due"].as_f64();
    assert!(["first", "ahead", "behind"].map(due).is_sorted());
}

#[test]
fn a_program_that_floods_its_log_fills_no_disk() {
    let script = "[ \"$1\" != --version ] || exec echo 'etcd Version: 3.5.0'\nhead -c 100000000 /dev/zero | tr '\\0' x; echo; echo enough; exit 1";
    let run = Run::in_place(with_script("etcd", script), &["s.yaml"]);
    run.exits(4).ended.complains("enough");
    let log = run.place.0.join("out/logs/etcd-cp1.log");
    assert!(log.metadata().unwrap().len() < 65 << 20);
    std::fs::remove_file(log).unwrap();
}

#[test]
fn a_full_disk_is_a_clear_error() {
    // The sandbox serves as a place to mount a small file system without root.
    let place = Place::new().with("s.yaml", format!("{SMALL}phases: [{{for: 100s}}]"));
    let script =
        "mkdir small && mount -t tmpfs -o size=512k none small && exec \"$0\" run s.yaml --out small/out";
    let (_turn, began) = (turn(), Instant::now());
    place.chaos(&["__sandbox", "sh", "-c", script, CHAOS]).exits(4).complains("No space left on device");
    assert!(began.elapsed() < Duration::from_secs(90));
}

#[test]
fn a_low_descriptor_limit_is_a_clear_error() {
    let (place, _turn) = (Place::new().with("s.yaml", format!("{SMALL}phases: [{{for: 1s}}]")), turn());
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -n 64; exec \"$0\" run s.yaml", CHAOS]).current_dir(&place.0);
    Ended::from(shell.output().unwrap())
        .exits(4)
        .complains("limit of 64 descriptors")
        .complains("ulimit -Hn");
    assert!(!place.0.join("results").exists());
}

#[test]
fn an_unwritable_results_folder_is_a_clear_error() {
    Place::new()
        .chaos(&["run", "etcd-leader", "--out", "/proc/results"])
        .exits(4)
        .complains("cannot write results to /proc/results");
}
