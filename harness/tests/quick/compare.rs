//! `chaos compare`, on written histories.

use serde_json::json;

use crate::{
    story::Story,
    support::{Ended, Place},
};

/// Ten seconds at 100 a second. `shape` gives each request's typical latency and its outcome from its second.
fn run(seed: u64, shape: impl Fn(usize) -> (f64, &'static str)) -> Story {
    let (mut story, mut random) =
        (Story::new("phases: [{name: steady, for: 10s}]"), fastrand::Rng::with_seed(seed));
    for index in 0..1000 {
        let (latency, outcome) = shape(index / 100);
        story.request(
            10.0 + index as f64 / 100.0,
            latency * (0.8 + 0.4 * random.f64()),
            json!({"outcome": outcome}),
        );
    }
    story.end();
    story
}

fn steady(seed: u64, latency: f64) -> Story {
    run(seed, |_| (latency, "ok"))
}

fn compare(a: &[Story], b: &[Story], args: &[&str]) -> Ended {
    let runs = [("a", a), ("b", b)].into_iter().flat_map(|(side, runs)| {
        runs.iter()
            .enumerate()
            .map(move |(index, run)| (format!("{side}/{index}/history.jsonl"), run.bytes()))
    });
    runs.fold(Place::new(), |place, (name, bytes)| place.with(&name, bytes))
        .chaos(&[&["compare", "a", "b"], args].concat())
}

#[test]
fn only_a_rise_that_is_significant_and_large_enough_is_a_regression() {
    let base = [steady(1, 0.01)];
    compare(&base, &[steady(2, 0.011)], &[]).exits(0).prints("NO REGRESSION");
    compare(&base, &[steady(2, 0.04)], &[]).exits(1).prints("`latency.min` in `steady` rose from");
    compare(&base, &[steady(2, 0.002)], &[]).exits(0).prints("better");
    compare(&[steady(1, 0.0002)], &[steady(2, 0.001)], &[]).exits(0);
    compare(&base, &[steady(2, 0.04)], &["--at-least", "1s"]).exits(0);
    compare(
        &base,
        &[run(2, |second| (0.01, if second % 2 == 0 || second > 5 { "error" } else { "ok" }))],
        &[],
    )
    .exits(1)
    .prints("`error_rate`");
}

#[test]
fn single_runs_cannot_settle_what_many_can() {
    let many = |latency: f64| (0..8).map(|seed| steady(seed, latency)).collect::<Vec<_>>();
    compare(&many(0.01)[..1], &many(0.014)[..1], &[]).exits(3).prints("More runs");
    compare(&many(0.01), &many(0.014), &[]).exits(1);
    // Runs that differ among themselves widen the interval again.
    let noisy: Vec<Story> =
        (0..8).map(|seed| steady(seed, if seed % 2 == 0 { 0.005 } else { 0.02 })).collect();
    compare(&noisy, &many(0.014), &[]).exits(3);
}

#[test]
fn one_bad_second_is_one_piece_of_evidence_and_not_a_hundred() {
    compare(
        &[steady(1, 0.01)],
        &[run(2, |second| if second == 4 { (0.5, "error") } else { (0.01, "ok") })],
        &[],
    )
    .exits(3);
}

#[test]
fn too_little_or_unsound_data_cannot_say() {
    let short =
        |latency: f64| Story::new("phases: [{for: 1s}]").requests(10.0, 50, latency, "ok").end().clone();
    compare(&[short(0.01)], &[short(0.1)], &[]).exits(3).prints("too few samples");
    let mut killed = steady(2, 0.1);
    killed.0.pop();
    compare(&[steady(1, 0.01)], &[killed], &[]).exits(3).prints("can show no regression");
}

#[test]
fn setups_that_differ_get_a_warning() {
    let mut other = steady(2, 0.01);
    other.0[0]["versions"] = json!({"etcd": "3.6.0"});
    other.0[0]["scenario"]["environment"] = json!({"peer_rtt": "1ms"});
    let report = compare(&[steady(1, 0.01)], &[other], &["--json"]).exits(0).json();
    assert_eq!(report["scenarios"][0]["warnings"][0], "The setups differ in etcd: none in A, 3.6.0 in B.");
    assert_eq!(report["scenarios"][0]["warnings"].as_array().unwrap().len(), 2);
}

#[test]
fn a_run_is_not_compared_with_itself_inside_its_folder() {
    let place = Place::new()
        .with("all/1/history.jsonl", steady(1, 0.01).bytes())
        .with("all/2/history.jsonl", steady(2, 0.05).bytes());
    place.chaos(&["compare", "all", "all/2"]).exits(1).prints("1 run against 1 run");
}

#[test]
fn one_odd_night_does_not_hide_a_regression_of_its_own_size() {
    let nights: Vec<Story> = (0..8).map(|seed| steady(seed, if seed == 7 { 0.04 } else { 0.01 })).collect();
    compare(&nights, &[steady(9, 0.04)], &[]).exits(1);
}

#[test]
fn a_run_that_never_reached_a_phase_cannot_say() {
    let scenario = "phases: [{name: one, for: 10s}, {name: two, for: 10s}]";
    let mut first_phase = Story::new(scenario);
    first_phase.requests(10.0, 1000, 0.01, "ok").trial(21.0, 1);
    let whole = first_phase.clone().requests(21.0, 1000, 0.01, "ok").end().clone();
    compare(&[whole], &[first_phase], &[]).exits(3).prints("Only one side has requests in the phase `two`");
}

#[test]
fn a_damaged_run_in_a_folder_is_named_and_cannot_say() {
    let place = Place::new()
        .with("a/1/history.jsonl", steady(1, 0.01).bytes())
        .with("a/2/history.jsonl", "damaged\n");
    let place = place.with("b/history.jsonl", steady(2, 0.01).bytes());
    place
        .chaos(&["compare", "a", "b"])
        .exits(3)
        .complains("warning: left out")
        .prints("a/2/history.jsonl:1:");
    place.chaos(&["compare", "a/2", "b"]).exits(2);
}

#[test]
fn an_odd_or_unsound_run_is_named_and_cannot_say() {
    let good: Vec<Story> = (0..5).map(|seed| steady(seed, 0.01)).collect();
    compare(&good, &good, &[]).exits(0);
    let mut odd = good.clone();
    odd[3] = run(3, |second| (0.01, if second % 2 == 0 { "error" } else { "ok" }));
    compare(&good, &odd, &[]).exits(3).prints("b/3 were left out as odd, for `error_rate` 50.00%");
    let mut killed = good.clone();
    killed[2].0.pop();
    compare(&good, &killed, &[]).exits(3).prints("b/2 were left out: the run was cut short");
}

#[test]
fn a_scenario_that_either_side_lacks_is_named_and_cannot_say() {
    let mut other = steady(3, 0.01);
    other.0[0]["scenario"]["name"] = "other".into();
    let both = [steady(1, 0.01), other];
    compare(&both, &both[..1], &[]).exits(3).prints("B has no run of other");
    let report = compare(&both[..1], &both, &["--json"]).exits(3).json();
    assert_eq!(report["left_out"], json!(["A has no run of other"]));
}

#[test]
fn a_programs_own_samples_are_compared() {
    let with_program = |seconds: Option<f64>| {
        let mut story = Story::new(
            "{load: {api: {requests: {}}, op: {exec: {command: [x]}}}, phases: [{name: p, for: 10s}]}",
        );
        story.requests(10.0, 1000, 0.01, "ok");
        for (due, seconds) in
            (100..200).map(|tenths| f64::from(tenths) / 10.0).zip(seconds.into_iter().cycle())
        {
            story.at(
                due + seconds,
                "sample",
                json!({"due": due, "load": "op", "verb": "sync", "outcome": "ok"}),
            );
        }
        [story.end().clone()]
    };
    let before = with_program(Some(0.05));
    compare(&before, &before, &[]).exits(0);
    compare(&before, &with_program(Some(5.0)), &[]).exits(1).prints("`latency.p50{load=op}` in `p` rose");
    compare(&before, &with_program(None), &[]).exits(3).prints("Only one side has samples of `op`");
}

#[test]
fn a_small_client_is_compared_apart_from_a_large_one() {
    let with_small = |latency: f64| {
        let mut story = steady(1, 0.01);
        story.0[0]["scenario"]["load"] = json!({"api": {"requests": {}}, "small": {"requests": {}}});
        story.0.pop();
        for second in 10..19 {
            story.request(second.into(), latency, json!({"load": "small"}));
        }
        [story.end().clone()]
    };
    compare(&with_small(0.01), &with_small(0.01), &[]).exits(0);
    compare(&with_small(0.01), &with_small(0.9), &[])
        .exits(1)
        .prints("`latency.min{load=small}` in `steady` rose");
}

#[test]
fn a_leap_in_a_percentile_with_too_few_samples_cannot_say() {
    let with_tail = |tail: f64| {
        let mut story = Story::new("phases: [{for: 10s}]");
        for number in 0..200 {
            story.request(
                10.0 + f64::from(number) / 20.0,
                if number % 20 == 0 { tail } else { 0.01 },
                json!({}),
            );
        }
        [story.end().clone()]
    };
    compare(&with_tail(0.01), &with_tail(0.02), &[]).exits(0).prints("too few samples");
    compare(&with_tail(0.01), &with_tail(2.0), &[]).exits(3).prints("latency.p99 cannot say");
}

#[test]
fn a_run_without_its_history_is_named() {
    let history = steady(1, 0.01).bytes();
    let place = Place::new().with("a/history.jsonl", &history).with("b/1/history.jsonl", &history);
    place.with("b/2/summary.json", "{}").chaos(&["compare", "a", "b"]).exits(3).prints("b/2/history.jsonl");
}

#[test]
fn a_standing_check_that_only_b_fails_is_named() {
    let mut broken = steady(2, 0.01);
    broken.0.pop();
    broken.request(19.0, 0.01, json!({"object": "a", "version": 9}));
    broken.request(19.5, 0.01, json!({"object": "a", "version": 8, "verb": "get"})).end();
    let broken = [broken];
    compare(&[steady(1, 0.01)], &broken, &[]).exits(3).prints("fails `stale_reads == 0`");
    compare(&broken, &broken, &[]).exits(0);
}
