//! The filters and tests of Ansible that load balancers' templates use.

use std::net::IpAddr;

use minijinja::{
    Environment, Error, ErrorKind, Value,
    value::{Rest, ValueKind},
};
use regex_lite::Regex;

use super::regex;

/// Whether an address is of it.
type Family = fn(&IpAddr) -> bool;

pub fn add(environment: &mut Environment<'_>) {
    for collection in ["", "ansible.utils.", "ansible.netcommon."] {
        let name = |name: &str| format!("{collection}{name}");
        environment.add_filter(name("ipwrap"), |value: Value| each(&value, |text| Ok(ipwrap(text))));
        let families: [(&str, Family); 3] =
            [("ipaddr", |_| true), ("ipv4", IpAddr::is_ipv4), ("ipv6", IpAddr::is_ipv6)];
        for (filter, is_wanted) in families {
            environment.add_filter(name(filter), move |value: Value, query: Option<String>| {
                each(&value, |text| ipaddr(text, query.as_deref(), is_wanted))
            });
            environment.add_test(name(filter), move |text: &str| {
                address(text).is_some_and(|found| is_wanted(&found))
            });
        }
    }
    for collection in ["", "ansible.builtin."] {
        let name = |name: &str| format!("{collection}{name}");
        environment.add_filter(name("bool"), |value: Value| {
            defined(value)
                .map(|value| ["true", "yes", "on", "1"].contains(&&*value.to_string().to_lowercase()))
        });
        environment.add_filter(name("mandatory"), |value: Value, _: Rest<Value>| defined(value));
        environment.add_filter(name("ternary"), |value: Value, yes: Value, no: Value| {
            defined(value).map(|value| if value.is_true() { yes } else { no })
        });
        environment.add_filter(name("extract"), extract);
        environment.add_filter(name("comment"), |text: &str, _: Rest<Value>| {
            format!("#\n{}#", text.lines().map(|line| format!("# {line}\n")).collect::<String>())
        });
        environment.add_filter(name("regex_replace"), |text: &str, pattern: &str, new: Option<&str>| {
            let new = new.unwrap_or_default().replace('$', "$$");
            let new = regex(r"\\(?:(\d+)|g<(\w+)>)").replace_all(&new, "$${$1$2}");
            compile(pattern).map(|pattern| pattern.replace_all(text, &*new).into_owned())
        });
        environment.add_filter(name("regex_search"), |text: &str, pattern: &str| {
            compile(pattern).map(|pattern| Value::from(pattern.find(text).map(|found| found.as_str())))
        });
        environment.add_filter(name("union"), |one: Vec<Value>, other: Vec<Value>| {
            unique([one, other].concat(), |_| true)
        });
        environment.add_filter(name("intersect"), |one: Vec<Value>, other: Vec<Value>| {
            unique(one, |item| other.contains(item))
        });
        environment.add_filter(name("difference"), |one: Vec<Value>, other: Vec<Value>| {
            unique(one, |item| !other.contains(item))
        });
        environment.add_filter(name("dict2items"), |map: Value| {
            let item =
                |key: Value| Ok(Value::from_pairs([("key", key.clone()), ("value", map.get_item(&key)?)]));
            map.try_iter()?.map(item).collect::<Result<Vec<Value>, Error>>()
        });
        // The same in every run.
        environment.add_filter(
            name("random"),
            |among: Value, start: Option<i64>, _: Rest<Value>| match among.as_i64() {
                Some(end) => Ok(Value::from(end.midpoint(start.unwrap_or_default()))),
                None => among.get_item_by_index(0),
            },
        );
        environment.add_filter(name("to_json"), minijinja::filters::tojson);
        environment.add_test(name("match"), |text: &str, pattern: &str| {
            compile(&format!("^(?:{pattern})")).map(|pattern| pattern.is_match(text))
        });
        environment.add_test(name("search"), |text: &str, pattern: &str| {
            compile(pattern).map(|pattern| pattern.is_match(text))
        });
    }
}

/// Python's `list.index`.
pub fn position(list: &Value, item: &Value) -> Result<Value, Error> {
    let found = list.try_iter()?.position(|one| one == *item);
    found.map(Value::from).ok_or_else(|| invalid(format!("{item} is not in the list")))
}

fn invalid(why: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, why)
}

fn defined(value: Value) -> Result<Value, Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

fn compile(pattern: &str) -> Result<Regex, Error> {
    Regex::new(pattern).map_err(|error| invalid(error.to_string()))
}

fn unique(items: Vec<Value>, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
    items.into_iter().filter(keep).collect::<indexmap::IndexSet<Value>>().into_iter().collect()
}

fn extract(key: Value, container: Value, further: Option<Value>) -> Result<Value, Error> {
    let further: Vec<Value> = match further {
        Some(keys) if keys.kind() == ValueKind::Seq => keys.try_iter()?.collect(),
        key => key.into_iter().collect(),
    };
    further.iter().try_fold(container.get_item(&key)?, |inner, key| inner.get_item(key)).and_then(defined)
}

/// An address filter takes a list too, and leaves out the items for which it is false.
fn each(value: &Value, filter: impl Fn(&str) -> Result<Value, Error>) -> Result<Value, Error> {
    if !matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable) {
        return filter(&defined(value.clone())?.to_string());
    }
    let items: Vec<Value> =
        value.try_iter()?.map(|item| filter(&item.to_string())).collect::<Result<_, _>>()?;
    Ok(items.into_iter().filter(Value::is_true).collect())
}

fn address(text: &str) -> Option<IpAddr> {
    text.split('/').next()?.parse().ok()
}

fn ipwrap(text: &str) -> Value {
    match address(text) {
        Some(IpAddr::V6(_)) => format!("[{text}]").into(),
        _ => text.into(),
    }
}

fn ipaddr(text: &str, query: Option<&str>, is_wanted: Family) -> Result<Value, Error> {
    let Some(address) = address(text).filter(is_wanted) else { return Ok(false.into()) };
    let whole = if address.is_ipv4() { 32 } else { 128 };
    let prefix: u8 = text.split_once('/').and_then(|(_, prefix)| prefix.parse().ok()).unwrap_or(whole);
    Ok(match query.unwrap_or_default() {
        "" => text.into(),
        "bool" => true.into(),
        "address" => address.to_string().into(),
        "prefix" => prefix.into(),
        "host" | "host/prefix" | "address/prefix" => format!("{address}/{prefix}").into(),
        other => return Err(invalid(format!("`ipaddr` has no query `{other}` here"))),
    })
}
