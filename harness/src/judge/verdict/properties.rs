//! What must hold of any verdict, over histories drawn from a seed.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::judge::{Verdict, story::Story};

const SEEDS: u64 = 60;
const PERIOD: f64 = 0.1;
const TIMEOUT: f64 = 2.0;
/// The load runs from 10 s until this.
const END: f64 = 30.0;

#[derive(Clone, Copy)]
struct Write {
    due: f64,
    latency: f64,
    outcome: &'static str,
}

/// How the clients feel an outage: refused at once, held until it ends, or left to time out.
#[derive(Clone, Copy)]
enum Felt {
    Refusal,
    Hang,
}

/// A run of two phases, with a fault planned from 11 s to 12 s.
#[derive(Clone)]
struct Sketch {
    writes: Vec<Write>,
    settling: f64,
    second_phase: f64,
    accident: u8,
}

impl Sketch {
    fn calm(random: &mut Rng) -> Self {
        let count = ((END - 10.0) / PERIOD) as u32;
        let write = |step: u32| Write {
            due: 10.0 + f64::from(step) * PERIOD,
            latency: 0.01 + 0.04 * random.f64(),
            outcome: "ok",
        };
        let writes = (0..count).map(write).collect();
        let settling = 12.0 + 8.0 * random.f64();
        Self { writes, settling, second_phase: settling + 5.0 * random.f64(), accident: 0 }
    }

    /// With slow and failed requests here and there, and perhaps an accident.
    fn rough(random: &mut Rng) -> Self {
        let mut sketch = Self { accident: random.u8(..6), ..Self::calm(random) };
        let roughness = random.f64().powi(3);
        for write in &mut sketch.writes {
            if random.f64() < roughness {
                write.latency = TIMEOUT * random.f64().powi(2);
                write.outcome = random.choice(["ok", "ok", "error", "timeout"]).unwrap();
            }
        }
        sketch
    }

    fn with_outage(mut self, from: f64, until: f64, felt: Felt) -> Self {
        for write in self.writes.iter_mut().filter(|write| (from..until).contains(&write.due)) {
            let held = until - write.due + write.latency;
            match felt {
                Felt::Refusal if write.outcome == "ok" => write.outcome = "error",
                Felt::Refusal => {}
                Felt::Hang if held < TIMEOUT => write.latency = held,
                Felt::Hang => *write = Write { latency: TIMEOUT, outcome: "timeout", ..*write },
            }
        }
        self
    }

    /// Each check's verdict in the first phase, in the second, and for the whole run.
    fn verdicts(&self, checks: &[String]) -> Vec<[Verdict; 3]> {
        let fault = json!({"freeze": {"node": "cp1"}, "at": "1s", "for": "1s"});
        let length = |seconds: f64| format!("{:.0}ms", seconds * 1e3);
        let phases = json!([
            {"name": "one", "for": length(self.settling - 10.0), "faults": [fault], "checks": checks},
            {"name": "two", "for": length(END - self.second_phase), "checks": checks},
        ]);
        let mut story = Story::new(&json!({"phases": phases, "checks": checks}).to_string());
        story.lasting("freeze", 1.0, 11.0, 12.0).at(12.01, "healthy", json!({"healed": 12, "served": true}));
        match self.accident {
            1 => story.fault(11.0, false, Some(true)),
            2 => story.host(13.0, 1.5, 0.5).host(14.0, 1.5, 0.5),
            3 => story.at(16.0, "behind", json!({"since": 15.5})),
            _ => &mut story,
        };
        story.at(self.settling, "settling", json!({})).trial(self.second_phase, 1);
        for write in &self.writes {
            story.request(write.due, write.latency, json!({"outcome": write.outcome}));
        }
        story.at(END, "load_stopped", json!({})).end();
        if self.accident == 4 {
            story.0.last_mut().unwrap()["cut_short"] = Value::from("it was interrupted");
        }
        let results = story.judge().0.checks;
        (0..checks.len())
            .map(|index| [0, 1, 2].map(|scope| results[scope * checks.len() + index].verdict))
            .collect()
    }
}

fn upper_limits(random: &mut Rng) -> Vec<String> {
    let times = ["min", "p50", "p90", "p99", "max", "mean"].map(|statistic| format!("latency.{statistic}"));
    let times = times.into_iter().chain(["write_gap".to_owned(), "recovery".to_owned()]);
    let mut checks: Vec<String> =
        times.map(|metric| format!("{metric} < {}ms", 20 << random.u32(..8))).collect();
    checks.push(format!("errors <= {}", random.u32(..20)));
    checks.push(format!("error_rate < {}%", random.u32(1..20)));
    checks.push(format!("stalled <= {}", random.u32(..10)));
    checks
}

/// Returns how many of the verdicts before were failures.
#[track_caller]
fn assert_no_fail_passes(checks: &[String], before: &Sketch, after: &Sketch, seed: u64) -> usize {
    let pairs = before.verdicts(checks).into_iter().zip(after.verdicts(checks));
    let mut failures = 0;
    for (check, (before, after)) in checks.iter().zip(pairs) {
        for scope in (0..3).filter(|&scope| before[scope] == Verdict::Fail) {
            assert_ne!(after[scope], Verdict::Pass, "seed {seed}, scope {scope}: {check}");
            failures += 1;
        }
    }
    failures
}

#[test]
fn a_success_that_becomes_a_failure_or_a_timeout_turns_no_failed_limit_into_a_pass() {
    let mut failures = 0;
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let before = Sketch::rough(random);
        let mut after = before.clone();
        let share = random.f64().powi(2);
        for write in after.writes.iter_mut().filter(|write| write.outcome == "ok") {
            if random.f64() < share {
                write.outcome = if random.bool() { "error" } else { "timeout" };
            }
        }
        failures += assert_no_fail_passes(&upper_limits(random), &before, &after, seed);
    }
    assert!(failures > 200, "{failures}");
}

#[test]
fn a_longer_outage_turns_no_failed_limit_into_a_pass() {
    let mut failures = 0;
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let calm = Sketch { accident: random.u8(..6), ..Sketch::calm(random) };
        let felt = if random.bool() { Felt::Refusal } else { Felt::Hang };
        let until = 11.0 + 10.0 * random.f64();
        let before = calm.clone().with_outage(11.0, until, felt);
        let after = calm.with_outage(11.0, until + 20.0 * random.f64(), felt);
        failures += assert_no_fail_passes(&upper_limits(random), &before, &after, seed);
    }
    assert!(failures > 200, "{failures}");
}

#[test]
fn an_outage_fails_its_limit_wherever_the_phases_edges_fall() {
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let sketch = Sketch::calm(random);
        let until = [12.5 + 10.0 * random.f64(), sketch.settling, sketch.second_phase, END + 60.0]
            [seed as usize % 4]
            .max(12.5);
        let felt = if random.bool() { Felt::Refusal } else { Felt::Hang };
        let limit = |from: f64| format!("{:.0}ms", (until.min(END) - from - 2.0 * PERIOD) * 1e3);
        let checks = [format!("write_gap < {}", limit(11.0)), format!("recovery < {}", limit(12.0))];
        let verdicts = sketch.with_outage(11.0, until, felt).verdicts(&checks);
        assert!(verdicts[0][..2].contains(&Verdict::Fail), "seed {seed}: {checks:?} {verdicts:?}");
        assert_eq!(
            [verdicts[0][2], verdicts[1][0], verdicts[1][2]],
            [Verdict::Fail; 3],
            "seed {seed}: {checks:?}"
        );
    }
}

#[test]
fn two_spellings_of_one_condition_get_one_verdict() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let sketch = Sketch::rough(random);
        let n = random.u32(..12);
        let mut spellings =
            vec![vec!["errors == 0".to_owned(), "errors < 1".to_owned(), "error_rate <= 0%".to_owned()]];
        for metric in
            ["errors", "stalled", "stalled_trials", "requests", "lb.failed_reloads", "etcd.leader_changes"]
        {
            spellings.push(vec![format!("{metric} > {n}"), format!("{metric} >= {}", n + 1)]);
            spellings.push(vec![format!("{metric} <= {n}"), format!("{metric} < {}", n + 1)]);
            spellings.push(["== 0", "<= 0", "< 1"].map(|rest| format!("{metric} {rest}")).into());
            spellings.push(["!= 0", "> 0", ">= 1"].map(|rest| format!("{metric} {rest}")).into());
        }
        let mut verdicts = sketch.verdicts(&spellings.concat()).into_iter();
        for checks in spellings {
            let of_each: Vec<[Verdict; 3]> = verdicts.by_ref().take(checks.len()).collect();
            assert!(of_each.iter().all(|each| *each == of_each[0]), "seed {seed}: {checks:?} {of_each:?}");
            seen.extend(of_each[0]);
        }
    }
    assert_eq!(seen.len(), 3);
}
