//! Things that each held for a stretch of time.

use std::ops::Range;

use crate::history::Micros;

#[derive(Clone, Debug)]
pub struct Spell<T> {
    pub span: Range<Micros>,
    pub what: T,
}

/// In the order of their starts. They may overlap.
pub struct Track<T> {
    spells: Vec<Spell<T>>,
    longest: Micros,
}

impl<T> Default for Track<T> {
    fn default() -> Self {
        Self { spells: Vec::new(), longest: Micros(0) }
    }
}

impl<T> Track<T> {
    pub fn add(&mut self, span: Range<Micros>, what: T) {
        self.longest = self.longest.max(span.end - span.start);
        let place = self.spells.partition_point(|spell| spell.span.start <= span.start);
        self.spells.insert(place, Spell { span, what });
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Spell<T>> + Clone {
        self.spells.iter()
    }

    /// Those that have an instant in common with a span, the ends included.
    pub fn touching(
        &self,
        span: &Range<Micros>,
    ) -> impl DoubleEndedIterator<Item = &Spell<T>> + Clone + use<'_, T> {
        let Range { start, end } = *span;
        let first = self.spells.partition_point(|spell| spell.span.start < start - self.longest);
        let after = self.spells.partition_point(|spell| spell.span.start <= end).max(first);
        self.spells[first..after].iter().filter(move |spell| spell.span.end >= start)
    }

    pub fn at(&self, time: Micros) -> impl DoubleEndedIterator<Item = &Spell<T>> + Clone {
        self.touching(&(time..time))
    }
}

/// A state that something is in, from when it changes to that until it changes again.
pub struct States<K, T> {
    now: Vec<(K, Micros, T)>,
    pub past: Track<(K, T)>,
}

impl<K, T> Default for States<K, T> {
    fn default() -> Self {
        Self { now: Vec::new(), past: Track::default() }
    }
}

impl<K: PartialEq, T: PartialEq> States<K, T> {
    /// None is the usual state, which is not kept.
    pub fn set(&mut self, key: K, t: Micros, state: Option<T>) {
        if let Some(index) = self.now.iter().position(|(known, ..)| *known == key) {
            if state.as_ref() == Some(&self.now[index].2) {
                return;
            }
            let (key, since, ended) = self.now.swap_remove(index);
            self.past.add(since..t.max(since), (key, ended));
        }
        self.now.extend(state.map(|state| (key, t, state)));
    }

    pub fn finish(&mut self, end: Micros) {
        for (key, since, state) in self.now.drain(..) {
            self.past.add(since..end.max(since), (key, state));
        }
    }
}

/// Longer by so much at each end.
pub fn padded(span: &Range<Micros>, by: Micros) -> Range<Micros> {
    span.start - by..span.end + by
}
