//! `report.md`, for a pull request or a job summary.

use super::{
    one_line, printable,
    sentence::{Sentence, sections},
    tables::{self, CHECK_HEADS, THIN_NOTE, Table},
};
use crate::judge::{Run, Summary};

pub fn render(run: &Run, summary: &Summary) -> String {
    let verdict = summary.verdict.to_string().to_uppercase();
    let mut blocks =
        vec![format!("## {verdict}: {}", escape(&summary.scenario)), escape(&summary.description)];
    for (title, list) in sections(run, summary) {
        blocks.push(format!(
            "**{title}**\n\n{}",
            list.sentences.iter().map(item).collect::<Vec<_>>().join("\n")
        ));
    }
    let (checks, rest) = tables::checks(summary);
    blocks.extend([
        table(&tables::phases(run, summary)),
        table(&tables::apart(run)),
        table(&tables::steps(run)),
    ]);
    blocks.push(table(&Table::new(&CHECK_HEADS, 4, checks.into_iter().map(tables::check_cells))));
    blocks.extend([escape(&rest), escape(&tables::overview(summary)), fence(&summary.command, "")]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

pub fn escape(text: &str) -> String {
    let escaped = one_line(text.trim()).chars().fold(String::new(), |mut escaped, c| {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '@' | '!' => {
                escaped.extend(['\\', c])
            }
            '-' | '+' | '=' if escaped.is_empty() => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
        escaped
    });
    // Spaces at the ends separate it from its neighbours.
    let space = |has: bool| if has && !escaped.is_empty() { " " } else { "" };
    format!("{}{escaped}{}", space(text.starts_with(' ')), space(text.ends_with(' ')))
}

pub fn item(sentence: &Sentence) -> String {
    let part = |(is_code, text): &(bool, String)| match is_code {
        true if !text.is_empty() && !text.replace("< ", "").replace("<= ", "").contains('<') => {
            format!("`{text}`")
        }
        _ if text == " " => text.clone(),
        _ => escape(text),
    };
    let quoted = if sentence.quoted.is_empty() {
        String::new()
    } else {
        format!("\n{}", fence(&sentence.quoted, "  "))
    };
    format!("- {}{quoted}", sentence.parts.iter().map(part).collect::<String>())
}

/// A code block whose fence is longer than any run of backticks inside.
fn fence(text: &str, indent: &str) -> String {
    let fence = "`".repeat(3.max(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0)));
    let lines: String = printable(text).lines().map(|line| format!("{indent}{line}\n")).collect();
    format!("{indent}{fence}\n{lines}{indent}{fence}")
}

pub fn table(table: &Table) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    let row = |cells: &Vec<String>| {
        format!("| {} |", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))
    };
    let rule: String = (0..table.heads.len())
        .map(|column| if column < table.text_columns { "|---" } else { "|--:" })
        .collect();
    let note = table.has_thin_figures().then(|| format!("\n{}", escape(THIN_NOTE)));
    [row(&table.heads), rule + "|"]
        .into_iter()
        .chain(table.rows.iter().map(row))
        .chain(note)
        .collect::<Vec<_>>()
        .join("\n")
}
