//! `defragment`: a member that the request's apiserver uses logged that it was rewriting its database.

use super::{Cause, Rule, Seen, Trouble, Why, strongest};
use crate::{
    history::{Micros, Topic},
    judge::episodes::trouble::SLACK,
    judge::words::seconds,
};

const LONGEST: Micros = Micros::from_millis(600_000);

pub const RULE: Rule = Rule {
    because: "their apiserver's member of etcd was being defragmented",
    meaning: "Defragmenting rewrites a member's whole database to give back unused space. Until that is done the \
        member answers nothing, so the apiservers that use it wait.",
    helps: "Defragment one member at a time, the leader last, and drain its apiserver first.",
    example: "etcd-defragment",
    quotes: |topic| matches!(topic, Topic::DefragmentBegan | Topic::DefragmentEnded),
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let members = trouble.members(seen);
    let begun = seen.said(&Topic::DefragmentBegan, &(trouble.span.start - LONGEST..trouble.span.end + SLACK));
    strongest(begun.filter(|line| members.contains(&line.node) && trouble.may_be_of_storage()).filter_map(
        |began| {
            let node = began.node;
            let ended = seen
                .said(&Topic::DefragmentEnded, &(began.t..began.t + LONGEST))
                .find(|line| line.node == node)?;
            // Requests go on as soon as it is done, so it must have been most of their wait.
            let span = began.t..ended.t;
            let strength = if trouble.waited() {
                trouble.blocked_by(&span) * trouble.share_in(&span).sqrt()
            } else {
                0.0
            };
            let why = Why::new(Cause::Defragment, strength, format!("etcd on {node} was being defragmented"));
            Some(why.on(node).with(
                began.t,
                format!(
                    "etcd on {node} began to defragment, which took {}",
                    seconds((ended.t - began.t).seconds())
                ),
            ))
        },
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn it_is_its_own_member_for_most_of_its_wait() {
        let story = |node: &str, end: f64| {
            let mut story = observed();
            story.logs(11.0, "etcd", node, json!("defragment_began")).logs(
                end,
                "etcd",
                node,
                json!("defragment_ended"),
            );
            story.request(11.0, 1.6, json!({})).clone()
        };
        story("cp2", 12.5).blames(&[Defragment]);
        story("cp3", 12.5).blames(&[Unknown]);
        story("cp2", 11.3).blames(&[Unknown]);
    }
}
