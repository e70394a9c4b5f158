//! What a process prints: copied to its log, with the latest lines kept at hand.
//!
//! The pipe is always drained, so a program that floods its log neither blocks nor fills the disk.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, BufReader, PipeWriter, Read, Write},
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

use super::ProcessSpec;

/// How long the end of its output may take. A child of the process can hold the pipe open for ever.
pub(super) const LOG_TAIL_LIMIT: Duration = Duration::from_millis(100);
const MAX_LOG: u64 = 64 << 20;
const MAX_LINE: u64 = 16 << 10;
const KEPT_LINES: usize = 200;
const KEPT_WIDTH: usize = 600;

#[derive(Clone, Default)]
pub struct Output {
    state: Arc<Mutex<State>>,
    /// Apart, so that a slow disk keeps nobody from the state.
    log: Arc<Mutex<Option<Log>>>,
}

struct Log {
    file: File,
    size: u64,
}

#[derive(Default)]
struct State {
    recent: VecDeque<String>,
    count: usize,
    /// Text that no line has had yet.
    awaited: Option<String>,
    marks: &'static [&'static str],
    /// The lines with one of those that nobody has taken yet.
    noted: Vec<String>,
    listener: Option<Listener>,
}

type Listener = Box<dyn FnMut(&str) + Send>;

impl Log {
    /// A log that cannot be written is no reason to stop the program.
    fn add(&mut self, line: &[u8]) {
        if self.size <= MAX_LOG {
            self.size += line.len() as u64;
            let end = b"[chaos keeps the first 64MiB of a log]\n";
            let _ = self.file.write_all(if self.size <= MAX_LOG { line } else { end });
        }
    }
}

impl Output {
    pub(super) fn of(spec: &ProcessSpec) -> Self {
        let state = State { awaited: spec.ready.clone(), marks: spec.noted, ..State::default() };
        Self { state: Arc::new(state.into()), log: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn log(&self) -> MutexGuard<'_, Option<Log>> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// From now on it is added to this file.
    pub fn log_to(&self, path: &Path) -> Result<()> {
        let file = File::options().create(true).append(true).open(path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        *self.log() = Some(Log { size: file.metadata()?.len(), file });
        Ok(())
    }

    /// A pipe for the process to print into, and a channel that closes once all of it has been copied.
    pub(super) fn capture(&self, log: &Path) -> Result<(PipeWriter, mpsc::Receiver<()>)> {
        self.log_to(log)?;
        let ((reader, writer), (copying, copied), output) = (io::pipe()?, mpsc::channel(), self.clone());
        thread::Builder::new().name("log".to_owned()).spawn(move || {
            output.copy(reader);
            drop(copying);
        })?;
        Ok((writer, copied))
    }

    /// Copies until the pipe closes.
    fn copy(&self, pipe: impl Read) {
        let mut pipe = BufReader::new(pipe);
        let mut line = Vec::new();
        while pipe.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            self.log().iter_mut().for_each(|log| log.add(&line));
            let text = String::from_utf8_lossy(&line);
            let mut state = self.state();
            state.awaited.take_if(|awaited| text.contains(awaited.as_str()));
            if let Some(listener) = &mut state.listener {
                listener(text.trim_end());
            }
            if state.recent.len() == KEPT_LINES {
                state.recent.pop_front();
            }
            let kept: String = text.trim_end().chars().take(KEPT_WIDTH).collect();
            if state.noted.len() < KEPT_LINES && state.marks.iter().any(|mark| kept.contains(mark)) {
                state.noted.push(kept.clone());
            }
            state.recent.push_back(kept);
            state.count += 1;
            line.clear();
        }
        self.log().take();
    }

    /// Whether the awaited text, if there was one, has been printed.
    pub fn is_ready(&self) -> bool {
        self.state().awaited.is_none()
    }

    /// Hands it each line from now on, as that is printed and on the thread that copies it.
    pub fn listen(&self, listener: impl FnMut(&str) + Send + 'static) {
        self.state().listener = Some(Box::new(listener));
    }

    pub fn take_noted(&self) -> Vec<String> {
        std::mem::take(&mut self.state().noted)
    }

    /// The number of lines so far, as a mark for `since`.
    pub fn mark(&self) -> usize {
        self.state().count
    }

    pub fn since(&self, mark: usize) -> Vec<String> {
        let state = self.state();
        state.recent.iter().skip(state.recent.len().saturating_sub(state.count - mark)).cloned().collect()
    }

    /// The last few lines, after the line that states the error if that came earlier, as above a usage text.
    pub fn log_tail(&self) -> Vec<String> {
        const LAST: usize = 6;
        let mut lines = self.since(0);
        lines.retain(|line| !line.is_empty());
        let last = lines.split_off(lines.len().saturating_sub(LAST));
        let is_cause = |line: &&String| {
            ["flag provided", "invalid value", "Error:", "panic:"].iter().any(|s| line.starts_with(s))
        };
        match lines.iter().rfind(is_cause) {
            Some(cause) if !last.iter().any(|line| is_cause(&line)) => vec![cause.clone()],
            _ => last,
        }
    }
}
