//! Replaces `$name` and `${name}` in a scenario, for the names that `vars` declares and no others.

use std::{collections::HashSet, ops::Range, str::FromStr};

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::{
    Problem, Span,
    yaml::{self, MAX_WEIGHT, Value, Yaml},
};

/// One `--set NAME=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as rtt=50ms")?;
        Ok(Self { name: name.trim().to_owned(), value: value.to_owned() })
    }
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

/// Applies the settings and replaces the vars throughout. Returns the names that were used.
pub fn substitute(root: &mut Yaml, settings: &[Setting]) -> Result<HashSet<String>, Problem> {
    let declared = root.get("vars").map_or(&[][..], Yaml::entries);
    let names: Vec<&str> = declared.iter().filter_map(|(name, _)| name.text()).collect();
    if let Some(setting) = settings.iter().find(|setting| !names.contains(&setting.name.as_str())) {
        let mut problem = Problem::unknown("var", &setting.name, &names);
        problem.message = format!("--set {setting}: the scenario declares no var `{}`", setting.name);
        problem.span = root.get("vars").map(|_| root.locate("vars"));
        return Err(problem);
    }

    let mut scope = Scope::default();
    let Value::Map(entries) = &mut root.value else { return Ok(scope.used) };
    if let Some((_, Yaml { value: Value::Map(vars), .. })) =
        entries.iter_mut().find(|(key, _)| key.text() == Some("vars"))
    {
        for (key, value) in vars {
            let name = key.text().unwrap_or_default().to_owned();
            let mut origin = format!("the value comes from the var `{name}` on line {}", key.span.line);
            if let Some(setting) = settings.iter().rfind(|setting| setting.name == name) {
                origin = format!("the value comes from --set {setting}");
                *value = yaml::document(&setting.value)
                    .map_err(|problem| Problem::new(format!("--set {setting}: {}", problem.message)))?;
            }
            // A var may use those above it.
            scope.replace(value, 0)?;
            scope.values.insert(name, (value.clone(), origin));
        }
    }
    for (_, value) in entries.iter_mut().filter(|(key, _)| key.text() != Some("vars")) {
        scope.replace(value, 0)?;
    }
    Ok(scope.used)
}

/// Each `$name` and `${name}` in a text, with the bytes it covers.
pub fn references(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices('$').filter_map(|(start, _)| {
        let rest = &text[start + 1..];
        let word = |text: &str, dash: bool| {
            text.find(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || (dash && c == '-')))
                .unwrap_or(text.len())
        };
        let (name, length) = match rest.strip_prefix('{') {
            Some(inner) => {
                let end = word(inner, true);
                inner[end..].starts_with('}').then_some((&inner[..end], end + 3))?
            }
            None => (&rest[..word(rest, false)], word(rest, false) + 1),
        };
        (!name.is_empty()).then_some((start..start + length, name))
    })
}

/// A scenario whose vars have been replaced, in a form that `substitute` does not change further.
///
/// A text may still hold `$name`, since `$$a` gives `$b` where `a` is `b`. Its sign then becomes a var of its own.
pub fn protect(mut scenario: Json) -> Json {
    let Some(mut vars) = scenario["vars"].as_object().cloned() else { return scenario };
    let whole = scenario.to_string();
    let mut sign = "dollar".to_owned();
    while whole.contains(&sign) {
        sign.push('_');
    }
    let mut names = HashSet::new();
    let mut has_changed = false;
    for (name, value) in &mut vars {
        has_changed |= replace_signs(value, &names, &sign);
        names.insert(name.clone());
    }
    scenario["vars"] = Json::Null;
    has_changed |= replace_signs(&mut scenario, &names, &sign);
    if has_changed {
        vars.shift_insert(0, sign, "$".into());
    }
    scenario["vars"] = vars.into();
    scenario
}

/// Whether there was a reference to one of the names.
fn replace_signs(value: &mut Json, names: &HashSet<String>, sign: &str) -> bool {
    let inside = |found: bool, part: &mut Json| replace_signs(part, names, sign) || found;
    match value {
        Json::Array(items) => items.iter_mut().fold(false, inside),
        Json::Object(entries) => entries.values_mut().fold(false, inside),
        Json::String(text) => {
            let declared = references(text).filter(|(_, name)| names.contains(*name));
            let starts: Vec<usize> = declared.map(|(range, _)| range.start).collect();
            for &start in starts.iter().rev() {
                text.replace_range(start..=start, &format!("${{{sign}}}"));
            }
            !starts.is_empty()
        }
        _ => false,
    }
}

#[derive(Default)]
struct Scope {
    values: IndexMap<String, (Yaml, String)>,
    used: HashSet<String>,
    weight: usize,
}

impl Scope {
    fn replace(&mut self, node: &mut Yaml, depth: usize) -> Result<(), Problem> {
        let span = node.span;
        match &mut node.value {
            Value::Null => Ok(()),
            Value::List(items) => items.iter_mut().try_for_each(|item| self.replace(item, depth + 1)),
            Value::Map(entries) => {
                entries.iter_mut().try_for_each(|(_, value)| self.replace(value, depth + 1))
            }
            Value::Scalar { text, .. } => {
                let text = text.clone();
                self.replace_in(&text, node, depth).map_err(|problem| problem.at(span))
            }
        }
    }

    fn replace_in(&mut self, text: &str, node: &mut Yaml, depth: usize) -> Result<(), Problem> {
        let mut result = String::new();
        let mut done = 0;
        for (range, name) in references(text) {
            let Some((value, origin)) = self.values.get(name) else { continue };
            self.used.insert(name.to_owned());
            self.weight += value.weight();
            if self.weight > MAX_WEIGHT {
                return Err(Problem::new(format!("more than {MAX_WEIGHT} values once vars are replaced")));
            }
            if range.len() == text.len() {
                value.fits_under(depth)?;
                let span = node.span;
                *node = value.clone();
                relocate(node, span, origin);
                return Ok(());
            }
            result.push_str(&text[done..range.start]);
            match &value.value {
                Value::Scalar { text, .. } => result.push_str(text),
                Value::Null => {}
                _ => {
                    return Err(Problem::new(format!(
                        "`{name}` is a list or a map, and cannot be part of a text"
                    )));
                }
            }
            node.origin = Some(origin.clone());
            done = range.end;
        }
        if let Value::Scalar { text: replaced, .. } = &mut node.value {
            *replaced = result + &text[done..];
        }
        Ok(())
    }
}

fn relocate(node: &mut Yaml, span: Span, origin: &str) {
    (node.span, node.origin) = (span, Some(origin.to_owned()));
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| relocate(item, span, origin)),
        Value::Map(entries) => entries
            .iter_mut()
            .flat_map(|(key, value)| [key, value])
            .for_each(|part| relocate(part, span, origin)),
        _ => {}
    }
}
