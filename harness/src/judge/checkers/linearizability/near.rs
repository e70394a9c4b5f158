//! A search of a long sorted queue that starts where the answer is likely to be.

use std::collections::VecDeque;

/// As `partition_point`. It takes growing steps away from `guess`, and so touches little memory if that is close.
pub fn partition_point_near<T>(items: &VecDeque<T>, guess: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let mut low = guess.min(items.len());
    let mut high = low;
    let mut step = 1;
    while low > 0 && !is_before(&items[low - 1]) {
        high = low - 1;
        low = low.saturating_sub(step);
        step *= 2;
    }
    while items.get(high).is_some_and(&is_before) {
        low = high + 1;
        high = items.len().min(high + step);
        step *= 2;
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_before(&items[middle]) { low = middle + 1 } else { high = middle }
    }
    low
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_guess_gives_the_same_point() {
        let items = (0..20).collect();
        for guess in 0..25 {
            for point in 0..=20 {
                assert_eq!(super::partition_point_near(&items, guess, |item| *item < point), point);
            }
        }
    }
}
