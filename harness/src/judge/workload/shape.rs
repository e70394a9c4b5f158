//! What several values have in common, and how another departs from that.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::scenario::FieldPath;

/// Of a value as a difference shows it.
const WIDEST: usize = 120;

#[derive(Clone, Debug)]
pub enum Shape {
    /// It is there, and varies.
    Any,
    Exactly(Value),
    /// Text that varies, but has always had these words, and perhaps has never been empty.
    Text {
        words: BTreeSet<String>,
        is_filled: bool,
    },
    /// An open one has had keys that come and go, and may have any others.
    Map {
        fields: BTreeMap<String, Shape>,
        is_open: bool,
    },
    /// In any order.
    List(Vec<Shape>),
}

/// A field that is not as it should be. None is a field that is not there.
pub struct Miss {
    pub field: FieldPath,
    pub expected: Option<String>,
    pub found: Option<String>,
}

fn shown(value: &Value) -> String {
    let text = value.to_string();
    if text.chars().count() > WIDEST { format!("{text:.WIDEST$}…") } else { text }
}

/// Those with a digit are left out, since a time or a count may stay the same for a few plays. Base64 is one word.
fn words_of(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"+/-_".contains(c));
    words
        .filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()))
        .map(str::to_owned)
        .collect()
}

/// Gives each value the index of a shape of its own, the best fits first. Values that are left over get None.
pub fn pair(shapes: &[Shape], values: &[&Value]) -> Vec<Option<usize>> {
    let distance =
        |shape: usize, value: usize| shapes[shape].misses(values[value], &FieldPath::default()).len();
    let common = shapes.len().min(values.len());
    if shapes.len() == values.len() && (0..common).all(|place| distance(place, place) == 0) {
        return (0..common).map(Some).collect();
    }
    let pairs = (0..shapes.len()).flat_map(|shape| (0..values.len()).map(move |value| (shape, value)));
    let mut pairs: Vec<_> =
        pairs.map(|(shape, value)| (distance(shape, value), shape.abs_diff(value), shape, value)).collect();
    pairs.sort_unstable();
    let mut paired = vec![None; values.len()];
    let mut is_taken = vec![false; shapes.len()];
    for (_, _, shape, value) in pairs {
        if !is_taken[shape] && paired[value].is_none() {
            is_taken[shape] = true;
            paired[value] = Some(shape);
        }
    }
    paired
}

impl Shape {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Object(fields) => {
                let fields = fields.iter().map(|(key, field)| (key.clone(), Self::of(field)));
                Self::Map { fields: fields.collect(), is_open: false }
            }
            Value::Array(items) => Self::List(items.iter().map(Self::of).collect()),
            other => Self::Exactly(other.clone()),
        }
    }

    /// Widens it until the value fits too.
    pub fn admit(&mut self, value: &Value) {
        match (&mut *self, value) {
            (Self::Exactly(known), _) if known == value => {}
            (Self::Exactly(Value::String(known)), Value::String(_)) => {
                *self = Self::Text { words: words_of(known), is_filled: !known.is_empty() };
                self.admit(value);
            }
            (Self::Text { words, is_filled }, Value::String(text)) => {
                *words = &*words & &words_of(text);
                *is_filled &= !text.is_empty();
            }
            (Self::Map { fields, is_open }, Value::Object(others)) => {
                *is_open |=
                    fields.len() != others.len() || others.keys().any(|key| !fields.contains_key(key));
                fields.retain(|key, shape| others.get(key).map(|other| shape.admit(other)).is_some());
            }
            (Self::List(shapes), Value::Array(items)) if shapes.len() == items.len() => {
                let paired = pair(shapes, &items.iter().collect::<Vec<_>>());
                paired.into_iter().flatten().zip(items).for_each(|(shape, item)| shapes[shape].admit(item));
            }
            _ => *self = Self::Any,
        }
    }

    pub fn misses(&self, value: &Value, field: &FieldPath) -> Vec<Miss> {
        let miss = |field: FieldPath, expected: Option<&Self>, found: Option<&Value>| Miss {
            field,
            expected: expected.map(|shape| shape.described(found)),
            found: found.map(shown),
        };
        match (self, value) {
            (Self::Any, _) => Vec::new(),
            (Self::Exactly(known), _) if known == value => Vec::new(),
            (Self::Text { words, is_filled }, Value::String(text))
                if words.is_subset(&words_of(text)) && !(*is_filled && text.is_empty()) =>
            {
                Vec::new()
            }
            (Self::Map { fields, is_open }, Value::Object(others)) => {
                let known = fields.iter().flat_map(|(key, shape)| match others.get(key) {
                    Some(other) => shape.misses(other, &field.with_key(key)),
                    None => vec![miss(field.with_key(key), Some(shape), None)],
                });
                let unknown = others.iter().filter(|(key, _)| !is_open && !fields.contains_key(*key));
                known
                    .chain(unknown.map(|(key, other)| miss(field.with_key(key), None, Some(other))))
                    .collect()
            }
            (Self::List(shapes), Value::Array(items)) if shapes.len() == items.len() => {
                let paired =
                    pair(shapes, &items.iter().collect::<Vec<_>>()).into_iter().flatten().enumerate();
                paired
                    .flat_map(|(index, shape)| shapes[shape].misses(&items[index], &field.with_index(index)))
                    .collect()
            }
            (Self::List(shapes), Value::Array(items)) => vec![Miss {
                field: field.clone(),
                expected: Some(format!("of {}", shapes.len())),
                found: Some(format!("a list of {} ({})", items.len(), shown(value))),
            }],
            _ => vec![miss(field.clone(), Some(self), Some(value))],
        }
    }

    /// For a reader who has found this in its place.
    fn described(&self, found: Option<&Value>) -> String {
        match self {
            Self::Any => "some value".to_owned(),
            Self::Text { words, .. } => {
                let lacking =
                    found.and_then(Value::as_str).and_then(|text| (words - &words_of(text)).pop_first());
                lacking.map_or("some text".to_owned(), |word| format!("text with {}", shown(&word.into())))
            }
            _ => shown(&self.example()),
        }
    }

    fn example(&self) -> Value {
        match self {
            Self::Any | Self::Text { .. } => "…".into(),
            Self::Exactly(value) => value.clone(),
            Self::Map { fields, .. } => {
                fields.iter().map(|(key, shape)| (key.clone(), shape.example())).collect()
            }
            Self::List(shapes) => shapes.iter().map(Self::example).collect(),
        }
    }

    /// The fields that are not compared, or not in full.
    pub fn varying(&self, field: &FieldPath) -> Vec<String> {
        match self {
            Self::Any | Self::Text { .. } => vec![field.to_string()],
            Self::Exactly(_) => Vec::new(),
            Self::Map { fields, is_open } => {
                let inner = fields.iter().flat_map(|(key, shape)| shape.varying(&field.with_key(key)));
                is_open.then(|| format!("further keys of {field}")).into_iter().chain(inner).collect()
            }
            Self::List(shapes) => shapes.iter().flat_map(|shape| shape.varying(field)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn missed(learnt: &[Value], value: Value) -> Vec<String> {
        let mut shape = Shape::of(&learnt[0]);
        learnt.iter().for_each(|value| shape.admit(value));
        assert!(learnt.iter().all(|value| shape.misses(value, &FieldPath::default()).is_empty()));
        shape.misses(&value, &FieldPath::default()).iter().map(|miss| miss.field.to_string()).collect()
    }

    #[test]
    fn only_what_has_varied_may_vary() {
        let learnt =
            [json!({"a": 1, "b": 1, "c": {"k": 0, "x": 1}}), json!({"a": 1, "b": 2, "c": {"k": 0, "y": 1}})];
        assert_eq!(missed(&learnt, json!({"a": 1, "b": [], "c": {"k": 0, "z": 1}})), [""; 0]);
        assert_eq!(missed(&learnt, json!({"a": "1", "c": {}, "d": 1})), ["a", "b", "c.k", "d"]);
    }

    #[test]
    fn a_lists_order_does_not_matter_and_its_length_does() {
        let item = |(a, b): &(&str, u32)| json!({"a": a, "b": b, "c": a});
        let list = |items: &[(&str, u32)]| json!({"l": items.iter().map(item).collect::<Value>()});
        let learnt = [list(&[("x", 1), ("y", 2)]), list(&[("y", 3), ("x", 1)])];
        assert_eq!(missed(&learnt, list(&[("y", 9), ("x", 1)])), [""; 0]);
        assert_eq!(missed(&learnt, list(&[("y", 9), ("x", 2)])), ["l[1].b"]);
        assert_eq!(missed(&learnt, list(&[("x", 1), ("y", 2), ("y", 2)])), ["l"]);
    }

    #[test]
    fn text_that_varies_keeps_its_steady_words_and_is_not_empty() {
        let object = |token: &str, conf: &str| json!({"token": token, "conf": conf});
        let learnt = [object("a1", "at=10:01 tls=on id=abc"), object("b2", "at=10:02 tls=on id=def")];
        assert_eq!(missed(&learnt, object("zz", "at=11:00 tls=on id=ghi")), [""; 0]);
        assert_eq!(missed(&learnt, object("", "at=10:03 tls=off id=abc")), ["conf", "token"]);
    }
}
