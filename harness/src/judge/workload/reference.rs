//! What the plays with no fault have taught: the objects after each step, how many come and go, and how long it takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};

use super::{
    Play,
    expected::{Difference, Expected},
    objects::{comparable, is_masked, kind_of},
};
use crate::{
    history::{ChangeKind, Micros, Objects},
    scenario::{Mask, Scenario},
};

/// Any later play with no fault is a control: it shows whether things are still as they were.
pub const LEARNING_PLAYS: usize = 3;

type Counts = BTreeMap<(String, ChangeKind), usize>;

#[derive(Default)]
pub struct Reference {
    originals: Objects,
    masks: Vec<Mask>,
    rests: BTreeMap<usize, Learnt>,
    counts: Vec<Counts>,
    /// Whether the latest control differed. One more will tell whether that was chance.
    pub has_odd_control: bool,
    /// How two controls in a row differed.
    pub drift: Vec<Difference>,
    /// When the latest control began that was as it should be.
    pub(super) last_sound: Micros,
}

struct Learnt {
    expected: Expected,
    /// The longest, from the rest before it.
    took: Micros,
    pause: Micros,
}

impl Reference {
    pub(super) fn learn(plays: &[&Play], originals: &Objects, scenario: &Scenario) -> Self {
        let of = |plays: &[&Play]| Self::of(plays, originals, &scenario.hunt.mask);
        let mut plays = plays.iter().copied().take_while(|play| play.stuck.is_none());
        let mut taken: Vec<&Play> = plays.by_ref().take(LEARNING_PLAYS).collect();
        let mut reference = of(&taken);
        let mut odd = None;
        for control in plays {
            let mut differences =
                control.rests.iter().map(|rest| reference.differences(rest.step, &rest.objects));
            match differences.find(|differences| !differences.is_empty()) {
                Some(drift) if odd.is_some() => return Self { drift, ..reference },
                Some(_) => odd = Some(control),
                None => {
                    taken.extend(odd.take().into_iter().chain([control]));
                    reference = of(&taken);
                }
            }
        }
        Self { has_odd_control: odd.is_some(), ..reference }
    }

    fn of(plays: &[&Play], originals: &Objects, masks: &[Mask]) -> Self {
        let mut seen = BTreeMap::<usize, (Vec<Objects>, Micros, Micros)>::new();
        for play in plays {
            let earlier = [play.start].into_iter().chain(play.rests.iter().map(|rest| rest.t));
            for (rest, since) in play.rests.iter().zip(earlier) {
                let (objects, took, pause) = seen.entry(rest.step).or_default();
                objects.push(comparable(&rest.objects, originals, masks));
                *took = (*took).max(rest.t - since);
                *pause = (*pause).max(rest.pause);
            }
        }
        let learn = |(step, (objects, took, pause)): (usize, (Vec<Objects>, Micros, Micros))| {
            (step, Learnt { expected: Expected::learn(&objects), took, pause })
        };
        Self {
            originals: originals.clone(),
            masks: masks.to_vec(),
            rests: seen.into_iter().map(learn).collect(),
            counts: plays.iter().map(|play| counts(play, masks)).collect(),
            last_sound: plays.last().map(|play| play.start).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn knows(&self, step: usize) -> bool {
        self.rests.contains_key(&step)
    }

    /// None for a step that it does not know.
    pub fn differences(&self, step: usize, objects: &Objects) -> Vec<Difference> {
        let compare =
            |learnt: &Learnt| learnt.expected.differences(&comparable(objects, &self.originals, &self.masks));
        self.rests.get(&step).map(compare).unwrap_or_default()
    }

    /// Of the steps up to this rest: the longest that they took, and the longest that the program paused in them.
    pub fn times(&self, step: usize) -> (Micros, Micros) {
        self.rests.get(&step).map(|learnt| (learnt.took, learnt.pause)).unwrap_or_default()
    }

    /// Each kind of which a play created or deleted more or fewer objects than any with no fault, or alone updated some.
    pub(super) fn churn(&self, play: &Play) -> Vec<(String, String)> {
        let own = counts(play, &self.masks);
        let keys: BTreeSet<_> = self.counts.iter().chain([&own]).flat_map(Counts::keys).collect();
        let differs = |key: &(String, ChangeKind)| {
            let of = |counts: &Counts| counts.get(key).copied().unwrap_or(0);
            let usual: RangeInclusive<usize> =
                self.counts.iter().map(of).min()?..=self.counts.iter().map(of).max()?;
            let (kind, how) = key;
            let verb = match how {
                ChangeKind::Created => "created",
                ChangeKind::Deleted => "deleted",
                // How often it takes to get an object right is chance, but not whether one is ever touched again.
                ChangeKind::Updated if *usual.end() == 0 => "updated",
                ChangeKind::Updated => return None,
            };
            let (fewest, most) = usual.clone().into_inner();
            let expected = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
            (!usual.contains(&of(&own)))
                .then(|| (kind.clone(), format!("{kind}: {} {verb}, not {expected}", of(&own))))
        };
        keys.into_iter().filter_map(differs).collect()
    }

    /// The first step after which the plays had different numbers of some objects, and those.
    pub(super) fn uneven(&self) -> Option<(usize, String)> {
        self.rests.iter().find_map(|(step, learnt)| Some((*step, learnt.expected.uneven()?)))
    }

    /// What varies by itself, and is not compared.
    pub fn varying(&self) -> BTreeSet<String> {
        self.rests.values().flat_map(|learnt| learnt.expected.varying()).collect()
    }
}

fn counts(play: &Play, masks: &[Mask]) -> Counts {
    let mut counts = Counts::new();
    for change in &play.changes {
        if change.step > 0 && !is_masked(&change.object, masks) {
            *counts.entry((kind_of(&change.object).to_owned(), change.how)).or_default() += 1;
        }
    }
    counts
}
