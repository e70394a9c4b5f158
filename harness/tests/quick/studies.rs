//! What sweeps, searches, explorations and shrinking decide, with made-up outcomes in place of runs.

use std::{collections::BTreeSet, time::Duration};

use chaos::{
    experiment::study::{
        Axis, Range,
        explore::Exploration,
        find::{Edge, edge},
        schedule,
        shrink::minimise,
        sweep::Sweep,
    },
    judge::Verdict::{self, Fail, Inconclusive, Pass},
    scenario::{FaultKind, Folder, Overrides, Plan, Scenario, Selector, Source},
};
use serde_json::json;

use crate::{
    story::Story,
    support::{Place, repository},
};

fn scenario(text: &str) -> Scenario {
    let source = Source { label: "s".into(), text: text.into(), folder: Folder::Disk(".".into()) };
    Plan::new(&source, &Overrides::default(), chaos::tools::kustomize)
        .unwrap_or_else(|error| panic!("{error}\n{text}"))
        .scenario
}

#[test]
fn shards_together_do_exactly_the_work_of_one_sweep_in_shuffled_order() {
    let sweep = Sweep { axes: vec!["a=1,2,3".parse().unwrap(), "b=x,y".parse().unwrap()], repeat: 3 };
    let names = |shard: Option<&str>| -> Vec<String> {
        sweep
            .plan(7, shard.map(|shard| shard.parse().unwrap()))
            .into_iter()
            .map(|run| format!("{run:?}"))
            .collect()
    };
    let mut whole = names(None);
    assert!(!whole.is_sorted() && whole.iter().collect::<BTreeSet<_>>().len() == 18);
    whole.sort();
    for shards in [&["1/2", "2/2"][..], &["1/4", "2/4", "3/4", "4/4"]] {
        let mut together: Vec<String> = shards.iter().flat_map(|shard| names(Some(shard))).collect();
        together.sort();
        assert_eq!(together, whole);
    }
}

#[test]
fn values_keep_their_own_commas_and_ranges_their_units() {
    assert_eq!(
        "a=[1, 2], {b: 1, c: 2},'x,y'".parse::<Axis>().unwrap().values,
        ["[1, 2]", "{b: 1, c: 2}", "'x,y'"]
    );
    let grid = |range: &str| range.parse::<Range>().unwrap().grid(4).values.join(" ");
    assert_eq!(grid("a=0..1s"), "0s 250ms 500ms 750ms 1s");
    assert_eq!(grid("a=0%..2%"), "0% 0.5% 1% 1.5% 2%");
    assert_eq!(grid("a=10/s..50/s"), "10/s 20/s 30/s 40/s 50/s");
    assert_eq!(grid("a=1..3"), "1 2 3");
}

#[test]
fn a_bad_question_is_refused_before_any_run() {
    let place = Place::new()
        .with("s.yaml", "{vars: {a: 1s, idle: 1}, cluster: {control_planes: 1}, phases: [{for: $a}]}");
    for (args, words) in [
        (&["sweep", "--vary", "b=1,2"][..], "declares no var `b`"),
        (&["sweep", "--vary", "a=1s,soon"], "`soon` is not a duration"),
        (&["sweep", "--vary", "idle=1,2"], "does not use it"),
        (&["sweep", "--vary", "a=1s,2s", "--set", "a=3s"], "more than one"),
        (&["sweep", "--vary", "a=1s..2s"], "`chaos find` takes a range"),
        (&["sweep", "--vary", "a=1s,2s", "--repeat", "9000"], "the limit is 10000"),
        (&["find", "--vary", "a=2s..1s"], "not below"),
        (&["find", "--vary", "a=1s..2KiB"], "of one kind"),
        (&["find", "--vary", "a=0s..2s"], "longer than 0s"),
        (&["explore", "--faults", "kill"], "--break-quorum"),
        (&["ab", "--vary", "a=1s"], "two values"),
        (&["ab", "--vary", "b=1,2"], "declares no var `b`"),
        (&["ab", "--vary", "idle=1,2"], "does not use it"),
        (&["ab", "--vary", "a=1s,2s"], "make no pairs"),
        (&["ab", "--vary", "a=1s,1s", "--threshold", "0%"], "above 0"),
    ] {
        place.chaos(&[args, &["s.yaml"]].concat()).exits(2).complains(words);
    }
    assert!(!place.0.join("results").exists());
}

/// The edge on a grid of 20 steps, and how many runs it took.
fn search(mut outcome: impl FnMut(usize) -> Verdict) -> (Edge, usize) {
    let mut verdicts = vec![Vec::new(); 21];
    loop {
        match edge(&verdicts, 3) {
            Edge::Try(place, _) => verdicts[place].push(outcome(place)),
            found => return (found, verdicts.concat().len()),
        }
    }
}

#[test]
fn a_sharp_edge_is_found_to_one_step_whichever_side_fails() {
    for (high, fails_above) in (1..=20).flat_map(|high| [(high, true), (high, false)]) {
        let (found, runs) = search(|place| if (place >= high) == fails_above { Fail } else { Pass });
        assert_eq!(found, Edge::Between { low: high - 1, high, fails_above });
        assert!(runs <= 11);
    }
}

#[test]
fn noise_near_the_edge_widens_the_interval_and_no_run_contradicts_it() {
    let mut wide = 0;
    for seed in 0..200 {
        let (mut random, mut seen) = (fastrand::Rng::with_seed(seed), Vec::new());
        let (found, _) = search(|place| {
            seen.push((place, if random.usize(7..13) < place { Fail } else { Pass }));
            seen[seen.len() - 1].1
        });
        let Edge::Between { low, high, .. } = found else { panic!("{found:?}") };
        assert!(seen.iter().all(|&(place, verdict)| if verdict == Fail {
            place > low
        } else {
            place < high
        }));
        assert!(low >= 6 && high <= 14);
        wide += usize::from(high - low > 1);
    }
    assert!(wide > 50);
}

#[test]
fn a_search_says_when_there_is_no_edge_or_no_verdict() {
    assert_eq!(search(|_| Pass), (Edge::None(Pass), 6));
    assert_eq!(search(|_| Fail), (Edge::None(Fail), 6));
    assert_eq!(search(|place| if place == 0 { Pass } else { Inconclusive }), (Edge::Unclear(20), 4));
}

fn rules(break_quorum: bool) -> Exploration {
    Exploration {
        kinds: FaultKind::DRAWN.iter().map(|&kind| kind.into()).collect(),
        max_faults: 6,
        break_quorum,
    }
}

/// The nodes that a schedule may take out of the quorum.
fn taken_out(drawn: &Scenario) -> BTreeSet<Selector> {
    let node = |kind: &FaultKind| match kind {
        FaultKind::Kill(keys) => Some(keys.node[0]),
        FaultKind::Freeze(keys) => Some(keys.node[0]),
        FaultKind::SlowDisk(keys) => (keys.fsync.p50.0 > Duration::from_millis(50)).then_some(keys.node[0]),
        FaultKind::Partition(keys) => {
            Some(keys.from.as_ref().map_or_else(|| keys.between.as_ref().unwrap()[0][0], |from| from[0]))
        }
        FaultKind::Netem(keys) => keys.loss.map(|_| keys.between.as_ref().unwrap()[0][0]),
        _ => None,
    };
    drawn.faults().filter_map(node).collect()
}

#[test]
fn schedules_are_valid_follow_their_seed_and_spare_a_quorum_unless_told_otherwise() {
    let (mut kinds, mut broken) = (BTreeSet::new(), 0);
    for (count, seed) in (1..=7).flat_map(|count| (0..40).map(move |seed| (count, seed))) {
        let base = scenario(&format!(
            "{{cluster: {{control_planes: {count}}}, phases: [{{for: 1s}}, {{for: 20s}}]}}"
        ));
        let drawn = schedule::draw(&base, &rules(false), seed);
        assert_eq!(scenario(&drawn.to_yaml()), drawn);
        assert_eq!(drawn, schedule::draw(&base, &rules(false), seed));
        assert!(drawn.phases[0].faults.is_empty() && (1..=6).contains(&drawn.phases[1].faults.len()));
        assert!(2 * taken_out(&drawn).len() < count, "{}", drawn.to_yaml());
        kinds.extend(drawn.faults().map(FaultKind::name));
        broken += usize::from(2 * taken_out(&schedule::draw(&base, &rules(true), seed)).len() >= count);
    }
    assert_eq!(kinds.len(), FaultKind::DRAWN.len());
    assert!(broken > 50);
}

#[test]
fn a_check_that_needs_the_scenarios_own_faults_goes_with_them() {
    let base = scenario(&std::fs::read_to_string(repository("scenarios/etcd-leader.yaml")).unwrap());
    let drawn = schedule::draw(&base, &rules(false), 1);
    assert_eq!(drawn.phases[1].checks, ["write_gap < 3s".parse().unwrap()]);
    assert_eq!((&drawn.phases[0], &drawn.phases[2]), (&base.phases[0], &base.phases[2]));
}

#[test]
fn shrinking_keeps_the_two_faults_that_matter_and_shortens_them() {
    let mut best = scenario(
        "phases:
  - {for: 5s, faults: [reload: {}, freeze: {node: cp1}, defragment: {node: any}]}
  - {for: 5s}
  - name: last
    for: 8s
    repeat: 3
    faults: [move_leader: {}, {reload: {}, every: 1s}, {kill: {node: cp2}, every: 7s}, slow_disk: {node: any, fsync: 1s}]",
    );
    let mut fails = |candidate: &Scenario, _: &str| {
        scenario(&candidate.to_yaml());
        let lasting = |name: &str, seconds: u64| {
            let mut faults = candidate.phases.iter().flat_map(|phase| &phase.faults);
            faults.any(|fault| {
                fault.kind.name() == name && fault.length.is_none_or(|length| length.0.as_secs() >= seconds)
            })
        };
        Ok(lasting("freeze", 5) && lasting("kill", 2))
    };
    minimise(&mut best, Some("last"), &mut fails).unwrap();
    let smallest = "phases: [{for: 5s, faults: [freeze: {node: cp1}]}, {name: last, for: 8s, faults: [{kill: {node: cp2}, for: 2s}]}]";
    assert_eq!(best, scenario(smallest));
}

#[test]
fn each_incident_names_its_report_its_check_and_a_fix_that_applies_and_is_in_the_docs() {
    let (place, docs) = (Place::new(), std::fs::read_to_string(repository("docs/incidents.md")).unwrap());
    let incidents = Source::find("incidents").unwrap();
    assert_eq!(incidents.len(), 25);
    for Source { label, text, .. } in incidents {
        let header =
            |name: &str| text.lines().find_map(|line| line.strip_prefix(&format!("# {name}: "))).unwrap();
        let row = docs.lines().find(|row| row.starts_with(&format!("| [`{label}`]"))).unwrap();
        assert!(["Report", "Fails", "Fix"].iter().all(|name| row.contains(header(name))), "{row}");
        let fixed =
            place.chaos(&["validate", &label, "--set", header("Fix")["--set ".len()..].trim_matches('\'')]);
        assert!(!fixed.exits(0).stderr.contains("warning"), "{}", fixed.stderr);
    }
}

#[test]
fn shrink_refuses_a_check_that_only_counts_faults_and_a_run_from_another_backend() {
    let history = std::fs::read_to_string(repository("results/example/history.jsonl")).unwrap();
    let shrink = |history: String| Place::new().with("run/history.jsonl", history).chaos(&["shrink", "run"]);
    shrink(history.replace("leader_changes >= 3", "leader_changes >= 9"))
        .exits(2)
        .complains("with no faults at all");
    shrink(history.replace("write_gap < 3s", "write_gap < 3ms").replace("\"native\"", "\"attach\""))
        .exits(2)
        .complains("`attach`");
}

#[test]
fn a_sweeps_table_gives_the_phase_with_faults_and_names_a_missing_run() {
    let mut story = Story::new("phases: [{name: calm, for: 5s}, {name: storm, for: 5s}]");
    story
        .request(10.0, 0.002, json!({"verb": "get"}))
        .requests(10.0, 400, 0.002, "ok")
        .trial(15.0, 1)
        .fault(15.0, true, Some(true))
        .requests(16.0, 100, 0.3, "ok")
        .end();
    let sweep = json!({"axes": [{"name": "a", "values": ["1", "2"]}], "repeat": 1});
    let manifest =
        json!({"format": 1, "scenario": "story", "digest": "", "question": {"sweep": sweep}, "seed": 0});
    let place = Place::new().with("study.json", manifest.to_string());
    let place =
        place.with("runs/001-a-1-run1/history.jsonl", story.bytes()).with("runs/001-a-1-run1/finished", "");
    place.chaos(&["report", "runs/001-a-1-run1"]).exits(0);
    let ended = place.chaos(&["report", "."]);
    ended
        .exits(3)
        .prints("1 1 pass 0 0 300 ms 300 ms")
        .prints("those of `storm`")
        .prints("starting with `002-a-2-run1`");
}

/// The first release stored it. Were its runs not recognised, they would be made again.
#[test]
fn a_stored_sweep_of_format_1_opens_and_is_carried_on() {
    let place = Place::new();
    place.copy_from(repository("harness/tests/fixtures/format-1"));
    place.chaos(&["report", "sweep"]).exits(0).prints("300ms 1 fail 307 ms 0 0 307 ms 654 ms");
    let ended = place.chaos(&["sweep", "s.yaml", "--vary", "rtt=1ms,300ms", "--out", "sweep"]);
    ended.exits(0).complains("rtt=1ms (done earlier)").complains("rtt=300ms (done earlier)");
}

#[test]
fn a_resolved_scenario_means_the_same_when_a_text_in_it_looks_like_a_var() {
    let first = scenario(
        "vars: {b: surprise, a: b, sign: $, c: $$a, early: $late, late: 1}
load: {x: {exec: {command: [echo, $$a, '${sign}{b} $dollar', $c, $early, $HOME]}}}
phases: [{for: 1s}]",
    );
    let command = serde_json::json!(["echo", "$b", "${b} $dollar", "$b", "$late", "$HOME"]);
    assert_eq!(serde_json::json!(first.load["x"])["exec"]["command"], command);
    let again = scenario(&first.to_yaml());
    assert_eq!(again.load, first.load);
    assert!(first.vars.iter().all(|(name, value)| again.vars[name] == *value));
}

#[test]
fn control_planes_are_reused_only_where_a_run_leaves_no_mark_and_asks_of_none() {
    let leaves_no_mark = |keys: &str, fault: &str| {
        let text = format!("{{phases: [{{for: 5s, faults: [{fault}]}}], {keys}}}");
        chaos::provision::kept::leaves_no_mark(&scenario(&text))
    };
    assert!(leaves_no_mark(
        "environment: {peer_rtt: 9ms}",
        "netem: {between: control-planes, rtt: 9ms}, move_leader: {}"
    ));
    for fault in
        ["netem: {between: control-planes, loss: 1%}", "kill: {node: cp1}", "sequence: [freeze: {node: cp1}]"]
    {
        assert!(!leaves_no_mark("", fault), "{fault}");
    }
    for keys in [
        "checks: [etcd.db_size < 9MiB]",
        "cluster: {etcd: {args: [--quota-backend-bytes=9000000]}}",
        "cluster: {controllers: true}",
        "setup: [run: [sh]]",
        "load: {a: {lease: {}}}",
        "verify: [sh]",
    ] {
        assert!(!leaves_no_mark(keys, ""), "{keys}");
    }
}

#[test]
fn the_nightly_job_refuses_a_bad_list_of_studies_before_any_run() {
    for (line, words) in [
        ("ab s.yaml", "expected a name"),
        ("../up: ab s.yaml", "expected a name"),
        ("mine: clean", "ab or hunt"),
        ("mine: ab s.yaml --vary 'a=1,2", "a quote is not closed"),
        ("s: hunt s.yaml", "has the name s"),
        ("first: hunt s.yaml", "has the name first"),
    ] {
        let place =
            Place::new().with("list", format!("\u{feff}# Mine.\r\n\r\nfirst: hunt 's t.yaml'\r\n{line}"));
        let mut command = std::process::Command::new(repository("scripts/nightly.sh"));
        command.current_dir(&place.0).envs([("SCENARIOS", "s.yaml"), ("STUDIES", "list")]);
        crate::support::Ended::from(command.output().unwrap())
            .exits(2)
            .complains("list:4: ")
            .complains(words);
        assert!(!place.0.join("results").exists());
    }
}
