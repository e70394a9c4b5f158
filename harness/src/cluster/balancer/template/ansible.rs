//! What Ansible would give a template: the scenario's vars, `groups`, `hostvars`, and each host's facts.

use std::{collections::BTreeMap, fmt, net::IpAddr, sync::Arc};

use minijinja::value::{Enumerator, Object, Serde, Value};
use serde_json::{Value as Json, json};

use super::{Inventory, regex};
use crate::scenario::INTERFACE;

/// The names under which inventories keep a host's address. Each is true only of a host in `hostvars`.
const ADDRESS_VARS: [&str; 6] = ["ip", "access_ip", "main_ip", "main_access_ip", "private_ip", "ip6"];

type Lookup = dyn Fn(&str) -> Option<Value> + Send + Sync;

/// A map that has a value for more keys than it can list.
struct Open {
    listed: Vec<String>,
    get: Box<Lookup>,
}

#[derive(Clone)]
struct Hosts {
    vars: Arc<Json>,
    addresses: Arc<BTreeMap<String, IpAddr>>,
}

fn open(listed: Vec<String>, get: impl Fn(&str) -> Option<Value> + Send + Sync + 'static) -> Value {
    Value::from_object(Open { listed, get: Box::new(get) })
}

fn value(json: &Json) -> Value {
    Serde(json).into()
}

pub fn context(inventory: &Inventory<'_>) -> Value {
    let hosts = Hosts {
        vars: Arc::new(json!(inventory.scenario.vars)),
        addresses: Arc::new(
            inventory.addresses.iter().map(|(node, address)| (node.to_string(), *address)).collect(),
        ),
    };
    let members: Vec<String> = inventory.members.iter().map(ToString::to_string).collect();
    let own = inventory.own.to_string();
    let listed =
        hosts.vars["groups"].as_object().into_iter().flat_map(|groups| groups.keys().cloned()).collect();
    let groups = {
        let vars = hosts.vars.clone();
        let members = json!(members);
        open(listed, move |name| Some(value(vars["groups"].get(name).unwrap_or(&members))))
    };
    let hostvars = {
        let hosts = hosts.clone();
        open(members.clone(), move |host| Some(hosts.of(host)))
    };
    open(Vec::new(), move |name| match name {
        "groups" => Some(groups.clone()),
        "hostvars" => Some(hostvars.clone()),
        _ => hosts.var(&own, name).or_else(|| match name {
            "ansible_managed" => Some("Ansible managed".into()),
            "ansible_play_hosts" | "ansible_play_hosts_all" | "ansible_play_batch" | "play_hosts" => {
                Some(members.clone().into())
            }
            _ => None,
        }),
    })
}

impl Hosts {
    fn of(&self, host: &str) -> Value {
        let hosts = self.clone();
        let host = host.to_owned();
        open(Vec::new(), move |name| {
            hosts
                .var(&host, name)
                .or_else(|| ADDRESS_VARS.contains(&name).then(|| hosts.address(&host).into()))
        })
    }

    /// One that is no node of the lab goes by its name, and is fitted as any name in a file is.
    fn address(&self, host: &str) -> String {
        let given = self.vars["hostvars"][host]["ansible_host"].as_str().map(str::to_owned);
        given.or(self.addresses.get(host).map(IpAddr::to_string)).unwrap_or(host.to_owned())
    }

    fn var(&self, host: &str, name: &str) -> Option<Value> {
        if let Some(given) = self.vars["hostvars"][host].get(name).or(self.vars.get(name)) {
            return Some(value(given));
        }
        match name {
            "inventory_hostname" | "inventory_hostname_short" => Some(host.into()),
            "ansible_host" | "ansible_ssh_host" => Some(self.address(host).into()),
            "ansible_facts" => {
                let hosts = self.clone();
                let host = host.to_owned();
                Some(open(Vec::new(), move |fact| hosts.fact(&host, fact)))
            }
            _ => self.fact(host, name.strip_prefix("ansible_")?),
        }
    }

    fn fact(&self, host: &str, name: &str) -> Option<Value> {
        let address = self.address(host);
        let is_interface = || regex(r"^(eth|en[opsx]|em|bond|br|vlan)\d").is_match(name);
        Some(value(&match name {
            "hostname" | "nodename" | "fqdn" => json!(host),
            "default_ipv4" | "default_ipv6" => {
                json!({"address": address, "interface": INTERFACE, "alias": INTERFACE})
            }
            "all_ipv4_addresses" | "all_ipv6_addresses" => json!([address]),
            "os_family" | "distribution" => json!("Debian"),
            "processor_vcpus" | "processor_cores" | "processor_count" => json!(2),
            _ if is_interface() => {
                json!({"device": INTERFACE, "ipv4": {"address": address}, "ipv6": [{"address": address}]})
            }
            _ => return None,
        }))
    }
}

impl Object for Open {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        (self.get)(key.as_str()?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.listed.iter().map(Value::from).collect())
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }
}

impl fmt::Debug for Open {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(&self.listed).finish()
    }
}
