//! Tells a frozen server from one that is busy, or that ignores probes.
//!
//! Silence leads to probes, but only *evidence* leads to a verdict: a missed probe from a server
//! that has answered one before, or three calls in a row that timed out in total silence. Calls
//! written before the evidence excuse the server while they last, since it may serve one request
//! at a time. Later calls do not, or steady traffic would keep a frozen server for ever.

use std::time::{Duration, Instant};

use crate::sync::after;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const MISSES: u32 = 3;
const SILENT_TIMEOUTS: u32 = 3;

#[derive(Debug)]
pub(super) struct Health {
    heard_at: Instant,
    answers_probes: bool,
    probe: Option<Probe>,
    misses: u32,
    silent_timeouts: u32,
    evidence_at: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct Probe {
    due: Instant,
    /// Whether a call was keeping the server busy when the probe was sent. If so, missing it is no
    /// verdict, which gives the server one whole probe's time after that call ends.
    excused: bool,
}

#[must_use]
pub(super) enum Checkup {
    WaitUntil(Instant),
    Probe,
    Frozen,
}

impl Health {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            heard_at: now,
            answers_probes: false,
            probe: None,
            misses: 0,
            silent_timeouts: 0,
            evidence_at: None,
        }
    }

    /// Any message clears all suspicion.
    pub(super) fn heard(&mut self, now: Instant, probe_reply: bool) {
        *self = Self { answers_probes: self.answers_probes || probe_reply, ..Self::new(now) };
    }

    /// Notes that a call timed out. Returns whether the server now counts as frozen.
    #[must_use]
    pub(super) fn timed_out(&mut self, now: Instant, written_at: Instant, busy: bool) -> bool {
        if self.heard_at > written_at || self.answers_probes {
            return false;
        }
        self.silent_timeouts += 1;
        if self.silent_timeouts < SILENT_TIMEOUTS {
            return false;
        }
        self.evidence_at.get_or_insert(now);
        self.misses > 0 && !busy
    }

    /// `busy_since` is when the oldest call that still awaits its reply was written.
    pub(super) fn check(
        &mut self,
        now: Instant,
        interval: Duration,
        busy_since: Option<Instant>,
    ) -> Checkup {
        let timeout = interval.min(PROBE_TIMEOUT);
        let due = self.probe.map_or(after(self.heard_at, interval), |probe| probe.due);
        if now < due {
            return Checkup::WaitUntil(due);
        }
        if let Some(missed) = self.probe {
            if now > after(due, timeout) {
                // We woke far too late, so the whole host may have been paused.
                self.misses = 0;
            } else {
                self.misses = self.misses.saturating_add(1);
                if self.answers_probes {
                    self.evidence_at.get_or_insert(now);
                }
                if self.misses >= MISSES
                    && self.evidence_at.is_some()
                    && !self.excuses(missed, busy_since)
                {
                    return Checkup::Frozen;
                }
            }
        }
        self.probe = Some(Probe { due: after(now, timeout), excused: self.is_busy(busy_since) });
        Checkup::Probe
    }

    fn excuses(&self, missed: Probe, busy_since: Option<Instant>) -> bool {
        missed.excused || self.is_busy(busy_since)
    }

    fn is_busy(&self, busy_since: Option<Instant>) -> bool {
        busy_since
            .is_some_and(|written| self.evidence_at.is_none_or(|evidence| written <= evidence))
    }
}
