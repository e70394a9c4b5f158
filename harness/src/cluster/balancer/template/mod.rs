//! Turns a user's template into text, whether it is for Go, for Jinja, or only has `${NAME}`s. Pure.

mod ansible;
mod filters;
mod go;
mod jinja;
pub mod vars;

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{LazyLock, mpsc},
    time::Duration,
};

use regex_lite::Regex;

use crate::scenario::{Diagnostic, Node, Problem, Scenario, Template};

pub const MAX_RENDERED: usize = 4 << 20;
/// Templates that call each other twice take for ever, and print nothing.
const MAX_TIME: Duration = Duration::from_secs(10);
const STACK: usize = 32 << 20;

/// What a template can know of the lab.
pub struct Inventory<'a> {
    pub scenario: &'a Scenario,
    pub addresses: &'a BTreeMap<Node, IpAddr>,
    /// The node that the file is for.
    pub own: Node,
    /// The nodes over which it ranges.
    pub members: &'a [Node],
    pub weights: &'a BTreeMap<Node, u16>,
}

/// A line of the template, if that is known, and what is wrong.
type Failure = (Option<usize>, Problem);

/// The result keeps the file's name and lines where the two still agree.
pub fn render(template: &Template, inventory: &Inventory<'_>) -> Result<Template, Diagnostic> {
    let is_pinned = inventory.scenario.cluster.load_balancer.dialect.is_some();
    if !is_pinned && is_jinja(template) {
        return render_jinja(template, inventory);
    }
    rendered(template, go::render(&template.text, inventory))
}

pub fn render_jinja(template: &Template, inventory: &Inventory<'_>) -> Result<Template, Diagnostic> {
    rendered(template, jinja::render(&template.text, inventory))
}

/// One of our own, which is Jinja without Ansible.
pub fn render_preset(text: &str, context: serde_json::Value) -> String {
    minijinja::Environment::new()
        .render_str(text, minijinja::value::Serde(context))
        .expect("a preset renders")
        + "\n"
}

fn rendered(template: &Template, text: Result<String, Failure>) -> Result<Template, Diagnostic> {
    let text = text.map_err(|(line, problem)| template.blame(line, problem))?;
    Ok(if text.lines().count() == template.text.lines().count() {
        Template { text, ..template.clone() }
    } else {
        Template::whole(format!("{} (as rendered)", template.file), text)
    })
}

pub fn has_jinja_name(template: &Template) -> bool {
    [".j2", ".jinja", ".jinja2"].iter().any(|extension| template.file.ends_with(extension))
}

/// By its name, or by having a statement or a bare variable, and none of Go's fields or variables.
pub fn is_jinja(template: &Template) -> bool {
    static GO: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"\{\{-?\s*(([^{}]*[\s(])?[.$][\w\s}]|(end|define|template|print\w*|true|false|JoinHostPort)\b)",
        )
    });
    static JINJA: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\{%[-+]?\s*(for|if|set|macro|raw)\b|\{\{-?\s*[A-Za-z_]"));
    has_jinja_name(template) || (JINJA.is_match(&template.text) && !GO.is_match(&template.text))
}

/// For a pattern of our own.
pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("our own pattern is valid")
}

/// Runs an engine on a thread with a deep stack, and gives up on it in time.
fn within_limits(work: impl FnOnce() -> Result<String, Failure> + Send + 'static) -> Result<String, Failure> {
    let (done, result) = mpsc::channel();
    std::thread::Builder::new()
        .stack_size(STACK)
        .spawn(move || done.send(work()))
        .map_err(|error| (None, Problem::new(format!("cannot render it: {error}"))))?;
    let too_slow = |_| Err((None, Problem::new(format!("the template takes longer than {MAX_TIME:?}"))));
    result.recv_timeout(MAX_TIME).unwrap_or_else(too_slow)
}

/// Text that takes no more than a configuration may have.
#[derive(Default)]
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        (self.0.len() + text.len() <= MAX_RENDERED).then(|| self.0.push_str(text)).ok_or(std::fmt::Error)
    }
}
