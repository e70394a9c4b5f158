use serde_json::json;

use super::{Finding::*, *};
use crate::{
    judge::story::Story,
    scenario::{Labels, Metric, Statistic},
};

fn side(story: &mut Story) -> Side {
    let run = story.run();
    Side::of(&run, &run.summary())
}

/// A second of requests that each take so long.
fn story(latency: f64, outcome: &str) -> Story {
    let mut story = Story::new("phases: [{name: one, for: 1s}]");
    story
        .request(10.0, latency, json!({"verb": "get", "outcome": outcome}))
        .requests(10.0, 99, latency, outcome);
    story
}

fn taking(latency: f64) -> Side {
    side(story(latency, "ok").end())
}

/// Plays the same pair until that would add nothing.
fn concluded(a: &Side, b: &Side) -> Comparison {
    let mut pairs = Vec::new();
    let mut with_one_more = || {
        pairs.push([a.clone(), b.clone()]);
        compare(&pairs, 0.05)
    };
    (0..30).map(|_| with_one_more()).find(|comparison| comparison.is_final).unwrap()
}

#[track_caller]
fn objects(comparison: &Comparison, words: &str) {
    assert_eq!(comparison.result, Unclear);
    assert!(comparison.objections.iter().any(|text| text.contains(words)), "{:#?}", comparison.objections);
}

#[test]
fn the_result_follows_the_ratio_and_never_one_pair() {
    for (latency, expected) in [(0.011, Worse), (0.009, Better), (0.0101, Same)] {
        assert_eq!(concluded(&taking(0.01), &taking(latency)).result, expected);
        assert_eq!(compare(&[[taking(0.01), taking(latency)]], 0.05).result, Unclear);
    }
}

#[test]
fn quick_errors_are_worse_and_two_sides_that_serve_nothing_are_not_the_same() {
    let failing = side(story(0.001, "error").end());
    assert_eq!(concluded(&taking(0.01), &failing).result, Worse);
    objects(&concluded(&failing, &failing), "None of B's requests in the phase `one` succeeded");
    objects(&concluded(&failing, &taking(0.01)), "None of A's");

    let partly = side(story(0.001, "ok").requests(10.0, 5, 0.001, "error").end());
    assert_eq!(concluded(&taking(0.01), &partly).result, Worse);
}

#[test]
fn an_unconfirmed_fault_or_an_early_end_clears_no_side() {
    let unconfirmed = side(story(0.001, "ok").fault(10.0, false, Some(true)).end());
    let cut_short = side(story(0.001, "ok").at(11.0, "end", json!({"cut_short": "etcd on cp1 exited"})));
    for unsound in [unconfirmed, cut_short] {
        objects(&concluded(&taking(0.01), &unsound), "B was unsound in pair 1 and 1 more");
        objects(&concluded(&unsound, &taking(0.01)), "A was unsound");
        let mut pairs = vec![[taking(0.01), taking(0.01)]; 20];
        pairs[3][1] = unsound;
        objects(&compare(&pairs, 0.05), "B was unsound in pair 4,");
    }
}

#[test]
fn a_quicker_side_that_misses_a_check_is_not_better() {
    let crash =
        json!({"program": "etcd", "node": "cp2", "asked": false, "exit": {"status": 2, "last_words": []}});
    let crashing = side(story(0.005, "ok").at(10.5, "stopped", crash).end());
    objects(&concluded(&taking(0.01), &crashing), "A always passes `etcd.crashes == 0`");
}

#[test]
fn a_program_that_asks_more_is_worse_and_one_that_asks_less_or_is_refused_is_not_better() {
    let sending = |count: u16, status: u16| {
        let mut story = Story::of_program("", "program.restarts == 0");
        for index in 0..count {
            story.program_request(
                10.0 + 10.0 * f64::from(index) / f64::from(count),
                0.01,
                json!({"status": status}),
            );
        }
        side(story.leave())
    };
    assert_eq!(concluded(&sending(100, 200), &sending(100, 200)).result, Same);
    assert_eq!(concluded(&sending(100, 200), &sending(150, 200)).result, Worse);
    assert_eq!(concluded(&sending(100, 200), &sending(100, 409)).result, Worse);
    objects(&concluded(&sending(100, 200), &sending(50, 200)), "a lower `requests{program=op}`");
}

/// It sends 100 requests in its phase.
fn program(verb: &str) -> Story {
    let mut story = Story::of_program("", "errors{program=op} == 0");
    for index in 0..100 {
        let call = json!({"verb": verb, "resource": "pods"});
        story.program_request(10.0 + f64::from(index) / 10.0, 0.01, json!({"call": call}));
    }
    story
}

#[test]
fn a_program_that_only_reads_or_that_crashes_is_not_the_same() {
    let writing = side(program("update").leave());
    objects(&concluded(&writing, &side(program("get").leave())), "a lower `writes{program=op}`");
    let exited = json!({"exited": {"asked": false, "exit": {"status": 1, "last_words": []}}});
    let crashing = side(program("update").replica(15.0, 2, exited).replica(15.1, 2, json!("ready")).leave());
    objects(&concluded(&writing, &crashing), "`program.restarts` went from 0 to 1");
}

#[test]
fn a_client_that_stops_timing_its_work_is_not_the_same() {
    let timing = |count: u16| {
        let mut story = Story::new("{load: {mine: {exec: {command: [sh]}}}, phases: [{for: 2s}]}");
        for due in (0..count).map(|index| 10.0 + f64::from(index) / 100.0) {
            story.at(
                due + 0.005,
                "sample",
                json!({"due": due, "load": "mine", "verb": "op", "outcome": "ok"}),
            );
        }
        side(story.at(12.0, "load_stopped", json!({})).end())
    };
    assert_eq!(concluded(&timing(200), &timing(200)).result, Same);
    objects(&concluded(&timing(200), &timing(40)), "a lower `requests{load=mine}`");
}

#[test]
fn a_long_wait_counts_if_most_pairs_have_it_and_a_loss_if_only_b_ever_does() {
    let with = |metric: Metric, value: f64| Side { troubles: vec![(metric, value)], ..taking(0.01) };
    let stale = |value: f64| with(Metric::InformerStale, value);
    objects(&concluded(&stale(0.01), &stale(2.8)), "`informer.stale` went from 10 ms to 2.8 s");
    assert_eq!(concluded(&stale(0.01), &stale(0.1)).result, Same);
    for (metric, expected) in [(Metric::InformerStale, Same), (Metric::LeaseLost, Unclear)] {
        let mut pairs = vec![[with(metric, 0.0), with(metric, 0.0)]; 10];
        pairs[3][1] = with(metric, 1.0);
        assert_eq!(compare(&pairs, 0.05).result, expected);
    }
}

#[test]
fn what_shows_only_in_the_whole_scenario_takes_the_clean_bill_away() {
    let borne_out = |b: Option<Side>| {
        concluded(&taking(0.01), &taking(0.01)).borne_out_by(b.map(|b| [taking(0.01), b]).as_ref())
    };
    assert_eq!(borne_out(Some(taking(0.02))).result, Same);
    assert_eq!((borne_out(None).result, borne_out(None).is_final), (Unclear, false));
    objects(&borne_out(Some(taking(0.04))), "`latency.p50` in `one` went from 10 ms to 40 ms");
    objects(&borne_out(Some(side(story(0.01, "ok").requests(10.5, 2, 0.01, "error").end()))), "`error_rate`");
    objects(&borne_out(Some(side(story(0.01, "ok").fault(10.0, false, None).end()))), "B was unsound");
}

/// A comparison on a host whose speed wanders severalfold, and on which one run in eight is disturbed by itself.
fn simulated(seed: u64, ratio: f64, threshold: f64) -> Finding {
    const MOST_PAIRS: usize = 30;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut normal = move || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
    let group = Group { phase: "one".to_owned(), labels: Labels::default(), is_samples: false };
    let mut drift = 0.0;
    let mut pairs = Vec::new();
    for _ in 0..MOST_PAIRS {
        drift += 0.3 * normal();
        pairs.push([1.0, ratio].map(|factor| {
            let spread = if normal() > 1.15 { 3.0 } else { 1.0 };
            let figures = [(Statistic::P50, 0.02), (Statistic::P90, 0.05), (Statistic::P99, 0.15)].map(
                |(statistic, noise)| {
                    let value = factor * (drift + spread * noise * normal()).exp();
                    ((group.clone(), Measure::Latency(statistic)), Figure::exactly(value))
                },
            );
            Side { figures: figures.into(), ..Side::default() }
        }));
        let comparison = compare(&pairs, threshold);
        if comparison.is_final {
            return comparison.result;
        }
    }
    Unclear
}

#[test]
fn looking_after_every_pair_keeps_the_error_rate_under_drift() {
    let share = |ratio: f64, threshold: f64, findings: &[Finding]| {
        (0..400).filter(|&seed| findings.contains(&simulated(seed, ratio, threshold))).count() as f64 / 400.0
    };
    // With no threshold to speak of, the intervals alone decide.
    assert!(share(1.0, 0.001, &[Worse, Better]) <= ALPHA);
    assert!(share(1.05, 0.05, &[Same, Better]) <= ALPHA);
    assert!(share(1.0, 0.1, &[Same]) >= 0.9);
    assert!(share(1.1, 0.05, &[Worse]) >= 0.9);
}

#[test]
fn an_interval_seldom_ever_leaves_out_the_mean() {
    let is_ever_wrong = |&seed: &u64| {
        let mut random = fastrand::Rng::with_seed(seed);
        let values: Vec<f64> = (0..100).map(|_| (0..12).map(|_| random.f64()).sum::<f64>() - 6.0).collect();
        let mut intervals =
            (1..=values.len()).map(|count| interval::Interval::of(&values[..count], ALPHA, 1e-9));
        intervals.any(|interval| interval.low() > 0.0 || interval.high() < 0.0)
    };
    let wrong = (0..2000).filter(is_ever_wrong).count();
    assert!((20..=100).contains(&wrong), "{wrong} of 2000");
}
