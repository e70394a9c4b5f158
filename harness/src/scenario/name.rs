//! The names of nodes and programs. A run has few, so each is kept once and for good, and is then cheap to copy.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

/// `known` is tried first, which takes no lock.
pub fn intern(text: &str, known: &[&'static str]) -> &'static str {
    static KEPT: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    if let Some(name) = known.iter().find(|name| name.eq_ignore_ascii_case(text)) {
        return name;
    }
    let text = text.to_ascii_lowercase();
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let name = kept.get(text.as_str()).copied().unwrap_or_else(|| text.leak());
    kept.insert(name);
    name
}

/// Whether it could be a host's name.
pub fn is_name(text: &str) -> bool {
    text.len() < 64
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
