//! Starts the monitors that serve only to explain stalls, and says which sources this run lacks.

use std::rc::Rc;

use futures_util::future::OptionFuture;
use tokio::task::spawn_local;

use super::{apiservers, connections, processes, syncs::SyncTimes, traces::Collector};
use crate::{cluster::Cluster, history::Source};

pub struct Observers {
    cluster: Rc<Cluster>,
    syncs: Rc<SyncTimes>,
    collector: Option<Collector>,
}

impl Observers {
    pub(super) fn start(cluster: &Rc<Cluster>) -> Option<Self> {
        let recorder = &cluster.run.recorder;
        if !cluster.run.plan.scenario.observes() {
            recorder.unobserved(Source::All, "the scenario has `observe: false`");
            return None;
        }
        let syncs = Rc::new(SyncTimes::new(cluster.clone()));
        spawn_local(syncs.clone().watch());
        spawn_local(processes::watch(cluster.clone()));
        spawn_local(apiservers::watch(cluster.clone()));
        spawn_local(connections::watch(cluster.clone()));

        let is_ours = cluster.serving().any(|apiserver| !apiserver.supervisor.spec.args.is_empty());
        if !is_ours {
            recorder.unobserved(Source::Logs, "the run did not start the programs");
            recorder.unobserved(Source::Traces, "the run did not start the apiservers");
        } else if !cluster.serving().all(|apiserver| apiserver.is_traced()) {
            recorder.unobserved(
                Source::Traces,
                "that takes kube-apiserver 1.34 or later, with no `--tracing-config-file` of yours",
            );
        }
        // An apiserver that cannot be traced now may be upgraded.
        let collector = is_ours.then(|| Collector::start(cluster)).and_then(|started| {
            started.inspect_err(|error| recorder.unobserved(Source::Traces, format!("{error:#}"))).ok()
        });
        cluster.tracer.is_on.set(collector.is_some());
        Some(Self { cluster: cluster.clone(), syncs, collector })
    }

    /// Records what would explain a stall at the run's very end.
    pub async fn finish(&self) {
        let was_troubled = self.cluster.pace.is_hurried();
        let traces = self.collector.as_ref().map(|collector| collector.finish(was_troubled));
        tokio::join!(self.syncs.read_all(), OptionFuture::from(traces));
    }
}
