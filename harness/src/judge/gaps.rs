//! The times between one success and the next.

use std::ops::Range;

use super::{Figure, query::Query};
use crate::history::Micros;

pub const STILL_OUT: &str = "the outage had not ended when the run did";

/// From the start to the first success, between the successes, and from the last one to the end.
pub fn between(
    played: Range<Micros>,
    successes: impl Iterator<Item = Micros>,
) -> impl Iterator<Item = Range<Micros>> {
    successes.chain([played.end]).scan(played.start, |previous, next| {
        let gap = *previous..next.max(*previous);
        *previous = gap.end;
        Some(gap)
    })
}

/// A gap counts whole in the window in which it ends, and in each earlier one with the length that it had reached.
pub fn longest(
    query: &Query<'_>,
    gaps: impl Iterator<Item = Range<Micros>>,
    length: impl Fn(Range<Micros>) -> Micros,
) -> Option<Figure> {
    let reached = gaps.filter(|gap| query.overlaps(gap)).map(|gap| gap.start..gap.end.min(query.window.end));
    reached.map(length).max().map(Figure::time)
}
