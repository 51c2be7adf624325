//! The nine invariants of `docs/lifecycle.md`, by number and name.

#[derive(Clone, Copy, Debug)]
pub enum Invariant {
    OneOpenEpoch = 1,
    CloseIsFinal,
    NoIdleStopInUse,
    StaleEventsAreInert,
    HandshakeFirstFaultLast,
    SettledOnce,
    AtMostOnce,
    OneHealthVerdict,
    EveryWaiterWakes,
}

impl Invariant {
    #[track_caller]
    pub fn holds(self, holds: bool, otherwise: &str) {
        assert!(holds, "invariant {} ({self:?}) is violated: {otherwise}", self as u8);
    }
}
