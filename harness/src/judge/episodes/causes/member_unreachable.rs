//! `member_unreachable`: a member that the request's apiserver uses was down, cut off or without a leader, while etcd had one.

use super::{Cause, OF_A_MEMBER, Rule, Seen, Trouble, Why, held_at, strongest};
use crate::{
    history::{Micros, ProcessState, Service, Topic},
    judge::episodes::{seen::padded, trouble::SLACK},
    scenario::{Node, Program},
};

/// A member takes up to two election timeouts to give up on its leader.
const NOTICE: Micros = Micros::from_millis(2000);
/// An apiserver that has several members soon stops using one that refuses its connections.
const ONE_OF_SEVERAL: f64 = 0.3;

pub const RULE: Rule = Rule {
    because: "their apiserver's member of etcd was down or cut off",
    meaning: "An apiserver stores nothing itself, and asks a member of etcd: as kubeadm sets it up, only the one \
        on its own machine. When that member is down or cut off, the apiserver goes on taking requests that \
        it cannot answer, while the rest of the cluster is well.",
    helps: "Have the load balancer check `/readyz` and end the sessions of a backend that fails it. Drain an \
        apiserver before you stop or remove its member.",
    example: "member-removed-first",
    quotes: |topic| matches!(topic, Topic::Election | Topic::EtcdTimeout),
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    if !trouble.may_be_of_storage() {
        return None;
    }
    let mut nodes = trouble.nodes(seen);
    // A machine that has vanished reaches nothing.
    nodes.retain(|node| seen.apiserver_outages.touching(&trouble.span).all(|outage| outage.what.0 != *node));
    let cuts = seen
        .network
        .cuts(&trouble.span)
        .filter(|cut| cut.what.0.service == Service::Etcd && nodes.contains(&cut.what.0.from));
    let from_apiserver = cuts.map(|cut| {
        let (route, flaw) = cut.what;
        Why::seen_at(
            Cause::MemberUnreachable,
            trouble.blocked_by(&cut.span),
            cut.span.start,
            route.describe(flaw),
        )
        .on(route.to)
    });
    let members = trouble.members(seen).into_iter();
    let of_members =
        members.flat_map(|member| [halted(member, trouble, seen), cut_off(member, trouble, seen)]);
    // Where there is no quorum, no others carry on.
    let has_quorum = |why: &Why| {
        seen.quorum_losses
            .touching(&trouble.span)
            .all(|loss| trouble.blocked_by(&loss.span) < why.strength / 2.0)
    };
    strongest(of_members.flatten().chain(from_apiserver)).filter(has_quorum)
}

fn halted(member: Node, trouble: &Trouble, seen: &Seen) -> Option<Why> {
    // It is of no use until it has started up, and has found the leader.
    let earlier = trouble.span.start - Micros::from_millis(60_000)..trouble.span.end + SLACK;
    strongest(seen.processes.halts(Program::ETCD, member, &earlier).map(|halt| {
        let is_spared = halt.what.1 != ProcessState::Frozen && !seen.control_planes.contains(&member);
        let weight = if is_spared { ONE_OF_SEVERAL } else { 1.0 };
        let strength = weight * trouble.blocked_by(&(halt.span.start..seen.etcd.back(member, halt.span.end)));
        Why::seen_at(Cause::MemberUnreachable, strength, halt.span.start, seen.processes.describe(halt))
            .on(member)
    }))
}

fn cut_off(member: Node, trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let because = format!("etcd on {member} was cut off from the leader");
    let near = padded(&trouble.span, NOTICE);
    let runs = |node: Node| seen.processes.halts(Program::ETCD, node, &near).next().is_none();
    let lost = seen.etcd.lost.past.touching(&near).filter(|lost| lost.what.0 == member);
    // In an election every member is without a leader for a moment.
    let lost = lost.filter(|lost| {
        seen.etcd.leaderless.at(lost.span.end - Micros::SECOND).next().is_none()
            && lost.span.end - lost.span.start > Micros::SECOND
    });
    let knew_none = lost.map(|lost| {
        let strength = trouble.blocked_by(&(lost.span.start - NOTICE..lost.span.end));
        let why = Why::new(Cause::MemberUnreachable, strength, &because).on(member);
        why.with(lost.span.start, format!("etcd on {member} knew no leader, though the others had one"))
    });
    let cuts: Vec<_> = seen
        .network
        .cuts(&near)
        .filter(|cut| {
            let other = if cut.what.0.from == member { cut.what.0.to } else { cut.what.0.from };
            cut.what.0.joins(member, other) && runs(other)
        })
        .collect();
    let from_leader = cuts.iter().filter(|cut| {
        let leader = seen.etcd.leader(trouble.span.end.min(cut.span.end));
        leader.is_some_and(|leader| cut.what.0.joins(member, leader))
    });
    let was_cut = from_leader
        .map(|cut| Why::new(Cause::MemberUnreachable, trouble.blocked_by(&cut.span), &because).on(member));

    let why = strongest(knew_none.chain(was_cut))?;
    if cuts.is_empty() {
        let its = Trouble { member: Some(member), ..trouble.clone() };
        return Some(why.after(held_at(trouble.span.start, &OF_A_MEMBER, &its, seen)));
    }
    // After a quorum was lost, the last member's connections may be slow to try again.
    if let Some(earlier) = held_at(cuts[0].span.start + NOTICE, &[Cause::NoQuorum], trouble, seen) {
        return Some(why.after(Some(earlier)));
    }
    Some(why.with_all(cuts.iter().map(|cut| (cut.span.start, cut.what.0.describe(cut.what.1)))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn its_own_member_is_frozen_or_cut_off() {
        observed().frozen(11.0..14.0, "etcd", "cp2").hangs(11.0, json!({})).blames(&[MemberUnreachable]);
        observed()
            .cut(11.0..15.0, ["cp1", "cp2", "peer"])
            .hangs(11.0, json!({}))
            .blames(&[MemberUnreachable]);
        observed()
            .cut(11.0..15.0, ["cp2", "cp3", "etcd"])
            .hangs(11.0, json!({}))
            .blames(&[MemberUnreachable]);
    }

    #[test]
    fn another_member_or_a_path_between_followers_is_not_it() {
        observed().cut(11.0..15.0, ["cp1", "cp3", "peer"]).hangs(11.0, json!({})).blames(&[Unknown]);
        observed().cut(11.0..15.0, ["cp2", "cp3", "peer"]).hangs(11.0, json!({})).blames(&[Unknown]);
    }
}
