//! Puts numbered events back in order. It does no I/O.

use std::collections::BTreeMap;

/// The most that may wait behind a gap. An executor retains only 1 MiB, so by then the gap's
/// content is long gone.
pub(super) const MAX_HELD: usize = 16 << 20;
/// Counted for each event, so that empty ones are bounded too.
const OVERHEAD: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum ProcessEvent {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Exited,
    Closed,
}

impl ProcessEvent {
    fn weight(&self) -> usize {
        match self {
            Self::Stdout(bytes) | Self::Stderr(bytes) => OVERHEAD + bytes.len(),
            Self::Exited | Self::Closed => OVERHEAD,
        }
    }
}

#[derive(Default)]
pub(super) struct Sequence {
    /// Events count from 1, and all up to this one have been passed on.
    passed: u64,
    held: BTreeMap<u64, ProcessEvent>,
    weight: usize,
}

impl Sequence {
    /// Drops an event that was seen before.
    pub(super) fn insert(&mut self, seq: u64, event: ProcessEvent) {
        if seq > self.passed && !self.held.contains_key(&seq) {
            self.weight += event.weight();
            self.held.insert(seq, event);
        }
    }

    /// The next event, if it has come.
    pub(super) fn pop(&mut self) -> Option<ProcessEvent> {
        let event = self.held.remove(&(self.passed + 1))?;
        self.passed += 1;
        self.weight -= event.weight();
        Some(event)
    }

    pub(super) fn passed(&self) -> u64 {
        self.passed
    }

    /// Once `pop` has nothing more: whether a later event shows that the next one is missing.
    pub(super) fn has_gap(&self) -> bool {
        !self.held.is_empty()
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.weight > MAX_HELD
    }

    /// Gives up on the gap, and returns what waited behind it.
    pub(super) fn take_held(&mut self) -> impl Iterator<Item = ProcessEvent> + use<> {
        self.weight = 0;
        std::mem::take(&mut self.held).into_values()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn events_come_out_once_in_order_and_never_past_a_gap(
            arrivals in prop::collection::vec(0..12_u8, 0..60),
        ) {
            let (mut sequence, mut out) = (Sequence::default(), Vec::new());
            for &seq in &arrivals {
                sequence.insert(seq.into(), ProcessEvent::Stdout(vec![seq]));
                out.extend(std::iter::from_fn(|| sequence.pop()));
            }
            let unbroken = (1..).take_while(|seq| arrivals.contains(seq));
            let expected: Vec<_> = unbroken.map(|seq| ProcessEvent::Stdout(vec![seq])).collect();
            let stranded = arrivals.iter().any(|&seq| usize::from(seq) > expected.len());
            prop_assert_eq!(out, expected);
            prop_assert_eq!(sequence.has_gap(), stranded);
            prop_assert_eq!(sequence.weight > 0, stranded);
        }
    }

    #[test]
    fn empty_events_count_towards_the_bound() {
        let mut sequence = Sequence::default();
        for seq in (2..).take(MAX_HELD / OVERHEAD) {
            sequence.insert(seq, ProcessEvent::Stderr(Vec::new()));
        }
        assert!(!sequence.is_overfull());
        sequence.insert(u64::MAX, ProcessEvent::Closed);
        assert!(sequence.is_overfull());
    }
}
