//! Changes to parts of a configuration's files, each with what to say of it.

use std::{ops::Range, path::Path};

use indexmap::IndexSet;

use crate::scenario::Template;

#[derive(Default)]
pub struct Edits {
    /// A file, some of its bytes, and what takes their place.
    changes: Vec<(usize, Range<usize>, String)>,
    pub caveats: IndexSet<String>,
}

impl Edits {
    pub fn replace(&mut self, file: usize, span: Range<usize>, text: impl Into<String>) {
        self.changes.push((file, span, text.into()));
    }

    pub fn say(&mut self, caveat: impl Into<String>) {
        self.caveats.insert(caveat.into());
    }

    /// Of two changes to the same bytes, the first holds.
    pub fn apply(&mut self, files: &mut [Template]) {
        self.changes.sort_by_key(|(file, span, _)| (*file, span.start, span.end));
        for changes in self.changes.chunk_by(|one, next| one.0 == next.0) {
            let old = &mut files[changes[0].0].text;
            let mut new = String::new();
            let mut done = 0;
            for (_, span, text) in changes {
                if span.start >= done {
                    new += &old[done..span.start];
                    new += text;
                    done = span.end;
                }
            }
            *old = new + &old[done..];
        }
        self.changes.clear();
    }
}

/// The bytes of a text that a part of it covers.
pub fn span_of(part: &str, text: &str) -> Range<usize> {
    let start = part.as_ptr() as usize - text.as_ptr() as usize;
    start..start + part.len()
}

/// The place in the lab's private folder for a file that the program would make on the host.
pub fn moved(path: &str, run_dir: &Path) -> String {
    run_dir.join(path.trim_start_matches('/').replace('/', "-")).display().to_string()
}
