//! Why B cannot be called the same as A or better, whatever the intervals say.

use indexmap::{IndexMap, IndexSet};

use super::{Measure, NAMES, Pair, side::TROUBLES};
use crate::{
    judge::words,
    scenario::{Statistic, Unit},
};

/// A host's drift may double a time between one phase and the next, and does not treble it.
const FAR_SLOWER: f64 = 3.0;
/// With the percentage point that is added to both rates: from none to 1%.
const FAR_MORE: f64 = 2.0;

/// In seconds. A wait for a core may be as long.
const NOTICEABLE: f64 = 0.25;

pub fn is_sound(pair: &Pair) -> bool {
    pair.iter().all(|side| side.flaw.is_none())
}

/// The checks that each side has missed in any sound pair.
pub fn missed(pairs: &[Pair]) -> [IndexSet<&String>; 2] {
    [0, 1]
        .map(|side| pairs.iter().filter(|pair| is_sound(pair)).flat_map(|pair| &pair[side].missed).collect())
}

pub fn to_pairs(pairs: &[Pair]) -> Vec<String> {
    let flaw_of = |side: usize| {
        let mut flawed =
            (1..).zip(pairs).filter_map(|(number, pair)| Some((number, pair[side].flaw.as_ref()?)));
        let (number, flaw): (usize, _) = flawed.next()?;
        let more = match flawed.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Some(format!(
            "{} was unsound in pair {number}{more}, which the figures leave out. {flaw}",
            NAMES[side]
        ))
    };
    let sound: Vec<&Pair> = pairs.iter().filter(|pair| is_sound(pair)).collect();
    let mut counts = IndexMap::<String, usize>::new();
    sound.iter().flat_map(|pair| gaps(pair)).for_each(|gap| *counts.entry(gap).or_default() += 1);
    let of_all = words::count(sound.len(), "pair");
    let gaps = counts.into_iter().map(|(gap, count)| format!("{gap}, in {count} of {of_all}."));
    let [by_a, by_b] = missed(pairs);
    let checks = by_b.difference(&by_a).map(|check| format!("A always passes {check}, and B does not."));
    [0, 1]
        .into_iter()
        .filter_map(flaw_of)
        .chain(gaps)
        .chain(checks)
        .chain(troubles(&sound).map(|text| text + "."))
        .collect()
}

/// One pair gives no interval, so only what no drift explains counts.
pub fn to_whole(pair: &Pair) -> Vec<String> {
    let [a, b] = pair;
    let alone = [pair];
    let flaws = pair.iter().zip(NAMES).filter_map(|(side, name)| {
        Some(format!("{name} was unsound. {}", side.flaw.as_ref()?.trim_end_matches('.')))
    });
    let checks = b.missed.iter().filter(|check| !a.missed.contains(check));
    let rises = a.figures.iter().filter_map(|(key @ (group, measure), &before)| {
        let after = *b.figures.get(key)?;
        let bar = match measure {
            Measure::Latency(Statistic::P99) => FAR_SLOWER * FAR_SLOWER,
            _ if measure.is_time() => FAR_SLOWER,
            _ => FAR_MORE,
        };
        let [from, to] = [before, after].map(|figure| words::value(figure.value, measure.unit()));
        let name = group.name_of(measure.name());
        let ratio = measure.ratio([before, after]);
        (ratio >= bar || (measure.is_count() && ratio * bar <= 1.0))
            .then(|| format!("`{name}` in `{}` went from {from} to {to}", group.phase))
    });
    let all = flaws
        .chain(gaps(pair))
        .chain(checks.map(|check| format!("A passed {check}, and B did not")))
        .chain(rises)
        .chain(troubles(&alone));
    all.map(|text| format!("With the scenario played whole: {text}.")).collect()
}

/// Those that only B ever has, or of which it has far more in most pairs.
fn troubles(pairs: &[&Pair]) -> impl Iterator<Item = String> {
    TROUBLES.into_iter().filter_map(|metric| {
        let both = |[a, b]: &&Pair| Some([a.trouble(metric).unwrap_or(0.0), b.trouble(metric)?]);
        let values: Vec<[f64; 2]> = pairs.iter().filter_map(both).collect();
        let is_count = metric.unit() == Unit::Count;
        let is_far_more = |&&[a, b]: &&[f64; 2]| {
            if is_count { b > FAR_MORE * a } else { b > FAR_SLOWER * a && b > a + NOTICEABLE }
        };
        let risen: Vec<_> = values.iter().filter(is_far_more).collect();
        let [from, to] = risen.first()?.map(|value| words::value(value, metric.unit()));
        let is_new = is_count && values.iter().all(|[a, _]| *a == 0.0);
        let how_often = match values.len() {
            1 => String::new(),
            count => format!(", and rose so in {} of {count} pairs", risen.len()),
        };
        (is_new || 2 * risen.len() > values.len())
            .then(|| format!("`{metric}` went from {from} to {to}{how_often}"))
    })
}

/// Where a side served nothing, or lacks a figure that the other has.
fn gaps(pair: &Pair) -> Vec<String> {
    let mut gaps = Vec::new();
    for (side, other, name) in [(&pair[0], &pair[1], NAMES[0]), (&pair[1], &pair[0], NAMES[1])] {
        gaps.extend(side.unserved.iter().map(|group| format!("None of {name}'s {group} succeeded")));
        let lacking = other.figures.keys().filter(|key| !side.figures.contains_key(*key));
        gaps.extend(lacking.filter_map(|(group, measure)| match measure {
            Measure::Errors => Some(format!("{name} had no {group}")),
            Measure::WatchLag => {
                Some(format!("{name}'s watches had no event in the phase `{}`", group.phase))
            }
            _ => None,
        }));
    }
    gaps
}
