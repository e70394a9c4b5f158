//! HAProxy's replies, in each form that versions 2.2 to 3.3 give them.

use chaos::cluster::balancer::haproxy::master::{Processes, alerts, maxsock, stats};

use crate::support::repository;

const VERSIONS: [&str; 5] = ["2.2", "2.4", "2.6", "3.1", "3.3"];

fn reply(version: &str, title: &str) -> String {
    let text = std::fs::read_to_string(repository(&format!("harness/tests/fixtures/haproxy/{version}.txt")))
        .unwrap();
    text.split("==== ").find_map(|part| part.strip_prefix(&format!("{title}\n"))).unwrap().to_owned()
}

#[test]
fn processes_before_and_after_a_failed_reload() {
    for version in VERSIONS {
        let failed = |count: u32| (version >= "2.5").then_some(count);
        let before = Processes::parse(&reply(version, "show proc, after a reload")).unwrap();
        assert_eq!(
            (before.reloads, before.failed, before.workers.len(), before.old_workers.len()),
            (1, failed(0), 1, 1),
            "{version}"
        );
        let after = Processes::parse(&reply(version, "show proc, after a failed reload")).unwrap();
        assert_eq!((after.reloads, after.failed), (2, failed(1)), "{version}");
        assert_eq!(after.serving(), Some(before.workers[0]), "{version}");
    }
}

#[test]
fn servers_and_connections() {
    for version in VERSIONS {
        let stats = stats(&reply(version, "show stat")).unwrap();
        assert_eq!((stats.accepted, stats.open), (1, 1), "{version}");
        let servers: Vec<String> = stats
            .servers
            .iter()
            .map(|s| format!("{}/{} {} {} {}", s.backend, s.name, s.address.unwrap(), s.up, s.checked))
            .collect();
        assert_eq!(
            [&servers[0], &servers[2]],
            ["api/cp1 127.0.0.1:16444 true true", "api/cp3 127.0.0.1:16444 true true"],
            "{version}"
        );
        assert!(
            ["api/cp2 [::1]:16445 true false", "api/cp2 [::1]:16445 false true"].contains(&&*servers[1]),
            "{version}: {}",
            servers[1]
        );
        assert_eq!(stats.servers[0].reason, "Layer4 check passed");
    }
}

#[test]
fn the_descriptor_budget_and_the_reason_for_a_refusal() {
    for version in VERSIONS {
        assert!((200..300).contains(&maxsock(&reply(version, "show info")).unwrap()), "{version}");
        let log: Vec<String> = reply(version, "log").lines().map(str::to_owned).collect();
        assert_eq!(
            alerts(&log)[0],
            "parsing [haproxy.cfg:13] : unknown keyword 'nonsense' in 'listen' section",
            "{version}"
        );
    }
}

#[test]
fn another_reply_is_not_taken_for_one_of_these() {
    let refusal = "Can't find the target PID matching the prefix '@!9'\n";
    assert_eq!((Processes::parse(refusal), stats(refusal), maxsock(refusal)), (None, None, None));
}
