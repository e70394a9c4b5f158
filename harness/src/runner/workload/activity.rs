//! Follows a run's events, to tell when its programs last did something new.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    history::{ApiCall, Event, FAILED_REQUEST, Micros, ReplicaState},
    scenario::{Node, is_program_error},
};

#[derive(Default)]
pub struct Activity {
    /// When something last happened.
    pub last: Micros,
    /// The last field that changed, as a mask would name it.
    pub last_change: Option<String>,
    /// The longest time since the last rest in which nothing happened, and that a change to an object has followed.
    pub pause: Micros,
    /// The same, whether or not a change has followed yet.
    gap: Micros,
    /// Whether a fault has acted or ended since the last rest.
    pub is_disturbed: bool,
    /// When a fault last made a request fail in this play, and those that have not been sent again.
    pub failed_at: Option<Micros>,
    unretried: Vec<ApiCall>,
    /// The requests of this step with their answers. One that comes again is polling, and no news.
    seen: HashSet<(ApiCall, Option<u16>)>,
    /// What each replica that has sent a request since its start has watched.
    watching: HashMap<Node, BTreeSet<String>>,
    /// The Leases that the programs have written, by namespace and name.
    pub leases: BTreeSet<(String, String)>,
}

impl Activity {
    pub fn begin_play(&mut self, now: Micros) {
        *self = Self { last: now, ..Self::default() };
    }

    pub fn begin_step(&mut self, now: Micros) {
        self.seen.clear();
        self.touch(now);
    }

    pub fn touch(&mut self, time: Micros) {
        self.last = self.last.max(time);
    }

    pub fn changed(&mut self, field: String, now: Micros) {
        self.pause = self.pause.max(self.gap).max(now - self.last);
        self.last_change = Some(field);
        self.touch(now);
    }

    /// Returns the pause.
    pub fn rested(&mut self) -> Micros {
        self.is_disturbed = false;
        self.gap = Micros(0);
        std::mem::take(&mut self.pause)
    }

    pub fn awaits_retry(&self) -> bool {
        !self.unretried.is_empty()
    }

    /// None until some replica has sent a request.
    pub fn watched(&self) -> Option<BTreeSet<String>> {
        (!self.watching.is_empty()).then(|| self.watching.values().flatten().cloned().collect())
    }

    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Replica { t, node, what: ReplicaState::Started, .. } => {
                self.watching.remove(node);
                self.begin_step(*t);
            }
            Event::Injected { t, proof, .. } | Event::Healed { t, proof, .. } => {
                let failed = proof
                    .evidence
                    .get(FAILED_REQUEST)
                    .and_then(|call| serde_json::from_value(call.clone()).ok());
                self.failed_at = self.failed_at.max(failed.is_some().then_some(*t));
                self.unretried.extend(failed);
                self.is_disturbed = true;
                self.begin_step(*t);
            }
            Event::ProgramRequest(request) => {
                let Some(call) = &request.call else { return };
                let watched = self.watching.entry(request.replica).or_default();
                let is_renewal = call.verb == "watch" && !watched.insert(call.resource.clone());
                if call.is_of_lease() && call.is_write() && !call.name.is_empty() {
                    self.leases.insert((call.namespace.clone(), call.name.clone()));
                }
                if request.status.is_some_and(|status| !is_program_error(status)) {
                    self.unretried.retain(|failed| !is_retry(call, failed));
                }
                if !call.is_bookkeeping() && !is_renewal && self.seen.insert((call.clone(), request.status)) {
                    self.gap = self.gap.max(request.t - self.last);
                    self.touch(request.t);
                }
            }
            _ => {}
        }
    }
}

/// A create has no name if that is generated, or if it is refused.
fn is_retry(call: &ApiCall, failed: &ApiCall) -> bool {
    (&call.verb, &call.resource) == (&failed.verb, &failed.resource)
        && (call.name == failed.name || call.name.is_empty() || failed.name.is_empty())
}
