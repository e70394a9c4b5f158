//! The objects that the plays with no fault have after one step.
//!
//! A name that not all of them have is taken to be generated. Such objects are counted, and paired by likeness.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;
use serde_json::Value;

use super::{
    objects::kind_of,
    shape::{Miss, Shape, pair},
};
use crate::{history::Objects, judge::words, scenario::FieldPath};

/// Of the objects that a difference names.
const MOST_NAMES: usize = 5;

pub struct Expected {
    named: BTreeMap<String, Shape>,
    /// By their kind and namespace, such as `Pod default/`.
    generated: BTreeMap<String, Pool>,
}

#[derive(Default)]
struct Pool {
    fewest: usize,
    /// As many as any play had.
    shapes: Vec<Shape>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// With `*` for generated names.
    pub object: String,
    /// None where it is about the objects themselves.
    pub field: Option<String>,
    /// None for a field or an object that is not there.
    pub expected: Option<String>,
    pub found: Option<String>,
    #[serde(skip)]
    is_surplus: bool,
}

/// All but the object's own name.
fn place_of(name: &str) -> &str {
    &name[..name.find('/').or(name.find(' ')).map_or(0, |end| end + 1)]
}

impl Expected {
    pub fn learn(plays: &[Objects]) -> Self {
        let mut expected = Self { named: BTreeMap::new(), generated: BTreeMap::new() };
        for (name, object) in plays.iter().flatten() {
            if plays.iter().all(|objects| objects.contains_key(name)) {
                expected.named.entry(name.clone()).or_insert_with(|| Shape::of(object)).admit(object);
            } else {
                expected.generated.entry(place_of(name).to_owned()).or_default().fewest = usize::MAX;
            }
        }
        for objects in plays {
            let mut others = expected.others(objects);
            for (place, pool) in &mut expected.generated {
                let (_, values) = others.remove(place.as_str()).unwrap_or_default();
                pool.fewest = pool.fewest.min(values.len());
                for (shape, value) in pair(&pool.shapes, &values).into_iter().zip(values) {
                    match shape {
                        Some(shape) => pool.shapes[shape].admit(value),
                        None => pool.shapes.push(Shape::of(value)),
                    }
                }
            }
        }
        expected
    }

    /// Those that have none of the known names, by their place.
    fn others<'a>(&self, objects: &'a Objects) -> BTreeMap<&'a str, (Vec<&'a str>, Vec<&'a Value>)> {
        let mut others = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (name, object) in objects.iter().filter(|(name, _)| !self.named.contains_key(*name)) {
            others.entry(place_of(name)).or_default().extend([(name.as_str(), object)]);
        }
        others
    }

    /// Objects that are missing or too many come first.
    pub fn differences(&self, objects: &Objects) -> Vec<Difference> {
        let mut differences = Vec::new();
        for (name, shape) in &self.named {
            match objects.get(name) {
                Some(object) => differences.extend(in_fields(name, shape, object)),
                None => differences.push(Difference::in_number(name, Some("1".to_owned()), None, false)),
            }
        }
        let mut others = self.others(objects);
        for (place, Pool { fewest, shapes }) in &self.generated {
            let (names, values) = others.remove(place.as_str()).unwrap_or_default();
            let most = shapes.len();
            if (*fewest..=most).contains(&names.len()) {
                let paired = pair(shapes, &values).into_iter().flatten().zip(names.iter().zip(values));
                differences
                    .extend(paired.flat_map(|(shape, (name, value))| in_fields(name, &shapes[shape], value)));
                continue;
            }
            let expected = most.to_string();
            let own_names = words::list(names.iter().take(MOST_NAMES).map(|name| &name[place.len()..]));
            let found =
                if names.is_empty() { "0".to_owned() } else { format!("{} ({own_names})", names.len()) };
            differences.push(Difference::in_number(
                &format!("{place}*"),
                Some(expected),
                Some(found),
                names.len() > most,
            ));
        }
        let unknown = others.into_values().flat_map(|(names, _)| names);
        differences.extend(unknown.map(|name| Difference::in_number(name, None, Some("1".to_owned()), true)));
        differences.sort_by_key(|difference| difference.field.is_some());
        differences
    }

    /// What is not compared, or not in full.
    pub fn varying(&self) -> Vec<String> {
        let named = self.named.iter().map(|(name, shape)| (name.clone(), shape));
        let pooled = self
            .generated
            .iter()
            .flat_map(|(place, pool)| pool.shapes.iter().map(move |shape| (format!("{place}*"), shape)));
        let fields = named.chain(pooled).flat_map(|(name, shape)| {
            let fields =
                shape.varying(&FieldPath::default()).into_iter().filter(|field| field != "metadata.name");
            fields.map(move |field| format!("{name}: {field}"))
        });
        fields.collect()
    }

    /// Objects of which the plays had different numbers.
    pub fn uneven(&self) -> Option<String> {
        let (place, _) = self.generated.iter().find(|(_, pool)| pool.fewest < pool.shapes.len())?;
        Some(format!("{place}*"))
    }
}

fn in_fields(name: &str, shape: &Shape, object: &Value) -> impl Iterator<Item = Difference> {
    shape.misses(object, &FieldPath::default()).into_iter().map(move |Miss { field, expected, found }| {
        Difference {
            object: name.to_owned(),
            field: Some(field.to_string()),
            expected,
            found,
            is_surplus: false,
        }
    })
}

impl Difference {
    fn in_number(object: &str, expected: Option<String>, found: Option<String>, is_surplus: bool) -> Self {
        Self { object: object.to_owned(), field: None, expected, found, is_surplus }
    }

    /// What it has in common with the same difference in another object of its kind.
    pub(super) fn gist(&self) -> String {
        let what = self.field.as_deref().unwrap_or(if self.is_surplus { "+" } else { "-" });
        format!("{} {what}", kind_of(&self.object))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = &self.object;
        match (&self.field, &self.expected, &self.found) {
            (None, Some(expected), Some(found)) => write!(f, "{object}: there are {found}, not {expected}"),
            (None, Some(_), None) => write!(f, "{object} is missing"),
            (None, None, _) => write!(f, "{object} should not be there"),
            (Some(field), Some(expected), Some(found)) => {
                write!(f, "{object}: {field} is {found}, not {expected}")
            }
            (Some(field), Some(expected), None) => {
                write!(f, "{object}: {field} is missing, and should be {expected}")
            }
            (Some(field), None, found) => {
                write!(
                    f,
                    "{object}: {field} is {}, and should not be there",
                    found.as_deref().unwrap_or_default()
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn objects(all: &[(&str, &str)]) -> Objects {
        all.iter()
            .map(|(name, role)| (format!("Pod a/{name}"), json!({"name": name, "role": role, "r": role})))
            .collect()
    }

    #[test]
    fn objects_with_generated_names_are_counted_and_paired() {
        let plays = [
            objects(&[("fixed", "db"), ("p-1", "web"), ("p-2", "job")]),
            objects(&[("fixed", "db"), ("p-3", "job"), ("p-4", "web")]),
        ];
        let expected = Expected::learn(&plays);
        let told = |all: &[(&str, &str)]| -> Vec<String> {
            expected.differences(&objects(all)).iter().map(ToString::to_string).collect()
        };
        assert_eq!(told(&[("fixed", "db"), ("x", "job"), ("y", "web")]), [""; 0]);
        assert_eq!(
            told(&[("fixed", "db"), ("x", "web"), ("y", "web")])[1],
            r#"Pod a/y: role is "web", not "job""#
        );
        assert_eq!(
            told(&[("x", "job"), ("y", "web"), ("z", "db")]),
            ["Pod a/fixed is missing", "Pod a/*: there are 3 (x, y and z), not 2"]
        );
        assert_eq!(expected.varying(), ["Pod a/*: name"; 2]);
        let unknown = Expected::learn(&[Objects::new()]).differences(&objects(&[("x", "web")]));
        assert_eq!(unknown[0].to_string(), "Pod a/x should not be there");
    }
}
