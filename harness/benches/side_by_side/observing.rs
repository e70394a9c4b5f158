//! What observing adds to a run's CPU: `etcd-leader` with it and without, both at once, so that both meet the same host.

use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::Value;

use crate::{CHAOS, percentile, row, whole_run::SCENARIO};

const PAIRS: usize = 6;
/// Two clusters at the shipped rate do not fit two cores. Most of what observing costs is the same at any rate, so
/// its share is higher at this one.
const RATE: &str = "rate=40/s";

fn start(folder: &Path, observe: bool) -> Child {
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(folder.join("s.yaml"), format!("{SCENARIO}observe: {observe}\n")))
        .unwrap();
    let mut command = Command::new(CHAOS);
    command.args(["run", "s.yaml", "--out", "out", "--set", RATE]).current_dir(folder);
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// The cores that a run used in each second of its phases.
fn cores(folder: &Path) -> Vec<f64> {
    let history = fs::read_to_string(folder.join("out/history.jsonl")).unwrap();
    let events = history.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let played = events
        .skip_while(|event| event["event"] != "trial")
        .take_while(|event| event["event"] != "load_stopped");
    played
        .filter(|event| event["event"] == "host")
        .skip(1)
        .map(|second| second["inside"].as_f64().unwrap())
        .collect()
}

pub fn compare() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let pair = |number: usize| {
        let folder = |observe: bool| root.path().join(format!("{number}-{observe}"));
        let first = number.is_multiple_of(2);
        for mut run in [first, !first].map(|observe| start(&folder(observe), observe)) {
            run.wait().unwrap();
        }
        let [with, without] = [true, false].map(|observe| cores(&folder(observe)));
        // One that is left alone by the other's end runs faster, so only the seconds of both count.
        let (with, without) = with
            .iter()
            .zip(without)
            .fold((0.0, 0.0), |sums, (with, without)| (sums.0 + with, sums.1 + without));
        100.0 * (with / without - 1.0)
    };
    let added: Vec<f64> = (0..PAIRS).map(pair).collect();
    let mean = added.iter().sum::<f64>() / PAIRS as f64;
    let found =
        format!("{mean:.1}%, from {:.1}% to {:.1}%", percentile(added.clone(), 0.0), percentile(added, 1.0));
    row("what observing adds to the run's CPU", found, "under 2%", mean < 2.0);
}
