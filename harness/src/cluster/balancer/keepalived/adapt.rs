//! Gives a keepalived file the lab's interface, addresses and scripts, line by line. Pure.

use std::net::IpAddr;

use indexmap::IndexSet;

use super::{Replica, services::stand_ins};
use crate::{
    cluster::balancer::{config::span_of, template::regex},
    scenario::{Diagnostic, INTERFACE, Node, Problem, Template, Tool},
};

pub struct Adapter<'a> {
    replica: Replica<'a>,
    /// The shared address, as the file has it.
    pub theirs: String,
    /// The replicas that this `unicast_peer` block has not named yet.
    peers: Vec<Node>,
    pub commands: Vec<(String, Diagnostic)>,
    pub caveats: IndexSet<String>,
}

/// A line without its comment.
pub fn code(line: &str) -> &str {
    let mut quote = None;
    let is_comment = |c: char| {
        quote = if quote == Some(c) { None } else { quote.or(Some(c).filter(|c| "\"'".contains(*c))) };
        quote.is_none() && "#!".contains(c)
    };
    line.split(is_comment).next().unwrap_or_default()
}

impl<'a> Adapter<'a> {
    pub fn new(replica: Replica<'a>) -> Self {
        Self {
            replica,
            theirs: String::new(),
            peers: Vec::new(),
            commands: Vec::new(),
            caveats: IndexSet::new(),
        }
    }

    fn others(&self) -> Vec<Node> {
        self.replica.plan.topology.sharing().into_iter().filter(|node| *node != self.replica.node).collect()
    }

    /// Of those in the file: the one that the API's frontend listens on, or else the first of an instance that is named
    /// like the API's, or else the first.
    fn shared_address(&mut self, file: &Template) -> Result<String, Diagnostic> {
        let text: String = file.text.lines().map(|line| format!("{}\n", code(line))).collect();
        let mut instance = "";
        let mut all: Vec<(&str, &str)> = Vec::new();
        for found in
            regex(r"vrrp_instance\s+(\S+)|virtual_ipaddress\s*\{((?:\$\{\w+\}|[^}])*)").captures_iter(&text)
        {
            instance = found.get(1).map_or(instance, |name| name.as_str());
            let words = found
                .get(2)
                .into_iter()
                .flat_map(|block| block.as_str().lines())
                .filter_map(|line| line.split_whitespace().next());
            all.extend(words.filter_map(|word| Some((instance, word.split('/').next()?))));
        }
        let hosts = &self.replica.plan.scenario.cluster.load_balancer.hosts;
        let bound = hosts.iter().find(|(_, node)| **node == Node::LB).map(|(host, _)| host.as_str());
        let signs = |(instance, address): &&(&str, &str)| {
            (bound == Some(address), instance.to_lowercase().contains("api"))
        };
        let Some((_, chosen)) = all.iter().rev().max_by_key(signs) else {
            let problem =
                Problem::new(format!("it has no `virtual_ipaddress` for {} to share", self.replica.node));
            return Err(
                file.blame(None, problem.hint("to a template, the replicas' host names are lb1, lb2…"))
            );
        };
        let is_users =
            chosen.parse::<IpAddr>().is_ok_and(|address| address != self.replica.addresses[&Node::LB]);
        if let Some(bound) = bound.filter(|bound| bound != chosen && is_users) {
            self.caveats.insert(format!(
                "The load balancer listens on {bound}, which keepalived does not move. The lab took it to be {chosen}."
            ));
        }
        Ok(chosen.to_string())
    }

    pub fn adapt(&mut self, file: &Template) -> Result<String, Diagnostic> {
        // keepalived takes several statements from one line only where braces part them.
        let statement = regex(r#"[{}]|("[^"]*"|'[^']*'|\$\{\w*\}|[^{}])+"#);
        // Scripts come before the address that they may name.
        self.theirs = self.shared_address(file)?;
        let needs_peers =
            !self.replica.has_multicast && !file.text.lines().any(|line| code(line).contains("unicast_peer"));
        if needs_peers {
            self.caveats.insert(
                "keepalived sent VRRP to each peer: the run's Docker network has no multicast.".to_owned(),
            );
        }
        let mut text = String::new();
        let mut open: Vec<&str> = Vec::new();
        let mut last = "";
        for (number, line) in (1..).zip(file.text.lines()) {
            let blame = |problem: Problem| file.blame(Some(number), problem);
            let mut done = 0;
            for part in statement
                .find_iter(code(line))
                .map(|part| part.as_str().trim())
                .filter(|part| !part.is_empty())
            {
                match part {
                    "{" => {
                        open.push(last);
                        if last == "vrrp_instance" && needs_peers {
                            let peer =
                                |node: &Node| format!(" unicast_peer {{ {} }}", self.replica.addresses[node]);
                            text += &line[done..span_of(part, line).end];
                            text.extend(self.others().iter().map(peer));
                            if self.replica.addresses[&self.replica.node].is_ipv6() {
                                // It would otherwise send from its link-local address, which that network drops too.
                                text += &format!(
                                    " unicast_src_ip {}",
                                    self.replica.addresses[&self.replica.node]
                                );
                            }
                            done = span_of(part, line).end;
                        }
                    }
                    "}" if open.pop() == Some("unicast_peer") && !self.peers.is_empty() => {
                        let problem = Problem::new(format!(
                            "`unicast_peer` names too few peers for {} replicas",
                            self.replica.plan.topology.sharing().len()
                        ));
                        return Err(blame(problem.hint("lower `load_balancer.replicas`")));
                    }
                    "}" => {}
                    _ => {
                        let words: Vec<&str> =
                            part.split_whitespace().skip_while(|word| word.starts_with('@')).collect();
                        let Some(&first) = words.first() else { continue };
                        last = first;
                        let span = span_of(first, line).start..span_of(part, line).end;
                        let block = open.last().copied().unwrap_or_default();
                        if let Some(new) = self.change(block, &words, &line[span.clone()], &blame)? {
                            text += &line[done..span.start];
                            text += &new;
                            done = span.end;
                        }
                    }
                }
            }
            text += &line[done..];
            text.push('\n');
        }
        Ok(text)
    }

    /// What takes the place of a statement in a block, if anything does.
    fn change(
        &mut self,
        block: &str,
        words: &[&str],
        written: &str,
        blame: &dyn Fn(Problem) -> Diagnostic,
    ) -> Result<Option<String>, Diagnostic> {
        let shared = self.replica.addresses[&Node::LB];
        let on_ours = regex(r"\b(dev\s+|label\s+)[^\s:]+")
            .replace_all(written, format!("${{1}}{INTERFACE}"))
            .into_owned();
        let without = |why: &str| (String::new(), format!("keepalived ran without `{written}`: {why}."));
        let (new, caveat) = match (block, words) {
            ("virtual_ipaddress", [address]) if *address == shared.to_string() => return Ok(None),
            ("virtual_ipaddress", [address, ..]) if address.split('/').next() == Some(&self.theirs) => (
                on_ours.replacen(address, &shared.to_string(), 1),
                format!("The shared address was {shared}, in place of {address}."),
            ),
            ("virtual_ipaddress" | "virtual_ipaddress_excluded", [address, ..]) => (
                on_ours,
                format!("No client used the further shared address {address}; `hosts` can make it `lb`."),
            ),
            ("unicast_peer", [peer, ..]) => {
                let new = self
                    .peers
                    .pop()
                    .map(|node| written.replacen(peer, &self.replica.addresses[&node].to_string(), 1));
                (new.unwrap_or_default(), "keepalived's peers were the other replicas.".to_owned())
            }
            (_, ["unicast_peer"]) => {
                self.peers = self.others().into_iter().rev().collect();
                return Ok(None);
            }
            (_, [key @ ("unicast_src_ip" | "mcast_src_ip"), ..]) => (
                format!("{key} {}", self.replica.addresses[&self.replica.node]),
                format!("keepalived's `{key}` was each replica's own address."),
            ),
            ("track_interface", [name, ..]) | (_, ["interface" | "default_interface", name, ..])
                if *name != INTERFACE =>
            {
                let at = span_of(name, written);
                (
                    format!("{}{INTERFACE}{}", &written[..at.start], &written[at.end..]),
                    format!("keepalived used {INTERFACE}, in place of {name}."),
                )
            }
            (_, ["enable_script_security" | "script_user", ..]) | ("vrrp_script", ["user", ..]) => {
                without("the lab has none of your hosts' accounts")
            }
            (_, ["use_vmac" | "vmac_xmit_base" | "use_ipvlan", ..]) => {
                without("faults on the network know a node by its own hardware address")
            }
            (_, ["include" | "net_namespace" | "enable_dbus", ..]) => without("it belongs to your hosts"),
            // The kernel tells a namespace of no process events, so a script looks each second.
            ("", ["vrrp_track_process", name]) => return Ok(Some(format!("vrrp_script {name}"))),
            ("vrrp_track_process", ["process", name, ..]) => {
                let name = name.trim_matches('"');
                // An installer may give the load balancer a name of its own.
                let ours =
                    if Tool::all().any(|tool| tool.name() == name) { name } else { self.replica.balancer };
                let caveat =
                    format!("To follow the process {name}, keepalived ran `pidof {ours}` each second.");
                (self.launched("script", None, &format!("pidof {ours}")), caveat)
            }
            ("vrrp_track_process", ["delay" | "terminate_delay", seconds]) => {
                let seconds = seconds.parse::<f64>().unwrap_or_default().ceil() as u32;
                return Ok(Some(format!("fall {}", seconds.saturating_add(1))));
            }
            ("vrrp_track_process", [key, ..]) if *key != "weight" => without("a script has no such setting"),
            ("virtual_routes", _) => (on_ours, format!("keepalived's `virtual_routes` were on {INTERFACE}.")),
            (_, ["track_process"]) => return Ok(Some("track_script".to_owned())),
            (_, [key @ ("track_bfd" | "bfd_instance"), ..]) => {
                return Err(blame(Problem::new(format!("the lab runs no BFD, so `{key}` would never fail"))));
            }
            ("", ["virtual_server", ..]) => {
                self.caveats
                    .insert("keepalived ran only VRRP, and none of its `virtual_server`s.".to_owned());
                return Ok(None);
            }
            ("vrrp_script", ["script", _, ..]) => return Ok(self.script(words[0], written, Some(blame))),
            (_, [key, _, ..]) if is_hook(key) => return Ok(self.script(key, written, None)),
            _ => return Ok(None),
        };
        self.caveats.insert(caveat);
        Ok(Some(new))
    }

    /// Has the launcher run it. One that decides nothing has no `blame`, and runs only if the scenario gives it.
    fn script(
        &mut self,
        key: &str,
        written: &str,
        blame: Option<&dyn Fn(Problem) -> Diagnostic>,
    ) -> Option<String> {
        let rest = written[key.len()..].trim_start();
        let quote = rest.chars().next().filter(|c| "\"'".contains(*c));
        let command = match quote {
            Some(quote) => rest[1..].rsplit_once(quote).map_or(&rest[1..], |(inside, _)| inside),
            None => rest.split_whitespace().next()?,
        };
        // This one only opens a file or a socket.
        if command.starts_with('<') {
            return None;
        }
        let command =
            stand_ins(&self.with_labs_address(command), false, self.replica.balancer, &mut self.caveats);
        let scripts = &self.replica.plan.scenario.cluster.load_balancer.keepalived.scripts;
        let words: Vec<&str> =
            command.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
        let is_given = words.iter().any(|word| scripts.contains_key(*word));
        let Some(blame) = blame else {
            if !is_given {
                self.caveats.insert(format!(
                    "keepalived ran without `{written}`: `keepalived.scripts` does not have it."
                ));
                return Some(String::new());
            }
            return Some(self.launched(key, quote, &command));
        };
        let is_script =
            |word: &&&str| word.starts_with('/') && [".sh", ".py"].iter().any(|end| word.ends_with(end));
        for word in words
            .iter()
            .take(1)
            .chain(words.iter().skip(1).filter(is_script))
            .filter(|word| !scripts.contains_key(**word))
        {
            let problem = Problem::new(format!(
                "this host has no `{word}`, and keepalived would run without the check"
            ))
            .hint(format!("give your copy: keepalived: {{scripts: {{{word}: FILE}}}}"));
            self.commands.push((word.to_string(), blame(problem)));
        }
        Some(self.launched(key, quote, &command))
    }

    fn launched(&self, key: &str, quote: Option<char>, command: &str) -> String {
        let quote = quote.unwrap_or('"');
        format!("{key} {quote}{}{quote}", format!("{} {command}", self.replica.launcher).trim_start())
    }

    /// A script's text, with the lab's shared address where it has the file's.
    pub fn with_labs_address(&self, text: &str) -> String {
        let whole = regex(&format!(r"(^|[^\d.]){}(\D|$)", regex_lite::escape(&self.theirs)));
        whole.replace_all(text, format!("${{1}}{}${{2}}", self.replica.addresses[&Node::LB])).into_owned()
    }
}

/// Whether it names a script that keepalived runs when something has happened.
fn is_hook(key: &str) -> bool {
    (key.starts_with("notify") && !key.contains("fifo") && key != "notify_priority_changes")
        || ["fifo_script", "startup_script", "shutdown_script"].iter().any(|end| key.ends_with(end))
}
