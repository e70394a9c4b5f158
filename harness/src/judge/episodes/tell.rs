//! An episode in words: its evidence in order, the lines of the logs that bear on it, and its sentence among the findings.

use std::{cmp::Reverse, collections::BTreeSet};

use indexmap::{IndexMap, IndexSet};

use super::{Cause, batch::Batch, group::Group, seen::Seen};
use crate::{
    history::Micros,
    judge::{
        Episode, Run,
        words::{count, list, seconds},
    },
};

const MOST_FACTS: usize = 12;
const MOST_LINES: usize = 12;
const MOST_FINDINGS: usize = 8;
/// What led to an episode is in the logs up to so long before it.
const LEAD: Micros = Micros::from_millis(2000);

pub fn episode(group: &Group, seen: &Seen, run: &Run) -> Episode {
    let sum = |is_meant: fn(&Batch) -> bool| {
        group.batches.iter().filter(|batch| is_meant(batch)).map(|batch| batch.count).sum()
    };
    let longest = group.whys.iter().max_by_key(|why| why.chain.len()).unwrap_or(&group.whys[0]);
    let owners: IndexSet<&str> = group.batches.iter().filter_map(|batch| batch.labels.owner()).collect();
    let first = &group.batches[0];
    let answer = first.error.as_ref().filter(|_| group.cause() == Cause::Unknown && !first.is_stalled());
    let because = answer.map_or(group.whys[0].because.clone(), |error| {
        format!("of \"{error:.120}\", which nothing observed explains")
    });
    Episode {
        phase: group.trial.map(|trial| run.phase_name(trial.phase).to_owned()),
        start_s: group.span.start,
        end_s: group.span.end,
        requests: group.count(),
        failed: sum(|batch| batch.has_failed),
        stalled: sum(Batch::is_stalled),
        slowest_s: group.batches.iter().map(|batch| batch.slowest).max().unwrap_or_default(),
        of: owners.into_iter().map(str::to_owned).collect(),
        cause: group.cause(),
        chain: longest.chain.clone(),
        because,
        evidence: evidence(group, seen, run),
        remedy: group.cause().rule().remedy(),
        log: log(group, seen),
    }
}

fn evidence(group: &Group, seen: &Seen, run: &Run) -> Vec<String> {
    let mut facts: IndexSet<(Micros, String)> = group.whys.iter().flat_map(|why| why.facts.clone()).collect();
    let nodes: BTreeSet<_> = group.batches.iter().filter_map(|batch| batch.trouble.node).collect();
    if group.batches.iter().any(|batch| !batch.trouble.is_direct) {
        let markings = seen
            .front
            .markings(&group.span)
            .filter(|(node, marking)| nodes.contains(node) && marking.span.start >= group.span.start);
        facts.extend(
            markings
                .take(3)
                .map(|(_, marking)| (marking.span.start, super::causes::describe_marking(marking))),
        );
    }
    facts.truncate(MOST_FACTS);

    let is_one = group.count() == 1;
    let what = if group.batches.iter().all(|batch| batch.trouble.is_write && !batch.is_sample) {
        "write"
    } else {
        "request"
    };
    let first = if is_one {
        format!("the {what} was sent")
    } else {
        format!("the first of {} was sent", count(group.count(), what))
    };
    let through = match nodes.len() {
        0 => String::new(),
        _ if is_one => format!(", through {}", list(&nodes)),
        _ => format!("; they went through {}", list(&nodes)),
    };
    facts.insert((group.span.start, first + &through));
    if group.aftermath > 0 {
        let rest = count(group.aftermath, what);
        facts.insert((
            group.explained_until,
            format!(
                "the last that this explains was sent; {rest} followed with no break, and are counted with it"
            ),
        ));
    }
    facts.insert((
        group.span.end,
        format!("{} ended{}", if is_one { "it" } else { "the last of them" }, outcomes(group)),
    ));
    facts.sort_by_key(|(t, _)| *t);
    let traces = group.batches.iter().flat_map(|batch| batch.traces.iter().copied());
    facts
        .into_iter()
        .map(|(t, fact)| format!("At {:.2} s {fact}.", t.seconds()))
        .chain(run.where_most_went(traces))
        .collect()
}

/// The commonest errors, after a colon.
fn outcomes(group: &Group) -> String {
    let mut errors: IndexMap<&str, (usize, Micros)> = IndexMap::new();
    for batch in &group.batches {
        let (count, slowest) = errors
            .entry(batch.error.as_deref().filter(|_| batch.has_failed).unwrap_or_default())
            .or_default();
        *count += batch.count;
        *slowest = batch.slowest.max(*slowest);
    }
    errors.sort_by_key(|_, (count, _)| Reverse(*count));
    let describe = |(error, (count, slowest)): (&&str, &(usize, Micros))| {
        let within =
            format!("{} {}", if *count == 1 { "after" } else { "within" }, seconds(slowest.seconds()));
        if error.is_empty() {
            format!("{count} succeeded {within}")
        } else {
            format!("{count} failed {within} with \"{error:.160}\"")
        }
    };
    format!(": {}", errors.iter().take(3).map(describe).collect::<Vec<_>>().join("; "))
}

/// The first few of each topic on each node.
fn log(group: &Group, seen: &Seen) -> Vec<String> {
    let causes: BTreeSet<Cause> = group.whys.iter().flat_map(|why| why.chain.clone()).collect();
    let lines = seen
        .logs(&(group.span.start - LEAD..group.span.end + Micros::from_millis(100)))
        .map(|line| &line.what);
    let mut counts = IndexMap::new();
    let quoted =
        lines.filter(|line| causes.iter().any(|cause| (cause.rule().quotes)(&line.topic))).filter(|line| {
            let count =
                counts.entry((line.node, line.program, std::mem::discriminant(&line.topic))).or_insert(0);
            *count += 1;
            *count <= 3
        });
    quoted
        .take(MOST_LINES)
        .map(|line| format!("{:.2} s, {} on {}: {}", line.t.seconds(), line.program, line.node, line.text))
        .collect()
}

/// One for each cause in each phase, that with the most requests first.
pub fn findings(episodes: &[Episode]) -> Vec<String> {
    let mut alike: IndexMap<_, Vec<&Episode>> = IndexMap::new();
    episodes
        .iter()
        .for_each(|episode| alike.entry((episode.cause, &episode.phase)).or_default().push(episode));
    alike.sort_by_key(|(cause, _), episodes| {
        (*cause == Cause::Unknown, Reverse(episodes.iter().map(|episode| episode.requests).sum::<usize>()))
    });
    let left_out: usize = alike.values().skip(MOST_FINDINGS).map(Vec::len).sum();
    let more = (left_out > 0)
        .then(|| format!("The page and summary.json have {} more.", count(left_out, "episode")));
    alike.values().take(MOST_FINDINGS).map(|episodes| sentence(episodes)).chain(more).collect()
}

/// Of episodes with one cause.
pub fn sentence(episodes: &[&Episode]) -> String {
    let first = episodes[0];
    let sum = |of: fn(&Episode) -> usize| episodes.iter().map(|episode| of(episode)).sum::<usize>();
    let requests = sum(|episode| episode.requests);
    let slowest =
        seconds(episodes.iter().map(|episode| episode.slowest_s).max().unwrap_or_default().seconds());
    let felt = match (sum(|episode| episode.failed), sum(|episode| episode.stalled)) {
        (_, 0) => "failed".to_owned(),
        (0, _) => format!("took up to {slowest}"),
        (failed, _) if failed == requests => format!("failed after up to {slowest}"),
        (failed, _) => format!("took up to {slowest}, and {failed} of them failed,"),
    };
    let is_one_reason = episodes.iter().all(|episode| episode.because == first.because);
    let because = if is_one_reason { &first.because } else { first.cause.rule().because };
    let times = if episodes.len() > 1 { format!("{} times ", episodes.len()) } else { String::new() };
    let phase =
        first.phase.as_ref().map_or("before the first phase".to_owned(), |phase| format!("in `{phase}`"));
    format!(
        "`{}`: {} {felt} because {because} ({times}from {:.1} s, {phase}).",
        first.cause,
        count(requests, "request"),
        first.start_s.seconds()
    )
}
