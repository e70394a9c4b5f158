//! What a `wait` waits for, such as `status.ready == true`, `status.replicas >= 3` or `condition=Available`.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde_json::Value;

use super::{FieldPath, forms::written_as_text};

/// Those of two signs come first.
const SIGNS: [&str; 6] = ["==", "!=", "<=", ">=", "<", ">"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Field {
        path: FieldPath,
        sign: &'static str,
        value: String,
    },
    /// One of `status.conditions`, as `kubectl wait` takes it.
    Listed {
        kind: String,
        status: String,
    },
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

impl Condition {
    /// What the object has there.
    pub fn found(&self, object: &Value) -> Option<String> {
        match self {
            Self::Field { path, .. } => path.get(object).map(text_of),
            Self::Listed { kind, .. } => {
                let mut all = object["status"]["conditions"].as_array()?.iter();
                let listed = all.find(|one| text_of(&one["type"]).eq_ignore_ascii_case(kind))?;
                Some(text_of(&listed["status"]))
            }
        }
    }

    /// A field that is missing counts as 0, `false` or empty text, as Go leaves those out.
    pub fn holds(&self, object: &Value) -> bool {
        let found = self.found(object);
        let (sign, wanted) = match self {
            Self::Listed { status, .. } => {
                return found.is_some_and(|found| found.eq_ignore_ascii_case(status));
            }
            Self::Field { sign, value, .. } => (*sign, value.as_str()),
        };
        let is_boolean = ["true", "false"].iter().any(|word| wanted.eq_ignore_ascii_case(word));
        let order = match wanted.parse::<f64>() {
            Ok(number) => found
                .as_deref()
                .unwrap_or("0")
                .parse::<f64>()
                .ok()
                .and_then(|found| found.partial_cmp(&number)),
            _ if is_boolean => {
                found.as_deref().unwrap_or("false").eq_ignore_ascii_case(wanted).then_some(Ordering::Equal)
            }
            _ => (found.unwrap_or_default() == wanted).then_some(Ordering::Equal),
        };
        match order {
            Some(Ordering::Equal) => ["==", "<=", ">="].contains(&sign),
            Some(Ordering::Less) => ["!=", "<=", "<"].contains(&sign),
            Some(Ordering::Greater) => ["!=", ">=", ">"].contains(&sign),
            None => sign == "!=",
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal =
            || format!("`{text}` is no condition\nwrite it as status.ready == true, or condition=Available");
        if let Some(rest) = text.trim().strip_prefix("condition=") {
            let (kind, status) = rest.split_once('=').unwrap_or((rest, "True"));
            let listed = Self::Listed { kind: kind.to_owned(), status: status.to_owned() };
            return (!kind.is_empty() && !status.is_empty()).then_some(listed).ok_or_else(refusal);
        }
        let (path, rest) = text.split_at(text.find(['=', '!', '<', '>']).ok_or_else(refusal)?);
        let sign = SIGNS.into_iter().find(|sign| rest.starts_with(sign)).ok_or_else(refusal)?;
        let value = rest[sign.len()..].trim();
        let quoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        if quoted.is_none() && (value.is_empty() || value.contains(['=', '&', '|'])) {
            return Err(refusal());
        }
        let value = quoted.unwrap_or(value);
        if sign.starts_with(['<', '>']) && value.parse::<f64>().is_err() {
            return Err(format!("`{sign}` compares numbers, and `{value}` is none"));
        }
        Ok(Self::Field { path: path.parse()?, sign, value: value.to_owned() })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field { path, sign, value } => {
                let is_plain = !value.is_empty() && !value.contains([' ', '=', '&', '|', '"', '\'']);
                let quote = if is_plain { "" } else { "\"" };
                write!(f, "{path} {sign} {quote}{value}{quote}")
            }
            Self::Listed { kind, status } if status == "True" => write!(f, "condition={kind}"),
            Self::Listed { kind, status } => write!(f, "condition={kind}={status}"),
        }
    }
}

written_as_text!(Condition, "a condition, such as status.ready == true", {"type": "string"});

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_condition_holds_only_when_it_should_and_prints_as_it_parses() {
        let conditions = json!([{"type": "Ready", "status": "False"}]);
        let object =
            json!({"status": {"ready": true, "count": 3, "phase": "Up now", "conditions": conditions}});
        for (text, holds) in [
            ("status.ready == true", true),
            ("status.ready==False", false),
            ("status.absent == true", false),
            ("status.absent == 0", true),
            ("status.absent != ''", false),
            ("status.count >= 3", true),
            ("status.count > 3", false),
            ("status.count < 10", true),
            ("status.phase == 'Up now'", true),
            ("status.phase == up", false),
            ("status.phase < 1", false),
            ("condition=Ready", false),
            ("condition=ready=false", true),
            ("condition=Absent=False", false),
        ] {
            let condition: Condition = text.parse().unwrap();
            assert_eq!(condition.holds(&object), holds, "{text}");
            assert_eq!(condition.to_string().parse(), Ok(condition));
        }
    }

    #[test]
    fn what_is_no_condition_is_refused() {
        for text in
            ["status.ready", "a = 1", "a ==", "a === 1", "a > b", "== 1", "a == 1 && b == 2", "condition="]
        {
            assert!(text.parse::<Condition>().is_err(), "{text}");
        }
    }
}
