//! Input past the limits, and input that is damaged at random. Neither may crash, hang or take much memory.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use chaos::{
    cluster::{balancer::haproxy::master, prometheus},
    experiment::{Prepared, calibrate, study},
    history::Reader,
    judge::Run,
    report,
    scenario::{Check, Folder, ImageName, Overrides, Source, Template, text},
};

use crate::support::{CHAOS, Ended, Place, repository};

#[test]
fn input_past_a_limit_is_refused_quickly_in_little_memory() {
    let phases = "phases: [{for: 1s}]\n";
    let laughs = |make: fn(usize) -> String| (1..40).map(make).collect::<String>();
    let with_template = format!("{phases}cluster: {{load_balancer: {{template: t}}}}");
    let cases = [
        (
            format!("{phases}description: {}", "x".repeat(2 << 20)),
            String::new(),
            "larger than the limit of 1MiB",
        ),
        (
            format!("{phases}vars: {{a: {}{}}}", "[".repeat(100_000), "]".repeat(100_000)),
            String::new(),
            "s.yaml:2",
        ),
        (
            format!(
                "{phases}vars:\n a0: &a0 x\n{}",
                laughs(|n| format!(" a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
            ),
            String::new(),
            "once aliases are expanded",
        ),
        (
            format!("{phases}vars:\n a0: xxxxxxxx\n{}", laughs(|n| format!(" a{n}: $a{0} $a{0}\n", n - 1))),
            String::new(),
            "once vars are replaced",
        ),
        (
            format!("{phases}load: {{a: {{requests: {{rate: 1000000/s}}}}}}"),
            String::new(),
            "at most 100000/s",
        ),
        (format!("vars: {}{}", "[".repeat(100), "]".repeat(100)), String::new(), "levels deep"),
        (
            "phases: [{for: 1s, faults: [{reload: {}, every: 0s}]}]".to_owned(),
            String::new(),
            "more than 10000 times",
        ),
        ("phases: [{for: 100h, repeat: 100}]".to_owned(), String::new(), "longer than 168h"),
        (
            with_template.clone(),
            "{{ range 1000000000 }}{{ range 1000000000 }}{{ end }}{{ end }}".to_owned(),
            "the template is broken",
        ),
        (
            with_template.clone(),
            format!("{{{{ range 90000 }}}}{}{{{{ end }}}}", "x".repeat(100_000)),
            "more than 4MiB",
        ),
        (
            with_template.clone(),
            "{{ $a := \"xxxxxxxx\" }}{{ range 60 }}{{ $a = print $a $a }}{{ end }}".to_owned(),
            "more than 4MiB",
        ),
        (
            with_template.clone(),
            "{{ range 9999 }}{{ printf \"%999999999d\" 1 }}{{ end }}".to_owned(),
            "more than 4MiB",
        ),
        (
            with_template.clone(),
            "{{ define \"a\" }}{{ template \"a\" }}{{ end }}{{ template \"a\" }}".to_owned(),
            "the template is broken",
        ),
        (
            with_template.clone(),
            format!("{{{{if 0}}}}{}{{{{end}}}}", "{{else\tif 0}}\n".repeat(50_000)),
            "t:501: the template has more than 500 of `else if`",
        ),
        (
            with_template.clone(),
            format!("{{{{with 0}}}}{}{{{{end}}}}", "{{else with 0}}".repeat(500)),
            "the template is broken",
        ),
        (
            with_template,
            format!("{{{{ {}1{} }}}}", "(".repeat(200_000), ")".repeat(200_000)),
            "the template is broken",
        ),
    ];
    for (scenario, template, words) in cases {
        limited(&Place::new().with("s.yaml", scenario).with("t", template), &["validate", "s.yaml"])
            .complains(words);
    }
    limited(&Place::new(), &["validate", "/dev/zero"]).complains("larger than the limit");
    limited(&Place::new(), &["calibrate", "/dev/zero"]).complains("larger than the limit");
    limited(&Place::new().with("history.jsonl", "x".repeat(20 << 20)), &["report", "."])
        .complains("longer than 16MiB");
}

#[test]
fn what_a_paste_brings_along_is_named() {
    for (text, cause) in [
        ("name:\u{a0}x\nphases: [{for: 1s}]", "line 1 has U+00A0"),
        ("```yaml\nphases: [{for: 1s}]\n```", "Markdown fence"),
    ] {
        Place::new().with("s.yaml", text).chaos(&["validate", "s.yaml"]).exits(2).complains(cause);
    }
}

/// Exits 2, within 512 MiB of address space.
#[track_caller]
fn limited(place: &Place, args: &[&str]) -> Ended {
    let (mut shell, began) = (Command::new("sh"), Instant::now());
    shell
        .args(["-c", "ulimit -v 524288; ulimit -t 60; exec \"$0\" \"$@\"", CHAOS])
        .args(args)
        .current_dir(&place.0);
    let ended = Ended::from(shell.output().unwrap());
    assert!(
        ended.exits(2).stderr.len() < 2000 && began.elapsed() < Duration::from_secs(30),
        "{}",
        place.0.display()
    );
    ended
}

/// Calls `take` with damaged copies of the samples. `FUZZ_ROUNDS` and `FUZZ_SEED` make it a longer search.
fn fuzz(samples: &[String], rounds: u64, take: impl Fn(&str)) {
    const PIECES: &[&str] = &[
        "0",
        "-1",
        "1e308",
        "18446744073709551615",
        "4294967296",
        "0.0000001",
        "NaN",
        "+Inf",
        "null",
        "[]",
        "{}",
        "\"\"",
        "é",
        "\u{a0}",
        "\t",
        "\n",
        "\r",
        "\0",
        ": ",
        "- ",
        "*a",
        "&a",
        "<<",
        "$rtt",
        "${",
        "{{",
        "}}",
        "#",
        "'",
        "\"",
        ",",
        "168h",
        "cp9",
        "..",
    ];
    let setting = |name: &str| std::env::var(name).ok().and_then(|value| value.parse::<u64>().ok());
    let first = setting("FUZZ_SEED").unwrap_or(0);
    for seed in first..first + rounds * setting("FUZZ_ROUNDS").unwrap_or(1) {
        let mut random = fastrand::Rng::with_seed(seed);
        let words = |text: &str| {
            text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '.')
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let mut damaged = words(random.choice(samples).unwrap());
        for _ in 0..random.usize(1..5) {
            let (at, from, piece) = (
                random.usize(..damaged.len()),
                random.usize(..damaged.len()),
                *random.choice(PIECES).unwrap(),
            );
            let ending = damaged[at].chars().last().map(String::from).unwrap_or_default();
            damaged[at] = [
                String::new(),
                damaged[from].clone(),
                piece.to_owned() + &ending,
                piece.to_owned() + &damaged[at],
            ][random.usize(..4)]
            .clone();
        }
        let text = damaged.concat();
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| take(&text))).is_err() {
            panic!("FUZZ_SEED={seed} gave {}", Place::new().with("input", text).0.join("input").display());
        }
    }
}

fn files(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| std::fs::read_to_string(repository(path)).unwrap()).collect()
}

#[test]
fn damaged_scenarios_are_refused_or_survive_being_written_again() {
    let uncommented = |source: Source| {
        source.text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n")
    };
    fuzz(&Source::built_in().into_iter().map(uncommented).collect::<Vec<_>>(), 1500, |text| {
        let prepare = |text: String| {
            Prepared::new(
                &Source { label: "s".into(), text, folder: Folder::Disk(repository("scenarios")) },
                &Overrides::default(),
            )
        };
        match text::decode(text.as_bytes()).map(prepare) {
            Ok(Ok(prepared)) => {
                let written = prepared.plan.scenario.to_yaml();
                prepare(written.clone()).unwrap_or_else(|error| panic!("{error}\n{written}"));
            }
            Ok(Err(refusal)) => assert!(!refusal.to_string().is_empty()),
            _ => {}
        }
    });
}

#[test]
fn damaged_files_of_each_kind_crash_nothing() {
    let place = Place::new();
    let texts = ["nginx/hardened.conf", "envoy/hardened-cds.yaml", "keepalived/hardened.conf"];
    let vars = "{port: 1, ipv6: false, priority: 1, address: 1.1.1.1, balancer: é, servers: [{address: 'é:6443', host: é, port: 6443}]}";
    let lds = repository("templates/envoy/stock-lds.yaml").display().to_string();
    let keys = [
        "template: f".to_owned(),
        format!("template: ['{lds}', f]"),
        "replicas: 2, keepalived: {template: f}".to_owned(),
    ];
    for (text, keys) in texts.into_iter().zip(keys) {
        let phases = "[{for: 1s, faults: [reload: {weights: {cp1: 2}}]}]";
        let scenario = format!("{{vars: {vars}, cluster: {{load_balancer: {{{keys}}}}}, phases: {phases}}}");
        let source = Source { label: "s".into(), text: scenario, folder: Folder::Disk(place.0.clone()) };
        let prepare = |text: &str| {
            std::fs::write(place.0.join("f"), format!("#jinja2: trim_blocks: False\n{text}")).unwrap();
            Prepared::new(&source, &Overrides::default()).map(drop).map_err(|error| error.to_string())
        };
        let whole = files(&[&format!("templates/{text}")]);
        assert_eq!(prepare(&whole[0]), Ok(()));
        fuzz(&whole, 100, |text| drop(prepare(text)));
    }
}

#[test]
fn damaged_templates_replies_pages_and_arguments_crash_nothing() {
    let base =
        Prepared::new(&Source::find("lb-custom-template").unwrap()[0], &Overrides::default()).unwrap().plan;
    let addresses = base.topology.addresses();
    fuzz(
        &files(&["scenarios/files/lb-custom-template/haproxy.cfg.tmpl", "templates/haproxy/hardened.cfg"]),
        500,
        |text| {
            use chaos::cluster::balancer::{
                Base, Recipe,
                config::{Conditions, config},
                haproxy::adapt,
            };
            let run_dir = "/run".as_ref();
            let conditions =
                Conditions { addresses: &addresses, run_dir, authority: run_dir, limit: 1024, nofile: None };
            assert_eq!(adapt(text, conditions).text.lines().count(), text.lines().count());
            if let Ok(template) = Template::from_file("t".into(), text) {
                let recipe = Recipe { base: Base::Templates(vec![template]), ..Recipe::initial(&base) };
                let _ = config(&recipe, &base.scenario, conditions).map_err(|error| error.to_string());
            }
        },
    );
    fuzz(
        &files(&["harness/tests/fixtures/haproxy/2.2.txt", "harness/tests/fixtures/haproxy/3.3.txt"]),
        300,
        |text| {
            let _ = (
                master::Processes::parse(text),
                master::maxsock(text),
                text.find("# pxname").map(|at| master::stats(&text[at..])),
            );
        },
    );
    let name = prometheus::WAL_FSYNC;
    let page = format!(
        "{name}_bucket{{le=\"0.001\"}} 1\n{name}_bucket{{le=\"0.002\"}} 5\n{name}_bucket{{le=\"+Inf\"}} 6\n{name}_sum 0.5\n{name}_count 6\n"
    );
    fuzz(&[page], 2000, |text| {
        let _ = calibrate::Page::read("page", text).and_then(|page| calibrate::environment(vec![page]));
    });
    let arguments = [
        "latency.p99{load=a,node=cp1} <= 1m30s",
        "a=1ms..2.5s",
        "a=[1,2],'3'",
        "host.example:5000/a/b:1@sha256:ab",
    ];
    fuzz(&arguments.map(str::to_owned), 5000, |text| {
        let _ = (
            text.parse::<Check>(),
            text.parse::<study::Axis>(),
            text.parse::<study::Range>().map(|range| range.grid(20)),
        );
        let _ = text.parse::<ImageName>().map(|name| name.repository());
    });
}

#[test]
fn damaged_histories_are_refused_or_judged_and_reported() {
    let mut requests = 0;
    let keep = |line: &&str| {
        let is_common = ["request", "balancer", "host"]
            .iter()
            .any(|kind| line.starts_with(&format!("{{\"event\":\"{kind}\"")));
        requests += usize::from(is_common);
        !is_common || requests % 100 == 0
    };
    let history =
        files(&["results/example/history.jsonl"])[0].lines().filter(keep).collect::<Vec<_>>().join("\n");
    let place = Place::new();
    fuzz(&[history], 300, |text| {
        if let Ok(run) =
            Reader::new("h".into(), text.as_bytes()).and_then(|(start, events)| Run::fold(start, events))
        {
            report::write_all(&run, &run.summary(), &place.0).unwrap();
        }
    });
}
