//! Follows the static pods of an attached cluster, and tells a stop that the kubelet caused from a crash.
//!
//! A stop is recorded as a crash at once, and explained later, so that a run which is cut short hides none.

use std::{cell::Cell, rc::Rc, time::Duration};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio::{task::spawn_local, time::sleep};

use crate::{
    cluster::{Call, Cluster, Component, Supervisor, eventually},
    history::{Event, Exit, Micros},
    lab::{attached::Attached, procs},
    scenario::{Node, Program},
};

const PODS: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const LOOK_EVERY: Duration = Duration::from_millis(200);
const PROBE_EVERY: Duration = Duration::from_secs(5);
/// The kubelet sends an event again every 10 s. This many answers without it, a second apart, show that there is none.
const ANSWERS: u32 = 15;
const MOST_TRIES: u32 = 600;
const SETTLE_LIMIT: Duration = Duration::from_secs(30);
/// kubeadm's probes must fail for at least 70 s, and the kubelet then gives the program 30 s to exit.
const FATAL: Micros = Micros(60_000_000);
const GRACE: Micros = Micros(45_000_000);

pub struct Kubelets {
    /// How many stops are not yet explained.
    open: Rc<Cell<u32>>,
}

struct Pod {
    cluster: Rc<Cluster>,
    attached: Rc<Attached>,
    node: Node,
    program: &'static str,
    liveness: Cell<Liveness>,
    open: Rc<Cell<u32>>,
}

/// Our own view of a liveness probe. The kubelet drops events when it has many, as it has in a long outage.
#[derive(Clone, Copy, Default)]
struct Liveness {
    failing_since: Option<Micros>,
    /// The last stretch of failures that was long enough for the kubelet to act.
    fatal: Option<(Micros, Micros)>,
}

impl Kubelets {
    pub fn follow(cluster: &Rc<Cluster>, attached: &Rc<Attached>) -> Self {
        let open = Rc::<Cell<u32>>::default();
        for &node in cluster.etcds.keys() {
            for program in PODS {
                let pod = Rc::new(Pod {
                    cluster: cluster.clone(),
                    attached: attached.clone(),
                    node,
                    program,
                    liveness: Cell::default(),
                    open: open.clone(),
                });
                spawn_local(pod.clone().probe());
                spawn_local(pod.follow());
            }
        }
        Self { open }
    }

    /// Waits a while for the stops so far to be explained.
    pub async fn settle(&self) {
        let _ = eventually(SETTLE_LIMIT, async || (self.open.get() == 0).then_some(()).context("")).await;
    }
}

impl Pod {
    fn component(&self) -> Option<&dyn Component> {
        let is_it = |supervisor: &Supervisor| {
            supervisor.node == self.node && supervisor.program.name() == self.program
        };
        self.cluster.components().find(|component| is_it(component.supervisor()))
    }

    fn supervisor(&self) -> Option<&Supervisor> {
        self.component().map(Component::supervisor)
    }

    async fn follow(self: Rc<Self>) {
        let mut pid = match self.supervisor() {
            Some(supervisor) => supervisor.process().map(|process| process.pid()),
            None => Some(self.next_process().await),
        };
        let mut since = Timestamp::now();
        loop {
            while pid.and_then(procs::status).is_some() {
                sleep(LOOK_EVERY).await;
            }
            self.open.update(|open| open + 1);
            spawn_local(self.clone().explain(since));
            since = Timestamp::now();
            pid = Some(self.next_process().await);
            if let Some(supervisor) = self.supervisor() {
                let _ = supervisor.start().await;
            }
        }
    }

    async fn next_process(&self) -> nix::unistd::Pid {
        loop {
            if let Some(pid) = self.attached.running(self.node, self.program) {
                return pid;
            }
            sleep(5 * LOOK_EVERY).await;
        }
    }

    async fn probe(self: Rc<Self>) {
        let Some(component) = self.component() else { return };
        let supervisor = component.supervisor();
        loop {
            sleep(PROBE_EVERY).await;
            let answer = match supervisor.program {
                Program::APISERVER => self.cluster.apiservers[&self.node].check("/livez", PROBE_EVERY).await,
                _ => component.answers().await,
            };
            // One that is not there cannot be killed.
            let fails = answer.is_err() && supervisor.process().is_some();
            self.liveness.update(|liveness| liveness.after(fails, self.cluster.run.recorder.now()));
        }
    }

    /// `since` is when the process before this one stopped, so that its events are not taken for this one's.
    async fn explain(self: Rc<Self>, since: Timestamp) {
        let recorder = &self.cluster.run.recorder;
        let node = self.node;
        let stopped = recorder.now();
        let now = Timestamp::now();
        let log_tail = self.attached.log_tail(node, self.program).unwrap_or_default();
        let exit = Exit { status: Exit::UNKNOWN, log_tail: log_tail.clone() };
        if let Some(&Supervisor { program, .. }) = self.supervisor() {
            recorder.record(Event::Stopped { t: stopped, program, node, asked: false, exit: exit.clone() });
        }

        let mut killed_for = self.liveness.take().explains(stopped);
        // Only a verdict is worth waiting for.
        let mut answers = if self.supervisor().is_some() { ANSWERS } else { 1 };
        for _ in 0..if self.supervisor().is_some() { MOST_TRIES } else { 1 } {
            if killed_for.is_some() || answers == 0 {
                break;
            }
            sleep(Duration::from_secs(1)).await;
            if let Ok(message) = self.killing_event(since, now).await {
                killed_for = message;
                answers -= 1;
            }
        }
        if let Some(supervisor) = self.supervisor().filter(|_| killed_for.is_none()) {
            supervisor.declare_crash(exit);
        }
        let program = self.program.to_owned();
        recorder.record(Event::PodStopped {
            t: recorder.now(),
            stopped,
            program,
            node,
            killed_for,
            log_tail,
        });
        self.open.update(|open| open - 1);
    }

    /// The kubelet's own words, if it began to stop the pod between two times.
    async fn killing_event(&self, from: Timestamp, to: Timestamp) -> Result<Option<String>> {
        let pod = self.attached.pod_name(self.node, self.program);
        let path = format!(
            "/api/v1/namespaces/kube-system/events?fieldSelector=reason=Killing,involvedObject.name={pod}"
        );
        let list = self.cluster.admin().call(&Call::get(path), Duration::from_secs(2)).await?.json()?;
        let is_meant = |event: &&serde_json::Value| {
            let time = event["lastTimestamp"].as_str().and_then(|text| text.parse::<Timestamp>().ok());
            time.is_some_and(|time| from < time && time <= to)
        };
        let event = list["items"].as_array().into_iter().flatten().find(is_meant);
        Ok(event.map(|event| format!("\"{:.300}\"", event["message"].as_str().unwrap_or_default())))
    }
}

impl Liveness {
    fn after(self, fails: bool, t: Micros) -> Self {
        let failing_since = fails.then(|| self.failing_since.unwrap_or(t));
        let fatal = failing_since.filter(|&since| t - since >= FATAL).map(|since| (since, t));
        Self { failing_since, fatal: fatal.or(self.fatal) }
    }

    fn explains(self, stopped: Micros) -> Option<String> {
        let (from, to) = self.fatal.filter(|&(_, to)| stopped - to <= GRACE)?;
        Some(format!("its liveness probe had failed for {:.0} s", (to - from).seconds()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_and_recent_failure_of_the_probe_explains_a_stop() {
        let second = |number: u64| Micros(number * 1_000_000);
        let explained = |fails: fn(u64) -> bool, stopped: u64| {
            let probes = (0..stopped).step_by(5);
            probes
                .fold(Liveness::default(), |seen, t| seen.after(fails(t), second(t)))
                .explains(second(stopped))
        };
        assert_eq!(explained(|t| t <= 105, 120).unwrap(), "its liveness probe had failed for 105 s");
        assert_eq!(explained(|_| true, 50), None);
        assert_eq!(explained(|t| t != 50, 100), None);
        assert_eq!(explained(|t| t <= 105, 200), None);
    }
}
