//! HAProxy's configuration: its proxies, their `bind`s and their `server`s.

use super::{FILE, adapt};
use crate::{
    cluster::balancer::{
        config::{Address, Backend, Conditions, Config, Edits, Frontend, Outline, Server, Syntax, span_of},
        template::regex,
    },
    scenario::{Diagnostic, Preset, Template},
};

pub struct HaproxySyntax;

impl Syntax for HaproxySyntax {
    fn preset(&self, preset: Preset) -> &'static [&'static str] {
        match preset {
            Preset::Stock => &[include_str!("../../../../../templates/haproxy/stock.cfg")],
            Preset::Hardened => &[include_str!("../../../../../templates/haproxy/hardened.cfg")],
        }
    }

    fn outline(&self, files: &[Template]) -> Result<Outline, Diagnostic> {
        let text = &files[0].text;
        let mut outline = Outline::default();
        let mut section = "";
        let mut default_backend = None;
        for line in text.lines() {
            let code = line.split('#').next().unwrap_or_default().trim();
            let words: Vec<&str> = code.split_whitespace().collect();
            if let Some(first) = words.first().filter(|word| adapt::SECTIONS.contains(word)) {
                section = first;
                let name = words.get(1).unwrap_or(&"").to_string();
                let backends = if section == "listen" { Some(name.clone()) } else { default_backend.clone() };
                if matches!(section, "frontend" | "listen") {
                    outline.frontends.push(Frontend {
                        name: name.clone(),
                        binds: Vec::new(),
                        backends: Vec::from_iter(backends),
                    });
                }
                if matches!(section, "backend" | "listen") {
                    outline.backends.push(Backend { name, servers: Vec::new() });
                }
            }
            let frontend = outline.frontends.last_mut().filter(|_| matches!(section, "frontend" | "listen"));
            let backend = outline.backends.last_mut().filter(|_| matches!(section, "backend" | "listen"));
            match (&words[..], frontend, backend) {
                (["bind", list, ..], Some(frontend), _) => {
                    frontend.binds.extend(list.split(',').filter_map(|word| address(word, text)));
                }
                (["default_backend", name], Some(frontend), _) => {
                    frontend.backends.insert(0, name.to_string())
                }
                (["default_backend", name], None, _) => default_backend = Some(name.to_string()),
                (["use_backend", name, ..], Some(frontend), _) => frontend.backends.push(name.to_string()),
                (["server", _, target, options @ ..], _, Some(backend)) => {
                    let check = options.iter().skip_while(|word| **word != "addr").nth(1);
                    let check = check.and_then(|word| address(word, text));
                    let server = |address| Server { address, check, span: span_of(code, text) };
                    backend.servers.extend(address(target, text).map(server));
                }
                _ => {}
            }
        }
        Ok(outline)
    }

    fn weigh(&self, files: &mut [Template], weights: &[(&Server, Option<u16>)]) {
        let mut edits = Edits::default();
        let has_weight = regex(r"^(\S+\s+\S+\s.*?\sweight\s+)\d+");
        for (server, weight) in weights {
            let line = &files[0].text[server.span.clone()];
            let new = match weight {
                None => format!("# {line}"),
                Some(weight) if has_weight.is_match(line) => {
                    has_weight.replace(line, format!("${{1}}{weight}")).into()
                }
                Some(weight) => format!("{line} weight {weight}"),
            };
            edits.replace(0, server.span.clone(), new);
        }
        edits.apply(files);
    }

    fn adapt(&self, files: Vec<Template>, conditions: Conditions<'_>) -> Config {
        let adapted = adapt::adapt(&files[0].text, conditions);
        Config { files: vec![(FILE, adapted.text)], caveats: adapted.caveats }
    }
}

/// None for a socket in the file system, or for a descriptor.
fn address(word: &str, text: &str) -> Option<Address> {
    let word = word.trim_matches(['"', '\'']);
    let word = match word.split_once('@') {
        Some(("ipv4" | "ipv6" | "tcp" | "tcp4" | "tcp6", rest)) => rest,
        Some(_) => return None,
        None => word,
    };
    (!word.starts_with('/')).then(|| Address::new(0, span_of(word, text).start, word))
}
