//! Plays a workload, again and again in one cluster: with no fault, with its own faults, or with a hunt's.

mod activity;
mod hunt;
mod origin;
mod rest;
mod steps;

use std::{
    collections::BTreeSet,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    rc::Rc,
    sync::mpsc,
};

use anyhow::Result;

pub use self::hunt::HuntOrder;
use self::{activity::Activity, origin::Origin};
use super::{session::Session, verify};
use crate::{
    cluster::Tracker,
    fault::{FaultHandle, Injection},
    history::{Event, Micros, Obstacle, PlanName, Played, Recorder},
    judge::workload::{LEARNING_PLAYS, Plays, Script},
    scenario::{Fault, Node, Plan, WorkloadStep, derive_seed},
};

/// Of what the programs printed in a play.
const LOG_LINES: usize = 40;
const LOG_BYTES: u64 = 12 << 10;

/// How long a play gives the program.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    /// Nothing is known yet that it could be held to.
    Learning,
    Quick,
    Patient,
}

/// Why a play goes no further.
enum Stop {
    Stuck(Obstacle, String),
    Differs,
}

struct Player<'a> {
    session: &'a Session,
    plan: Rc<Plan>,
    recorder: Recorder,
    events: mpsc::Receiver<Event>,
    plays: Plays,
    tracker: Tracker,
    activity: Activity,
    /// What the programs watch once they have started. None if they send nothing until there is work.
    usual_watches: Option<BTreeSet<String>>,
    /// Of the play that is under way.
    manner: Manner,
    faults: Vec<(Fault, FaultHandle)>,
    was_slow: bool,
    /// For a control: a step, and the age that the play must have after it.
    linger: Option<(usize, Micros)>,
}

/// `events` are those since before the programs started.
pub async fn play(session: &Session, events: mpsc::Receiver<Event>, hunt: Option<&HuntOrder>) -> Result<()> {
    let run = &session.cluster.run;
    let mut player = Player {
        session,
        plan: Rc::new(run.plan.clone()),
        recorder: run.recorder.clone(),
        events,
        plays: Plays::new(&run.plan.scenario),
        tracker: Tracker::start(&session.cluster).await?,
        activity: Activity::default(),
        usual_watches: None,
        manner: Manner::Learning,
        faults: Vec::new(),
        was_slow: false,
        linger: None,
    };
    let origin = &mut player.find_origin().await?;
    let script = player.plays.script();
    let has_faults = script.iter().any(|(number, _)| number.is_none());
    let learning = if has_faults || hunt.is_some() { LEARNING_PLAYS } else { 1 };
    for number in 1..=learning {
        run.recorder.stage(format!("playing the workload with no fault, {number} of {learning}"));
        if !player.play_without_faults(origin, Manner::Learning).await? {
            return Ok(());
        }
    }
    if let Some(order) = hunt {
        return player.hunt(origin, order).await;
    }
    if has_faults {
        run.recorder.stage("playing the workload with its faults");
        player.play(origin, &script, None, Manner::Patient).await?;
        player.control(origin).await?;
    }
    Ok(())
}

impl Player<'_> {
    /// False if that has shown that there is no use in going on.
    async fn play_without_faults(&mut self, origin: &mut Origin, manner: Manner) -> Result<bool> {
        let mut script = self.plays.script();
        script.retain(|(number, _)| number.is_some());
        self.play(origin, &script, None, manner).await?;
        Ok(self.plays.failure().is_none())
    }

    /// If the last play needs that, sees whether the workload still goes well with no fault.
    async fn control(&mut self, origin: &mut Origin) -> Result<bool> {
        let Some(play) = self.plays.all.last().filter(|play| self.plays.needs_control(play)) else {
            return Ok(true);
        };
        self.linger = play.last_change();
        self.recorder.stage("playing the workload with no fault again");
        let goes_well = self.play_without_faults(origin, Manner::Patient).await?;
        self.linger = None;
        if goes_well && self.plays.reference().has_odd_control {
            return self.play_without_faults(origin, Manner::Patient).await;
        }
        Ok(goes_well)
    }

    async fn play(
        &mut self,
        origin: &mut Origin,
        script: &Script,
        plan: Option<&PlanName>,
        manner: Manner,
    ) -> Result<()> {
        let Session { cluster, programs, faults, .. } = self.session;
        self.go_back_to(origin).await?;
        self.manner = manner;
        self.was_slow = false;
        let logs = programs.logs();
        let trial = self.plays.all.len() as u32 + 1;
        self.recorder.record(Event::Trial { t: self.recorder.now(), phase: 0, trial });
        let has_faults = script.iter().any(|(number, _)| number.is_none());
        let steps = script.iter().filter(|_| has_faults).map(|(_, step)| serde_json::to_value(step));
        self.recorder.played(Played::Began {
            steps: steps.collect::<Result<_, _>>()?,
            plan: plan.cloned(),
            quick: manner == Manner::Quick,
        });
        programs.start_afresh(&origin.data).await?;

        let mut played = self.play_steps(script).await;
        if played.is_ok()
            && let Some(exit) = verify::run(&cluster.run, None).await.filter(|exit| exit.status != 0)
        {
            played = Err(Stop::Stuck(Obstacle::Verify, format!("it {exit}")));
        }
        if let Err(Stop::Stuck(on, text)) = &played {
            self.recorder.played(Played::Stuck { on: *on, text: text.clone() });
        }
        faults.heal_all().await;
        self.faults.clear();
        self.recorder.record(Event::Settling { t: self.recorder.now() });
        self.recorder.played(Played::Ended {
            whole: played.is_ok(),
            slow: self.was_slow,
            log: printed_since(&logs),
        });
        self.hear();
        Ok(())
    }

    async fn play_steps(&mut self, script: &Script) -> Result<(), Stop> {
        self.activity.begin_play(self.recorder.now());
        self.rest(0, true).await?;
        let mut done = 0;
        for (index, (number, step)) in script.iter().enumerate() {
            let later = &script[index + 1..];
            // The objects are compared when the step's waits have ended too.
            let waits = later
                .iter()
                .filter(|(number, _)| number.is_some())
                .take_while(|(_, step)| step.wait.is_some());
            done = number.unwrap_or(done);
            let last = waits.filter_map(|(number, _)| *number).last().unwrap_or(done);
            match step {
                WorkloadStep { inject: Some(fault), .. } => self.inject(fault, index).await,
                WorkloadStep { heal: Some(_), .. } => self.heal(last).await?,
                _ => self.take_step(done, step, last).await?,
            }
            let goes_on = later.first().is_some_and(|(_, next)| next.wait.is_some() || next.heal.is_some());
            if !goes_on && (step.inject.is_none() || later.is_empty()) {
                self.rest(last, last == done).await?;
            }
        }
        if self.is_held() {
            self.heal(done).await?;
            self.rest(done, true).await?;
        }
        Ok(())
    }

    async fn inject(&mut self, fault: &Fault, index: usize) {
        let handle = self.session.faults.inject(Injection {
            kind: fault.kind.clone(),
            plan: self.plan.clone(),
            at: None,
            when: fault.when.clone(),
            length: fault.length.map(|length| length.0),
            seed: derive_seed(self.plan.seed(), &format!("workload {index}")),
        });
        // A step of a sequence may wait for a request that only a later step brings about.
        if fault.aimed_at().is_empty() {
            handle.injected().await
        } else {
            handle.armed().await
        };
        self.faults.push((fault.clone(), handle));
    }

    /// Lets the program do what the faults make it do, and ends them.
    async fn heal(&mut self, step: usize) -> Result<(), Stop> {
        self.rest(step, false).await?;
        self.session.faults.heal_all().await;
        self.activity.touch(self.recorder.now());
        Ok(())
    }

    /// Takes in the events so far.
    fn hear(&mut self) {
        for event in self.events.try_iter() {
            self.plays.take(&event);
            self.activity.take(&event);
        }
    }
}

/// The end of what each replica has added to its log, which had that length.
fn printed_since(logs: &[(Node, PathBuf, u64)]) -> Vec<String> {
    let tail = |file: &Path, length: u64| -> std::io::Result<Vec<u8>> {
        let mut file = File::open(file)?;
        file.seek(SeekFrom::Start(length.max(file.metadata()?.len().saturating_sub(LOG_BYTES))))?;
        let mut bytes = Vec::new();
        file.take(LOG_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let of_replica = |(node, file, length): &(Node, PathBuf, u64)| {
        let text = String::from_utf8_lossy(&tail(file, *length).unwrap_or_default()).into_owned();
        let name = if logs.len() > 1 { format!("{node}: ") } else { String::new() };
        let earlier = text.lines().count().saturating_sub(LOG_LINES);
        text.lines().skip(earlier).map(|line| format!("{name}{line}")).collect::<Vec<_>>()
    };
    logs.iter().flat_map(of_replica).collect()
}
