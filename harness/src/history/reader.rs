//! Reads a history one event at a time, up to a torn last line. The file may still be growing.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use serde::Deserialize;

use super::{Event, FORMAT, Start, later::Skipped, upgrade::upgrade};
use crate::scenario::{Diagnostic, Problem, Span};

const MAX_LINE: usize = 16 << 20;

pub struct Reader<R = BufReader<File>> {
    name: String,
    input: R,
    /// The line being read, which may be incomplete.
    line: Vec<u8>,
    lines_read: usize,
    has_started: bool,
    skipped: Skipped,
}

impl Reader {
    pub fn open(path: &Path) -> Result<(Start, Self), Diagnostic> {
        let name = path.display().to_string();
        match File::open(path) {
            Ok(file) => Self::new(name, BufReader::with_capacity(1 << 16, file)),
            Err(error) => Err(Problem::new(format!("cannot read it: {error}")).in_file(&name, "")),
        }
    }
}

impl<R: BufRead> Reader<R> {
    pub fn new(name: String, input: R) -> Result<(Start, Self), Diagnostic> {
        let mut reader = Self {
            name,
            input,
            line: Vec::new(),
            lines_read: 0,
            has_started: false,
            skipped: Skipped::default(),
        };
        match reader.next().transpose()? {
            Some(Event::Start(start)) => Ok((*start, Self { has_started: true, ..reader })),
            _ => Err(reader.refuse("this is not a history: it does not begin with a `start` event")),
        }
    }

    fn refuse(&self, message: impl Into<String>) -> Diagnostic {
        Problem::new(message).at(Span::line(self.lines_read.max(1))).in_file(&self.name, "")
    }

    fn parse(&mut self) -> Result<Event, Diagnostic> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        // Nearly every line is a request, and serde is several times slower on a tagged enum.
        let event = if line.starts_with(br#"{"event":"request","#) {
            serde_json::from_slice(line).map(Event::Request)
        } else if line.starts_with(br#"{"event":"sample","#) {
            serde_json::from_slice(line).map(Event::Sample)
        } else if self.lines_read == 1
            && let Ok(Header { format }) = serde_json::from_slice(line)
            && format != FORMAT
        {
            return Err(self.refuse(format!(
                "this history has format {format}, and this release reads {FORMAT}: upgrade chaos"
            )));
        } else {
            serde_json::from_slice(line)
        };
        match &event {
            Ok(Event::Unknown) => self.skipped.event(line),
            Ok(event) => self.skipped.keys(line, event),
            Err(_) => {}
        }
        match event.or_else(|error| self.skipped.salvage(line).ok_or(error)) {
            Ok(Event::Start(_)) if self.has_started => {
                Err(self.refuse("a second `start` event: a history is of one run, so give each its own file"))
            }
            Ok(event) => Ok(upgrade(event)),
            Err(error) => Err(self.refuse(format!("this is not an event: {error}"))),
        }
    }
}

/// `None` means that no whole line is left for now.
impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Event, Diagnostic>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(note) = self.skipped.notes.pop_front() {
            return Some(Ok(note));
        }
        loop {
            let room = (MAX_LINE - self.line.len()) as u64;
            if let Err(error) = self.input.by_ref().take(room).read_until(b'\n', &mut self.line) {
                return Some(Err(self.refuse(format!("cannot read it: {error}"))));
            }
            let complete = self.line.ends_with(b"\n");
            if !complete && self.line.len() >= MAX_LINE {
                return Some(Err(self.refuse("the next line is longer than 16MiB")));
            }
            if self.line.trim_ascii().is_empty() {
                self.line.clear();
                self.lines_read += usize::from(complete);
                if complete { continue } else { return None }
            }
            self.lines_read += 1;
            let event = self.parse();
            if !complete && event.is_err() {
                self.lines_read -= 1;
                return None;
            }
            self.line.clear();
            return Some(event);
        }
    }
}
