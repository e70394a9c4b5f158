//! One of Envoy's files as YAML or JSON, with the bytes of each value.

use std::ops::Range;

use crate::{
    cluster::balancer::{config::Address, template::regex},
    scenario::{
        Diagnostic, Span, Template,
        yaml::{self, Dialect, Value, Yaml},
    },
};

/// In the order in which they are put in place: a listener needs its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Clusters,
    Listeners,
    Bootstrap,
}

pub struct Tree<'a> {
    pub root: Yaml,
    index: usize,
    text: &'a str,
    /// The byte at which each line starts.
    lines: Vec<usize>,
}

impl Role {
    /// From its text, which need not be valid, or else from its name.
    pub fn of(file: &Template) -> Self {
        let has = |pattern: &str| regex(&format!(r"(?m)^[^#\n]*{pattern}")).is_match(&file.text);
        if has(r"(static|dynamic)_?[rR]esources") {
            Self::Bootstrap
        } else if has(r"v3\.Listener\b") || (!has(r"v3\.Cluster\b") && file.file.contains("lds")) {
            Self::Listeners
        } else {
            Self::Clusters
        }
    }

    /// Its name in the lab, and in kind.
    pub fn file(self) -> &'static str {
        match self {
            Self::Clusters => "cds.yaml",
            Self::Listeners => "lds.yaml",
            Self::Bootstrap => "envoy.yaml",
        }
    }
}

impl<'a> Tree<'a> {
    /// `index` is its place among the files.
    pub fn parse(index: usize, file: &'a Template) -> Result<Self, Diagnostic> {
        let text = &file.text;
        let documents = yaml::documents(text, Dialect::Kubectl);
        let documents =
            documents.map_err(|problem| file.blame(problem.span.map(|span| span.line), problem))?;
        let root = documents.into_iter().next().unwrap_or(Yaml::new(Value::Null, Span::line(1)));
        let lines = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Ok(Self { root, index, text, lines })
    }

    /// The static ones in a list of this name, and those of this type in a file of resources.
    pub fn resources(&self, list: &str, kind: &str) -> Vec<&Yaml> {
        let fixed = field(&self.root, "static_resources").into_iter().flat_map(|all| fields(all, list));
        let is_of_kind =
            |one: &&Yaml| one.get("@type").and_then(Yaml::text).is_some_and(|name| name.ends_with(kind));
        fixed.chain(fields(&self.root, "resources").iter().filter(is_of_kind)).collect()
    }

    pub fn offset(&self, node: &Yaml) -> usize {
        let start = self.lines.get(node.span.line.saturating_sub(1)).copied().unwrap_or(self.text.len());
        let column = self.text[start..].char_indices().nth(node.span.column.saturating_sub(1));
        column.map_or(self.text.len(), |(at, _)| start + at)
    }

    /// The bytes of a scalar, inside any quotes. None for one that has escapes or several lines.
    pub fn span(&self, node: &Yaml) -> Option<Range<usize>> {
        let text = node.text()?;
        let start = self.offset(node);
        let start = start + usize::from(self.text[start..].starts_with(['"', '\'']));
        self.text[start..].starts_with(text).then_some(start..start + text.len())
    }

    /// Of anything that has `address: {socket_address: …}`.
    pub fn address(&self, holder: &Yaml) -> Option<Address> {
        let socket = field(field(holder, "address")?, "socket_address")?;
        let host = field(socket, "address")?;
        let port = field(socket, "port_value").and_then(|port| port.text()?.parse().ok());
        Some(Address { file: self.index, span: self.span(host)?, host: host.text()?.to_owned(), port })
    }
}

/// Envoy takes `socket_address` and `socketAddress` alike.
fn is_named(key: &Yaml, name: &str) -> bool {
    key.text().is_some_and(|key| key.replace('_', "").eq_ignore_ascii_case(&name.replace('_', "")))
}

pub fn field<'a>(node: &'a Yaml, name: &str) -> Option<&'a Yaml> {
    node.entries().iter().find(|(key, _)| is_named(key, name)).map(|(_, value)| value)
}

/// The items of a field that is a list.
pub fn fields<'a>(node: &'a Yaml, name: &str) -> &'a [Yaml] {
    field(node, name).map_or(&[], Yaml::items)
}

/// The value of each field of this name, at any depth.
pub fn descendants<'a>(node: &'a Yaml, name: &str) -> Vec<&'a Yaml> {
    let below = node.items().iter().chain(node.entries().iter().map(|(_, value)| value));
    field(node, name).into_iter().chain(below.flat_map(|child| descendants(child, name))).collect()
}
