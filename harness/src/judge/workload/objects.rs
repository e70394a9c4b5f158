//! Takes out of objects what differs between any two plays, so that the rest can be compared.

use std::collections::HashMap;

use serde_json::Value;

use super::shape::Shape;
use crate::{
    history::Objects,
    scenario::{FieldPath, Mask},
};

/// What the apiserver counts or keeps for itself.
const BOOKKEEPING: [&str; 3] = ["resourceVersion", "generation", "managedFields"];
/// What the cluster draws from so few values that some plays in a row may well agree.
const DRAWN: [(&str, &str); 2] = [("Pod", "/spec/nodeName"), ("Pod", "/status/hostIP")];

/// `Deployment`, of `Deployment.apps default/web`.
pub(super) fn kind_of(name: &str) -> &str {
    name.split([' ', '.']).next().unwrap_or_default()
}

pub(super) fn is_masked(name: &str, masks: &[Mask]) -> bool {
    masks.iter().any(|mask| mask.field.is_none() && mask.kind.as_deref() == Some(kind_of(name)))
}

fn masked(name: &str, object: &Value, masks: &[Mask]) -> Value {
    let mut object = object.clone();
    let applies = |mask: &&Mask| mask.kind.as_ref().is_none_or(|kind| kind == kind_of(name));
    masks.iter().filter(applies).flat_map(|mask| &mask.field).for_each(|field| field.remove(&mut object));
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
    }
    object
}

/// The first field in which an object has changed, as a mask would name it. None if the masks cover them all.
pub fn changed_field(name: &str, before: &Value, after: &Value, masks: &[Mask]) -> Option<String> {
    if is_masked(name, masks) {
        return None;
    }
    let [before, after] = [before, after].map(|object| masked(name, object, masks));
    let first = Shape::of(&before).misses(&after, &FieldPath::default()).into_iter().next()?;
    Some(format!("{} {}", kind_of(name), first.field).trim_end().to_owned())
}

/// All that exist, of those that any play has touched.
pub(super) fn comparable(objects: &Objects, originals: &Objects, masks: &[Mask]) -> Objects {
    let untouched = originals.iter().filter(|(name, _)| !objects.contains_key(*name));
    let all =
        objects.iter().chain(untouched).filter(|(name, object)| !object.is_null() && !is_masked(name, masks));
    let uids: HashMap<&str, &String> =
        all.clone().filter_map(|(name, object)| Some((object["metadata"]["uid"].as_str()?, name))).collect();
    let settle = |(name, original): (&String, &Value)| {
        let mut object = masked(name, original, masks);
        for (_, pointer) in DRAWN.iter().filter(|(kind, _)| *kind == kind_of(name)) {
            object.pointer_mut(pointer).into_iter().for_each(|field| *field = "(drawn)".into());
        }
        object["metadata"]["uid"].take();
        generalise(&mut object, &original["metadata"]["generation"], &uids);
        (name.clone(), object)
    };
    all.map(settle).collect()
}

fn is_uid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

fn is_time(text: &str) -> bool {
    text.len() >= 19 && text.parse::<jiff::civil::DateTime>().is_ok()
        || text.parse::<jiff::Timestamp>().is_ok()
}

/// Puts what a time, a uid or a generation means in its place, and drops what is empty.
fn generalise(value: &mut Value, generation: &Value, uids: &HashMap<&str, &String>) {
    match value {
        Value::String(text) if is_time(text) => *text = "(a time)".to_owned(),
        Value::String(text) if is_uid(text) => {
            *text =
                uids.get(text.as_str()).map_or("(a uid)".to_owned(), |name| format!("(the uid of {name})"));
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| generalise(item, generation, uids));
            // Conditions are in the order in which they came about.
            items.sort_by_key(|item| item["type"].as_str().map(str::to_owned));
        }
        Value::Object(fields) => {
            if let Some(observed) =
                fields.get_mut("observedGeneration").filter(|observed| observed.is_number())
            {
                *observed = if observed == generation { "(current)" } else { "(behind)" }.into();
            }
            fields.values_mut().for_each(|field| generalise(field, generation, uids));
            fields.retain(|_, field| match field {
                Value::Null => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty(),
                _ => true,
            });
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn times_uids_and_generations_are_compared_by_what_they_mean() {
        let uid = "0f8fad5b-d9cb-469f-a165-70867728950e";
        let object = json!({
            "metadata": {"uid": uid, "generation": 4, "resourceVersion": "9", "annotations": {}},
            "status": {
                "observedGeneration": 3, "at": "2026-01-02T03:04:05Z", "naive": "2026-01-02T03:04:05.678", "day": "20260102",
                "own": uid, "other": uid.replace('0', "1"),
            },
        });
        let status = json!({
            "observedGeneration": "(behind)", "at": "(a time)", "naive": "(a time)", "day": "20260102",
            "own": "(the uid of A a)", "other": "(a uid)",
        });
        let objects = comparable(&[("A a".to_owned(), object)].into(), &Objects::new(), &[]);
        assert_eq!(objects["A a"], json!({"status": status}));
    }

    #[test]
    fn a_change_counts_unless_a_mask_covers_it() {
        let object = |count: u32| json!({"metadata": {"resourceVersion": count}, "list": [{"count": count}]});
        let changed =
            |mask: &str| changed_field("A.b.io a", &object(1), &object(2), &[mask.parse().unwrap()]);
        for mask in ["A", "list.count", "A list[*].count", "list[0]"] {
            assert_eq!(changed(mask), None, "{mask}");
        }
        for mask in ["B", "B list.count", "count", "list[1]"] {
            assert_eq!(changed(mask).unwrap(), "A list[0].count", "{mask}");
        }
    }
}
