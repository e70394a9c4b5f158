//! The way to a field of an object, such as `spec.containers[0].image` or `metadata.labels["example.com/tier"]`.

use std::{fmt, str::FromStr};

use serde_json::{Value, json};

use super::forms::written_as_text;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Key(String),
    Index(usize),
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_/".contains(c)
}

impl FieldPath {
    /// None also for a null.
    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        object.pointer(&self.pointer()).filter(|value| !value.is_null())
    }

    /// Makes the keys on the way. None if the way leads through a scalar, or through an item that is not there.
    pub fn set(&self, object: &mut Value, value: Value) -> Option<()> {
        let field = self.0.iter().try_fold(object, |parent, segment| match segment {
            Segment::Key(key) => (parent.is_object() || parent.is_null()).then(|| &mut parent[key]),
            Segment::Index(index) => parent.get_mut(index),
        })?;
        *field = value;
        Some(())
    }

    /// Takes the field out. A key that meets a list is looked for in each of its items.
    pub fn remove(&self, object: &mut Value) {
        fn remove(path: &[Segment], value: &mut Value) {
            match (path, value) {
                ([], value) => *value = Value::Null,
                ([Segment::Key(_), ..], Value::Array(items)) => {
                    items.iter_mut().for_each(|item| remove(path, item));
                }
                ([Segment::Key(key), rest @ ..], value) => {
                    value.get_mut(key).into_iter().for_each(|field| remove(rest, field));
                }
                ([Segment::Index(index), rest @ ..], value) => {
                    value.get_mut(index).into_iter().for_each(|item| remove(rest, item));
                }
            }
        }
        remove(&self.0, object);
    }

    pub fn with_key(&self, key: &str) -> Self {
        Self([&self.0[..], &[Segment::Key(key.to_owned())]].concat())
    }

    pub fn with_index(&self, index: usize) -> Self {
        Self([&self.0[..], &[Segment::Index(index)]].concat())
    }

    /// A JSON patch that sets the field.
    pub fn patch(&self, value: &Value) -> Value {
        let op = if matches!(self.0.last(), Some(Segment::Index(_))) { "replace" } else { "add" };
        json!([{"op": op, "path": self.pointer(), "value": value}])
    }

    fn pointer(&self) -> String {
        let step = |segment: &Segment| match segment {
            Segment::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Segment::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(step).collect()
    }
}

/// Splits off `.key`, `[0]` or `["key"]`.
fn segment(text: &str) -> Option<(Segment, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let (key, rest) = text.split_at(text.find(|c| !is_plain(c)).unwrap_or(text.len()));
        return key.starts_with(|c| c != '/').then(|| (Segment::Key(key.to_owned()), rest));
    }
    let (inside, rest) = text.strip_prefix('[')?.split_once(']')?;
    let quoted = ['"', '\''].into_iter().find_map(|quote| inside.strip_prefix(quote)?.strip_suffix(quote));
    match quoted {
        Some(key) => (!key.is_empty()).then(|| (Segment::Key(key.to_owned()), rest)),
        None => Some((Segment::Index(inside.parse().ok()?), rest)),
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = text.trim();
        let path = if path.starts_with(['.', '[']) { path.to_owned() } else { format!(".{path}") };
        let mut rest = path.as_str();
        let mut segments = Vec::new();
        while !rest.is_empty() {
            let (next, after) = segment(rest).ok_or_else(|| {
                format!(
                    "`{text}` is not the path of a field\nwrite it as spec.colour, spec.containers[0].image or metadata.labels[\"a.b/c\"]"
                )
            })?;
            segments.push(next);
            rest = after;
        }
        Ok(Self(segments))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(place, segment)| match segment {
            Segment::Key(key) if !key.chars().all(is_plain) || key.starts_with('/') => {
                write!(f, "[\"{key}\"]")
            }
            Segment::Key(key) if place == 0 => f.write_str(key),
            Segment::Key(key) => write!(f, ".{key}"),
            Segment::Index(index) => write!(f, "[{index}]"),
        })
    }
}

written_as_text!(FieldPath, "the path of a field, such as spec.colour", {"type": "string"});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_sets_and_gets_its_field_and_prints_as_it_parses() {
        for text in ["spec.colour", ".spec.new.deep", "spec.items[0]", "metadata.labels['a.b/c']"] {
            let path: FieldPath = text.parse().unwrap();
            let mut object = json!({"spec": {"colour": "red", "items": [1]}});
            path.set(&mut object, json!("x")).unwrap();
            assert_eq!(path.get(&object).unwrap(), "x");
            assert_eq!(path.to_string().parse(), Ok(path));
        }
    }

    #[test]
    fn what_is_no_path_is_refused() {
        for text in ["", "spec..colour", "spec.", "spec colour", "a[", "a[x]", "a['']", "/spec/a", "a == b"] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
        for text in ["spec.colour.shade", "spec.items[0]"] {
            let path: FieldPath = text.parse().unwrap();
            assert_eq!(path.set(&mut json!({"spec": {"colour": "red"}}), json!(1)), None);
        }
    }
}
