//! Picks from the programs' logs the few lines that explain a stall, and records each with its topic.

use std::{collections::HashMap, mem::discriminant};

use crate::{
    history::{Event, LogLine, Micros, Recorder, Topic, WebhookCall},
    scenario::{Node, Program},
};

/// Of one topic, from one process, in one second.
const MOST_LINES: u32 = 3;
const WIDTH: usize = 400;
/// The step of a slow request that was a webhook's, if it took less, was not what made it slow.
const SLOW_WEBHOOK: Micros = Micros::from_millis(100);

/// Each topic, with the words by which etcd 3.4 and later tell of it.
const OF_ETCD: [(Topic, &[&str]); 7] = [
    (Topic::Handover, &["starts to transfer leadership", "sends MsgTimeoutNow"]),
    (
        Topic::Election,
        &["is starting a new election", "became leader at term", "lost leader", "stepped down"],
    ),
    (Topic::SlowSync, &["slow fdatasync", "sync duration of", "send out heartbeat on time"]),
    (Topic::DefragmentBegan, &["\"starting defragment\"", "starting to defragment"]),
    (
        Topic::DefragmentEnded,
        &["\"finished defragment\"", "finished defragmenting the storage", "failed to defragment"],
    ),
    (Topic::Quota, &["alarm raised", "alarm NOSPACE raised"]),
    (Topic::Certificate, CERTIFICATE),
];
const OF_APISERVER: [(Topic, &[&str]); 4] = [
    (Topic::Shutdown, &["name=\"ShutdownInitiated\""]),
    (
        Topic::EtcdCertificate,
        &["authentication handshake failed: tls", "error reading server preface: remote error: tls"],
    ),
    (Topic::Certificate, CERTIFICATE),
    (Topic::EtcdTimeout, &["etcdserver: request timed out"]),
];
const OF_BALANCER: [(Topic, &[&str]); 1] =
    [(Topic::Limit, &["worker_connections are not enough", "Too many open files", "FD limit"])];
const CERTIFICATE: &[&str] = &["x509: certificate", "tls: expired certificate", "tls: bad certificate"];

/// For one process's output.
pub fn listener(recorder: Recorder, program: Program, node: Node) -> impl FnMut(&str) + Send {
    let mut second = 0;
    let mut counts = HashMap::new();
    move |line| {
        let Some(topic) = topic(program, line) else { return };
        let t = recorder.now();
        if std::mem::replace(&mut second, t.0 / Micros::SECOND.0) != second {
            counts.clear();
        }
        let call = if let Topic::Webhook { call, .. } = &topic { Some(discriminant(call)) } else { None };
        let count: &mut u32 = counts.entry((discriminant(&topic), call)).or_default();
        *count += 1;
        if *count <= MOST_LINES {
            recorder.record(Event::Log(LogLine { t, program, node, topic, text: format!("{line:.WIDTH$}") }));
        }
    }
}

fn topic(program: Program, line: &str) -> Option<Topic> {
    let among = |topics: &[(Topic, &[&str])]| {
        let found = topics.iter().find(|(_, marks)| marks.iter().any(|mark| line.contains(mark)));
        found.map(|(topic, _)| topic.clone())
    };
    match program {
        Program::ETCD => among(&OF_ETCD),
        Program::APISERVER => webhook(line).or_else(|| among(&OF_APISERVER)),
        _ => among(&OF_BALANCER),
    }
}

fn webhook(line: &str) -> Option<Topic> {
    let between = |before: &str, after: &str| Some(line.split_once(before)?.1.split_once(after)?.0);
    if let Some((_, name)) = line.split_once("Context canceled when calling webhook ") {
        return Some(Topic::Webhook { name: name.to_owned(), call: WebhookCall::Unanswered });
    }
    if let Some(name) = between("failed calling webhook \"", "\"") {
        let is_unanswered = line.contains("context canceled") || line.contains("deadline exceeded");
        let call = if is_unanswered { WebhookCall::Unanswered } else { WebhookCall::Failed };
        return Some(Topic::Webhook { name: name.to_owned(), call });
    }
    // A step of a slow request: ["Call validating webhook" configuration:a,webhook:b,… 1503ms (10:00:00.000)]
    let name = between("ating webhook\" configuration:", ",resource:")?.split_once(",webhook:")?.1;
    let took = Micros::from_millis(line.rsplit_once("ms (")?.0.rsplit(' ').next()?.parse().ok()?);
    (took >= SLOW_WEBHOOK).then(|| Topic::Webhook { name: name.to_owned(), call: WebhookCall::Took(took) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhooks_call_is_read_from_each_of_its_lines() {
        let step = |time: &str| {
            format!(
                r#"Trace[1]: ["Call validating webhook" configuration:a,webhook:b.example,resource:/v1, Resource=pods,UID:c {time} (10:00:00.000)]"#
            )
        };
        let failure = |why: &str| {
            format!(r#"failing open b.example: failed calling webhook "b.example": Post "https://b/": {why}"#)
        };
        let lines = [
            step("1503ms"),
            step("4ms"),
            failure("context deadline exceeded"),
            failure("connection refused"),
        ];
        let calls = [
            Some(WebhookCall::Took(Micros(1_503_000))),
            None,
            Some(WebhookCall::Unanswered),
            Some(WebhookCall::Failed),
        ];
        assert_eq!(
            lines.map(|line| topic(Program::APISERVER, &line)),
            calls.map(|call| Some(Topic::Webhook { name: "b.example".to_owned(), call: call? }))
        );
    }
}
