//! How long a hunt's plan takes, beside a whole run of the same workload with no fault.

use std::{fs, process::Command, time::Instant};

use serde_json::Value;

use crate::{CHAOS, row};

const SCENARIO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/harness/tests/fixtures/hunt/planted.yaml");

pub fn measure() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let time = |command: &str| {
        let began = Instant::now();
        let ended =
            Command::new(CHAOS).args([command, SCENARIO, "--out", command]).current_dir(&root).output();
        assert!(ended.unwrap().status.success());
        began.elapsed().as_secs_f64()
    };
    let run = time("run");
    let hunt = time("hunt");
    let answer: Value =
        serde_json::from_slice(&fs::read(root.path().join("hunt/answer.json")).unwrap()).unwrap();
    let plans = answer["plans"].as_f64().unwrap();
    let each = hunt / plans;
    let found = format!("{each:.1} s over {plans} plans, {:.2} of a run's {run:.1} s", each / run);
    row("a plan, with its share of the learning", found, "under 10 s", each < 10.0);
}
