//! nginx's configuration: its `server` blocks and its `upstream`s.

use super::{FILE, adapt::adapt, parse::directives};
use crate::{
    cluster::balancer::{
        config::{Address, Backend, Conditions, Config, Edits, Frontend, Outline, Server, Syntax, span_of},
        template::regex,
    },
    scenario::{Diagnostic, Preset, Template},
};

pub struct NginxSyntax;

impl Syntax for NginxSyntax {
    fn preset(&self, preset: Preset) -> &'static [&'static str] {
        match preset {
            Preset::Stock => &[include_str!("../../../../../templates/nginx/stock.conf")],
            Preset::Hardened => &[include_str!("../../../../../templates/nginx/hardened.conf")],
        }
    }

    fn outline(&self, files: &[Template]) -> Result<Outline, Diagnostic> {
        let text = &files[0].text;
        let address = |word: &str| Address::new(0, span_of(word, text).start, word);
        let all = directives(text);
        let upstreams = all.iter().filter(|one| one.opens_block && one.words[0] == "upstream");
        let upstreams: Vec<&str> = upstreams.filter_map(|one| one.words.get(1).copied()).collect();
        let mut outline = Outline::default();
        let mut unnamed = Vec::new();
        for one in &all {
            match (&one.words[..], outline.frontends.last_mut(), outline.backends.last_mut()) {
                (["server"], ..) => outline.frontends.push(Frontend::default()),
                (["upstream", name], ..) => {
                    outline.backends.push(Backend { name: name.to_string(), servers: Vec::new() })
                }
                ([_, target, ..], ..) if target.starts_with("unix:") => {}
                (["server", target, ..], _, Some(backend)) if one.within.last() == Some(&"upstream") => {
                    backend.servers.push(Server {
                        address: address(target),
                        check: None,
                        span: one.span.clone(),
                    });
                }
                (["listen", target, options @ ..], Some(frontend), _) if !options.contains(&"udp") => {
                    frontend.binds.push(match target.parse() {
                        Ok(port) => Address { port: Some(port), ..address(&target[..0]) },
                        Err(_) => address(target),
                    });
                }
                (["proxy_pass", target], Some(frontend), _) => {
                    let target = target.split_once("://").map_or(*target, |(_, rest)| rest);
                    let target = target.split('/').next().unwrap_or_default();
                    if target.contains('$') {
                        frontend.backends.extend(upstreams.iter().take(64).map(ToString::to_string));
                        continue;
                    }
                    frontend.backends.push(target.to_owned());
                    if !upstreams.contains(&target) {
                        let server = Server { address: address(target), check: None, span: 0..0 };
                        unnamed.push(Backend { name: target.to_owned(), servers: vec![server] });
                    }
                }
                _ => {}
            }
        }
        outline.backends.extend(unnamed);
        Ok(outline)
    }

    /// nginx has no weight of 0, but `down`.
    fn weigh(&self, files: &mut [Template], weights: &[(&Server, Option<u16>)]) {
        let mut edits = Edits::default();
        for (server, weight) in weights.iter().filter(|(server, _)| !server.span.is_empty()) {
            let entry = &files[0].text[server.span.start..server.span.end - 1];
            let plain = regex(r"\sweight=\d+").replace_all(entry, "");
            let new = match weight {
                None | Some(0) => format!("{plain} down;"),
                Some(weight) => format!("{plain} weight={weight};"),
            };
            edits.replace(0, server.span.clone(), new);
        }
        edits.apply(files);
    }

    fn adapt(&self, mut files: Vec<Template>, conditions: Conditions<'_>) -> Config {
        let caveats = adapt(&mut files, conditions);
        Config { files: vec![(FILE, files.remove(0).text)], caveats }
    }
}
