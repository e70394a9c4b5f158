//! Which verb each request has, and on which object. It depends on the seed alone, never on an answer.

use std::collections::VecDeque;

use crate::scenario::{Requests, Verb};

pub struct Schedule {
    random: fastrand::Rng,
    mix: Vec<(Verb, u64)>,
    /// Objects below this number are read and updated, and never deleted.
    permanent: u64,
    /// Oldest first, so that a delete comes long after its object's create.
    deletable: VecDeque<u64>,
    next_new: u64,
    last_written: u64,
}

impl Schedule {
    pub fn new(keys: &Requests, seed: u64) -> Self {
        let permanent = keys.objects.into();
        let next_new = Self::initial_objects(keys);
        let mix = keys.mix.iter().map(|(verb, weight)| (*verb, u64::from(*weight))).collect();
        Self {
            random: fastrand::Rng::with_seed(seed),
            mix,
            permanent,
            deletable: (permanent..next_new).collect(),
            next_new,
            last_written: 0,
        }
    }

    /// How many objects exist at the start: twice `objects` where some are to be deleted.
    pub fn initial_objects(keys: &Requests) -> u64 {
        u64::from(keys.objects) * if keys.verbs().any(|verb| verb == Verb::Delete) { 2 } else { 1 }
    }

    /// With nothing left to delete, a delete becomes a create.
    pub fn draw(&mut self) -> (Verb, u64) {
        let mut ticket = self.random.u64(..self.mix.iter().map(|(_, weight)| weight).sum::<u64>());
        let mut verbs = self
            .mix
            .iter()
            .skip_while(|(_, weight)| ticket.checked_sub(*weight).map(|rest| ticket = rest).is_some());
        match verbs.next().map_or(Verb::Get, |(verb, _)| *verb) {
            Verb::Delete if !self.deletable.is_empty() => {
                (Verb::Delete, self.deletable.pop_front().unwrap_or_default())
            }
            Verb::Create | Verb::Delete => {
                self.deletable.push_back(self.next_new);
                self.next_new += 1;
                (Verb::Create, self.next_new - 1)
            }
            // Two writes to one object at once make the apiserver try again, which a slow cluster would be blamed for.
            verb if verb.is_write() => {
                self.last_written = (self.last_written + 1) % self.permanent;
                (verb, self.last_written)
            }
            verb => (verb, self.random.u64(..self.permanent)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draws(mix: &[(Verb, u32)], seed: u64) -> Vec<(Verb, u64)> {
        let mut schedule = Schedule::new(
            &Requests { mix: mix.iter().copied().collect(), objects: 5, ..Requests::default() },
            seed,
        );
        (0..10_000).map(|_| schedule.draw()).collect()
    }

    #[test]
    fn the_seed_decides_and_the_weights_hold() {
        let mix = [(Verb::Update, 3), (Verb::Get, 1), (Verb::List, 0)];
        assert_eq!(draws(&mix, 1), draws(&mix, 1));
        assert_ne!(draws(&mix, 1), draws(&mix, 2));
        let count = |verb| draws(&mix, 1).iter().filter(|draw| draw.0 == verb).count();
        assert!((7300..7700).contains(&count(Verb::Update)));
        assert_eq!(count(Verb::Update) + count(Verb::Get), 10_000);
    }

    #[test]
    fn writes_take_the_objects_in_turn() {
        let mut writes = draws(&[(Verb::Update, 1), (Verb::Patch, 1), (Verb::Get, 1)], 2);
        writes.retain(|(verb, _)| verb.is_write());
        assert!(writes.len() > 6000 && writes.windows(2).all(|pair| pair[1].1 == (pair[0].1 + 1) % 5));
    }

    #[test]
    fn only_objects_that_exist_are_deleted() {
        let mut existing: std::collections::HashSet<u64> = (5..10).collect();
        for (verb, object) in draws(&[(Verb::Create, 1), (Verb::Delete, 2)], 3) {
            assert!(if verb == Verb::Create { existing.insert(object) } else { existing.remove(&object) });
        }
    }
}
