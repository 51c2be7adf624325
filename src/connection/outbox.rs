//! Messages from threads that must not block on a write: probes, cancel notices and answers.
//!
//! A courier thread writes them. It is spawned for the first one and ends with the connection.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::{Connection, Letter, Purpose, Table};
use crate::error::{ErrorKind, Fault};
use crate::patience::Patience;
use crate::sync::{self, JoinHandle};

const MAX_LETTERS: usize = 1024;
/// The outbox takes no more once it holds this much.
const MAX_BYTES: usize = 16 << 20;
const WRITE_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Default)]
pub(super) struct Outbox {
    /// The first stays here while it is being written.
    letters: VecDeque<Arc<Letter>>,
    pub(super) courier: Option<JoinHandle<()>>,
}

impl Connection {
    /// Queues a message, unless it is moot. A request that goes this way is a probe.
    pub(crate) fn post(self: &Arc<Self>, letter: Letter) -> Result<(), Fault> {
        let mut table = self.table.lock();
        let Table { fault, outbox, .. } = &mut *table;
        if fault.is_some() {
            return Ok(());
        }
        let bytes: usize = outbox.letters.iter().map(|letter| letter.frame.bytes().len()).sum();
        if outbox.letters.len() >= MAX_LETTERS || bytes >= MAX_BYTES {
            return Err(Fault::new(
                ErrorKind::TooLarge,
                "the outbox is full: the server is not reading",
            ));
        }
        if outbox.courier.is_none() {
            // Under the lock, so that `close` either finds the handle or prevents the thread.
            let connection = self.clone();
            let courier = sync::spawn("outbox", move || connection.carry());
            outbox.courier = Some(
                courier
                    .map_err(|error| Fault::lost(format!("no thread for the outbox: {error}")))?,
            );
        }
        outbox.letters.push_back(Arc::new(letter));
        self.changed.notify_all();
        Ok(())
    }

    /// Gives queued messages a chance to be written before a polite stop.
    pub(crate) fn flush(&self, patience: &Patience) {
        drop(
            self.wait_for(patience, |table| {
                table.fault.is_some() || table.outbox.letters.is_empty()
            }),
        );
    }

    fn carry(&self) {
        let mut last_probe = None;
        let mut table = self.table.lock();
        while table.fault.is_none() {
            let Some(letter) = table.outbox.letters.front().cloned() else {
                table = self.changed.wait(table, None);
                continue;
            };
            drop(table);
            // One probe is pending at a time, so a server that ignores them costs nothing.
            if let Some(unanswered) = letter.id.and_then(|id| last_probe.replace(id)) {
                self.abandon(unanswered);
            }
            let patience = Patience::until(sync::now() + WRITE_TIMEOUT);
            // A failure that matters ends the connection, or shows as a missed probe.
            _ = self.send(&letter, Purpose::Probe, &patience);
            table = self.table.lock();
            table.outbox.letters.pop_front();
            self.changed.notify_all();
        }
    }
}
