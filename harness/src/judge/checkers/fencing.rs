//! Writes that took effect from one replica while another held the lease.
//!
//! A resourceVersion is etcd's revision, so it tells exactly whether a write came before a takeover or after. A delete
//! has none to go by, and counts only if it was sent after the takeover had been seen.

use std::{cell::OnceCell, collections::HashMap};

use super::{Checker, holders::Holding};
use crate::{
    history::{ApiCall, Event, Micros, ProgramRequest},
    judge::{Figure, Run, marks::Marks, notes::Notes, query::Query, spans::Spans, words::count},
    scenario::{Labels, Metric, Node},
};

const UNANSWERED: &str = "a write that was sent while another replica held the lease got no answer";

#[derive(Default)]
pub struct Fencing {
    writes: Vec<ProgramRequest>,
    /// For each replica, its own writes of the lease.
    renewals: HashMap<Node, Vec<(Micros, u64)>>,
    /// Each time that a higher revision was seen.
    revisions: Vec<(Micros, u64)>,
    /// Worked out once the holders are all known.
    unfenced: OnceCell<Found>,
}

#[derive(Default)]
struct Found {
    writes: Marks,
    unanswered: Marks,
}

impl Checker for Fencing {
    fn take(&mut self, event: &Event, run: &Run) {
        let request = match event {
            Event::Holder { t, version, .. } => return self.see(*t, run.timeline.in_order(*version)),
            Event::ProgramRequest(request) if request.call.as_ref().is_some_and(ApiCall::is_write) => {
                &ProgramRequest {
                    version: request.version.map(|version| run.timeline.in_order(version)),
                    ..*request.clone()
                }
            }
            _ => return,
        };
        let lease = run.start.scenario.programs.get(&request.program).and_then(|keys| keys.lease.as_ref());
        let Some((lease, call)) = lease.zip(request.call.as_ref()) else {
            return;
        };
        // A create has the name only in its body.
        let is_the_lease = call.is_of_lease()
            && call.namespace == lease.namespace
            && (call.name == lease.name || call.verb == "create");
        let known = self.revisions.partition_point(|(seen, _)| *seen < request.due);
        // An update that changes nothing is answered with the version that the object had.
        let changed_nothing = request
            .version
            .zip(self.revisions[..known].last())
            .is_some_and(|(version, (_, known))| version <= *known);
        let was_refused = request.status.is_some_and(|status| (300..500).contains(&status));
        if is_the_lease {
            self.renewals
                .entry(request.replica)
                .or_default()
                .extend(request.version.map(|version| (request.t, version)));
        } else if call.resource != "events" && !changed_nothing && !was_refused {
            self.writes.push(ProgramRequest::clone(request));
        }
        request.version.into_iter().for_each(|version| self.see(request.t, version));
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        if query.metric != Metric::UnfencedWrites {
            return None;
        }
        let programs = run.start.scenario.programs.iter();
        let mut recorded = programs
            .filter(|(name, keys)| query.labels.selects_program(name) && keys.lease.is_some() && keys.record);
        let found = self.found(run);
        let figure = found.writes.count(query, recorded.all(|(name, _)| !run.holdings(name).is_empty()))?;
        Some(figure.unseen_if(found.unanswered.count(query, false).is_some(), UNANSWERED))
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        for (name, keys) in run.start.scenario.programs.iter().filter(|(_, keys)| keys.lease.is_some()) {
            if !keys.record {
                notes
                    .caveats
                    .insert(format!("`{name}` has `record: false`, so nobody looked for unfenced writes."));
            }
            let held: Spans = run.tenures(name).into_iter().map(|(span, _)| span).collect();
            let played = run.timeline.played();
            let unleased = self.writes.iter().filter(|write| {
                write.program == *name
                    && !write.outcome.is_failure()
                    && played.contains(&write.due)
                    && !held.touches(&(write.due..write.t))
            });
            if let Some(first) = unleased.clone().next() {
                notes.grave.push(format!(
                    "`{name}` made {} while nobody held its lease, the first {}.",
                    count(unleased.count(), "write"),
                    run.faults.moment(first.due)
                ));
            }
        }
        for node in run.replicas().keys() {
            let its = self
                .found(run)
                .writes
                .of(Metric::UnfencedWrites)
                .filter(|mark| mark.labels.node == Some(*node));
            if let Some(first) = its.clone().next() {
                let writes = count(its.count(), "write");
                let moment = run.faults.moment(first.t);
                notes.grave.push(format!(
                    "{node} made {writes} while it did not hold the lease. The first, {moment}, was {}.",
                    first.note
                ));
            }
        }
    }
}

impl Fencing {
    fn see(&mut self, t: Micros, version: u64) {
        let (last_seen, highest) = self.revisions.last().copied().unwrap_or_default();
        if version > highest {
            self.revisions.push((t.max(last_seen), version));
        }
    }

    fn found(&self, run: &Run) -> &Found {
        self.unfenced.get_or_init(|| {
            let mut found = Found::default();
            for write in &self.writes {
                let Some(other) = self.other_holder(write, run.holdings(&write.program)) else { continue };
                let holder = other.node.map_or(other.identity.clone(), |node| node.to_string());
                let note = format!(
                    "{} while {holder} held it",
                    write.call.as_ref().map(ApiCall::to_string).unwrap_or_default()
                );
                let labels = Labels { node: Some(write.replica), ..Labels::of_program(&write.program) };
                let marks =
                    if write.outcome.is_failure() { &mut found.unanswered } else { &mut found.writes };
                marks.add(write.t, Metric::UnfencedWrites, labels, note);
            }
            found
        })
    }

    /// The lease as it was at the write, if it was another's.
    fn other_holder<'a>(&self, write: &ProgramRequest, holdings: &'a [Holding]) -> Option<&'a Holding> {
        let is_earlier =
            |t: Micros, version: u64, by: Micros| write.version.map_or(t < by, |own| version < own);
        let earlier = holdings.partition_point(|holding| is_earlier(holding.t, holding.version, write.due));
        let holding = holdings[..earlier].last()?;
        // The watch may have missed that the writer itself took the lease.
        let renewals = self.renewals.get(&write.replica).map_or(&[][..], Vec::as_slice);
        let own = renewals.partition_point(|&(t, version)| is_earlier(t, version, write.t));
        let has_taken_it = renewals[..own].last().is_some_and(|&(_, version)| version > holding.version);
        (!holding.identity.is_empty() && holding.node != Some(write.replica) && !has_taken_it)
            .then_some(holding)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::judge::{
        Verdict::*,
        story::{Judged, Story},
    };

    const STANDING: &str = "program.unfenced_writes == 0";

    /// op-2 takes the lease from op-1 at 15 s, at version 50.
    fn with_writes(writes: &[(f64, Value)]) -> Judged {
        let mut story = Story::of_program("lease: a/lock", "program.restarts == 0");
        story.holder(9.0, 1, 10).holder(15.0, 2, 50);
        writes.iter().for_each(|(due, fields)| _ = story.program_request(*due, 1.0, fields.clone()));
        story.leave().judge()
    }

    fn call(verb: &str, resource: &str) -> Value {
        let group = if resource == "leases" { "coordination.k8s.io" } else { "" };
        json!({"verb": verb, "group": group, "resource": resource, "namespace": "a", "name": "lock"})
    }

    #[test]
    fn the_version_says_on_which_side_of_a_takeover_a_write_was() {
        with_writes(&[(14.5, json!({"version": 49}))]).is(Pass);
        let judged = with_writes(&[(13.5, json!({"version": 51}))]);
        judged
            .fails_on(STANDING)
            .finds("op-1 made 1 write while it did not hold the lease")
            .finds("update pods a/b while op-2 held it");
        with_writes(&[(16.0, json!({"version": 51, "replica": "op-2"}))]).is(Pass);
        with_writes(&[(11.0, json!({"version": 20, "replica": "op-2"}))]).fails_on(STANDING);
    }

    #[test]
    fn a_delete_counts_if_it_was_sent_after_the_takeover() {
        with_writes(&[(14.5, json!({"call": call("delete", "pods")}))]).is(Pass);
        with_writes(&[(15.5, json!({"call": call("delete", "pods")}))]).fails_on(STANDING);
    }

    #[test]
    fn what_changes_nothing_or_is_an_event_does_not_count() {
        for fields in [
            json!({"status": 409}),
            json!({"version": 50}),
            json!({"version": 60, "call": call("create", "events")}),
            json!({"call": call("get", "pods")}),
        ] {
            with_writes(&[(16.0, fields)]).is(Pass);
        }
    }

    #[test]
    fn a_replica_that_took_the_lease_back_unseen_may_write() {
        with_writes(&[
            (16.0, json!({"version": 60, "call": call("update", "leases")})),
            (18.0, json!({"version": 61})),
        ])
        .is(Pass);
    }

    #[test]
    fn a_write_with_no_answer_may_have_taken_effect() {
        with_writes(&[(16.0, json!({"outcome": "timeout", "status": null}))])
            .is(Inconclusive)
            .explains("got no answer");
        with_writes(&[(14.5, json!({"outcome": "timeout", "status": null}))]).is(Pass);
    }

    #[test]
    fn a_write_after_the_lease_has_run_out_is_named() {
        let mut story = Story::of_program("lease: a/lock", "program.restarts == 0");
        story.holder(9.0, 1, 10).program_request(16.0, 0.1, json!({"version": 11})).holder(18.0, 1, 12);
        story
            .at(20.0, "load_stopped", json!({}))
            .leave()
            .judge()
            .is(Pass)
            .finds("1 write while nobody held its lease");
    }
}
