//! The numbers that the machine goes by.

use std::time::Duration;

/// Failures in a row after which calls fail at once for a while.
const FAILURES_BEFORE_HOLD: u32 = 5;
/// Uptime after which earlier failures no longer count as in a row.
pub(super) const STABLE_UPTIME: Duration = Duration::from_secs(30);

/// A machine's timers and limits. Begin with the default, and set what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Policy {
    /// How long a start may take. The default is 60 s.
    pub start_timeout: Duration,
    /// How long a server may go unused before it is stopped. The default is for ever.
    pub idle_timeout: Option<Duration>,
    /// How long a server may be silent before it is probed. The default is 30 s.
    pub health_interval: Option<Duration>,
    /// How long a shutdown or a restart waits for leases. The default is 5 s.
    pub drain_timeout: Duration,
    /// The most leases at one time, which must be 1 or more for any to be granted. The default is no limit.
    pub max_in_flight: usize,
    /// The first and the longest pause between restarts. It doubles, by default from 50 ms to 5 s.
    /// The first restart has no pause.
    pub backoff: (Duration, Duration),
    /// The first and the longest hold. It doubles, by default from 5 s to 30 s.
    pub hold: (Duration, Duration),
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
    pub(super) fn backoff_after(&self, failures: u32, jitter_percent: u8) -> Duration {
        let Some(times) = failures.checked_sub(2) else { return Duration::ZERO };
        let pause = doubled(self.backoff, times);
        pause - pause / 100 * u32::from(jitter_percent.min(100))
    }

    pub(super) fn hold_after(&self, failures: u32) -> Option<Duration> {
        failures.checked_sub(FAILURES_BEFORE_HOLD).map(|times| doubled(self.hold, times))
    }
}

fn doubled((first, longest): (Duration, Duration), times: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(longest)
}
