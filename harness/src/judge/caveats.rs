//! What a reader of a result should know of the programs' versions, and of the host.

use super::{Run, Scope, summary::Accuracy, words};
use crate::{
    history::Micros,
    scenario::{Labels, Metric},
};

const ETCD_3_4: &str = "With etcd 3.4, pre-vote is off by default and consistent lists may bypass the watch cache; later versions differ.";
const UNCACHED_LISTS: &str =
    "With etcd before 3.5.13, consistent lists bypass the watch cache; later versions differ.";
const KNOWN_STALE_READS: &str = "etcd before 3.4.42, 3.5.28 and 3.6.9 is known to serve stale reads after a pause or a leader change \
    (etcd-io/etcd#20418). Run it again on a later version.";

impl Run {
    pub(super) fn all_caveats(&self, accuracy: &Accuracy) -> Vec<String> {
        let mut caveats: Vec<String> = self.caveats.iter().cloned().collect();
        caveats.extend(self.etcd_caveats().map(str::to_owned));
        for phase in self.phases().filter(|&phase| self.is_starved(phase)) {
            caveats.push(format!(
                "Other processes took much of the CPU during `{}`, so its latencies are partly the host's.",
                self.phase_name(phase)
            ));
        }
        let is_full = |inside: f64| inside > 0.9 * f64::from(self.start.cores);
        let full = self
            .seconds_in(self.trials.first().map_or(self.last, |trial| trial.start)..self.last)
            .filter(|second| is_full(second.inside));
        if let seconds @ 3.. = full.count() {
            caveats.push(format!("The run itself used every core for {seconds} s, so latencies then were partly queueing for a CPU. Lower the load's `rate`, or use more cores."));
        }
        if let Some(late) = accuracy.send_lateness_p99_s.filter(|late| *late > Micros(20_000)) {
            caveats.push(format!(
                "One request in a hundred was sent {} late or more, which its latency includes.",
                words::seconds(late.seconds())
            ));
        }
        caveats
    }

    fn etcd_caveats(&self) -> impl Iterator<Item = &'static str> {
        let parts = self.start.versions.get("etcd").into_iter().flat_map(|version| version.split('.'));
        let version: Vec<u32> = parts.map_while(|part| part.parse().ok()).collect();
        let (has_trials, stale) =
            (!self.trials.is_empty(), self.measure(Metric::StaleReads, &Labels::default(), Scope::Run));
        let read_stale = stale.is_some_and(|figure| figure.value > 0.0);
        [
            (ETCD_3_4, has_trials && matches!(version[..], [3, 4, ..])),
            (UNCACHED_LISTS, has_trials && matches!(version[..], [3, 5, ..13])),
            (
                KNOWN_STALE_READS,
                read_stale && matches!(version[..], [3, 4, ..42] | [3, 5, ..28] | [3, 6, ..9]),
            ),
        ]
        .into_iter()
        .filter_map(|(text, applies)| applies.then_some(text))
    }
}
