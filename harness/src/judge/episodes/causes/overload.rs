//! `overload`: the run left the host no CPU for most of the request's wait, and nothing else explains it.

use super::{Cause, Rule, Seen, Trouble, Why};
use crate::{
    history::Micros,
    judge::episodes::{
        seen::padded,
        trouble::{STRONG, Symptom},
    },
};

pub const RULE: Rule = Rule {
    because: "the cluster had no CPU left for that load",
    meaning: "All nodes of the lab share the host's cores. When requests come faster than those can serve them, \
        each waits behind those before it, and the backlog grows for as long as the load lasts.",
    helps: "Lower the load's `rate`, or use a host with more cores. In production, add apiservers or cores, and \
        find the heaviest clients.",
    example: "etcd-leader --set rate=2000/s",
    quotes: |_| false,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let is_like_it = trouble.waited() || matches!(trouble.symptom, Symptom::TooMany);
    at(trouble.span.end, seen)
        .or_else(|| at(trouble.span.start, seen))
        .filter(|_| is_like_it && holds(trouble, seen))
}

pub fn holds(trouble: &Trouble, seen: &Seen) -> bool {
    let span = trouble.span.start.min(trouble.span.end - Micros::SECOND)..trouble.span.end;
    2 * seen.saturated.overlap(&span).0 >= (span.end - span.start).0
}

pub fn at(time: Micros, seen: &Seen) -> Option<Why> {
    let second = seen.busy.touching(&padded(&(time..time), Micros::SECOND)).next()?;
    let fact = format!("all the host's cores were busy, and the run had {:.1} of them", second.what);
    Some(Why::new(Cause::Overload, STRONG, RULE.because).with(second.span.start, fact))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    #[test]
    fn the_run_has_every_core() {
        observed().uses(10..15, 1.95, 0.0).hangs(11.0, json!({})).blames(&[Overload]);
    }

    #[test]
    fn spare_cores_anothers_load_or_a_plainer_cause_is_not_it() {
        observed().uses(10..15, 1.6, 0.0).hangs(11.0, json!({})).blames(&[Unknown]);
        let episode = observed().uses(10..15, 0.5, 1.5).hangs(11.0, json!({})).blames(&[Unknown]);
        assert!(episode.evidence[0].contains("other processes had 1.5 of the host's cores"));
        observed()
            .uses(10..15, 2.0, 0.0)
            .frozen(11.0..14.0, "apiserver", "cp2")
            .hangs(11.0, json!({}))
            .blames(&[ApiserverDown]);
    }
}
