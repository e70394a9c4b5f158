//! Errors in users' files: where, what, and what to do about it.

use std::fmt;

/// A stretch of one line. Lines and columns count from 1, in characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub line: usize,
    pub column: usize,
    pub width: usize,
}

impl Span {
    /// Names a line without pointing into it.
    pub fn line(line: usize) -> Self {
        Self { line, column: 0, width: 0 }
    }
}

/// What is wrong, before it is tied to a file.
#[derive(Clone, Debug, Default, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    pub span: Option<Span>,
    pub hints: Vec<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// A second line of the text is a hint.
    pub fn explained(text: impl fmt::Display) -> Self {
        let text = text.to_string();
        match text.rsplit_once('\n') {
            Some((message, hint)) => Self::new(message).hint(hint),
            None => Self::new(text),
        }
    }

    /// An unknown name, with the nearest valid one or else all of them.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, valid: &[S]) -> Self {
        Self::new(format!("unknown {what} `{name}`")).hint(suggest(name, valid))
    }

    /// The innermost place wins, so a span that is already set stays.
    pub fn at(mut self, span: Span) -> Self {
        self.span.get_or_insert(span);
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Also points out what a copy from a web page brings along, since it cannot be seen or looks harmless.
    pub fn in_file(mut self, file: &str, text: &str) -> Diagnostic {
        let line = self.span.and_then(|span| text.lines().nth(span.line.checked_sub(1)?));
        let is_unseen = |c: &char| matches!(c, '\u{a0}' | '\u{2007}' | '\u{200b}' | '\u{202f}' | '\u{feff}');
        let mut above = text.lines().zip(1..).take(self.span.map_or(0, |span| span.line));
        if let Some((c, number)) =
            above.find_map(|(line, number)| Some((line.chars().find(is_unseen)?, number)))
        {
            self.hints.push(format!(
                "line {number} has U+{:04X}, which only looks like a space or like nothing",
                u32::from(c)
            ));
        }
        if text.trim_start().starts_with("```") {
            self.hints.push("the file starts with a Markdown fence; remove the lines with ```".to_owned());
        }
        Diagnostic { file: file.to_owned(), line: line.map(str::to_owned), problem: Box::new(self) }
    }
}

/// A problem in a named file, displayed with the offending line.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Diagnostic {
    file: String,
    line: Option<String>,
    problem: Box<Problem>,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WIDEST: usize = 160;
        write!(f, "{}", self.file)?;
        match self.problem.span {
            Some(Span { line, column: 0, .. }) => write!(f, ":{line}")?,
            Some(Span { line, column, .. }) => write!(f, ":{line}:{column}")?,
            None => {}
        }
        write!(f, ": {}", self.problem.message)?;
        if let (Some(span), Some(line)) = (self.problem.span, &self.line) {
            let skipped = span.column.saturating_sub(WIDEST - 40);
            let shown: String = line
                .chars()
                .skip(skipped)
                .take(WIDEST)
                .map(|c| if c.is_control() { ' ' } else { c })
                .collect();
            write!(f, "\n{:>5} | {}", span.line, shown.trim_end())?;
            if span.column > 0 {
                let indent = span.column - 1 - skipped;
                let width = span.width.min(shown.chars().count().saturating_sub(indent)).max(1);
                write!(f, "\n      | {}{}", " ".repeat(indent), "^".repeat(width))?;
            }
        }
        self.problem.hints.iter().try_for_each(|hint| write!(f, "\n      = {hint}"))
    }
}

/// "did you mean …?" where a valid name is close, and the valid names otherwise.
pub fn suggest<S: AsRef<str>>(name: &str, valid: &[S]) -> String {
    let name: String = name.to_lowercase().chars().take(64).collect();
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let edits = strsim::damerau_levenshtein(&name, &candidate);
        let related = name.len().min(candidate.len()) >= 4
            && (candidate.starts_with(&name) || name.starts_with(&candidate));
        (related || edits <= (candidate.len() / 3).max(1)).then_some(edits)
    };
    let names = valid.iter().map(AsRef::as_ref);
    match names.clone().filter_map(|candidate| Some((distance(candidate)?, candidate))).min_by_key(|c| c.0) {
        Some((_, nearest)) => format!("did you mean `{nearest}`?"),
        None if valid.is_empty() => "there are none here".to_owned(),
        None => format!("choose from: {}", names.collect::<Vec<_>>().join(", ")),
    }
}
