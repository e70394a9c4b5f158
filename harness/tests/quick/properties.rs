//! Seeded property tests. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore further.

use std::time::Duration;

use chaos::{
    history::{Event, Micros, Outcome, Proof, Reader, Request, Traced, Watched, write_line},
    lab::network::{Effect, Impairment, Route, Rules},
    scenario::*,
};
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use crate::story::Story;

fn config() -> ProptestConfig {
    let given = ProptestConfig::default();
    let rng_seed = if given.rng_seed == RngSeed::Random { RngSeed::Fixed(2380) } else { given.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..given }
}

fn node() -> impl Strategy<Value = Node> {
    (1u8..=3).prop_map(Node::control_plane)
}

fn route() -> impl Strategy<Value = Route> {
    (node(), node(), option::of(1u16..3)).prop_map(|(from, to, port)| Route {
        from,
        to,
        port,
        larger_than: None,
    })
}

/// As one fault gives it: one effect, and one port or none.
fn impairment() -> impl Strategy<Value = Impairment> {
    let effect = (0u64..100, 0u32..=100, option::of(1000u64..9000));
    (vec(route(), 1..5), effect).prop_map(|(routes, (delay, loss, rate))| {
        let effect = Effect {
            loss: Percent(loss * 10_000_000),
            rate: rate.map(Bandwidth),
            ..Effect::delay(Duration::from_millis(delay))
        };
        routes.iter().map(|route| (Route { port: routes[0].port, ..*route }, effect.clone())).collect()
    })
}

fn event() -> impl Strategy<Value = Event> {
    let time = || (0u64..1 << 45).prop_map(Micros);
    let outcome = select(vec![Outcome::Ok, Outcome::Error, Outcome::Timeout]);
    let texts = (any::<String>(), option::of(any::<String>()), option::of(any::<String>()));
    prop_oneof![
        ((time(), time(), time()), texts, option::of(node()), outcome, any::<(Option<u16>, Option<u64>)>())
            .prop_map(|((t, due, late), (load, error, object), node, outcome, (status, version))| {
                Event::Request(Request {
                    t,
                    due,
                    late,
                    verb: load.clone(),
                    load,
                    node,
                    outcome,
                    status,
                    error,
                    object,
                    version,
                    retries: status.unwrap_or_default() as u8,
                    protobuf: node.is_some(),
                    gzip: version.is_some(),
                    connecting: late,
                    traced: version.map(|id| Traced { id, by_chance: node.is_some() }),
                })
            }),
        (time(), option::of(node()), any::<u64>()).prop_map(|(t, node, term)| Event::Leader {
            t,
            node,
            term
        }),
        (time(), any::<(u32, bool, String)>(), -1e9..1e9).prop_map(|(t, (id, confirmed, note), value)| {
            Event::Injected { t, id, proof: Proof::new(confirmed, note.clone()).with(&note, value) }
        }),
        (time(), any::<(String, u16, u64)>(), option::of(time())).prop_map(
            |(t, (load, watcher, version), lag)| {
                Event::Watch { t, load, watcher, node: None, what: Watched::Saw { version, lag } }
            }
        ),
        (time(), option::of("(?s).*")).prop_map(|(t, cut_short)| Event::End { t, cut_short }),
    ]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn quantities_read_back_as_they_print(number in 0u64..600_000, scale in 0u32..10, share in 0..=Percent::ALL.0, rate in 0.001..100_000.0) {
        let whole = number * 10u64.pow(scale);
        prop_assert_eq!(Time(Duration::from_nanos(whole)).to_string().parse(), Ok(Time(Duration::from_nanos(whole))));
        prop_assert_eq!(Size(number << (3 * scale)).to_string().parse(), Ok(Size(number << (3 * scale))));
        prop_assert_eq!(Bandwidth(whole + 1000).to_string().parse(), Ok(Bandwidth(whole + 1000)));
        prop_assert_eq!(Percent(share).to_string().parse(), Ok(Percent(share)));
        prop_assert_eq!(Rate(rate).to_string().parse(), Ok(Rate(rate)));
    }

    #[test]
    fn units_mean_what_they_say(minutes in 0u64..600, seconds in 0u64..60, millis in 0u64..1000, gap in " ?") {
        let time = Ok(Time(Duration::from_millis((minutes * 60 + seconds) * 1000 + millis)));
        prop_assert_eq!(&format!("{minutes}m{gap}{seconds}{gap}S{millis}ms").parse(), &time);
        prop_assert_eq!(&format!("{}.{millis:03}s", minutes * 60 + seconds).parse(), &time);
        prop_assert_eq!(format!("{millis}{gap}KiB").parse(), Ok(Size(millis * 1024)));
        prop_assert_eq!(format!("{}/m", 60 * (seconds + 1)).parse(), Ok(Rate(seconds as f64 + 1.0)));
        let bare = (millis + 1).to_string();
        prop_assert!(bare.parse::<Time>().is_err() && bare.parse::<Size>().is_err() && bare.parse::<Percent>().is_err());
    }

    #[test]
    fn a_check_means_what_it_says(
        metric in select(Metric::all().collect::<Vec<_>>()),
        op in 0usize..6,
        (limit, value) in (0u32..5, 0u32..5),
        (load, node) in (option::of("[a-z][a-z0-9-]{0,8}"), option::of(node())),
        gap in " {0,2}",
    ) {
        let allowed = |label: &str| metric.labels().contains(&label);
        let labels = Labels { load: load.filter(|_| allowed("load")), node: node.filter(|_| allowed("node")), ..Labels::default() };
        let pairs = [labels.load.as_ref().map(|load| format!("load{gap}={gap}{load}")), labels.node.map(|node| format!("node={node}"))];
        let pairs = pairs.into_iter().flatten().collect::<Vec<_>>().join(&format!(",{gap}"));
        let braces = if pairs.is_empty() { String::new() } else { format!("{{{pairs}}}") };
        let (unit, scale) = match metric.unit() { Unit::Count | Unit::Cores => ("", 1.0), Unit::Seconds => ("m", 60.0), Unit::Bytes => ("KiB", 1024.0), Unit::Fraction => ("%", 0.01) };
        let sign = ["<", "<=", "==", "!=", ">=", ">"][op];
        let check: Check = format!("{metric}{braces}{gap}{sign}{gap}{limit}{unit}").parse().unwrap();
        prop_assert_eq!((check.metric, &check.labels), (metric, &labels));
        let expected = [value < limit, value <= limit, value == limit, value != limit, value >= limit, value > limit][op];
        prop_assert_eq!(check.holds(f64::from(value) * scale), expected);
        prop_assert_eq!(check.to_string().parse(), Ok(check));
    }

    #[test]
    fn no_text_panics_a_parser(text in "(errors|latency.p99|phases: |1|)[ -~µé\n]{0,40}") {
        let source = Source { label: "s".into(), text: text.clone(), folder: Folder::Disk(".".into()) };
        let refusals = [text.parse::<Check>().err(), text.parse::<Time>().err(), text.parse::<Rate>().err(), text.parse::<Node>().err()];
        let refusals = refusals.into_iter().flatten().chain(Plan::new(&source, &Overrides::default(), chaos::tools::kustomize).err().map(|error| error.to_string()));
        prop_assert!(refusals.into_iter().all(|message| !message.is_empty()));
    }

    #[test]
    fn each_packet_meets_the_sum_of_the_faults_that_name_it(faults in vec(impairment(), 0..6), packet in route()) {
        let names_it = |route: &Route| (route.from, route.to) == (packet.from, packet.to) && (route.port.is_none() || route.port == packet.port);
        let effects: Vec<&Effect> = faults.iter().flatten().filter(|(route, _)| names_it(route)).map(|(_, effect)| effect).collect();
        // In either order.
        for rules in [Rules::of(&(0..).zip(faults.iter().cloned()).collect()), Rules::of(&(0..).zip(faults.iter().rev().cloned()).collect())] {
            prop_assert_eq!(rules.matching(packet).is_some(), !effects.is_empty());
            let met = rules.matching(packet).map(|(_, effect)| effect.clone()).unwrap_or_default();
            prop_assert_eq!(met.delay, effects.iter().map(|effect| effect.delay).sum::<Duration>());
            prop_assert_eq!(met.rate, effects.iter().filter_map(|effect| effect.rate).min());
            let survival: f64 = effects.iter().map(|effect| 1.0 - effect.loss.fraction()).product();
            prop_assert!((1.0 - met.loss.fraction() - survival).abs() < 1e-6);
            prop_assert_eq!(met.drops_all(), effects.iter().any(|effect| effect.drops_all()));
        }
    }

    #[test]
    fn a_history_reads_back_and_up_to_a_torn_last_line(events in vec(event(), 1..20), cut in any::<prop::sample::Index>()) {
        let mut story = Story::new("phases: [{for: 1s}]");
        story.0.truncate(1);
        let mut bytes = story.bytes();
        let header = bytes.len();
        let ends: Vec<usize> = events.iter().map(|event| { write_line(&mut bytes, event); bytes.len() - 1 }).collect();
        for length in [bytes.len(), header + cut.index(bytes.len() - header)] {
            let read: Vec<Event> = Reader::new("h".into(), &bytes[..length]).unwrap().1.map(Result::unwrap).collect();
            prop_assert_eq!(&read[..], &events[..ends.iter().filter(|end| **end <= length).count()]);
        }
    }
}

#[test]
fn a_broken_line_or_a_later_format_is_refused_by_name() {
    let text = String::from_utf8(Story::new("phases: [{for: 1s}]").bytes()).unwrap();
    let broken = text.replace("\"ready\"", "ready");
    let error = Reader::new("h".into(), broken.as_bytes()).unwrap().1.find_map(Result::err).unwrap();
    assert!(error.to_string().starts_with("h:3: this is not an event"), "{error}");
    let later = text.replace("\"format\":1", "\"format\":2");
    assert!(Reader::new("h".into(), later.as_bytes()).err().unwrap().to_string().contains("upgrade chaos"));
}
