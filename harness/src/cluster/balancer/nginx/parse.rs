//! Reads nginx's directives and blocks, with the bytes of each. It takes any text.

use std::{ops::Range, sync::LazyLock};

use regex_lite::Regex;

use crate::cluster::balancer::{config::span_of, template::regex};

/// Only so many of the blocks around a directive matter.
const KEPT_DEPTH: usize = 4;

#[derive(Debug)]
pub struct Directive<'a> {
    /// Its name and its arguments, without their quotes. Each is a part of the text.
    pub words: Vec<&'a str>,
    /// Up to its `;` or `{`, and with that.
    pub span: Range<usize>,
    pub opens_block: bool,
    /// The names of the blocks around it, outermost first.
    pub within: Vec<&'a str>,
}

/// In the order of the text.
pub fn directives(text: &str) -> Vec<Directive<'_>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"(?s)#[^\n]*|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|[;{}]|(\$\{\w*\}|\\.|[^\s;{])+"#)
    });
    let mut all = Vec::new();
    let mut open: Vec<&str> = Vec::new();
    let mut words: Vec<&str> = Vec::new();
    for token in TOKEN.find_iter(text).filter(|token| !token.as_str().starts_with('#')) {
        match token.as_str() {
            "}" => {
                words.clear();
                open.pop();
            }
            end @ (";" | "{") => {
                let Some(&name) = words.first() else { continue };
                all.push(Directive {
                    words: words.drain(..).map(|word| word.trim_matches(['"', '\''])).collect(),
                    span: span_of(name, text).start..token.end(),
                    opens_block: end == "{",
                    within: open.iter().take(KEPT_DEPTH).copied().collect(),
                });
                open.extend((end == "{").then_some(name));
            }
            word => words.push(word),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_comments_and_variables_hide_what_would_end_a_directive() {
        let text = "a '{;' x#y; # b;\nstream{upstream \"u\"{server ${h}:1;}}c;";
        let found: Vec<String> = super::directives(text)
            .iter()
            .map(|one| format!("{:?} {:?} {}", one.within, one.words, &text[one.span.clone()]))
            .collect();
        let expected = [
            r#"[] ["a", "{;", "x#y"] a '{;' x#y;"#,
            r#"[] ["stream"] stream{"#,
            r#"["stream"] ["upstream", "u"] upstream "u"{"#,
            r#"["stream", "upstream"] ["server", "${h}:1"] server ${h}:1;"#,
            r#"[] ["c"] c;"#,
        ];
        assert_eq!(found, expected);
    }
}
