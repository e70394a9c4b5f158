//! The harness beside the programs that it runs: `etcd-leader`, the same with ten times the trials, and many informers.

use std::{
    collections::HashMap,
    fs,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use chaos::lab::procs;
use nix::unistd::Pid;
use procfs::process::{Process, Stat};
use serde_json::Value;

use crate::{CHAOS, ROUNDS, percentile, row};

pub const SCENARIO: &str = include_str!("../../../scenarios/etcd-leader.yaml");

struct Watched {
    summary: Value,
    /// CPU seconds of etcd, the apiservers and HAProxy when the cluster first served.
    boot_cpu: f64,
    /// CPU seconds of the delay line, which a kernel with netem does without.
    delay_line_cpu: f64,
    /// The most that the harness's processes held together, with shared pages counted once.
    megabytes: f64,
}

impl Watched {
    fn figure(&self, part: &str, name: &str) -> f64 {
        self.summary[part][name].as_f64().unwrap()
    }

    /// Of the run's CPU.
    fn percent(&self, seconds: f64) -> f64 {
        100.0 * seconds / self.figure("accuracy", "run_cpu_s")
    }
}

fn seconds(stats: impl Iterator<Item = Stat>) -> f64 {
    stats.map(|stat| stat.utime + stat.stime).sum::<u64>() as f64 / procfs::ticks_per_second() as f64
}

fn watch(folder: &Path, scenario: &str) -> Watched {
    fs::create_dir(folder).and_then(|()| fs::write(folder.join("s.yaml"), scenario)).unwrap();
    let mut command = Command::new(CHAOS);
    command
        .args(["run", "s.yaml", "--out", "out"])
        .current_dir(folder)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let (root, mut boot_cpu, mut bytes) = (Pid::from_raw(child.id() as i32), None, 0);
    let mut delay_line_cpu: f64 = 0.0;
    let running =
        |name: &str| procs::running(root, name).into_iter().filter_map(|pid| Process::new(pid.as_raw()).ok());
    while child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(if boot_cpu.is_none() { 50 } else { 250 }));
        if boot_cpu.is_some() {
            let share = |process: &Process| -> Option<u64> {
                let sizes: HashMap<String, u64> =
                    process.smaps_rollup().ok()?.memory_map_rollup.0.pop()?.extension.map;
                sizes.get("Pss").copied()
            };
            let ours: Vec<Process> = running("chaos").collect();
            bytes = bytes.max(ours.iter().filter_map(share).sum());
            let threads =
                ours.iter().flat_map(Process::tasks).flatten().flatten().flat_map(|task| task.stat());
            delay_line_cpu = delay_line_cpu.max(seconds(threads.filter(|stat| stat.comm == "delay line")));
        } else if fs::read_to_string(folder.join("out/history.jsonl"))
            .is_ok_and(|history| history.contains("\"ready\""))
        {
            let stats = ["etcd", "kube-apiserver", "haproxy"]
                .into_iter()
                .flat_map(running)
                .filter_map(|process| process.stat().ok());
            boot_cpu = Some(seconds(stats));
        }
    }
    let summary = serde_json::from_slice(&fs::read(folder.join("out/summary.json")).unwrap()).unwrap();
    Watched { summary, boot_cpu: boot_cpu.unwrap(), delay_line_cpu, megabytes: bytes as f64 / 1e6 }
}

pub fn compare() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let rounds = std::array::from_fn::<_, ROUNDS, _>(|round| {
        watch(&folder.path().join(format!("short-{round}")), SCENARIO)
    });
    let median = |of: fn(&Watched) -> f64| percentile(rounds.iter().map(of).collect(), 0.5);
    let ready = median(|run| run.figure("setup", "ready_s"));
    let ratio = median(|run| run.figure("setup", "ready_s") * run.figure("setup", "cores") / run.boot_cpu);
    row(
        "three control planes ready",
        format!("{ready:.1} s, to their CPU by the cores: {ratio:.2}"),
        "at most 1.3",
        ratio <= 1.3,
    );
    let share = median(|run| run.percent(run.figure("accuracy", "harness_cpu_s")));
    let found =
        format!("{share:.1}%, with {:.1}% in the delay line", median(|run| run.percent(run.delay_line_cpu)));
    row("the harness's share of the CPU", found, "under 5%", share < 5.0);
    let megabytes = median(|run| run.megabytes);
    row("its memory", format!("{megabytes:.1} MB"), "under 40 MB", megabytes < 40.0);

    let longer = SCENARIO.replace("repeat: 3", "repeat: 30").replace("for: 5s", "for: 50s");
    let long = watch(&folder.path().join("long"), &longer).megabytes;
    row(
        "its memory, ten times as long",
        format!("{long:.1} MB: {:.2}", long / megabytes),
        "at most 1.1",
        long <= 1.1 * megabytes,
    );
}

/// They start together, follow writes, and list again after a restart.
pub fn informers() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let run = |count: u16| {
        let scenario = format!(
            "cluster: {{control_planes: 1}}
load:
  api: {{requests: {{rate: 2/s, mix: {{patch: 1}}, objects: 1000}}}}
  other: {{lease: {{retry: 100ms}}}}
  caches: {{informer: {{count: {count}, during: [start, restart]}}}}
phases:
  - {{name: before, for: 1s}}
  - {{name: start, for: 15s}}
  - {{name: restart, for: 30s, faults: [restart: {{node: cp1, process: apiserver, grace: 1s}}]}}
checks: [informer.stale < 100s]"
        );
        watch(&folder.path().join(count.to_string()), &scenario)
    };
    let one = run(1);
    let many = run(500);
    assert_eq!(many.summary["checks"][0]["verdict"], "pass", "{}", many.summary);
    let relists = many.figure("metrics", "informer.relists");
    let found = format!("{:.1} MB, and {:.1} MB with one; {relists} relists", many.megabytes, one.megabytes);
    row("500 informers on 1000 objects", found, "under 100 MB", many.megabytes < 100.0);
}
