//! Waits for the programs to be done: until they are quiet and the objects are as expected, or it is clear that they
//! will not be.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Manner, Player, Stop};
use crate::{
    fault::FaultHandle,
    history::{Micros, Obstacle, Played},
    judge::workload::changed_field,
    programs::Absence,
    scenario::Fault,
};

const LOOK_EVERY: Duration = Duration::from_millis(25);
/// The quiet that is enough where the objects are as they were with no fault, and nothing has disturbed the program.
const BRIEF: Duration = Duration::from_millis(300);
/// The defaults of `hunt.quiet` and `hunt.patience`.
const QUIET: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(15);
/// The patience while a request that failed has not been sent again. kopf does so after 60 s.
const RETRY: Duration = Duration::from_secs(70);
/// How long things may go on changing, beyond twice the time that they took with no fault.
const RESTLESS: Duration = Duration::from_secs(30);
const RESTLESS_IF_QUICK: Duration = Duration::from_secs(10);
/// How long a program may be away in all, which includes waiting for a dead holder's lease to run out.
const ABSENCE: Duration = Duration::from_secs(90);
/// How long one that is ready may take to watch all that it watches as a rule.
const WARM_UP: Duration = Duration::from_secs(10);
/// A request that has waited this long is still being worked on.
const UNDER_WAY: Micros = Micros(200_000);

/// One wait for the programs, in the steps up to a rest.
pub(super) struct Vigil {
    /// How long the programs must do nothing to count as quiet.
    quiet: Duration,
    /// How long those steps took with no fault.
    pub usual: Duration,
    began: Micros,
    looked: Instant,
    /// The time in which a fault or a start has kept them from their work, and how much of that was for each reason.
    excused: Duration,
    absent: Duration,
    cold: Duration,
}

impl Player<'_> {
    pub(super) fn vigil(&self, step: usize) -> Vigil {
        let (usual, pause) = self.plays.reference().times(step);
        let [usual, pause] = [usual, pause].map(Duration::from);
        let quiet =
            self.plan.scenario.hunt.quiet.map_or(QUIET, |quiet| quiet.0).max(pause + pause.min(2 * QUIET));
        let [excused, absent, cold] = [Duration::ZERO; 3];
        Vigil { quiet, usual, began: self.recorder.now(), looked: Instant::now(), excused, absent, cold }
    }

    /// Whether a fault is in force that only `heal` ends.
    pub(super) fn is_held(&self) -> bool {
        self.faults.iter().any(|(fault, handle)| {
            fault.kind.lasts()
                && fault.length.is_none()
                && !handle.is_over()
                && handle.progress.borrow().is_in_force
        })
    }

    /// Takes in what has happened, and says whether any object has changed.
    pub(super) async fn look(&mut self, vigil: &mut Vigil) -> Result<bool, Stop> {
        sleep(LOOK_EVERY).await;
        let updates = self.tracker.refresh().await;
        self.hear();
        let now = self.recorder.now();
        for update in updates.iter().flatten() {
            let field =
                changed_field(&update.name, &update.before, &update.after, &self.plan.scenario.hunt.mask);
            field.into_iter().for_each(|field| self.activity.changed(field, now));
        }

        let elapsed = std::mem::replace(&mut vigil.looked, Instant::now()).elapsed();
        let is_faulted = self.faults.iter().any(|(fault, handle)| {
            let is_timed = !fault.kind.lasts() || fault.length.is_some();
            let progress = handle.progress.borrow();
            is_timed && !handle.is_over() && (progress.is_in_force || !progress.is_armed)
        });
        let unreadable = updates.as_ref().err().filter(|_| !self.is_held());
        let unreadable = unreadable
            .map(|error| Absence { why: format!("an object cannot be read: {error:#}"), is_final: false });
        let absence = self.session.programs.absence().or(unreadable);
        let is_cold = self.usual_watches.as_ref().is_some_and(|usual| {
            vigil.cold < WARM_UP && self.activity.watched().is_none_or(|watched| !watched.is_superset(usual))
        });
        match &absence {
            Some(Absence { why, is_final }) if *is_final || vigil.absent > ABSENCE => {
                return Err(Stop::Stuck(Obstacle::Program, why.clone()));
            }
            _ if is_faulted => {}
            Some(_) => vigil.absent += elapsed,
            None if is_cold => vigil.cold += elapsed,
            None => {}
        }
        if is_faulted || absence.is_some() || is_cold {
            vigil.excused += elapsed;
            self.activity.touch(now);
        }
        let mut ledgers = self.session.programs.replicas().filter_map(|replica| replica.ledger.as_ref());
        if ledgers.any(|ledger| ledger.has_open_since(now - UNDER_WAY)) {
            self.activity.touch(now);
        }
        Ok(updates.is_ok_and(|updates| !updates.is_empty()))
    }

    fn idle(&self) -> Duration {
        (self.recorder.now() - self.activity.last).into()
    }

    fn retry_patience(&self) -> Duration {
        self.plan.scenario.hunt.patience.map_or(RETRY, |patience| patience.0)
    }

    /// For how long the programs may do nothing while things are wrong.
    fn patience(&self, vigil: &Vigil, manner: Manner) -> Duration {
        match manner {
            Manner::Learning => vigil.quiet,
            Manner::Quick => vigil.quiet + QUIET / 2,
            Manner::Patient if self.activity.awaits_retry() => vigil.quiet + self.retry_patience(),
            Manner::Patient => {
                vigil.quiet + self.plan.scenario.hunt.patience.map_or(PATIENCE, |patience| patience.0)
            }
        }
    }

    /// Whether they have gone on working for too long.
    fn is_restless(&self, vigil: &Vigil, manner: Manner) -> bool {
        let limit = match manner {
            Manner::Quick => RESTLESS_IF_QUICK,
            Manner::Patient if self.activity.failed_at.is_some() => RESTLESS + self.retry_patience(),
            _ => RESTLESS,
        };
        self.activity.last - vigil.began > (limit + 2 * vigil.usual + vigil.excused).into()
    }

    /// Whether it is time to give up on something that is still wrong.
    pub(super) fn gives_up(&self, vigil: &Vigil, manner: Manner) -> bool {
        self.idle() >= self.patience(vigil, manner) || self.is_restless(vigil, manner)
    }

    pub(super) fn note_slowness(&mut self, vigil: &Vigil) {
        self.was_slow |= self.gives_up(vigil, Manner::Quick);
    }

    /// A retry that comes late may undo what has been done since. And a control waits as long as the play that it is for
    /// took to go wrong, since time alone may have done that.
    fn earliest_end(&self, step: usize, vigil: &Vigil) -> Micros {
        let is_last = step == self.plan.scenario.plain_steps().len();
        let retried =
            self.activity.failed_at.filter(|_| is_last).map(|failed| failed + (3 * vigil.quiet).into());
        let aged = self.linger.filter(|(after, _)| *after == step).zip(self.plays.all.last());
        retried.max(aged.map(|((_, age), play)| play.start + age + BRIEF.into())).unwrap_or_default()
    }

    /// Waits until the programs are quiet after a step. Unless a fault still holds, the objects are then recorded and compared.
    pub(super) async fn rest(&mut self, step: usize, may_compare: bool) -> Result<(), Stop> {
        let mut vigil = self.vigil(step);
        let mut verdict = None;
        let is_right = loop {
            if self.look(&mut vigil).await.inspect_err(|_| self.record_objects(step))? {
                verdict = None;
            }
            let reference = self.plays.reference();
            let is_right = *verdict.get_or_insert_with(|| {
                reference.knows(step) && reference.differences(step, &self.tracker.objects()).is_empty()
            });
            let is_awaited = |(_, handle): &(Fault, FaultHandle)| {
                !handle.is_over() && handle.progress.borrow().injected.is_none() && !self.is_held()
            };
            let needed = if !is_right && may_compare && !self.is_held() && reference.knows(step) {
                self.note_slowness(&vigil);
                self.patience(&vigil, self.manner)
            } else if self.activity.awaits_retry() && self.activity.is_disturbed {
                2 * vigil.quiet
            } else if !is_right || self.activity.is_disturbed || self.faults.iter().any(is_awaited) {
                vigil.quiet
            } else {
                BRIEF.min(vigil.quiet)
            };
            let is_due = self.recorder.now() >= self.earliest_end(step, &vigil);
            if (is_due && self.idle() >= needed) || self.is_restless(&vigil, self.manner) {
                break is_right;
            }
        };
        if !may_compare || self.is_held() {
            return Ok(());
        }
        self.record_objects(step);
        let differs = !is_right && self.plays.reference().knows(step) && self.manner != Manner::Learning;
        if differs && self.plays.all.last().is_some_and(|play| play.has_faults()) {
            return Err(Stop::Differs);
        }
        if self.is_restless(&vigil, self.manner) {
            let why = match &self.activity.last_change {
                Some(field) => {
                    format!("{field} keeps changing. If it is meant to, add \"{field}\" to `hunt.mask`")
                }
                None => "it keeps sending new requests".to_owned(),
            };
            return Err(Stop::Stuck(Obstacle::NeverQuiet, why));
        }
        Ok(())
    }

    pub(super) fn record_objects(&mut self, step: usize) {
        let pause = self.activity.rested();
        self.recorder.played(Played::Rested { step, objects: self.tracker.objects(), pause });
    }
}
