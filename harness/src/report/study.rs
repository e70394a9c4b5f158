//! The answer of many runs, as a page and for the terminal.

use std::path::Path;

use askama::Template;
use console::style;

use super::{link_to, one_line, plot::Plot, printable, sentence::Sentences, tables::Table, terminal};
use crate::judge::{Summary, Verdict};

#[derive(Default, Template)]
#[template(path = "report/study.html")]
pub struct Page {
    pub title: String,
    pub headline: String,
    pub notes: Vec<String>,
    pub table: Table,
    /// Under their headings.
    pub plots: Vec<(String, Vec<Plot>)>,
    pub sections: Vec<Section>,
    pub runs: Vec<Link>,
}

/// The terminal shows one that has a command, without its blocks.
pub struct Section {
    pub title: String,
    pub notes: Vec<String>,
    pub command: Option<String>,
    /// Lines to be shown as they are, under their headings.
    pub blocks: Vec<(&'static str, Vec<String>)>,
    pub table: Option<Table>,
}

impl Section {
    pub fn aside(title: &str, notes: Vec<String>, table: Option<Table>) -> Self {
        Self { title: title.to_owned(), notes, command: None, blocks: Vec::new(), table }
    }

    fn sentences(&self) -> Sentences {
        Sentences::of(&self.notes)
    }

    fn lines(&self) -> Vec<String> {
        let Some(command) = &self.command else { return Vec::new() };
        let notes = self.notes.iter().flat_map(|note| terminal::bullet(note));
        let body = notes.chain([format!("- {}", one_line(command))]).map(|line| format!("  {line}"));
        [style(one_line(&self.title)).bold().to_string()]
            .into_iter()
            .chain(body)
            .chain([String::new()])
            .collect()
    }
}

/// The way to one run's report.
pub struct Link {
    pub href: String,
    name: String,
    verdict: Verdict,
    why: String,
}

impl Link {
    pub fn new(name: &str, summary: &Summary, folder: &Path) -> Self {
        let name = one_line(name);
        let why = one_line(&summary.why());
        Self { href: link_to(folder), name, verdict: summary.verdict, why }
    }
}

impl Page {
    fn sentences(&self) -> Sentences {
        Sentences::of([&self.headline].into_iter().chain(&self.notes).cloned().collect::<Vec<_>>())
    }

    pub fn text(&self) -> String {
        let table = if self.table.rows.is_empty() { Vec::new() } else { terminal::lines(&self.table) };
        let gap = (!table.is_empty()).then(String::new);
        let headline = gap.into_iter().chain([style(one_line(&self.headline)).bold().to_string()]);
        let notes = self.notes.iter().flat_map(|note| terminal::bullet(note));
        let sections = self.sections.iter().flat_map(Section::lines);
        sections.chain(table).chain(headline).chain(notes).map(|line| line + "\n").collect()
    }
}
