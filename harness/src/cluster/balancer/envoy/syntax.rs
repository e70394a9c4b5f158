//! Envoy's configuration: its listeners and clusters, in a bootstrap or in files of their own.

use std::net::IpAddr;

use super::{
    adapt::adapt,
    tree::{Role, Tree, descendants, field, fields},
};
use crate::{
    cluster::balancer::config::{
        Address, Backend, Conditions, Config, Edits, Frontend, Outline, Server, Syntax,
    },
    scenario::{Diagnostic, Preset, Problem, Template, yaml::Yaml},
};

pub struct EnvoySyntax;

impl Syntax for EnvoySyntax {
    fn preset(&self, preset: Preset) -> &'static [&'static str] {
        match preset {
            Preset::Stock => &[
                include_str!("../../../../../templates/envoy/stock-lds.yaml"),
                include_str!("../../../../../templates/envoy/stock-cds.yaml"),
            ],
            Preset::Hardened => &[
                include_str!("../../../../../templates/envoy/hardened-lds.yaml"),
                include_str!("../../../../../templates/envoy/hardened-cds.yaml"),
            ],
        }
    }

    /// A file takes the place of the one that has its role.
    fn merge(&self, mut old: Vec<Template>, new: Vec<Template>) -> Vec<Template> {
        old.retain(|old| new.iter().all(|new| Role::of(new) != Role::of(old)));
        [old, new].concat()
    }

    fn outline(&self, files: &[Template]) -> Result<Outline, Diagnostic> {
        let mut outline = Outline::default();
        for (index, file) in files.iter().enumerate() {
            if let Some(other) = files[..index].iter().find(|other| Role::of(other) == Role::of(file)) {
                let message = format!(
                    "this and {} are both Envoy's {}, and it reads one",
                    other.file,
                    Role::of(file).file()
                );
                return Err(file.blame(None, Problem::new(message)));
            }
            let tree = Tree::parse(index, file)?;
            for listener in tree.resources("listeners", "Listener") {
                let further = fields(listener, "additional_addresses").iter();
                let binds = [listener].into_iter().chain(further).filter_map(|holder| tree.address(holder));
                let weighted = descendants(listener, "weighted_clusters")
                    .into_iter()
                    .flat_map(|all| fields(all, "clusters"));
                let names = descendants(listener, "cluster")
                    .into_iter()
                    .chain(weighted.filter_map(|one| field(one, "name")));
                let backends = names.filter_map(Yaml::text).map(str::to_owned).collect();
                outline.frontends.push(Frontend { name: name(listener), binds: binds.collect(), backends });
            }
            for cluster in tree.resources("clusters", "Cluster") {
                let servers = endpoints(cluster).filter_map(|item| {
                    let at = tree.offset(&item.entries().first()?.0);
                    Some(Server {
                        address: tree.address(field(item, "endpoint")?)?,
                        check: None,
                        span: at..at,
                    })
                });
                outline.backends.push(Backend { name: name(cluster), servers: servers.collect() });
            }
        }
        let lacking = match (outline.frontends.is_empty(), outline.backends.is_empty()) {
            (true, _) => "listener",
            (_, true) => "cluster",
            _ => return Ok(outline),
        };
        let problem = Problem::new(format!("Envoy's files have no {lacking}"))
            .hint("give all of them: template: [lds.yaml, cds.yaml]");
        Err(files[0].blame(None, problem))
    }

    fn host(&self, address: IpAddr) -> String {
        address.to_string()
    }

    /// Envoy has no weight of 0, but sends nothing new to an endpoint that drains.
    fn weigh(&self, files: &mut [Template], weights: &[(&Server, Option<u16>)]) {
        let mut edits = Edits::default();
        for (Server { address: Address { file, .. }, span, .. }, weight) in weights {
            let Ok(tree) = Tree::parse(*file, &files[*file]) else { continue };
            let (key, value) = match weight {
                None | Some(0) => ("health_status", "DRAINING".to_owned()),
                Some(weight) => ("load_balancing_weight", weight.to_string()),
            };
            let is_it = |item: &&Yaml| {
                item.entries().first().is_some_and(|(first, _)| tree.offset(first) == span.start)
            };
            let item = tree.resources("clusters", "Cluster").into_iter().flat_map(endpoints).find(is_it);
            let before = &files[*file].text[..span.start];
            match item.and_then(|item| tree.span(field(item, key)?)) {
                Some(old) => edits.replace(*file, old, value),
                None if before.trim_end().ends_with('{') => {
                    edits.replace(*file, span.clone(), format!("{key}: {value}, "))
                }
                None => {
                    let indent = before.rsplit('\n').next().unwrap_or_default().chars().count();
                    edits.replace(*file, span.clone(), format!("{key}: {value}\n{}", " ".repeat(indent)));
                }
            }
        }
        edits.apply(files);
    }

    fn refuses_reload(&self, old: &[Template], new: &[Template]) -> Option<&'static str> {
        let bootstrap = |files: &[Template]| {
            files.iter().find(|file| Role::of(file) == Role::Bootstrap).map(|file| file.text.clone())
        };
        (old.iter().all(|file| Role::of(file) == Role::Bootstrap) || bootstrap(old) != bootstrap(new)).then_some(
            "Envoy reads its bootstrap only at the start, and reloads only files of listeners and of clusters\n\
             to restart it, use `kill` with `signal: TERM`",
        )
    }

    fn adapt(&self, files: Vec<Template>, conditions: Conditions<'_>) -> Config {
        adapt(files, conditions)
    }
}

fn name(resource: &Yaml) -> String {
    field(resource, "name").and_then(Yaml::text).unwrap_or_default().to_owned()
}

fn endpoints(cluster: &Yaml) -> impl Iterator<Item = &Yaml> {
    descendants(cluster, "lb_endpoints").into_iter().flat_map(Yaml::items)
}
