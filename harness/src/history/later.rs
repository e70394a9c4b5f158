//! What a later release wrote and this one does not know: it is skipped, and the result says so.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    mem::{Discriminant, discriminant},
};

use serde::Deserialize;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{BalancerRole, Event, Leased, Micros, Outcome, Played, ReplicaState, Watched};
use crate::scenario::Scenario;

/// Keys are looked at in this many events of each kind. In all of them, it would treble the time to read a history.
const LOOKED_AT: u32 = 100;
/// Of each of the two kinds of note.
const MOST_NOTES: usize = 20;
const MOST_SCENARIO_KEYS: usize = 1000;
/// The parts of a scenario that say what is measured and what it is held to.
const JUDGED: [&str; 7] = ["checks", "phases", "load", "programs", "verify", "workload", "hunt"];

#[derive(Default)]
pub(super) struct Skipped {
    /// A caveat or a doubt for each thing, which the reader hands on as events.
    pub notes: VecDeque<Event>,
    caveats: HashSet<String>,
    doubts: HashSet<String>,
    counts: HashMap<Discriminant<Event>, u32>,
}

impl Skipped {
    fn note(&mut self, what: String, may_bear: bool) {
        let known = if may_bear { &mut self.doubts } else { &mut self.caveats };
        if known.len() == MOST_NOTES || !known.insert(what.clone()) {
            return;
        }
        let t = Micros(0);
        let text = format!("This release of chaos skipped {what}, which it does not know.");
        self.notes.push_back(if may_bear {
            Event::Doubt {
                t,
                text: text + " That could bear on a check, either way: judge it with a later chaos.",
                load: None,
            }
        } else {
            Event::Caveat { t, text }
        });
    }

    /// Notes the keys of a line that are not in the event which was read from it.
    pub fn keys(&mut self, line: &[u8], event: &Event) {
        let count = self.counts.entry(discriminant(event)).or_default();
        if *count == LOOKED_AT {
            return;
        }
        *count += 1;
        let given: Value = serde_json::from_slice(line).unwrap_or_default();
        let read = serde_json::to_value(event).unwrap_or_default();
        let name = read["event"].as_str().unwrap_or_default();
        let is_critical = given["critical"] == true;
        // The scenario is read strictly.
        for key in unread_keys(&given, &read).iter().filter(|key| !key.starts_with("scenario.")) {
            self.note(format!("the key `{key:.60}` of `{name}` events"), is_critical);
        }
    }

    /// For a line whose event has an unknown name.
    pub fn event(&mut self, line: &[u8]) {
        let event: Value = serde_json::from_slice(line).unwrap_or_default();
        let name = event["event"].as_str().unwrap_or_default();
        self.note(format!("the `{name:.60}` events"), event["critical"] == true || !event["load"].is_null());
    }

    /// For a line that could not be read: what can be had of it, or `None` if it is damaged.
    pub fn salvage(&mut self, line: &[u8]) -> Option<Event> {
        let mut event: Value = serde_json::from_slice(line).ok()?;
        let name = event["event"].as_str()?.to_owned();
        let (key, is_known) = match name.as_str() {
            "start" => {
                let paths = prune(event.get_mut("scenario")?)?;
                let start = Event::deserialize(event).ok()?;
                for path in paths {
                    let may_bear = JUDGED.contains(&path[0].as_str());
                    self.note(format!("the scenario's `{:.100}`", path.join(".")), may_bear);
                }
                return Some(start);
            }
            "request" | "sample" | "program_request" => {
                ("outcome", Outcome::deserialize(event.get("outcome")?).is_ok())
            }
            "watch" => ("what", Watched::deserialize(event.get("what")?).is_ok()),
            "lease" => ("what", Leased::deserialize(event.get("what")?).is_ok()),
            "replica" => ("what", ReplicaState::deserialize(event.get("what")?).is_ok()),
            "workload" => ("what", Played::deserialize(event.get("what")?).is_ok()),
            "balancer" | "census" => {
                let mut roles = event["processes"].as_array()?.iter().map(|process| &process["role"]);
                let role = roles.find(|role| BalancerRole::deserialize(*role).is_err())?.as_str()?;
                self.note(format!("the `{name}` events with a process in the role `{role:.60}`"), true);
                return Some(Event::Unknown);
            }
            // These have words to which a later release may add, and bear on no check.
            "log" | "process" | "connections" | "unobserved" if event["t"].is_number() => {
                self.note(format!("some of the `{name}` events"), false);
                return Some(Event::Unknown);
            }
            _ => return None,
        };
        let word = event[key].as_str().or_else(|| Some(event[key].as_object()?.keys().next()?))?;
        (!is_known).then(|| self.note(format!("the `{name}` events with the {key} `{word:.60}`"), true))?;
        Some(Event::Unknown)
    }
}

/// The paths, such as `proof.partial`, that one value has and the other lacks.
fn unread_keys(given: &Value, read: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for (key, value) in given.as_object().into_iter().flatten().filter(|(_, value)| !is_empty(value)) {
        match read.get(key) {
            Some(inner) => paths.extend(unread_keys(value, inner).iter().map(|path| format!("{key}.{path}"))),
            None => paths.push(key.clone()),
        }
    }
    paths
}

/// Such a value is left out when an event is written.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        other => *other == 0,
    }
}

/// Takes out of a scenario the least that makes it readable, and gives the paths of that.
fn prune(scenario: &mut Value) -> Option<Vec<Vec<String>>> {
    let mut removed = Vec::new();
    for _ in 0..MOST_SCENARIO_KEYS {
        let Err(error) = serde_path_to_error::deserialize::<_, Scenario>(&*scenario) else {
            return Some(removed);
        };
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => Some(index.to_string()),
            Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
            Segment::Unknown => None,
        };
        let path: Vec<String> = error.path().iter().map_while(step).collect();
        let (last, above) = path.split_last()?;
        let parent = above.iter().try_fold(&mut *scenario, |value, step| match value {
            Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
            other => other.get_mut(step),
        })?;
        match parent {
            // Events name a phase by its place in the list.
            Value::Array(items) if above != ["phases"] => items.remove(last.parse().ok()?),
            other => other.as_object_mut()?.shift_remove(last)?,
        };
        // A fault or a load that has lost its only key goes too, and is named by that key.
        if !removed
            .last()
            .is_some_and(|inner: &Vec<String>| inner.len() > path.len() && inner.starts_with(&path))
        {
            removed.push(path);
        }
    }
    None
}
