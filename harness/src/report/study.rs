//! The answer of many runs, as a page and for the terminal.

use std::path::Path;

use askama::Template;
use console::style;

use super::{link_to, one_line, plot::Plot, sentence::Sentences, tables::Table, terminal};
use crate::judge::{Summary, Verdict};

#[derive(Template)]
#[template(path = "report/study.html")]
pub struct Page {
    pub title: String,
    pub headline: String,
    pub notes: Vec<String>,
    pub table: Table,
    /// Under their headings.
    pub plots: Vec<(String, Vec<Plot>)>,
    pub runs: Vec<Link>,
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
        let headline = [String::new(), style(one_line(&self.headline)).bold().to_string()];
        let notes = self.notes.iter().flat_map(|note| terminal::bullet(note));
        table.into_iter().chain(headline).chain(notes).map(|line| line + "\n").collect()
    }
}
