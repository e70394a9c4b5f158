//! The memory that the load balancer would take at start, under a host's descriptor limit.

use super::Checker;
use crate::{
    history::{Cap, Event, Projection},
    judge::{Figure, Run, notes::Notes, query::Query, words::bytes},
    scenario::Metric,
};

#[derive(Default)]
pub struct Memory(Vec<Projection>);

impl Checker for Memory {
    fn take(&mut self, event: &Event, _: &Run) {
        if let Event::Projection(projection) = event {
            self.0.push(projection.clone());
        }
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let configs = 1 + usize::from(run.start.scenario.cluster.load_balancer.boot.is_some());
        let highest = self.0.iter().map(projected).reduce(f64::max);
        highest
            .filter(|_| query.metric == Metric::LbProjectedMemory && self.0.len() >= configs)
            .map(Figure::exactly)
    }

    fn notes(&self, _: &Run, notes: &mut Notes) {
        notes.grave.extend(self.0.iter().filter_map(finding));
    }
}

/// Bytes for each descriptor, if the load balancer sized itself by the limit.
fn per_descriptor(projection: &Projection) -> Option<f64> {
    let [low, high] = projection.starts;
    (high.maxsock > low.maxsock)
        .then(|| high.memory.saturating_sub(low.memory) as f64 / (high.maxsock - low.maxsock) as f64)
}

fn projected(projection: &Projection) -> f64 {
    let [_, high] = projection.starts;
    let descriptors =
        projection.cap.as_ref().map_or(projection.limit, |cap| cap.descriptors.min(projection.limit));
    let further = per_descriptor(projection).unwrap_or(0.0) * (descriptors as f64 - high.maxsock as f64);
    (high.memory as f64 + further).max(0.0).round()
}

fn finding(projection: &Projection) -> Option<String> {
    let Projection { config, limit, cap, .. } = projection;
    let each = per_descriptor(projection)?;
    let total = projected(projection);
    let size = bytes(total);
    let cost =
        format!("the load balancer takes {each:.0} bytes at start for each descriptor that it may open");
    let fix = "Add `maxconn 100000`, or an `fd-hard-limit`, to `global`.";
    match cap {
        None => {
            Some(format!("{config} has no `maxconn`, and {cost}: {size} where the limit is {limit}. {fix}"))
        }
        Some(Cap { setting: None, descriptors }) => Some(format!(
            "{config} has no `maxconn`, and {cost}. This one stops at {descriptors}, for {size}, but older versions have no such cap. {fix}"
        )),
        Some(Cap { setting: Some(setting), .. }) => (total >= (1u64 << 30) as f64)
            .then(|| format!("{config} has `{setting}`, and {cost}: {size} in all. Lower it.")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    #[test]
    fn it_is_extrapolated_only_where_it_follows_the_limit_and_only_to_the_cap() {
        let projected = |maxsocks: [u64; 2], cap| {
            let starts = [0, 1]
                .map(|index| json!({"nofile": 1000 << index, "maxsock": maxsocks[index], "memory": 64_000 << index}));
            let projection = json!({"config": "x.cfg", "starts": starts, "limit": 1 << 30, "cap": cap});
            Story::checking("errors == 0").at(2.0, "projection", projection).end().judge()
        };
        let uncapped = projected([1000, 2000], json!(null));
        uncapped.fails_on("lb.projected_memory < 1GiB").finds("x.cfg has no `maxconn`");
        assert_eq!(uncapped.metric("lb.projected_memory"), 64.0 * f64::from(1 << 30));
        let capped = projected([1000, 2000], json!({"descriptors": 1 << 20, "setting": null}));
        assert_eq!(capped.is(Pass).metric("lb.projected_memory"), 64.0 * f64::from(1 << 20));
        assert_eq!(projected([500, 500], json!(null)).is(Pass).metric("lb.projected_memory"), 128_000.0);
    }
}
