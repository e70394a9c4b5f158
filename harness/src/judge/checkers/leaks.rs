//! Descriptors that the load balancer holds after its clients have left, and did not hold before they came.

use std::collections::BTreeMap;

use super::Checker;
use crate::{
    history::{BalancerProcess, BalancerRole, Event, LISTENER, TCP_SOCKET},
    judge::{
        Figure, Run,
        notes::{FEW, Notes},
        query::Query,
        words::count,
    },
    scenario::{Metric, Node},
};

#[derive(Default)]
pub struct Leaks {
    snapshots: Vec<FdSnapshot>,
    /// None without a snapshot at either end.
    leaks: Option<Vec<Leak>>,
    /// Whether TCP sockets were left out, because the history cannot tell if they would have timed out.
    is_unsure: bool,
}

struct FdSnapshot {
    processes: Vec<BalancerProcess>,
    config: String,
    lingering: Option<u32>,
}

/// Descriptors that one process has above the starting count of its role.
struct Leak {
    node: Option<Node>,
    role: BalancerRole,
    pid: u32,
    count: u32,
    kinds: BTreeMap<String, u32>,
}

impl Checker for Leaks {
    fn take(&mut self, event: &Event, _: &Run) {
        if let Event::FdSnapshot { processes, config, lingering, .. } = event {
            self.snapshots.push(FdSnapshot {
                processes: processes.clone(),
                config: config.clone(),
                lingering: *lingering,
            });
        }
    }

    fn finish(&mut self, run: &Run) {
        let [start, .., end] = self.snapshots.as_slice() else { return };
        let is_same_kind = |kind: &str| start.config == end.config || kind != LISTENER;
        let mut found = leaks(start, end, is_same_kind);
        let was_cut_off = run.faults.iter().any(|fault| {
            matches!(fault.kind.as_str(), "partition" | "netem") && fault.nodes.contains(&Node::LB)
        });
        let has_sockets = found.iter().any(|leak| leak.kinds.contains_key(TCP_SOCKET));
        self.is_unsure = end.lingering.is_none() && was_cut_off && has_sockets;
        if self.is_unsure {
            found = leaks(start, end, |kind| is_same_kind(kind) && kind != TCP_SOCKET);
        }
        self.leaks = Some(found);
    }

    fn measure(&self, query: &Query<'_>, _: &Run) -> Option<Figure> {
        let leaks = self.leaks.as_ref().filter(|_| query.metric == Metric::LbLeakedFds)?;
        let figure = Figure::count(leaks.iter().map(|leak| leak.count as usize).sum());
        Some(figure.unseen_if(
            self.is_unsure,
            "this run did not record whether the sockets left open would time out",
        ))
    }

    fn notes(&self, _: &Run, notes: &mut Notes) {
        notes.grave.extend(self.leaks.iter().flatten().take(FEW).map(Leak::finding));
        if let Some(lingering @ 1..) = self.snapshots.last().and_then(|snapshot| snapshot.lingering) {
            notes.asides.push(format!(
                "The load balancer still held {} whose client had vanished. That is no leak: it times such ones out.",
                count(lingering as usize, "connection")
            ));
        }
    }
}

fn leaks(start: &FdSnapshot, end: &FdSnapshot, counts: impl Fn(&str) -> bool) -> Vec<Leak> {
    let leak = |process: &BalancerProcess| {
        let first =
            start.processes.iter().find(|first| first.role == process.role && first.node == process.node);
        let mut before = first.map(|first| first.fds.clone()).unwrap_or_default();
        let mut kinds = process.fds.clone();
        before.retain(|kind, _| counts(kind));
        kinds.retain(|kind, _| counts(kind));
        let count = kinds.values().sum::<u32>().saturating_sub(before.values().sum());
        kinds.retain(|kind, count| {
            *count = count.saturating_sub(before.get(kind).copied().unwrap_or(0));
            *count > 0
        });
        (count > 0).then_some(Leak { node: process.node, role: process.role, pid: process.pid, count, kinds })
    };
    end.processes.iter().filter_map(leak).collect()
}

impl Leak {
    fn finding(&self) -> String {
        let kinds: Vec<String> = self.kinds.iter().map(|(kind, count)| format!("{count} × {kind}")).collect();
        let what = format!("{}: {}", count(self.count as usize, "descriptor"), kinds.join(", "));
        let pid = self.node.map_or(self.pid.to_string(), |node| format!("{} on {node}", self.pid));
        match self.role {
            BalancerRole::Master => format!("The load balancer's master (pid {pid}) leaked {what}."),
            BalancerRole::Worker => format!("The load balancer's worker (pid {pid}) leaked {what}."),
            BalancerRole::OldWorker => {
                format!("An old worker (pid {pid}) stayed after every client had left, with {what}.")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::judge::{
        Verdict::*,
        story::{Story, process},
    };

    const CHECK: &str = "lb.leaked_fds == 0";

    #[test]
    fn a_leak_is_named_and_a_new_listener_is_one_only_if_the_configuration_is_the_same() {
        let after = [
            process("master", json!({"pipe": 2, "file /etc/hosts": 3})),
            process("worker", json!({"listener": 2})),
        ];
        let judged = Story::checking("errors == 0").census(20.0, after.clone()).end().judge();
        judged.fails_on(CHECK).finds("master (pid 1) leaked 3 descriptors: 3 × file /etc/hosts");
        assert_eq!(judged.metric("lb.leaked_fds"), 4.0);
        let census = json!({"processes": after, "config": "lb-2.cfg"});
        assert_eq!(
            Story::checking("errors == 0").at(20.0, "census", census).end().judge().metric("lb.leaked_fds"),
            3.0
        );
    }

    #[test]
    fn sockets_left_by_a_partition_are_a_leak_only_if_they_were_seen_not_to_time_out() {
        let after_partition = |fds: Value, lingering: Value| {
            let mut story = Story::checking("errors == 0");
            story.lasting("partition", 0.0, 10.0, 15.0);
            story
                .0
                .iter_mut()
                .filter(|event| event["event"] == "fault")
                .for_each(|fault| fault["nodes"] = json!(["lb"]));
            let processes = [process("master", json!({"pipe": 2})), process("worker", fds)];
            story.at(
                20.0,
                "census",
                json!({"processes": processes, "config": "lb.cfg", "lingering": lingering}),
            );
            story.end().judge()
        };
        after_partition(json!({"listener": 1}), json!(1))
            .is(Pass)
            .finds("1 connection whose client had vanished");
        after_partition(json!({"listener": 1, "tcp socket": 2}), json!(0)).fails_on(CHECK);
        after_partition(json!({"listener": 1, "tcp socket": 2}), json!(null))
            .is(Inconclusive)
            .explains("did not record");
        after_partition(json!({"listener": 1, "tcp socket": 2, "pipe": 1}), json!(null)).fails_on(CHECK);
    }
}
