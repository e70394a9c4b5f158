//! Whether one order of all the loads' operations, in keeping with real time, explains every answer.
//!
//! A violation is of one of two kinds: a read that returned too old a state, or a write that is gone. A restore
//! takes the order back to its snapshot: what that undoes is lost by it, and all later answers are judged from there.

mod floor;
mod near;
mod object;
mod operation;
mod order;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use self::{
    operation::{Answer, Operation},
    order::{Order, Violation},
};
use super::Checker;
use crate::{
    history::{Event, Micros, Outcome, Request, Restored, quote},
    judge::{
        Figure, Run, Series,
        marks::count_if,
        notes::{FEW, Notes},
        query::Query,
        words::count,
    },
    scenario::{Labels, Metric, Node, Verb},
};

#[derive(Default)]
pub struct Linearizability {
    order: Order,
    /// For each load, how many times all its objects have been read.
    audits: IndexMap<String, u32>,
    /// How many there were of each kind, by the start of their trial, their load and their node.
    counts: HashMap<(Kind, Micros, u16, Option<Node>), usize>,
    /// The first of each kind: when, and the operations that conflict.
    examples: HashMap<Kind, (Micros, Vec<String>)>,
    /// A finding for each restore that undid a write.
    restores: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Stale,
    Lost,
    /// Lost to a restore.
    Undone,
}

impl Kind {
    fn metric(self) -> Metric {
        match self {
            Self::Stale => Metric::StaleReads,
            Self::Lost | Self::Undone => Metric::LostWrites,
        }
    }
}

impl Checker for Linearizability {
    fn take(&mut self, event: &Event, run: &Run) {
        match event {
            Event::Request(request) => self.take_request(request, run),
            Event::Objects { t, load, versions } => self.take_audit(*t, load, versions),
            Event::Restored(restored) => self.take_restore(restored, run),
            _ => return,
        }
        self.count_found(run);
    }

    fn finish(&mut self, run: &Run) {
        self.order.judge_all();
        self.count_found(run);
        self.order = Order::default();
    }

    fn measure(&self, query: &Query<'_>, run: &Run) -> Option<Figure> {
        let loads = || run.start.scenario.requests().filter(|(name, _)| query.labels.selects_load(name));
        let is_read_back = |name: &String| self.audits.get(name).is_some_and(|audits| *audits > 1);
        let has_success = |of: fn(Verb) -> bool| {
            let wanted =
                |series: &Series| series.verb().is_some_and(of) && query.labels.select(&series.labels);
            run.samples.select(query.window.clone(), wanted).any(|sample| sample.outcome == Outcome::Ok)
        };
        // Without the last read, no loss seen does not mean none.
        let observed = match query.metric {
            Metric::StaleReads => has_success(|verb| !verb.is_write()),
            Metric::LostWrites => loads().all(|(name, _)| is_read_back(name)),
            Metric::Violations => {
                loads().all(|(name, keys)| is_read_back(name) || !keys.writes())
                    && (has_success(|_| true)
                        || (query.window.end == Micros::FOREVER && query.labels.node.is_none()))
            }
            _ => return None,
        };
        let counted = |query: &Query<'_>| {
            let counts = self.counts.iter().filter(|&(&(kind, time, load, node), _)| {
                let labels = Labels {
                    node,
                    by_restore: kind == Kind::Undone,
                    ..Labels::of_load(self.load_name(load))
                };
                query.counts(kind.metric(), &labels, time)
            });
            counts.map(|(_, count)| count).sum::<usize>()
        };
        let figure =
            count_if(observed || counted(&Query { except: &[], ..query.clone() }) > 0, counted(query))?;
        Some(figure.unseen_if(
            !observed && query.metric != Metric::StaleReads,
            "the objects were not read back at the end",
        ))
    }

    fn notes(&self, run: &Run, notes: &mut Notes) {
        notes.grave.extend(self.restores.iter().take(FEW).cloned());
        for kind in [Kind::Lost, Kind::Stale] {
            let Some((first, conflict)) = self.examples.get(&kind) else { continue };
            let total = self.counts.iter().filter(|(key, _)| key.0 == kind).map(|(_, count)| count).sum();
            let what = match kind {
                Kind::Lost | Kind::Undone => {
                    format!("The cluster lost {}, as first seen", count(total, "acknowledged write"))
                }
                Kind::Stale
                    if run
                        .timeline
                        .restores
                        .iter()
                        .any(|restored| restored.is_unnoticed && restored.t < *first) =>
                {
                    format!(
                        "{} came from a cache that knew nothing of the restore, which `bump_revision` prevents. The first was",
                        count(total, "consistent read")
                    )
                }
                Kind::Stale => {
                    format!(
                        "{} returned less than had already been seen, the first",
                        count(total, "consistent read")
                    )
                }
            };
            let moment = run.faults.moment(*first);
            notes
                .grave
                .push(format!("{what} {moment}. No order explains these operations:{}", quote(conflict)));
        }
    }
}

impl Linearizability {
    fn load_index(&mut self, name: &str) -> u16 {
        let index = self.audits.get_index_of(name);
        index.unwrap_or_else(|| self.audits.insert_full(name.to_owned(), 0).0) as u16
    }

    fn load_name(&self, index: u16) -> &str {
        self.audits.get_index(index.into()).map_or("", |(name, _)| name)
    }

    fn take_request(&mut self, request: &Request, run: &Run) {
        let Some(verb) = Verb::named(&request.verb) else { return };
        let load = self.load_index(&request.load);
        let mut object = None;
        if verb != Verb::List {
            let Some(name) = &request.object else { return };
            let index = self.order.names.index(name);
            if verb.is_write() && verb != Verb::Delete {
                self.order.object(index, load).was_written(verb, request.t);
            }
            object = Some(index);
        }
        // Nobody can tell on which side of a restore one took effect that was under way during it.
        let spans_restore =
            run.timeline.restores.last().is_some_and(|restored| request.sent() < restored.stopped);
        let answer = if spans_restore {
            (verb == Verb::Delete).then_some(Answer::Unknown)
        } else {
            Answer::to(request, verb)
        };
        if let Some(answer) = answer {
            let node = run.node_of(request);
            let operation = Operation {
                sent: request.sent(),
                end: request.t,
                verb: Some(verb),
                answer,
                object,
                load,
                node,
            };
            // A server-side apply makes an object that it does not find, and says so.
            if verb == Verb::Update && request.status == Some(201) {
                self.order.take(Operation { answer: Answer::NotFound, ..operation });
            }
            self.order.take(operation);
        }
    }

    fn take_restore(&mut self, restored: &Restored, run: &Run) {
        let undone = self.order.restore(restored);
        let trial = run.timeline.trial_at(restored.t).map_or(Micros(0), |trial| trial.start);
        for write in &undone {
            *self.counts.entry((Kind::Undone, trial, write.load, write.node)).or_default() += 1;
        }
        let ends = [undone.first(), undone.last().filter(|_| undone.len() > 1)];
        let lines: Vec<String> = ends.into_iter().flatten().map(|write| self.describe(write)).collect();
        self.restores.extend((!undone.is_empty()).then(|| {
            format!(
                "The restore of `{}` at {:.1} s undid {}: all that came after revision {}, which was saved at {:.1} s. A check \
                 on `lost_writes{{by=restore}}` says how many may go. The first and the last:{}",
                restored.name,
                restored.t.seconds(),
                count(undone.len(), "acknowledged write"),
                restored.revision,
                restored.taken[0].seconds(),
                quote(&lines)
            )
        }));
    }

    /// The first is the starting state, and any later one comes after all operations.
    fn take_audit(&mut self, time: Micros, load: &str, versions: &BTreeMap<String, u64>) {
        let load = self.load_index(load);
        self.audits[usize::from(load)] += 1;
        let read = |object: u32, answer: Answer| Operation {
            sent: time,
            end: time,
            verb: None,
            answer,
            object: Some(object),
            load,
            node: None,
        };
        let found: BTreeMap<u32, Answer> = versions
            .iter()
            .map(|(name, version)| (self.order.names.index(name), Answer::Version(*version)))
            .collect();
        if self.audits[usize::from(load)] == 1 {
            for (&object, &answer) in &found {
                self.order.take(read(object, answer));
                self.order.object(object, load).was_created = true;
            }
            return;
        }
        self.order.judge_all();
        let own = self.order.objects.iter().filter(|(_, object)| object.load == load);
        let mut objects: Vec<u32> = own.map(|(index, _)| *index).collect();
        objects.sort_unstable();
        for object in objects {
            self.order.audit(object, read(object, found.get(&object).copied().unwrap_or(Answer::NotFound)));
        }
    }

    fn count_found(&mut self, run: &Run) {
        for Violation { culprit, lost, witnesses } in std::mem::take(&mut self.order.found) {
            let kind = if lost.is_empty() { Kind::Stale } else { Kind::Lost };
            let trial = run.timeline.trial_at(culprit.end).map_or(Micros(0), |trial| trial.start);
            for blamed in if lost.is_empty() { std::slice::from_ref(&culprit) } else { &lost } {
                *self.counts.entry((kind, trial, blamed.load, blamed.node)).or_default() += 1;
            }
            if !self.examples.contains_key(&kind) {
                let mut conflict = [&witnesses[..], &[culprit]].concat();
                conflict.sort_by_key(|operation| operation.end);
                conflict.dedup();
                let lines = conflict.iter().map(|operation| self.describe(operation)).collect();
                self.examples.insert(kind, (culprit.end, lines));
            }
        }
    }

    /// "4.000 s to 4.010 s: `api` get chaos-0-0 through cp1: version 5".
    fn describe(&self, operation: &Operation) -> String {
        let load = self.load_name(operation.load);
        let object =
            operation.object.map(|index| format!(" {}", self.order.names.name(index))).unwrap_or_default();
        let node = operation.node.map(|node| format!(" through {node}")).unwrap_or_default();
        let answer = match operation.answer {
            Answer::Version(version) => format!("version {version}"),
            Answer::Deleted => "deleted".to_owned(),
            Answer::NotFound => "not found".to_owned(),
            Answer::Unknown => "no answer".to_owned(),
        };
        let end = operation.end.seconds();
        match operation.verb {
            Some(verb) => {
                format!(
                    "{:.3} s to {end:.3} s: `{load}` {}{object}{node}: {answer}",
                    operation.sent.seconds(),
                    verb.name()
                )
            }
            None => format!("{end:.3} s: a read of all objects of `{load}`, for{object}: {answer}"),
        }
    }
}
