//! `leader_change`: the request was under way between one leader of etcd and the next.

use super::{Cause, OF_A_MEMBER, Rule, Seen, Trouble, Why, held_at, overload, strongest};
use crate::{
    history::{Micros, Source, Topic},
    judge::episodes::{
        seen::{Election, Spell, padded},
        trouble::{SLACK, STRONG, Symptom},
    },
    judge::words::seconds,
    scenario::Program,
};

/// From when a leader goes until that is seen.
const NOTICE: Micros = Micros::from_millis(3000);
/// At the least. A read that is dropped is tried again after it, and may then succeed.
const ETCD_TIMEOUT: Micros = Micros::from_millis(5000);
/// An outage that brings an election explains the same wait, and came first.
const LATER_LINK: f64 = 0.7;

pub const RULE: Rule = Rule {
    because: "etcd's leader changed while they were on their way",
    meaning: "etcd keeps the cluster's data on several members. One of them, the leader, puts all writes in order, \
        and the others pass their writes on to it. While the lead changes hands, a write that was passed on \
        is dropped, and nobody tells the member that sent it. That member waits out its timeout, by default \
        7 s, and only then reports a failure. Writes that are sent a moment later reach the new leader and \
        are quick. The further apart the members are, the longer a change takes, and the more writes it \
        catches.",
    helps: "Have clients give up on a write after a second or two and send it again. Keep etcd's members close \
        together, and change its leader when few clients write.",
    example: "etcd-leader",
    quotes: |topic| matches!(topic, Topic::Handover | Topic::Election | Topic::EtcdTimeout),
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let elections = seen.etcd.elections.touching(&(trouble.span.start - SLACK..trouble.span.end + NOTICE));
    let is_news = |election: &&Spell<Election>| seen.quorum_losses.touching(&election.span).next().is_none();
    strongest(
        elections
            .filter(is_news)
            .filter(|_| trouble.may_be_of_storage())
            .map(|election| by(election, trouble, seen)),
    )
}

fn by(election: &Spell<Election>, trouble: &Trouble, seen: &Seen) -> Why {
    let Election { from, to, term } = election.what;
    let before = election.span.start - NOTICE..election.span.end;
    let went = how_it_went(election, seen);
    let start = went.as_ref().map_or(election.span.start, |(t, _)| *t);
    let won = seen
        .said(&Topic::Election, &before)
        .rfind(|line| line.node == to)
        .map_or(election.span.end, |line| line.t);

    // A write that was dropped is never answered, however short the election was.
    let timed_out = trouble.symptom != Symptom::Slow || trouble.wait() >= ETCD_TIMEOUT;
    let was_dropped = timed_out && padded(&(start..election.span.end), SLACK).contains(&trouble.span.start);
    // One that was slow on its way may have met it later, and been refused.
    let was_dropped = was_dropped
        || (trouble.symptom == Symptom::ServerError
            && trouble.wait() < ETCD_TIMEOUT
            && trouble.span.contains(&won));
    let waited = LATER_LINK * trouble.blocked_by(&(start..election.span.end));
    let took_over =
        if from == to { format!("{to} was elected again") } else { format!("{to} took over from {from}") };
    let because = if from == to {
        "etcd held an election".to_owned()
    } else {
        format!("etcd's leader changed from {from} to {to}")
    };
    let after =
        went.as_ref().map(|_| format!(", {} later", seconds((won - start).seconds()))).unwrap_or_default();
    let apart = seen.network.round_trips(&(start..won), |route| route.joins(from, to));
    let apart = apart.iter().map(|look| {
        (start, format!("a round trip between {from} and {to} took {}", seconds(look.what.1.seconds())))
    });
    let why = Why {
        subject: (None, Some(won)),
        ..Why::new(Cause::LeaderChange, waited.max(if was_dropped { STRONG } else { 0.0 }), because)
    };
    let why =
        why.with_all(went.clone()).with_all(apart).with(won, format!("{took_over} in term {term}{after}"));
    if went.is_some() {
        return why;
    }
    let old = Trouble { member: Some(from), ..trouble.clone() };
    let earlier = held_at(start, &OF_A_MEMBER, &old, seen).filter(|earlier| earlier.strength >= 1.0);
    // Without logs a handover cannot be told from an election.
    let starved = || overload::at(start, seen).filter(|_| seen.has(Source::Logs));
    why.after(earlier.or_else(starved))
}

/// When and why the old leader ceased to lead, if it was asked to, stopped or was cut off.
fn how_it_went(election: &Spell<Election>, seen: &Seen) -> Option<(Micros, String)> {
    let Election { from, to, .. } = election.what;
    let before = election.span.start - NOTICE..election.span.end;
    let asked = seen.said(&Topic::Handover, &before).rfind(|line| line.node == from);
    let asked = asked.map(|line| (line.t, format!("{from}, the leader of etcd, began to hand over")));
    let halted = || {
        let halt = seen.processes.halts(Program::ETCD, from, &before).next()?;
        Some((halt.span.start, format!("{}, and it was the leader", seen.processes.describe(halt))))
    };
    let cut_off = || {
        let cut = seen.network.cuts(&before).find(|cut| cut.what.0.joins(from, to))?;
        Some((
            cut.span.start.max(before.start),
            format!("{}, and {from} was the leader", cut.what.0.describe(cut.what.1)),
        ))
    };
    asked.or_else(halted).or_else(cut_off)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn a_write_that_was_on_its_way_is_dropped_and_the_evidence_is_in_order() {
        let mut story = observed();
        story.logs(12.0, "etcd", "cp1", json!("handover")).elects(12.1..12.15, "cp3");
        let episode = story
            .request(12.02, 7.0, json!({"outcome": "error", "status": 500, "error": "500 timed out"}))
            .blames(&[LeaderChange]);
        assert_eq!(
            episode.evidence,
            [
                "At 12.00 s cp1, the leader of etcd, began to hand over.",
                "At 12.02 s the write was sent, through cp2.",
                "At 12.15 s cp3 took over from cp1 in term 3, 150 ms later.",
                "At 19.02 s it ended: 1 failed after 7.0 s with \"500 timed out\".",
            ]
        );
        assert_eq!(episode.log, ["12.00 s, etcd on cp1: a line"]);
    }

    #[test]
    fn a_slow_disk_comes_before_its_election() {
        let mut story = observed();
        story.syncs(11.0..13.5, "cp1", 2.5).elects(13.0..13.1, "cp3");
        story.fails(13.05, "500 etcdserver: leader changed", json!({})).blames(&[SlowDisk, LeaderChange]);
    }

    #[test]
    fn a_quick_change_is_not_blamed_for_what_was_slow_anyway_or_was_sent_later() {
        observed().elects(12.1..12.15, "cp3").request(12.0, 1.5, json!({})).blames(&[Unknown]);
        observed().elects(12.1..12.15, "cp3").hangs(13.0, json!({})).blames(&[Unknown]);
        observed()
            .elects(12.1..12.15, "cp3")
            .hangs(12.0, json!({}))
            .frozen(11.0..15.0, "nginx", "lb")
            .blames(&[LbDown]);
    }
}
