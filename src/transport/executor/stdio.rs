//! An executor that is our own child, with one message on each line of its stdin and stdout.

use std::process::ExitStatus;
use std::time::Instant;

use parking_lot::Mutex;

use super::rpc::{Channel, Reader, RpcFailure};
use super::unanswered::Copies;
use crate::transport::process::Running;
use crate::transport::{Fault, Inbox, Link, Process, SendError, Stop};
use crate::wire::{Framing, Piece, Splitter};

pub(super) struct StdioChannel {
    process: Running,
    /// Held for each write, so that lines from several threads do not interleave.
    writing: Mutex<()>,
}

impl StdioChannel {
    pub(super) fn spawn(executor: &Process, reader: Reader, inbox: &Inbox) -> Result<Self, Fault> {
        let (mut lines, own) = (Splitter::new(Framing::Lines, reader.limit), inbox.clone());
        let process = executor.spawn("executor", inbox, move |bytes| {
            let fed = lines
                .feed(bytes, &mut |(Piece::Message(line) | Piece::Noise(line))| reader.take(line));
            fed.unwrap_or_else(|_| own.fail_connection(reader.too_large()));
        });
        let process = process.map_err(|fault| fault.context("cannot start the executor"))?;
        Ok(Self { process, writing: Mutex::default() })
    }
}

impl Channel for StdioChannel {
    fn write(
        &self,
        _: u64,
        text: String,
        deadline: Instant,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<(), RpcFailure> {
        let _writing = self.writing.try_lock_until(deadline).ok_or(RpcFailure::Unwritten)?;
        match self.process.write((text + "\n").as_bytes(), deadline, is_abandoned) {
            Ok(_) => Ok(()),
            Err(SendError::Abandoned | SendError::Broken { written: Some(0), .. }) => {
                Err(RpcFailure::Unwritten)
            }
            Err(_) if Instant::now() >= deadline => Err(RpcFailure::TimedOut),
            Err(_) => Err(RpcFailure::Unanswered),
        }
    }

    /// A write that did not leave has said so itself.
    fn withdraw(&self, _: u64) -> Copies {
        Copies::One
    }

    fn close(&self, stop: Stop) -> Option<ExitStatus> {
        self.process.close(stop)
    }
}
