//! What only this crate's protocols do beside a plain request: waiting for a handler or for two
//! replies, and reopening their streams.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use serde_json::value::RawValue;

use super::dispatcher::JobKind;
use super::monitor::Poll;
use super::{Attempt, CallOptions, CallState, Event, Peer};
use crate::connection::{Connection, Outcome, Purpose, Wakeup};
use crate::error::{Delivery, ErrorKind, Fault};
use crate::sync::{self, Deadline, Mutex, Wake, after};
use crate::wire::{Request, RequestId};

/// A request whose reply is yet to be collected with [`Attempt::wait`]. Dropping it forgets it.
pub(crate) struct Pending {
    connection: Arc<Connection>,
    id: RequestId,
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.connection.abandon(self.id, None);
    }
}

impl Attempt<'_> {
    /// Sends a request without waiting, for a handshake that needs two in flight. In a call,
    /// it stays `Unknown` whatever its reply.
    pub(crate) fn send(&mut self, request: &Request) -> Result<Pending, Fault> {
        let id = self.recorded(request, Delivery::Unknown, |attempt| {
            attempt.write_request(request, attempt.purpose)
        })?;
        Ok(Pending { connection: self.connection.clone(), id })
    }

    /// Waits for a reply to [`send`](Self::send). After `Ok(None)`, `within` has passed and the
    /// request is still pending.
    pub(crate) fn wait(
        &mut self,
        pending: &Pending,
        within: Duration,
    ) -> Result<Option<Box<RawValue>>, Fault> {
        let deadline = self.call.deadline.no_later_than(after(sync::now(), within));
        loop {
            return match pending.connection.wait(pending.id, &deadline) {
                Wakeup::Progress(_) => continue,
                Wakeup::Settled(outcome) => outcome.map(Some).map_err(|failure| failure.fault),
                Wakeup::Expired(_) => Ok(self.call.deadline.check().map(|()| None)?),
            };
        }
    }

    /// Runs a user's code on a thread of its own, so that the call can end without it.
    ///
    /// The wait outlasts the server, since the next one may take the answer. No fault from here
    /// invites another attempt.
    pub(crate) fn run_handler<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let slot = Arc::new(Mutex::new(None));
        let (filled, core) = (slot.clone(), Arc::downgrade(self.core));
        let job = move || {
            let outcome = sync::contain(work);
            *filled.lock() = Some(outcome);
            core.upgrade().inspect(|core| core.wake());
        };
        // A handler may ask a person, which is pointless for a call that is already over.
        self.call.deadline.check()?;
        let (began, at) = (sync::now(), after(self.deadline(), self.call.input_time));
        let deadline = &Deadline { at, ..self.call.deadline.clone() };
        if self.core.guarded.lock().machine.is_closing() {
            return Err(Fault::shut_down());
        }
        self.core.dispatcher.run(JobKind::Question, Box::new(job)).map_err(Fault::permanent)?;
        let outcome =
            self.core.wait_for(|guarded, now| match (slot.lock().take(), deadline.check_at(now)) {
                (Some(outcome), _) => {
                    Poll::Ready(outcome.map_err(|panic| Fault::panicked("the handler", &panic)))
                }
                (None, Err(expired)) => Poll::Ready(Err(expired.into())),
                // The handler itself may be waiting for this call to drain.
                _ if guarded.machine.is_closing() => Poll::Ready(Err(Fault::shut_down())),
                _ => Poll::Pending(Some(deadline.at)),
            });
        self.exclude_from_timeout(sync::now() - began);
        outcome
    }

    /// For a later step of this call, which has its number and what is left of its time.
    pub(crate) fn remaining_options(&self) -> CallOptions {
        let timeout = self.options.timeout.unwrap_or(self.core.settings.timeout);
        let (began, input_time) = (self.deadline().checked_sub(timeout), self.call.input_time);
        CallOptions { id: self.call.id, began, input_time, ..self.options.clone() }
    }

    /// Whether an earlier attempt or call may have done this call's work.
    pub(crate) fn may_have_run(&self) -> bool {
        self.call.record.verdict(self.options.follows_effect) != Delivery::NotSent
    }

    pub(crate) fn call_id(&self) -> Option<u64> {
        self.call.id
    }

    /// The `_meta` that the caller wants on this request. One that only prepares the call gets none.
    pub(crate) fn meta(&self) -> &[(String, Value)] {
        if self.purpose == Purpose::Call { &self.options.meta } else { &[] }
    }

    /// Like [`request`](Self::request), for one that is not replayed whatever the options say.
    #[cfg_attr(not(feature = "lsp"), allow(dead_code))]
    pub(crate) fn request_once(&mut self, request: &Request) -> Result<Box<RawValue>, Fault> {
        let options = self.options.clone().idempotent(false);
        let once = Attempt::new(self.core, self.connection, self.call, &options, self.purpose);
        Attempt { is_final: self.is_final, ..once }.request(request)
    }

    /// Fails if the call or its connection has ended.
    pub(crate) fn check(&mut self) -> Result<(), Fault> {
        self.pause(Duration::ZERO)
    }

    /// Like [`pause`](Self::pause), but it ends early once `ready`. That is asked under a lock of
    /// the connection's, and again after each [`Peer::wake`].
    pub(crate) fn pause_unless(
        &mut self,
        until: Instant,
        ready: impl Fn() -> bool,
    ) -> Result<(), Fault> {
        let paused = self.connection.pause_unless(until, &self.call.deadline, ready);
        paused.map_err(|fault| self.interrupt(fault))
    }

    /// Keeps the lease for up to `span` after the call has timed out or was cancelled, if its
    /// request was written and is not answered. The server may still be working on it, and the
    /// next call should not overlap that. Within `span` of its start, no write is broken off.
    #[allow(dead_code, reason = "only some builds share a server between callers")]
    pub(crate) fn set_linger(&mut self, span: Duration) {
        self.linger = span;
    }

    /// When the wait for a reply ends.
    pub(super) fn reply_deadline(&self) -> Deadline {
        Deadline { at: after(self.deadline(), self.linger), ..self.call.deadline.clone() }
    }

    /// Tells the server to stop a cancelled request that lingers, and waits for a reply all the
    /// same. Without one, it returns why the wait has ended.
    pub(super) fn linger_after(&self, id: RequestId, reason: Fault) -> Result<Outcome, Fault> {
        if self.linger.is_zero() || reason.kind() != ErrorKind::Cancelled {
            return Err(reason);
        }
        self.core.post_cancel_notice(self.connection, id);
        let (until, timeout) = (after(sync::now(), self.linger), self.reply_deadline().at);
        loop {
            match self.connection.wait(id, &Deadline::at(until.min(timeout))) {
                Wakeup::Progress(_) => {}
                Wakeup::Settled(outcome) => return Ok(outcome),
                Wakeup::Expired(expired) => {
                    return Err(if timeout < until { expired } else { reason });
                }
            }
        }
    }

    /// Reports that the server has answered an idempotent request which a `Mirror` sent on this
    /// call's behalf.
    pub(crate) fn answered_through_mirror(&mut self) {
        self.call.record = self.call.record.after(Delivery::Answered, true);
    }

    /// Reports a change, made without a request, that was neither finished nor undone. The call
    /// is `Unknown` from here on, and is never tried again.
    #[cfg_attr(not(feature = "lsp"), allow(dead_code))]
    pub(crate) fn left_partial_change(&mut self) {
        self.call.record = self.call.record.after(Delivery::Unknown, false);
    }
}

impl Peer {
    /// Runs the protocol's own work on a thread that a shutdown joins.
    pub(crate) fn spawn(&self, job: impl FnOnce() + Send + 'static) -> Result<(), Fault> {
        self.with(|core, _| core.dispatcher.run(JobKind::Protocol, Box::new(job))).unwrap_or(Ok(()))
    }

    /// Talks to this server without a lease, so that it neither starts one nor keeps one up.
    pub(crate) fn without_lease<T>(
        &self,
        timeout: Duration,
        talk: impl FnOnce(&mut Attempt<'_>) -> T,
    ) -> Option<T> {
        self.with(|core, connection| {
            let (now, options) = (sync::now(), CallOptions::new());
            let mut call = CallState::new(now, after(now, timeout), &options);
            talk(&mut Attempt::new(core, connection, &mut call, &options, Purpose::Lookup))
        })
    }

    /// Whether this server has failed or was stopped.
    pub(crate) fn is_gone(&self) -> bool {
        self.with(|_, connection| connection.fault().is_some()).unwrap_or(true)
    }

    /// When the oldest request that a caller still waits for was written.
    pub(crate) fn busy_since(&self) -> Option<Instant> {
        self.with(|_, connection| connection.busy_since())?
    }

    /// The call that a request of this server's must be about, since no other is in flight.
    pub(crate) fn only_call(&self) -> Option<u64> {
        self.with(|_, connection| connection.call_of(None))?
    }

    /// Ends the connection, so that the next call begins with a handshake.
    pub(crate) fn fail(&self, fault: Fault) {
        self.with(|_, connection| connection.fail(fault));
    }

    pub(crate) fn wake(&self) {
        self.with(|_, connection| connection.wake());
    }

    pub(crate) fn publish(&self, event: Event) {
        self.with(|core, _| core.events.publish(|| event));
    }

    pub(crate) fn skipped(&self, what: String) {
        self.with(|core, _| core.events.skipped(what));
    }
}
