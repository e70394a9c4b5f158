//! HAProxy's command line: ours or an image's own, then the master socket, and then the user's arguments.

use std::path::{Path, PathBuf};

use super::{Master, adapt::move_file};
use crate::{cluster::Shipped, lab::ProcessSpec};

pub struct Command {
    shipped: Option<Shipped>,
    theirs: Vec<String>,
}

impl Command {
    /// A pid file is moved into the lab, with a caveat.
    pub fn new(shipped: Option<Shipped>, theirs: &[String], run_dir: &Path) -> (Self, Option<String>) {
        let mut theirs = theirs.to_vec();
        let caveat = theirs.iter_mut().skip_while(|arg| *arg != "-p").nth(1).map(|pid_file| {
            let caveat;
            (*pid_file, caveat) = move_file(pid_file, pid_file, run_dir);
            caveat
        });
        (Self { shipped, theirs }, caveat)
    }

    /// What HAProxy calls a file that it is started on.
    pub fn name_of(&self, file: &Path) -> String {
        self.shipped.as_ref().map_or(file.display().to_string(), |shipped| shipped.path.clone())
    }

    /// Whether `-n` overrides the file's `maxconn`.
    pub fn fixes_maxconn(&self) -> bool {
        self.words(Path::new(""), &[]).iter().any(|word| word == "-n")
    }

    fn words(&self, file: &Path, ours: &[String]) -> Vec<String> {
        let own = || ["-W", "-db", "-f", &self.name_of(file)].map(str::to_owned).into();
        let first: Vec<String> = self.shipped.as_ref().map_or_else(own, |shipped| shipped.args.clone());
        [&first, ours, &self.theirs].concat()
    }

    fn spec(&self, file: &Path, words: Vec<String>, base: &ProcessSpec) -> ProcessSpec {
        let overlay = self.shipped.as_ref().map(|shipped| (file.to_owned(), PathBuf::from(&shipped.path)));
        ProcessSpec { args: words.into_iter().map(Into::into).collect(), overlay, ..base.clone() }
    }

    pub fn serve(&self, file: &Path, master: &Master, base: &ProcessSpec) -> ProcessSpec {
        self.spec(file, self.words(file, &master.flag()), base)
    }

    /// For a check or a trial start: without what makes HAProxy signal a process or write its own id.
    pub fn rehearse(&self, file: &Path, ours: &[String], base: &ProcessSpec) -> ProcessSpec {
        let mut words = self.words(file, ours);
        let mut is_dropped = false;
        words.retain(|word| {
            if word.starts_with('-') {
                is_dropped = ["-sf", "-st", "-p"].iter().any(|flag| word.starts_with(flag));
            }
            !is_dropped
        });
        self.spec(file, words, base)
    }
}
