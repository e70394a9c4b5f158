//! Writes histories by hand. Times are seconds.
#![allow(dead_code, reason = "each test binary uses its own part")]

use chaos::{
    history::{Reader, write_line},
    judge::{Run, Summary, Verdict},
    scenario::{Folder, Overrides, Plan, Source},
};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Story(pub Vec<Value>);

pub fn process(role: &str, fds: Value) -> Value {
    json!({"pid": 1, "role": role, "memory": 1000, "fds": fds})
}

impl Story {
    /// A run that has come up well, and has begun its first phase at 10 s.
    pub fn new(scenario: &str) -> Self {
        let source =
            Source { label: "story".into(), text: scenario.into(), folder: Folder::Disk(".".into()) };
        let scenario = Plan::new(&source, &Overrides::default(), chaos::tools::kustomize).unwrap().scenario;
        let start = json!({"nofile": 1000, "maxsock": 500, "memory": 1000});
        let mut story = Self(vec![json!({
            "event": "start", "format": 1, "started": "2026-01-01T00:00:00Z", "command": "chaos run story",
            "backend": "native", "versions": {}, "cores": 2, "scenario": scenario,
        })]);
        story
            .at(
                1.0,
                "projection",
                json!({"config": "the preset", "starts": [start, start], "limit": 1073741816, "cap": null}),
            )
            .at(5.0, "ready", json!({"shaper": "netem"}))
            .census(6.0, [process("master", json!({"pipe": 2})), process("worker", json!({"listener": 1}))])
            .at(7.0, "leader", json!({"node": "cp1", "term": 2}))
            .at(8.0, "objects", json!({"load": "api", "versions": {"a": 1, "b": 2}}))
            .trial(10.0, 0);
        story
    }

    /// Two phases of 5 s, with a check on the first, in which one quick read has worked.
    pub fn checking(check: &str) -> Self {
        let phases = format!("[{{name: one, for: 5s, checks: ['{check}']}}, {{name: two, for: 5s}}]");
        let mut story = Self::new(&format!("phases: {phases}"));
        story.request(10.0, 0.001, json!({"verb": "get"}));
        story
    }

    /// One phase of 10 s, with a program `op` whose two replicas are ready.
    pub fn of_program(keys: &str, check: &str) -> Self {
        let programs = format!("{{op: {{command: [sh], replicas: 2, {keys}}}}}");
        let mut story = Self::new(&format!(
            "{{load: {{}}, programs: {programs}, phases: [{{for: 10s}}], checks: ['{check}']}}"
        ));
        story.replica(9.0, 1, json!("ready")).replica(9.0, 2, json!("ready"));
        story
    }

    pub fn replica(&mut self, t: f64, number: u16, what: Value) -> &mut Self {
        self.at(t, "replica", json!({"program": "op", "node": format!("op-{number}"), "what": what}))
    }

    /// The replica with this number, or with 0 nobody, has the lease for 5 s.
    pub fn holder(&mut self, t: f64, number: u16, version: u64) -> &mut Self {
        let node = (number > 0).then(|| format!("op-{number}"));
        let identity = node.clone().unwrap_or_default();
        self.at(
            t,
            "holder",
            json!({"program": "op", "identity": identity, "node": node, "duration": 5, "version": version}),
        )
    }

    /// By default an update of a pod by op-1 that worked.
    pub fn program_request(&mut self, due: f64, latency: f64, fields: Value) -> &mut Self {
        let call = json!({"verb": "update", "resource": "pods", "namespace": "a", "name": "b"});
        let mut request = json!({"due": due, "program": "op", "replica": "op-1", "call": call, "node": "cp1", "outcome": "ok", "status": 200});
        request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.at(due + latency, "program_request", request)
    }

    /// Ends the run with both replicas ready, unless the story has said otherwise.
    pub fn leave(&mut self) -> &mut Self {
        let t = self.0.iter().filter_map(|event| event["t"].as_f64()).fold(0.0, f64::max);
        let left = json!({"left": {"unready": null, "last_words": ["all is well"]}});
        self.replica(t, 1, left.clone()).replica(t, 2, left).end()
    }

    pub fn at(&mut self, t: f64, event: &str, fields: Value) -> &mut Self {
        let mut line = json!({"event": event, "t": t});
        line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.0.push(line);
        self
    }

    pub fn trial(&mut self, t: f64, phase: usize) -> &mut Self {
        self.at(t, "trial", json!({"phase": phase, "trial": 1}))
    }

    pub fn leader(&mut self, t: f64, node: Option<&str>) -> &mut Self {
        self.at(t, "leader", json!({"node": node, "term": 3}))
    }

    /// The CPU seconds that others and the run used in the second before `t`. The run waited as long as others ran.
    pub fn host(&mut self, t: f64, outside: f64, inside: f64) -> &mut Self {
        self.at(t, "host", json!({"wait": outside, "outside": outside, "inside": inside, "harness": 0}))
    }

    pub fn census<const N: usize>(&mut self, t: f64, processes: [Value; N]) -> &mut Self {
        self.at(t, "census", json!({"processes": processes.to_vec(), "config": "haproxy.cfg"}))
    }

    /// By default an update through cp2 that worked.
    pub fn request(&mut self, due: f64, latency: f64, fields: Value) -> &mut Self {
        let mut request =
            json!({"due": due, "load": "api", "verb": "update", "node": "cp2", "outcome": "ok"});
        request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.at(due + latency, "request", request)
    }

    /// Updates 10 ms apart.
    pub fn requests(&mut self, from: f64, count: usize, latency: f64, outcome: &str) -> &mut Self {
        (0..count).for_each(|index| {
            _ = self.request(from + index as f64 / 100.0, latency, json!({"outcome": outcome}))
        });
        self
    }

    pub fn fault(&mut self, t: f64, injected: bool, healed: Option<bool>) -> &mut Self {
        let id = self.0.len();
        self.at(
            t,
            "fault",
            json!({"id": id, "kind": "netem", "text": "a delay", "nodes": ["cp1"], "at": 0, "lasts": true}),
        );
        self.at(t, "injected", json!({"id": id, "proof": {"confirmed": injected, "note": "seen"}}));
        healed.map(|healed| {
            self.at(t + 0.5, "healed", json!({"id": id, "proof": {"confirmed": healed, "note": "gone"}}))
        });
        self
    }

    /// A fault that was planned for `at` in its trial, and was seen to act and to heal.
    pub fn lasting(&mut self, kind: &str, at: f64, from: f64, until: f64) -> &mut Self {
        let id = self.0.len();
        let proof = json!({"id": id, "proof": {"confirmed": true, "note": "seen"}});
        let text = format!("a {kind}");
        self.at(
            from,
            "fault",
            json!({"id": id, "kind": kind, "text": text, "nodes": ["cp1"], "at": at, "lasts": true}),
        );
        self.at(from, "injected", proof.clone())
            .at(until, "healing", json!({"id": id}))
            .at(until, "healed", proof)
    }

    pub fn failed_upgrade(&mut self, t: f64) -> &mut Self {
        let id = self.0.len();
        let proof = json!({"confirmed": false, "note": "not ready", "evidence": {"failed_upgrade": true}});
        self.at(t, "fault", json!({"id": id, "kind": "restart", "text": "restart", "nodes": ["cp1"], "at": 0, "lasts": false}));
        self.at(t, "injected", json!({"id": id, "proof": proof}))
    }

    /// To a snapshot from half a second into the first phase.
    pub fn restored(&mut self, t: f64, revision: u64, is_unnoticed: bool) -> &mut Self {
        let taken = [10.5, 10.6];
        self.at(t, "restored", json!({"stopped": t - 0.1, "name": "backup", "revision": revision, "taken": taken, "is_unnoticed": is_unnoticed}))
    }

    /// Adds what a sound run ends with, except for what the story has told itself.
    pub fn end(&mut self) -> &mut Self {
        let t = self.0.iter().filter_map(|event| event["t"].as_f64()).fold(0.0, f64::max) + 0.001;
        let count = |story: &Self, name: &str| story.0.iter().filter(|event| event["event"] == name).count();
        if count(self, "load_stopped") == 0 {
            self.at(t, "load_stopped", json!({}));
        }
        if count(self, "objects") < 2 {
            self.at(t, "objects", json!({"load": "api", "versions": {"a": u32::MAX, "b": u32::MAX}}));
        }
        if count(self, "census") < 2 {
            self.census(
                t,
                [process("master", json!({"pipe": 2})), process("worker", json!({"listener": 1}))],
            );
        }
        self.at(t, "end", json!({"cut_short": null}))
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.0
            .iter()
            .for_each(|event| write_line(&mut bytes, &serde_json::from_value(event.clone()).unwrap()));
        bytes
    }

    pub fn run(&self) -> Run {
        let bytes = self.bytes();
        let (start, events) = Reader::new("story".into(), bytes.as_slice()).unwrap();
        Run::fold(start, events).unwrap()
    }

    pub fn judge(&self) -> Judged {
        Judged(self.run().summary())
    }
}

pub struct Judged(pub Summary);

impl Judged {
    #[track_caller]
    pub fn is(&self, verdict: Verdict) -> &Self {
        assert_eq!(self.0.verdict, verdict, "{:#?}\n{:#?}", self.0.checks, self.0.doubts);
        self
    }

    pub fn failed(&self) -> Vec<&str> {
        self.0
            .checks
            .iter()
            .filter(|check| check.verdict == Verdict::Fail)
            .map(|check| &*check.check)
            .collect()
    }

    /// The run fails, on this check and on no other.
    #[track_caller]
    pub fn fails_on(&self, check: &str) -> &Self {
        assert_eq!(self.failed(), [check], "{:#?}", self.0.checks);
        self.is(Verdict::Fail)
    }

    #[track_caller]
    pub fn finds(&self, text: &str) -> &Self {
        self.says(&self.0.findings, text)
    }

    #[track_caller]
    pub fn doubts(&self, text: &str) -> &Self {
        self.says(&self.0.doubts, text)
    }

    /// Some check gives this as the reason for its verdict.
    #[track_caller]
    pub fn explains(&self, text: &str) -> &Self {
        self.says(&self.0.checks.iter().filter_map(|check| check.reason.clone()).collect::<Vec<_>>(), text)
    }

    #[track_caller]
    fn says(&self, sentences: &[String], text: &str) -> &Self {
        let is_said = sentences.iter().any(|sentence| sentence.replace("\n ", "").contains(text));
        assert!(is_said, "expected {text:?} in {sentences:#?}");
        self
    }

    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        self.0.metrics[name].0
    }

    #[track_caller]
    pub fn phase(&self, index: usize, name: &str) -> f64 {
        self.0.phases[index].metrics[name].0
    }
}
