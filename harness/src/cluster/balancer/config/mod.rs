//! From a recipe to the files that a load balancer is given, whichever its kind. Starts nothing.
//!
//! A template is rendered, the addresses in it are fitted to the lab, its servers get their weights, and what works
//! only on the user's hosts is adapted. Lines keep their numbers, so the program's messages fit the original.

mod complete;
mod edits;
mod fit;
mod outline;

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    path::Path,
};

use self::fit::Fit;
pub use self::{
    complete::complete,
    edits::{Edits, moved, span_of},
    outline::{Address, Api, Backend, Frontend, Outline, Server},
};
use super::{
    Base, Recipe, syntax,
    template::{self, Inventory},
};
use crate::scenario::{Diagnostic, IpFamily, Node, Preset, Problem, Scenario, Template};

/// How one kind of load balancer writes its configuration.
pub trait Syntax {
    /// Jinja templates, which get `port`, `ipv6` and `servers`.
    fn preset(&self, preset: Preset) -> &'static [&'static str];

    /// The templates after a reload that gives these new ones.
    fn merge(&self, _old: Vec<Template>, new: Vec<Template>) -> Vec<Template> {
        new
    }

    /// Why no reload can take it from the old files to the new. A second line is a hint.
    fn refuses_reload(&self, _old: &[Template], _new: &[Template]) -> Option<&'static str> {
        None
    }

    /// As much as it can make out. Whether the files are valid is for the program to say.
    fn outline(&self, files: &[Template]) -> Result<Outline, Diagnostic>;

    /// An address as it is written where a port may follow.
    fn host(&self, address: IpAddr) -> String {
        if address.is_ipv4() { address.to_string() } else { format!("[{address}]") }
    }

    /// Gives each of these servers its weight, or with none takes it out.
    fn weigh(&self, files: &mut [Template], weights: &[(&Server, Option<u16>)]);

    /// Changes what works only on the user's own hosts, as little as will do.
    fn adapt(&self, files: Vec<Template>, conditions: Conditions<'_>) -> Config;
}

/// What the lab offers the load balancer.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub addresses: &'a BTreeMap<Node, IpAddr>,
    /// A private folder for its files, its sockets and its pid file.
    pub run_dir: &'a Path,
    /// The certificate of the cluster's authority.
    pub authority: &'a Path,
    /// The descriptor limit that it really gets.
    pub limit: u64,
    /// The limit that the scenario sets. What does not fit in that is left to fail.
    pub nofile: Option<u64>,
}

impl Conditions<'_> {
    /// The load balancer's own certificate, with its key.
    pub fn certificate(&self) -> String {
        self.authority.with_file_name("lb.pem").display().to_string()
    }
}

/// The name of each in the private folder, and its text.
pub type Files = Vec<(&'static str, String)>;

#[derive(Debug, Default)]
pub struct Config {
    pub files: Files,
    /// One for each change.
    pub caveats: Vec<String>,
}

/// The files as the user's own tools would write them.
pub fn render(
    recipe: &Recipe,
    scenario: &Scenario,
    addresses: &BTreeMap<Node, IpAddr>,
) -> Result<Vec<Template>, Diagnostic> {
    let inventory =
        Inventory { scenario, addresses, own: Node::LB, members: &recipe.backends, weights: &recipe.weights };
    let render = |template: &Template| template::render(template, &inventory);
    let mut files = match &recipe.base {
        Base::Preset(preset) => {
            let texts = syntax(scenario.cluster.load_balancer.kind()).preset(*preset).iter();
            texts.map(|text| Template::whole(recipe.name(), fill_preset(text, &inventory))).collect()
        }
        Base::Templates(templates) => templates.iter().map(render).collect::<Result<_, _>>()?,
        Base::Given(files) => files.clone(),
    };
    if let (Some(append), Some(last)) = (&recipe.append, files.last_mut()) {
        last.text = format!("{}\n\n{}\n", last.text.trim_end(), render(append)?.text.trim_end());
    }
    Ok(files)
}

fn fill_preset(text: &str, inventory: &Inventory<'_>) -> String {
    let cluster = &inventory.scenario.cluster;
    let server = |node: &Node| {
        let address = SocketAddr::new(inventory.addresses[node], cluster.apiserver.port.get());
        serde_json::json!({"name": node, "address": address, "host": address.ip(), "port": address.port()})
    };
    let context = serde_json::json!({
        "port": cluster.load_balancer.port,
        "ipv6": cluster.ip_family == IpFamily::Ipv6,
        "servers": inventory.members.iter().map(server).collect::<Vec<_>>(),
    });
    template::render_preset(text, context)
}

/// The same with the lab's addresses and the recipe's weights, and a caveat for each change.
pub fn fitted(
    recipe: &Recipe,
    scenario: &Scenario,
    addresses: &BTreeMap<Node, IpAddr>,
) -> Result<(Vec<Template>, Vec<String>), Diagnostic> {
    let cluster = &scenario.cluster;
    let syntax = syntax(cluster.load_balancer.kind());
    let mut files = render(recipe, scenario, addresses)?;
    let mut edits = Edits::default();
    if let Base::Templates(_) = recipe.base {
        let fit = Fit { cluster, addresses, syntax };
        let outline = syntax.outline(&files).unwrap_or_default();
        let api = outline.api(cluster);
        fit.servers(&outline, &fit.hosts(api, &files, false)?, &mut edits);
        fit.binds(&outline, api, &mut edits);
        edits.apply(&mut files);
    }
    let unused = weigh(&mut files, recipe, scenario, addresses)?;
    Ok((files, edits.caveats.into_iter().chain(unused).collect()))
}

/// Has the API's servers follow the recipe's `backends` and `weights`. The caveat is for backends that it lacks.
pub fn weigh(
    files: &mut [Template],
    recipe: &Recipe,
    scenario: &Scenario,
    addresses: &BTreeMap<Node, IpAddr>,
) -> Result<Option<String>, Diagnostic> {
    let cluster = &scenario.cluster;
    let syntax = syntax(cluster.load_balancer.kind());
    let fit = Fit { cluster, addresses, syntax };
    let Ok(outline) = syntax.outline(files) else { return Ok(None) };
    let Some(Api { backend, .. }) = outline.api(cluster) else { return Ok(None) };
    let nodes: Vec<(&Server, Node)> =
        backend.servers.iter().filter_map(|server| Some((server, fit.node_at(&server.address)?))).collect();
    let lacking: Vec<&Node> =
        recipe.backends.iter().filter(|node| nodes.iter().all(|(_, has)| has != *node)).collect();
    if let Some(node) = lacking.iter().find(|node| recipe.weights.contains_key(node)) {
        let problem =
            Problem::new(format!("`weights` names {node}, and `{}` has no server for it", backend.name));
        return Err(backend.servers[0].address.blame(files, problem));
    }
    let weights: Vec<(&Server, Option<u16>)> = nodes
        .iter()
        .filter(|(_, node)| node.is_like(Node::control_plane(1)))
        .filter_map(|(server, node)| match recipe.backends.contains(node) {
            true => recipe.weights.get(node).map(|weight| (*server, Some(*weight))),
            false => Some((*server, None)),
        })
        .collect();
    if let Some((server, _)) = weights.iter().find(|(server, _)| server.span == (0..0)) {
        let problem = Problem::new(
            "this server is in no list of servers, so it can be given no weight, and cannot be taken out",
        );
        return Err(server.address.blame(files, problem));
    }
    if !weights.is_empty() {
        syntax.weigh(files, &weights);
    }
    let lacking: Vec<String> = lacking.iter().map(ToString::to_string).collect();
    Ok((!lacking.is_empty() && !nodes.is_empty()).then(|| {
        format!(
            "`{}` in {} has servers for only {} of the control planes, so no request through it goes to {}.",
            backend.name,
            recipe.name(),
            recipe.backends.len() - lacking.len(),
            lacking.join(" or ")
        )
    }))
}

/// Why the load balancer cannot be reloaded from one recipe to another.
pub fn refusal_to_reload(
    old: &Recipe,
    new: &Recipe,
    scenario: &Scenario,
    addresses: &BTreeMap<Node, IpAddr>,
) -> Result<Option<&'static str>, Diagnostic> {
    let syntax = syntax(scenario.cluster.load_balancer.kind());
    Ok(syntax.refuses_reload(&fitted(old, scenario, addresses)?.0, &fitted(new, scenario, addresses)?.0))
}

/// The files as the lab runs them.
pub fn config(
    recipe: &Recipe,
    scenario: &Scenario,
    conditions: Conditions<'_>,
) -> Result<Config, Diagnostic> {
    let (files, caveats) = fitted(recipe, scenario, conditions.addresses)?;
    let adapted = syntax(scenario.cluster.load_balancer.kind()).adapt(files, conditions);
    Ok(Config { caveats: [caveats, adapted.caveats].concat(), ..adapted })
}
