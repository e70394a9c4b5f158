//! Changes what works only on the user's own hosts, and completes a file that is made to be included. Pure.

use super::parse::{Directive, directives};
use crate::{
    cluster::balancer::config::{Conditions, Edits, moved, span_of},
    scenario::Template,
};

/// Each has a default under `/var`, where nginx would make a folder.
const TEMPORARY: [&str; 5] =
    ["client_body_temp_path", "proxy_temp_path", "fastcgi_temp_path", "uwsgi_temp_path", "scgi_temp_path"];

/// Gives a caveat for each change.
pub fn adapt(files: &mut [Template], conditions: Conditions<'_>) -> Vec<String> {
    let text = files[0].text.clone();
    let all = directives(&text);
    let mut edits = Edits::default();
    let has = |name: &str| all.iter().any(|one| one.within.is_empty() && one.words[0] == name);
    if has("upstream") || has("server") {
        edits.replace(0, 0..0, "stream { ");
        edits.replace(0, text.len()..text.len(), "\n}");
        edits.say("nginx's file is one to include, and was put inside `stream {}`.");
    }
    if !has("events") {
        edits.replace(0, text.len()..text.len(), "\nevents {}\n");
        edits.say("nginx was given an empty `events {}`, so each worker takes at most 512 connections.");
    }
    for one in &all {
        adapt_directive(one, &text, conditions, &mut edits);
        if one.opens_block && one.words[0] == "http" {
            let is_set =
                |name: &str| all.iter().any(|other| other.within == ["http"] && other.words[0] == name);
            let lacking = TEMPORARY.into_iter().chain(["access_log"]).filter(|name| !is_set(name));
            let settings: String =
                lacking.map(|name| format!(" {name} {};", moved(name, conditions.run_dir))).collect();
            edits.replace(0, one.span.end..one.span.end, settings);
            edits.say(
                "nginx's `http` block kept its log and its temporary files in the lab's private folder.",
            );
        }
    }
    edits.apply(files);
    edits.caveats.into_iter().collect()
}

fn adapt_directive(one: &Directive<'_>, text: &str, conditions: Conditions<'_>, edits: &mut Edits) {
    let written = &text[one.span.clone()];
    let mut remove = |why: &str| {
        edits.replace(0, one.span.clone(), "\n".repeat(written.matches('\n').count()));
        edits.say(format!("nginx ran without `{}`: {why}.", one.words.join(" ")));
    };
    match one.words[..] {
        ["user", ..] if one.within.is_empty() => remove("the lab has none of your hosts' accounts"),
        ["pid" | "daemon" | "lock_file" | "working_directory" | "master_process", _]
            if one.within.is_empty() =>
        {
            remove("the lab starts it and follows it itself");
        }
        ["error_log", "stderr"] | ["error_log", "stderr", "notice"] if one.within.is_empty() => {
            edits.replace(0, one.span.clone(), "");
        }
        ["error_log", ..] => remove("its log is kept with the results, from the level `notice`"),
        ["load_module", _] => remove("the lab loads the stream module itself, and no other"),
        ["include", _] => remove("the lab has only this one file"),
        ["ssl_certificate" | "ssl_certificate_key", path] => {
            edits.replace(0, span_of(path, text), conditions.certificate());
            edits.say(format!("A certificate of the lab took the place of {path}."));
        }
        ["proxy_ssl_trusted_certificate", path] => {
            edits.replace(0, span_of(path, text), conditions.authority.display().to_string());
            edits.say(format!("The lab's certificate authority took the place of {path}."));
        }
        ["listen", path, ..] if path.starts_with("unix:/") => {
            relocate(&path["unix:".len()..], text, conditions, edits)
        }
        [name, path, ..]
            if (name == "access_log" || name == "proxy_cache_path" || TEMPORARY.contains(&name))
                && path != "off"
                && !path.starts_with("syslog:")
                && !path.starts_with("/dev/") =>
        {
            relocate(path, text, conditions, edits);
        }
        _ => {}
    }
}

fn relocate(path: &str, text: &str, conditions: Conditions<'_>, edits: &mut Edits) {
    edits.replace(0, span_of(path, text), moved(path, conditions.run_dir));
    edits.say(format!("nginx's {path} was moved into the lab's private folder."));
}
