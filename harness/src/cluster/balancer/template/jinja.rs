//! Renders a Jinja template as Ansible's `template` module would.

use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value, syntax::SyntaxConfig};

use super::{Failure, Inventory, MAX_RENDERED, ansible, filters, regex, vars::ask_for, within_limits};
use crate::scenario::{Problem, Scenario};

/// In the engine's instructions. A real file takes a few thousand.
const FUEL: u64 = 1_000_000;

pub fn render(text: &str, inventory: &Inventory<'_>) -> Result<String, Failure> {
    let context = ansible::context(inventory);
    let scenario = inventory.scenario.clone();
    let text = text.to_owned();
    within_limits(move || {
        // Ansible takes its options from a first line such as `#jinja2: lstrip_blocks: True`, and drops that line.
        let (options, body) =
            text.split_once('\n').filter(|_| text.starts_with("#jinja2:")).unwrap_or(("", &text));
        let skipped = usize::from(!options.is_empty());
        let failure = |error: &Error, problem: Problem| (error.line().map(|line| line + skipped), problem);
        let environment = environment(options);
        let template =
            environment.template_from_str(body).map_err(|error| failure(&error, broken(&error)))?;
        let mut output = vec![0; MAX_RENDERED];
        let mut rest = &mut output[..];
        if let Err(error) = template.render_captured_to(context.clone(), &mut rest) {
            let is_missing = |name: &String| {
                context.get_attr(name).is_ok_and(|value| value.is_undefined())
                    && environment.globals().all(|(global, _)| global != name)
            };
            let mut missing: Vec<String> =
                template.undeclared_variables(false).into_iter().filter(is_missing).collect();
            missing.retain(|name| is_needed(name, body) || error.to_string().contains(&format!("`{name}`")));
            missing.sort_by_key(|name| body.find(name.as_str()));
            return Err(failure(&error, explain(&error, body, &missing, &scenario)));
        }
        let length = MAX_RENDERED - rest.len();
        Ok(String::from_utf8_lossy(&output[..length]).into_owned())
    })
}

fn environment(options: &str) -> Environment<'static> {
    let is_on = |name: &str, default: bool| {
        let found = regex(&format!(r"(?i){name}\W+(\w+)")).captures(options);
        found.map_or(default, |found| found[1].eq_ignore_ascii_case("true"))
    };
    let mut syntax = SyntaxConfig::builder();
    syntax.trim_blocks(is_on("trim_blocks", true)).lstrip_blocks(is_on("lstrip_blocks", false));
    let mut environment = Environment::new();
    environment.set_syntax(syntax.keep_trailing_newline(true).build().unwrap_or_default());
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment.set_debug(true);
    environment.set_unknown_method_callback(|state, value: &Value, method, args| match (method, args) {
        ("index", [item]) if value.as_str().is_none() => filters::position(value, item),
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, method, args),
    });
    filters::add(&mut environment);
    environment
}

/// Whether the template neither asks if it is defined nor has a default for it.
fn is_needed(name: &str, text: &str) -> bool {
    !regex(&format!(r"\b{}\s*(is\s+(not\s+)?(un)?defined|\|\s*(default|d)\b)", regex_lite::escape(name)))
        .is_match(text)
}

fn broken(error: &Error) -> Problem {
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    Problem::new(format!("the template is broken: {}{detail}", error.kind()))
}

fn explain(error: &Error, text: &str, missing: &[String], scenario: &Scenario) -> Problem {
    let expression = error.range().and_then(|range| text.get(range)).unwrap_or_default();
    let line = error.line().and_then(|line| text.lines().nth(line.saturating_sub(1))).unwrap_or_default();
    let missing_in = |text: &str| {
        missing
            .iter()
            .find(|name| text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == *name))
    };
    match (error.kind(), missing_in(expression).or(missing_in(line))) {
        (ErrorKind::WriteFailure, _) => Problem::new("the template gives more than 4MiB of text"),
        (ErrorKind::OutOfFuel, _) => Problem::new(format!("the template takes more than {FUEL} steps")),
        (ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownFunction, _) => broken(error)
            .hint("there are Jinja's own, and the filters of Ansible that docs/your-files.md lists"),
        (_, Some(name)) => ask_for(
            Problem::new(format!("`{name}` is undefined")),
            name,
            missing.iter().map(String::as_str),
            scenario,
        ),
        (ErrorKind::UndefinedError, None) => {
            Problem::new(error.detail().map_or(format!("`{expression}` is undefined"), str::to_owned))
                .hint("give it under `vars`, or for one host under `vars: {hostvars: {cp1: …}}`")
        }
        _ => broken(error),
    }
}
