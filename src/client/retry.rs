//! The retry loop: get a lease, make an attempt, and decide whether another is safe.

use std::sync::{Arc, Weak};
use std::time::Instant;

use super::monitor::Poll;
use super::record::Record;
use super::{Attempt, CallOptions, Core};
use crate::connection::{Connection, Purpose};
use crate::error::{Error, ErrorKind, Fault};
use crate::lifecycle::{Admission, Ticket};
use crate::patience::{Patience, Rouse, after};
use crate::sync;

/// What lasts from one attempt of a call to the next.
pub(super) struct Course {
    pub(super) patience: Patience,
    pub(super) record: Record,
    /// The latest that progress may move the deadline to.
    pub(super) latest: Instant,
}

impl Course {
    pub(super) fn new(now: Instant, deadline: Instant, options: &CallOptions) -> Self {
        let patience = Patience { deadline, cancel: options.cancel.clone() };
        let latest = options.progress_cap.map_or(deadline, |cap| after(now, cap));
        Self { patience, record: Record::CLEAN, latest }
    }
}

/// A call's standing with the lifecycle. Dropping it gives up the lease or the place in the queue.
struct Claim<'a> {
    core: &'a Arc<Core>,
    standing: Standing,
}

enum Standing {
    New,
    Waiting(Ticket),
    Leased,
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
        let mut course = Course::new(now, after(now, timeout), options);
        if let Some(token) = &options.cancel {
            token.watch(Arc::downgrade(self) as Weak<dyn Rouse>);
        }
        let mut value = None;
        let outcome = self.repeat(operation, options, &mut course, &mut |attempt| {
            value = Some(work(attempt)?);
            Ok(())
        });
        let delivery = course.record.delivery();
        self.events.call_ended(outcome.is_err().then_some(delivery));
        outcome.and_then(|()| value.ok_or_else(Fault::shut_down)).map_err(|fault| {
            let fault = match fault.kind() {
                ErrorKind::Timeout => fault.remark(format_args!("limit {timeout:?}")),
                _ => fault,
            };
            Error::new(&self.name, operation, delivery, fault)
        })
    }

    fn repeat(
        self: &Arc<Self>,
        operation: &str,
        options: &CallOptions,
        course: &mut Course,
        work: &mut dyn FnMut(&mut Attempt<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut claim = Claim { core: self, standing: Standing::New };
        let mut attempts_left = self.settings.attempts;
        loop {
            attempts_left -= 1;
            let fault = match claim.lease(&course.patience)? {
                Ok(connection) => {
                    let mut attempt =
                        Attempt::new(self, &connection, course, options, Purpose::Call);
                    match sync::contain(|| work(&mut attempt)) {
                        Ok(Ok(())) => return Ok(()),
                        Ok(Err(fault)) => fault,
                        Err(panic) => {
                            course.record = course.record.interrupted();
                            Fault::panicked("the call", &panic)
                        }
                    }
                }
                Err(failed_start) => failed_start,
            };
            let safe = course.record.is_repeatable() && attempts_left > 0;
            let Some(pause) = fault.retry().filter(|_| safe) else { return Err(fault) };
            let resume_at = after(sync::now(), pause);
            if !pause.is_zero() && resume_at >= course.patience.deadline {
                return Err(fault);
            }
            course.record = course.record.interrupted();
            self.events.retry(operation, course.record.delivery(), &fault);
            if !pause.is_zero() {
                self.rest(resume_at, &course.patience);
            }
        }
    }

    /// The next `lease` finds out why this ended early.
    fn rest(self: &Arc<Self>, until: Instant, patience: &Patience) {
        self.wait_for(|guarded, now| {
            let over =
                now >= until || guarded.machine.is_closing() || patience.check_at(now).is_err();
            if over { Poll::Ready(()) } else { Poll::Pending(Some(until)) }
        });
    }
}

impl Claim<'_> {
    /// Waits for a running server. The outer error ends the call, the inner one only the attempt.
    fn lease(&mut self, patience: &Patience) -> Result<Result<Arc<Connection>, Fault>, Fault> {
        self.core.wait_for(|guarded, now| {
            let machine = &mut guarded.machine;
            // First, so that a call which is already over starts no server.
            if let Err(impatience) = patience.check_at(now) {
                return Poll::Ready(Err(machine.explain_wait(impatience)));
            }
            let mut ticket = match std::mem::replace(&mut self.standing, Standing::New) {
                Standing::New => machine.enqueue(),
                Standing::Waiting(ticket) => ticket,
                Standing::Leased => machine.requeue(now),
            };
            let admission = machine.admit(&mut ticket, now);
            self.standing = Standing::Waiting(ticket);
            match admission {
                Admission::Granted => {
                    self.standing = Standing::Leased;
                    Poll::Ready(guarded.connection.clone().map(Ok).ok_or_else(Fault::shut_down))
                }
                Admission::Wait => Poll::Pending(Some(patience.deadline)),
                Admission::StartFailed(fault) => Poll::Ready(Ok(Err(fault))),
                Admission::Refused(fault) => Poll::Ready(Err(fault)),
            }
        })
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.core.update(|guarded, now| match &self.standing {
            Standing::New => {}
            Standing::Waiting(ticket) => guarded.machine.withdraw(ticket),
            Standing::Leased => guarded.machine.release(now),
        });
    }
}
