//! The load balancer as it was sampled: its peaks, its view of the backends, and whether it ever served.

use std::ops::Range;

use super::Checker;
use crate::{
    history::{BalancerProcess, BalancerRole, Event, Micros},
    judge::{
        Figure, Run, gaps,
        marks::Marks,
        notes::{FEW, Notes},
        query::Query,
        words::count,
    },
    scenario::{Labels, Metric},
};

/// It is asked four times a second. For so long without an answer, anything may have happened.
const BLIND: Micros = Micros(3_000_000);

/// One look at it, over all its processes. Where it runs on several nodes, each figure is that of the worst.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    pub t: Micros,
    pub workers: u32,
    pub old_workers: u32,
    pub fds: u32,
    pub memory: u64,
    pub backends_up: Option<u32>,
    is_running: bool,
}

#[derive(Default)]
pub struct Balancer {
    gauges: Vec<Gauge>,
    never_served: Marks,
    /// When a server went down, its name, and why.
    downs: Vec<(Micros, String, String)>,
}

impl Run {
    pub fn gauges(&self) -> &[Gauge] {
        &self.checker::<Balancer>().gauges
    }
}

impl Gauge {
    fn of(t: Micros, processes: &[BalancerProcess], backends_up: Option<u32>) -> Self {
        let most = |of: fn(&BalancerProcess) -> u64| {
            let nodes = processes.chunk_by(|one, next| one.node == next.node);
            nodes.map(|processes| processes.iter().map(of).sum::<u64>()).max().unwrap_or_default()
        };
        Self {
            t,
            workers: most(|process| (process.role != BalancerRole::Master).into()) as u32,
            old_workers: most(|process| (process.role == BalancerRole::OldWorker).into()) as u32,
            fds: most(|process| process.fds.values().sum::<u32>().into()) as u32,
            memory: most(|process| process.memory),
            backends_up: backends_up.or(processes.is_empty().then_some(0)),
            is_running: !processes.is_empty(),
        }
    }
}

impl Checker for Balancer {
    fn take(&mut self, event: &Event, _: &Run) {
        match event {
            Event::Balancer { t, processes, backends_up, .. } => {
                self.gauges.push(Gauge::of(*t, processes, *backends_up))
            }
            Event::NeverServed { t, reason } => {
                self.never_served.add(*t, Metric::LbNeverServed, Labels::default(), reason)
            }
            Event::Backend { t, backend, server, up: false, reason, .. } => {
                self.downs.push((*t, format!("{backend}/{server}"), reason.clone()));
            }
            _ => {}
        }
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let peak = |of: fn(&Gauge) -> u64| {
            let running = self.within(&query.window).filter(|gauge| gauge.is_running);
            let counted = running.filter(|gauge| !query.voids(gauge.t));
            counted.map(of).max().map(|peak| Figure::exactly(peak as f64))
        };
        match query.metric {
            Metric::LbWorkers => peak(|gauge| gauge.workers.into()),
            Metric::LbFds => peak(|gauge| gauge.fds.into()),
            Metric::LbMemory => peak(|gauge| gauge.memory),
            Metric::LbBackendsUp => self.fewest_backends(query, run),
            Metric::LbNeverServed => self.never_served.count(query, run.timeline.ready.is_some()),
            _ => None,
        }
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        notes.grave.extend(self.never_served.of(Metric::LbNeverServed).take(FEW).map(|mark| {
            format!("The load balancer never served, though the apiservers were well: {}.", mark.note)
        }));
        notes.for_each_phase(run, |phase| {
            let window = run.phase_window(phase);
            let mut downs = self.downs.iter().filter(|(time, ..)| window.contains(time));
            let (time, server, reason) = downs.next()?;
            let others = match downs.count() {
                0 => String::new(),
                others => format!("; it marked a server down {} after that", count(others, "time")),
            };
            Some(format!(
                "The load balancer marked {server} down {}: {reason}{others}",
                run.faults.moment(*time)
            ))
        });
    }
}

impl Balancer {
    fn within(&self, window: &Range<Micros>) -> impl Iterator<Item = &Gauge> {
        self.gauges.iter().filter(|gauge| window.contains(&gauge.t))
    }

    fn fewest_backends(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let answers = || self.within(&query.window).filter_map(|gauge| Some((gauge.t, gauge.backends_up?)));
        // A slow host fails health checks, and the backend stays down for a while after.
        let fewest = answers().filter(|(t, _)| !query.slows(&(*t - BLIND..*t))).map(|(_, up)| up).min()?;
        let played = run.timeline.played();
        let watched = played.start.max(query.window.start)..played.end.min(query.window.end);
        let times = answers().map(|(t, _)| t).filter(|t| watched.contains(t));
        let was_blind = gaps::between(watched.clone(), times).any(|gap| gap.end - gap.start > BLIND);
        Some(
            Figure::exactly(fewest.into())
                .unseen_if(was_blind, "the load balancer did not answer for seconds"),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::judge::{
        Verdict::*,
        story::{Judged, Story, process},
    };

    /// It is well at 10 s and 15 s, and as given in each second between.
    fn sampled(check: &str, processes: Value, backends_up: Value) -> Judged {
        let mut story = Story::checking(check);
        let well = json!({"processes": [process("worker", json!({"pipe": 4}))], "backends_up": 3});
        story.at(10.0, "balancer", well.clone());
        for t in 11..15 {
            story.at(t.into(), "balancer", json!({"processes": processes, "backends_up": backends_up}));
        }
        story.at(15.0, "balancer", well).end().judge()
    }

    #[test]
    fn one_that_is_dead_has_no_backend_and_one_that_is_silent_passes_nothing() {
        let check = "lb.backends_up >= 2";
        let worker = || json!([process("worker", json!({}))]);
        sampled(check, worker(), json!(2)).is(Pass);
        sampled(check, worker(), json!(1)).fails_on(check);
        sampled(check, json!([]), json!(null)).fails_on(check);
        sampled(check, worker(), json!(null)).is(Inconclusive).explains("did not answer");
    }

    #[test]
    fn a_peak_is_over_all_processes_and_has_no_data_while_there_is_none() {
        let two = json!([process("worker", json!({"pipe": 4})), process("old_worker", json!({"pipe": 3}))]);
        assert_eq!(
            sampled("lb.workers == 1", two, json!(3)).fails_on("lb.workers == 1").metric("lb.fds"),
            7.0
        );
        let mut dead = Story::checking("lb.fds < 9");
        dead.at(11.0, "balancer", json!({"processes": [], "backends_up": null}))
            .end()
            .judge()
            .is(Inconclusive);
    }
}
