//! The informers' caches beside what etcd has, and for how long they differ. Pure.
//!
//! An object's state is its resourceVersion, or 0 while it does not exist. A cache is wrong about an object from when
//! the state that it has was superseded.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
};

use crate::history::Micros;

/// Of each object's past states. A cache that is further behind counts as wrong since it first was.
const REMEMBERED: usize = 64;
const RIGHT: Micros = Micros::FOREVER;

/// An object's place in the tables.
pub type Index = usize;

#[derive(Default)]
pub struct Caches {
    indexes: HashMap<String, Index>,
    free: Vec<Index>,
    objects: Vec<Object>,
    caches: Vec<Vec<Entry>>,
    /// Since when each has waited for its first list. Until then it is wrong, though there may be nothing to list.
    unlisted: Vec<Micros>,
    /// The highest revision that etcd has been heard to have. A cache that knows of a higher one is only quicker.
    revision: u64,
    /// Of the times of being wrong that have ended since it was last taken.
    pub longest: Option<Range<Micros>>,
}

#[derive(Default)]
struct Object {
    state: u64,
    /// Each with the time at which it was superseded.
    past: VecDeque<(u64, Micros)>,
}

#[derive(Clone, Copy)]
struct Entry {
    state: u64,
    wrong_since: Micros,
}

const ABSENT: Entry = Entry { state: 0, wrong_since: RIGHT };

impl Caches {
    /// So many empty caches take the place of any that there were.
    pub fn open(&mut self, count: usize, now: Micros) {
        let entry =
            |object: &Object| if object.state == 0 { ABSENT } else { Entry { state: 0, wrong_since: now } };
        self.caches = vec![self.objects.iter().map(entry).collect(); count];
        self.unlisted = vec![now; count];
    }

    pub fn index(&mut self, key: &str) -> Index {
        if let Some(&index) = self.indexes.get(key) {
            return index;
        }
        let index = self.free.pop().unwrap_or_else(|| {
            self.objects.push(Object::default());
            self.caches.iter_mut().for_each(|cache| cache.push(ABSENT));
            self.objects.len() - 1
        });
        self.indexes.insert(key.to_owned(), index);
        index
    }

    /// Frees the places of objects that are gone everywhere. No index may be held meanwhile.
    pub fn sweep(&mut self) {
        self.indexes.retain(|_, &mut index| {
            let is_gone =
                self.objects[index].state == 0 && self.caches.iter().all(|cache| cache[index].state == 0);
            if is_gone {
                self.objects[index] = Object::default();
                self.free.push(index);
            }
            !is_gone
        });
    }

    /// etcd has changed an object, at a revision.
    pub fn truth_changed(&mut self, index: Index, state: u64, revision: u64, now: Micros) {
        self.revision = self.revision.max(revision);
        let object = &mut self.objects[index];
        if object.state != state {
            object.past.truncate(REMEMBERED - 1);
            object.past.push_front((std::mem::replace(&mut object.state, state), now));
        }
        for cache in 0..self.caches.len() {
            let entry = self.caches[cache][index];
            let is_right = entry.state == state || entry.state > self.revision;
            self.mark(cache, index, if is_right { RIGHT } else { entry.wrong_since.min(now) }, now);
        }
    }

    /// All that etcd has.
    pub fn truth_is(&mut self, listed: &[(Index, u64)], revision: u64, now: Micros) {
        for (index, state) in self.states(listed).into_iter().enumerate() {
            self.truth_changed(index, state, revision, now);
        }
    }

    /// An informer has learnt an object's state as of a revision.
    pub fn learn(&mut self, cache: usize, index: Index, state: u64, revision: u64, now: Micros) {
        let object = &self.objects[index];
        let entry = &mut self.caches[cache][index];
        let is_news = std::mem::replace(&mut entry.state, state) != state;
        let superseded = object.past.iter().find(|(past, _)| *past == state).map(|(_, time)| *time);
        let since = match superseded {
            _ if state == object.state || (revision > self.revision && is_news) => RIGHT,
            _ if !is_news => return,
            // One that goes back was right until now.
            Some(time) => time.max(entry.wrong_since.min(now)),
            None => entry.wrong_since.min(now),
        };
        self.mark(cache, index, since, now);
    }

    /// An informer's list is complete.
    pub fn replace(&mut self, cache: usize, listed: &[(Index, u64)], revision: u64, now: Micros) {
        for (index, state) in self.states(listed).into_iter().enumerate() {
            self.learn(cache, index, state, revision, now);
        }
        let since = std::mem::replace(&mut self.unlisted[cache], RIGHT);
        self.was_wrong(since..now);
    }

    fn states(&self, listed: &[(Index, u64)]) -> Vec<u64> {
        let mut states = vec![0; self.objects.len()];
        listed.iter().for_each(|&(index, state)| states[index] = state);
        states
    }

    fn mark(&mut self, cache: usize, index: Index, since: Micros, now: Micros) {
        let before = std::mem::replace(&mut self.caches[cache][index].wrong_since, since);
        if before < since {
            self.was_wrong(before..now);
        }
    }

    fn was_wrong(&mut self, span: Range<Micros>) {
        let is_longer = |longest: &Range<Micros>| longest.end - longest.start < span.end - span.start;
        if !span.is_empty() && self.longest.as_ref().is_none_or(is_longer) {
            self.longest = Some(span);
        }
    }

    /// Of each cache that has been wrong since before a time, its oldest mistake. One that never listed has no index.
    pub fn wrong_before(&self, time: Micros) -> impl Iterator<Item = (Micros, usize, Option<Index>)> {
        self.caches.iter().enumerate().filter_map(move |(cache, entries)| {
            let mistakes = entries.iter().enumerate().map(|(index, entry)| (entry.wrong_since, Some(index)));
            let (since, index) = mistakes.fold((self.unlisted[cache], None), Ord::min);
            (since < time).then_some((since, cache, index))
        })
    }

    /// "had default/a at version 5, and etcd had it at version 7".
    pub fn describe(&self, cache: usize, index: Option<Index>) -> String {
        let Some(index) = index else { return "had never listed".to_owned() };
        let key = self.indexes.iter().find(|(_, own)| **own == index).map_or("an object", |(key, _)| key);
        match (self.caches[cache][index].state, self.objects[index].state) {
            (0, truth) => format!("lacked {key}, which etcd had at version {truth}"),
            (state, 0) => format!("had {key} at version {state}, which etcd did not have"),
            (state, truth) => format!("had {key} at version {state}, and etcd had it at version {truth}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One cache, which has the one object at its version 1.
    fn synced() -> Caches {
        let mut caches = Caches::default();
        let index = caches.index("a");
        caches.truth_is(&[(index, 1)], 1, Micros(0));
        caches.open(1, Micros(0));
        caches.replace(0, &[(index, 1)], 1, Micros(5));
        assert_eq!(caches.longest.take(), Some(Micros(0)..Micros(5)));
        caches
    }

    fn oldest(caches: &Caches) -> Option<u64> {
        caches.wrong_before(Micros::FOREVER).next().map(|(since, ..)| since.0)
    }

    #[test]
    fn a_cache_that_follows_a_busy_object_is_only_as_stale_as_it_is_behind() {
        let mut caches = synced();
        caches.truth_changed(0, 2, 2, Micros(10));
        for version in 3..100 {
            caches.truth_changed(0, version, version, Micros(10 * version - 10));
            caches.learn(0, 0, version - 1, version - 1, Micros(10 * version - 7));
        }
        assert_eq!(caches.longest, Some(Micros(10)..Micros(23)));
    }

    #[test]
    fn a_cache_that_hears_before_the_harness_does_is_not_wrong() {
        let mut caches = synced();
        caches.learn(0, 0, 3, 3, Micros(10));
        caches.truth_changed(0, 2, 2, Micros(500));
        caches.truth_changed(0, 3, 3, Micros(900));
        assert_eq!((oldest(&caches), caches.longest), (None, None));
    }

    #[test]
    fn what_a_restore_undid_is_wrong_though_it_is_newer_and_a_list_that_repeats_it_mends_nothing() {
        let mut caches = synced();
        let created = caches.index("b");
        caches.truth_changed(created, 7, 7, Micros(10));
        caches.learn(0, created, 7, 7, Micros(11));
        caches.truth_is(&[(0, 1)], 1, Micros(20));
        caches.replace(0, &[(0, 1), (created, 7)], 7, Micros(30));
        caches.sweep();
        assert_eq!(oldest(&caches), Some(20));
        assert_eq!(caches.describe(0, Some(created)), "had b at version 7, which etcd did not have");

        caches.replace(0, &[(0, 1)], 1000, Micros(40));
        caches.sweep();
        assert_eq!((oldest(&caches), caches.index("c")), (None, created));
    }

    #[test]
    fn a_cache_that_never_listed_is_wrong_though_there_is_nothing_to_list() {
        let mut caches = Caches::default();
        caches.open(1, Micros(3));
        assert_eq!(oldest(&caches), Some(3));
        caches.replace(0, &[], 1, Micros(9));
        assert_eq!((oldest(&caches), caches.longest), (None, Some(Micros(3)..Micros(9))));
    }
}
