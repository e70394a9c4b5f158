//! Finds the operations that no single order explains, without a search.
//!
//! A resourceVersion is etcd's revision, so the versions are the order of the writes. What is left to check is
//! real time: once any operation has ended that shows revision r, the store is at r or beyond. A write that is sent
//! later must get a higher version, a list at least r, and a get the object's last version up to r, or a newer one.
//!
//! A write's acknowledgement may come after the read that it convicts. So each operation is learnt when it ends,
//! and judged only `LAG` operations later.

use std::collections::{HashMap, HashSet, VecDeque};

use indexmap::IndexMap;

use super::{
    floor::Floor,
    object::Object,
    operation::{Answer, Operation},
};
use crate::{
    history::{Micros, Restored},
    scenario::Verb,
};

const LAG: usize = 100_000;
/// Older operations are remembered only as each object's highest version, so a huge loss is undercounted.
const KEPT: usize = 200_000;

#[derive(Default)]
pub struct Order {
    pub objects: HashMap<u32, Object>,
    pub names: Names,
    waiting: VecDeque<Operation>,
    floor: Floor,
    /// For each revision, the operation that showed whose it is.
    owners: HashMap<u64, Operation>,
    /// The end of every `KEPT`th operation judged.
    horizon: Micros,
    judged: usize,
    pub found: Vec<Violation>,
    /// Whether the apiservers' caches may still hold what a restore undid.
    has_stale_caches: bool,
    /// Meanwhile, the lists that showed a higher revision than any write has yet had.
    early_lists: Vec<Operation>,
}

#[derive(Default)]
pub struct Names {
    indexes: IndexMap<String, u32>,
    next: u32,
}

pub struct Violation {
    /// The stale read, or the operation that showed the loss.
    pub culprit: Operation,
    /// The writes that are gone; none for a stale read.
    pub lost: Vec<Operation>,
    /// The fewest earlier operations that the culprit conflicts with.
    pub witnesses: Vec<Operation>,
}

impl Names {
    pub fn index(&mut self, name: &str) -> u32 {
        self.indexes.get(name).copied().unwrap_or_else(|| {
            self.next += 1;
            self.indexes.insert(name.to_owned(), self.next);
            self.next
        })
    }

    pub fn name(&self, index: u32) -> &str {
        let place = self.indexes.binary_search_by(|_, other| other.cmp(&index)).ok();
        place.and_then(|place| self.indexes.get_index(place)).map_or("an object", |(name, _)| name)
    }
}

impl Order {
    pub fn object(&mut self, index: u32, load: u16) -> &mut Object {
        self.objects.entry(index).or_insert_with(|| Object::of_load(load))
    }

    pub fn take(&mut self, operation: Operation) {
        if let Some(index) = operation.object {
            let object = self.object(index, operation.load);
            object.learn(operation);
            if operation.verb.is_none_or(|verb| verb == Verb::Create) {
                object.birth.get_or_insert(operation);
            }
        }
        self.waiting.push_back(operation);
        if self.waiting.len() > LAG {
            self.judge_next();
        }
    }

    pub fn judge_all(&mut self) {
        while !self.waiting.is_empty() {
            self.judge_next();
        }
    }

    fn judge_next(&mut self) {
        let Some(operation) = self.waiting.pop_front() else { return };
        let floor = self.floor.at(operation.sent);
        if self.has_stale_caches && operation.object.is_none() && operation.version() > floor {
            return self.early_lists.push(operation);
        }
        if operation.wrote() {
            self.judge_early_lists(operation);
        }
        match (operation.answer, operation.object) {
            (Answer::Version(version), None) if version < floor => {
                self.stale(operation, self.floor.witness(version + 1));
            }
            (Answer::Version(version), Some(_)) if operation.verb.is_none() => {
                self.owners.entry(version).or_insert(operation);
            }
            (Answer::Version(_), Some(index)) if operation.wrote() => {
                self.judge_write(operation, index, floor)
            }
            (Answer::Version(_), Some(index)) => self.judge_get(operation, index, floor),
            (Answer::Deleted, Some(index)) => self.judge_delete(operation, index),
            (Answer::NotFound, Some(index)) => self.judge_absence(operation, index, floor),
            _ => {}
        }
        self.floor.raise(operation.version(), operation);
        self.judged += 1;
        if self.judged.is_multiple_of(KEPT) {
            self.forget(operation.end);
        }
    }

    /// A later write shows whether the store had reached their revisions, or they told of the history that was undone.
    fn judge_early_lists(&mut self, write: Operation) {
        let decided: Vec<Operation> = self.early_lists.extract_if(.., |list| list.end < write.sent).collect();
        for list in decided.into_iter().filter(|list| list.version() >= write.version()) {
            self.stale(list, [write]);
        }
    }

    /// Takes the store back to a snapshot, and returns the acknowledged writes that are gone with that.
    pub fn restore(&mut self, restored: &Restored) -> Vec<Operation> {
        self.judge_all();
        self.early_lists.clear();
        self.has_stale_caches = restored.is_unnoticed;
        self.floor.roll_back(restored.revision + 1, Micros::FOREVER);
        self.owners.retain(|revision, _| *revision <= restored.revision);
        let mut undone: Vec<Operation> =
            self.objects.values_mut().flat_map(|object| object.restore(restored)).collect();
        undone.retain(|known| known.verb.is_some_and(Verb::is_write));
        undone.sort_by_key(|write| write.end);
        undone
    }

    fn judge_write(&mut self, write: Operation, index: u32, floor: u64) {
        let version = write.version();
        if version <= floor {
            // The store went back to before this version, whichever objects are overwritten later.
            let witness = self.floor.witness(version);
            self.floor.roll_back(version, write.sent);
            self.owners.retain(|revision, owner| *revision < version || owner.end >= write.sent);
            let undone =
                self.objects.values_mut().flat_map(|object| object.undo(version, write.sent)).collect();
            self.lose(write, undone, witness);
        } else if let Some(owner) =
            self.owners.get(&version).filter(|owner| owner.wrote() || owner.object != write.object)
        {
            // One revision holds one write.
            self.lose(write, Vec::new(), Some(*owner));
        } else if let Some(witness) = self.outside_its_life(&write, index) {
            self.lose(write, Vec::new(), Some(witness));
        }
        self.owners.insert(version, write);
    }

    fn judge_get(&mut self, get: Operation, index: u32, floor: u64) {
        let version = get.version();
        let object = &self.objects[&index];
        let is_first_state =
            object.birth.is_some_and(|birth| birth.verb.is_none() && birth.version() == version);
        // A write that was sent after the get had ended, and still got so low a version, is itself at fault.
        let convicts = |newer: &&Operation| newer.sent <= get.end || !newer.wrote();
        let newer =
            object.from(version + 1).take_while(|newer| newer.version() <= floor).find(convicts).copied();
        if let Some(newer) = newer {
            let witness = self.floor.witness(newer.version()).filter(|_| newer.end >= get.sent);
            self.stale(get, [newer].into_iter().chain(witness));
        } else if let Some(witness) = self.outside_its_life(&get, index) {
            self.stale(get, [witness]);
        } else if !is_first_state {
            let owner = *self.owners.entry(version).or_insert(get);
            if owner.object != get.object {
                self.stale(get, [owner]);
            }
        }
    }

    /// For an operation that found its object: what shows that it was already gone, or did not yet exist.
    fn outside_its_life(&self, operation: &Operation, index: u32) -> Option<Operation> {
        let object = Some(&self.objects[&index]).filter(|object| !object.is_reborn)?;
        let is_before =
            |birth: &Operation| birth.wrote() && (1..birth.version()).contains(&operation.version());
        object.death.filter(|death| death.end < operation.sent).or(object.birth.filter(is_before))
    }

    fn judge_delete(&mut self, delete: Operation, index: u32) {
        let object = &self.objects[&index];
        let twice = object.death.filter(|death| death.answer == Answer::Deleted && !object.is_reborn);
        if let Some(witness) = self.outside_its_life(&delete, index).or(twice) {
            self.lose(delete, Vec::new(), Some(witness));
        }
        self.bury(delete, index);
    }

    fn judge_absence(&mut self, miss: Operation, index: u32, floor: u64) {
        let object = &self.objects[&index];
        // It may not have been created yet, unless the store was already beyond one of its versions.
        let Some(&seen) = object.from(1).next().filter(|first| first.version() <= floor) else { return };
        if object.doomed.is_some_and(|sent| sent <= miss.end) {
            return self.bury(miss, index);
        }
        let witness = self.floor.witness(seen.version()).filter(|_| seen.end >= miss.sent);
        if miss.is_read() {
            self.stale(miss, [seen].into_iter().chain(witness));
        } else {
            let undone = self.object(index, miss.load).undo(1, miss.end);
            self.lose(miss, undone, [seen].into_iter().chain(witness));
        }
    }

    /// The object is gone, so the store is beyond every version that it had.
    fn bury(&mut self, by: Operation, index: u32) {
        let Some(object) = self.objects.get_mut(&index).filter(|object| !object.is_reborn) else { return };
        match &mut object.death {
            // The delete itself is kept, so that a second one shows.
            Some(death) if by.answer == Answer::Deleted => {
                *death = Operation { end: death.end.min(by.end), ..by }
            }
            death => _ = death.get_or_insert(by),
        }
        let last = object.from(1).rfind(|known| known.sent <= by.end).map_or(0, Operation::version);
        self.floor.raise(last, by);
    }

    /// Takes one object as a load's last consistent read found it. Everything else must have been judged.
    pub fn audit(&mut self, index: u32, last: Operation) {
        let Some(object) = self.objects.get_mut(&index) else { return };
        if last.answer == Answer::NotFound && object.doomed.is_some() {
            return;
        }
        let had_loss = object.has_loss;
        let undone = object.undo(last.version() + 1, Micros::FOREVER);
        let death = object.death.filter(|_| last.answer != Answer::NotFound && !object.is_reborn);
        let is_news = !had_loss || undone.iter().any(|known| !known.is_read());
        if let Some(witness) = undone.last().copied().filter(|_| is_news).or(death) {
            // That read too is a list, and may come from such a cache.
            if self.has_stale_caches {
                self.stale(last, [witness])
            } else {
                self.lose(last, undone, Some(witness))
            }
        }
    }

    fn stale(&mut self, read: Operation, witnesses: impl IntoIterator<Item = Operation>) {
        self.found.push(Violation {
            culprit: read,
            lost: Vec::new(),
            witnesses: witnesses.into_iter().collect(),
        });
    }

    /// Where no acknowledged write is among the undone, the witness saw one that was never acknowledged.
    fn lose(
        &mut self,
        culprit: Operation,
        mut undone: Vec<Operation>,
        witnesses: impl IntoIterator<Item = Operation>,
    ) {
        let witnesses: Vec<Operation> = witnesses.into_iter().collect();
        undone.retain(|known| !known.is_read());
        if undone.is_empty() {
            undone.push(*witnesses.first().unwrap_or(&culprit));
        }
        self.found.push(Violation { culprit, lost: undone, witnesses });
    }

    /// Drops what ended before the last horizon, and sets the next.
    fn forget(&mut self, next: Micros) {
        let horizon = std::mem::replace(&mut self.horizon, next);
        self.floor.keep(KEPT);
        self.owners.retain(|_, owner| owner.end >= horizon);
        let awaited: HashSet<u32> = self.waiting.iter().filter_map(|waiting| waiting.object).collect();
        self.objects.retain(|index, object| {
            object.forget_before(horizon);
            object.death.is_none_or(|death| death.end >= horizon) || awaited.contains(index)
        });
        self.names.indexes.retain(|_, index| self.objects.contains_key(index));
    }
}
