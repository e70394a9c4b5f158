//! Renders a user's Go template as kind and CAPD would, within limits, and finds the line of what is wrong.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::Duration,
};

use gotmpl::{MissingKey, TemplateError};
use serde_json::{Value, json};

use crate::scenario::{Diagnostic, IpFamily, Node, Problem, Scenario, Template, references, suggest};

const MAX_RENDERED: usize = 4 << 20;
const MAX_ITERATIONS: u64 = 100_000;
/// Templates that call each other twice take for ever, and print nothing.
const MAX_TIME: Duration = Duration::from_secs(10);
/// The functions that make text, and so could fill the memory without printing any.
const MAKERS: [&str; 7] = ["print", "printf", "println", "html", "js", "urlquery", "JoinHostPort"];
const MAX_ARGUMENTS: usize = 64 << 10;
const MAX_VERBS: usize = 200;
/// The engine's parser goes one call deeper for each `else if` of a chain, and has no limit on that.
const MAX_CHAINED: usize = 500;
const STACK: usize = 32 << 20;

pub(super) fn render_template(
    template: &Template,
    scenario: &Scenario,
    servers: &[(Node, SocketAddr)],
) -> Result<String, Diagnostic> {
    // For its line numbers; the result would let a var's text be taken for template code.
    fill_vars(&template.text, scenario).map_err(|(line, problem)| template.blame(Some(line), problem))?;
    if let Some(line) = past_chain_limit(&template.text) {
        let message = format!("the template has more than {MAX_CHAINED} of `else if` and `else with`");
        return Err(template.blame(Some(line), Problem::new(message)));
    }
    let data = data(&template.text, scenario, servers);
    let source = template.text.clone();
    let (done, result) = mpsc::channel();
    std::thread::Builder::new()
        .stack_size(STACK)
        .spawn(move || done.send(execute(&source, &data).map_err(|error| explain(&error, &source, &data))))
        .map_err(|error| template.blame(None, Problem::new(format!("cannot render it: {error}"))))?;
    let too_slow = |_| Err((None, Problem::new(format!("the template takes longer than {MAX_TIME:?}"))));
    let text = result
        .recv_timeout(MAX_TIME)
        .unwrap_or_else(too_slow)
        .map_err(|(line, problem)| template.blame(line, problem))?;
    fill_vars(&text, scenario).map_err(|(_, problem)| template.blame(None, problem))
}

fn past_chain_limit(text: &str) -> Option<usize> {
    let chains = |at: &usize| ["if", "with"].iter().any(|word| text[*at..].trim_start().starts_with(word));
    let at = text.match_indices("else").map(|(at, word)| at + word.len()).filter(chains).nth(MAX_CHAINED)?;
    Some(text[..at].lines().count())
}

/// The fields of all three dialects. Only the values of `BackendServers` differ, and the text shows which it expects.
fn data(text: &str, scenario: &Scenario, servers: &[(Node, SocketAddr)]) -> Value {
    let has = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
    let adds_port = text.lines().any(|line| line.trim_start().starts_with("server") && line.contains("}}:"));
    let backend = |address: SocketAddr| match () {
        () if has(&[".Address", ".Weight"]) => json!({"Address": address.ip(), "Weight": 100}),
        () if adds_port || has(&[".BackendControlPlanePort", "JoinHostPort"]) => json!(address.ip()),
        () => json!(address),
    };
    let cluster = &scenario.cluster;
    json!({
        "ControlPlanePort": cluster.load_balancer.port,
        "FrontendControlPlanePort": cluster.load_balancer.port.to_string(),
        "BackendControlPlanePort": cluster.apiserver.port.to_string(),
        "BackendServers": servers.iter().map(|&(node, address)| (node.to_string(), backend(address))).collect::<Value>(),
        "IPv6": cluster.ip_family == IpFamily::Ipv6,
        "Vars": scenario.vars,
    })
}

fn execute(text: &str, data: &Value) -> Result<String, TemplateError> {
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            (self.0.len() + text.len() <= MAX_RENDERED).then(|| self.0.push_str(text)).ok_or(std::fmt::Error)
        }
    }
    let mut template =
        gotmpl::Template::new("template").missing_key(MissingKey::Error).max_range_iters(MAX_ITERATIONS);
    let made = Arc::new(AtomicUsize::new(0));
    for name in MAKERS {
        let made = made.clone();
        template = template.func(name, move |args| {
            let mut given = String::new();
            for arg in args {
                given += &arg.to_string();
                if given.len() > MAX_ARGUMENTS {
                    return Err(TemplateError::Write);
                }
            }
            let is_modest = name != "printf" || given.matches('%').count() <= MAX_VERBS;
            let text = is_modest.then(|| make_text(name, args)).transpose()?;
            let fits = |text: &String| made.fetch_add(text.len(), Ordering::Relaxed) <= 4 * MAX_RENDERED;
            text.filter(fits).map(Into::into).ok_or(TemplateError::Write)
        });
    }
    let mut output = Bounded(String::new());
    template.parse(text)?.execute_fmt(&mut output, &to_go(data))?;
    Ok(output.0)
}

/// The engine's own functions can be reached only through a template.
fn make_text(function: &str, args: &[gotmpl::Value]) -> Result<String, TemplateError> {
    match (function, args) {
        ("JoinHostPort", [host, port]) if host.to_string().contains(':') => Ok(format!("[{host}]:{port}")),
        ("JoinHostPort", [host, port]) => Ok(format!("{host}:{port}")),
        ("JoinHostPort", _) => {
            Err(TemplateError::ArgCount { name: function.to_owned(), expected: 2, got: args.len() })
        }
        _ => {
            let each: String = (0..args.len()).map(|index| format!(" (index . {index})")).collect();
            gotmpl::execute(&format!("{{{{ {function}{each} }}}}"), &args.to_vec().into())
        }
    }
}

fn to_go(value: &Value) -> gotmpl::Value {
    match value {
        Value::Null => gotmpl::Value::Nil,
        Value::Bool(flag) => gotmpl::Value::Bool(*flag),
        Value::Number(number) => number
            .as_i64()
            .map_or(gotmpl::Value::Float(number.as_f64().unwrap_or_default()), gotmpl::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_go).collect::<Vec<_>>().into(),
        Value::Object(entries) => {
            entries.iter().map(|(key, value)| (key.clone(), to_go(value))).collect::<BTreeMap<_, _>>().into()
        }
    }
}

/// The engine gives no line for an error in execution, so the text is searched for the name or the action at fault.
fn explain(error: &TemplateError, text: &str, data: &Value) -> (Option<usize>, Problem) {
    let line_with = |mark: &str| {
        let is_whole = |line: &str, at: usize| !line[at + mark.len()..].starts_with(char::is_alphanumeric);
        text.lines()
            .position(|line| line.match_indices(mark).any(|(at, _)| is_whole(line, at)))
            .map(|index| index + 1)
    };
    let problem =
        |message: &dyn std::fmt::Display| Problem::new(format!("the template is broken: {message}"));
    match error {
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            (Some(*line), problem(message))
        }
        TemplateError::MissingKey { key } => {
            let fields = [data, &data["Vars"]]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|fields| fields.keys());
            let fields: Vec<&str> = fields.map(String::as_str).chain(["Address", "Weight"]).collect();
            (line_with(&format!(".{key}")), Problem::unknown("field", key, &fields))
        }
        TemplateError::UndefinedFunction(name) => {
            (line_with(name), problem(error).hint("there are Go's built-in functions, and JoinHostPort"))
        }
        TemplateError::Write => {
            (None, problem(&"it gives more than 4MiB of text, or a function more than 64KiB"))
        }
        _ => {
            // The first line whose plain actions, once blanked with all below, take the error with them.
            let is_plain = |line: &str| {
                !["if", "else", "range", "with", "end", "define"].iter().any(|word| line.contains(word))
            };
            let fails_up_to = |kept: usize| {
                let lines = text
                    .lines()
                    .enumerate()
                    .map(|(index, line)| if index >= kept && is_plain(line) { "" } else { line });
                execute(&lines.collect::<Vec<_>>().join("\n"), data).is_err()
            };
            let counts: Vec<usize> = (0..=text.lines().count()).collect();
            let line = counts.partition_point(|&kept| !fails_up_to(kept));
            (Some(line).filter(|line| *line > 0).or_else(|| line_with("range")), problem(error))
        }
    }
}

/// Fills in `${NAME}` and `${NAME:=default}`, as clusterctl does. In double quotes an unknown one is HAProxy's own.
fn fill_vars(text: &str, scenario: &Scenario) -> Result<String, (usize, Problem)> {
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
            let is_haproxys = filled[start..].contains('#') || filled[start..].matches('"').count() % 2 == 1;
            match (scenario.vars.get(name), default) {
                (Some(Value::String(value)), _) => filled.push_str(value),
                (Some(Value::Null), _) => {}
                (Some(value), _) => filled.push_str(&value.to_string()),
                (None, Some(default)) => filled.push_str(default),
                (None, None) if is_haproxys => filled.push_str(&format!("${{{inside}}}")),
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
    let missing: indexmap::IndexSet<String> = braced.map(|(_, name)| format!("{name}: …")).collect();
    let problem = Problem::new(format!("`${{{name}}}` has no value"))
        .hint(format!("give it in the scenario: vars: {{{}}}", Vec::from_iter(missing).join(", ")))
        .hint("a node's name, such as cp1, serves as its address");
    let nearest = suggest(name, &scenario.vars.keys().collect::<Vec<_>>());
    if nearest.starts_with("did") { problem.hint(nearest) } else { problem }
}
