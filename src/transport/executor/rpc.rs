//! The executor's own JSON-RPC: messages with no `jsonrpc` member, over some channel.

use std::collections::HashMap;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::output::Output;
use super::unanswered::Copies;
use crate::error::ErrorKind;
use crate::transport::fd::POLL_INTERVAL;
use crate::transport::{Fault, Inbox, Stop};
use crate::wire;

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

/// What carries messages to the executor. It gives those from there to a [`Reader`].
pub(super) trait Channel: Send + Sync {
    fn write(
        &self,
        id: u64,
        text: String,
        deadline: Instant,
        is_abandoned: &dyn Fn() -> bool,
    ) -> Result<(), RpcFailure>;

    /// Ends a request that `write` has taken.
    fn withdraw(&self, id: u64) -> Copies;

    /// Returns how the executor's process ended, if that is ours.
    fn close(&self, stop: Stop) -> Option<ExitStatus>;
}

/// An executor's answer, and how many copies of the request it may have had.
pub(super) type Answer = (Result<Value, RpcFailure>, Copies);

/// A running executor. Any thread but its reader may call it.
pub(super) struct Rpc {
    pub(super) channel: Box<dyn Channel>,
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
    /// `open` starts the channel, and may give something besides.
    pub(super) fn new<C: Channel + 'static, T>(
        inbox: &Inbox,
        output: Arc<Output>,
        open: impl FnOnce(Reader) -> Result<(C, T), Fault>,
    ) -> Result<(Self, T), Fault> {
        let calls = Arc::<Mutex<Calls>>::default();
        let limit = inbox.max_message_size().saturating_mul(2).saturating_add(LINE_ALLOWANCE);
        let (channel, more) =
            open(Reader { calls: calls.clone(), output, inbox: inbox.clone(), limit })?;
        Ok((Self { channel: Box::new(channel), calls }, more))
    }

    pub(super) fn call(
        &self,
        method: &str,
        params: Value,
        deadline: Instant,
    ) -> Result<Value, RpcFailure> {
        self.call_unless(method, params, deadline, &|| false).0
    }

    /// Like `call`, but gives up once `is_cancelled`.
    pub(super) fn call_unless(
        &self,
        method: &str,
        params: Value,
        deadline: Instant,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Answer {
        let (answer, answered) = bounded(1);
        let id = {
            let calls = &mut *self.calls.lock();
            if calls.ended {
                return (Err(RpcFailure::Unwritten), Copies::None);
            }
            calls.last_id += 1;
            calls.waiting.insert(calls.last_id, answer);
            calls.last_id
        };
        let mut request = json!({ "id": id, "method": method });
        request["params"] = params;
        let outcome = self.write(id, &request, deadline, is_cancelled).and_then(|()| {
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
        match self.channel.withdraw(id) {
            Copies::None => (Err(RpcFailure::Unwritten), Copies::None),
            copies => (outcome, copies),
        }
    }

    pub(super) fn notify(&self, method: &str, deadline: Instant) -> Result<(), RpcFailure> {
        self.write(0, &json!({ "method": method, "params": {} }), deadline, &|| false)
    }

    /// Fails every call, now and in future.
    pub(super) fn end(&self) {
        self.calls.lock().end();
    }

    fn write(
        &self,
        id: u64,
        message: &Value,
        deadline: Instant,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(), RpcFailure> {
        let abandoned = || Instant::now() >= deadline || self.calls.lock().ended || is_cancelled();
        self.channel.write(id, message.to_string(), deadline, &abandoned)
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
pub(super) struct Reader {
    calls: Arc<Mutex<Calls>>,
    output: Arc<Output>,
    inbox: Inbox,
    /// The most bytes in one message.
    pub(super) limit: usize,
}

impl Reader {
    pub(super) fn too_large(&self) -> Fault {
        Fault::new(
            ErrorKind::TooLarge,
            format!("a line from the executor is over {} bytes", self.limit),
        )
    }

    /// Has the output fetched that was written while there was no connection.
    #[cfg(feature = "websocket")]
    pub(super) fn catch_up(&self) {
        self.output.catch_up();
    }

    pub(super) fn take(&self, line: &[u8]) {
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
