//! How long a pair plays each phase, and in how many turns.

use std::time::Duration;

use crate::scenario::{Fault, FaultKind, Phase, Time};

const TURN: Duration = Duration::from_secs(1);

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
pub fn trials(phases: [&Phase; 2], steady: Duration, takes_turns: bool) -> (Time, u32) {
    let Phase { length, repeat, .. } = *phases[0];
    if !phases.into_iter().all(is_steady) {
        return (length, repeat);
    }
    if phases.iter().any(|phase| !phase.faults.is_empty() || !phase.verify.is_empty()) {
        let repeat = repeat.min(steady.div_duration_f64(length.0) as u32).max(1);
        return (Time(length.0.min(steady)), repeat);
    }
    let whole = (length.0 * repeat).min(steady);
    let turn = std::env::var("TURN").map_or(TURN, |turn| Duration::from_millis(turn.parse().unwrap()));
    let turns = if takes_turns { whole.div_duration_f64(turn).ceil() as u32 } else { 1 };
    (Time(Duration::from_micros(whole.as_micros() as u64 / u64::from(turns))), turns)
}
