//! The supervisor's side of the machine: it asks what to do, does it, and reports back.

use std::time::{Duration, Instant};

use super::health::{Checkup, Health};
use super::policy::STABLE_UPTIME;
use super::state::{Hold, Phase, Recover, Stop, Then};
use super::{Epoch, Machine, Transition};
use crate::error::{ErrorKind, Fault, Note};
use crate::sync::after;

#[derive(Debug)]
#[must_use]
pub(crate) enum Order {
    /// Spawn and greet a server. Report [`Machine::ready`] or [`Machine::fault`].
    Start {
        epoch: Epoch,
        deadline: Instant,
    },
    Probe,
    /// End the server at once. Report [`Machine::reaped`].
    Kill(Fault),
    /// End the server politely. Report [`Machine::reaped`].
    Stop,
    /// Ask again when woken, or at this time.
    Wait(Option<Instant>),
    /// End the thread.
    Retire,
}

/// What is known once an epoch's server is gone.
#[derive(Debug)]
pub(crate) struct Reaped {
    /// The reason for its end, now with exit status and stderr.
    pub(crate) cause: Fault,
    /// Whether it answered a call. A handshake proves too little to count.
    pub(crate) served: bool,
    /// Scales the backoff.
    pub(crate) jitter: f64,
}

impl Machine {
    /// Applies whatever timer has expired, and says what to do now.
    ///
    /// `busy_since` is when the oldest call that still awaits its reply was written.
    pub(crate) fn next_order(&mut self, now: Instant, busy_since: Option<Instant>) -> Order {
        loop {
            if let Some(order) = self.order_or_advance(now, busy_since) {
                return order;
            }
        }
    }

    /// Returns `None` after a change of state, which calls for another look.
    fn order_or_advance(&mut self, now: Instant, busy_since: Option<Instant>) -> Option<Order> {
        match &self.phase {
            &Phase::Starting { deadline } => {
                return Some(Order::Start { epoch: self.epoch, deadline });
            }
            Phase::Running { .. } => return self.watch(now, busy_since),
            Phase::Recovering { cause, step: Recover::Reaping } => {
                return Some(Order::Kill(cause.clone()));
            }
            &Phase::Recovering { step: Recover::Backoff { until }, .. } => {
                if now < until {
                    return Some(Order::Wait(Some(until)));
                } else if self.leases > 0 && !self.is_wanted() {
                    // The calls that lost this server have yet to say whether they will try again.
                    return Some(Order::Wait(None));
                }
                self.resume(now, "recovered");
            }
            Phase::Idle { hold: Some(hold) } if self.pins > 0 => {
                if now < hold.until {
                    return Some(Order::Wait(Some(hold.until)));
                }
                self.start(now, "a pin needs the server");
            }
            &Phase::ShuttingDown { step: Stop::Draining { until }, .. } => {
                if self.leases > 0 && now < until {
                    return Some(Order::Wait(Some(until)));
                }
                self.close(Stop::Stopping);
            }
            Phase::ShuttingDown { step: Stop::Stopping, .. } => return Some(Order::Stop),
            Phase::Idle { .. } | Phase::ShuttingDown { step: Stop::Done, .. } => {
                self.supervised = false;
                self.effects.wake = true;
                return Some(Order::Retire);
            }
        }
        None
    }

    /// The two timers of a running server.
    fn watch(&mut self, now: Instant, busy_since: Option<Instant>) -> Option<Order> {
        let unused = self.leases == 0 && !self.is_wanted();
        let idle_at = self.idle_at().filter(|idle_at| unused || now < *idle_at);
        let Phase::Running { health, .. } = &mut self.phase else { return None };
        if idle_at.is_some_and(|idle_at| now >= idle_at) {
            self.enter(
                Phase::ShuttingDown { then: Then::Park, step: Stop::Stopping },
                Transition::IDLE_STOP,
            );
            return None;
        }
        let Some(interval) = self.policy.health_interval else { return Some(Order::Wait(idle_at)) };
        match health.check(now, interval, busy_since) {
            Checkup::WaitUntil(due) => {
                Some(Order::Wait(Some(idle_at.map_or(due, |at| at.min(due)))))
            }
            Checkup::Probe => Some(Order::Probe),
            Checkup::Frozen => {
                self.fault(
                    self.epoch,
                    now,
                    Fault::lost("the server stopped answering health probes"),
                );
                None
            }
        }
    }

    /// The handshake is complete, unless a fault or a shutdown came first.
    pub(crate) fn ready(&mut self, epoch: Epoch, now: Instant) {
        if self.is_starting(epoch) {
            self.outage = None;
            self.failed_start = None;
            self.enter(
                Phase::Running { since: now, quiet_since: now, health: Health::new(now) },
                "ready",
            );
        }
    }

    /// The handshake wants a fresh server, and the first is gone. This is the same start, with the
    /// same deadline and no strike. Returns the new epoch, unless a shutdown came first.
    #[must_use]
    pub(crate) fn respawn(&mut self, epoch: Epoch) -> Option<Epoch> {
        self.is_starting(epoch).then(|| {
            self.epoch += 1;
            self.epoch
        })
    }

    pub(crate) fn is_starting(&self, epoch: Epoch) -> bool {
        matches!(self.phase, Phase::Starting { .. }) && epoch == self.epoch
    }

    /// The server is gone and its calls are settled.
    pub(crate) fn reaped(&mut self, epoch: Epoch, now: Instant, reaped: Reaped) {
        if epoch != self.epoch {
            return;
        }
        match self.phase {
            Phase::Recovering { step: Recover::Reaping, .. } => self.strike(now, reaped),
            Phase::ShuttingDown { then: Then::Park, .. } => {
                self.strikes = 0;
                self.resume(now, "stopped");
            }
            Phase::ShuttingDown { step: Stop::Stopping, .. } => self.close(Stop::Done),
            _ => {}
        }
    }

    /// The supervisor's thread could not be spawned, so nothing was started.
    pub(crate) fn unsupervised(&mut self, now: Instant, cause: Fault) {
        self.supervised = false;
        if self.is_closing() {
            self.close(Stop::Done);
        } else {
            let hold = Hold { until: after(now, self.policy.hold.0), cause };
            self.enter(Phase::Idle { hold: Some(hold) }, "no thread for the supervisor");
        }
    }

    fn strike(&mut self, now: Instant, Reaped { mut cause, served, jitter }: Reaped) {
        let Some(outage) = &mut self.outage else { return };
        let uptime = outage.uptime.filter(|_| outage.epoch == self.epoch);
        if uptime.is_none() {
            cause = as_failed_start(cause, outage.uptime.is_some());
            self.failed_start = Some((self.epoch, cause.clone()));
        }
        outage.cause = cause.clone();

        let forgiven = served || uptime.is_some_and(|uptime| uptime >= STABLE_UPTIME);
        self.strikes = if forgiven { 1 } else { self.strikes.saturating_add(1) };
        if let Some(span) = self.policy.hold_after(self.strikes) {
            let why = format!("{} failures in a row", self.strikes);
            if uptime.is_some() {
                cause = cause.with_kind(ErrorKind::RecoveryFailed);
            }
            let hold = Hold { until: after(now, span), cause: cause.context(&why) };
            self.enter(Phase::Idle { hold: Some(hold) }, &why);
        } else {
            let pause = after(now, self.policy.backoff_after(self.strikes)) - now;
            // A server may say when to come back, but cannot keep us away for longer than a hold.
            let asked = match cause.retry() {
                Some(asked) => asked.min(self.policy.hold.1),
                // Its waiters are about to give up. Until they wake, they would pass for demand.
                None if uptime.is_none() => self.policy.backoff.0,
                None => Duration::ZERO,
            };
            let step = Recover::Backoff { until: after(now, pause.mul_f64(jitter).max(asked)) };
            self.enter(Phase::Recovering { cause, step }, "reaped");
        }
    }

    /// With the old server gone, starts the next only if somebody wants it.
    fn resume(&mut self, now: Instant, why: &str) {
        if self.is_wanted() {
            self.start(now, "a call or a pin waits");
        } else {
            self.enter(Phase::Idle { hold: None }, why);
        }
    }

    fn is_wanted(&self) -> bool {
        !self.waiters.is_empty() || self.pins > 0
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
