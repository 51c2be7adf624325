//! Interleaved rounds, so that a drift in the machine's speed hits all contenders alike.

use std::time::Duration;

/// One figure for each round.
pub struct Series(Vec<f64>);

impl Series {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    /// The median of the ratios within each round.
    pub fn over(&self, other: &Self) -> f64 {
        self.paired(other, |ours, theirs| ours / theirs)
    }

    /// The median of the differences within each round.
    pub fn beyond(&self, other: &Self) -> f64 {
        self.paired(other, |ours, theirs| ours - theirs)
    }

    fn paired(&self, other: &Self, compare: impl Fn(f64, f64) -> f64) -> f64 {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| compare(*a, *b)).collect()).median()
    }
}

/// Measures each entrant once a round, after a round to warm up. The first to go rotates.
pub fn interleave<T>(rounds: usize, entrants: &[T], measure: impl Fn(&T) -> f64) -> Vec<Series> {
    let mut all: Vec<_> = entrants.iter().map(|_| Series(Vec::new())).collect();
    for round in 0..=rounds {
        for turn in (0..entrants.len()).map(|turn| (turn + round) % entrants.len()) {
            let figure = measure(&entrants[turn]);
            all[turn].0.extend((round > 0).then_some(figure));
        }
    }
    all
}

/// The median, in seconds.
pub fn p50(spans: &[Duration]) -> f64 {
    Series(spans.iter().map(Duration::as_secs_f64).collect()).median()
}
