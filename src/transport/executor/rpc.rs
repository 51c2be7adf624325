//! The executor's own JSON-RPC: one message a line, with no `jsonrpc` member.

use std::collections::HashMap;
use std::fmt;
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
pub(super) enum Failed {
    /// Not one byte of it reached the executor.
    Unwritten,
    /// The executor answered with this error.
    Refused(Value),
    TimedOut,
    /// The executor ended, or we stopped waiting.
    Unanswered,
}

impl Failed {
    pub(super) fn start_kind(&self) -> ErrorKind {
        if matches!(self, Self::TimedOut) { ErrorKind::Timeout } else { ErrorKind::StartFailed }
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unwritten => f.write_str("the executor takes no input"),
            Self::Refused(error) => write!(f, "the executor says {}", error["message"]),
            Self::TimedOut => f.write_str("the executor did not answer in time"),
            Self::Unanswered => f.write_str("the executor ended without an answer"),
        }
    }
}

/// A running executor. Any thread but its reader may call it.
pub(super) struct Rpc {
    pub(super) process: Running,
    /// Held for each write, since these have no gate in front of them.
    turn: Mutex<()>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, Sender<Result<Value, Failed>>>,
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
        let listener = Listener { calls: calls.clone(), output, inbox: inbox.clone() };
        let limit = inbox.max_message_size().saturating_mul(2).saturating_add(LINE_ALLOWANCE);
        let mut lines = Splitter::new(Framing::Lines, limit);
        let process = executor.spawn("executor", inbox, move |bytes| {
            let fed = lines.feed(bytes, &mut |(Piece::Message(line) | Piece::Noise(line))| {
                listener.take(line)
            });
            if fed.is_err() {
                let message = format!("a line from the executor is over {limit} bytes");
                listener.inbox.fail_connection(Fault::new(ErrorKind::TooLarge, message));
            }
        })?;
        Ok(Self { process, turn: Mutex::default(), calls })
    }

    pub(super) fn call(
        &self,
        method: &str,
        params: Value,
        deadline: Instant,
    ) -> Result<Value, Failed> {
        self.call_unless(method, params, deadline, &|| false)
    }

    /// Like `call`, but gives up once `moot`.
    pub(super) fn call_unless(
        &self,
        method: &str,
        params: Value,
        deadline: Instant,
        moot: &dyn Fn() -> bool,
    ) -> Result<Value, Failed> {
        let (answer, answered) = bounded(1);
        let id = {
            let calls = &mut *self.calls.lock();
            if calls.ended {
                return Err(Failed::Unwritten);
            }
            calls.last_id += 1;
            calls.waiting.insert(calls.last_id, answer);
            calls.last_id
        };
        let mut request = json!({ "id": id, "method": method });
        request["params"] = params;
        let outcome = self.write(&request, deadline, moot).and_then(|()| {
            loop {
                match answered.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => break outcome,
                    Err(RecvTimeoutError::Timeout) if !moot() => {}
                    Err(_) => break Err(Failed::Unanswered),
                }
                if Instant::now() >= deadline {
                    break Err(Failed::TimedOut);
                }
            }
        });
        self.calls.lock().waiting.remove(&id);
        outcome
    }

    pub(super) fn notify(&self, method: &str, deadline: Instant) -> Result<(), Failed> {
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
        moot: &dyn Fn() -> bool,
    ) -> Result<(), Failed> {
        let line = format!("{message}\n");
        let abandoned = || Instant::now() >= deadline || self.calls.lock().ended || moot();
        let _turn = self.turn.try_lock_until(deadline).ok_or(Failed::Unwritten)?;
        match self.process.write(line.as_bytes(), deadline, &abandoned) {
            Ok(_) => Ok(()),
            Err(SendError::Abandoned | SendError::Broken { written: Some(0), .. }) => {
                Err(Failed::Unwritten)
            }
            Err(_) if Instant::now() >= deadline => Err(Failed::TimedOut),
            Err(_) => Err(Failed::Unanswered),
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
struct Listener {
    calls: Arc<Mutex<Calls>>,
    output: Arc<Output>,
    inbox: Inbox,
}

impl Listener {
    fn take(&self, line: &[u8]) {
        let understood = match serde_json::from_slice(line) {
            Ok(Message { method: Some(method), params, .. }) => {
                params["processId"] != PROCESS_ID || self.output.notice(&method, &params).is_ok()
            }
            Ok(Message { id: Some(id), result, error, .. }) => {
                if let Some(answer) = self.calls.lock().waiting.remove(&id) {
                    _ = answer.send(error.map(Failed::Refused).map_or(Ok(result), Err));
                }
                true
            }
            _ => line.trim_ascii().is_empty(),
        };
        // Such as a login banner. If it was output of the server, that now shows as a gap.
        if !understood {
            self.inbox.stderr(format!("the executor printed {}\n", wire::excerpt(line)).as_bytes());
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.calls.lock().end();
        self.output.hang_up();
    }
}
