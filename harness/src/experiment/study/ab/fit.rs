//! Fits a scenario to a comparison: how its two runs share the host, and how long they play each phase.

use std::time::Duration;

use super::{Ab, Pairing};
use crate::{
    experiment::{Prepared, study::Sides},
    provision::Capabilities,
    scenario::{Diagnostic, Fault, FaultKind, Percent, Phase, Problem, Time},
};

/// The host's speed changes even within a second, so the shorter a turn, the more alike the two sides find it.
const SHORTEST_TURN: f64 = 0.1;
const REQUESTS_A_TURN: f64 = 10.0;
/// Of a steady phase. A new pair of clusters tells more than a longer look at the same two.
const LEAST_SECONDS: f64 = 2.0;
const LEAST_REQUESTS: f64 = 200.0;

impl Ab {
    /// `pairing` is what the user has asked for, and with `is_whole` no phase is cut short.
    pub fn new(
        base: &Prepared,
        capabilities: Capabilities,
        sides: Sides,
        threshold: Percent,
        pairing: Option<Pairing>,
        is_whole: bool,
    ) -> Result<Self, Diagnostic> {
        let [a, b] = sides.settings().map(|setting| base.with(&[setting], 0));
        let [a, b] = [a?.plan.scenario, b?.plan.scenario];
        if a.plays_workload() || b.plays_workload() {
            let problem = Problem::new("this scenario has no phases to measure");
            return Err(problem.hint("for its workload, use `chaos hunt`").in_file(&base.source.label, ""));
        }
        let outline = |phase: &Phase| (phase.name.clone(), phase.length, phase.repeat);
        if !a.phases.iter().map(outline).eq(b.phases.iter().map(outline)) {
            let problem = Problem::new(
                "the sides' phases differ in their names, `for` or `repeat`, so they make no pairs",
            );
            return Err(problem.hint("`chaos sweep` can vary those").in_file("--vary", ""));
        }

        // A program of the user's cannot be told to wait for its turn, and may do anything at any time.
        let has_programs = a.self_timed().chain(b.self_timed()).next().is_some();
        let is_only_one = !capabilities.allows_pairs();
        let pairing = match pairing {
            None | Some(Pairing::Apart) if is_only_one => Pairing::Apart,
            Some(_) if is_only_one => {
                let problem = Problem::new("an attached cluster can be only one side at a time");
                return Err(problem.in_file("--pairing", ""));
            }
            Some(Pairing::Turns) if has_programs => {
                let problem = Problem::new("a program or an `exec` load cannot wait for its turn");
                return Err(problem.hint("use `at-once` or `apart`").in_file("--pairing", ""));
            }
            Some(pairing) => pairing,
            None if has_programs => Pairing::AtOnce,
            None => Pairing::Turns,
        };
        let rate = a.total_rate().min(b.total_rate());
        let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let most = if is_whole || has_programs {
            Duration::MAX
        } else {
            seconds(LEAST_SECONDS.max(LEAST_REQUESTS / rate))
        };
        // Each load sends as its turn begins, so a turn that is short for the slowest would raise its rate.
        let slowest = a.rates().chain(b.rates()).fold(f64::MAX, f64::min);
        let turn = seconds(SHORTEST_TURN.max(REQUESTS_A_TURN / rate).max(1.0 / slowest));
        let turn = (pairing == Pairing::Turns && !is_whole).then_some(turn);
        let phases = a.phases.iter().zip(&b.phases);
        let trials: Vec<_> = phases.map(|(a, b)| trials([a, b], most, turn)).collect();
        let is_in_parts =
            !a.phases.iter().map(|phase| (phase.length, phase.repeat)).eq(trials.iter().copied());
        Ok(Self { sides, threshold, pairing, trials, is_in_parts, has_same_load: a.load == b.load })
    }
}

/// Whether each second of it is planned like any other.
fn is_steady(phase: &Phase) -> bool {
    let holds_throughout = |fault: &Fault| {
        matches!(fault.kind, FaultKind::Netem(_) | FaultKind::SlowDisk(_))
            && fault.at.is_zero()
            && fault.length.is_none_or(|length| length.0 >= phase.length.0)
            && fault.every.is_none()
            && fault.when.is_none()
    };
    phase.faults.iter().all(holds_throughout)
}

/// The `for` and the `repeat` of one phase, which both sides have with the same.
fn trials(phases: [&Phase; 2], most: Duration, turn: Option<Duration>) -> (Time, u32) {
    let Phase { length, repeat, .. } = *phases[0];
    if !phases.into_iter().all(is_steady) {
        return (length, repeat);
    }
    // A fault must be confirmed and healed in each trial, and a command run after each.
    let is_bare = phases.iter().all(|phase| phase.faults.is_empty() && phase.verify.is_empty());
    let trial = length.0.min(turn.filter(|_| is_bare).unwrap_or(most));
    let trial = Duration::from_millis(trial.as_millis().max(1) as u64);
    (Time(trial), ((length.0 * repeat).min(most).div_duration_f64(trial).round() as u32).max(1))
}
