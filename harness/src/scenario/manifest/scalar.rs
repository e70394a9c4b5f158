//! What a YAML scalar means to kubectl, whose parser keeps to YAML 1.1 and writes numbers as Go does.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::scenario::Problem;

const TRUE: [&str; 11] = ["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"];
const FALSE: [&str; 11] = ["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"];

/// `plain` is without quotes, and `tag` such as `int`.
pub fn read(text: &str, plain: bool, tag: Option<&str>) -> Result<Value, Problem> {
    let mistagged = || Problem::new(format!("this is no `!!{}`", tag.unwrap_or_default()));
    let typed = |fits: fn(&Value) -> bool| Some(untagged(text)?).filter(fits).ok_or_else(mistagged);
    match tag {
        None if plain => untagged(text),
        Some("bool") => typed(Value::is_boolean),
        Some("int" | "float") => typed(Value::is_number),
        Some("null") => typed(Value::is_null),
        Some("binary") => {
            let bytes = STANDARD.decode(text.replace('\n', "")).map_err(|_| mistagged())?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        _ => Ok(text.into()),
    }
}

fn untagged(text: &str) -> Result<Value, Problem> {
    match text {
        _ if TRUE.contains(&text) => Ok(true.into()),
        _ if FALSE.contains(&text) => Ok(false.into()),
        "" | "~" | "null" | "Null" | "NULL" => Ok(Value::Null),
        ".nan" | ".NaN" | ".NAN" => Err(no_json(text)),
        _ if [".inf", ".Inf", ".INF"].contains(&unsigned(text)) => Err(no_json(text)),
        _ => Ok(number(text).unwrap_or_else(|| text.into())),
    }
}

fn no_json(text: &str) -> Problem {
    Problem::new(format!("JSON has no number `{text}`")).hint("put it in quotes")
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    // After a leading point Go allows an underscore only between two digits.
    let has_stray_underscore = text.match_indices('_').any(|(at, _)| {
        let is_digit = |c: char| c.is_ascii_digit();
        !text[..at].ends_with(is_digit) || !text[at + 1..].starts_with(is_digit)
    });
    if text.starts_with('.') && has_stray_underscore {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<Value> {
    let written = unsigned(text).to_ascii_lowercase();
    let (radix, digits) = match written.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if written.starts_with('0') => (8, written.as_str()),
        _ => (10, written.as_str()),
    };
    if !digits.starts_with(|c: char| c.is_digit(radix)) {
        return None;
    }
    let size = u64::from_str_radix(digits, radix).ok()?;
    let signed = if text.starts_with('-') { -i128::from(size) } else { size.into() };
    let large = || text.starts_with(|c: char| c.is_ascii_digit()).then(|| size.into());
    i64::try_from(signed).ok().map(Value::from).or_else(large)
}

/// A whole one reaches the apiserver as an integer.
fn float(text: &str) -> Option<Value> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    Some(number.to_string().parse::<i64>().map_or(number.into(), Value::from))
}
