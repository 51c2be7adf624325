//! The write gate: one writer at a time, on its own thread, and none after a fault.

use std::time::Duration;

use super::{Connection, Failure, OutboundMessage, Outgoing, Purpose, SendError, Slot};
use crate::error::{ErrorKind, Fault};
use crate::sync::{self, Deadline};

const WOULD_BLOCK_RETRY: Duration = Duration::from_millis(25);
const WOULD_BLOCK_GRACE: Duration = Duration::from_secs(5);

impl Connection {
    /// Writes a message. After `Ok`, a request is pending, and its verdict comes from `wait`.
    pub(crate) fn send(
        &self,
        message: &OutboundMessage,
        purpose: Purpose,
        deadline: &Deadline,
    ) -> Result<(), Failure> {
        self.enter_gate(message, purpose, deadline).map_err(Failure::not_sent)?;
        let outcome = self.write(message, purpose, deadline);

        let mut table = sync::spin_then_lock(&self.table);
        let (written, failure, broken) = match outcome {
            Ok(written) => (Some(written), None, None),
            Err(Stopped::Cleanly(fault)) => (Some(0), Some(Failure::not_sent(fault)), None),
            Err(Stopped::InDoubt(fault)) => (None, Some(Failure::unknown(fault)), None),
            Err(Stopped::Broken(written, fault)) => (
                written,
                (written == Some(0)).then(|| Failure::not_sent(fault.clone())),
                Some(fault),
            ),
        };
        // The count, the gate and the fault change in one step. Otherwise the proof could use a
        // stale count, or the next writer could append to half a frame.
        table.written = table.written.zip(written).map(|(before, more)| before + more as u64);
        table.writers -= 1;
        if let (Some(id), Some(_)) = (message.id, &failure) {
            table.slots.remove(&id);
        }
        if table.fault.is_some() {
            // `close` waits for the last writer.
            self.changed.notify_all();
        }
        match broken.clone() {
            Some(fault) => self.fail_locked(table, fault),
            None => drop(table),
        }
        self.turn.notify_one();

        match (failure, broken) {
            (Some(failure), _) => Err(failure),
            // Half a request stays pending: the server may run it, or the proof may clear it.
            (None, Some(fault)) if message.id.is_none() => Err(Failure::unknown(fault)),
            (None, _) => Ok(()),
        }
    }

    /// Either the message is registered and will be handed to the link, or it never will be.
    fn enter_gate(
        &self,
        message: &OutboundMessage,
        purpose: Purpose,
        deadline: &Deadline,
    ) -> Result<(), Fault> {
        let mut table = sync::spin_then_lock(&self.table);
        let now = loop {
            if let Some(fault) = &table.fault {
                return Err(fault.clone());
            }
            let now = sync::now();
            if let Err(expired) = deadline.check_at(now) {
                // Only one writer is woken at a time. If it was this one, the next must be woken.
                self.turn.notify_one();
                return Err(expired.into());
            }
            if table.writers < table.gate_width {
                break now;
            }
            self.turn.wait_until(&mut table, deadline.at);
        };
        table.writers += 1;
        if matches!(purpose, Purpose::Call | Purpose::Lookup) {
            table.called = true;
            table.forget_skipped_if_quiet();
        }
        if let Some(id) = message.id {
            // Before the write, since the reply may come before the write returns.
            let offset = table.written.filter(|_| table.gate_width == 1);
            table.slots.insert(id, Slot::new(message, purpose, offset, now));
        }
        Ok(())
    }

    /// Keeps the gate through `WouldBlock`, so that later messages cannot overtake this one.
    fn write(
        &self,
        message: &OutboundMessage,
        purpose: Purpose,
        deadline: &Deadline,
    ) -> Result<usize, Stopped> {
        let outgoing = Outgoing { message, deadline, connection: self };
        self.trace.iter().for_each(|trace| trace(outgoing.body()));
        let mut grace = None;
        loop {
            match self.link.get().map_or(Ok(Err(SendError::WouldBlock)), |link| {
                sync::contain(|| link.send(&outgoing))
            }) {
                Ok(Ok(written)) => return Ok(written),
                Ok(Err(SendError::WouldBlock)) => {}
                Ok(Err(SendError::Refused(fault))) => return Err(Stopped::Cleanly(fault)),
                Ok(Err(SendError::InDoubt(fault))) => {
                    return Err(Stopped::InDoubt(
                        deadline.check().err().map_or(fault, Fault::from),
                    ));
                }
                Ok(Err(SendError::Broken { written, fault })) => {
                    return Err(Stopped::Broken(written, fault));
                }
                Ok(Err(SendError::Abandoned)) => {
                    let reason = self.fault().or(deadline.check().err().map(Fault::from));
                    return Err(Stopped::Cleanly(
                        reason.unwrap_or_else(|| Fault::lost("the transport gave up")),
                    ));
                }
                Err(panic) => {
                    return Err(Stopped::Broken(
                        None,
                        Fault::lost(format!("the transport panicked: {panic}")),
                    ));
                }
            }
            let now = sync::now();
            // A handshake waits for as long as the start may take.
            let greeting = purpose == Purpose::Greeting;
            let paused = if greeting || now < *grace.get_or_insert(now + WOULD_BLOCK_GRACE) {
                self.pause(now + WOULD_BLOCK_RETRY, deadline)
            } else {
                Err(Fault::new(ErrorKind::Timeout, "timed out"))
            };
            paused.map_err(|fault| match fault.kind() {
                ErrorKind::Timeout => Stopped::Cleanly(Fault::new(
                    if greeting { ErrorKind::Timeout } else { ErrorKind::StillStarting },
                    "the server's process is still starting, and takes no input yet",
                )),
                _ => Stopped::Cleanly(fault),
            })?;
        }
    }

    /// Takes a second, wider gate, for a series of messages that must not interleave with another.
    pub(crate) fn begin_sync(&self, deadline: &Deadline) -> Result<SyncGuard<'_>, Fault> {
        let mut table = self.wait_for(deadline, |table| table.fault.is_some() || !table.syncing)?;
        if let Some(fault) = &table.fault {
            return Err(fault.clone());
        }
        table.syncing = true;
        Ok(SyncGuard(self))
    }
}

enum Stopped {
    /// Nothing was written, and the connection is none the worse.
    Cleanly(Fault),
    /// The server may have the message, and the connection is none the worse.
    InDoubt(Fault),
    Broken(Option<usize>, Fault),
}

pub(crate) struct SyncGuard<'a>(&'a Connection);

impl Drop for SyncGuard<'_> {
    fn drop(&mut self) {
        self.0.table.lock().syncing = false;
        self.0.changed.notify_all();
    }
}
