//! The syntax of checks: `METRIC{label=value,…} OP VALUE`.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use super::{Metric, Node, Percent, Size, Time, Unit, forms::written_as_text, unknown};

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub metric: Metric,
    pub labels: Labels,
    pub op: Op,
    /// In seconds, bytes, a fraction or a count.
    pub limit: f64,
    /// As the user wrote it, which is how results quote it.
    text: String,
}

/// Narrows a metric. An absent label matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels {
    pub load: Option<String>,
    pub program: Option<String>,
    pub verb: Option<String>,
    /// Such as `pods`, which selects `pods/status` too.
    pub resource: Option<String>,
    pub status: Option<u16>,
    pub node: Option<Node>,
    pub role: Option<Role>,
    /// `by=restore`: only the writes that a restore undid.
    pub by_restore: bool,
}

/// What a backend's own etcd member was when a request was due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Leader,
    Follower,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Below,
    AtMost,
    Equal,
    NotEqual,
    AtLeast,
    Above,
}

impl Op {
    const SIGNS: [(&str, Self); 6] = [
        ("<", Self::Below),
        ("<=", Self::AtMost),
        ("==", Self::Equal),
        ("!=", Self::NotEqual),
        (">=", Self::AtLeast),
        (">", Self::Above),
    ];
}

/// What every run is held to, unless its scenario has a check of its own on that metric.
const STANDING: [&str; 18] = [
    "etcd.crashes == 0",
    "apiserver.crashes == 0",
    "lb.crashes == 0",
    "lb.never_served == 0",
    "lb.failed_reloads == 0",
    "lb.leaked_fds == 0",
    "lb.projected_memory < 1GiB",
    "lost_writes == 0",
    "stale_reads == 0",
    "watch.missed == 0",
    "exec.failures == 0",
    "linearizability.violations == 0",
    "program.unready == 0",
    "program.unfenced_writes == 0",
    "unconverged == 0",
    "verify.failures == 0",
    "failed_upgrades == 0",
    "workload.failures == 0",
];

impl Check {
    pub fn standing() -> impl Iterator<Item = Self> {
        STANDING.iter().map(|text| text.parse().expect("a standing check parses"))
    }

    /// Whether only faults could meet it, as with `lb.reloads == 20`.
    pub fn needs_faults(&self) -> bool {
        match self.metric {
            Metric::LbBackendsUp | Metric::Requests => false,
            Metric::VipHolders => !self.holds(1.0),
            _ => !self.holds(0.0),
        }
    }

    pub fn is_standing_metric(&self) -> bool {
        Self::standing().any(|standing| standing.metric == self.metric)
    }

    pub fn holds(&self, value: f64) -> bool {
        match self.op {
            Op::Below => value < self.limit,
            Op::AtMost => value <= self.limit,
            Op::Equal => value == self.limit,
            Op::NotEqual => value != self.limit,
            Op::AtLeast => value >= self.limit,
            Op::Above => value > self.limit,
        }
    }

    pub fn holds_throughout(&self, values: RangeInclusive<f64>) -> bool {
        self.telling_values(values).all(|value| self.holds(value))
    }

    pub fn holds_somewhere(&self, values: RangeInclusive<f64>) -> bool {
        self.telling_values(values).any(|value| self.holds(value))
    }

    /// The answer can change only at the limit, so that and the ends stand for all values between.
    fn telling_values(&self, values: RangeInclusive<f64>) -> impl Iterator<Item = f64> {
        [*values.start(), self.limit, *values.end()].into_iter().filter(move |value| values.contains(value))
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let name_end = text.find(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).unwrap_or(text.len());
        let metric: Metric = text[..name_end].parse()?;
        let mut rest = text[name_end..].trim_start();
        let mut labels = Labels::default();
        if let Some(inside) = rest.strip_prefix('{') {
            let (pairs, after) = inside.split_once('}').ok_or("the labels have no closing `}`")?;
            for pair in pairs.split(',').filter(|pair| !pair.trim().is_empty()) {
                labels.set(metric, pair)?;
            }
            rest = after.trim_start();
        }
        let (sign, value) = rest.split_at(rest.find(|c: char| !"<>=!".contains(c)).unwrap_or(rest.len()));
        let Some(&(_, op)) = Op::SIGNS.iter().find(|(known, _)| *known == sign) else {
            return Err(format!(
                "expected one of < <= == != >= > after `{metric}`\na check looks like `latency.p99 < 1s` or `errors == 0`"
            ));
        };
        Ok(Self { metric, labels, op, limit: limit(metric, value.trim())?, text: text.to_owned() })
    }
}

fn limit(metric: Metric, value: &str) -> Result<f64, String> {
    Ok(match metric.unit() {
        // One rounding, as for measured values, so that equal times compare equal.
        Unit::Seconds => value.parse::<Time>()?.0.as_nanos() as f64 / 1e9,
        Unit::Bytes => value.parse::<Size>()?.0 as f64,
        Unit::Fraction => value.parse::<Percent>()?.fraction(),
        Unit::Cores => {
            cores(value).ok_or_else(|| format!("expected cores, such as 0.5 or 500m, found `{value}`"))?
        }
        Unit::Count => value.parse::<u64>().map_err(|_| {
            format!("`{metric}` is a count, so it is compared with a whole number, not `{value}`")
        })? as f64,
    })
}

/// As a number, as Kubernetes writes thousandths, or in percent of one core.
fn cores(text: &str) -> Option<f64> {
    let (number, parts) = match (text.strip_suffix('m'), text.strip_suffix('%')) {
        (Some(number), _) => (number, 1000.0),
        (_, Some(number)) => (number, 100.0),
        _ => (text, 1.0),
    };
    number
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite() && *number >= 0.0)
        .map(|number| number / parts)
}

impl Labels {
    pub fn of_load(load: &str) -> Self {
        Self { load: Some(load.to_owned()), ..Self::default() }
    }

    pub fn of_program(program: &str) -> Self {
        Self { program: Some(program.to_owned()), ..Self::default() }
    }

    /// The load or the program.
    pub fn owner(&self) -> Option<&str> {
        self.load.as_deref().or(self.program.as_deref())
    }

    pub fn selects_program(&self, program: &str) -> bool {
        self.program.as_ref().is_none_or(|wanted| wanted == program)
    }

    /// Whether a failed request could lack one of them, since it did not get far enough.
    pub fn may_be_unknown(&self) -> bool {
        let is_of_program = self.program.is_some() && (self.verb.is_some() || self.resource.is_some());
        self.node.is_some() || self.role.is_some() || self.status.is_some() || is_of_program
    }

    pub fn of_node(node: Node) -> Self {
        Self { node: Some(node), ..Self::default() }
    }

    pub fn selects_load(&self, load: &str) -> bool {
        self.load.as_ref().is_none_or(|wanted| wanted == load)
    }

    /// Whether `other` would be selected, if the labels that it lacks were the wanted ones.
    pub fn might_select(&self, other: &Self) -> bool {
        let mut filled = other.clone();
        filled.node = other.node.or(self.node);
        filled.role = other.role.or(self.role);
        filled.status = other.status.or(self.status);
        if other.program.is_some() && other.verb.is_none() {
            filled.verb.clone_from(&self.verb);
            filled.resource.clone_from(&self.resource);
        }
        self.select(&filled)
    }

    fn set(&mut self, metric: Metric, pair: &str) -> Result<(), String> {
        let (name, value) =
            pair.split_once('=').ok_or(format!("expected label=value, found `{}`", pair.trim()))?;
        let name = name.trim();
        let value = value.trim().trim_matches(['"', '\'']);
        let repeated = match name {
            _ if metric.labels().is_empty() => return Err(format!("`{metric}` has no labels")),
            _ if !metric.labels().contains(&name) => {
                return Err(unknown(&format!("label of `{metric}`:"), name, metric.labels()));
            }
            "load" => self.load.replace(value.to_owned()).is_some(),
            "verb" => self.verb.replace(value.to_owned()).is_some(),
            "program" => self.program.replace(value.to_owned()).is_some(),
            "resource" => self.resource.replace(value.to_owned()).is_some(),
            "status" => {
                let status = value.parse().ok().filter(|status| (100..600).contains(status));
                self.status
                    .replace(status.ok_or(format!("`{value}` is not an HTTP status, such as 429"))?)
                    .is_some()
            }
            "by" if value == "restore" => std::mem::replace(&mut self.by_restore, true),
            "by" => return Err(unknown("cause of a loss:", value, &["restore"])),
            "node" => self.node.replace(value.parse()?).is_some(),
            _ => {
                let role = [Role::Leader, Role::Follower].into_iter().find(|role| role.to_string() == value);
                self.role
                    .replace(role.ok_or_else(|| unknown("role", value, &["leader", "follower"]))?)
                    .is_some()
            }
        };
        if repeated { Err(format!("the label `{name}` is given twice")) } else { Ok(()) }
    }

    /// Whether every label given here has the same value in `other`.
    pub fn select(&self, other: &Self) -> bool {
        fn agrees<T: PartialEq>(wanted: &Option<T>, found: &Option<T>) -> bool {
            wanted.is_none() || wanted == found
        }
        let parent = other.resource.as_deref().and_then(|resource| Some(resource.split_once('/')?.0));
        agrees(&self.load, &other.load)
            && agrees(&self.program, &other.program)
            && (agrees(&self.resource, &other.resource) || self.resource.as_deref() == parent)
            && agrees(&self.status, &other.status)
            && agrees(&self.verb, &other.verb)
            && agrees(&self.node, &other.node)
            && agrees(&self.role, &other.role)
            && (other.by_restore || !self.by_restore)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Leader { "leader" } else { "follower" })
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

written_as_text!(Check, "a check, such as `latency.p99 < 1s`", {"type": "string"});
