//! What the server sent that was of no use. It is often the only account of why a call got no reply.

use super::{Connection, Table};
use crate::error::{ErrorKind, Fault, Note};

const QUOTED: usize = 4;

/// The reports since calls began to be awaited, or else since the start.
#[derive(Default)]
pub(super) struct Skipped {
    /// The first two and the latest two, so that neither an early nor a late one is lost in a flood.
    quoted: Vec<String>,
    left_out: u64,
}

impl Connection {
    /// Remembers a report, which must be short and hold no secret.
    pub(crate) fn note_skipped(&self, what: String) {
        let skipped = &mut self.table.lock().skipped;
        if skipped.quoted.len() == QUOTED {
            skipped.quoted.remove(QUOTED / 2);
            skipped.left_out += 1;
        }
        skipped.quoted.push(what);
    }

    pub(crate) fn quote_skipped(&self, fault: Fault) -> Fault {
        self.table.lock().quote_skipped(fault)
    }
}

impl Table {
    pub(super) fn quote_skipped(&self, fault: Fault) -> Fault {
        let Skipped { quoted, left_out } = &self.skipped;
        // These are our own doing, so the server's output does not explain them.
        if quoted.is_empty() || matches!(fault.kind(), ErrorKind::Cancelled | ErrorKind::ShutDown) {
            return fault;
        }
        let more = if *left_out > 0 { format!("; and {left_out} more") } else { String::new() };
        fault.with_note(Note::Skipped(quoted.join("; ") + &more))
    }

    /// Called before a caller's request is written. Older reports cannot be about it.
    pub(super) fn forget_skipped_if_quiet(&mut self) {
        if !self.skipped.quoted.is_empty() && self.awaited().next().is_none() {
            self.skipped = Skipped::default();
        }
    }
}
