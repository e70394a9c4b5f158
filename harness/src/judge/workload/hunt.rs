//! From the plays of a hunt's runs to where each plan stands, what to play next, and the findings.
//!
//! A plan's first play is quick. If that goes wrong it is played again with patience, unless the same has already been
//! confirmed for its pattern.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{Outcome, Play, Plays, Trouble};
use crate::history::PlanName;

/// One play of a plan.
pub struct Look<'a> {
    /// Which of the hunt's runs has it.
    pub run: usize,
    pub plays: &'a Plays,
    pub play: &'a Play,
    pub plan: &'a PlanName,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Quick,
    Patient,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Found,
    /// It went wrong, and was not played again.
    Suspect,
    Weaker,
    Passed,
    NotFired,
    Void,
    Unplayed,
}

/// Plans that went wrong in the same way. The first stands for them all.
pub struct Finding<'a> {
    pub looks: Vec<&'a Look<'a>>,
    /// How many of the first plan's plays went so, and how many it had.
    pub times: (usize, usize),
}

pub struct Hunted<'a> {
    /// In the order in which they were planned.
    pub plans: IndexMap<&'a PlanName, Vec<Look<'a>>>,
}

impl Standing {
    pub const ALL: [Self; 7] =
        [Self::Found, Self::Suspect, Self::Weaker, Self::Passed, Self::NotFired, Self::Void, Self::Unplayed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Found => "found",
            Self::Suspect => "suspect",
            Self::Weaker => "weaker",
            Self::Passed => "passed",
            Self::NotFired => "not fired",
            Self::Void => "void",
            Self::Unplayed => "not played",
        }
    }
}

impl Look<'_> {
    pub fn trouble(&self) -> Option<&Trouble> {
        if let Outcome::Broken(trouble) = &self.outcome { Some(trouble) } else { None }
    }

    fn root(&self) -> BTreeSet<&String> {
        match &self.outcome {
            Outcome::Broken(trouble) => trouble.root.iter().collect(),
            Outcome::Churn(lines) => lines.iter().map(|(kind, _)| kind).collect(),
            _ => BTreeSet::new(),
        }
    }

    /// Whether one bug is likely to be behind both. In another pattern, the very same objects must be wrong.
    fn is_like(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(Self::root);
        let places = |look: &Self| -> Vec<(String, Option<String>)> {
            let differences = look.trouble().into_iter().flat_map(|trouble| &trouble.differences);
            differences.map(|one| (one.object.clone(), one.field.clone())).collect()
        };
        // A field that is missing takes in those within it.
        let is_within = |some: &BTreeSet<&String>, all: &BTreeSet<&String>| {
            some.iter().all(|one| all.iter().any(|other| one.starts_with(*other) || other.starts_with(*one)))
        };
        if self.plan.pattern == other.plan.pattern {
            self.is_churn() == other.is_churn() && (is_within(&own, &others) || is_within(&others, &own))
        } else {
            own == others && places(self) == places(other)
        }
    }

    fn is_churn(&self) -> bool {
        matches!(self.outcome, Outcome::Churn(_))
    }

    /// Whether it shows that a quick play had only given up too soon.
    pub fn was_slow(&self) -> bool {
        let ended_well = matches!(self.outcome, Outcome::Clean | Outcome::Churn(_));
        ended_well && self.play.ending.as_ref().is_some_and(|ending| ending.was_slow)
    }
}

impl<'a> Hunted<'a> {
    /// Only the plays of the plans that are wanted are judged.
    pub fn of(runs: impl IntoIterator<Item = &'a Plays>, is_wanted: impl Fn(&Play) -> bool) -> Self {
        let mut plans = IndexMap::<_, Vec<_>>::new();
        for (run, plays) in runs.into_iter().enumerate() {
            plays.planned.iter().for_each(|plan| _ = plans.entry(plan).or_default());
            // Once plays with no fault go wrong, nothing counts that came after the last good one.
            let reference = plays.reference();
            let is_in_doubt = reference.has_odd_control || plays.failure().is_some();
            let counts =
                |play: &&Play| play.ending.is_some() && (!is_in_doubt || play.start < reference.last_sound);
            for play in plays.all.iter().filter(counts).filter(|play| is_wanted(play)) {
                let Some(plan) = &play.plan else { continue };
                plans.entry(plan).or_default().push(Look {
                    run,
                    plays,
                    play,
                    plan,
                    outcome: plays.outcome(play),
                });
            }
        }
        Self { plans }
    }

    /// With only the plays that bear on one plan: its own, and what others have confirmed.
    pub fn around(plan: &PlanName, plays: &'a Plays) -> Self {
        Self::of([plays], |play| !play.is_quick || play.plan.as_ref() == Some(plan))
    }

    fn looks(&self, plan: &PlanName) -> &[Look<'a>] {
        self.plans.get(plan).map_or(&[], Vec::as_slice)
    }

    /// Whether a patient play of some plan of its pattern has gone wrong in the same way.
    fn is_confirmed(&self, look: &Look<'_>) -> bool {
        let mut all = self.plans.values().flatten();
        all.any(|other| {
            let is_alike = other.plan.pattern == look.plan.pattern && other.root() == look.root();
            !other.play.is_quick && other.trouble().is_some() && is_alike
        })
    }

    /// None once it is settled.
    pub fn next(&self, plan: &PlanName) -> Option<Next> {
        let looks = self.looks(plan);
        let Some(last) = looks.last() else { return Some(Next::Quick) };
        let broken: Vec<&Look<'_>> = looks.iter().filter(|look| look.trouble().is_some()).collect();
        let patient: Vec<&Look<'_>> = looks.iter().filter(|look| !look.play.is_quick).collect();
        let Some(latest) = broken.last() else {
            let is_unsure = last.is_churn() || matches!(last.outcome, Outcome::Void(_));
            return (is_unsure && looks.len() == 1).then_some(Next::Quick);
        };
        if patient.is_empty() && self.is_confirmed(latest) && (broken.len() > 1 || last.trouble().is_some()) {
            return (broken.len() == 1).then_some(Next::Quick);
        }
        let is_clear = patient.iter().any(|look| look.trouble().is_some() || look.was_slow());
        (!is_clear && patient.len() < 2).then_some(Next::Patient)
    }

    pub fn standing(&self, plan: &PlanName) -> Standing {
        let looks = self.looks(plan);
        let Some(last) = looks.last() else { return Standing::Unplayed };
        let broken = looks.iter().filter(|look| look.trouble().is_some()).count();
        let has_held = last.trouble().is_some() || looks.iter().all(|look| look.play.is_quick);
        match &last.outcome {
            _ if broken > 0 && self.next(plan).is_some() => Standing::Suspect,
            _ if broken > 1 && has_held => Standing::Found,
            _ if broken > 0 && !last.was_slow() => Standing::Weaker,
            Outcome::Churn(_) if looks.iter().filter(|look| look.is_churn()).count() > 1 => Standing::Weaker,
            Outcome::NotFired(_) => Standing::NotFired,
            Outcome::Void(_) => Standing::Void,
            _ => Standing::Passed,
        }
    }

    /// The play that says the most about a plan.
    pub fn telling(&self, plan: &PlanName) -> Option<&Look<'a>> {
        let looks = self.looks(plan);
        looks.iter().rfind(|look| look.trouble().is_some() || look.was_slow()).or(looks.last())
    }

    /// Those of the plans that stand so, grouped by what went wrong.
    pub fn findings(&'a self, standing: Standing) -> Vec<Finding<'a>> {
        let mut groups = Vec::<Vec<&Look<'_>>>::new();
        for look in self
            .plans
            .keys()
            .filter(|plan| self.standing(plan) == standing)
            .filter_map(|plan| self.telling(plan))
        {
            match groups.iter_mut().find(|group| group[0].is_like(look)) {
                Some(group) => group.push(look),
                None => groups.push(vec![look]),
            }
        }
        let finding = |mut looks: Vec<&'a Look<'a>>| {
            let times = |look: &Look<'_>| {
                let all = self.looks(look.plan);
                let is_alike = |other: &&Look<'_>| {
                    std::mem::discriminant(&other.outcome) == std::mem::discriminant(&look.outcome)
                };
                (all.iter().filter(is_alike).count(), all.len())
            };
            // The one that is surest to show it again goes first.
            looks.sort_by_key(|look| (times(look).1 - times(look).0, look.play.is_quick));
            Finding { times: times(looks[0]), looks }
        };
        groups.into_iter().map(finding).collect()
    }
}
