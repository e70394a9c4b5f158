//! Histories of a workload's plays, most of which must not pass.

use serde_json::{Value, json};

use super::{Hunted, Next, Standing};
use crate::{
    history::Pattern,
    judge::{Verdict::*, story::Story},
};

const FAILURES: &str = "workload.failures == 0";

/// What happens in a play of the one step, in which the program makes a pod whose name is generated.
#[derive(Clone, Copy)]
pub struct Telling {
    /// Whether it was confirmed.
    pub fault: Option<bool>,
    pub plan: Option<&'static str>,
    pub quick: bool,
    pub slow: bool,
    pub is_idle: bool,
    pub colour: Option<&'static str>,
    pub extra_creates: usize,
    pub stuck: Option<&'static str>,
}

const WELL: Telling = Telling {
    fault: None,
    plan: None,
    quick: false,
    slow: false,
    is_idle: false,
    colour: None,
    extra_creates: 0,
    stuck: None,
};
pub const FAULTED: Telling = Telling { fault: Some(true), ..WELL };
pub const WRONG: Telling = Telling { colour: Some("blue"), ..FAULTED };

pub fn play(story: &mut Story, telling: Telling) -> &mut Story {
    let id = story.0.len();
    let t = 10.0 + id as f64 / 1000.0;
    let played = |story: &mut Story, what: Value| _ = story.at(t, "workload", json!({"what": what}));
    let steps = Vec::from_iter(telling.fault.map(|_| json!({"heal": "all"})));
    let plan = telling.plan.map(|text| json!({"pattern": "crash", "text": text}));
    played(story, json!({"began": {"steps": steps, "plan": plan, "quick": telling.quick}}));
    for verb in ["list", "watch"] {
        story.program_request(
            t,
            0.0,
            json!({"call": {"verb": verb, "resource": "pods", "cached": verb == "list"}}),
        );
    }
    played(story, json!({"step": {"number": 1}}));
    let name = format!("p-{id}");
    for call in [
        json!({"verb": "create", "resource": "pods", "name": name}),
        json!({"verb": "create", "resource": "events"}),
    ] {
        let status = if telling.is_idle && call["resource"] == "pods" { 403 } else { 201 };
        story.program_request(t, 0.0, json!({"call": call, "status": status}));
    }
    if let Some(confirmed) = telling.fault {
        story.at(
            t,
            "fault",
            json!({"id": id, "kind": "kill", "text": "a kill", "nodes": [], "lasts": false}),
        );
        story.at(
            t,
            "injected",
            json!({"id": id, "proof": {"confirmed": confirmed, "note": "it never came"}}),
        );
    }
    let object = format!("Pod a/{name}");
    for _ in 0..=telling.extra_creates {
        played(story, json!({"changed": {"resource": "pods", "object": object, "how": "created"}}));
    }
    let pod = json!({"metadata": {"name": name}, "colour": telling.colour.unwrap_or("red")});
    played(story, json!({"rested": {"step": 1, "objects": {object: pod}, "pause": 0}}));
    if let Some(on) = telling.stuck {
        played(story, json!({"stuck": {"on": on, "text": "it is stuck"}}));
    }
    let whole = telling.stuck.is_none() && telling.colour.is_none();
    played(story, json!({"ended": {"whole": whole, "slow": telling.slow, "log": []}}));
    story
}

pub fn learn(story: &mut Story) -> &mut Story {
    (0..3).fold(story, |story, _| play(story, WELL))
}

fn bare(keys: &str) -> Story {
    let workload = "[inject: {kill: {node: op}, for: 1s}, run: [sh]]";
    Story::new(&format!("{{programs: {{op: {{command: [sh], replicas: 2}}}}, workload: {workload}, {keys}}}"))
}

fn told(plays: &[Telling]) -> Story {
    let mut story = bare("");
    plays.iter().fold(learn(&mut story), |story, telling| play(story, *telling)).leave();
    story
}

#[test]
fn a_play_fails_if_its_objects_differ_or_it_is_stuck() {
    told(&[FAULTED]).judge().is(Pass);
    told(&[WRONG, WELL]).judge().fails_on(FAILURES).finds(r#"colour is "blue", not "red""#);
    for on in ["step", "wait", "never_quiet", "program", "verify"] {
        told(&[Telling { stuck: Some(on), ..FAULTED }]).judge().fails_on(FAILURES).finds("it is stuck");
    }
}

#[test]
fn a_mask_takes_a_difference_out_and_a_play_that_was_ended_for_it_shows_nothing() {
    let mut story = bare("hunt: {mask: [Pod colour]}");
    play(learn(&mut story), WRONG).leave().judge().is(Inconclusive).doubts("varies by itself");
}

#[test]
fn nothing_passes_without_its_fault_or_a_program_that_works() {
    told(&[]).judge().is(Inconclusive);
    told(&[Telling { fault: Some(false), ..WELL }]).judge().is(Inconclusive).doubts("it never came");
    told(&[Telling { fault: Some(false), ..WRONG }]).judge().is(Inconclusive).doubts("before any fault");
    play(&mut bare(""), Telling { is_idle: true, ..WELL })
        .leave()
        .judge()
        .is(Inconclusive)
        .doubts("changed nothing");
    let mut one_of_two = told(&[FAULTED]);
    one_of_two.0[0]["scenario"]["programs"]["other"] = json!({"command": ["sh"]});
    one_of_two.judge().is(Inconclusive).doubts("`other` changed nothing");
    let mut unchanged = told(&[FAULTED]);
    unchanged.0.retain(|event| event["what"]["changed"].is_null());
    unchanged.judge().is(Inconclusive).doubts("changed nothing");
    let stuck = Telling { stuck: Some("wait"), ..WELL };
    play(&mut bare(""), stuck)
        .leave()
        .judge()
        .fails_on(FAILURES)
        .finds("With no fault, step 1 (run sh) never ends");
}

#[test]
fn what_plays_with_no_fault_come_to_show_too_is_no_failure() {
    let odd = Telling { fault: None, ..WRONG };
    told(&[WRONG, odd, odd]).judge().is(Inconclusive).doubts("no longer end as the first did");
    told(&[WRONG, odd, WELL]).judge().is(Inconclusive).doubts("varies by itself");
}

#[test]
fn other_counts_of_creates_fail_only_their_own_check() {
    const CHECK: &str = "workload.churn == 0";
    let churn = Telling { extra_creates: 2, ..FAULTED };
    told(&[churn]).judge().is(Pass).finds("Pod: 3 created, not 1");
    play(learn(&mut bare(&format!("checks: [{CHECK}]"))), churn).leave().judge().fails_on(CHECK);
}

#[test]
fn plans_aim_at_the_writes_that_matter_by_names_that_stay() {
    let run = told(&[]).run();
    let (plans, _) = run.plays().unwrap().plans(&Pattern::ALL);
    let mut patterns: Vec<Pattern> = plans.iter().map(|plan| plan.name.pattern).collect();
    patterns.sort();
    assert_eq!(patterns, [&Pattern::ALL[..], &[Pattern::MissedEvents]].concat());
    let crash = plans.iter().find(|plan| plan.name.pattern == Pattern::Crash).unwrap();
    let when = json!({"program": "op", "verb": "create", "resource": "pods", "hold": "answer"});
    assert_eq!(json!(crash.script[0].1.inject.as_ref().unwrap().when), when);
    for plan in plans {
        let workload = plan.script.into_iter().map(|(_, step)| step).collect();
        assert!(
            crate::scenario::Scenario { workload, ..run.start.scenario.clone() }.is_valid(),
            "{:?}",
            plan.name
        );
    }
}

/// Where the last plan stands, what it needs next, and how many findings there are.
fn hunted(plays: &[Telling]) -> (Standing, Option<Next>, usize) {
    let named = |telling: &Telling| Telling { plan: telling.plan.or(telling.fault.map(|_| "a")), ..*telling };
    let run = told(&plays.iter().map(named).collect::<Vec<_>>()).run();
    let plan = run.plays().unwrap().all.iter().rev().find_map(|play| play.plan.as_ref()).unwrap();
    let hunted = Hunted::of(run.plays(), |_| true);
    (hunted.standing(plan), hunted.next(plan), hunted.findings(Standing::Found).len())
}

#[test]
fn a_plan_is_a_finding_only_once_it_has_gone_wrong_again_with_patience() {
    use Standing::*;
    let quick = |telling: Telling| Telling { quick: true, ..telling };
    let first = quick(WRONG);
    assert_eq!(hunted(&[quick(FAULTED)]), (Passed, None, 0));
    assert_eq!(hunted(&[quick(Telling { fault: Some(false), ..WELL })]), (NotFired, None, 0));
    assert_eq!(hunted(&[first]), (Suspect, Some(Next::Patient), 0));
    assert_eq!(hunted(&[first, WRONG, WELL]), (Found, None, 1));
    assert_eq!(hunted(&[first, Telling { slow: true, ..FAULTED }]), (Passed, None, 0));
    assert_eq!(hunted(&[first, FAULTED]), (Suspect, Some(Next::Patient), 0));
    assert_eq!(hunted(&[first, FAULTED, FAULTED]), (Weaker, None, 0));
    assert_eq!(hunted(&[first, FAULTED, WRONG]), (Found, None, 1));
    let odd = Telling { fault: None, ..WRONG };
    assert_eq!(hunted(&[first, WRONG, odd, odd]), (Unplayed, Some(Next::Quick), 0));
    let churn = quick(Telling { extra_creates: 1, ..FAULTED });
    assert_eq!((hunted(&[churn]).1, hunted(&[churn, churn])), (Some(Next::Quick), (Weaker, None, 0)));
}

#[test]
fn plans_that_go_wrong_alike_are_one_finding() {
    let first = Telling { quick: true, ..WRONG };
    let alike = Telling { plan: Some("b"), ..first };
    assert_eq!(hunted(&[first, WRONG, alike]), (Standing::Suspect, Some(Next::Quick), 1));
    assert_eq!(hunted(&[first, WRONG, alike, alike]), (Standing::Found, None, 1));
    let other = Telling { stuck: Some("program"), ..alike };
    assert_eq!(hunted(&[first, WRONG, other]).1, Some(Next::Patient));
    assert_eq!(hunted(&[first, WRONG, other, Telling { quick: false, ..other }]).2, 2);
}

#[test]
fn objects_that_only_some_plays_with_no_fault_have_keep_the_run_from_passing() {
    let mut story = told(&[FAULTED]);
    let rest = story.0.iter_mut().find(|event| !event["what"]["rested"].is_null()).unwrap();
    rest["what"]["rested"]["objects"] = json!({});
    story.judge().is(Inconclusive).doubts("do not have the same number of Pod a/* after step 1");
}

#[test]
fn an_update_of_what_is_never_updated_with_no_fault_is_churn() {
    let mut story = told(&[FAULTED]);
    let place = story.0.iter().rposition(|event| !event["what"]["changed"].is_null()).unwrap();
    story.0.insert(place, story.0[place].clone());
    story.0[place]["what"]["changed"]["how"] = json!("updated");
    story.judge().finds("Pod: 1 updated, not 0");
}

#[test]
fn a_hot_loop_and_a_poller_that_has_stopped_are_churn() {
    let churn = |usual: usize, after_the_fault: usize| {
        let mut story = bare("");
        for (number, polls) in [usual, usual, usual, after_the_fault].into_iter().enumerate() {
            let from = story.0.len();
            play(&mut story, if number < 3 { WELL } else { FAULTED });
            let ending = story.0.split_off(story.0.len() - 2);
            let start = 20.0 + 10.0 * number as f64;
            for event in &mut story.0[from..] {
                event["t"] = json!(start);
            }
            for _ in 0..polls {
                story.program_request(start + 1.5, 0.0, json!({"call": {"verb": "get", "resource": "pods"}}));
            }
            for event in ending {
                story.at(start + 2.0, "workload", json!({"what": event["what"]}));
            }
        }
        story.leave().judge().metric("workload.churn")
    };
    assert_eq!([churn(0, 0), churn(10, 20), churn(10, 1), churn(1, 0), churn(0, 5)], [0.0; 5]);
    assert_eq!([churn(3, 80), churn(10, 0)], [1.0; 2]);
}
