//! Renders a user's Go template as kind and CAPD would, within limits, and finds the line of what is wrong.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use gotmpl::{MissingKey, TemplateError};
use serde_json::{Value, json};

use super::{Bounded, Failure, Inventory, MAX_RENDERED, vars::fill_vars, within_limits};
use crate::scenario::{GoDialect, IpFamily, Node, Problem};

const MAX_ITERATIONS: u64 = 100_000;
/// The functions that make text, and so could fill the memory without printing any.
const MAKERS: [&str; 7] = ["print", "printf", "println", "html", "js", "urlquery", "JoinHostPort"];
const MAX_ARGUMENTS: usize = 64 << 10;
const MAX_VERBS: usize = 200;
/// The engine's parser goes one call deeper for each `else if` of a chain, and has no limit on that.
const MAX_CHAINED: usize = 500;

pub fn render(text: &str, inventory: &Inventory<'_>) -> Result<String, Failure> {
    let fill = |text: &str| fill_vars(text, inventory.scenario);
    // For its line numbers; the result would let a var's text be taken for template code.
    fill(text).map_err(|(line, problem)| (Some(line), problem))?;
    if let Some(line) = past_chain_limit(text) {
        let message = format!("the template has more than {MAX_CHAINED} of `else if` and `else with`");
        return Err((Some(line), Problem::new(message)));
    }
    let go = Go { data: data(text, inventory), dialect: inventory.scenario.cluster.load_balancer.dialect };
    let source = text.to_owned();
    let text = within_limits(move || go.execute(&source).map_err(|error| explain(&error, &source, &go)))?;
    fill(&text).map_err(|(_, problem)| (None, problem))
}

/// What a template is executed with. Without a dialect it has the fields and the functions of all.
struct Go {
    data: Value,
    dialect: Option<GoDialect>,
}

fn past_chain_limit(text: &str) -> Option<usize> {
    let chains = |at: &usize| ["if", "with"].iter().any(|word| text[*at..].trim_start().starts_with(word));
    let at = text.match_indices("else").map(|(at, word)| at + word.len()).filter(chains).nth(MAX_CHAINED)?;
    Some(text[..at].lines().count())
}

/// The dialect that a text expects, which decides the values of `BackendServers`.
fn shown_dialect(text: &str) -> GoDialect {
    let has = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
    let adds_port = text.lines().any(|line| line.trim_start().starts_with("server") && line.contains("}}:"));
    if has(&[".Address", ".Weight"]) {
        GoDialect::Capd19
    } else if !has(&["hostPort"]) && (adds_port || has(&[".BackendControlPlanePort", "JoinHostPort"])) {
        GoDialect::Capd16
    } else {
        GoDialect::Kind
    }
}

fn data(text: &str, inventory: &Inventory<'_>) -> Value {
    let cluster = &inventory.scenario.cluster;
    let pinned = cluster.load_balancer.dialect;
    let dialect = pinned.unwrap_or_else(|| shown_dialect(text));
    let backend = |node: &Node| {
        let address = inventory.addresses[node];
        let value = match dialect {
            GoDialect::Kind => json!(SocketAddr::new(address, cluster.apiserver.port.get())),
            GoDialect::Capd16 => json!(address),
            GoDialect::Capd19 => {
                json!({"Address": address, "Weight": inventory.weights.get(node).unwrap_or(&100)})
            }
        };
        (node.to_string(), value)
    };
    let mut data = json!({
        "BackendServers": inventory.members.iter().map(backend).collect::<Value>(),
        "IPv6": cluster.ip_family == IpFamily::Ipv6,
    });
    if pinned.is_none_or(|dialect| dialect == GoDialect::Kind) {
        data["ControlPlanePort"] = json!(cluster.load_balancer.port);
    }
    if pinned != Some(GoDialect::Kind) {
        data["FrontendControlPlanePort"] = cluster.load_balancer.port.to_string().into();
        data["BackendControlPlanePort"] = cluster.apiserver.port.to_string().into();
    }
    if pinned.is_none() {
        data["Vars"] = json!(inventory.scenario.vars);
    }
    data
}

impl Go {
    fn execute(&self, text: &str) -> Result<String, TemplateError> {
        let mut template =
            gotmpl::Template::new("template").missing_key(MissingKey::Error).max_range_iters(MAX_ITERATIONS);
        if self.dialect.is_none_or(|dialect| dialect == GoDialect::Kind) {
            template = template.func("hostPort", host_port);
        }
        let made = Arc::new(AtomicUsize::new(0));
        for name in
            MAKERS.into_iter().filter(|name| *name != "JoinHostPort" || self.dialect != Some(GoDialect::Kind))
        {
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
        let mut output = Bounded::default();
        template.parse(text)?.execute_fmt(&mut output, &to_go(&self.data))?;
        Ok(output.0)
    }
}

fn host_port(args: &[gotmpl::Value]) -> Result<gotmpl::Value, TemplateError> {
    let [address] = args else {
        return Err(TemplateError::ArgCount { name: "hostPort".to_owned(), expected: 1, got: args.len() });
    };
    let address = address.to_string();
    let (host, port) =
        address.rsplit_once(':').ok_or(TemplateError::Exec("hostPort needs HOST:PORT".to_owned()))?;
    Ok(to_go(&json!({"host": host.trim_matches(['[', ']']), "port": port})))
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
fn explain(error: &TemplateError, text: &str, go: &Go) -> Failure {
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
            let fields = [&go.data, &go.data["Vars"]]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|fields| fields.keys());
            let fields: Vec<&str> = fields
                .map(String::as_str)
                .chain(
                    ["Address", "Weight"]
                        .into_iter()
                        .filter(|_| go.dialect.is_none_or(|dialect| dialect == GoDialect::Capd19)),
                )
                .filter(|field| field != key)
                .collect();
            (line_with(&format!(".{key}")), Problem::unknown("field", key, &fields))
        }
        TemplateError::UndefinedFunction(name) => (
            line_with(name),
            problem(error).hint("there are Go's built-in functions, CAPD's JoinHostPort and kind's hostPort"),
        ),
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
                go.execute(&lines.collect::<Vec<_>>().join("\n")).is_err()
            };
            let counts: Vec<usize> = (0..=text.lines().count()).collect();
            let line = counts.partition_point(|&kept| !fails_up_to(kept));
            (Some(line).filter(|line| *line > 0).or_else(|| line_with("range")), problem(error))
        }
    }
}
