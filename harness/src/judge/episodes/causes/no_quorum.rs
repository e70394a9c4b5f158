//! `no_quorum`: no member that ran could reach a majority.

use super::{Cause, Rule, Seen, Trouble, Why, strongest};
use crate::{
    history::Topic,
    judge::episodes::{seen::padded, trouble::SLACK},
};

pub const RULE: Rule = Rule {
    because: "too few of etcd's members were left to have a leader",
    meaning: "etcd keeps the cluster's data on several members, and answers only while more than half of them run \
        and can reach each other. With fewer, every apiserver waits, though each is well itself.",
    helps: "Run three or five members that do not fail together, and take only one out at a time.",
    example: "etcd-quorum",
    quotes: |topic| *topic == Topic::Election,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let losses =
        seen.quorum_losses.touching(&padded(&trouble.span, SLACK)).filter(|_| trouble.may_be_of_storage());
    strongest(losses.map(|loss| {
        let is_alone = seen.members(loss.span.start).len() == 1;
        let because = if is_alone { "etcd's only member had stopped or was frozen" } else { RULE.because };
        Why::new(Cause::NoQuorum, trouble.blocked_by(&loss.span), because).with_all(loss.what.clone())
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn two_of_three_are_frozen_or_all_are_cut_apart() {
        observed()
            .frozen(11.0..14.0, "etcd", "cp1")
            .frozen(11.0..14.0, "etcd", "cp2")
            .hangs(11.0, json!({}))
            .blames(&[NoQuorum]);
        let mut story = observed();
        for [one, other] in [["cp1", "cp2"], ["cp1", "cp3"], ["cp2", "cp3"]] {
            story.cut(11.0..16.0, [one, other, "peer"]);
        }
        story.elects(12.5..17.0, "cp3").hangs(12.0, json!({})).blames(&[NoQuorum]);
    }

    #[test]
    fn one_of_three_is_not_it_nor_is_a_long_election() {
        observed().frozen(11.0..14.0, "etcd", "cp3").hangs(11.0, json!({})).blames(&[Unknown]);
        observed()
            .frozen(11.0..30.0, "etcd", "cp1")
            .elects(12.0..20.0, "cp3")
            .hangs(13.0, json!({}))
            .blames(&[LeaderChange]);
    }
}
