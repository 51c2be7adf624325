//! The server's stdin: one message at a time, as writes that the executor acknowledges.
//!
//! A thread of its own writes each message to its end. A caller can then leave at its deadline without
//! cutting a frame short, and the next message still waits its turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use serde_json::json;

use super::rpc::{PROCESS_ID, Rpc, RpcFailure};
use super::unanswered::Copies;
use crate::error::{Delivery, ErrorKind};
use crate::sync::after;
use crate::transport::fd::POLL_INTERVAL;
use crate::transport::worker::{self, Worker};
use crate::transport::{Fault, Inbox, Outgoing, SendError};
use crate::wire::RequestId;

/// An executor hangs up on a line of 64 MiB, which the largest message would exceed in base64.
const CHUNK: usize = 1 << 20;
/// How long a caller stays past its time for an acknowledgement, which may prove `NotSent`.
const ACK_GRACE: Duration = Duration::from_millis(250);
const STARTING_RETRY: Duration = Duration::from_millis(25);

struct QueuedFrame {
    frame: Vec<u8>,
    id: Option<RequestId>,
    /// It has no buffer, so either the caller takes the outcome or the writer knows that it left.
    outcome: Sender<Result<usize, SendError>>,
}

pub(super) struct Input {
    /// It has no buffer, so a message that was not taken is certainly unsent.
    queue: Mutex<Option<Sender<QueuedFrame>>>,
    writer: Worker,
    inbox: Inbox,
}

impl Input {
    pub(super) fn spawn(
        rpc: Arc<Rpc>,
        inbox: &Inbox,
        rpc_timeout: Duration,
    ) -> Result<Self, Fault> {
        let (queue, frames) = bounded(0);
        let writer = Worker::spawn("writer", inbox, move |inbox| {
            Writer { rpc: &rpc, inbox, rpc_timeout, writes: 0 }.run(&frames)
        })?;
        Ok(Self { queue: Mutex::new(Some(queue)), writer, inbox: inbox.clone() })
    }

    pub(super) fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        let queue = self.queue.lock().clone().ok_or(SendError::Abandoned)?;
        let (outcome, decided) = bounded(0);
        let queued = QueuedFrame { frame: message.frame().to_vec(), id: message.id(), outcome };
        worker::hand_over(&queue, queued, &|| message.is_abandoned())?;
        loop {
            let leaving = message.is_abandoned();
            match decided.recv_timeout(if leaving { ACK_GRACE } else { POLL_INTERVAL }) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if !leaving => {}
                // As in a pipe's buffer, it is on its way: it arrives, or the connection ends.
                Err(RecvTimeoutError::Timeout) if !self.inbox.is_closed() => {
                    return Ok(message.frame().len());
                }
                Err(_) => return Err(broken(None, "a write was not acknowledged")),
            }
        }
    }

    pub(super) fn finish(&self, within: Duration) {
        self.queue.lock().take();
        self.writer.join(within);
    }
}

struct Writer<'a> {
    rpc: &'a Rpc,
    inbox: &'a Inbox,
    /// How long the executor may take over one write.
    rpc_timeout: Duration,
    writes: u64,
}

impl Writer<'_> {
    fn run(&mut self, queue: &Receiver<QueuedFrame>) {
        for QueuedFrame { frame, id, outcome } in queue {
            let Err(unclaimed) = outcome.send(self.deliver(&frame, false)) else { continue };
            let late = match (unclaimed.into_inner(), id) {
                // The caller's deadline has passed, so the request is failed instead of written later.
                (Err(SendError::WouldBlock), Some(id)) => {
                    let fault = Fault::new(ErrorKind::StillStarting, STILL_STARTING);
                    self.inbox.fail_request(id, Delivery::NotSent, fault);
                    continue;
                }
                // A notification was reported as sent, and later messages may rely on it.
                (Err(SendError::WouldBlock), None) => self.deliver(&frame, true),
                (late, _) => late,
            };
            if let Err(SendError::Broken { fault, .. }) = late {
                self.inbox.fail_connection(fault);
            }
        }
    }

    /// `WouldBlock` says that nothing was written. A message that is `promised`, or of which a part
    /// is out, cannot be taken back, so it waits for a starting process here.
    fn deliver(&mut self, frame: &[u8], promised: bool) -> Result<usize, SendError> {
        let mut written = 0;
        for chunk in frame.chunks(CHUNK) {
            let deadline = after(Instant::now(), self.rpc_timeout);
            while !self.write(chunk, written, deadline)? {
                if written == 0 && !promised {
                    return Err(SendError::WouldBlock);
                }
                if Instant::now() + STARTING_RETRY >= deadline {
                    return Err(broken(Some(written), STILL_STARTING));
                }
                std::thread::sleep(STARTING_RETRY);
            }
            written += chunk.len();
        }
        Ok(written)
    }

    /// Returns `false` if the process is still starting. `before` bytes of the message are out.
    fn write(&mut self, chunk: &[u8], before: usize, deadline: Instant) -> Result<bool, SendError> {
        if self.inbox.is_closed() {
            return Err(broken(Some(before), "the connection has ended"));
        }
        self.writes += 1;
        let params = || {
            json!({
                "processId": PROCESS_ID,
                "writeId": self.writes.to_string(),
                "chunk": BASE64_STANDARD.encode(chunk),
            })
        };
        // Once an answer has been lost, only `accepted` tells what became of the chunk.
        let mut is_in_doubt = false;
        loop {
            let (answer, copies) =
                self.rpc.call_unless("process/write", params(), deadline, &|| false);
            is_in_doubt |= copies == Copies::Several;
            let refused = |why: &str| Err(broken(Some(before).filter(|_| !is_in_doubt), why));
            return match answer {
                Ok(result) => match result["status"].as_str() {
                    Some("accepted") => Ok(true),
                    Some("starting") if !is_in_doubt => Ok(false),
                    Some("starting") if Instant::now() + STARTING_RETRY < deadline => {
                        std::thread::sleep(STARTING_RETRY);
                        continue;
                    }
                    Some("starting") => refused(STILL_STARTING),
                    Some("stdinClosed") => refused("broken pipe: its input is closed"),
                    Some("unknownProcess") => refused("broken pipe: the executor does not know it"),
                    _ => Err(broken(None, &format!("unknown status {}", result["status"]))),
                },
                Err(failed @ RpcFailure::Unwritten) => refused(&failed.to_string()),
                Err(failed) => Err(broken(None, &failed.to_string())),
            };
        }
    }
}

const STILL_STARTING: &str = "the server's process is still starting";

fn broken(written: Option<usize>, why: &str) -> SendError {
    SendError::Broken { written, fault: Fault::lost(format!("cannot write to the server: {why}")) }
}
