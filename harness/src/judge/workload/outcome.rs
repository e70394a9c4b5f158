//! What came of one play with faults.

use std::collections::BTreeSet;

use super::{Difference, Play, Plays, Stuck, routine::is_effective, step_title};
use crate::{
    history::{Micros, Obstacle, ProgramRequest},
    judge::words,
};

/// The requests that are shown before the first fault, and after it.
const BEFORE: usize = 6;
const AFTER: usize = 24;

#[derive(Clone, Debug)]
pub enum Outcome {
    Clean,
    /// It ended well, but more or fewer objects came and went, or requests were sent. Each line has its subject before it.
    Churn(Vec<(String, String)>),
    Broken(Trouble),
    /// It ended well, but a fault did not come about.
    NotFired(String),
    /// It shows nothing about its faults.
    Void(String),
}

#[derive(Clone, Debug)]
pub struct Trouble {
    /// The end of a sentence, with its full stop, and perhaps a program's lines below it.
    pub text: String,
    pub differences: Vec<Difference>,
    /// The same for troubles that look alike, whatever the objects' names and the step.
    pub(super) root: BTreeSet<String>,
}

impl Plays {
    pub fn outcome(&self, play: &Play) -> Outcome {
        let Some(ending) = &play.ending else { return Outcome::Void("it was cut short".to_owned()) };
        let Some((t, trouble)) = self.trouble(play) else {
            let flaw = play.faults.values().find_map(|fault| fault.flaw.clone());
            let mut churn = self.reference().churn(play);
            churn.extend(self.change_of_habit(play).map(|line| ("requests".to_owned(), line)));
            return match flaw {
                _ if !ending.is_whole => {
                    Outcome::Void("it was ended for a difference that varies by itself".to_owned())
                }
                None if play.faults.is_empty() => Outcome::NotFired("no fault began".to_owned()),
                Some(flaw) => Outcome::NotFired(flaw),
                None if churn.is_empty() => Outcome::Clean,
                None => Outcome::Churn(churn),
            };
        };
        let text = trouble.text.lines().next().unwrap_or_default().trim_end_matches('.');
        let mut begun = play.faults.values().filter(|fault| fault.t <= t);
        // A program may be kept from its work for as long as a fault lasts, and a hunt asks only what comes after.
        let is_held_up = play.plan.is_some()
            && play.stuck.as_ref().is_some_and(|stuck| matches!(stuck.on, Obstacle::Step | Obstacle::Wait))
            && begun.clone().any(|fault| fault.lifted.is_none_or(|lifted| lifted > t));
        if !begun.any(|fault| fault.is_confirmed) {
            Outcome::Void(format!("before any fault, {text}"))
        } else if is_held_up {
            Outcome::Void(format!("while the fault still held, {text}"))
        } else {
            Outcome::Broken(trouble)
        }
    }

    /// Whether a play with no fault must follow, to show that the faults are to blame.
    pub fn needs_control(&self, play: &Play) -> bool {
        match self.outcome(play) {
            Outcome::Broken(_) => !play.is_quick,
            outcome => matches!(outcome, Outcome::Void(_)),
        }
    }

    fn trouble(&self, play: &Play) -> Option<(Micros, Trouble)> {
        let mut compared =
            play.rests.iter().map(|rest| (rest, self.reference().differences(rest.step, &rest.objects)));
        let differing = compared.find(|(_, differences)| !differences.is_empty());
        let differences = differing.as_ref().map(|(_, differences)| differences.clone()).unwrap_or_default();
        let mut root: BTreeSet<String> = differences.iter().map(Difference::gist).collect();
        let (t, text) = match &play.stuck {
            Some(stuck @ Stuck { t, on, step, .. }) => {
                if root.is_empty() || *on == Obstacle::Program {
                    root = [format!("{on:?} {}", if *on == Obstacle::Program { 0 } else { *step })].into();
                }
                (*t, stuck.told(&self.scenario))
            }
            None => {
                let (rest, _) = differing?;
                let more = match differences.len() - 1 {
                    0 => String::new(),
                    more => format!(", with {}", words::count(more, "more difference")),
                };
                let steps = self.scenario.plain_steps();
                let is_wait = rest
                    .step
                    .checked_sub(1)
                    .and_then(|index| steps.get(index))
                    .is_some_and(|step| step.wait.is_some());
                let step = if is_wait {
                    format!("step {} (a wait)", rest.step)
                } else {
                    step_title(&self.scenario, rest.step)
                };
                (rest.t, format!("after {step}, {}{more}.", differences[0]))
            }
        };
        Some((t, Trouble { text, differences, root }))
    }

    /// The requests around a play's first fault, with its steps and faults among them, and the seconds from that fault.
    pub fn around_the_fault(&self, play: &Play) -> Vec<String> {
        let origin = play.faults.values().map(|fault| fault.t).min().unwrap_or(play.start);
        let named = play.requests.iter().filter(|(step, request)| {
            *step > 0 && request.call.as_ref().is_some_and(|call| !call.is_bookkeeping())
        });
        let mut requests: Vec<&ProgramRequest> = named.map(|(_, request)| request).collect();
        if requests.len() > BEFORE + AFTER {
            requests
                .retain(|request| is_effective(request) || request.status.is_none_or(|status| status >= 400));
        }
        let place = requests.partition_point(|request| request.t < origin);
        let shown = &requests[place.saturating_sub(BEFORE)..requests.len().min(place + AFTER)];
        let request = |request: &&ProgramRequest| {
            let answer = request.status.map(|status| status.to_string()).or(request.error.clone());
            let call = request.call.as_ref()?;
            let cached = if call.cached { " from a cache" } else { "" };
            Some((request.t, format!("{}: {call}{cached} → {}", request.replica, answer?)))
        };
        let steps = play.began.iter().map(|(number, t)| (*t, step_title(&self.scenario, *number)));
        let faults = play.faults.values().flat_map(|fault| {
            let lifted = fault.lifted.filter(|lifted| *lifted > fault.t);
            [(fault.t, format!("FAULT {}", fault.text))]
                .into_iter()
                .chain(lifted.map(|t| (t, "FAULT ends".to_owned())))
        });
        let mut lines: Vec<(Micros, String)> =
            shown.iter().filter_map(request).chain(steps).chain(faults).collect();
        lines.sort_by_key(|(t, _)| *t);
        lines
            .into_iter()
            .map(|(t, text)| format!("{:+8.3} s  {text}", t.seconds() - origin.seconds()))
            .collect()
    }
}
