use serde_json::json;

use crate::{
    judge::{
        Verdict::*,
        story::{Story, process},
        workload::stories as plays,
    },
    scenario::Metric,
};

/// A story in which every metric has a value that is not zero.
fn eventful(check: &str) -> Story {
    let load = "{api: {requests: {}}, w: {watch: {}}, l: {lease: {}}, x: {exec: {command: [x]}}}";
    let mut story = Story::new(&format!("{{load: {load}, phases: [{{for: 5s}}]}}"));
    let scenario = &mut story.0[0]["scenario"];
    scenario["checks"] = json!([check]);
    scenario["load"]["c"] = json!({"converge": {"resource": "w.yaml"}});
    scenario["programs"] = json!({"op": {"command": ["sh"], "replicas": 2, "lease": "a/lock"}});
    scenario["verify"] = json!(["false"]);
    scenario["load"]["i"] = json!({"informer": {}});
    scenario["cluster"]["liveness"] = json!(true);
    let is_of_upgrades = check.starts_with("failed_upgrades") || check == "requests > 0";
    if is_of_upgrades {
        scenario["phases"][0]["faults"] =
            json!([{"restart": {"node": "cp1", "process": "etcd", "args": ["--x"]}}]);
        story.failed_upgrade(10.0);
    }
    if check.starts_with("workload") || check == "requests > 0" {
        story.0[0]["scenario"]["phases"][0]["is_workload"] = json!(true);
        plays::play(plays::learn(&mut story), plays::WRONG);
        plays::play(&mut story, plays::Telling { extra_creates: 1, ..plays::FAULTED });
    }
    let exit = json!({"status": 1, "last_words": []});
    let watch = |what| json!({"load": "w", "watcher": 0, "node": "cp1", "what": what});
    story
        .at(10.0, "watch", watch(json!({"listed": {"version": 2}})))
        .request(10.0, 2.0, json!({"object": "a", "version": 5}))
        .request(12.1, 0.1, json!({"verb": "get", "object": "a", "version": 1}))
        .request(12.1, 0.2, json!({"outcome": "error"}))
        .at(12.5, "watch", watch(json!({"saw": {"version": 6, "lag": 0.5}})))
        .at(12.5, "watch", watch(json!({"cut": {"reason": "EOF"}})))
        .at(12.6, "healthy", json!({"healed": 11}))
        .at(12.6, "leader", json!({"node": "cp2", "term": 3}))
        .at(12.7, "exec_ended", json!({"load": "x", "exit": exit}))
        .at(12.7, "never_served", json!({"reason": "refused"}))
        .at(12.8, "reload", json!({"failure": null}))
        .at(12.8, "reload", json!({"failure": "no"}))
        .at(12.9, "balancer", json!({"processes": [process("worker", json!({"pipe": 1}))], "backends_up": 2}))
        .at(12.9, "vip", json!({"holders": ["lb1"], "silent_since": 12.0}))
        .at(13.0, "vip", json!({"holders": ["lb1"], "silent_since": null}))
        .at(13.0, "objects", json!({"load": "api", "versions": {"a": 1, "b": 2}}))
        .census(13.0, [process("master", json!({"pipe": 3}))]);
    story
        .replica(9.0, 1, json!("ready"))
        .holder(9.0, 1, 1)
        .program_request(11.0, 0.1, json!({"replica": "op-2", "version": 2}))
        .replica(12.0, 1, json!({"exited": {"asked": false, "exit": exit}}))
        .replica(12.5, 1, json!("started"))
        .holder(12.5, 0, 3)
        .replica(15.0, 1, json!({"left": {"unready": "it hung", "last_words": []}}))
        .replica(15.0, 2, json!({"left": {"unready": "it hung", "last_words": []}}))
        .at(15.0, "unconverged", json!({"load": "c", "objects": ["a"]}))
        .at(15.0, "verified", json!({"command": "false", "exit": exit}));
    for (t, what) in [(10.0, "acquired"), (13.0, "lost")] {
        story.at(t, "lease", json!({"load": "l", "candidate": 0, "what": what}));
    }
    let closed = json!({"closed": {"wrong": 0}});
    for what in [
        json!({"relists": {"informer": 0, "reason": "410"}}),
        json!({"stale": {"since": 11, "until": 12}}),
        closed,
    ] {
        story.at(13.0, "informer", json!({"load": "i", "what": what}));
    }
    for (program, name, term) in [("etcd", "etcd", 2), ("apiserver", "kube-apiserver", 3)] {
        let usage = json!({"program": program, "node": "cp1", "memory": 1, "cpu": 0.5, "db_size": 1});
        let probed = json!({"stopped": 12.0, "program": name, "node": "cp1", "killed_for": "a probe", "last_words": []});
        story.at(12.0, "usage", json!({"since": 11, "of": [usage]})).at(12.0, "pod_stopped", probed);
        story.at(12.0, "term", json!({"node": "cp1", "term": term}));
    }
    for program in crate::scenario::Tool::CORE.map(crate::scenario::Tool::program) {
        story.at(13.0, "stopped", json!({"program": program, "node": "cp1", "asked": false, "exit": exit}));
    }
    story
}

#[test]
fn a_check_on_each_metric_can_pass_and_can_fail() {
    for metric in Metric::all() {
        for (op, verdict) in [("==", Fail), (">", Pass)] {
            let judged = eventful(&format!("{metric} {op} 0")).end().judge();
            assert_eq!(judged.0.checks[0].verdict, verdict, "{:?}", judged.0.checks[0]);
        }
    }
}

#[test]
fn each_standing_check_fails_on_a_history_that_deserves_it() {
    let big = |nofile: u64| json!({"nofile": nofile, "maxsock": nofile, "memory": 64 * nofile});
    let mut story = eventful("requests > 0");
    story.at(
        2.0,
        "projection",
        json!({"config": "x", "starts": [big(1000), big(2000)], "limit": 1 << 30, "cap": null}),
    );
    let standing: Vec<_> = story.end().judge().0.checks.into_iter().filter(|check| check.standing).collect();
    assert_eq!(standing.len(), 18);
    standing.iter().for_each(|check| assert_eq!(check.verdict, Fail, "{check:?}"));
}

#[test]
fn an_unsound_experiment_passes_nothing_and_fails_only_what_is_already_too_high() {
    let accidents: [(fn(&mut Story), _); 6] = [
        (|story| _ = story.fault(10.0, true, Some(true)).end(), (Pass, Fail)),
        (|story| _ = story.fault(10.0, false, Some(true)).end(), (Inconclusive, Inconclusive)),
        (|story| _ = story.fault(12.0, true, Some(false)).end(), (Inconclusive, Inconclusive)),
        (|story| _ = story.fault(10.0, true, None).end(), (Inconclusive, Inconclusive)),
        (|story| _ = story.end().0.pop(), (Inconclusive, Inconclusive)),
        (
            |story| _ = story.at(12.0, "end", json!({"cut_short": "it was interrupted"})),
            (Inconclusive, Inconclusive),
        ),
    ];
    for (accident, (when_held, when_too_low)) in accidents {
        for (check, verdict) in
            [("errors <= 1", when_held), ("errors > 1", when_too_low), ("errors == 0", Fail)]
        {
            let mut story = Story::checking(check);
            accident(story.requests(11.0, 1, 0.1, "error"));
            assert_eq!(story.judge().is(verdict).0.checks[0].verdict, verdict, "{check}");
        }
    }
    Story::checking("recovery < 1s").end().judge().is(Inconclusive).doubts("had no data");
}

#[test]
fn a_fault_that_was_not_lifted_excuses_what_came_after() {
    let mut story = Story::checking("errors == 0");
    story.fault(10.5, true, Some(false)).requests(12.0, 9, 0.1, "error").end().judge().is(Inconclusive);
}

#[test]
fn an_accident_in_another_phase_excuses_nothing() {
    Story::checking("errors > 0").trial(15.0, 1).fault(16.0, false, None).judge().fails_on("errors > 0");
}

#[test]
fn a_busy_host_excuses_slowness_and_timeouts_in_its_own_time_and_no_refusal() {
    for (check, due, latency, outcome, outside, verdict) in [
        ("errors == 0", 11.0, 1.0, "timeout", 1.5, Inconclusive),
        ("errors == 0", 11.0, 1.0, "timeout", 0.1, Fail),
        ("errors == 0", 11.0, 0.01, "error", 1.5, Fail),
        ("errors == 0", 11.0, 10.0, "timeout", 1.5, Fail),
        ("errors == 0", 14.0, 1.0, "timeout", 1.5, Fail),
        ("errors > 0", 11.0, 0.01, "ok", 1.5, Fail),
        ("latency.max < 1s", 11.0, 1.5, "ok", 1.5, Inconclusive),
        ("latency.max < 1s", 11.0, 7.0, "ok", 1.5, Fail),
        ("write_gap < 1s", 11.0, 1.5, "ok", 1.5, Inconclusive),
        ("write_gap < 1s", 11.0, 7.0, "ok", 1.5, Fail),
    ] {
        let mut story = Story::checking(check);
        let judged = story.host(12.0, outside, 0.5).requests(due, 1, latency, outcome).end().judge();
        let advises = judged.is(verdict).0.doubts.iter().any(|doubt| doubt.contains("quieter host"));
        assert_eq!(advises, verdict == Inconclusive, "{check}");
    }
}

#[test]
fn writes_that_are_refused_for_good_fail_on_a_host_that_is_always_busy() {
    let mut story = Story::checking("write_gap < 3s");
    for second in 10..17 {
        story.host(second.into(), 1.5, 0.5);
    }
    story.requests(11.0, 400, 0.01, "error").end().judge().fails_on("write_gap < 3s");
}

#[test]
fn the_harnesss_own_lateness_is_not_the_clusters_latency() {
    for (late, verdict) in [(0.4, Inconclusive), (0.0, Fail)] {
        Story::checking("latency.max < 200ms")
            .request(11.0, 0.5, json!({"late": late}))
            .end()
            .judge()
            .is(verdict);
    }
}

#[test]
fn a_share_is_not_settled_by_the_start_of_a_phase_that_was_cut_short() {
    for (check, verdict) in [
        ("error_rate < 20%", Inconclusive),
        ("latency.p50 < 100ms", Inconclusive),
        ("latency.max < 100ms", Fail),
    ] {
        let mut story = Story::checking(check);
        story.requests(10.0, 9, 0.2, "error").at(10.5, "end", json!({"cut_short": "it was interrupted"}));
        story.judge().is(verdict);
    }
}
