//! From a run to its summary.

use serde_json::{Map, Value, json};

use super::{
    FaultRecord, Run, Scope, Verdict, host::HostSecond, notes::Notes, summary::*, verdict::check_results,
};
use crate::{
    history::{FORMAT, Micros, Proof},
    scenario::{Labels, Metric, Statistic, UserProgram},
};

impl Run {
    pub fn summary(&self) -> Summary {
        let scenario = &self.start.scenario;
        let mut notes = Notes::default();
        self.add_notes(&mut notes);
        let checks = check_results(self, &mut notes);
        let floor = if notes.doubts.is_empty() { Verdict::Pass } else { Verdict::Inconclusive };
        let phase = |index: usize| PhaseSummary {
            name: self.phase_name(index).to_owned(),
            trials: self.timeline.trials_in(Scope::Phase(index)).count(),
            metrics: self.metrics(Scope::Phase(index), &Labels::default(), |_| true),
            apart: self.apart(Scope::Phase(index)),
            split: self.split(index),
        };
        let episodes = self.episodes();
        if !episodes.is_empty() {
            notes.caveats.extend(self.unobserved().map(|(_, sentence)| sentence));
        }
        Summary {
            format: FORMAT,
            rules: RULES,
            scenario: scenario.name.clone(),
            description: scenario.description.clone(),
            verdict: checks.iter().map(|check| check.verdict).fold(floor, Verdict::max),
            cut_short: self.timeline.cut_short().map(str::to_owned),
            seed: scenario.seed.unwrap_or_default(),
            started: self.start.started.clone(),
            duration_s: self.timeline.last,
            command: self.start.command.clone(),
            settings: self.start.settings.clone(),
            vars: scenario.vars.clone(),
            setup: Setup {
                backend: self.start.backend.clone(),
                shaper: self.timeline.ready.as_ref().map(|(_, shaper)| shaper.clone()),
                ready_s: self.timeline.ready.as_ref().map(|(time, _)| *time),
                versions: self.start.versions.clone(),
                images: self.start.images.clone(),
                control_planes: scenario.cluster.control_planes,
                external_etcd: scenario.cluster.etcd.external,
                ip_family: scenario.cluster.ip_family,
                cores: self.start.cores,
            },
            metrics: self.metrics(Scope::Run, &Labels::default(), |_| true),
            apart: self.apart(Scope::Run),
            phases: self.phases().map(phase).collect(),
            faults: self.fault_summaries(),
            checks,
            findings: notes.findings(self),
            episodes,
            slowest: self.slowest_traced(),
            doubts: notes.doubts.into_iter().collect(),
            caveats: notes.caveats.into_iter().collect(),
            accuracy: self.accuracy(),
        }
    }

    fn metrics(&self, scope: Scope, labels: &Labels, is_wanted: impl Fn(Metric) -> bool) -> Metrics {
        let metrics = Metric::all()
            .filter(|&metric| is_wanted(metric) && (scope == Scope::Run || !metric.is_whole_run_only()));
        metrics
            .filter_map(|metric| {
                Some((metric.to_string(), self.measure(metric, labels, scope)?.value.into()))
            })
            .collect()
    }

    fn apart(&self, scope: Scope) -> Apart {
        let of_program = |(name, keys): (&String, &UserProgram)| {
            let is_wanted = |metric: Metric| {
                metric.labels().contains(&"program") && (keys.record || !metric.is_of_requests())
            };
            (name.clone(), self.metrics(scope, &Labels::of_program(name), is_wanted))
        };
        let of_load = |labels: Labels| {
            let metrics = self
                .metrics(scope, &labels, |metric| metric.is_of_requests() || metric == Metric::Unconverged);
            Some((labels.load?, metrics))
        };
        Apart {
            programs: self.start.scenario.programs.iter().map(of_program).collect(),
            loads: self.judged_apart().into_iter().filter_map(of_load).collect(),
        }
    }

    fn fault_summaries(&self) -> Vec<FaultSummary> {
        let ids: Vec<u32> = self.faults.iter().map(|fault| fault.id).collect();
        let index = |id: u32| ids.binary_search(&id).ok();
        let summary = |fault: &FaultRecord| FaultSummary {
            step_of: fault.parent.and_then(index),
            ..self.fault_summary(fault)
        };
        let mut summaries: Vec<FaultSummary> = self.faults.iter().map(summary).collect();
        for (place, stats) in
            self.step_costs().into_iter().filter_map(|(step, stats)| Some((index(step.id)?, stats)))
        {
            let slowest_s = stats.figure(Statistic::Max).map(|figure| figure.value);
            summaries[place].cost =
                Some(Cost { requests: stats.count, errors: stats.errors, stalled: stats.stalled, slowest_s });
        }
        summaries
    }

    fn fault_summary(&self, fault: &FaultRecord) -> FaultSummary {
        let flatten = |proof: &Proof| -> Map<String, Value> {
            [("note".to_owned(), proof.note.clone().into())]
                .into_iter()
                .chain(proof.evidence.clone())
                .collect()
        };
        let mut evidence = fault.injected.as_ref().map(flatten).unwrap_or_default();
        evidence.extend(fault.held.map(|held| ("held_s".to_owned(), json!(held))));
        evidence.extend(fault.planned_length.map(|planned| ("planned_s".to_owned(), json!(planned))));
        evidence.extend(fault.healed.as_ref().map(|proof| ("healing".to_owned(), flatten(proof).into())));
        FaultSummary {
            kind: fault.kind.clone(),
            text: fault.text.clone(),
            phase: fault.trial.map(|trial| self.phase_name(trial.phase).to_owned()),
            trial: fault.trial.map(|trial| trial.number),
            at_s: fault.at,
            start_s: fault.start,
            end_s: fault.end.or(fault.done()),
            nodes: fault.nodes.clone(),
            confirmed: fault.is_confirmed(),
            evidence,
            step_of: None,
            cost: None,
        }
    }

    pub(super) fn accuracy(&self) -> Accuracy {
        let host = &self.host;
        let lateness = |quantile: f64| {
            (!host.lateness.is_empty()).then(|| Micros(host.lateness.value_at_quantile(quantile)))
        };
        let errors = self.faults.iter().flat_map(FaultRecord::delay_errors);
        let total = |of: fn(&HostSecond) -> f64| Micros::from_seconds(host.seconds.iter().map(of).sum());
        Accuracy {
            send_lateness_p99_s: lateness(0.99),
            send_lateness_max_s: lateness(1.0),
            delay_error_s: errors.map(|error| Micros::from_seconds(error.abs())).max(),
            starved_s: host.seconds.iter().filter(|second| second.is_starved).count(),
            run_cpu_s: total(|second| second.inside),
            harness_cpu_s: total(|second| second.harness),
            outside_cpu_s: total(|second| second.outside),
        }
    }
}
