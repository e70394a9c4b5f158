//! The memory and CPU of etcd and the apiservers, and the size of etcd's database. Each figure is the highest node's.

use std::{collections::BTreeMap, ops::Range};

use super::Checker;
use crate::{
    history::{Event, Micros},
    judge::{Figure, Run, query::Query},
    scenario::{Metric, Node, Program},
};

#[derive(Default)]
pub struct Resources(BTreeMap<(Program, Node), Vec<Reading>>);

struct Reading {
    span: Range<Micros>,
    memory: u64,
    cores: f32,
    /// Zero where it is not known.
    db_size: u64,
}

impl Reading {
    fn value(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Memory(_) => Some(self.memory as f64),
            Metric::Cpu(_) => (!self.span.is_empty()).then_some(self.cores.into()),
            Metric::DbSize => (self.db_size > 0).then_some(self.db_size as f64),
            _ => None,
        }
    }
}

impl Run {
    /// The highest node's value at each time.
    pub fn usage(&self, metric: Metric) -> Vec<(Micros, f64)> {
        let mut highest = BTreeMap::<Micros, f64>::new();
        let readings = self.checker::<Resources>().of(metric, None).flatten();
        for (time, value) in readings.filter_map(|reading| Some((reading.span.start, reading.value(metric)?)))
        {
            highest.entry(time).and_modify(|known| *known = known.max(value)).or_insert(value);
        }
        highest.into_iter().collect()
    }
}

impl Resources {
    fn of(&self, metric: Metric, node: Option<Node>) -> impl Iterator<Item = &Vec<Reading>> {
        let is_meant = move |&(program, on): &(Program, Node)| {
            program == metric.program() && node.is_none_or(|node| node == on)
        };
        self.0.iter().filter(move |(key, _)| is_meant(key)).map(|(_, readings)| readings)
    }
}

impl Checker for Resources {
    fn take(&mut self, event: &Event, _: &Run) {
        match *event {
            Event::Usage { t, since, ref of } => {
                for usage in of {
                    self.0.entry((usage.program, usage.node)).or_default().push(Reading {
                        span: since..t,
                        memory: usage.memory,
                        cores: (usage.cpu.seconds() / (t - since).seconds().max(0.01)) as f32,
                        db_size: usage.db_size.unwrap_or_default(),
                    });
                }
            }
            Event::OutOfMemory { t, program, node, memory, .. } => {
                self.0.entry((program, node)).or_default().push(Reading {
                    span: t..t,
                    memory,
                    cores: 0.0,
                    db_size: 0,
                });
            }
            _ => {}
        }
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let metric = Some(query.metric)
            .filter(|metric| matches!(metric, Metric::Memory(_) | Metric::Cpu(_) | Metric::DbSize))?;
        let played = run.timeline.played();
        let of_node = |readings: &Vec<Reading>| {
            let readings = readings.iter().filter(|reading| query.overlaps(&reading.span));
            if !matches!(metric, Metric::Cpu(_)) {
                return readings.filter_map(|reading| reading.value(metric)).reduce(f64::max);
            }
            // The mean over the time in which it ran under load.
            let window = query.window.start.max(played.start)..query.window.end.min(played.end);
            let (used, time) = readings.fold((0.0, 0.0), |(used, time), Reading { span, cores, .. }| {
                let overlap = (span.end.min(window.end) - span.start.max(window.start)).seconds();
                (used + f64::from(*cores) * overlap, time + overlap)
            });
            (time > 0.0).then(|| (1000.0 * used / time).round() / 1000.0)
        };
        self.of(metric, query.labels.node).filter_map(of_node).reduce(f64::max).map(Figure::exactly)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::judge::{Verdict::*, story::Story};

    /// cp2's programs are the busy ones, in the second of two seconds.
    fn judge(check: &str) -> crate::judge::story::Judged {
        let mut story = Story::checking(check);
        for (t, load) in [(11.0, 1), (12.0, 3)] {
            let of = ["etcd", "apiserver"].map(|program| {
                [("cp1", 1), ("cp2", load)].map(|(node, load)| {
                    json!({"program": program, "node": node, "memory": load << 20, "cpu": 0.2 * f64::from(load), "db_size": load << 10})
                })
            });
            story.at(t, "usage", json!({"since": t - 1.0, "of": of.concat()}));
        }
        story.end().judge()
    }

    #[test]
    fn memory_and_size_are_the_peak_and_cpu_the_mean_of_the_highest_node() {
        for (metric, limit) in [
            ("apiserver.memory", "3MiB"),
            ("etcd.memory", "3MiB"),
            ("etcd.db_size", "3KiB"),
            ("apiserver.cpu", "400m"),
            ("etcd.cpu", "0.4"),
        ] {
            judge(&format!("{metric} < {limit}")).fails_on(&format!("{metric} < {limit}"));
            judge(&format!("{metric} <= {limit}")).is(Pass);
            judge(&format!("{metric}{{node=cp1}} < {limit}")).is(Pass);
            judge(&format!("{metric}{{node=cp3}} < {limit}")).is(Inconclusive);
        }
    }
}
