//! `chaos report` on a history of ten million requests, beside `wc -l` on the same file. Needs 2 GB of disk.

mod synthetic;

use std::{
    fs::File,
    io::{BufWriter, Write},
    process::{Command, Stdio},
    time::Instant,
};

use nix::sys::resource::{UsageWho, getrusage};

const REQUESTS: u64 = 10_000_000;

fn main() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = folder.path().join("history.jsonl");
    let (mut file, mut line) = (BufWriter::new(File::create(&path).unwrap()), Vec::new());
    for event in synthetic::events(REQUESTS) {
        line.clear();
        chaos::history::write_line(&mut line, &event);
        file.write_all(&line).unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();

    let seconds = |program: &str, argument: &str| {
        let began = Instant::now();
        Command::new(program).arg(argument).arg(&path).stdout(Stdio::null()).status().unwrap();
        began.elapsed().as_secs_f64()
    };
    let (counting, reporting) = (seconds("wc", "-l"), seconds(env!("CARGO_BIN_EXE_chaos"), "report"));
    let memory = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 * 1024.0 / 1e6;
    let size = |name: &str| folder.path().join(name).metadata().unwrap().len() as f64 / 1e6;
    let summary: serde_json::Value =
        serde_json::from_reader(File::open(folder.path().join("summary.json")).unwrap()).unwrap();
    assert_eq!(summary["metrics"]["requests"], REQUESTS);
    assert_eq!(summary["metrics"]["linearizability.violations"], 0);

    println!(
        "{REQUESTS} requests, {:.0} MB of history; {:.0} times as long as wc -l",
        size("history.jsonl"),
        reporting / counting
    );
    for (what, found, unit, target) in [
        ("time", reporting, "s", 20.0),
        ("memory", memory, "MB", 400.0),
        ("page", size("report.html"), "MB", 5.0),
    ] {
        println!(
            "{what:<7} {found:>6.1} {unit:<2}  target {target} {unit}: {}",
            if found < target { "met" } else { "MISSED" }
        );
    }
}
