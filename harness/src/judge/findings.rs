//! What a run found, in plain sentences, the gravest first.

use std::{collections::HashSet, ops::Range};

use super::{
    Kind, Run, Sample, Scope,
    balancer::{bytes_per_descriptor, projected_memory},
    samples::STALL,
    words::{bytes, count, range, seconds},
};
use crate::{
    history::{BalancerRole, Cap, Micros, Outcome, Projection},
    scenario::{Labels, Load, Metric, Program, Role, Statistic},
};

/// Of one kind of event, no more than this many are spelt out.
const FEW: usize = 3;
const ALWAYS: Range<Micros> = Micros(0)..Micros(u64::MAX);

impl Run {
    pub(super) fn findings(&self) -> Vec<String> {
        let mut findings = self.grave_findings();
        findings.extend(self.leak_findings());
        findings.extend(self.projections.iter().filter_map(memory_finding));
        for phase in self.phases() {
            let window = self.window(Scope::Phase(phase)).unwrap_or_default();
            let sentences = [
                self.stalls(phase, &window),
                self.write_gap_finding(phase),
                self.errors_finding(phase),
                self.downs_finding(&window),
            ];
            let sentences = sentences
                .into_iter()
                .chain([self.cuts_finding(&window), self.lease_finding(&window)])
                .flatten();
            findings
                .extend(sentences.map(|sentence| format!("{sentence} (in `{}`).", self.phase_name(phase))));
        }
        findings.extend(self.reloads_finding());
        findings.extend(self.own_timings());
        findings
    }

    fn value(&self, metric: Metric, scope: Scope) -> f64 {
        self.measure(metric, &Labels::default(), scope).map_or(0.0, |figure| figure.value)
    }

    /// "at 7.1 s", with the fault that came last before.
    fn moment(&self, time: Micros) -> String {
        let fault = self
            .faults
            .values()
            .filter(|fault| fault.trial.is_some() && fault.start <= time)
            .max_by_key(|fault| fault.start);
        let after = fault
            .map(|fault| format!(", {} after \"{}\"", seconds((time - fault.start).seconds()), fault.text));
        format!("at {:.1} s{}", time.seconds(), after.unwrap_or_default())
    }

    fn grave_findings(&self) -> Vec<String> {
        let mut findings = Vec::new();
        let few = |metric: Metric| self.marks(metric, ALWAYS).take(FEW);
        for (program, mark) in Program::ALL
            .into_iter()
            .flat_map(|program| few(Metric::Crashes(program)).map(move |mark| (program, mark)))
        {
            let node = mark.labels.node.map(|node| node.to_string()).unwrap_or_default();
            findings.push(format!(
                "{program} on {node} stopped unasked {}: it {}",
                self.moment(mark.t),
                mark.note
            ));
        }
        findings.extend(few(Metric::LbNeverServed).map(|mark| {
            format!("The load balancer never served, though the apiservers were well: {}.", mark.note)
        }));
        for mark in few(Metric::LbFailedReloads) {
            findings.push(format!(
                "A reload failed at {:.1} s, and the old worker carried on. HAProxy said: {}",
                mark.t.seconds(),
                mark.note
            ));
        }
        for mark in few(Metric::ExecFailures) {
            findings.push(format!(
                "`{}` ended {}: it {}",
                mark.labels.load.as_deref().unwrap_or_default(),
                self.moment(mark.t),
                mark.note
            ));
        }
        if let lost @ 1.. = self.value(Metric::LostWrites, Scope::Run) as usize {
            findings.push(format!("The cluster lost {}.", count(lost, "acknowledged write")));
        }
        for (metric, noun, what) in [
            (Metric::StaleReads, "consistent read", "returned less than had already been acknowledged"),
            (Metric::WatchMissed, "watch event", "went missing, came twice or came out of order"),
        ] {
            if let Some(first) = self.marks(metric, ALWAYS).map(|mark| mark.t).min() {
                findings.push(format!(
                    "{} {what}, the first {}.",
                    count(self.marks(metric, ALWAYS).count(), noun),
                    self.moment(first)
                ));
            }
        }
        findings
    }

    fn leak_findings(&self) -> Vec<String> {
        let finding = |leak: super::balancer::Leak| {
            let kinds: Vec<String> =
                leak.kinds.iter().map(|(kind, count)| format!("{count} × {kind}")).collect();
            let (count, kinds, pid) = (count(leak.count as usize, "descriptor"), kinds.join(", "), leak.pid);
            match leak.role {
                BalancerRole::Master => {
                    format!("The load balancer's master (pid {pid}) leaked {count}: {kinds}.")
                }
                BalancerRole::Worker => {
                    format!("The load balancer's worker (pid {pid}) leaked {count}: {kinds}.")
                }
                BalancerRole::OldWorker => format!(
                    "An old worker (pid {pid}) stayed after every client had left, with {count}: {kinds}."
                ),
            }
        };
        self.leaks().into_iter().flatten().take(FEW).map(finding).collect()
    }

    fn stalls(&self, phase: usize, window: &Range<Micros>) -> Option<String> {
        let series = |sample: &Sample| &self.samples.series[usize::from(sample.series)];
        let requests = self.samples.select(window.clone(), |series| series.kind == Kind::Request);
        let stalled: Vec<&Sample> = requests.filter(|sample| sample.is_stalled()).collect();
        let changes: Vec<Micros> =
            self.marks(Metric::LeaderChanges, window.clone()).map(|mark| mark.t).collect();
        let latencies = || stalled.iter().map(|sample| sample.latency());
        let Some((shortest, longest)) = latencies().min().zip(latencies().max()) else {
            let (slowest, _) = self
                .stats(Scope::Phase(phase), &Labels::default())
                .figure(Statistic::Max)
                .filter(|_| !changes.is_empty())?;
            return Some(format!(
                "0 of {} hung writes: the slowest request took {}",
                count(changes.len(), "leader change"),
                seconds(slowest)
            ));
        };

        let all = |test: &dyn Fn(&Labels) -> bool| stalled.iter().all(|sample| test(&series(sample).labels));
        let (first_node, is_one) = (series(stalled[0]).labels.node, stalled.len() == 1);
        let route = match first_node {
            _ if !changes.is_empty() && all(&|labels| labels.role == Some(Role::Follower)) => {
                if is_one { ", through a follower" } else { ", all through followers" }.to_owned()
            }
            Some(node) if all(&|labels| labels.node == first_node) => {
                format!(", {}through {node}", if is_one { "" } else { "all " })
            }
            _ => String::new(),
        };
        let timeouts = stalled.iter().filter(|sample| sample.outcome == Outcome::Timeout).count();
        let timeouts = if timeouts > 0 { format!("; {timeouts} of them timed out") } else { String::new() };
        let detail = format!(
            "{} took {}{route}{timeouts}",
            count(stalled.len(), "request"),
            range(shortest.seconds(), longest.seconds())
        );

        // A write is laid at the door of the change nearest to when it was due, if it was in flight by then.
        let blamed = |sample: &&Sample| {
            let nearest = changes.iter().min_by_key(|change| change.0.abs_diff(sample.due().0))?;
            (series(sample).is_write() && sample.due() <= *nearest + STALL && *nearest <= sample.end)
                .then_some(*nearest)
        };
        Some(match stalled.iter().filter_map(blamed).collect::<HashSet<_>>().len() {
            0 => {
                let trials = self.trial_count(phase);
                format!(
                    "{} of {} stalled requests: {detail}",
                    self.value(Metric::StalledTrials, Scope::Phase(phase)),
                    count(trials, "trial")
                )
            }
            hung => format!("{hung} of {} hung writes: {detail}", count(changes.len(), "leader change")),
        })
    }

    fn write_gap_finding(&self, phase: usize) -> Option<String> {
        let gap = self.value(Metric::WriteGap, Scope::Phase(phase));
        let writes_a_second: f64 = self
            .start
            .scenario
            .requests()
            .filter(|(_, keys)| keys.writes())
            .map(|(_, keys)| keys.rate.0)
            .sum();
        (gap > STALL.seconds() && gap * writes_a_second > 10.0)
            .then(|| format!("No write was acknowledged for {}", seconds(gap)))
    }

    fn errors_finding(&self, phase: usize) -> Option<String> {
        let is_request = |load: &String| !matches!(self.start.scenario.load.get(load), Some(Load::Exec(_)));
        let groups =
            self.errors.iter().filter(|(group, _)| group.phase == Some(phase) && is_request(&group.load));
        let (group, (most, _)) = groups.max_by_key(|(_, (count, _))| *count)?;
        let stats = self.stats(Scope::Phase(phase), &Labels::default());
        let share = if *most == stats.errors { String::new() } else { format!(", {most} of them") };
        let load = if self.start.scenario.load.len() > 1 {
            format!(" from `{}`", group.load)
        } else {
            String::new()
        };
        Some(format!(
            "{} of {} failed{share} with \"{}\"{load}",
            stats.errors,
            count(stats.count, "request"),
            group.message
        ))
    }

    fn downs_finding(&self, window: &Range<Micros>) -> Option<String> {
        let downs = || self.downs.iter().filter(|(time, ..)| window.contains(time));
        let (time, server, reason) = downs().next()?;
        let others = match downs().count() - 1 {
            0 => String::new(),
            others => format!("; it marked a server down {} after that", count(others, "time")),
        };
        Some(format!("The load balancer marked {server} down {}: {reason}{others}", self.moment(*time)))
    }

    fn cuts_finding(&self, window: &Range<Micros>) -> Option<String> {
        let cuts = || self.marks(Metric::WatchCuts, window.clone());
        cuts().next().map(|first| {
            format!(
                "Watches had {}, the first {}: {}",
                count(cuts().count(), "cut"),
                self.moment(first.t),
                first.note
            )
        })
    }

    fn lease_finding(&self, window: &Range<Micros>) -> Option<String> {
        let losses = || self.marks(Metric::LeaseLost, window.clone());
        let first = losses().next()?;
        let load = first.labels.load.as_deref().unwrap_or_default();
        Some(format!(
            "A lease's holder missed its renew deadline {}, first that of `{load}` {}",
            count(losses().count(), "time"),
            self.moment(first.t)
        ))
    }

    fn reloads_finding(&self) -> Option<String> {
        let reloads =
            Some(self.value(Metric::LbReloads, Scope::Run) as usize).filter(|reloads| *reloads > 0)?;
        let old = (self.value(Metric::LbWorkers, Scope::Run) as usize).saturating_sub(1);
        let is_clean = self.leaks().is_some_and(|leaks| leaks.is_empty());
        let lingered = format!(
            ". Up to {} at a time stayed for connections that were still open",
            count(old, "old worker")
        );
        let rest = match (old > 0, is_clean) {
            (true, true) => {
                format!("{lingered}, which is no leak: every descriptor was freed once the clients left")
            }
            (true, false) => lingered,
            (false, true) => ", and no descriptor was left behind".to_owned(),
            (false, false) => String::new(),
        };
        Some(format!("{} worked{rest}.", count(reloads, "reload")))
    }

    /// The latency that each user's program reported, phase by phase.
    fn own_timings(&self) -> Vec<String> {
        let programs = self.start.scenario.load.iter().filter(|(_, load)| matches!(load, Load::Exec(_)));
        let finding = |(name, _): (&String, &Load)| {
            let labels = Labels { load: Some(name.clone()), ..Labels::default() };
            let median = |phase: usize| {
                Some(format!(
                    "{} in `{}`",
                    seconds(self.stats(Scope::Phase(phase), &labels).figure(Statistic::P50)?.0),
                    self.phase_name(phase)
                ))
            };
            let (medians, stats): (Vec<String>, _) =
                (self.phases().filter_map(median).collect(), self.stats(Scope::Run, &labels));
            (!medians.is_empty()).then(|| {
                format!(
                    "`{name}` timed {}, of which {} failed. The median was {}.",
                    count(stats.count, "operation"),
                    stats.errors,
                    medians.join(", ")
                )
            })
        };
        programs.filter_map(finding).collect()
    }
}

fn memory_finding(projection: &Projection) -> Option<String> {
    let (each, total) = (bytes_per_descriptor(projection)?, projected_memory(projection));
    let (config, limit, size) = (&projection.config, projection.limit, bytes(total));
    let cost = format!("HAProxy takes {each:.0} bytes at start for each descriptor that it may open");
    let fix = "Add `maxconn 100000`, or an `fd-hard-limit`, to `global`.";
    match &projection.cap {
        None => {
            Some(format!("{config} has no `maxconn`, and {cost}: {size} where the limit is {limit}. {fix}"))
        }
        Some(Cap { setting: None, descriptors }) => Some(format!(
            "{config} has no `maxconn`, and {cost}. This version stops at {descriptors}, for {size}, but those before 3.1 do not. {fix}"
        )),
        Some(Cap { setting: Some(setting), .. }) => (total >= (1u64 << 30) as f64)
            .then(|| format!("{config} has `{setting}`, and {cost}: {size} in all. Lower it.")),
    }
}
