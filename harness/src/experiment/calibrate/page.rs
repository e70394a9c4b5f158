//! A saved `/metrics` page of etcd, and which pages count from the same start of the same member.

use std::collections::HashSet;

use crate::{
    cluster::prometheus::{Histogram, PEER_RTT, WAL_FSYNC},
    scenario::{Diagnostic, Problem, Span},
};

const MEMBER: &str = "etcd_server_id";
const STARTED: &str = "process_start_time_seconds";

pub struct Page {
    pub(super) file: String,
    pub(super) peer_rtt: Histogram,
    pub(super) fsync: Histogram,
    /// The lines that name the member and its start. A filtered page may lack them.
    member: Option<String>,
    started: Option<String>,
}

impl Page {
    pub fn read(file: &str, text: &str) -> Result<Self, Diagnostic> {
        Self::parse(file, text).map_err(|problem| problem.in_file(file, text))
    }

    fn parse(file: &str, text: &str) -> Result<Self, Problem> {
        refuse_joined(text)?;
        let line = |start: &str| text.lines().map(str::trim).find(|line| line.starts_with(start));
        let page = Self {
            file: file.to_owned(),
            peer_rtt: whole_histogram(text, PEER_RTT, 0.0001)?,
            fsync: whole_histogram(text, WAL_FSYNC, 0.001)?,
            member: line(MEMBER).map(str::to_owned),
            started: line(STARTED).map(str::to_owned),
        };
        if page.fsync.buckets.is_empty() && page.peer_rtt.buckets.is_empty() {
            return Err(Problem::new(format!("this is not etcd's metrics page: it has no `{WAL_FSYNC}`"))
                .hint("on a kubeadm control plane: curl http://127.0.0.1:2381/metrics"));
        }
        // Metrics come in the order of their names, and nobody who filters a page keeps these and not the id.
        if page.member.is_none() && line("etcd_debugging_").is_some() {
            return Err(Problem::new(format!("this page breaks off before `{MEMBER}`")).hint("save it again"));
        }
        Ok(page)
    }

    fn observations(&self) -> f64 {
        self.fsync.count + self.peer_rtt.count
    }

    /// Whether one process wrote both, `earlier` first. An error if the pages do not tell.
    fn continues(&self, earlier: &Self) -> Result<bool, Diagnostic> {
        let same = |ours: &Option<String>, theirs: &Option<String>| Some(ours.as_ref()? == theirs.as_ref()?);
        let member = same(&self.member, &earlier.member);
        let started = same(&self.started, &earlier.started);
        if member == Some(false) || started == Some(false) {
            return Ok(false);
        }
        let has_grown = self.fsync.includes(&earlier.fsync) && self.peer_rtt.includes(&earlier.peer_rtt);
        // A member shows its syncs from its start, and its round trips from the first one on.
        let lacks_lines = self.fsync.buckets.len() != earlier.fsync.buckets.len()
            || self.peer_rtt.buckets.len() < earlier.peer_rtt.buckets.len();
        if lacks_lines || (!has_grown && member.and(started).is_some()) {
            let problem =
                Problem::new(format!("either this page or {} lacks lines that the other has", earlier.file));
            return Err(problem.hint("save both again, whole").in_file(&self.file, ""));
        }
        // Counts fall only when the process is another.
        if has_grown { member.ok_or_else(|| nameless(self, earlier)) } else { Ok(false) }
    }
}

/// The pages of each process, earliest first.
pub fn by_process(mut pages: Vec<Page>) -> Result<Vec<Vec<Page>>, Diagnostic> {
    pages.sort_by(|a, b| a.observations().total_cmp(&b.observations()));
    let mut processes: Vec<Vec<Page>> = Vec::new();
    for page in pages {
        let mut own = None;
        for (index, process) in processes.iter().enumerate() {
            let earlier = &process[process.len() - 1];
            if page.continues(earlier)? {
                own = Some(index);
                break;
            }
        }
        match own {
            Some(index) => processes[index].push(page),
            None => processes.push(vec![page]),
        }
    }
    Ok(processes)
}

fn nameless(page: &Page, other: &Page) -> Diagnostic {
    let (page, other) = if page.member.is_none() { (page, other) } else { (other, page) };
    Problem::new(format!(
        "this page has no `{MEMBER}`, so it may or may not be of the member in {}",
        other.file
    ))
    .hint("pages of one member are subtracted, and those of two are added")
    .hint(format!("save whole pages, or keep the lines `{MEMBER}` and `{STARTED}`"))
    .in_file(&page.file, "")
}

fn refuse_joined(text: &str) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        let series =
            line.rsplit_once('}').or(line.split_once([' ', '\t'])).map_or(line, |(series, _)| series);
        if (line.starts_with(WAL_FSYNC) || line.starts_with(PEER_RTT)) && !seen.insert(series) {
            return Err(Problem::new(
                "this sample comes a second time, so the file holds more than one page",
            )
            .at(Span::line(index + 1))
            .hint("save each page to a file of its own"));
        }
    }
    Ok(())
}

/// In a whole one, the first bucket ends at `lowest`, and the last has no bound and holds all that were counted.
fn whole_histogram(text: &str, metric: &str, lowest: f64) -> Result<Histogram, Problem> {
    let histogram = Histogram::read(text, metric)
        .map_err(|bad| Problem::new(bad.to_string()).at(Span::line(bad.line)))?;
    let all = (f64::INFINITY, histogram.count);
    let is_whole = histogram.buckets.last().is_none_or(|last| *last == all)
        && histogram.buckets.first().is_none_or(|(bound, _)| *bound <= lowest)
        && histogram.buckets.is_sorted_by_key(|(_, count)| *count);
    if is_whole {
        return Ok(histogram);
    }
    let last = text.lines().zip(1..).filter(|(line, _)| line.contains(metric)).last();
    Err(Problem::new(format!("this page breaks off inside `{metric}`, or lacks some of its lines"))
        .at(Span::line(last.map_or(1, |(_, number)| number)))
        .hint("save it again"))
}
