//! The requests that nobody waits for any more, and whose outcome somebody would still like to hear.
//! Whoever removes a record reports that outcome, without the lock.

use super::{Connection, Failure, Outcome};
use crate::error::{ErrorKind, Fault};
use crate::sync;
use crate::wire::RequestId;

/// Beyond this the oldest record ends. A reply is never kept here, so this bounds the bytes too.
const MAX_RECORDS: usize = 1024;

pub(crate) type OnLate = Box<dyn FnOnce(Outcome) + Send>;

pub(super) struct Record {
    /// Where its frame begins in the stream of all bytes written.
    pub(super) offset: Option<u64>,
    pub(super) report: OnLate,
}

impl Connection {
    /// Tells the link that a request's caller has given up. Returns whether it was withdrawn.
    pub(super) fn release(&self, id: RequestId, has_record: bool) -> bool {
        let Some(link) = self.link.get() else { return false };
        let is_kept =
            has_record && sync::contain(|| !link.is_serial() && link.keep_open(id)) == Ok(true);
        let is_withdrawn = !is_kept && sync::contain(|| link.abandon(id)) == Ok(true);
        if has_record {
            let mut table = self.table.lock();
            // On a serial link the reply comes on the one stream, whatever the link has let go of.
            let is_cut = table.gate_width > 1 && !is_kept;
            let ended = is_cut.then(|| table.abandoned.remove(&id)).flatten();
            let oldest = table.abandoned.keys().next().copied();
            let oldest = oldest.filter(|_| table.abandoned.len() > MAX_RECORDS);
            drop(table);
            ended.into_iter().for_each(Record::end);
            oldest.into_iter().for_each(|oldest| self.forget(oldest));
        }
        is_withdrawn
    }

    /// Stops listening for a late reply.
    pub(crate) fn forget(&self, id: RequestId) {
        let mut table = self.table.lock();
        let (record, was_kept) = (table.abandoned.remove(&id), table.gate_width > 1);
        drop(table);
        let Some(record) = record else { return };
        if was_kept {
            self.release(id, false);
        }
        record.end();
    }
}

impl Record {
    fn end(self) {
        let fault = Fault::new(ErrorKind::Timeout, "its reply can no longer arrive");
        (self.report)(Err(Failure::unknown(fault)));
    }
}
