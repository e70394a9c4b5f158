//! Whether a program that is at rest sends as many requests as it does with no fault. One in a hot loop sends far more,
//! and one whose worker has died may send none.

use super::{Play, Plays, Rest};
use crate::history::Micros;

/// At the end of a rest. It is shorter than the quiet after a fault.
const WINDOW: Micros = Micros(1_500_000);
/// In that time: the fewest requests that are polling, and the fewest that are a hot loop.
const POLLING: usize = 3;
const HOT: usize = 15;
/// A hot loop also has so many times the usual number.
const HOTTER: usize = 4;

impl Play {
    fn requests_since(&self, since: Micros) -> impl Iterator<Item = Micros> {
        let requests = self.requests.iter().map(|(_, request)| request);
        let own = requests.filter(|request| request.call.as_ref().is_some_and(|call| !call.is_bookkeeping()));
        own.map(|request| request.t).filter(move |t| *t >= since)
    }

    /// Those in the window. None if the program had work then.
    fn idle_requests(&self, rest: &Rest) -> Option<usize> {
        let window = rest.t - WINDOW..rest.t;
        let faults = self.faults.values().map(|fault| fault.lifted.unwrap_or(fault.t));
        let mut work =
            self.changes.iter().map(|change| change.t).chain(self.began.values().copied()).chain(faults);
        let is_idle = rest.step > 0 && !work.any(|t| window.contains(&t));
        is_idle.then(|| self.requests_since(window.start).filter(|t| *t < rest.t).count())
    }
}

impl Plays {
    /// A sentence on how its habits have changed since the play's first fault.
    pub(super) fn change_of_habit(&self, play: &Play) -> Option<String> {
        let first_fault = play.faults.values().map(|fault| fault.t).min()?;
        play.rests.iter().filter(|rest| rest.t > first_fault).find_map(|rest| {
            let own = play.idle_requests(rest)?;
            let usual =
                |other: &&Play| other.idle_requests(other.rests.iter().find(|one| one.step == rest.step)?);
            let usual: Vec<usize> = self.fault_free().iter().filter_map(usual).collect();
            let most = *usual.iter().max()?;
            let is_hot = own >= HOT && own > HOTTER * most;
            let is_silent =
                *usual.iter().min()? >= POLLING && play.requests_since(rest.t - WINDOW).next().is_none();
            let [own, most] = [own, most].map(|count| count as f64 / WINDOW.seconds());
            (is_hot || is_silent)
                .then(|| format!("with nothing to do, it sends {own:.0} requests a second, not {most:.0}"))
        })
    }
}
