//! What a protocol does between its requests: waiting for a handler, and tending its streams.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dispatcher::Errand;
use super::monitor::Poll;
use super::{Attempt, CallOptions, Course, Event, Peer};
use crate::connection::Purpose;
use crate::error::{Delivery, Fault};
use crate::patience::{Rouse, after};
use crate::sync::{self, Mutex};
use crate::wire::RequestId;

impl Attempt<'_> {
    /// Runs a user's code on a thread of its own, so that the call can end without it.
    ///
    /// The wait outlasts the server, since the next one may take the answer. No fault from here
    /// invites another attempt.
    pub(crate) fn consult<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let slot = Arc::new(Mutex::new(None));
        let (filled, core) = (slot.clone(), Arc::downgrade(self.core));
        let job = move || {
            let outcome = sync::contain(work);
            *filled.lock() = Some(outcome);
            core.upgrade().inspect(|core| core.rouse());
        };
        // Nobody should be asked a question for a call that is already over.
        let patience = &self.course.patience;
        patience.check()?;
        if self.core.guarded.lock().machine.is_closing() {
            return Err(Fault::shut_down());
        }
        self.core.dispatcher.run(Errand::Consultation, job).map_err(Fault::permanent)?;
        self.core.wait_for(|guarded, now| match (slot.lock().take(), patience.check_at(now)) {
            (Some(outcome), _) => {
                Poll::Ready(outcome.map_err(|panic| Fault::panicked("the handler", &panic)))
            }
            (None, Err(impatience)) => Poll::Ready(Err(impatience)),
            // The handler itself may be waiting for this call to drain.
            _ if guarded.machine.is_closing() => Poll::Ready(Err(Fault::shut_down())),
            _ => Poll::Pending(Some(patience.deadline)),
        })
    }

    /// Like [`pause`](Self::pause), but it ends early once `ready`. That is asked under a lock of
    /// the connection's, and again after each [`Peer::rouse`].
    pub(crate) fn pause_unless(
        &mut self,
        until: Instant,
        ready: impl Fn() -> bool,
    ) -> Result<(), Fault> {
        let paused = self.connection.pause_unless(until, &self.course.patience, ready);
        paused.map_err(|fault| self.interrupt(fault))
    }

    /// Gives a call that has got its turn more time than it would have waited for one.
    pub(crate) fn prolong(&mut self, span: Duration) {
        self.overtime = span;
        self.course.patience.deadline = after(self.deadline(), span);
    }

    /// Counts an idempotent request that a `Mirror` sends on this call's behalf.
    pub(crate) fn note(&mut self, delivery: Delivery) {
        self.course.record = self.course.record.after(delivery, true);
    }
}

impl Peer {
    /// Runs the protocol's own work on a thread that a shutdown joins.
    pub(crate) fn spawn(&self, job: impl FnOnce() + Send + 'static) -> Result<(), Fault> {
        self.with(|core, _| core.dispatcher.run(Errand::Upkeep, job)).unwrap_or(Ok(()))
    }

    /// Talks to this server without a lease, so that it neither starts one nor keeps one up.
    pub(crate) fn converse<T>(
        &self,
        timeout: Duration,
        talk: impl FnOnce(&mut Attempt<'_>) -> T,
    ) -> Option<T> {
        self.with(|core, connection| {
            let (now, options) = (sync::now(), CallOptions::new());
            let mut course = Course::new(now, after(now, timeout), &options);
            talk(&mut Attempt::new(core, connection, &mut course, &options, Purpose::Lookup))
        })
    }

    /// Whether this server has failed or was stopped.
    pub(crate) fn is_gone(&self) -> bool {
        self.with(|_, connection| connection.fault().is_some()).unwrap_or(true)
    }

    /// Ends the connection, so that the next call begins with a handshake.
    pub(crate) fn fail(&self, fault: Fault) {
        self.with(|_, connection| connection.fail(fault));
    }

    /// Asks the server to stop working on a request, whose reply is still awaited.
    pub(crate) fn call_off(&self, id: RequestId) {
        self.with(|core, connection| core.post_cancel_notice(connection, id));
    }

    pub(crate) fn rouse(&self) {
        self.with(|_, connection| connection.rouse());
    }

    pub(crate) fn publish(&self, event: Event) {
        self.with(|core, _| core.events.publish(|| event));
    }

    pub(crate) fn skipped(&self, what: String) {
        self.with(|core, _| core.events.skipped(what));
    }
}
