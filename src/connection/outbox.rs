//! Messages from threads that must not block on a write: probes, cancel notices and answers.
//!
//! One thread writes them. It is spawned for the first one and ends with the connection.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{Connection, OutboundMessage, Purpose, Table};
use crate::error::{ErrorKind, Fault};
use crate::sync::{self, Deadline, JoinHandle};

const MAX_MESSAGES: usize = 1024;
/// The outbox takes no more once it holds this much.
const MAX_BYTES: usize = 16 << 20;
const WRITE_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Default)]
pub(super) struct Outbox {
    /// The first stays here while it is being written.
    messages: VecDeque<Arc<OutboundMessage>>,
    pub(super) thread: Option<JoinHandle<()>>,
}

impl Connection {
    /// Queues a message, unless the connection has failed. A request that goes this way is a probe.
    pub(crate) fn post(self: &Arc<Self>, message: OutboundMessage) -> Result<(), Fault> {
        let mut table = self.table.lock();
        let Table { fault, outbox, .. } = &mut *table;
        if fault.is_some() {
            return Ok(());
        }
        let bytes: usize = outbox.messages.iter().map(|message| message.frame.bytes().len()).sum();
        if outbox.messages.len() >= MAX_MESSAGES || bytes >= MAX_BYTES {
            return Err(Fault::new(
                ErrorKind::TooLarge,
                "the outbox is full: the server is not reading",
            ));
        }
        if outbox.thread.is_none() {
            // Under the lock, so that `close` either finds the handle or prevents the thread.
            let connection = self.clone();
            let thread = sync::spawn("outbox", move || connection.drain_outbox());
            outbox.thread = Some(
                thread
                    .map_err(|error| Fault::lost(format!("no thread for the outbox: {error}")))?,
            );
        }
        outbox.messages.push_back(Arc::new(message));
        self.changed.notify_all();
        Ok(())
    }

    /// Gives queued messages a chance to be written before a polite stop.
    pub(crate) fn flush(&self, deadline: &Deadline) {
        drop(
            self.wait_for(deadline, |table| {
                table.fault.is_some() || table.outbox.messages.is_empty()
            }),
        );
    }

    fn drain_outbox(&self) {
        let mut last_probe = None;
        let mut table = self.table.lock();
        while table.fault.is_none() {
            let Some(message) = table.outbox.messages.front().cloned() else {
                self.changed.wait(&mut table);
                continue;
            };
            drop(table);
            // One probe is pending at a time, so a server that ignores them costs nothing.
            if let Some(unanswered) = message.id.and_then(|id| last_probe.replace(id)) {
                self.abandon(unanswered, None);
            }
            let deadline = Deadline::at(sync::now() + WRITE_TIMEOUT);
            // A failure that matters ends the connection, or shows as a missed probe.
            _ = self.send(&message, Purpose::Probe, &deadline);
            table = self.table.lock();
            table.outbox.messages.pop_front();
            self.changed.notify_all();
        }
    }
}
