//! What a reader of a result should know of the programs' versions, and of the host.

use super::Checker;
use crate::{
    history::{Event, Micros},
    judge::{Run, Scope, notes::Notes, words},
    scenario::{Metric, Tool, Version},
};

const ETCD_3_4: &str = "With etcd 3.4, pre-vote is off by default and consistent lists may bypass the watch cache; later versions differ.";
const UNCACHED_LISTS: &str =
    "With etcd before 3.5.13, consistent lists bypass the watch cache; later versions differ.";
const KNOWN_STALE_READS: &str = "etcd before 3.4.42, 3.5.28 and 3.6.9 is known to serve stale reads after a pause or a leader change \
    (etcd-io/etcd#20418). Run it again on a later version.";

/// Those that the run recorded.
#[derive(Default)]
pub struct Caveats(Vec<String>);

impl Checker for Caveats {
    fn take(&mut self, event: &Event, _: &Run) {
        if let Event::Caveat { text, .. } = event {
            self.0.push(text.clone());
        }
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        let caveats = &mut notes.caveats;
        caveats.extend(self.0.iter().cloned());
        caveats.extend(of_etcd(run).map(str::to_owned));
        for phase in run.phases().filter(|&phase| run.host.is_starved(run.phase_window(phase))) {
            caveats.insert(format!(
                "Other processes took much of the CPU during `{}`, so its latencies are partly the host's.",
                run.phase_name(phase)
            ));
        }
        let seconds = run.host.seconds_in(run.timeline.played().start..run.timeline.last);
        if let seconds @ 3.. = seconds.filter(|second| run.host.use_by_run(second) > 0.9).count() {
            caveats.insert(format!(
                "The run itself used every core for {seconds} s, so latencies then were partly queueing for a CPU. \
                 Lower the load's `rate`, or use more cores."
            ));
        }
        if let Some(late) = run.accuracy().send_lateness_p99_s.filter(|late| *late > Micros(20_000)) {
            caveats.insert(format!(
                "One request in a hundred was sent {} late or more, which its latency includes.",
                words::seconds(late.seconds())
            ));
        }
        caveats.extend(unusual_etcd(run));
    }
}

fn unusual_etcd(run: &Run) -> Option<String> {
    let version = |program: Tool| run.start.versions.get(program.name())?.parse::<Version>().ok();
    let remark = version(Tool::Etcd)?.unlike_production(&version(Tool::Apiserver)?);
    remark.filter(|_| !run.timeline.trials.is_empty())
}

fn of_etcd(run: &Run) -> impl Iterator<Item = &'static str> {
    let parts = run.start.versions.get("etcd").into_iter().flat_map(|version| version.split('.'));
    let version: Vec<u32> = parts.map_while(|part| part.parse().ok()).collect();
    let has_trials = !run.timeline.trials.is_empty();
    let read_stale = run.value(Metric::StaleReads, Scope::Run) > 0.0;
    [
        (ETCD_3_4, has_trials && matches!(version[..], [3, 4, ..])),
        (UNCACHED_LISTS, has_trials && matches!(version[..], [3, 5, ..13])),
        (KNOWN_STALE_READS, read_stale && matches!(version[..], [3, 4, ..42] | [3, 5, ..28] | [3, 6, ..9])),
    ]
    .into_iter()
    .filter_map(|(text, applies)| applies.then_some(text))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::story::Story;

    #[test]
    fn an_etcd_that_production_would_not_have_is_named() {
        let caveats = |etcd: &str| {
            let mut story = Story::checking("errors == 0");
            story.0[0]["versions"] = json!({"etcd": etcd, "kube-apiserver": "1.34.3"});
            story.end().judge().0.caveats.concat()
        };
        assert!(caveats("3.4.23").contains("1.34 with etcd 3.6, and this is 3.4.23, which has ended."));
        assert!(!caveats("3.6.5").contains("kubeadm"));
    }

    #[test]
    fn a_stale_read_is_tied_to_etcds_known_bug_only_on_versions_that_have_it() {
        for (version, read, is_named) in [
            ("3.5.27", 1, true),
            ("3.6.8", 1, true),
            ("3.5.28", 1, false),
            ("3.7.0", 1, false),
            ("3.4.23", 3, false),
        ] {
            let mut story = Story::checking("errors == 0");
            story.request(11.0, 0.1, json!({"object": "a", "version": 3}));
            story.request(12.0, 0.1, json!({"verb": "get", "object": "a", "version": read}));
            story.0[0]["versions"]["etcd"] = version.into();
            let caveats = story.end().judge().0.caveats;
            assert_eq!(caveats.iter().any(|text| text.contains("stale reads")), is_named, "{version}");
        }
    }
}
