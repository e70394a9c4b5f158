//! The page's part on why requests stalled or failed: each episode, which opens to its evidence.

use std::cmp::Reverse;

use askama::Template;

use super::{
    one_line,
    sentence::{Sentence, Sentences},
};
use crate::{
    history::Micros,
    judge::{Cause, Episode, Run, Summary, describe_episodes},
};

/// Of more, those with the most requests are shown.
const MOST: usize = 200;
/// A fault that is over in a moment still overlaps what began so soon after.
const SOON: Micros = Micros::SECOND;

#[derive(Template)]
#[template(path = "report/episodes.html")]
pub struct Episodes {
    causes: Vec<OfCause>,
    left_out: usize,
}

struct OfCause {
    name: String,
    meaning: Sentence,
    remedy: Sentence,
    episodes: Vec<Shown>,
}

struct Shown {
    /// Its place in the summary, by which its band on the timeline finds it.
    index: usize,
    title: Sentence,
    evidence: Sentences,
    faults: String,
    log: String,
}

/// Each with its place in the summary, that with the most requests first, and those with no known cause last.
pub fn shown(summary: &Summary) -> Vec<(usize, &Episode)> {
    let mut all: Vec<_> = summary.episodes.iter().enumerate().collect();
    all.sort_by_key(|(_, episode)| (episode.cause == Cause::Unknown, Reverse(episode.requests)));
    all.truncate(MOST);
    all
}

impl Episodes {
    pub fn of(run: &Run, summary: &Summary) -> Self {
        let shown = shown(summary);
        let mut causes: Vec<OfCause> = Vec::new();
        for &(index, episode) in &shown {
            let name = episode.cause.to_string();
            let place = causes.iter().position(|known| known.name == name).unwrap_or_else(|| {
                let meaning = Sentence::of(episode.cause.rule().meaning);
                causes.push(OfCause {
                    name,
                    meaning,
                    remedy: Sentence::of(&episode.remedy),
                    episodes: Vec::new(),
                });
                causes.len() - 1
            });
            causes[place].episodes.push(Shown {
                index,
                title: Sentence::of(&one_line(&describe_episodes(&[episode]))),
                evidence: Sentences::of(episode.evidence.iter().map(|fact| one_line(fact))),
                faults: overlapping(run, episode),
                log: episode.log.iter().map(|line| one_line(line)).collect::<Vec<_>>().join("\n"),
            });
        }
        causes.iter_mut().for_each(|cause| cause.episodes.sort_by_key(|episode| episode.index));
        Self { causes, left_out: summary.episodes.len() - shown.len() }
    }
}

/// The faults that were in force while its requests were sent.
fn overlapping(run: &Run, episode: &Episode) -> String {
    let last_sent = episode.start_s.max(episode.end_s - episode.slowest_s);
    let overlaps = run.faults.iter().filter(|fault| {
        fault.start <= episode.end_s.min(last_sent + SOON) && episode.start_s <= fault.until() + SOON
    });
    let texts: Vec<String> = overlaps.take(5).map(|fault| format!("“{}”", one_line(&fault.text))).collect();
    if texts.is_empty() { "none".to_owned() } else { texts.join(", ") }
}
