//! What happened to a server. Each report names its epoch, so late news of an old one is refused.

use std::time::{Duration, Instant};

use super::health::Health;
use super::policy::STABLE_UPTIME;
use super::state::Hold;
use super::{Effects, Epoch, Machine, Mismatch, Outage, Phase};
use super::{RecoveryStep, StopReason, StopStep, Supervisor};
use crate::error::{ErrorKind, Fault, Note};
use crate::sync::after;

/// What is known once a server is gone. Begin with the default, and set what you know.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Reaped {
    /// A fuller cause than the one in [`Order::Kill`](super::Order::Kill), such as with an exit
    /// status.
    pub cause: Option<Fault>,
    /// Whether the server answered a call. If so, earlier failures no longer count as in a row.
    pub served: bool,
    /// By how many percent to shorten the pause before the next start. Choose it at random, so
    /// that clients which failed together do not return together.
    pub jitter_percent: u8,
}

impl Machine {
    /// Whether the supervisor is still to start this epoch's server. No fault or shutdown has come.
    pub fn is_starting(&self, epoch: u64) -> bool {
        self.compare_starting(epoch).is_ok()
    }

    /// The start has succeeded. It applies in `Starting`, and enters `Running`.
    pub fn handle_ready(&mut self, epoch: u64, now: Instant) -> Result<Effects, Mismatch> {
        self.compare_starting(epoch)?;
        (self.outage, self.failed_start) = (None, None);
        let running = Phase::Running { since: now, last_used: now, health: Health::new(now) };
        self.enter(running, "ready");
        Ok(self.finish())
    }

    /// The start has ended its first server, and wants a fresh one. It applies in `Starting`, and
    /// returns the next epoch. The deadline stays, no failure is counted, and nothing is due.
    pub fn handle_respawn(&mut self, epoch: u64) -> Result<u64, Mismatch> {
        self.compare_starting(epoch)?;
        self.epoch += 1;
        Ok(self.epoch)
    }

    /// The server failed. It applies in `Starting` and `Running`, and enters `Recovering`, so only
    /// the first of several reports counts. During a shutdown or a restart it ends the wait for leases.
    pub fn handle_fault(
        &mut self,
        epoch: u64,
        now: Instant,
        cause: Fault,
    ) -> Result<Effects, Mismatch> {
        self.compare_epoch(epoch)?;
        match self.phase {
            Phase::Starting { .. } if self.has_supervisor() => self.recover(now, cause),
            Phase::Running { .. } => self.recover(now, cause),
            Phase::ShuttingDown { step: StopStep::Draining { .. }, .. } => {
                self.close(StopStep::Stopping);
            }
            _ => return Err(Mismatch::State),
        }
        Ok(self.finish())
    }

    /// The server sent something. It applies in `Running`, and clears all missed probes. It is a
    /// sign of life but not of use, so the idle clock runs on.
    pub fn handle_message(&mut self, epoch: u64, now: Instant) -> Result<Effects, Mismatch> {
        self.health(epoch)?.heard(now, false);
        Ok(self.finish())
    }

    /// Like [`handle_message`](Self::handle_message), for the reply to a probe. Missed probes count
    /// only against a server that has answered one, since others may ignore them.
    pub fn handle_probe_reply(&mut self, epoch: u64, now: Instant) -> Result<Effects, Mismatch> {
        self.health(epoch)?.heard(now, true);
        Ok(self.finish())
    }

    /// A call that was sent at `sent_at` ran out of time. `busy` says whether others still await a
    /// reply. It applies in `Running`. A server that ignores probes fails after three of these.
    pub fn handle_timeout(
        &mut self,
        epoch: u64,
        now: Instant,
        sent_at: Instant,
        busy: bool,
    ) -> Result<Effects, Mismatch> {
        if self.health(epoch)?.timed_out(now, sent_at, busy) {
            self.recover(now, Fault::lost("three calls in a row timed out in silence"));
        }
        Ok(self.finish())
    }

    /// The server is gone. It applies after [`Order::Kill`](super::Order::Kill) and
    /// [`Order::Stop`](super::Order::Stop). No other server starts before it.
    pub fn handle_reaped(
        &mut self,
        epoch: u64,
        now: Instant,
        reaped: Reaped,
    ) -> Result<Effects, Mismatch> {
        self.compare_epoch(epoch)?;
        match &self.phase {
            Phase::Recovering { cause, step: RecoveryStep::Reaping } => {
                let cause = reaped.cause.as_ref().unwrap_or(cause).clone();
                self.count_failure(now, cause, &reaped);
            }
            Phase::ShuttingDown {
                reason: StopReason::Idle | StopReason::Restart,
                step: StopStep::Stopping,
            } => {
                self.failures_in_a_row = 0;
                self.start_on_demand(now, "stopped");
            }
            Phase::ShuttingDown { step: StopStep::Stopping, .. } => self.close(StopStep::Done),
            _ => return Err(Mismatch::State),
        }
        Ok(self.finish())
    }

    /// The thread that [`Effects::spawn_supervisor`] asked for could not be spawned, so nothing was
    /// started. It applies until a supervisor has polled, and sets a hold.
    pub fn handle_no_supervisor(
        &mut self,
        now: Instant,
        cause: Fault,
    ) -> Result<Effects, Mismatch> {
        if self.supervisor != Supervisor::Requested {
            return Err(Mismatch::State);
        }
        self.supervisor = Supervisor::Absent;
        if self.is_closing() {
            self.close(StopStep::Done);
        } else {
            let hold = Hold { until: after(now, self.policy.hold.0), cause };
            self.enter(Phase::Idle { hold: Some(hold) }, "no thread for the supervisor");
        }
        Ok(self.finish())
    }

    pub(super) fn recover(&mut self, now: Instant, cause: Fault) {
        debug_assert!(matches!(self.phase, Phase::Starting { .. } | Phase::Running { .. }));
        let uptime = match self.phase {
            Phase::Running { since, .. } => Some(now.saturating_duration_since(since)),
            _ => None,
        };
        self.outage.get_or_insert(Outage { cause: cause.clone(), uptime, epoch: self.epoch });
        let why = cause.message();
        self.enter(Phase::Recovering { cause, step: RecoveryStep::Reaping }, &why);
    }

    /// Chooses between a pause and a hold, for a failed server that has been reaped.
    fn count_failure(&mut self, now: Instant, mut cause: Fault, reaped: &Reaped) {
        debug_assert!(self.outage.is_some(), "a recovery without an outage");
        let Some(outage) = &mut self.outage else { return };
        let uptime = outage.uptime.filter(|_| outage.epoch == self.epoch);
        if uptime.is_none() {
            cause = as_failed_start(cause, outage.uptime.is_some());
            self.failed_start = Some((self.epoch, cause.clone()));
        }
        outage.cause = cause.clone();

        let was_stable = reaped.served || uptime.is_some_and(|uptime| uptime >= STABLE_UPTIME);
        let failures = if was_stable { 1 } else { self.failures_in_a_row.saturating_add(1) };
        self.failures_in_a_row = failures;
        if let Some(span) = self.policy.hold_after(failures) {
            let why = format!("{failures} failures in a row");
            if uptime.is_some() {
                cause = cause.with_kind(ErrorKind::RecoveryFailed);
            }
            let hold = Hold { until: after(now, span), cause: cause.context(&why) };
            self.enter(Phase::Idle { hold: Some(hold) }, &why);
        } else {
            let pause = self.policy.backoff_after(failures, reaped.jitter_percent);
            let at_least = match cause.retry() {
                // A server may say when to come back, up to the length of the longest hold.
                Some(asked) => asked.min(self.policy.hold.1),
                // The waiters have not yet seen this permanent failure. Without a pause they would
                // still count as demand, and cause another start.
                None if uptime.is_none() => self.policy.backoff.0,
                None => Duration::ZERO,
            };
            let step = RecoveryStep::Backoff { until: after(now, pause.max(at_least)) };
            self.enter(Phase::Recovering { cause, step }, "reaped");
        }
    }

    fn has_supervisor(&self) -> bool {
        self.supervisor == Supervisor::Active
    }

    fn compare_epoch(&self, epoch: Epoch) -> Result<(), Mismatch> {
        if epoch == self.epoch { Ok(()) } else { Err(Mismatch::Epoch) }
    }

    /// Until a supervisor has polled, nothing has been started that a report could be about.
    fn compare_starting(&self, epoch: Epoch) -> Result<(), Mismatch> {
        self.compare_epoch(epoch)?;
        match self.phase {
            Phase::Starting { .. } if self.has_supervisor() => Ok(()),
            _ => Err(Mismatch::State),
        }
    }

    fn health(&mut self, epoch: Epoch) -> Result<&mut Health, Mismatch> {
        self.compare_epoch(epoch)?;
        match &mut self.phase {
            Phase::Running { health, .. } => Ok(health),
            _ => Err(Mismatch::State),
        }
    }
}

/// Gives a fault during a start the kind that waiters should see.
fn as_failed_start(cause: Fault, had_run: bool) -> Fault {
    use ErrorKind::*;
    // A call is not repeated after these, but a start is: no call has gone to this server.
    let worth_repeating = matches!(cause.kind(), Panicked | Timeout | Server | InvalidReply);
    let kind = match cause.kind() {
        Panicked => RecoveryPanicked,
        StartFailed | ConnectionLost | Timeout | Server | InvalidReply if had_run => RecoveryFailed,
        ConnectionLost | Timeout | Server | InvalidReply => StartFailed,
        specific => specific,
    };
    let pause = cause.retry().unwrap_or_default();
    let cause = if worth_repeating { cause.retry_after(pause) } else { cause };
    cause.with_kind(kind).with_note(Note::DuringStart)
}
