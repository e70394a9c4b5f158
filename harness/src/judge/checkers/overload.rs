//! Load that the cluster cannot carry: with no fault in force and no CPU to spare, most requests stall.

use super::Checker;
use crate::{
    history::{Micros, Outcome},
    judge::{Kind, Run, notes::Notes, spans::Spans},
};

const LEAST_SECONDS: usize = 2;
/// The share of the cores that the run must have used.
const BUSY: f64 = 0.6;
/// Clients work off an outage's backlog for a while, which is that outage's doing.
const AFTERMATH: Micros = Micros(15_000_000);

pub struct Overload;

impl Checker for Overload {
    fn notes(&self, run: &Run, notes: &mut Notes) {
        let faults = run.faults.iter().filter(|fault| fault.trial.is_some());
        let troubled: Spans =
            faults.map(|fault| fault.start..fault.end.unwrap_or(fault.start) + AFTERMATH).collect();
        let seconds = run.host.seconds_in(run.timeline.played());
        let suspect =
            seconds.filter(|second| run.host.use_by_run(second) >= BUSY && !troubled.touches(&second.span()));
        let answered = suspect.filter_map(|second| {
            let due = run.samples.due_in(second.span(), |series| series.kind == Kind::Request);
            let mut prompt = 0;
            let mut stalled = 0;
            // An apiserver that is overloaded refuses most requests at once, so a quick error is no good sign.
            for sample in due {
                stalled += usize::from(sample.is_stalled());
                prompt += usize::from(!sample.is_stalled() && sample.outcome == Outcome::Ok);
            }
            (stalled > prompt).then_some(prompt)
        });
        let answered: Vec<usize> = answered.collect();
        if answered.len() >= LEAST_SECONDS {
            notes.grave.push(format!(
                "The load's `rate` of {:.0}/s is too high for this cluster on this host: for {} s with no fault, the cores \
                 were busy and only {} requests a second succeeded within a second.",
                run.start.scenario.total_rate(),
                answered.len(),
                answered.iter().sum::<usize>() / answered.len()
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::judge::story::Story;

    #[test]
    fn stalls_are_laid_to_the_rate_only_where_the_cores_are_busy_and_no_fault_acts() {
        for (inside, has_fault, is_named) in [(1.9, false, true), (0.3, false, false), (1.9, true, false)] {
            let mut story = Story::checking("stalled == 0");
            story.requests(10.0, 300, 0.001, "error").requests(10.0, 300, 0.001, "error");
            story.requests(10.0, 300, 4.0, "ok").host(11.0, 0.0, inside).host(12.0, 0.0, inside);
            if has_fault {
                story.lasting("freeze", 0.0, 10.0, 14.0);
            }
            let findings = story.end().judge().fails_on("stalled == 0").0.findings.join("\n");
            assert_eq!(findings.contains("`rate` of 100/s is too high"), is_named, "{findings}");
        }
    }
}
