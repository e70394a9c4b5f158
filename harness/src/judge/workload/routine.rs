//! What one program does in every play with no fault: its requests, named so that generated names and their order do
//! not matter, and the changes that it could see.

use std::{collections::BTreeSet, ops::RangeInclusive};

use indexmap::IndexMap;

use super::Play;
use crate::history::{ApiCall, ChangeKind, ProgramRequest};

/// A step that does something, and the waits after it.
pub type Stage = RangeInclusive<usize>;

/// A request as a trigger names it. A name that is generated is None.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub verb: String,
    pub resource: String,
    pub name: Option<String>,
}

pub struct Routine<'a> {
    pub program: &'a str,
    pub plays: Vec<&'a Play>,
}

/// Whether it changed something that matters.
pub fn is_effective(request: &ProgramRequest) -> bool {
    request.status.is_some_and(|status| status < 300)
        && request.call.as_ref().is_some_and(|call| call.is_write() && !call.is_bookkeeping())
}

impl Routine<'_> {
    /// The program's in one play, each with its step.
    pub fn calls<'p>(
        &self,
        play: &'p Play,
    ) -> impl Iterator<Item = (usize, &'p ProgramRequest, &'p ApiCall)> {
        let own = play.requests.iter().filter(|(_, request)| request.program == self.program);
        own.filter_map(|(step, request)| Some((*step, request, request.call.as_ref()?)))
    }

    /// The requests that every play has in a stage, in the order of the first, and how often each has them at the least.
    pub fn repeats(&self, stage: &Stage, is_meant: fn(&ProgramRequest) -> bool) -> IndexMap<Request, usize> {
        let meant = |play: &Play| -> Vec<ApiCall> {
            let calls =
                self.calls(play).filter(|(step, request, _)| stage.contains(step) && is_meant(request));
            calls.map(|(.., call)| call.clone()).collect()
        };
        let plays: Vec<Vec<ApiCall>> = self.plays.iter().map(|play| meant(play)).collect();
        let request = |call: &ApiCall| {
            let is_same = |other: &ApiCall| (&other.resource, &other.name) == (&call.resource, &call.name);
            let is_steady = !call.name.is_empty() && plays.iter().all(|calls| calls.iter().any(is_same));
            Request {
                verb: call.verb.clone(),
                resource: call.resource.clone(),
                name: is_steady.then(|| call.name.clone()),
            }
        };
        let plays: Vec<Vec<Request>> =
            plays.iter().map(|calls| calls.iter().map(request).collect()).collect();
        let fewest = |request: &Request| {
            let count = plays.iter().map(|all| all.iter().filter(|one| *one == request).count()).min()?;
            (count > 0).then(|| (request.clone(), count))
        };
        plays.iter().take(1).flatten().filter_map(fewest).collect()
    }

    /// The resources that the program reads in some way, in every play.
    pub fn resources(&self, is_meant: impl Fn(usize, &ApiCall) -> bool) -> BTreeSet<String> {
        let of = |play: &&Play| -> BTreeSet<String> {
            let calls = self.calls(play).filter(|(step, _, call)| is_meant(*step, call));
            calls.map(|(.., call)| call.resource.clone()).collect()
        };
        self.plays.iter().map(of).reduce(|all, more| &all & &more).unwrap_or_default()
    }

    /// The fewest that any play has in a stage, of one kind or of all.
    pub fn changes(&self, resource: &str, stage: &Stage, how: Option<ChangeKind>) -> usize {
        let count = |play: &&Play| {
            let changes = play
                .changes
                .iter()
                .filter(|change| change.resource == resource && stage.contains(&change.step));
            changes.filter(|change| how.is_none_or(|how| how == change.how)).count()
        };
        self.plays.iter().map(count).min().unwrap_or(0)
    }

    /// Whether the first change in a stage is to this resource, and so is the step's own.
    pub fn begins_with(&self, resource: &str, stage: &Stage) -> bool {
        let first = self.plays[0].changes.iter().find(|change| stage.contains(&change.step));
        first.is_some_and(|change| change.resource == resource)
    }
}

impl Request {
    /// Such as "`create pods`", or "the 2nd `update deployments/status web`".
    pub fn text(&self, nth: usize) -> String {
        let ending = match (nth % 100, nth % 10) {
            (11..=13, _) | (_, 0 | 4..) => "th",
            (_, 1) => "st",
            (_, 2) => "nd",
            _ => "rd",
        };
        let which = if nth > 1 { format!("the {nth}{ending} ") } else { String::new() };
        let name = self.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        format!("{which}`{} {}{name}`", self.verb, self.resource)
    }
}
