//! The load balancer's configuration, from a preset or from a user's template. Pure.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

use askama::Template as _;

use super::go_template::render_template;
use crate::{
    cluster::balancer::{Base, Recipe},
    scenario::{Diagnostic, IpFamily, Node, Preset, Scenario},
};

#[derive(askama::Template)]
#[template(path = "haproxy/stock.cfg", escape = "none")]
struct Stock<'a> {
    bind: &'a str,
    servers: &'a [(Node, SocketAddr)],
}

#[derive(askama::Template)]
#[template(path = "haproxy/hardened.cfg", escape = "none")]
struct Hardened<'a> {
    bind: &'a str,
    servers: &'a [(Node, SocketAddr)],
}

pub fn render(
    recipe: &Recipe,
    scenario: &Scenario,
    addresses: &BTreeMap<Node, IpAddr>,
) -> Result<String, Diagnostic> {
    let cluster = &scenario.cluster;
    let server = |&node: &Node| (node, SocketAddr::new(addresses[&node], cluster.apiserver.port.get()));
    let servers: &[(Node, SocketAddr)] = &recipe.backends.iter().map(server).collect::<Vec<_>>();
    let any = if cluster.ip_family == IpFamily::Ipv4 { "*" } else { "::" };
    let bind = &format!("{any}:{}", cluster.load_balancer.port);
    let mut text = match &recipe.base {
        Base::Preset(Preset::Stock) => Stock { bind, servers }.render().expect("a preset only prints") + "\n",
        Base::Preset(Preset::Hardened) => {
            Hardened { bind, servers }.render().expect("a preset only prints") + "\n"
        }
        Base::Template(template) => render_template(template, scenario, servers)?,
        Base::Given { text, .. } => text.clone(),
    };
    if let Some(append) = &recipe.append {
        text = format!("{}\n\n{}\n", text.trim_end(), render_template(append, scenario, servers)?.trim_end());
    }
    Ok(text)
}
