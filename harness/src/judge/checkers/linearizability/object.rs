//! What is known of one object: the versions that it has had, and whether it is gone.

use std::{cell::Cell, collections::VecDeque};

use super::{
    near::partition_point_near,
    operation::{Answer, Operation},
};
use crate::{
    history::{Micros, Restored},
    scenario::Verb,
};

#[derive(Default)]
pub struct Object {
    /// The load whose last read of all its objects must find it.
    pub load: u16,
    /// In the order of their versions, each by its write or else by the first read of it.
    versions: VecDeque<Operation>,
    /// Where in them the last search ended.
    searched: Cell<usize>,
    /// Whether it was there at the start, or a create of it has ended.
    pub was_created: bool,
    /// Its acknowledged create, or its first state.
    pub birth: Option<Operation>,
    /// When the first delete was sent that may have taken effect.
    pub doomed: Option<Micros>,
    /// The first operation to show that it had been deleted.
    pub death: Option<Operation>,
    /// Whether it may have been made again. The loads never do that, and then only its versions are checked.
    pub is_reborn: bool,
    /// Whether some loss of it has been counted.
    pub has_loss: bool,
}

impl Object {
    pub fn of_load(load: u16) -> Self {
        Self { load, ..Self::default() }
    }

    /// A create, update or patch ended, with whatever answer.
    pub fn was_written(&mut self, verb: Verb, end: Micros) {
        if verb == Verb::Create {
            self.is_reborn |= std::mem::replace(&mut self.was_created, true);
        } else {
            self.is_reborn |= self.doomed.is_some_and(|sent| sent < end);
        }
    }

    pub fn learn(&mut self, operation: Operation) {
        match operation.answer {
            Answer::Deleted | Answer::Unknown => {
                self.doomed = Some(self.doomed.map_or(operation.sent, |sent| sent.min(operation.sent)));
            }
            Answer::Version(version) => {
                let place = partition_point_near(&self.versions, self.versions.len(), |known| {
                    known.version() < version
                });
                match self.versions.get_mut(place).filter(|known| known.version() == version) {
                    Some(known) if operation.wrote() && known.is_read() => *known = operation,
                    Some(_) if !operation.wrote() => {}
                    _ => self.versions.insert(place, operation),
                }
            }
            Answer::NotFound => {}
        }
    }

    /// Its versions from this one on, lowest first.
    pub fn from(&self, version: u64) -> impl DoubleEndedIterator<Item = &Operation> {
        self.searched
            .update(|last| partition_point_near(&self.versions, last, |known| known.version() < version));
        self.versions.range(self.searched.get()..)
    }

    /// Forgets the versions from this one on that had been seen by `time`, and returns them.
    pub fn undo(&mut self, version: u64, time: Micros) -> Vec<Operation> {
        let later = self.versions.split_off(self.versions.partition_point(|known| known.version() < version));
        let (undone, kept): (Vec<_>, Vec<_>) = later.into_iter().partition(|known| known.end < time);
        self.versions.extend(kept);
        self.birth.take_if(|birth| undone.contains(birth));
        self.has_loss |= !undone.is_empty();
        undone
    }

    /// Makes it what it was in a snapshot, and returns what is undone.
    pub fn restore(
        &mut self,
        &Restored { revision, taken: [began, ended], .. }: &Restored,
    ) -> Vec<Operation> {
        let had_loss = self.has_loss;
        let mut undone = self.undo(revision + 1, Micros::FOREVER);
        self.has_loss = had_loss;
        // A delete has no version, so one from about the time of the snapshot may or may not be in it.
        let death = self.death.take_if(|death| death.end + Micros::SECOND > began);
        undone.extend(death.filter(|death| death.answer == Answer::Deleted && death.sent > ended));
        if death.is_some_and(|death| death.answer == Answer::Deleted) {
            self.doomed.take_if(|sent| *sent > ended);
        }
        undone
    }

    /// Keeps only the highest of the versions that were seen before `time`.
    pub fn forget_before(&mut self, time: Micros) {
        let highest = self.versions.iter().rfind(|known| known.end < time).map(Operation::version);
        self.versions.retain(|known| known.end >= time || Some(known.version()) == highest);
    }
}
