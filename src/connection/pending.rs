//! The requests that await a reply. Whoever fills or removes a slot first decides the call.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use serde_json::value::RawValue;

use super::{Connection, Failure, OnLate, OutboundMessage, Record, Table};
use crate::error::{Delivery, Fault};
use crate::progress::Progress;
use crate::sync::{self, Condvar, Deadline};
use crate::wire::RequestId;

/// Reports that a slow caller has not seen. Beyond this the oldest go, since the newest say more.
const PROGRESS_BACKLOG: usize = 256;
const PROGRESS_BYTES: usize = 1 << 20;

pub(crate) type Outcome = Result<Box<RawValue>, Failure>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// What a caller came for.
    Call,
    /// A caller's read in preparation.
    Lookup,
    /// The supervisor's handshake or goodbye. It fails as soon as the connection does, since the
    /// supervisor is the thread that would otherwise settle it.
    Greeting,
    /// Nobody waits for the reply.
    Probe,
    /// Nobody waits for the reply, which marks the end of a subscription.
    Stream,
}

pub(super) struct Slot {
    purpose: Purpose,
    call: Option<u64>,
    method: Option<Cow<'static, str>>,
    /// Where its frame begins in the stream of all bytes written.
    offset: Option<u64>,
    written_at: Instant,
    outcome: Option<Outcome>,
    progress: VecDeque<Progress>,
    filled: Arc<Condvar>,
}

impl Slot {
    pub(super) fn new(
        message: &OutboundMessage,
        purpose: Purpose,
        offset: Option<u64>,
        written_at: Instant,
    ) -> Self {
        Self {
            purpose,
            call: message.call.id,
            method: message.method.clone(),
            offset,
            written_at,
            outcome: None,
            progress: VecDeque::new(),
            filled: Arc::default(),
        }
    }

    pub(super) fn wake(&self) {
        self.filled.notify_all();
    }

    /// Its server is gone, so it gets the verdict for its offset, unless its reply came in time.
    pub(super) fn judge(&mut self, verdict: impl FnOnce(Option<u64>) -> Failure) {
        self.outcome.get_or_insert_with(|| Err(verdict(self.offset)));
    }
}

pub(crate) enum Wakeup {
    Settled(Outcome),
    Progress(Progress),
    /// The request is still pending.
    Expired(Fault),
}

/// Where a reply went.
pub(crate) enum Reply {
    Delivered,
    Probe,
    StreamEnded(Outcome),
    /// It is late, repeated, or made up.
    Unexpected,
}

pub(crate) enum Abandoned {
    /// The verdict came first.
    Settled(Outcome),
    /// The link took it back before the server saw it.
    Withdrawn,
    /// The server may be working on it.
    InFlight { written_at: Instant },
}

impl Connection {
    pub(crate) fn settle(&self, id: RequestId, outcome: Outcome) -> Reply {
        let mut table = sync::spin_then_lock(&self.table);
        let Some(slot) = table.slots.get_mut(&id).filter(|slot| slot.outcome.is_none()) else {
            let record = table.abandoned.remove(&id);
            drop(table);
            if let Some(record) = record {
                (record.report)(outcome);
            }
            return Reply::Unexpected;
        };
        let purpose = slot.purpose;
        if matches!(purpose, Purpose::Probe | Purpose::Stream) {
            table.slots.remove(&id);
            return if purpose == Purpose::Probe {
                Reply::Probe
            } else {
                Reply::StreamEnded(outcome)
            };
        }
        let answered =
            outcome.as_ref().err().is_none_or(|failure| failure.delivery == Delivery::Answered);
        slot.outcome = Some(outcome);
        let filled = slot.filled.clone();
        table.served |= answered && purpose == Purpose::Call;
        drop(table);
        filled.notify_all();
        Reply::Delivered
    }

    /// Whether this is a pending request of ours, which the server has logged to its stdout.
    /// Our refusal would be logged too, and would then pass for the server's reply.
    pub(crate) fn is_echo(&self, id: RequestId, method: &str) -> bool {
        let table = self.table.lock();
        // Both sides ping, so a probe may have the id and the method of a real request.
        let slot = table.slots.get(&id).filter(|slot| slot.purpose != Purpose::Probe);
        slot.is_some_and(|slot| slot.method.as_deref() == Some(method))
    }

    pub(crate) fn progress(&self, id: RequestId, report: Progress) {
        let mut table = self.table.lock();
        if let Some(slot) = table.slots.get_mut(&id).filter(|slot| slot.outcome.is_none()) {
            let size = |report: &Progress| report.message.as_ref().map_or(0, String::len);
            while slot.progress.len() == PROGRESS_BACKLOG
                || slot.progress.iter().map(size).sum::<usize>() > PROGRESS_BYTES
            {
                slot.progress.pop_front();
            }
            slot.progress.push_back(report);
            slot.wake();
        }
    }

    pub(crate) fn wait(&self, id: RequestId, deadline: &Deadline) -> Wakeup {
        // Only a lone caller spins. With more, spinning would take a CPU that they need.
        self.spinner.spin_until(|| !sync::spin_then_lock(&self.table).has_lone_waiter());
        let mut table = sync::spin_then_lock(&self.table);
        loop {
            let fault = table.fault.clone();
            let Some(slot) = table.slots.get_mut(&id) else {
                return Wakeup::Settled(Err(already_settled()));
            };
            if slot.outcome.is_none() {
                // Before progress, so that a flood of it cannot outlast the deadline.
                if let Err(expired) = deadline.check() {
                    return Wakeup::Expired(expired.into());
                }
            }
            if let Some(report) = slot.progress.pop_front() {
                return Wakeup::Progress(report);
            }
            let given_up = fault.filter(|_| slot.purpose == Purpose::Greeting);
            if let Some(outcome) =
                slot.outcome.take().or(given_up.map(|fault| Err(Failure::unknown(fault))))
            {
                table.slots.remove(&id);
                return Wakeup::Settled(outcome);
            }
            let filled = slot.filled.clone();
            filled.wait_until(&mut table, deadline.at);
        }
    }

    /// Stops waiting for a request. If it is in flight, its outcome goes to `on_late` from here on.
    pub(crate) fn abandon(&self, id: RequestId, on_late: Option<OnLate>) -> Abandoned {
        let mut table = self.table.lock();
        let (offset, written_at) = match table.slots.remove(&id) {
            None => return Abandoned::Settled(Err(already_settled())),
            Some(Slot { outcome: Some(outcome), .. }) => return Abandoned::Settled(outcome),
            Some(Slot { offset, written_at, .. }) => (offset, written_at),
        };
        // In the same step, so that a reply finds either the slot or the record.
        let has_record = on_late.is_some();
        table.abandoned.extend(on_late.map(|report| (id, Record { offset, report })));
        drop(table);
        match self.release(id, has_record) {
            true => Abandoned::Withdrawn,
            false => Abandoned::InFlight { written_at },
        }
    }

    /// The call that waits for request `id`, or with no id the only one that waits.
    pub(crate) fn call_of(&self, id: Option<RequestId>) -> Option<u64> {
        let table = self.table.lock();
        let mut awaited = table.awaited();
        match id {
            Some(id) => table.slots.get(&id)?.call,
            None => {
                awaited
                    .next()
                    .filter(|_| awaited.next().is_none() && table.abandoned.is_empty())?
                    .call
            }
        }
    }

    /// When the oldest request that a caller still waits for was written.
    pub(crate) fn busy_since(&self) -> Option<Instant> {
        self.table.lock().awaited().map(|slot| slot.written_at).min()
    }
}

impl Table {
    pub(super) fn awaited(&self) -> impl Iterator<Item = &Slot> {
        self.callers().filter(|slot| slot.outcome.is_none())
    }

    /// A caller that is writing, or has yet to take its reply, needs a CPU too.
    fn has_lone_waiter(&self) -> bool {
        self.writers == 0 && self.callers().take(2).count() == 1 && self.awaited().next().is_some()
    }

    fn callers(&self) -> impl Iterator<Item = &Slot> {
        self.slots.values().filter(|slot| matches!(slot.purpose, Purpose::Call | Purpose::Lookup))
    }
}

fn already_settled() -> Failure {
    Failure::unknown(Fault::lost("the request is no longer pending").permanent())
}
