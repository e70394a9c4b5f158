//! Changes what works only on the user's own hosts, line by line and as little as will do. Pure.
//!
//! Lines keep their numbers, so HAProxy's messages fit the original. Every change is reported.

use std::path::Path;

use crate::{
    cluster::balancer::{
        config::{Address, Conditions, moved},
        template::regex,
    },
    history::Cap,
};

/// Descriptors beyond two for each connection: listeners, checks and HAProxy's own.
const OVERHEAD: u64 = 1000;

/// Every word that begins a section, and so ends `global`.
pub const SECTIONS: [&str; 20] = [
    "acme",
    "backend",
    "cache",
    "crt-store",
    "defaults",
    "fcgi-app",
    "frontend",
    "global",
    "healthcheck",
    "http-errors",
    "listen",
    "log-forward",
    "log-profile",
    "mailers",
    "peers",
    "program",
    "resolvers",
    "ring",
    "traces",
    "userlist",
];

#[derive(Debug, Default, PartialEq)]
pub struct Adapted {
    pub text: String,
    pub caveats: Vec<String>,
    /// The bound that the original puts on descriptors.
    pub cap: Option<Cap>,
}

pub fn adapt(original: &str, conditions: Conditions<'_>) -> Adapted {
    let mut adapted = Adapted::default();
    let mut section = "";
    let has_resolvers = original.contains("resolvers ");
    let mut open_ifs = 0;
    for line in original.lines() {
        let words: Vec<&str> = line.split('#').next().unwrap_or_default().split_whitespace().collect();
        section = words.first().filter(|word| SECTIONS.contains(word)).unwrap_or(&section);
        match words.first() {
            Some(&".if") => open_ifs += 1,
            Some(&".endif") => open_ifs -= 1,
            _ => {}
        }
        // Only HAProxy knows whether a condition holds, so a bound under one has to be measured.
        let cap = if open_ifs == 0 { &mut adapted.cap } else { &mut None };
        let global = if section == "global" { adapt_global(line, &words, conditions, cap) } else { None };
        let mut take = |change: Change, line: &str| {
            let Some((changed, caveat)) = change else { return line.to_owned() };
            if !adapted.caveats.contains(&caveat) {
                adapted.caveats.push(caveat);
            }
            changed
        };
        let line = take(global.or_else(|| adapt_anywhere(line, &words, conditions, has_resolvers)), line);
        let line = take(adapt_options(&line, &words, conditions), &line);
        adapted.text.push_str(&line);
        adapted.text.push('\n');
    }
    if !original.ends_with('\n') {
        adapted.caveats.push(
            "A last newline was added to HAProxy's configuration: 2.3 and later reject a file without one."
                .to_owned(),
        );
    }
    adapted
}

/// The changed line, and the caveat.
type Change = Option<(String, String)>;

fn adapt_global(line: &str, words: &[&str], conditions: Conditions<'_>, cap: &mut Option<Cap>) -> Change {
    let Conditions { limit, nofile, .. } = conditions;
    match *words {
        [key @ ("user" | "group" | "uid" | "gid" | "chroot"), value] => Some((
            format!("# {line}"),
            format!(
                "HAProxy ran without `{key} {value}`: the lab has none of your hosts' accounts or folders."
            ),
        )),
        ["pidfile", path] => Some(move_file(line, path.trim_matches('"'), conditions.run_dir)),
        ["server-state-file", path] | ["stats", "socket", path, ..] => relocate(line, path, conditions),
        [key @ ("maxconn" | "ulimit-n" | "fd-hard-limit"), value] => {
            let (each, spare) = if key == "maxconn" { (2, OVERHEAD.min(limit / 8)) } else { (1, 0) };
            let descriptors = number(value).filter(|value| *value > 0)?.saturating_mul(each);
            // Of two `maxconn`s HAProxy keeps the first.
            let is_repeat = |cap: &Cap| {
                key == "maxconn" && cap.setting.as_ref().is_some_and(|first| first.starts_with(key))
            };
            if cap.as_ref().is_none_or(|cap| descriptors < cap.descriptors && !is_repeat(cap)) {
                *cap = Some(Cap { descriptors, setting: Some(format!("{key} {value}")) });
            }
            let is_only_our_problem = nofile.is_none_or(|nofile| limit < nofile && descriptors <= nofile);
            (key != "fd-hard-limit" && descriptors > limit - spare && is_only_our_problem).then(|| {
                let fitting = (limit - spare) / each;
                let caveat = format!("HAProxy's `{key} {value}` was lowered to {fitting}, to fit this host's limit of {limit} descriptors.");
                (line.replacen(value, &fitting.to_string(), 1), caveat)
            })
        }
        _ => None,
    }
}

/// Also in quotes, or as the default of a variable: HAProxy gets an empty environment.
fn number(word: &str) -> Option<u64> {
    let text = word.trim_matches(['"', '\'']);
    let default = || Some(text.strip_prefix("${")?.strip_suffix('}')?.split_once('-')?.1);
    default().unwrap_or(text).parse().ok()
}

fn adapt_anywhere(line: &str, words: &[&str], conditions: Conditions<'_>, has_resolvers: bool) -> Change {
    match *words {
        ["log", target, ..] if target.trim_start_matches("unix@").starts_with('/') => Some((
            line.replacen(target, "stdout", 1),
            format!("HAProxy's log went to logs/haproxy.log, not to {target}."),
        )),
        ["errorfile", _, path] if path.starts_with('/') && !Path::new(path).exists() => Some((
            format!("# {line}"),
            "HAProxy ran without the `errorfile`s that this host does not have.".to_owned(),
        )),
        ["bind", path, ..] => relocate(line, path, conditions),
        // A resolver, unlike the C library, does not read /etc/hosts.
        ["server", _, target, ..] => {
            let (name, port) = target.split_once(':').unwrap_or((target, ""));
            let address = conditions.addresses.get(&name.parse().ok()?).filter(|_| has_resolvers)?;
            let at = target.as_ptr() as usize - line.as_ptr() as usize;
            let changed = format!("{}{address}:{port}{}", &line[..at], &line[at + target.len()..]);
            Some((
                changed,
                "Servers named for a resolver were given their addresses: the lab has no DNS server."
                    .to_owned(),
            ))
        }
        ["nameserver", _, address, ..] => Some((
            line.to_owned(),
            format!("HAProxy's resolver at {address} went untested: the lab has no DNS server."),
        )),
        _ => None,
    }
}

/// The options of a line that name an account or a file on the user's hosts.
fn adapt_options(line: &str, words: &[&str], conditions: Conditions<'_>) -> Change {
    let after = |option: &str| words.iter().skip_while(|word| **word != option).nth(1);
    match *words {
        ["stats", "socket", ..]
            if ["user", "group", "uid", "gid"].into_iter().any(|option| after(option).is_some()) =>
        {
            Some((
                regex(r"\s(user|group|uid|gid)\s+\S+").replace_all(line, "").into_owned(),
                "HAProxy's socket had no owner of its own: the lab has none of your hosts' accounts."
                    .to_owned(),
            ))
        }
        ["bind", ..] => {
            after("crt").filter(|path| path.starts_with('/') && !Path::new(path).exists()).map(|path| {
                (
                    line.replacen(path, &conditions.certificate(), 1),
                    format!("A certificate of the lab took the place of {path}."),
                )
            })
        }
        ["source", address, ..] if is_foreign(address, conditions) => Some((
            format!("# {line}"),
            format!("HAProxy ran without `source {address}`: the lab has no such address."),
        )),
        ["server-template", prefix, ..] => Some((
            line.to_owned(),
            format!("HAProxy's `server-template {prefix}` found no servers: the lab has no DNS server."),
        )),
        ["server" | "default-server", ..] => {
            after("ca-file").filter(|path| path.starts_with('/')).map(|path| {
                (
                    line.replacen(path, &conditions.authority.display().to_string(), 1),
                    format!("The lab's certificate authority took the place of {path}."),
                )
            })
        }
        _ => None,
    }
}

fn is_foreign(address: &str, conditions: Conditions<'_>) -> bool {
    let ip = Address::new(0, 0, address).ip();
    ip.is_some_and(|ip| !ip.is_unspecified() && !conditions.addresses.values().any(|own| *own == ip))
}

/// Moves a file that HAProxy would make or read on the host into the lab.
fn relocate(line: &str, word: &str, conditions: Conditions<'_>) -> Change {
    let path =
        Some(word.trim_matches('"').trim_start_matches("unix@")).filter(|path| path.starts_with('/'))?;
    Some(move_file(line, path, conditions.run_dir))
}

/// The text with its last mention of the path changed, and the caveat.
pub fn move_file(text: &str, path: &str, run_dir: &Path) -> (String, String) {
    let (before, after) =
        text.split('#').next().and_then(|code| code.rsplit_once(path)).unwrap_or((text, ""));
    (
        format!("{before}{}{after}", moved(path, run_dir)),
        format!("HAProxy's {path} was moved into the lab's private folder."),
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn only_the_global_section_bounds_descriptors() {
        let addresses = BTreeMap::new();
        let conditions = Conditions {
            addresses: &addresses,
            run_dir: Path::new("/run"),
            authority: Path::new("/ca"),
            limit: 5000,
            nofile: None,
        };
        for section in ["log-forward syslog", "fcgi-app php", "defaults", "frontend api"] {
            let text = format!("global\n  nbthread 1\n{section}\n  maxconn 100000\n");
            assert_eq!(adapt(&text, conditions), Adapted { text: text.clone(), ..Adapted::default() });
        }
        let cap = adapt("log-forward a\n  maxconn 1\nglobal\n  maxconn 50\n", conditions).cap;
        assert_eq!(cap.unwrap().descriptors, 100);
        assert_eq!(adapt("global\n.if defined(X)\n  maxconn 50\n.endif\n", conditions).cap, None);
        for value in ["\"90000\"", "\"${MAX-90000}\""] {
            assert_eq!(
                adapt(&format!("global\nmaxconn {value}\n"), conditions).text,
                "global\nmaxconn 2187\n"
            );
        }
    }
}
