//! The checker against a search through every order, on histories small enough for that.

use fastrand::Rng;
use serde_json::json;

use crate::judge::story::Story;

/// `a` is there from the start and is updated. `b` is there and is deleted. `c` is created and deleted.
const OBJECTS: [&str; 3] = ["a", "b", "c"];
const C: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Answer {
    Version(u64),
    Deleted,
    NotFound,
    None,
}

#[derive(Clone, Copy, Debug)]
struct Call {
    sent: u32,
    end: u32,
    verb: &'static str,
    object: usize,
    answer: Answer,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Unborn,
    At(u64),
    Gone,
}

#[derive(Clone, Copy)]
struct Store {
    revision: u64,
    objects: [Life; 3],
}

const START: Store = Store { revision: 2, objects: [Life::At(1), Life::At(2), Life::Unborn] };

impl Store {
    fn write(mut self, object: usize, version: u64) -> Self {
        self.revision = version;
        self.objects[object] = Life::At(version);
        self
    }

    /// The store after a call, if the call could have had its answer.
    fn after(mut self, call: &Call) -> Option<Self> {
        let life = self.objects[call.object];
        let exists = matches!(life, Life::At(_));
        match (call.verb, call.answer) {
            ("list", Answer::Version(version)) => {
                (version >= self.revision).then_some(Self { revision: version, ..self })
            }
            ("get", Answer::Version(version)) => (life == Life::At(version)).then_some(self),
            (verb, Answer::Version(version)) => {
                let can = if verb == "create" { life == Life::Unborn } else { exists };
                (can && version > self.revision).then(|| self.write(call.object, version))
            }
            (_, Answer::NotFound) => (!exists).then_some(self),
            ("delete", _) => {
                self.objects[call.object] = Life::Gone;
                exists.then_some(self)
            }
            _ => Some(self),
        }
    }
}

/// Tries every order. Writes with no answer, and other people's, may make any version that some get returned.
fn is_linearizable(store: Store, left: &[Call], all: &[Call]) -> bool {
    let answered = || left.iter().filter(|call| call.answer != Answer::None);
    let Some(deadline) = answered().map(|call| call.end).min() else { return true };
    let by_a_call = left.iter().enumerate().filter(|(_, call)| call.sent <= deadline).any(|(index, call)| {
        let rest = [&left[..index], &left[index + 1..]].concat();
        store.after(call).is_some_and(|store| is_linearizable(store, &rest, all))
    });
    let may_be_born = |object: usize| {
        let is_acknowledged = all.iter().any(|call| call.verb == "create" && call.answer != Answer::None);
        store.objects[object] == Life::Unborn && !is_acknowledged
    };
    let by_another = || {
        answered().any(|call| match (call.verb, call.answer) {
            ("get", Answer::Version(version)) if version > store.revision => {
                let can = matches!(store.objects[call.object], Life::At(_)) || may_be_born(call.object);
                can && is_linearizable(store.write(call.object, version), left, all)
            }
            // At a revision that no call names.
            ("delete", Answer::Deleted) if may_be_born(call.object) => {
                let mut born = store;
                born.objects[call.object] = Life::At(0);
                is_linearizable(born, left, all)
            }
            _ => false,
        })
    };
    by_a_call || by_another()
}

/// What a sound store would answer, with up to two answers then changed.
fn history(random: &mut Rng) -> Vec<Call> {
    let mut store = START;
    let mut calls: Vec<Call> = Vec::new();
    for instant in (1..=random.u32(2..8)).map(|step| 100 * step + 300) {
        let is_created = calls.iter().any(|call| call.verb == "create");
        let (verb, object) = match random.u32(..8) {
            0 | 1 => ("update", 0),
            2 if !is_created => ("create", C),
            3 => ("delete", random.usize(1..3)),
            4 => ("list", 0),
            _ => ("get", random.usize(..3)),
        };
        let mut answer = match (verb, store.objects[object]) {
            ("list", _) => Answer::Version(store.revision),
            ("create" | "update", _) => Answer::Version(store.revision + random.u64(1..3)),
            ("get", Life::At(version)) => Answer::Version(version),
            ("delete", Life::At(_)) => Answer::Deleted,
            _ => Answer::NotFound,
        };
        let reach = if random.bool() { 40 } else { 290 };
        let call = Call {
            sent: instant - random.u32(1..reach),
            end: instant + random.u32(1..reach),
            verb,
            object,
            answer,
        };
        let is_unanswered = !matches!(verb, "get" | "list") && random.u32(..4) == 0;
        if !is_unanswered || random.bool() {
            store = store.after(&call).unwrap_or(store);
        }
        if is_unanswered {
            answer = Answer::None;
        }
        calls.push(Call { answer, ..call });
    }
    for _ in 0..random.u32(..3) {
        let index = random.usize(..calls.len());
        let call = &mut calls[index];
        call.answer = match call.verb {
            "delete" if random.bool() => Answer::Deleted,
            "delete" => Answer::NotFound,
            "get" | "update" if random.u32(..4) == 0 => Answer::NotFound,
            _ => Answer::Version(random.u64(1..store.revision + 3)),
        };
    }
    calls.sort_by_key(|call| call.end);
    calls
}

fn violations(start: &Story, calls: &[Call]) -> f64 {
    let mut story = start.clone();
    for call in calls {
        let mut fields = match call.answer {
            Answer::Version(version) => json!({"version": version}),
            Answer::Deleted => json!({"status": 200}),
            Answer::NotFound => json!({"outcome": "error", "status": 404}),
            Answer::None => json!({"outcome": "timeout"}),
        };
        fields["verb"] = call.verb.into();
        fields["object"] = OBJECTS[call.object].into();
        story.request(10.0 + f64::from(call.sent) / 100.0, f64::from(call.end - call.sent) / 100.0, fields);
    }
    story.run().value(crate::scenario::Metric::Violations, crate::judge::Scope::Run)
}

#[test]
fn the_checker_agrees_with_brute_force() {
    let start = Story::new("phases: [{for: 1s}]");
    let mut broken = 0;
    for seed in 0..4000 {
        let calls = history(&mut Rng::with_seed(seed));
        let is_sound = is_linearizable(START, &calls, &calls);
        assert_eq!(violations(&start, &calls) == 0.0, is_sound, "seed {seed}: {calls:#?}");
        broken += u32::from(!is_sound);
    }
    assert!((1000..3000).contains(&broken), "{broken} of the histories were broken");
}
