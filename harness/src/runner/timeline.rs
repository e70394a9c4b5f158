//! Plays the phases: each trial injects its faults on time, heals them, and settles.

use std::{cell::Cell, collections::HashMap, rc::Rc, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{partner::Partner, session::Session, settle::Settler, verify};
use crate::{
    fault::Injection,
    history::{Event, Micros},
    scenario::{Occurrence, Phase, Plan, derive_seed},
};

/// At one instant, healing comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Heal,
    Inject,
}

/// The error says why the remaining phases were not played.
pub async fn play(session: &mut Session, mut partner: Option<Partner>) -> Result<(), String> {
    let plan = Rc::new(session.cluster.run.plan.clone());
    let is_served = Cell::new(true);
    for (index, phase) in plan.scenario.phases.iter().enumerate() {
        for trial in 1..=phase.repeat {
            if let Some(partner) = &mut partner {
                partner.await_turn(&mut session.loads).await;
            }
            session.loads.enter(&phase.name).await.map_err(|error| format!("{error:#}"))?;
            play_trial(session, &Settler::new(session, &is_served), &plan, index, trial).await?;
        }
    }
    if let Some(partner) = &mut partner {
        partner.await_end(&mut session.loads).await;
    }
    Ok(())
}

async fn play_trial(
    session: &Session,
    settler: &Settler<'_>,
    plan: &Rc<Plan>,
    index: usize,
    trial: u32,
) -> Result<(), String> {
    let Session { cluster, loads, programs, .. } = session;
    let recorder = &cluster.run.recorder;
    let phase = &plan.scenario.phases[index];
    let start = Instant::now();
    let end = start + phase.length.0;
    recorder.record(Event::Trial { t: recorder.at(start.into()), phase: index, trial });
    session.faults.set_time_is_up(false);
    let time_is_up = async {
        sleep_until(end).await;
        session.faults.set_time_is_up(true);
        recorder.record(Event::Settling { t: recorder.now() });
        Ok(())
    };
    let faults = async {
        let Some(lifted) = inject_and_heal(session, plan, index, trial, start).await else {
            return Ok(None);
        };
        // Recovery counts from here, which may be long before the trial's time is up.
        settler.recover(phase, lifted, end).await.map(|()| Some(lifted))
    };
    let ((), lifted) = tokio::try_join!(biased; time_is_up, faults)?;
    settler.settle(phase, lifted).await?;

    let is_last = index + 1 == plan.scenario.phases.len() && trial == phase.repeat;
    loads.pause_changes(!phase.verify.is_empty());
    tokio::join!(programs.settle(lifted, is_last), loads.converged());
    verify::run(&cluster.run, Some(index)).await;
    loads.pause_changes(false);
    Ok(())
}

/// Returns when the last fault was lifted, if there was one.
async fn inject_and_heal(
    session: &Session,
    plan: &Rc<Plan>,
    index: usize,
    trial: u32,
    start: Instant,
) -> Option<Micros> {
    let phase = &plan.scenario.phases[index];
    let mut handles = HashMap::new();
    for (time, action, Occurrence { at, instance, until }) in schedule(phase) {
        sleep_until(start + time).await;
        if action == Action::Inject {
            let fault = &phase.faults[instance.0];
            let is_timed = fault.when.is_none();
            let injection = Injection {
                kind: fault.kind.clone(),
                plan: plan.clone(),
                at: is_timed.then_some(at.into()),
                when: fault.when.clone(),
                length: if is_timed {
                    until.map(|until| until - at)
                } else {
                    fault.length.map(|length| length.0)
                },
                seed: derive_seed(plan.seed(), &format!("fault {index} {trial} {instance:?}")),
            };
            handles.insert(instance, session.faults.inject(injection));
        } else {
            session.faults.heal(&handles[&instance]);
        }
    }
    let mut lifted = None;
    for handle in handles.values() {
        lifted = lifted.max(handle.over().await.lifted.or(Some(session.cluster.run.recorder.now())));
    }
    lifted
}

fn schedule(phase: &Phase) -> Vec<(Duration, Action, Occurrence)> {
    let mut actions = Vec::new();
    for occurrence in phase.occurrences() {
        actions.push((occurrence.at, Action::Inject, occurrence));
        actions.extend(occurrence.until.map(|until| (until, Action::Heal, occurrence)));
    }
    actions.sort();
    actions
}

#[cfg(test)]
mod tests {
    use super::{Action::*, *};

    #[test]
    fn faults_repeat_to_the_trials_end_and_heal_by_then() {
        let phase = serde_json::json!({"for": "5s", "faults": [
            {"freeze": {"node": "cp1"}, "at": "1s", "for": "3s", "every": "3s"},
            {"move_leader": {}, "at": "4s"},
        ]});
        let actions = schedule(&serde_json::from_value(phase).unwrap());
        let actions: Vec<_> =
            actions.into_iter().map(|(at, action, fault)| (at.as_secs(), action, fault.instance)).collect();
        assert_eq!(
            actions,
            [
                (1, Inject, (0, 0)),
                (4, Heal, (0, 0)),
                (4, Inject, (0, 1)),
                (4, Inject, (1, 0)),
                (5, Heal, (0, 1))
            ]
        );
    }
}
