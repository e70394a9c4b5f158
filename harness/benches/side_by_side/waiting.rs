//! The time that a user waits for the harness, and not for the programs or the phases.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use serde_json::Value;

use crate::{CHAOS, ROUNDS, medians, row};

const ONE: &str = "{cluster: {control_planes: 1}, load: {}, phases: [{for: 1s}]}";
const DELAYED: &str = "{vars: {rtt: 0ms}, environment: {peer_rtt: $rtt}, phases: [{for: 5s}]}";
/// The first stage begins as etcd is started, and the second when the last apiserver is ready.
const BOOT: [&str; 2] = ["starting etcd", "preparing the cluster"];

/// From the command to its end, in seconds.
fn time(folder: &Path, args: &[&str]) -> f64 {
    let began = Instant::now();
    let status = Command::new(CHAOS)
        .args(args)
        .current_dir(folder)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    assert!(matches!(status.unwrap().code(), Some(0 | 1 | 3)), "{args:?}");
    began.elapsed().as_secs_f64()
}

fn events(history: &Path) -> Vec<Value> {
    fs::read_to_string(history).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn at(event: &Value, key: &str) -> f64 {
    event[key].as_f64().unwrap()
}

fn boot(events: &[Value]) -> f64 {
    let is_stage =
        |event: &Value, stage: &str| event["text"].as_str().is_some_and(|text| text.starts_with(stage));
    let [from, until] =
        BOOT.map(|stage| at(events.iter().find(|event| is_stage(event, stage)).unwrap(), "t"));
    until - from
}

/// Each trial lasts until the last request that was due in its time has ended.
fn phases(events: &[Value]) -> f64 {
    let all = |kind: &'static str| events.iter().filter(move |event| event["event"] == kind);
    let length = |(start, up): (&Value, &Value)| {
        let ends = all("request")
            .filter(|request| at(request, "due") <= at(up, "t"))
            .map(|request| at(request, "t"));
        ends.fold(at(up, "t"), f64::max) - at(start, "t")
    };
    all("trial").zip(all("settling")).map(length).sum()
}

pub fn measure() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let folder = folder.path();
    fs::write(folder.join("one.yaml"), ONE)
        .and_then(|()| fs::write(folder.join("delayed.yaml"), DELAYED))
        .unwrap();

    let [ours] = medians(&std::array::from_fn::<_, ROUNDS, _>(|_| {
        let whole = time(folder, &["run", "etcd-leader"]);
        let events = events(&folder.join("results/etcd-leader/latest/history.jsonl"));
        [whole - boot(&events) - phases(&events)]
    }));
    row("outside the phases and the programs' boot", format!("{ours:.2} s"), "under 1.5 s", ours < 1.5);

    // `up` throws its history away, so the command takes a copy, where `true` would do nothing.
    let temporary = folder.join("tmp");
    let [whole, ratio] = medians(&std::array::from_fn::<_, { 3 * ROUNDS }, _>(|_| {
        fs::create_dir_all(&temporary).unwrap();
        let began = Instant::now();
        let mut up = Command::new(CHAOS);
        up.args(["up", "one.yaml", "--", "sh", "-c", "cp tmp/*/history.jsonl ."]).env("TMPDIR", &temporary);
        assert!(up.current_dir(folder).stderr(Stdio::null()).status().unwrap().success());
        let whole = began.elapsed().as_secs_f64();
        [whole, whole / boot(&events(&folder.join("history.jsonl")))]
    }));
    row(
        "`chaos up` with one control plane",
        format!("{whole:.2} s, to their boot: {ratio:.2}"),
        "at most 1.15",
        ratio <= 1.15,
    );

    let delays: Vec<String> = (1..=10).map(|delay| format!("{delay}ms")).collect();
    let apart: f64 = delays
        .iter()
        .map(|delay| time(folder, &["run", "delayed.yaml", "--set", &format!("rtt={delay}")]))
        .sum();
    let swept = time(folder, &["sweep", "delayed.yaml", "--vary", &format!("rtt={}", delays.join(","))]);
    let found = format!("{swept:.0} s, to ten runs in {apart:.0} s: {:.2}", swept / apart);
    row("a sweep of ten delays", found, "at most 0.6", swept <= 0.6 * apart);
}
