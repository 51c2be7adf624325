//! The retry loop: get a lease, make an attempt, and decide whether another is safe.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::monitor::Poll;
use super::record::DeliveryRecord;
use super::{Attempt, CallOptions, Core};
use crate::connection::{Connection, Purpose};
use crate::error::{Delivery, Error, ErrorKind, Fault, Listener, Note};
use crate::lifecycle::{Admission, Effects, Lease, Ticket};
use crate::sync::{self, Deadline, Wake, after};

/// What lasts from one attempt of a call to the next.
pub(super) struct CallState {
    /// `None` for the client's own messages.
    pub(super) id: Option<u64>,
    pub(super) deadline: Deadline,
    pub(super) record: DeliveryRecord,
    /// The latest that progress may move the deadline to.
    pub(super) latest: Instant,
    /// By how much the server's questions may still put the deadline off.
    pub(super) input_time: Duration,
    /// Whether a server may still be working on one of its messages.
    pub(super) may_take_effect: bool,
    pub(super) listener: Option<Arc<Listener>>,
}

impl CallState {
    pub(super) fn new(now: Instant, at: Instant, options: &CallOptions) -> Self {
        let latest = options.progress_cap.map_or(at, |cap| after(now, cap));
        let deadline = Deadline { at, cancel: options.cancel.clone() };
        Self {
            id: None,
            deadline,
            record: DeliveryRecord::CLEAN,
            latest,
            input_time: options.input_time,
            may_take_effect: options.follows_effect,
            listener: None,
        }
    }
}

/// A call's ticket or lease. Dropping it gives that back to the machine.
struct Claim<'a> {
    core: &'a Arc<Core>,
    bound_to: Option<u64>,
    state: Option<ClaimState>,
}

enum ClaimState {
    Waiting(Ticket),
    Leased(Lease),
}

impl Core {
    pub(super) fn run<T>(
        self: &Arc<Self>,
        operation: &str,
        options: &CallOptions,
        mut work: impl FnMut(&mut Attempt<'_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let now = options.began.unwrap_or_else(sync::now);
        let timeout = options.timeout.unwrap_or(self.settings.timeout);
        let mut call = CallState::new(now, after(now, timeout), options);
        call.id = Some(options.call_id());
        self.watch(options);
        let mut value = None;
        let outcome = self.repeat(operation, options, &mut call, &mut |attempt| {
            value = Some(work(attempt)?);
            Ok(())
        });
        let delivery = call.record.verdict(options.follows_effect);
        self.events.call_ended(outcome.is_err().then_some(delivery));
        outcome.and_then(|()| value.ok_or_else(Fault::shut_down)).map_err(|fault| {
            let fault = match fault.kind() {
                ErrorKind::Timeout => fault.with_note(Note::Limit(timeout)),
                _ => fault,
            };
            let mut error = Error::new(&self.name, operation, delivery, fault);
            error.may_take_effect &= call.may_take_effect;
            (error.call, error.listener) = (call.id, call.listener);
            error
        })
    }

    /// Has a cancellation wake this client's waits.
    pub(super) fn watch(self: &Arc<Self>, options: &CallOptions) {
        if let Some(token) = &options.cancel {
            token.watch(Arc::downgrade(self) as Weak<dyn Wake>);
        }
    }

    fn repeat(
        self: &Arc<Self>,
        operation: &str,
        options: &CallOptions,
        call: &mut CallState,
        work: &mut dyn FnMut(&mut Attempt<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let bound_to = options.server.as_ref().map(|guard| guard.epoch_in(self)).transpose()?;
        let mut claim = Claim { core: self, bound_to, state: None };
        let mut attempts_left = self.settings.attempts;
        loop {
            attempts_left -= 1;
            let fault = match claim.lease(&call.deadline)? {
                Ok(connection) => {
                    let mut attempt = Attempt::new(self, &connection, call, options, Purpose::Call);
                    match sync::contain(|| work(&mut attempt)) {
                        Ok(Ok(())) => return Ok(()),
                        Ok(Err(fault)) => fault,
                        Err(panic) => {
                            call.record = call.record.interrupted();
                            Fault::panicked("the call", &panic)
                        }
                    }
                }
                Err(failed_start) => failed_start,
            };
            // A bound call could not be replayed, and trying would hide why it failed.
            let is_stranded = bound_to.is_some() && call.record.delivery() != Delivery::NotSent;
            let safe = call.record.is_repeatable() && attempts_left > 0 && !is_stranded;
            let Some(pause) = fault.retry().filter(|_| safe) else { return Err(fault) };
            let resume_at = after(sync::now(), pause);
            if !pause.is_zero() && resume_at >= call.deadline.at {
                return Err(fault);
            }
            call.record = call.record.interrupted();
            self.events.retry(
                call.id.unwrap_or_default(),
                operation,
                call.record.delivery(),
                &fault,
            );
            if !pause.is_zero() {
                self.pause(resume_at, &call.deadline);
            }
        }
    }

    /// Ends early at a shutdown or a cancellation, which the next `lease` then reports.
    pub(super) fn pause(self: &Arc<Self>, until: Instant, deadline: &Deadline) {
        self.wait_for(|guarded, now| {
            let over =
                now >= until || guarded.machine.is_closing() || deadline.check_at(now).is_err();
            if over { Poll::Ready(()) } else { Poll::Pending(Some(until)) }
        });
    }
}

impl Claim<'_> {
    /// Waits for a running server. The outer error ends the call, the inner one only the attempt.
    fn lease(&mut self, deadline: &Deadline) -> Result<Result<Arc<Connection>, Fault>, Fault> {
        self.core.poll(|guarded, now| {
            let machine = &mut guarded.machine;
            // First, so that a call which is already over starts no server.
            if let Err(expired) = deadline.check_at(now) {
                let mut fault = machine.explain_wait(expired.into());
                if let (ErrorKind::StillStarting, Some(starting)) =
                    (fault.kind(), &guarded.connection)
                {
                    fault = starting.quote_skipped(fault);
                }
                return (Poll::Ready(Err(fault)), Effects::default());
            }
            let (admission, effects) = match self.state.take() {
                None => machine.admit_to(self.bound_to, now),
                Some(ClaimState::Waiting(ticket)) => machine.poll_admission(ticket, now),
                Some(ClaimState::Leased(lease)) => machine.readmit(lease, now),
            };
            let poll = match admission {
                Admission::Granted(lease) => {
                    self.state = Some(ClaimState::Leased(lease));
                    Poll::Ready(guarded.connection.clone().map(Ok).ok_or_else(Fault::shut_down))
                }
                Admission::Wait(ticket) => {
                    self.state = Some(ClaimState::Waiting(ticket));
                    Poll::Pending(Some(deadline.at))
                }
                Admission::StartFailed(ticket, fault) => {
                    self.state = Some(ClaimState::Waiting(ticket));
                    Poll::Ready(Ok(Err(fault)))
                }
                Admission::Refused(fault) => Poll::Ready(Err(fault)),
            };
            (poll, effects)
        })
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Some(state) = self.state.take() else { return };
        self.core.report(|guarded, now| match state {
            ClaimState::Waiting(ticket) => guarded.machine.withdraw(ticket),
            ClaimState::Leased(lease) => guarded.machine.release(lease, now),
        });
    }
}
