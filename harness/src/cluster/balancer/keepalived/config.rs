//! keepalived's file and scripts for one replica, from the user's or from a preset. Starts nothing.

use std::{collections::BTreeMap, net::IpAddr};

use regex_lite::Captures;
use serde_json::Value;

use super::{
    Replica,
    adapt::{Adapter, code},
    services::stand_ins,
};
use crate::{
    cluster::balancer::template::{self, Inventory, regex, vars},
    scenario::{Diagnostic, IpFamily, Node, Plan, Preset, Problem, Scenario, Template},
};

pub struct Config {
    pub text: String,
    /// The shared address, as the user's file has it.
    pub theirs: String,
    /// The text of each, by its path in that file.
    pub scripts: BTreeMap<String, String>,
    /// The other programs that the file runs, each with its line.
    pub commands: Vec<(String, Diagnostic)>,
    pub caveats: Vec<String>,
}

pub fn config(replica: Replica<'_>) -> Result<Config, Diagnostic> {
    let Replica { plan, node, addresses, balancer, .. } = replica;
    let keys = &plan.scenario.cluster.load_balancer;
    let index = usize::from(node.number()) - 1;
    let replicas = plan.topology.sharing();
    let inventory = Inventory {
        scenario: &plan.scenario,
        addresses,
        own: node,
        members: &replicas,
        weights: &BTreeMap::new(),
    };
    let file = match &keys.keepalived.template {
        Some(files) => plan.templates[files.get(index).unwrap_or(&files[0])].clone(),
        None => preset(plan, node, addresses, balancer),
    };
    let file = if template::is_jinja(&file) { template::render_jinja(&file, &inventory)? } else { file };
    let file = Template { text: fill(&file, plan, index)?, ..file };
    let mut adapter = Adapter::new(replica);
    let text = adapter.adapt(&file)?;
    refuse_unfilled(&Template { text: text.clone(), ..file }, &plan.scenario)?;

    let mut scripts = BTreeMap::new();
    for (path, own) in &keys.keepalived.scripts {
        let script = &plan.templates[own];
        let script = if template::has_jinja_name(script) {
            template::render_jinja(script, &inventory)?
        } else {
            script.clone()
        };
        let text = adapter.with_labs_address(&fill(&script, plan, index)?);
        scripts.insert(
            path.clone(),
            stand_ins(
                &text,
                !text.lines().next().is_some_and(|first| first.contains("python")),
                balancer,
                &mut adapter.caveats,
            ),
        );
    }
    let caveats = adapter.caveats.into_iter().collect();
    Ok(Config { text, theirs: adapter.theirs, scripts, commands: adapter.commands, caveats })
}

fn preset(plan: &Plan, node: Node, addresses: &BTreeMap<Node, IpAddr>, balancer: &str) -> Template {
    let cluster = &plan.scenario.cluster;
    let preset = cluster.load_balancer.preset.unwrap_or_default();
    let text = match preset {
        Preset::Stock => include_str!("../../../../../templates/keepalived/stock.conf"),
        Preset::Hardened => include_str!("../../../../../templates/keepalived/hardened.conf"),
    };
    let context = serde_json::json!({
        "priority": 101 - node.number(),
        "address": addresses[&Node::LB],
        "balancer": balancer,
        "ipv6": cluster.ip_family == IpFamily::Ipv6,
    });
    Template::whole(format!("keepalived's {preset} preset"), template::render_preset(text, context))
}

const PLACEHOLDER: &str = r"\$\{([A-Za-z][\w-]*)\}|<([A-Za-z][\w-]*)>";

fn name<'a>(found: &Captures<'a>) -> &'a str {
    found.get(1).or(found.get(2)).map_or("", |name| name.as_str())
}

/// Those for which there is a var. A list has one value for each replica.
fn fill(file: &Template, plan: &Plan, index: usize) -> Result<String, Diagnostic> {
    let replicas = plan.topology.sharing().len();
    let mut filled = String::new();
    let mut done = 0;
    for found in regex(PLACEHOLDER).captures_iter(&file.text) {
        let span = found.get(0).map_or(0..0, |whole| whole.range());
        let blame =
            |message: String| file.blame(Some(file.text[..span.end].lines().count()), Problem::new(message));
        let value = match plan.scenario.vars.get(name(&found)) {
            None => continue,
            Some(Value::Array(values)) if values.len() == replicas => &values[index],
            Some(Value::Array(values)) => {
                return Err(blame(format!(
                    "the var `{}` has {} values, and there are {replicas} replicas",
                    name(&found),
                    values.len()
                )));
            }
            Some(value) => value,
        };
        filled += &file.text[done..span.start];
        filled += &vars::text_of(value);
        done = span.end;
        if filled.len() > template::MAX_RENDERED {
            return Err(blame("the template gives more than 4MiB of text".to_owned()));
        }
    }
    Ok(filled + &file.text[done..])
}

/// keepalived would skip the line, and run on. One that the file defines, as `$NAME=…`, is keepalived's own.
fn refuse_unfilled(file: &Template, scenario: &Scenario) -> Result<(), Diagnostic> {
    let placeholder = regex(PLACEHOLDER);
    let mut missing = Vec::new();
    for (number, line) in (1..).zip(file.text.lines()) {
        let found = placeholder.captures_iter(code(line)).take(64);
        missing.extend(found.map(|found| (number, name(&found), found[0].to_owned())));
    }
    missing.truncate(1000);
    missing.retain(|(_, name, _)| !file.text.contains(&format!("${name}=")));
    let Some((line, name, written)) = missing.first() else { return Ok(()) };
    let problem = Problem::new(format!("`{written}` has no value"));
    let problem = vars::ask_for(problem, name, missing.iter().map(|(_, name, _)| *name), scenario);
    Err(file
        .blame(Some(*line), problem.hint("a list has one value for each replica: STATE: [MASTER, BACKUP]")))
}
