//! Finds where a metric moved from one night to the next, and stayed.

/// Runs on either side that a step is judged by.
const WINDOW: usize = 5;
const FACTOR: f64 = 1.5;

#[derive(Debug, PartialEq)]
pub struct Step {
    /// The first value at the new level.
    pub index: usize,
    pub before: f64,
    pub after: f64,
}

/// A step needs three values before it and two from it on, all of the one side beyond all of the other, and
/// medians that differ by half and by at least `least`. One odd night is therefore none.
pub fn steps(values: &[f64], least: f64) -> Vec<Step> {
    let mut found: Vec<Step> = Vec::new();
    for index in 3..values.len().saturating_sub(1) {
        let since = found.last().map_or(0, |step| step.index).max(index.saturating_sub(WINDOW));
        let [before, after] =
            [&values[since..index], &values[index..values.len().min(index + WINDOW)]].map(|side| {
                let mut side = side.to_vec();
                side.sort_by(f64::total_cmp);
                side
            });
        // The lower of two, so that one odd night of two is no level.
        let median = |side: &[f64]| side[(side.len() - 1) / 2];
        let rises = |low: &[f64], high: &[f64]| {
            let from = median(low);
            let to = median(high);
            // The nearest values must be clearly apart too, or the step would be placed a night early.
            to >= FACTOR * from && to - from >= least && high[0] - low[low.len() - 1] > (to - from) / 4.0
        };
        if before.len() >= 3 && (rises(&before, &after) || rises(&after, &before)) {
            found.push(Step { index, before: median(&before), after: median(&after) });
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_change_is_a_step_where_it_began() {
        let values = [10.0, 11.0, 9.0, 12.0, 30.0, 28.0, 31.0, 29.0, 30.0, 10.0, 11.0];
        assert_eq!(
            steps(&values, 1.0),
            [Step { index: 4, before: 10.0, after: 30.0 }, Step { index: 9, before: 30.0, after: 10.0 }]
        );
    }

    #[test]
    fn an_odd_night_or_a_change_too_small_to_matter_is_none() {
        assert_eq!(steps(&[10.0, 11.0, 9.0, 50.0, 10.0, 10.0, 12.0, 50.0], 1.0), []);
        assert_eq!(steps(&[1.0, 1.0, 1.0, 3.0, 3.0], 5.0), []);
    }
}
