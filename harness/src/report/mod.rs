//! Turns judgements into text, pages and files. Knows neither tokio nor Linux.
//!
//! Names, descriptions and error messages are other people's text: every format escapes them.

pub mod comparison;
mod episodes;
pub mod export;
mod html;
pub mod junit;
mod markdown;
mod perfetto;
pub mod plot;
mod sentence;
mod split;
pub mod study;
pub mod tables;
pub mod terminal;
mod timeline;
pub mod trend;

use std::{fs, io, path::Path};

use anyhow::Context;

use crate::{
    judge::{Run, Summary},
    scenario::Problem,
};

pub const SUMMARY_FILE: &str = "summary.json";
pub const PAGE_FILE: &str = "report.html";

/// Writes every report of a run into a folder.
pub fn write_all(run: &Run, summary: &Summary, folder: &Path) -> io::Result<()> {
    fs::write(folder.join(SUMMARY_FILE), serde_json::to_string_pretty(summary)? + "\n")?;
    fs::write(folder.join("report.md"), markdown::render(run, summary))?;
    fs::write(folder.join(junit::FILE), junit::render(summary)?)?;
    fs::write(folder.join(PAGE_FILE), html::render(run, summary))
}

/// Writes a page, but never over one that is somebody else's.
pub fn write_page(path: &Path, page: &str) -> anyhow::Result<()> {
    let is_ours =
        |found: &[u8]| String::from_utf8_lossy(found).contains(r#"name="generator" content="chaos""#);
    if path.is_file() && fs::read(path).is_ok_and(|found| !found.is_empty() && !is_ours(&found)) {
        let problem = Problem::new("chaos did not write this page, and will not replace it");
        return Err(problem
            .hint("move it, or choose another place")
            .in_file(&path.display().to_string(), "")
            .into());
    }
    fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))
}

/// The relative URL of a run's report. All but plain characters are encoded, so that no folder's name can be read as a scheme.
fn link_to(run: &Path) -> String {
    let encode = |&byte: &u8| {
        if byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    run.join(PAGE_FILE).as_os_str().as_encoded_bytes().iter().map(encode).collect()
}

/// Replaces the characters that a terminal or a parser would act on. Line breaks stay.
pub fn printable(text: &str) -> String {
    let acts = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars()
        .map(|c| {
            if c == '\t' {
                ' '
            } else if acts(c) {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

/// The same, on one line.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}
