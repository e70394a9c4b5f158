//! `${NAME}` in a user's file.

use serde_json::Value;

use super::MAX_RENDERED;
use crate::scenario::{BalancerKind, Problem, Scenario, references, suggest};

/// A var's value as part of a text.
pub fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        value => value.to_string(),
    }
}

/// Fills in `${NAME}` and `${NAME:=default}`, as clusterctl does. An unknown one is the load balancer's
/// own in double quotes, and for nginx in small letters.
pub fn fill_vars(text: &str, scenario: &Scenario) -> Result<String, (usize, Problem)> {
    let mut filled = String::new();
    for (index, mut line) in text.split_inclusive('\n').enumerate() {
        let start = filled.len();
        while let Some((before, rest)) = line.split_once("${")
            && let Some((inside, after)) = rest.split_once('}')
        {
            filled.push_str(before);
            let (name, default) = inside
                .split_once(":=")
                .or(inside.split_once(":-"))
                .map_or((inside, None), |(n, d)| (n, Some(d)));
            let is_own = filled[start..].contains('#')
                || filled[start..].matches('"').count() % 2 == 1
                || (scenario.cluster.load_balancer.kind() == BalancerKind::Nginx
                    && name == name.to_lowercase());
            match (scenario.vars.get(name), default) {
                (Some(value), _) => filled.push_str(&text_of(value)),
                (None, Some(default)) => filled.push_str(default),
                (None, None) if is_own => filled.push_str(&format!("${{{inside}}}")),
                (None, None) => return Err((index + 1, undeclared(name, text, scenario))),
            }
            if filled.len() > MAX_RENDERED {
                return Err((index + 1, Problem::new("the template gives more than 4MiB of text")));
            }
            line = after;
        }
        filled.push_str(line);
    }
    Ok(filled)
}

fn undeclared(name: &str, text: &str, scenario: &Scenario) -> Problem {
    let braced = references(text)
        .filter(|(range, name)| range.len() == name.len() + 3 && !scenario.vars.contains_key(*name));
    let missing = braced.map(|(_, name)| name);
    let problem = Problem::new(format!("`${{{name}}}` has no value"));
    ask_for(problem, name, missing, scenario).hint("a node's name, such as cp1, serves as its address")
}

/// Adds the hints for a var that the scenario lacks, along with the others that it lacks.
pub fn ask_for<'a>(
    problem: Problem,
    name: &str,
    missing: impl Iterator<Item = &'a str>,
    scenario: &Scenario,
) -> Problem {
    let missing: indexmap::IndexSet<String> = missing.map(|name| format!("{name}: …")).collect();
    let problem =
        problem.hint(format!("give it in the scenario: vars: {{{}}}", Vec::from_iter(missing).join(", ")));
    let nearest = suggest(name, &scenario.vars.keys().collect::<Vec<_>>());
    if nearest.starts_with("did") { problem.hint(nearest) } else { problem }
}
