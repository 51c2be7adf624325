//! The numbers that the machine goes by.

use std::time::Duration;

/// Failures in a row after which calls fail at once for a while.
pub(super) const STRIKES_BEFORE_HOLD: u32 = 5;
/// Uptime after which earlier failures are forgiven.
pub(super) const STABLE_UPTIME: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub(crate) struct Policy {
    pub(crate) start_timeout: Duration,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) health_interval: Option<Duration>,
    pub(crate) drain_timeout: Duration,
    pub(crate) max_in_flight: usize,
    /// The first and the longest pause between restarts.
    pub(crate) backoff: (Duration, Duration),
    /// The first and the longest hold.
    pub(crate) hold: (Duration, Duration),
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            start_timeout: Duration::from_secs(60),
            idle_timeout: None,
            health_interval: Some(Duration::from_secs(30)),
            drain_timeout: Duration::from_secs(5),
            max_in_flight: usize::MAX,
            backoff: (Duration::from_millis(50), Duration::from_secs(5)),
            hold: (Duration::from_secs(5), Duration::from_secs(30)),
        }
    }
}

impl Policy {
    /// The first restart follows at once: most crashes do not repeat.
    pub(super) fn backoff_after(&self, strikes: u32) -> Duration {
        strikes.checked_sub(2).map_or(Duration::ZERO, |times| doubled(self.backoff, times))
    }

    pub(super) fn hold_after(&self, strikes: u32) -> Option<Duration> {
        strikes.checked_sub(STRIKES_BEFORE_HOLD).map(|times| doubled(self.hold, times))
    }
}

fn doubled((first, longest): (Duration, Duration), times: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(longest)
}
