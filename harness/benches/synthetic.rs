//! A history of any length, with the shape of a real one: three phases, the default mix, and rare hung writes.

use chaos::{
    history::{Event, Micros, Outcome, Request},
    scenario::Node,
};
use serde_json::json;

/// At 1000 requests a second.
pub fn events(requests: u64) -> impl Iterator<Item = Event> {
    let event = |value| serde_json::from_value::<Event>(value).unwrap();
    let scenario = json!({"name": "synthetic", "phases": [{"name": "a", "for": "1h"}, {"name": "b", "for": "1h"}, {"name": "c", "for": "1h"}]});
    let objects = move |t: Micros, versions: &[u64]| {
        let versions =
            versions.iter().enumerate().map(|(object, version)| (format!("chaos-0-{object}"), *version));
        Event::Objects { t, load: "api".to_owned(), versions: versions.collect() }
    };
    let opening = [
        json!({"event": "start", "format": 1, "started": "2026-01-01T00:00:00Z", "command": "", "backend": "native", "versions": {}, "cores": 2, "scenario": scenario}),
        json!({"event": "leader", "t": 0, "node": "cp1", "term": 2}),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut versions: Vec<u64> = (1..=50).collect();
    let first_read = objects(Micros(0), &versions);
    let body = (0..requests).flat_map(move |number| {
        let t = Micros(10_000_000 + number * 1000);
        let (verb, object) = (["update", "get", "list"][[0, 0, 0, 0, 0, 0, 1, 1, 1, 2][random.usize(..10)]], random.usize(..50));
        let hangs = verb == "update" && random.u32(..20_000) == 0;
        let latency = if hangs { 7_000_000 } else { (2000.0 / random.f64().max(1e-6).powf(0.4)) as u64 + random.u64(..4000) };
        if verb == "update" && !hangs {
            versions[object] = number + 51;
        }
        let request = Request {
            t,
            due: t - Micros(latency),
            late: Micros(random.u64(20..200)),
            load: "api".to_owned(),
            verb: verb.to_owned(),
            node: Some(Node::control_plane(1 + (number % 3) as u8)),
            outcome: if hangs { Outcome::Error } else { Outcome::Ok },
            status: Some(if hangs { 500 } else { 200 }),
            error: hangs.then(|| "500 etcdserver: request timed out".to_owned()),
            object: (verb != "list").then(|| format!("chaos-0-{object}")),
            version: (!hangs).then_some(if verb == "list" { number + 50 } else { versions[object] }),
            ..Request::default()
        };
        let third = requests.div_ceil(3);
        let trial = (number % third == 0).then_some(Event::Trial { t, phase: (number / third) as usize, trial: 1 });
        let processes = || json!([{"pid": 7, "role": "worker", "memory": 12_000_000 + number % 9973, "fds": {"socket": 12}}]);
        let gauge = (number % 250 == 0).then(|| event(json!({"event": "balancer", "t": t, "processes": processes(), "backends_up": 3})));
        let last_read = (number + 1 == requests).then(|| objects(t, &versions));
        trial.into_iter().chain(gauge).chain([Event::Request(request)]).chain(last_read)
    });
    opening
        .map(event)
        .into_iter()
        .chain([first_read])
        .chain(body)
        .chain([Event::End { t: Micros(10_000_000 + requests * 1000), cut_short: None }])
}
