//! `quota`: a write was refused for want of space, or failed while etcd had that alarm.

use super::{Cause, Rule, Seen, Trouble, Why};
use crate::{
    history::Topic,
    judge::episodes::{
        seen::padded,
        trouble::SLACK,
        trouble::{CERTAIN, Symptom},
    },
};

pub const RULE: Rule = Rule {
    because: "etcd's database was full",
    meaning: "etcd limits the size of its database. Past that limit it raises an alarm and refuses every write, \
        while reads and health checks go on working. Deleting objects does not lift the alarm.",
    helps: "Compact, defragment and run `etcdctl alarm disarm`. Alert on the database's size well below \
        `--quota-backend-bytes`.",
    example: "etcd-full",
    quotes: |topic| *topic == Topic::Quota,
    explain,
};

fn explain(trouble: &Trouble, seen: &Seen) -> Option<Why> {
    let alarm = seen.etcd.full.past.touching(&padded(&trouble.span, SLACK)).next();
    // Of a program's request only the status is known.
    let is_like_it = trouble.is_write && trouble.symptom == Symptom::ServerError && !trouble.waited();
    let strength = match trouble.symptom {
        Symptom::DatabaseFull => CERTAIN + 1.0,
        _ if is_like_it && alarm.is_some() => 1.0,
        _ => return None,
    };
    let raised = alarm.map(|alarm| (alarm.span.start, "etcd had raised the alarm NOSPACE".to_owned()));
    Some(Why::new(Cause::Quota, strength, RULE.because).with_all(raised))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::episodes::{Cause::*, stories::*};

    fn full() -> crate::judge::story::Story {
        observed().at(10.5, "member", json!({"node": "cp1", "has_leader": true, "is_full": true})).clone()
    }

    #[test]
    fn the_answer_or_the_alarm_says_so() {
        observed().fails(11.0, "500 etcdserver: mvcc: database space exceeded", json!({})).blames(&[Quota]);
        full().fails(11.0, "500 Internal Server Error", json!({})).blames(&[Quota]);
    }

    #[test]
    fn the_alarm_explains_no_read_and_no_wait() {
        full().fails(11.0, "500 Internal Server Error", json!({"verb": "get"})).blames(&[Unknown]);
        full().hangs(11.0, json!({})).blames(&[Unknown]);
    }
}
