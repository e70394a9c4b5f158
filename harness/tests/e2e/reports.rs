//! Real runs' reports, in a real browser.

use std::fs;

use serde_json::json;

use crate::{
    browser::Browser,
    main_job::MAIN,
    not_passing::STALLED,
    run::{SMALL, turn},
    support::{Place, contains, repository},
};

const NONE: [&serde_json::Value; 0] = [];

#[test]
fn the_report_opens_offline_and_zoom_and_hover_work() {
    let (page, _turn) = (MAIN.place.0.join("out/report.html"), turn());
    let mut browser = Browser::open(&page);
    contains(browser.evaluate("document.body.innerText").as_str().unwrap(), "leader changes hung writes");

    // Where the slowest request is drawn, by the page's own scales.
    let slowest = |browser: &mut Browser| {
        let place = browser.evaluate(
            "{ let top = [0, 1e9]; eachPoint((i, x, y) => { if (y < top[1]) top = [x, y]; });
               const box = canvas.getBoundingClientRect(); [box.x + top[0], box.y + top[1]] }",
        );
        (place[0].as_f64().unwrap(), place[1].as_f64().unwrap())
    };
    let (x, y) = slowest(&mut browser);
    assert_eq!(browser.evaluate("tip.hidden"), true);
    browser.mouse("Moved", (x, y));
    contains(browser.evaluate("tip.innerText").as_str().unwrap(), " s, failed api: update through cp");

    let view = |browser: &mut Browser| {
        (browser.evaluate("to - from").as_f64().unwrap(), browser.evaluate("canvas.toDataURL()"))
    };
    let whole = view(&mut browser);
    for (kind, x) in [("Pressed", x - 30.0), ("Moved", x), ("Released", x + 30.0)] {
        browser.mouse(kind, (x, y));
    }
    let zoomed = view(&mut browser);
    assert!(zoomed.0 < whole.0 / 10.0 && zoomed.1 != whole.1);
    browser.evaluate("byId('reset').click()");
    assert!(view(&mut browser) == whole);

    let band = browser.evaluate(
        "{ const [start, end, , , , id] = data.tracks[0].bands[1], box = canvas.getBoundingClientRect();
           window.opened = byId(id); [box.x + xOf((start + end) / 2), box.y + tracksTop + TRACK / 2] }",
    );
    assert_eq!(browser.evaluate("opened.open"), false);
    for kind in ["Pressed", "Released"] {
        browser.mouse(kind, (band[0].as_f64().unwrap(), band[1].as_f64().unwrap()));
    }
    contains(browser.evaluate("opened.innerText").as_str().unwrap(), "Faults at the time");

    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 375, "height": 700, "deviceScaleFactor": 2, "mobile": true}),
    );
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 375);
    assert_eq!(browser.complaints(), NONE);
}

#[test]
fn the_browser_would_notice_a_broken_page() {
    let (place, _turn) =
        (Place::new().with("page.html", "<img src='missing.png'><script>oops()</script>"), turn());
    let mut browser = Browser::open(&place.0.join("page.html"));
    let methods: Vec<_> = browser.complaints().iter().map(|event| event["method"].clone()).collect();
    assert!(
        methods.contains(&json!("Runtime.exceptionThrown"))
            && methods.contains(&json!("Network.requestWillBeSent")),
        "{methods:?}"
    );
}

#[test]
fn markup_in_a_run_stays_text_in_the_browser() {
    let markup = "</script></title><img src=x onerror=alert(1)><!--";
    let history = STALLED.place.read("out/history.jsonl");
    let history = ["\"s\"", "\"stall\"", "\"api\"", "\"stopped, and gives no answer\""]
        .iter()
        .fold(history, |text, name| text.replace(name, &format!("\"{markup}\"")));
    let (place, _turn) = (Place::new().with("run/history.jsonl", history), turn());
    place.chaos(&["report", "run"]).exits(1);
    place.chaos(&["compare", "run", "run"]).exits(0);
    place.chaos(&["trend", "."]).exits(0);
    for page in ["run/report.html", "run/compare.html", "index.html"] {
        let mut browser = Browser::open(&place.0.join(page));
        contains(browser.evaluate("document.body.innerText").as_str().unwrap(), markup);
        assert_eq!(browser.evaluate("document.images.length"), 0);
        assert_eq!(browser.complaints(), NONE);
    }
}

#[test]
fn the_history_alone_gives_the_same_reports() {
    let place = Place::new().with("alone/history.jsonl", MAIN.place.read("out/history.jsonl"));
    place.chaos(&["report", "alone"]).exits(0);
    for file in ["summary.json", "report.html", "report.md", "junit.xml"] {
        assert!(
            place.read(&format!("alone/{file}")) == MAIN.place.read(&format!("out/{file}")),
            "{file} differs"
        );
    }
}

#[test]
fn nightly_carries_on_past_a_failure_keeps_its_code_and_prunes() {
    let scenario = |check: &str| format!("{SMALL}phases: [{{for: 1s, checks: [{check}]}}]");
    let place = Place::new()
        .with("failing.yaml", scenario("errors > 0"))
        .with("passing.yaml", scenario("errors == 0"));
    let place = place
        .with("results/nightly/passing/2020-01-01T00-00-00Z/old", "")
        .with("results/nightly/passing/notes/mine", "");
    let _turn = turn();
    for _ in 0..2 {
        let mut command = std::process::Command::new(repository("scripts/nightly.sh"));
        command.current_dir(&place.0).envs([
            ("CHAOS", crate::support::CHAOS),
            ("SCENARIOS", "failing.yaml passing.yaml"),
            ("KEEP", "2"),
        ]);
        let ended = crate::support::Ended::from(command.output().unwrap());
        ended.prints("| failing | FAIL |").prints("| passing | pass |").exits(1);
    }
    contains(&place.read("results/nightly/index.html"), "4 runs of 2 scenarios");
    contains(&place.read("results/nightly/tonight.md"), "## FAIL: failing");
    assert_eq!(fs::read_dir(place.0.join("results/nightly/passing")).unwrap().count(), 3);
    assert!(place.0.join("results/nightly/passing/notes/mine").exists());
}
