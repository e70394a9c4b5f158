//! What went wrong with the experiment itself, and how much of a figure each such accident could have caused.

use std::ops::Range;

use super::{FaultRecord, Run, Sample, Scope, spans::Spans};
use crate::history::{Micros, Outcome};

/// How far the effect of a starved second or of a stop may reach beyond it.
const MARGIN: Micros = Micros::SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Accident {
    #[error("the harness itself was stopped")]
    Stopped,
    #[error("a fault was not confirmed")]
    Unconfirmed,
    #[error("the run was cut short")]
    CutShort,
    #[error("other processes starved the run")]
    Starved,
    #[error("the harness itself was behind")]
    Behind,
}

/// What to leave out of a figure, to see whether the check would have been missed anyway.
#[derive(Default)]
pub struct Pardon {
    /// Time that may have been lost to the accident. That explains slowness and timeouts, and no refusal.
    slowed: Spans,
    /// Time in which it may have caused anything.
    void: Spans,
    /// The part of the scope that was not played, as a multiple of the part that was.
    pub unplayed: f64,
    /// After this, requests were given up early.
    hurried: Option<Micros>,
}

impl Accident {
    pub const ALL: [Self; 5] =
        [Self::Stopped, Self::Unconfirmed, Self::CutShort, Self::Starved, Self::Behind];

    /// Whether the cluster was spared some of what was planned, so that a sound run might have gone worse.
    pub fn spares_the_cluster(self) -> bool {
        matches!(self, Self::Stopped | Self::Unconfirmed | Self::CutShort)
    }

    pub fn befell(self, run: &Run, scope: Scope) -> bool {
        let Some(window) = run.timeline.window(scope) else { return false };
        let played = run.timeline.played();
        match self {
            Self::Stopped => {
                run.host.stops_in(window.start.max(played.start)..window.end.min(played.end)).next().is_some()
            }
            Self::Unconfirmed => run.faults.within(scope).any(|fault| !fault.is_confirmed()),
            Self::CutShort => window.end == Micros::FOREVER && run.timeline.cut_short().is_some(),
            Self::Starved => run.host.seconds_in(window).any(|second| second.is_starved),
            Self::Behind => run.host.behind.touches(&window),
        }
    }
}

impl Pardon {
    pub fn of(accidents: &[Accident], run: &Run, scope: Scope) -> Self {
        let mut pardon = Self::default();
        for accident in accidents {
            match accident {
                Accident::Stopped => {
                    // The backlog, and peers that the harness's own shaper cut off, trouble the rest of the trial.
                    for stop in run.host.stops_in(run.timeline.played()) {
                        pardon.forgive(stop.start..run.timeline.trial_end(stop.end).max(stop.end + MARGIN));
                    }
                }
                Accident::Unconfirmed => {
                    run.faults.within(scope).for_each(|fault| pardon.add_fault(fault, run))
                }
                Accident::CutShort => {
                    pardon.unplayed = unplayed(run, scope);
                    pardon.hurried = Some(run.timeline.load_ended());
                }
                Accident::Starved => {
                    for second in run.host.seconds.iter().filter(|second| second.is_starved) {
                        pardon.slowed.add(second.span().start - MARGIN..second.t + MARGIN);
                    }
                }
                Accident::Behind => run.host.behind.iter().for_each(|span| pardon.slowed.add(span)),
            }
        }
        pardon
    }

    fn forgive(&mut self, span: Range<Micros>) {
        self.slowed.add(span.clone());
        self.void.add(span);
    }

    /// A fault that did too little makes nothing worse. One that did too much, or went on, may have.
    fn add_fault(&mut self, fault: &FaultRecord, run: &Run) {
        let trial_end = fault.trial.map_or(Micros::FOREVER, |trial| run.timeline.trial_end(trial.start));
        let was_refuted = fault.injected.as_ref().is_some_and(|proof| !proof.confirmed);
        if was_refuted && fault.delay_errors().any(|error| error > 0.001) {
            self.slowed.add(fault.start..fault.end.unwrap_or(trial_end));
        }
        // A process that does not come back is the cluster's own failure.
        let is_ours_to_lift = !matches!(fault.kind.as_str(), "kill" | "freeze" | "power_off" | "sequence");
        if is_ours_to_lift && fault.healed.as_ref().is_some_and(|proof| !proof.confirmed) {
            self.forgive(fault.end.unwrap_or(fault.start)..trial_end);
        }
    }

    /// The sample as it would at best have been.
    pub fn mend(&self, sample: Sample) -> Sample {
        let outcome = if self.explains(&sample) { Outcome::Ok } else { sample.outcome };
        let lost =
            if self.voids(&sample.span()) { sample.latency() } else { self.slowed.overlap(&sample.span()) };
        let mut mended = sample.with_latency(sample.latency() - lost);
        mended.outcome = outcome;
        mended
    }

    /// Whether the accident could have kept it from succeeding.
    fn explains(&self, sample: &Sample) -> bool {
        let was_hurried =
            sample.outcome.is_unanswered() && self.hurried.is_some_and(|since| sample.end >= since);
        let was_slowed = sample.is_stalled() && self.took_half_of(&sample.span());
        self.voids(&sample.span()) || was_hurried || was_slowed
    }

    /// Whether the accident could be why a deadline at the end of this time was missed.
    pub fn took_half_of(&self, span: &Range<Micros>) -> bool {
        2 * self.slowed.overlap(span).0 >= (span.end - span.start).0
    }

    /// What is left of an outage. It lasted at least from the first to the last failure that has no excuse.
    pub fn shorten<'a>(&self, outage: Range<Micros>, samples: impl Iterator<Item = &'a Sample>) -> Micros {
        let unexplained = samples.filter(|sample| sample.outcome.is_failure() && !self.explains(sample));
        let proven = unexplained.fold(Micros::FOREVER..Micros(0), |proven, sample| {
            proven.start.min(sample.end)..proven.end.max(sample.due())
        });
        let length = outage.end - outage.start;
        (length - self.slowed.overlap(&outage)).max(proven.end - proven.start).min(length)
    }

    /// Whether something that a timeout sets off, such as an election, may be the accident's doing.
    pub fn slows(&self, span: &Range<Micros>) -> bool {
        self.slowed.touches(span)
    }

    pub fn voids(&self, span: &Range<Micros>) -> bool {
        self.void.touches(span)
    }
}

fn unplayed(run: &Run, scope: Scope) -> f64 {
    let phases = &run.start.scenario.phases;
    let in_scope = phases.iter().enumerate().filter(|(index, _)| scope.includes(*index));
    let planned: f64 =
        in_scope.map(|(_, phase)| phase.length.0.as_secs_f64() * f64::from(phase.repeat)).sum();
    let played: f64 = run
        .timeline
        .trials_in(scope)
        .map(|trial| {
            (run.timeline.load_ended() - trial.start).min(phases[trial.phase].length.0.into()).seconds()
        })
        .sum();
    (planned / played.max(1e-3) - 1.0).max(0.0)
}
