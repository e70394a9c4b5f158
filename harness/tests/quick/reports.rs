//! Reports, exports and the trend page, on written and stored histories.

use serde_json::{Value, json};

use crate::{
    story::Story,
    support::{Place, contains, repository},
};

const NASTY: &str = "=cmd|'x' <script>a</script> [l](http://e) \"q\" \\ \u{1b}[31m\u{0}\u{202e} ]]> \n# h";

#[test]
fn other_peoples_text_stays_text_in_every_output() {
    let scenario = json!({"name": NASTY, "description": NASTY, "phases": [{"name": NASTY, "for": "1s", "checks": ["errors == 0"]}]});
    let mut story = Story::new(&scenario.to_string());
    story.request(10.0, 0.1, json!({"outcome": "error", "error": NASTY})).at(
        10.0,
        "caveat",
        json!({"text": NASTY}),
    );
    let webhook = json!({"webhook": {"name": NASTY, "call": "unanswered"}});
    story.request(10.0, 2.0, json!({})).at(
        12.0,
        "log",
        json!({"program": "apiserver", "node": "cp2", "topic": webhook, "text": NASTY}),
    );
    story.at(11.0, "stopped", json!({"program": "etcd", "node": "cp1", "asked": false, "exit": {"status": 1, "last_words": ["```", "\u{1b}[2J"]}}));
    let place = Place::new().with("run/history.jsonl", story.end().bytes());
    let printed = [
        place.chaos(&["report", "run", "--export", "csv,hdr,openmetrics"]).exits(1).stdout.clone(),
        place.chaos(&["compare", "run", "run"]).stdout,
        place.chaos(&["trend", "."]).stdout,
    ];
    let marked_up = ["run/report.html", "run/compare.html", "index.html", "run/report.md", "run/junit.xml"]
        .map(|file| place.read(file));
    let (csv, metrics) = (place.read("run/requests.csv"), place.read("run/metrics.om"));
    for text in printed.iter().chain(&marked_up).chain([&csv, &metrics]) {
        assert!(
            text.contains("cmd")
                && !text.contains(['\u{1b}', '\u{0}', '\u{202e}'])
                && !text.contains("\n# h"),
            "{text}"
        );
    }
    assert!(marked_up.iter().all(|text| !text.contains("<script>a") && !text.contains("]]> ")));
    contains(&marked_up[3], r"\=cmd\|'x' &lt;script&gt;a&lt;/script&gt; \[l\](http://e)");
    contains(&marked_up[3], "```` ``` �[2J ````");
    let row = csv::Reader::from_reader(csv.as_bytes()).into_records().next().unwrap().unwrap();
    assert!(row[3].starts_with("'=cmd") && row[11].starts_with("'=cmd"), "{row:?}");
    contains(&metrics, r#"\"q\" \\ "#);
    assert_eq!(serde_json::from_str::<Value>(&place.read("run/summary.json")).unwrap()["scenario"], NASTY);
}

#[test]
fn the_exports_hold_every_request_and_junit_every_check() {
    let mut story =
        Story::new("phases: [{name: one, for: 5s, checks: [errors == 0, stalled == 0, recovery < 1s]}]");
    story.request(10.0, 0.01, json!({"verb": "get"})).requests(10.0, 300, 0.01, "ok").request(
        12.0,
        2.0,
        json!({}),
    );
    let place = Place::new().with("history.jsonl", story.end().bytes());
    let summary = place.chaos(&["report", ".", "--json", "--export", "csv,hdr,openmetrics"]).exits(1).json();

    assert_eq!(place.read("requests.csv").lines().count(), 303);
    contains(&place.read("requests.csv"), "12.0,2.0,0.0,one,1,api,update,cp2,follower,ok,,");
    contains(&place.read("metrics.om"), "chaos_latency_max_seconds{scenario=\"story\",phase=\"one\"} 2 ");
    assert!(place.read("metrics.om").ends_with("# EOF\n"));
    let mut total = hdrhistogram::Histogram::<u64>::new(3).unwrap();
    for line in place.read("latency.hlog").lines().filter(|line| line.starts_with("Tag=api,")) {
        let bytes =
            base64::Engine::decode(&base64::prelude::BASE64_STANDARD, line.rsplit(',').next().unwrap())
                .unwrap();
        total += hdrhistogram::serialization::Deserializer::new()
            .deserialize::<u64, _>(&mut bytes.as_slice())
            .unwrap();
    }
    assert!(total.len() == 302 && total.equivalent(total.max(), 2_000_000_000));

    let junit = place.read("junit.xml");
    let counts = ["<testcase ", "<failure ", "<skipped "].map(|tag| junit.matches(tag).count());
    assert_eq!(counts, [summary["checks"].as_array().unwrap().len() + 1, 1, 2]);
    // With 302 requests, three lie beyond the 99th percentile.
    contains(&place.read("report.html"), ">10 ms</td><td class=\"number\">10 ms*<");
}

#[test]
fn a_long_run_is_thinned_but_keeps_every_outlier() {
    let mut story = Story::new("phases: [{for: 1h}]");
    story
        .requests(10.0, 60_000, 0.01, "ok")
        .request(300.0, 0.3, json!({}))
        .request(400.0, 0.0001, json!({}))
        .request(500.0, 0.01, json!({"outcome": "error"}));
    let place = Place::new().with("history.jsonl", story.end().bytes());
    place.chaos(&["report", "."]);
    let page = place.read("report.html");
    let data: Value =
        serde_json::from_str(page.split("id=\"data\">").nth(1).unwrap().split("</script>").next().unwrap())
            .unwrap();
    let numbers: Vec<u64> = serde_json::from_value(data["points"].clone()).unwrap();
    let points = numbers.as_chunks::<5>().0;
    assert!(points.len() < 2000);
    assert_eq!(points.iter().map(|point| point[4]).sum::<u64>(), 60_003);
    for outlier in [[300_000, 300_000, 0, 0, 1], [400_000, 100, 0, 0, 1], [500_000, 10_000, 0, 1, 1]] {
        assert!(points.contains(&outlier), "{outlier:?}");
    }
}

#[test]
fn the_history_of_a_killed_run_gives_an_inconclusive_report() {
    let mut bytes =
        Story::new("phases: [{for: 5s, checks: [errors == 0]}]").requests(10.0, 100, 0.01, "ok").bytes();
    bytes.truncate(bytes.len() - 20);
    let place = Place::new().with("history.jsonl", bytes);
    assert_eq!(place.chaos(&["report", ".", "--json"]).exits(3).json()["metrics"]["requests"], 99);
    contains(&place.read("report.html"), "its history breaks off");
    place.chaos(&["report", "nowhere"]).exits(2).complains("nowhere: no such file");
}

#[test]
fn the_trend_links_every_run_and_marks_a_step() {
    let mut place = Place::new();
    for (night, latency) in [0.01, 0.011, 0.009, 0.03, 0.031].into_iter().enumerate() {
        let mut story = Story::new("phases: [{for: 5s, checks: [latency.p50 < 20ms]}]");
        story.0[0]["started"] = format!("2026-01-0{}T00:00:00Z", night + 1).into();
        place = place.with(
            &format!("a:b/{night}/history.jsonl"),
            story
                .request(10.0, 0.01, json!({"verb": "get"}))
                .requests(10.0, 100, latency, "ok")
                .end()
                .bytes(),
        );
    }
    place.chaos(&["trend", "."]).exits(0).prints("story fail ✓✓✓✗✗ 1").prints("5 runs of 1 scenario");
    contains(&place.read("index.html"), "<code>latency.p50</code> stepped from 10 ms to 30 ms on 2026-01-04");
    contains(&place.read("index.html"), "href=\"a%3Ab/4/report.html\"");
    assert!(place.0.join("a:b/4/report.html").exists());

    let place = place.with("a:b/not-run.txt", "Its file is gone.");
    place.chaos(&["trend", "."]).exits(0).prints("a:b (not run) inconclusive");
    contains(&place.read("index.html"), "Its file is gone.");

    let place = place.with("index.html", "my own page");
    place.chaos(&["trend", "."]).exits(2);
    assert_eq!(place.read("index.html"), "my own page");
}

#[test]
fn the_trend_judges_by_todays_rules_and_leaves_older_files_alone() {
    let mut story = Story::new("phases: [{for: 5s, checks: [write_gap < 1s]}]");
    story.requests(10.0, 100, 0.01, "ok").requests(11.0, 400, 0.01, "error").end();
    let place = Place::new().with("run/history.jsonl", story.bytes());
    let mut older = place.chaos(&["report", "run", "--json"]).exits(1).json();
    older.as_object_mut().unwrap().remove("rules").unwrap();
    older["verdict"] = json!("pass");
    let place = place.with("run/summary.json", older.to_string());
    place.chaos(&["trend", "."]).exits(0).prints("story fail");
    assert_eq!(place.read("run/summary.json"), older.to_string());
}

/// The stored example is of format 1. Later releases may add to its summary, and change only the figures whose
/// rules they correct.
#[test]
fn the_stored_example_still_opens_whole() {
    /// Requests due while settling, and slow failures, raise these. The sixth check is on a latency.
    fn is_corrected(path: &str) -> bool {
        [".latency.", ".error_rate", ".recovery", "checks[5].value"].iter().any(|part| path.contains(part))
    }
    fn assert_within(stored: &Value, now: &Value, path: &str) {
        match stored {
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, value)| assert_within(value, &now[key], &format!("{path}.{key}"))),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .for_each(|(index, item)| assert_within(item, &now[index], &format!("{path}[{index}]"))),
            Value::Number(stored) if is_corrected(path) => {
                let ratio = now.as_f64().unwrap() / stored.as_f64().unwrap();
                assert!(
                    stored.as_f64() == now.as_f64() || (1.0..3.0).contains(&ratio),
                    "{path}: {stored} is {now}"
                );
            }
            _ => assert_eq!(stored, now, "{path}"),
        }
    }
    let example = repository("results/example");
    let now =
        Place::new().chaos(&["report", example.to_str().unwrap(), "--out", ".", "--json"]).exits(0).json();
    assert_within(
        &serde_json::from_slice(&std::fs::read(example.join("summary.json")).unwrap()).unwrap(),
        &now,
        "summary",
    );
}

#[test]
fn the_trend_puts_an_incident_that_fails_as_shipped_below_all_else() {
    let run = |name: &str, limit: &str| {
        let mut story =
            Story::new(&format!("{{name: {name}, phases: [{{for: 5s, checks: [latency.p50 < {limit}]}}]}}"));
        story.request(10.0, 0.01, json!({"verb": "get"})).requests(10.0, 100, 0.01, "ok").end().bytes()
    };
    let runs = [("lost-lease", "1ms"), ("mine", "1s"), ("lb-fd-limit", "1s"), ("other", "1ms")];
    let place = runs.iter().fold(Place::new(), |place, (name, limit)| {
        place.with(&format!("{name}/history.jsonl"), run(name, limit))
    });
    place.chaos(&["trend", "."]).exits(0).prints(
        "lb-fd-limit (meant to fail) pass ✓ 0 other fail ✗ 0 mine pass ✓ 0 lost-lease (meant to fail) fail",
    );
}

#[test]
fn a_failed_checks_cause_and_its_remedy_are_in_every_report_and_the_trace_has_its_episode() {
    let mut story = Story::checking("errors == 0");
    story.requests(11.0, 20, 0.1, "ok").request(
        12.0,
        0.01,
        json!({"outcome": "error", "status": 500, "error": "500 database space exceeded"}),
    );
    let place = Place::new().with("history.jsonl", story.end().bytes());
    let printed = place.chaos(&["report", ".", "--export", "perfetto"]).exits(1).stdout.clone();
    contains(&printed, "Found\n  - `quota`: 1 request failed because etcd's database was full");
    for text in [printed, place.read("report.md"), place.read("junit.xml"), place.read("report.html")] {
        let text = text.replace('`', "").replace("<code>", "").replace("</code>", "");
        contains(&text, "cause: quota");
        contains(&text, "etcdctl alarm disarm");
    }

    let trace: Value = serde_json::from_str(&place.read("trace.json")).unwrap();
    let slices: Vec<&Value> =
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X").collect();
    let named = |name: &'static str| slices.iter().filter(move |slice| slice["name"] == name);
    assert_eq!(
        Vec::from_iter(named("quota").map(|slice| [&slice["ts"], &slice["dur"]])),
        [[12_000_000, 10_000]]
    );
    assert_eq!(named("update").count(), 21);
    let rows: std::collections::HashSet<_> = named("update").map(|slice| slice["tid"].as_u64()).collect();
    assert_eq!(rows.len(), 10, "ten were under way at once");
}

#[test]
fn each_cause_is_in_the_manual_and_has_a_staging_and_an_example_that_runs() {
    let read = |file: &str| std::fs::read_to_string(repository(file)).unwrap();
    for cause in chaos::judge::Cause::ALL.into_iter().filter(|cause| !cause.rule().example.is_empty()) {
        let example = cause.rule().example;
        assert!(
            read("docs/causes.md")
                .lines()
                .any(|row| row.starts_with(&format!("| `{cause}` |")) && row.contains(example)),
            "{cause}"
        );
        contains(&read("scripts/soak/stagings.yaml"), &format!("name: {cause}-2\n"));
        Place::new().chaos(&Vec::from_iter(["validate"].into_iter().chain(example.split(' ')))).exits(0);
    }
}

#[test]
fn the_stored_example_has_an_episode_for_each_of_its_leader_changes() {
    let place = Place::new()
        .with("history.jsonl", std::fs::read(repository("results/example/history.jsonl")).unwrap());
    let summary = place.chaos(&["report", ".", "--json"]).exits(0).json();
    let episodes = summary["episodes"].as_array().unwrap();
    assert_eq!(Vec::from_iter(episodes.iter().map(|episode| &episode["cause"])), ["leader_change"; 3]);
    assert_eq!(episodes.iter().map(|episode| episode["requests"].as_u64().unwrap()).sum::<u64>(), 20);
}
