//! A cause of failure, before the client has judged its delivery.

use std::error::Error as StdError;
use std::fmt;
use std::ops::Deref;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::{ErrorKind, RpcError};
use crate::sync::Expired;

/// Enough for a Python traceback or a Node stack, without burying the message.
const STDERR_LINES_SHOWN: usize = 20;

/// Why something failed, as a transport or a protocol reports it.
///
/// A fault has no [`Delivery`](crate::Delivery). The client works that out from what was written
/// and answered, so protocol code need not.
///
/// ```
/// use steadfast::{ErrorKind, protocol::Fault};
///
/// let fault = Fault::new(ErrorKind::StartFailed, "no such device").permanent();
/// assert_eq!(fault.to_string(), "no such device");
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Fault(pub(super) Arc<Details>);

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.text())]
pub(super) struct Details {
    kind: ErrorKind,
    cause: String,
    /// In the order in which they were added.
    notes: Vec<Note>,
    /// The pause before another attempt, or `None` if another attempt cannot help.
    retry: Option<Duration>,
    pub(super) source: Option<Source>,
    pub(super) exit_status: Option<ExitStatus>,
    pub(super) stderr: Option<Arc<str>>,
    /// The `error` of the server's reply, as it was written.
    pub(super) verbatim: Option<Arc<RawValue>>,
    /// The server that failed, where one connection leads to several.
    pub(super) server: Option<Box<str>>,
    /// Whether the server is known to run nothing more.
    is_reaped: bool,
    /// The task that goes on though the call has ended.
    pub(super) task: Option<Box<str>>,
}

/// What a layer adds to a cause as the fault passes through it.
#[derive(Clone, Debug)]
pub(crate) enum Note {
    /// Stands before the cause.
    Context(String),
    /// Follows the cause, in parentheses.
    Remark(String),
    /// The cause ended a start.
    DuringStart,
    /// The time that ran out.
    Limit(Duration),
    /// What the server sent meanwhile that was of no use.
    Skipped(String),
}

/// A shared source. It is no error itself, so `source()` gives the error inside, which callers
/// can downcast. A bare `Arc` would be the source, and hide that error's type.
#[derive(Clone, Debug)]
pub(super) struct Source(Arc<dyn StdError + Send + Sync>);

impl Deref for Source {
    type Target = dyn StdError + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Details {
    fn message(&self) -> String {
        self.notes.iter().fold(self.cause.clone(), |text, note| match note {
            Note::Context(context) => format!("{context}: {text}"),
            Note::Remark(remark) => format!("{text} ({remark})"),
            Note::DuringStart => format!("the server did not start: {text}"),
            Note::Skipped(what) => format!("{text} (skipped meanwhile: {what})"),
            Note::Limit(limit) => format!("{text} (limit {limit:?})"),
        })
    }

    fn text(&self) -> String {
        let mut text = self.message();
        text.extend(self.exit_status.map(|status| format!(" ({status})")));
        if let Some(stderr) = &self.stderr {
            text.push_str("\nits stderr ends with:");
            let hidden = stderr.lines().count().saturating_sub(STDERR_LINES_SHOWN);
            text.extend(stderr.lines().skip(hidden).flat_map(|line| ["\n  ", line]));
        }
        text
    }
}

impl Fault {
    /// Only a `ConnectionLost` or a `StartFailed` invites another attempt by default.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let is_transient = matches!(kind, ErrorKind::ConnectionLost | ErrorKind::StartFailed);
        Self(Arc::new(Details {
            kind,
            cause: message.into(),
            notes: Vec::new(),
            retry: is_transient.then_some(Duration::ZERO),
            source: None,
            exit_status: None,
            stderr: None,
            verbatim: None,
            server: None,
            is_reaped: false,
            task: None,
        }))
    }

    /// Says that another attempt would fail in the same way.
    #[must_use]
    pub fn permanent(mut self) -> Self {
        self.edit().retry = None;
        self
    }

    /// Says that another attempt may work after `pause`. The client still makes one only if the
    /// call was not sent or is idempotent.
    #[must_use]
    pub fn retry_after(mut self, pause: Duration) -> Self {
        self.edit().retry = Some(pause);
        self
    }

    /// Attaches the underlying error, for [`std::error::Error::source`]. An [`RpcError`] here is
    /// taken for the server's reply.
    #[must_use]
    pub fn with_source(mut self, source: impl StdError + Send + Sync + 'static) -> Self {
        self.edit().source = Some(Source(Arc::new(source)));
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error that the server replied with, if it did.
    pub fn rpc(&self) -> Option<&RpcError> {
        self.0.source.as_ref()?.downcast_ref()
    }

    fn edit(&mut self) -> &mut Details {
        Arc::make_mut(&mut self.0)
    }

    pub(crate) fn lost(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::ConnectionLost, message)
    }

    pub(crate) fn panicked(who: &str, panic: &str) -> Self {
        Self::new(ErrorKind::Panicked, format!("{who} panicked: {panic}"))
    }

    pub(crate) fn shut_down() -> Self {
        Self::new(ErrorKind::ShutDown, "the client was shut down")
    }

    pub(crate) fn retry(&self) -> Option<Duration> {
        self.0.retry
    }

    /// The cause with its notes, without exit status or stderr.
    pub(crate) fn message(&self) -> String {
        self.0.message()
    }

    pub(crate) fn with_verbatim(mut self, error: &RawValue) -> Self {
        self.edit().verbatim = Some(error.to_owned().into());
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.edit().kind = kind;
        self
    }

    pub(crate) fn with_note(mut self, note: Note) -> Self {
        let notes = &mut self.edit().notes;
        if let Note::Skipped(_) = note {
            // The later quote includes the earlier.
            notes.retain(|note| !matches!(note, Note::Skipped(_)));
        }
        notes.push(note);
        self
    }

    pub(crate) fn context(self, context: impl fmt::Display) -> Self {
        self.with_note(Note::Context(context.to_string()))
    }

    pub(crate) fn remark(self, remark: impl fmt::Display) -> Self {
        self.with_note(Note::Remark(remark.to_string()))
    }

    pub(crate) fn is_reaped(&self) -> bool {
        self.0.is_reaped
    }

    pub(crate) fn reaped(mut self, is_reaped: bool) -> Self {
        self.edit().is_reaped = is_reaped;
        self
    }

    pub(crate) fn with_exit_info(
        mut self,
        status: Option<ExitStatus>,
        stderr: Option<Arc<str>>,
    ) -> Self {
        self.edit().exit_status = status.or(self.0.exit_status);
        self.edit().stderr = stderr.or(self.0.stderr.clone());
        self
    }
}

#[allow(dead_code, reason = "only optional features pass a fault on to another process")]
impl Fault {
    pub(crate) fn with_server(mut self, server: Option<Box<str>>) -> Self {
        self.edit().server = server;
        self
    }

    pub(crate) fn with_task(mut self, id: &str) -> Self {
        self.edit().task = Some(id.into());
        self.remark(format!("it goes on as the task {id:?}"))
    }

    pub(crate) fn without_last_note(mut self, if_it: impl FnOnce(&mut Note) -> bool) -> Self {
        self.edit().notes.pop_if(if_it);
        self
    }
}

impl From<Expired> for Fault {
    fn from(expired: Expired) -> Self {
        match expired {
            Expired::Cancelled => Self::new(ErrorKind::Cancelled, "cancelled"),
            Expired::TimedOut => Self::new(ErrorKind::Timeout, "timed out"),
        }
    }
}

impl From<RpcError> for Fault {
    fn from(error: RpcError) -> Self {
        Self::new(ErrorKind::Server, error.to_string()).with_source(error)
    }
}
