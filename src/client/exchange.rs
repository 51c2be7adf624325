//! One message of an attempt: writing it, awaiting its reply, and recording what became of it.

use std::sync::Arc;
use std::time::Instant;

use super::Attempt;
use super::late::Before;
use crate::connection::{Abandoned, CallFacts, Failure, Outcome, Purpose, Wakeup};
use crate::error::{Delivery, ErrorKind, Fault};
use crate::progress::Progress;
use crate::sync::{self, after};
use crate::wire::{Request, RequestId};

impl Attempt<'_> {
    /// Runs `work` with none of its requests counting towards the call's delivery.
    pub(crate) fn preparing<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let purpose = self.purpose;
        if purpose == Purpose::Call {
            self.purpose = Purpose::Lookup;
        }
        let value = work(self);
        self.purpose = purpose;
        value
    }

    /// Ends the attempt between two requests.
    pub(super) fn interrupt(&mut self, fault: Fault) -> Fault {
        self.call.record = self.call.record.interrupted();
        self.completed(Failure::not_sent(fault)).fault
    }

    pub(super) fn recorded<T>(
        &mut self,
        request: &Request,
        success: Delivery,
        exchange: impl FnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Fault> {
        let (before, idempotent) = (self.call.record, self.may_replay(request));
        let (counts, was_open) = (self.purpose == Purpose::Call, self.call.may_take_effect);
        if counts {
            // Assume the worst first, so that a panic on the way leaves a true record.
            self.call.record = before.after(Delivery::Unknown, idempotent);
            self.call.may_take_effect = true;
        }
        let outcome = exchange(self);
        self.last_in_doubt = matches!(outcome, Err(Failure { delivery: Delivery::Unknown, .. }));
        self.call.record = match &outcome {
            Ok(_) if counts => before.after(success, idempotent),
            Err(failure) if counts => before.after(failure.delivery, idempotent),
            Ok(_) => before,
            Err(_) => before.interrupted(),
        };
        let is_open = match &outcome {
            Ok(_) => success == Delivery::Unknown,
            Err(failure) => self.last_in_doubt && !failure.fault.is_reaped(),
        };
        self.call.may_take_effect = was_open || (counts && is_open);
        outcome.map_err(|failure| failure.fault)
    }

    pub(super) fn write_request(
        &mut self,
        request: &Request,
        purpose: Purpose,
    ) -> Result<RequestId, Failure> {
        let id = self.next_id();
        self.reserved_id = None;
        self.write(request, Some(id), purpose).map(|()| id)
    }

    pub(super) fn write(
        &self,
        request: &Request,
        id: Option<RequestId>,
        purpose: Purpose,
    ) -> Result<(), Failure> {
        let mut message = self.core.message(request, id).map_err(Failure::not_sent)?;
        let offered_at = sync::now();
        message.finish_by = (!self.linger.is_zero()).then(|| after(offered_at, self.linger));
        let relayed_epoch = self.options.server.as_ref().and_then(|it| it.relayed_epoch);
        message.call =
            CallFacts { id: self.call.id, relayed_epoch, input_time: self.call.input_time };
        self.connection.send(&message, purpose, &self.call.deadline).map_err(|failure| {
            let failure = self.completed(failure);
            // Once a frozen server's pipe is full, this is the only way that calls time out.
            if failure.fault.kind() == ErrorKind::Timeout && self.purpose != Purpose::Greeting {
                self.report_timeout(offered_at);
            }
            failure
        })
    }

    fn report_timeout(&self, written_at: Instant) {
        let (epoch, busy) = (self.epoch(), self.connection.busy_since().is_some());
        self.core
            .report(|guarded, now| guarded.machine.handle_timeout(epoch, now, written_at, busy));
    }

    /// If the connection has failed, waits for the reaping, which adds the exit status and stderr.
    fn completed(&self, failure: Failure) -> Failure {
        if self.purpose == Purpose::Greeting || self.connection.fault().is_none() {
            return failure;
        }
        let fault = self.connection.await_final_fault(failure.delivery, &self.call.deadline);
        Failure { fault, ..failure }
    }

    pub(super) fn await_reply(&mut self, id: RequestId, before: Before) -> Outcome {
        let mut question_time = self.question_time();
        let reason = loop {
            match self.connection.wait(id, &self.reply_deadline()) {
                Wakeup::Settled(outcome) => return outcome,
                Wakeup::Expired(_)
                    if self.exclude_questions(&mut question_time)
                        && self.reply_deadline().check().is_ok() => {}
                Wakeup::Expired(reason) => match self.linger_after(id, reason) {
                    Ok(outcome) => return outcome,
                    Err(reason) => break reason,
                },
                Wakeup::Progress(report) => {
                    if let Err(panic) = self.progressed(&report) {
                        break Fault::panicked("the progress callback", &panic);
                    }
                }
            }
        };
        let timed_out = reason.kind() == ErrorKind::Timeout;
        let (on_late, listener) = self.listen(id, before).unzip();
        let abandoned = self.connection.abandon(id, on_late);
        let reason = self.connection.explain(reason);
        match abandoned {
            Abandoned::Settled(outcome) => outcome,
            Abandoned::Withdrawn => Err(Failure::not_sent(reason)),
            // A handshake may not be cancelled, and its server is about to be killed anyway.
            Abandoned::InFlight { .. } if self.purpose == Purpose::Greeting => {
                Err(Failure::unknown(reason))
            }
            Abandoned::InFlight { written_at } => {
                self.call.listener = listener.map(Arc::new);
                self.core.post_cancel_notice(self.connection, id);
                if timed_out {
                    self.report_timeout(written_at);
                }
                Err(Failure::unknown(reason))
            }
        }
    }

    fn progressed(&mut self, report: &Progress) -> Result<(), String> {
        let timeout = self.options.timeout.unwrap_or(self.core.settings.timeout);
        let extended = after(sync::now(), timeout).min(self.call.latest);
        self.call.deadline.at = self.deadline().max(extended);
        sync::contain(|| self.options.on_progress.iter().for_each(|callback| callback(report)))
    }
}
