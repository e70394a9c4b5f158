//! The result as a terminal shows it. Colour is used only where standard output takes it.

use console::{Alignment, StyledObject, measure_text_width, pad_str, style};

use super::{
    one_line, printable,
    sentence::{LOG_TAILS, REMEDIES, log_tails, remedies},
    tables::{self, THIN_NOTE, Table},
};
use crate::judge::{Run, Summary, Verdict};

const WIDTH: usize = 100;

pub fn coloured<T>(text: T, verdict: Verdict) -> StyledObject<T> {
    match verdict {
        Verdict::Pass => style(text).green(),
        Verdict::Inconclusive => style(text).yellow(),
        Verdict::Fail => style(text).red().bold(),
    }
}

pub fn render(run: &Run, summary: &Summary) -> String {
    let mut sections = Vec::new();
    for table in [tables::phases(run, summary), tables::apart(run), tables::steps(run)]
        .iter()
        .filter(|table| !table.rows.is_empty())
    {
        let note = table.has_thin_figures().then(|| style(THIN_NOTE).dim().to_string());
        sections.push(lines(table).into_iter().chain(note).collect::<Vec<_>>().join("\n"));
    }

    let (checks, rest) = tables::checks(summary);
    let table = Table::new(&[], 4, checks.iter().map(|check| tables::check_cells(check)));
    let rows = lines(&table).into_iter().zip(&checks).map(|(line, check)| {
        let verdict = check.verdict.to_string();
        line.replacen(&verdict, &coloured(&verdict, check.verdict).to_string(), 1)
    });
    sections.push(section("Checks", rows.chain(Some(rest).filter(|rest| !rest.is_empty()))));
    let log_tails = log_tails(run, summary);
    for (title, sentences) in [
        ("Found", &summary.found()),
        (REMEDIES, &remedies(summary)),
        (LOG_TAILS, &log_tails),
        ("In doubt", &summary.doubts),
        ("Caveats", &summary.caveats),
    ] {
        if !sentences.is_empty() {
            sections.push(section(title, sentences.iter().flat_map(|sentence| bullet(sentence))));
        }
    }

    sections.push(format!(
        "{} {} in {:.0} s, seed {}; {}\n{}",
        coloured(summary.verdict.to_string().to_uppercase(), summary.verdict).bold(),
        one_line(&summary.scenario),
        summary.duration_s.seconds(),
        summary.seed,
        tables::confirmed(summary),
        style(tables::accuracy(&summary.accuracy)).dim(),
    ));
    sections.join("\n\n") + "\n"
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    lines.fold(style(title).bold().to_string(), |text, line| format!("{text}\n  {line}"))
}

/// Wraps our own sentence, and leaves a program's quoted lines as they are.
pub fn bullet(sentence: &str) -> Vec<String> {
    let sentence = printable(sentence);
    let mut given = sentence.lines();
    let mut wrapped = vec!["-".to_owned()];
    for word in given.next().unwrap_or_default().split(' ') {
        match wrapped
            .last_mut()
            .filter(|line| line.len() == 1 || measure_text_width(line) + word.len() < WIDTH)
        {
            Some(line) => *line = format!("{line} {word}"),
            None => wrapped.push(format!("  {word}")),
        }
    }
    wrapped.into_iter().chain(given.map(str::to_owned)).collect()
}

/// A table with its columns lined up.
pub fn lines(table: &Table) -> Vec<String> {
    let rows = [&table.heads].into_iter().filter(|heads| !heads.is_empty()).chain(&table.rows);
    let rows: Vec<Vec<String>> = rows.map(|row| row.iter().map(|cell| one_line(cell)).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| measure_text_width(cell)).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |(index, row): (usize, &Vec<String>)| {
        let side =
            |column: usize| if column < table.text_columns { Alignment::Left } else { Alignment::Right };
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .enumerate()
            .map(|(column, (cell, &width))| pad_str(cell, width, side(column), None))
            .collect();
        let line = cells.join("  ").trim_end().to_owned();
        if index == 0 && !table.heads.is_empty() { style(line).bold().to_string() } else { line }
    };
    rows.iter().enumerate().map(line).collect()
}
