//! What a failed call says: what went wrong, and whether the server may have run it.

mod fault;
mod late;
#[cfg(any(feature = "config", all(unix, feature = "daemon")))]
pub(crate) mod mask;
pub(crate) mod secrets;

use std::fmt;
use std::process::ExitStatus;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub use fault::Fault;
pub(crate) use fault::Note;
pub(crate) use late::{LateSlot, Listener};

/// What is known about whether a failed call ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The server did not run the call and never will. It is safe to make it again.
    NotSent,
    /// The call may have run, or may still be running. Check before making it again.
    Unknown,
    /// The server replied, with an error or with a result that could not be used.
    Answered,
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotSent => "not sent",
            Self::Unknown => "outcome unknown",
            Self::Answered => "answered",
        })
    }
}

/// What went wrong. Only the [`Delivery`] says whether the call may have run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The server could not be started, or failed its handshake.
    StartFailed,
    /// The server was still starting when the call's time ran out. The start goes on.
    StillStarting,
    /// The server failed while running, and could not be started again.
    RecoveryFailed,
    /// The transport or the protocol panicked while a server was being started, or started again.
    RecoveryPanicked,
    /// The call's time ran out while the server was being replaced.
    RecoveryTimeout,
    /// The client was shut down.
    ShutDown,
    /// The server exited, stopped answering, or the connection to it broke.
    ConnectionLost,
    /// The call's time ran out.
    Timeout,
    /// The call's [`CancelToken`](crate::CancelToken) was cancelled.
    Cancelled,
    /// A message or a listing went past a limit, which the error names.
    TooLarge,
    /// The server replied with an error: see [`Error::rpc`].
    Server,
    /// The server's reply does not have the shape that the protocol promises.
    InvalidReply,
    /// The request cannot be put into a message, or a filter hides its tool.
    InvalidRequest,
    /// The server and the client do not share the version or capability that the call needs.
    Unsupported,
    /// A callback or the protocol panicked during the call.
    Panicked,
    /// A handler returned an error instead of the input that the server needed to go on.
    HandlerFailed,
    /// The server did not accept the credentials, or there were none to be had.
    Unauthorized,
    /// The server asks the client to slow down.
    RateLimited,
    /// The server runs, but could not give a complete and current answer in time.
    NotReady,
    /// A language server's program was not found, and the error says how to install it. For any
    /// other server that is `StartFailed`.
    NotInstalled,
    /// An argument, a file or the configuration cannot be used.
    InvalidInput,
    /// An edit was refused or could not be written. The error says what became of the files.
    EditFailed,
    /// The server to which the call is [bound](crate::Client::same_server) is gone.
    ServerReplaced,
    /// A journal has an earlier call with this key, whose outcome is unknown.
    Unresolved,
    /// A journal could not be read or written, as when it is locked or its disk is full.
    JournalFailed,
}

/// A JSON-RPC error object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} (code {code})")]
#[non_exhaustive]
pub struct RpcError {
    /// The number that says which kind of error this is.
    #[serde(deserialize_with = "crate::wire::number::whole")]
    pub code: i64,
    /// The sender's description.
    #[serde(default)]
    pub message: String,
    /// Whatever else the sender attached.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    /// The receiver does not know the method.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The method's parameters are wrong.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed for a reason of its own.
    pub const INTERNAL_ERROR: i64 = -32603;

    /// An error with no data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    pub(crate) fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format!("this client does not serve {method}"))
    }
}

/// A failed call. Its text names the server, the operation, the delivery and the cause.
///
/// ```
/// use steadfast::{Delivery, Error, ErrorKind, protocol::Fault};
///
/// let cause = Fault::new(ErrorKind::ConnectionLost, "the server exited");
/// let error = Error::new("git", "tool git_commit", Delivery::Unknown, cause);
/// assert_eq!(error.to_string(), "git: tool git_commit failed (outcome unknown): the server exited");
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{server}: {operation} failed ({delivery}): {fault}")]
pub struct Error {
    pub(crate) server: Box<str>,
    pub(crate) operation: Box<str>,
    delivery: Delivery,
    pub(crate) fault: Fault,
    /// The fault's source. The fault itself is none, since its text is part of this error's.
    source: Option<fault::Source>,
    pub(crate) call: Option<u64>,
    pub(crate) may_take_effect: bool,
    pub(crate) listener: Option<Arc<Listener>>,
}

impl Error {
    /// Makes one up, to test the code that handles it.
    pub fn new(server: &str, operation: &str, delivery: Delivery, fault: Fault) -> Self {
        let server = fault.0.server.as_deref().unwrap_or(server).into();
        Self {
            server,
            operation: operation.into(),
            delivery,
            source: fault.0.source.clone(),
            call: None,
            may_take_effect: delivery == Delivery::Unknown,
            listener: None,
            fault,
        }
    }

    /// What errors and logs call the server.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// What the call was, such as `tool git_commit`.
    pub fn operation(&self) -> &str {
        &self.operation
    }

    /// The number of the call, which its handle, its events and its handlers' contexts also have.
    /// It is unique in this process. An error that belongs to no call has none.
    pub fn call_id(&self) -> Option<u64> {
        self.call
    }

    /// Whether the call could still take effect when it failed. If so, finding no trace of it
    /// proves nothing yet.
    ///
    /// It is false once the server has answered or a local server has been reaped, and true after
    /// a timeout or the loss of a remote server.
    pub fn may_still_take_effect(&self) -> bool {
        self.may_take_effect
    }

    /// The id of the MCP task that the call became, if that may still give a result.
    pub fn task_id(&self) -> Option<&str> {
        self.fault.0.task.as_deref()
    }

    /// Whether the call may have run, over all its attempts.
    pub fn delivery(&self) -> Delivery {
        self.delivery
    }

    /// What ended the last attempt.
    pub fn kind(&self) -> ErrorKind {
        self.fault.kind()
    }

    /// The error that the server replied with, if it did.
    pub fn rpc(&self) -> Option<&RpcError> {
        self.fault.rpc()
    }

    /// How the server's process ended, if it did.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.fault.0.exit_status
    }

    /// The last 8 KiB that the server wrote to stderr, for a crash, a failed start or a timeout.
    pub fn stderr(&self) -> Option<&str> {
        self.fault.0.stderr.as_deref()
    }
}

#[allow(dead_code, reason = "only optional features pass an error on")]
impl Error {
    /// The `error` of the server's reply as it was written, even if [`RpcError`] cannot hold it.
    pub(crate) fn verbatim(&self) -> Option<&RawValue> {
        self.fault.0.verbatim.as_deref()
    }

    /// Another outcome of the same call.
    pub(crate) fn amended(&self, delivery: Delivery, fault: Fault) -> Self {
        Self { call: self.call, ..Self::new(&self.server, &self.operation, delivery, fault) }
    }

    pub(crate) fn remark(self, remark: impl fmt::Display) -> Self {
        Self { fault: self.fault.remark(remark), ..self }
    }
}
