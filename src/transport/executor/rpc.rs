//! The executor's own JSON-RPC: one message a line, with no `jsonrpc` member.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::output::Output;
use crate::error::ErrorKind;
use crate::transport::fd::POLL_INTERVAL;
use crate::transport::process::Running;
use crate::transport::{Fault, Inbox, Process, SendError};
use crate::wire::{self, Framing, Piece, Splitter};

/// Our name for the server. An executor is never asked to run a second one.
pub(super) const PROCESS_ID: &str = "server";
/// Room on a line for a `process/read` of all that an executor retains, in tiny chunks.
const LINE_ALLOWANCE: usize = 8 << 20;

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub(super) enum RpcFailure {
    /// Not one byte of it reached the executor.
    #[error("the executor takes no input")]
    Unwritten,
    #[error("the executor says {}", .0["message"])]
    Refused(Value),
    #[error("the executor did not answer in time")]
    TimedOut,
    /// The executor ended, or we stopped waiting.
    #[error("the executor ended without an answer")]
    Unanswered,
}

impl RpcFailure {
    pub(super) fn start_kind(&self) -> ErrorKind {
        if matches!(self, Self::TimedOut) { ErrorKind::Timeout } else { ErrorKind::StartFailed }
    }
}

/// A running executor. Any thread but its reader may call it.
pub(super) struct Rpc {
    pub(super) process: Running,
    /// Held for each write, so that lines from several threads do not interleave.
    writing: Mutex<()>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, Sender<Result<Value, RpcFailure>>>,
    ended: bool,
}

impl Calls {
    fn end(&mut self) {
        self.ended = true;
        self.waiting.clear();
    }
}

impl Rpc {
    pub(super) fn spawn(
        executor: &Process,
        inbox: &Inbox,
        output: Arc<Output>,
    ) -> Result<Self, Fault> {
        let calls = Arc::<Mutex<Calls>>::default();
        let reader = Reader { calls: calls.clone(), output, inbox: inbox.clone() };
        let limit = inbox.max_message_size().saturating_mul(2).saturating_add(LINE_ALLOWANCE);
        let mut lines = Splitter::new(Framing::Lines, limit);
        let process = executor.spawn("executor", inbox, move |bytes| {
            let fed = lines
                .feed(bytes, &mut |(Piece::Message(line) | Piece::Noise(line))| reader.take(line));
            if fed.is_err() {
                let message = format!("a line from the executor is over {limit} bytes");
                reader.inbox.fail_connection(Fault::new(ErrorKind::TooLarge, message));
            }
        })?;
        Ok(Self { process, writing: Mutex::default(), calls })
    }

    pub(super) fn call(
        &self,
        method: &str,
        params: Value,
        deadline: Instant,
    ) -> Result<Value, RpcFailure> {
        self.call_unless(method, params, deadline, &|| false)
    }

    /// Like `call`, but gives up once `is_cancelled`.
    pub(super) fn call_unless(
        &self,
        method: &str,
        params: Value,
        deadline: Instant,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Value, RpcFailure> {
        let (answer, answered) = bounded(1);
        let id = {
            let calls = &mut *self.calls.lock();
            if calls.ended {
                return Err(RpcFailure::Unwritten);
            }
            calls.last_id += 1;
            calls.waiting.insert(calls.last_id, answer);
            calls.last_id
        };
        let mut request = json!({ "id": id, "method": method });
        request["params"] = params;
        let outcome = self.write(&request, deadline, is_cancelled).and_then(|()| {
            loop {
                match answered.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => break outcome,
                    Err(RecvTimeoutError::Timeout) if !is_cancelled() => {}
                    Err(_) => break Err(RpcFailure::Unanswered),
                }
                if Instant::now() >= deadline {
                    break Err(RpcFailure::TimedOut);
                }
            }
        });
        self.calls.lock().waiting.remove(&id);
        outcome
    }

    pub(super) fn notify(&self, method: &str, deadline: Instant) -> Result<(), RpcFailure> {
        self.write(&json!({ "method": method, "params": {} }), deadline, &|| false)
    }

    /// Fails every call, now and in future.
    pub(super) fn end(&self) {
        self.calls.lock().end();
    }

    fn write(
        &self,
        message: &Value,
        deadline: Instant,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(), RpcFailure> {
        let line = format!("{message}\n");
        let abandoned = || Instant::now() >= deadline || self.calls.lock().ended || is_cancelled();
        let _writing = self.writing.try_lock_until(deadline).ok_or(RpcFailure::Unwritten)?;
        match self.process.write(line.as_bytes(), deadline, &abandoned) {
            Ok(_) => Ok(()),
            Err(SendError::Abandoned | SendError::Broken { written: Some(0), .. }) => {
                Err(RpcFailure::Unwritten)
            }
            Err(_) if Instant::now() >= deadline => Err(RpcFailure::TimedOut),
            Err(_) => Err(RpcFailure::Unanswered),
        }
    }
}

#[derive(Deserialize)]
struct Message {
    id: Option<u64>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Value>,
}

/// The reading thread's side. It is dropped when the executor's output ends.
struct Reader {
    calls: Arc<Mutex<Calls>>,
    output: Arc<Output>,
    inbox: Inbox,
}

impl Reader {
    fn take(&self, line: &[u8]) {
        let understood = match serde_json::from_slice(line) {
            Ok(Message { method: Some(method), params, .. }) => {
                params["processId"] != PROCESS_ID || self.output.notice(&method, &params).is_ok()
            }
            Ok(Message { id: Some(id), result, error, .. }) => {
                if let Some(answer) = self.calls.lock().waiting.remove(&id) {
                    _ = answer.send(error.map(RpcFailure::Refused).map_or(Ok(result), Err));
                }
                true
            }
            _ => line.trim_ascii().is_empty(),
        };
        // Such as a login banner. A damaged chunk of the server's output is fetched again as a gap.
        if !understood {
            self.inbox.stderr(format!("the executor printed {}\n", wire::excerpt(line)).as_bytes());
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.calls.lock().end();
        self.output.end();
    }
}
