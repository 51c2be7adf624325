//! What the supervisor is to do. Each order follows from the state, so none can go stale.

use std::time::Instant;

use super::health::Checkup;
use super::{Effects, Machine, Phase, RecoveryStep, StopReason, StopStep, Supervisor};
use crate::error::Fault;

/// The supervisor's next job. It does the job without the lock, and then polls again.
#[derive(Debug)]
#[must_use]
#[non_exhaustive]
pub enum Order {
    /// Start a server. Report with [`Machine::handle_ready`] or [`Machine::handle_fault`].
    #[non_exhaustive]
    Start {
        /// The new server's number.
        epoch: u64,
        /// When to give up and report a fault.
        deadline: Instant,
    },
    /// Send a probe, and do not wait. Its reply goes to [`Machine::handle_probe_reply`].
    #[non_exhaustive]
    Probe {
        /// The server to probe.
        epoch: u64,
    },
    /// End a failed server at once. Report with [`Machine::handle_reaped`].
    #[non_exhaustive]
    Kill {
        /// The server to end.
        epoch: u64,
        /// How it failed.
        cause: Fault,
    },
    /// End the server politely, if there is one. Report with [`Machine::handle_reaped`].
    #[non_exhaustive]
    Stop {
        /// The server to end.
        epoch: u64,
    },
    /// Sleep until woken, or until this time. Keep the lock until you sleep, or a wake-up is lost.
    Wait(Option<Instant>),
    /// End the thread. [`Effects::spawn_supervisor`] says when another is needed.
    Exit,
}

impl Machine {
    /// Applies each timer that has expired, and says what to do now. The same order comes again
    /// until it is reported as done, except for a probe.
    ///
    /// `busy_since` is when the oldest call that still awaits its reply was sent. Such a call
    /// excuses missed probes, since some servers take one request at a time.
    pub fn poll_order(&mut self, now: Instant, busy_since: Option<Instant>) -> (Order, Effects) {
        self.supervisor = Supervisor::Active;
        loop {
            if let Some(order) = self.order_or_advance(now, busy_since) {
                return (order, self.finish());
            }
        }
    }

    /// Returns `None` after a change of state, since the order then follows from the new one.
    fn order_or_advance(&mut self, now: Instant, busy_since: Option<Instant>) -> Option<Order> {
        let epoch = self.epoch;
        match &self.phase {
            &Phase::Starting { deadline } => return Some(Order::Start { epoch, deadline }),
            Phase::Running { .. } => return self.check_timers(now, busy_since),
            Phase::Recovering { cause, step: RecoveryStep::Reaping } => {
                return Some(Order::Kill { epoch, cause: cause.clone() });
            }
            &Phase::Recovering { step: RecoveryStep::Backoff { until }, .. } => {
                if now < until {
                    return Some(Order::Wait(Some(until)));
                } else if self.leases > 0 && !self.has_demand() {
                    // The calls that lost this server have yet to say whether they will try again.
                    return Some(Order::Wait(None));
                }
                self.start_on_demand(now, "recovered");
            }
            Phase::Idle { hold: Some(hold) } if self.pins > 0 => {
                if now < hold.until {
                    return Some(Order::Wait(Some(hold.until)));
                }
                self.start(now, "a pin needs the server");
            }
            &Phase::ShuttingDown { step: StopStep::Draining { until }, .. } => {
                if self.leases > 0 && now < until {
                    return Some(Order::Wait(Some(until)));
                }
                self.close(StopStep::Stopping);
            }
            Phase::ShuttingDown { step: StopStep::Stopping, .. } => {
                return Some(Order::Stop { epoch });
            }
            Phase::Idle { .. } | Phase::ShuttingDown { step: StopStep::Done, .. } => {
                self.supervisor = Supervisor::Absent;
                self.effects.wake = true;
                return Some(Order::Exit);
            }
        }
        None
    }

    /// The idle timer and the health timer of a running server.
    fn check_timers(&mut self, now: Instant, busy_since: Option<Instant>) -> Option<Order> {
        // A timer that expires while the server is in use is dropped. The end of that use resets it.
        let idle_at = self.idle_at().filter(|idle_at| self.is_unused() || now < *idle_at);
        if idle_at.is_some_and(|idle_at| now >= idle_at) {
            let stop = Phase::ShuttingDown { reason: StopReason::Idle, step: StopStep::Stopping };
            self.enter(stop, "unused for the idle timeout");
            return None;
        }
        let Some(interval) = self.policy.health_interval else { return Some(Order::Wait(idle_at)) };
        let Phase::Running { health, .. } = &mut self.phase else { return None };
        match health.check(now, interval, busy_since) {
            Checkup::WaitUntil(due) => {
                Some(Order::Wait(Some(idle_at.map_or(due, |at| at.min(due)))))
            }
            Checkup::Probe => Some(Order::Probe { epoch: self.epoch }),
            Checkup::Frozen => {
                self.recover(now, Fault::lost("the server stopped answering health probes"));
                None
            }
        }
    }
}
