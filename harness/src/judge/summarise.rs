//! From a run to its summary.

use serde_json::{Map, Value};

use super::{FaultRecord, Run, Scope, Verdict, summary::*};
use crate::{
    history::{FORMAT, Micros},
    scenario::{Labels, Metric},
};

impl Run {
    pub fn summary(&self) -> Summary {
        let scenario = &self.start.scenario;
        let checks = self.check_results();
        let doubts = self.doubts(&checks);
        let floor = if doubts.is_empty() { Verdict::Pass } else { Verdict::Inconclusive };
        let phase = |index: usize| PhaseSummary {
            name: self.phase_name(index).to_owned(),
            trials: self.trial_count(index),
            metrics: self.metrics(Scope::Phase(index)),
        };
        let accuracy = self.accuracy();
        Summary {
            format: FORMAT,
            scenario: scenario.name.clone(),
            description: scenario.description.clone(),
            verdict: checks.iter().map(|check| check.verdict).fold(floor, Verdict::max),
            seed: scenario.seed.unwrap_or_default(),
            started: self.start.started.clone(),
            duration_s: self.last,
            command: self.start.command.clone(),
            settings: self.start.settings.clone(),
            vars: scenario.vars.clone(),
            setup: Setup {
                backend: self.start.backend.clone(),
                shaper: self.ready.as_ref().map(|(_, shaper)| shaper.clone()),
                ready_s: self.ready.as_ref().map(|(time, _)| *time),
                versions: self.start.versions.clone(),
                images: self.start.images.clone(),
                control_planes: scenario.cluster.control_planes,
                ip_family: scenario.cluster.ip_family,
                cores: self.start.cores,
            },
            metrics: self.metrics(Scope::Run),
            phases: self.phases().map(phase).collect(),
            faults: self.faults.values().map(|fault| self.fault_summary(fault)).collect(),
            checks,
            findings: self.findings(),
            doubts,
            caveats: self.all_caveats(&accuracy),
            accuracy,
        }
    }

    fn metrics(&self, scope: Scope) -> Metrics {
        let metrics = Metric::all().filter(|metric| scope == Scope::Run || !metric.is_whole_run_only());
        metrics
            .filter_map(|metric| {
                Some((metric.to_string(), self.measure(metric, &Labels::default(), scope)?.value.into()))
            })
            .collect()
    }

    fn fault_summary(&self, fault: &FaultRecord) -> FaultSummary {
        let flatten = |proof: &crate::history::Proof| -> Map<String, Value> {
            [("note".to_owned(), proof.note.clone().into())]
                .into_iter()
                .chain(proof.evidence.clone())
                .collect()
        };
        let mut evidence = fault.injected.as_ref().map(flatten).unwrap_or_default();
        evidence.extend(fault.healed.as_ref().map(|proof| ("healing".to_owned(), flatten(proof).into())));
        FaultSummary {
            kind: fault.kind.clone(),
            text: fault.text.clone(),
            phase: fault.trial.map(|trial| self.phase_name(trial.phase).to_owned()),
            trial: fault.trial.map(|trial| trial.number),
            at_s: fault.at,
            start_s: fault.start,
            end_s: fault.end,
            nodes: fault.nodes.clone(),
            confirmed: fault.is_confirmed(),
            evidence,
        }
    }

    fn accuracy(&self) -> Accuracy {
        let lateness = |quantile: f64| {
            (!self.lateness.is_empty()).then(|| Micros(self.lateness.value_at_quantile(quantile)))
        };
        let routes = self
            .faults
            .values()
            .filter_map(|fault| fault.injected.as_ref()?.evidence.get("routes")?.as_array())
            .flatten();
        let errors = routes.filter(|route| route["is_plain_delay"] == true).filter_map(|route| {
            Some(Micros::from_seconds(
                (route["measured_delay"].as_f64()? - route["asked_delay"].as_f64()?).abs(),
            ))
        });
        let total =
            |of: fn(&super::run::HostSecond) -> f64| Micros::from_seconds(self.host.iter().map(of).sum());
        Accuracy {
            send_lateness_p99_s: lateness(0.99),
            send_lateness_max_s: lateness(1.0),
            delay_error_s: errors.max(),
            starved_s: self.host.iter().filter(|second| self.is_starved_second(second)).count(),
            run_cpu_s: total(|second| second.inside),
            harness_cpu_s: total(|second| second.harness),
            outside_cpu_s: total(|second| second.outside),
        }
    }
}
