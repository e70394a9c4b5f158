//! Plans: the workload with one fault in it, at a place where the plays with no fault show that it could matter.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};

use super::{
    LEARNING_PLAYS, Play, Plays,
    routine::{Request, Routine, Stage, is_effective},
    step_title,
};
use crate::{
    history::{ChangeKind, Pattern, PlanName, ProgramRequest},
    judge::words,
    scenario::{Scenario, Time, UserProgram, WorkloadStep},
};

/// Of the repeats of one write in a step, only so many and the last are aimed at.
const FIRST_REPEATS: usize = 3;
/// A program that is killed is started again after this.
const DOWN: &str = "100ms";
/// For how long a program is kept from a step's events, beyond the time of the step itself.
const BLIND: Duration = Duration::from_secs(1);

/// The steps of a play. Each that is no fault has its number in the workload.
pub type Script = Vec<(Option<usize>, WorkloadStep)>;

pub struct HuntPlan {
    pub name: PlanName,
    pub script: Script,
    /// The lower, the likelier it is to find something.
    rank: u8,
}

struct Planner<'a> {
    scenario: &'a Scenario,
    routine: Routine<'a>,
    program: &'a str,
    keys: &'a UserProgram,
    plans: Vec<HuntPlan>,
    repeats_left_out: usize,
}

impl Plays {
    /// The workload as it is written.
    pub fn script(&self) -> Script {
        let mut numbers = 1..;
        let number = |step: &WorkloadStep| (step.is_plain().then(|| numbers.next()).flatten(), step.clone());
        self.scenario.workload.iter().map(number).collect()
    }

    /// Those of some patterns, the likeliest first, and sentences on what was left out.
    pub fn plans(&self, patterns: &[Pattern]) -> (Vec<HuntPlan>, Vec<String>) {
        let scenario = &*self.scenario;
        let mut plans = Vec::new();
        let mut left_out = Vec::new();
        for (program, keys) in scenario.programs.iter().filter(|(_, keys)| keys.can_be_hunted()) {
            let plays = self.fault_free().into_iter().take(LEARNING_PLAYS).collect();
            let mut planner = Planner {
                scenario,
                routine: Routine { program, plays },
                program,
                keys,
                plans: Vec::new(),
                repeats_left_out: 0,
            };
            left_out.extend(planner.plan(patterns));
            plans.append(&mut planner.plans);
        }
        let others = words::list(
            Pattern::ALL.iter().filter(|one| !patterns.contains(one)).map(|one| format!("`{one}`")),
        );
        left_out.extend((!others.is_empty()).then(|| format!("{others}, which `--patterns` does not name.")));
        // Within a rank the patterns take turns, so that a small budget still tries each.
        let mut turns = HashMap::<(u8, Pattern), usize>::new();
        plans.sort_by_cached_key(|plan| {
            (
                plan.rank,
                *turns.entry((plan.rank, plan.name.pattern)).and_modify(|turn| *turn += 1).or_default(),
            )
        });
        (plans, left_out)
    }
}

impl Planner<'_> {
    fn plan(&mut self, patterns: &[Pattern]) -> Vec<String> {
        let program = self.program;
        let steps = self.scenario.plain_steps();
        let starts: Vec<usize> =
            (1..=steps.len()).filter(|&number| number == 1 || steps[number - 1].wait.is_none()).collect();
        let ends = starts.iter().skip(1).map(|next| next - 1).chain([steps.len()]);
        let stages: Vec<Stage> = starts.iter().zip(ends).map(|(&start, end)| start..=end).collect();
        if stages.iter().all(|stage| self.routine.repeats(stage, is_effective).is_empty()) {
            return vec![format!("All for `{program}`, which wrote nothing in answer to the workload.")];
        }
        for (index, stage) in stages.iter().enumerate() {
            self.at_requests(stage);
            self.missed_events(stage, stages.get(index + 1));
            self.stale_lists(stage, &stages[index + 1..]);
        }
        self.plans.retain(|plan| patterns.contains(&plan.name.pattern));
        let has_no_list = patterns.contains(&Pattern::StaleList)
            && self.plans.iter().all(|plan| plan.name.pattern != Pattern::StaleList);
        let notes = [
            has_no_list.then(|| {
                format!(
                    "`stale_list`: `{program}` asks for no cached list of what the workload changes. Its lists are consistent or \
                     streamed, and cannot be stale."
                )
            }),
            (self.repeats_left_out > 0).then(|| {
                let writes = words::count(self.repeats_left_out, "write");
                format!("{writes} of `{program}`, between the third and the last of their kind in a step.")
            }),
            (!self.keys.serves.is_empty())
                .then(|| format!("Steps while `{program}` is down, since the apiserver would ask it about them.")),
        ];
        notes.into_iter().flatten().collect()
    }

    fn title(&self, stage: &Stage) -> String {
        step_title(self.scenario, *stage.start())
    }

    /// The keys that aim at a request.
    fn aim(&self, Request { verb, resource, name }: &Request) -> Value {
        let has_parts =
            self.routine.plays.iter().flat_map(|play| self.routine.calls(play)).any(|(.., call)| {
                call.verb == *verb
                    && call.resource.split_once('/').is_some_and(|(parent, _)| parent == resource)
            });
        json!({
            "program": self.program, "verb": verb, "resource": resource, "name": name,
            "subresources": has_parts.then_some(false),
        })
    }

    fn when(&self, request: &Request, nth: usize, hold: &str) -> Value {
        with(self.aim(request), json!({"nth": (nth > 1).then_some(nth), "hold": hold}))
    }

    fn kill(&self, length: &str) -> Value {
        json!({"kill": {"node": self.program}, "for": length})
    }

    /// Each fault goes before the step with its number, and null stands for `heal`. Steps may be `skipped`.
    fn add(
        &mut self,
        pattern: Pattern,
        rank: u8,
        text: String,
        faults: &[(usize, Value)],
        skipped: Option<Stage>,
    ) {
        let steps = self.scenario.plain_steps();
        let step = |(_, fault): &(usize, Value)| {
            let fault = serde_json::from_value(fault.clone()).expect("a plan's keys are valid");
            (None, Option::map_or(fault, WorkloadStep::HEAL, WorkloadStep::injecting))
        };
        let mut script = Script::new();
        for number in 1..=steps.len() + 1 {
            script.extend(faults.iter().filter(|(before, _)| *before == number).map(step));
            let plain =
                steps.get(number - 1).filter(|_| !skipped.as_ref().is_some_and(|all| all.contains(&number)));
            script.extend(plain.map(|&step| (Some(number), step.clone())));
        }
        self.plans.push(HuntPlan { name: PlanName { pattern, text }, script, rank });
    }

    fn at_requests(&mut self, stage: &Stage) {
        let program = self.program;
        let start = *stage.start();
        let step = self.title(stage);
        let error = |this: &Self, request: &Request, nth: usize, status: u16, applied: bool| {
            let keys = with(this.aim(request), json!({"status": status, "applied": applied, "count": 1}));
            let when = (nth > 1).then(|| this.when(request, nth, if applied { "answer" } else { "request" }));
            [(start, json!({"api_error": keys, "when": when}))]
        };
        let writes = self.routine.repeats(stage, is_effective);
        for (place, (request, &count)) in writes.iter().enumerate() {
            self.repeats_left_out += count.saturating_sub(FIRST_REPEATS + 1);
            for nth in (1..=count).filter(|&nth| nth <= FIRST_REPEATS || nth == count) {
                let write = request.text(nth);
                let is_last = place + 1 == writes.len() && nth == count;
                let is_update = ["update", "patch"].contains(&request.verb.as_str());
                let rank = u8::from(nth > 1) + u8::from(nth > 1 && is_update);
                let crash = with(self.kill(DOWN), json!({"when": self.when(request, nth, "answer")}));
                let text = format!("`{program}` is killed just after {write}, in {step}");
                self.add(Pattern::Crash, rank + u8::from(is_last), text, &[(start, crash)], None);
                let text = format!("{write} by `{program}` takes effect but gets a 504, in {step}");
                let lost = error(self, request, nth, 504, true);
                self.add(Pattern::LostAnswer, rank + u8::from(request.verb != "create"), text, &lost, None);
                let text = format!("{write} by `{program}` fails with a 500, in {step}");
                self.add(
                    Pattern::Error,
                    rank + u8::from(is_update),
                    text,
                    &error(self, request, nth, 500, false),
                    None,
                );
            }
        }
        let is_read = |request: &ProgramRequest| {
            let call = request
                .call
                .as_ref()
                .filter(|call| !call.is_bookkeeping() && !call.resource.starts_with('/'));
            call.is_some_and(|call| ["get", "list"].contains(&call.verb.as_str()))
        };
        for request in self.routine.repeats(stage, is_read).keys() {
            let text = format!("{} by `{program}` fails with a 500, in {step}", request.text(1));
            self.add(Pattern::Error, 2, text, &error(self, request, 1, 500, false), None);
        }
    }

    fn missed_events(&mut self, stage: &Stage, next: Option<&Stage>) {
        let program = self.program;
        let start = *stage.start();
        let step = self.title(stage);
        let steps = self.scenario.plain_steps();
        // A command takes its own time, and may wait for the program.
        let took = |play: &&Play| {
            let first = play.changes.iter().find(|change| change.step == start)?;
            Some(Duration::from_millis((first.t - *play.began.get(&start)?).0.div_ceil(100_000) * 100))
        };
        let length =
            Time(BLIND + self.routine.plays.iter().filter_map(took).max().unwrap_or_default()).to_string();
        let mut rank_when_down = 2;
        for resource in self.routine.resources(|_, call| call.verb == "watch") {
            if self.routine.changes(&resource, stage, None) == 0 {
                continue;
            }
            let has_deletion = self.routine.changes(&resource, stage, Some(ChangeKind::Deleted)) > 0;
            let is_written =
                self.routine.repeats(stage, is_effective).keys().any(|write| write.resource == resource);
            let hold = json!({"hold_watch": {"program": program, "resource": resource, "expire": true}});
            let text = format!("`{program}` misses the events of {resource} and must list again, in {step}");
            let rank = u8::from(!has_deletion) + u8::from(!has_deletion && !is_written);
            rank_when_down = rank_when_down.min(rank + 1);
            self.add(
                Pattern::MissedEvents,
                rank,
                text,
                &[(start, with(hold.clone(), json!({"for": length})))],
                None,
            );

            // Other pairs of steps may rightly end otherwise when the first is not seen. With a finalizer it must be.
            let is_put_back =
                |next: &&Stage| steps[start - 1].delete.is_some() && steps[next.start() - 1].apply.is_some();
            let Some(next) =
                next.filter(is_put_back).filter(|next| self.is_made_anew(&resource, stage, next))
            else {
                continue;
            };
            let text = format!(
                "`{program}` misses the events of {resource} in both {step} and {}",
                self.title(next)
            );
            let faults = [(start, hold), (next.start() + 1, Value::Null)];
            self.add(Pattern::MissedEvents, 0, text, &faults, Some(start + 1..=*stage.end()));
        }
        if self.keys.serves.is_empty() && steps[start - 1].wait.is_none() {
            let text = format!("`{program}` is down during {step}");
            self.add(Pattern::MissedEvents, rank_when_down, text, &[(start, self.kill(&length))], None);
        }
    }

    /// Whether a `delete` step's own objects of a resource go at once, and the next stage makes them all again.
    fn is_made_anew(&self, resource: &str, stage: &Stage, next: &Stage) -> bool {
        let steps = self.scenario.plain_steps();
        let deleted = self.routine.changes(resource, stage, Some(ChangeKind::Deleted));
        let has_finalizer = self.routine.plays[0]
            .rests
            .iter()
            .flat_map(|rest| rest.objects.values())
            .any(|object| object["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty()));
        self.routine.begins_with(resource, stage)
            && deleted == self.routine.changes(resource, stage, None)
            && deleted == self.routine.changes(resource, next, Some(ChangeKind::Created))
            && (steps[stage.start() - 1].delete == steps[next.start() - 1].apply || deleted == 1)
            && !has_finalizer
    }

    fn stale_lists(&mut self, stage: &Stage, later: &[Stage]) {
        let next = later.first();
        let program = self.program;
        let start = *stage.start();
        let step = self.title(stage);
        let polled = self.routine.resources(|step, call| call.cached && step > 0);
        let first_write = self.routine.repeats(stage, is_effective).into_keys().next();
        for resource in self.routine.resources(|_, call| call.cached) {
            let changes = self.routine.changes(&resource, stage, None);
            if changes == 0 {
                continue;
            }
            let stale = json!({"stale_list": {"program": program, "resource": resource}});
            let has = |how: ChangeKind| self.routine.changes(&resource, stage, Some(how)) > 0;
            let has_deletion = has(ChangeKind::Deleted);
            let rank = if has(ChangeKind::Created) { 0 } else { 2 };
            if polled.contains(&resource) {
                // It would never get through the stage's waits.
                let text = format!("`{program}` lists {resource} from before {step}, and restarts");
                let faults = [(start, stale), (start + 1, self.kill(DOWN)), (start + 1, Value::Null)];
                self.add(Pattern::StaleList, rank, text, &faults, None);
                continue;
            }
            let midway =
                first_write.as_ref().filter(|_| changes > 1 || !self.routine.begins_with(&resource, stage));
            let midway =
                midway.map(|write| with(stale.clone(), json!({"when": self.when(write, 1, "request")})));
            let again = later.iter().find(|stage| self.routine.changes(&resource, stage, None) > 0);
            let again = again.filter(|_| has_deletion).filter(|again| Some(*again) != next);
            let variants = [
                (Some(stage), Some(&stale), "before", rank),
                (next, Some(&stale), "before", 3),
                (next, midway.as_ref(), "within", if has_deletion { 0 } else { 3 }),
                (again, midway.as_ref(), "within", 1),
            ];
            for (last, stale, from, rank) in variants {
                let Some((last, stale)) = last.zip(stale) else { continue };
                let after = self.title(last);
                let from =
                    if last == stage { "before that step".to_owned() } else { format!("{from} {step}") };
                let text =
                    format!("`{program}` restarts after {after} onto a list of {resource} from {from}");
                let end = last.end() + 1;
                let faults = [(start, stale.clone()), (end, self.kill(DOWN)), (end, Value::Null)];
                self.add(Pattern::StaleList, rank, text, &faults, None);
            }
        }
    }
}

/// The keys of both.
fn with(mut keys: Value, more: Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(key, value)| keys[key] = value.clone());
    keys
}
