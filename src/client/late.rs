//! Turns the late outcome of a call's last request into that of the call.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::record::DeliveryRecord;
use super::{Attempt, Event};
use crate::connection::{Failure, OnLate, Outcome, Purpose};
use crate::error::{Delivery, Error, Fault, LateSlot, Listener};
use crate::wire::{Request, RequestId};

/// What the Python SDK of MCP, and LSP, reply to a cancel notice. The work may have been done.
const CANCELLED: [i64; 2] = [0, -32800];

/// Fails for a result that is only a step of its call.
pub(crate) type IsFinal = fn(&RawValue) -> Result<(), Fault>;

/// The call as it was before its last request.
#[derive(Clone, Copy)]
pub(super) struct Before {
    record: DeliveryRecord,
    may_take_effect: bool,
    idempotent: bool,
}

impl Attempt<'_> {
    /// Declares that from here on a request's result is the call's, if it passes `is_final`. Only
    /// then is a late reply listened for.
    pub(crate) fn expect_outcome(&mut self, is_final: IsFinal) {
        self.is_final = Some(is_final);
    }

    pub(super) fn before(&self, request: &Request) -> Before {
        let (record, may_take_effect) = (self.call.record, self.call.may_take_effect);
        Before { record, may_take_effect, idempotent: self.may_replay(request) }
    }

    /// The two ends for a request that is about to be abandoned: the connection's, and the error's.
    pub(super) fn listen(&self, id: RequestId, before: Before) -> Option<(OnLate, Listener)> {
        let is_final = self.is_final.filter(|_| self.purpose == Purpose::Call)?;
        let (slot, call) = (Arc::<LateSlot>::default(), self.call.id?);
        let (core, follows_effect) = (Arc::downgrade(self.core), self.options.follows_effect);
        let filled = slot.clone();
        let on_late = move |outcome: Outcome| {
            let is_reply =
                outcome.as_ref().err().is_none_or(|it| it.delivery == Delivery::Answered);
            let outcome = outcome.and_then(|result| match is_final(&result) {
                Ok(()) => Ok(result.into()),
                Err(unfinished) => Err(Failure::unknown(unfinished)),
            });
            filled.fill(outcome.map_err(|failure| before.error(failure, follows_effect)));
            if let Some(core) = core.upgrade().filter(|_| is_reply) {
                core.events.publish(|| Event::LateReply { call_id: call });
            }
        };
        let connection = Arc::downgrade(self.connection);
        let forget = move || _ = connection.upgrade().inspect(|it| it.forget(id));
        Some((Box::new(on_late), Listener { slot, forget: Box::new(forget) }))
    }
}

impl Before {
    fn error(self, Failure { delivery, fault }: Failure, follows_effect: bool) -> Error {
        let is_cancelled = fault.rpc().is_some_and(|error| CANCELLED.contains(&error.code));
        let last = if is_cancelled { Delivery::Unknown } else { delivery };
        let is_open = self.may_take_effect || (last == Delivery::Unknown && !fault.is_reaped());
        let verdict = self.record.after(last, self.idempotent).verdict(follows_effect);
        let mut error = Error::new("", "", verdict, fault);
        error.may_take_effect &= is_open;
        error
    }
}
