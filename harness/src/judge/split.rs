//! Where the time of the traced requests went.

use std::{cmp::Reverse, collections::HashMap};

use super::{Parts, Run, Scope, SlowRequest, Split, checkers::Checker, samples::STALL, words::count};
use crate::{
    history::{Event, Micros, Outcome, Request, Trace},
    scenario::Verb,
};

const SLOWEST: usize = 5;

#[derive(Default)]
pub struct Traces {
    requests: HashMap<u64, Request>,
    traces: HashMap<u64, Trace>,
}

impl Checker for Traces {
    fn take(&mut self, event: &Event, _: &Run) {
        match event {
            Event::Request(request @ Request { traced: Some(traced), .. }) => {
                self.requests.insert(traced.id, Request { object: None, error: None, ..request.clone() });
            }
            Event::Trace(trace) => _ = self.traces.insert(trace.id, *trace),
            _ => {}
        }
    }
}

impl Traces {
    fn parts(&self, request: &Request) -> Parts {
        let trace = request.traced.and_then(|traced| self.traces.get(&traced.id));
        let on_its_way = request.t - request.sent();
        // The apiserver may work on after the client has given up.
        let of = |part: fn(&Trace) -> Micros| trace.map(|trace| part(trace).min(on_its_way));
        Parts {
            client_s: Some(request.late),
            network_s: trace.map(|trace| on_its_way - trace.total),
            queue_s: of(|trace| trace.queue),
            admission_s: of(|trace| trace.admission),
            etcd_s: of(|trace| trace.etcd),
            apiserver_s: of(|trace| trace.total - trace.queue - trace.admission - trace.etcd),
        }
    }
}

impl Parts {
    pub const NAMES: [&str; 6] = [
        "client",
        "network and load balancer",
        "apiserver's queue",
        "admission webhooks",
        "etcd",
        "rest of the apiserver",
    ];

    /// In the order of `NAMES`.
    pub fn all(&self) -> [Option<Micros>; 6] {
        [self.client_s, self.network_s, self.queue_s, self.admission_s, self.etcd_s, self.apiserver_s]
    }

    fn medians(all: &[Self]) -> Self {
        let median = |part: fn(&Self) -> Option<Micros>| {
            let mut values: Vec<Micros> = all.iter().filter_map(part).collect();
            values.sort();
            values.get(values.len() / 2).copied()
        };
        Self {
            client_s: median(|parts| parts.client_s),
            network_s: median(|parts| parts.network_s),
            queue_s: median(|parts| parts.queue_s),
            admission_s: median(|parts| parts.admission_s),
            etcd_s: median(|parts| parts.etcd_s),
            apiserver_s: median(|parts| parts.apiserver_s),
        }
    }
}

impl Run {
    /// None for a request that did not ask to be traced.
    pub fn parts_of(&self, request: &Request) -> Option<Parts> {
        request.traced.map(|_| self.checker::<Traces>().parts(request))
    }

    /// For writes and for reads, of the random sample of those that were sent in a phase's own time and succeeded.
    pub(super) fn split(&self, phase: usize) -> Vec<Split> {
        let all = self.checker::<Traces>();
        let is_in_it = |request: &Request| {
            let trial = self.timeline.trial_at(request.due);
            trial.is_some_and(|trial| {
                Scope::Phase(phase).includes(trial.phase)
                    && trial.settling.is_none_or(|since| request.due < since)
            })
        };
        let of = |(name, is_write): (&str, bool)| {
            let sample = all.requests.values().filter(|request| {
                request.traced.is_some_and(|traced| traced.by_chance && all.traces.contains_key(&traced.id))
                    && request.outcome == Outcome::Ok
                    && Verb::named(&request.verb).is_some_and(|verb| verb.is_write() == is_write)
                    && is_in_it(request)
            });
            let parts: Vec<Parts> = sample.map(|request| all.parts(request)).collect();
            (!parts.is_empty()).then(|| Split {
                of: name.to_owned(),
                requests: parts.len(),
                parts: Parts::medians(&parts),
            })
        };
        [("writes", true), ("reads", false)].into_iter().filter_map(of).collect()
    }

    /// Of those that were traced. One whose trace never came is listed only if it stalled.
    pub(super) fn slowest_traced(&self) -> Vec<SlowRequest> {
        let all = self.checker::<Traces>();
        let tells = |(id, request): &(&u64, &Request)| {
            all.traces.contains_key(id) || (request.t - request.due > STALL && !all.traces.is_empty())
        };
        let mut requests: Vec<_> = all.requests.iter().filter(tells).collect();
        requests.sort_by_key(|(id, request)| (Reverse(request.t - request.due), **id));
        let describe = |(_, request): (&u64, &Request)| SlowRequest {
            due_s: request.due,
            latency_s: request.t - request.due,
            load: request.load.clone(),
            verb: request.verb.clone(),
            node: request.node,
            outcome: request.outcome,
            parts: all.parts(request),
        };
        requests.into_iter().take(SLOWEST).map(describe).collect()
    }

    /// A sentence on the part that took most of some requests' time, if any of them stalled and has a trace.
    pub(super) fn where_most_went(&self, ids: impl Iterator<Item = u64>) -> Option<String> {
        let all = self.checker::<Traces>();
        let requests = ids.filter(|id| all.traces.contains_key(id)).filter_map(|id| all.requests.get(&id));
        let stalled =
            requests.filter(|request| request.outcome == Outcome::Timeout || request.t - request.due > STALL);
        let parts: Vec<_> = stalled.map(|request| all.parts(request).all()).collect();
        let sums: [f64; 6] = std::array::from_fn(|part| {
            parts.iter().filter_map(|parts| parts[part]).map(Micros::seconds).sum()
        });
        let (name, most) =
            Parts::NAMES.into_iter().zip(sums).max_by(|one, other| one.1.total_cmp(&other.1))?;
        let share = 100.0 * most / sums.iter().sum::<f64>();
        (most > 0.0).then(|| format!("The apiserver traced {} that stalled, and {share:.0}% of the time was in the part \"{name}\".", count(parts.len(), "request")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{history::Micros, judge::story::Story};

    fn traced(story: &mut Story, id: u64, latency: f64, by_chance: bool) -> &mut Story {
        story.request(11.0, latency, json!({"late": 0.001, "traced": {"id": id, "by_chance": by_chance}}))
    }

    #[test]
    fn the_parts_add_up_and_only_the_random_sample_is_in_the_medians() {
        let mut story = Story::new("phases: [{for: 5s}]");
        for (id, by_chance) in [(1, true), (2, false)] {
            let trace = json!({"id": id, "total": 0.09, "queue": 0.002, "admission": 0.03, "etcd": 0.05});
            traced(&mut story, id, 0.1, by_chance).at(12.0, "trace", trace);
        }
        let split = &story.end().judge().0.phases[0].split;
        assert_eq!((split.len(), split[0].of.as_str(), split[0].requests), (1, "writes", 1));
        assert_eq!(split[0].parts.all(), [1, 9, 2, 30, 50, 8].map(|time| Some(Micros::from_millis(time))));
    }

    #[test]
    fn what_was_not_measured_is_not_zero() {
        let mut story = Story::new("phases: [{for: 5s}]");
        traced(&mut story, 1, 0.1, true).at(
            12.0,
            "trace",
            json!({"id": 1, "total": 0.09, "queue": 0, "admission": 0, "etcd": 0}),
        );
        let summary = traced(&mut story, 2, 3.0, true).end().judge().0;
        assert_eq!(summary.slowest[0].parts.all(), [Some(Micros(1000)), None, None, None, None, None]);
        assert_eq!(summary.phases[0].split[0].requests, 1);
    }
}
