//! A cause of failure, before the client has judged its delivery.

use std::error::Error as StdError;
use std::fmt;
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
#[derive(Clone, Debug)]
pub struct Fault(Arc<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    /// The pause before another attempt, or `None` if another attempt cannot help.
    retry: Option<Duration>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
    exit_status: Option<ExitStatus>,
    stderr: Option<Arc<str>>,
    /// The `error` of the server's reply, as it was written.
    verbatim: Option<Arc<RawValue>>,
    /// The server to name, if the client knows only the daemon that hosts it.
    server: Option<Box<str>>,
}

impl Fault {
    /// Only a `ConnectionLost` or a `StartFailed` invites another attempt by default.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let passing = matches!(kind, ErrorKind::ConnectionLost | ErrorKind::StartFailed);
        Self(Arc::new(Details {
            kind,
            message: message.into(),
            retry: passing.then_some(Duration::ZERO),
            source: None,
            exit_status: None,
            stderr: None,
            verbatim: None,
            server: None,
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
        self.edit().source = Some(Arc::new(source));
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

    /// The first line of the story, without exit status or stderr.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    pub(crate) fn exit_status(&self) -> Option<ExitStatus> {
        self.0.exit_status
    }

    pub(crate) fn stderr(&self) -> Option<&str> {
        self.0.stderr.as_deref()
    }

    pub(super) fn verbatim(&self) -> Option<&RawValue> {
        self.0.verbatim.as_deref()
    }

    pub(crate) fn with_verbatim(mut self, error: &RawValue) -> Self {
        self.edit().verbatim = Some(error.to_owned().into());
        self
    }

    pub(super) fn server(&self) -> Option<&str> {
        self.0.server.as_deref()
    }

    #[cfg(all(unix, feature = "daemon"))]
    pub(crate) fn with_server(mut self, server: Option<Box<str>>) -> Self {
        self.edit().server = server;
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.edit().kind = kind;
        self
    }

    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.edit().message = format!("{context}: {}", self.0.message);
        self
    }

    pub(crate) fn remark(mut self, remark: impl fmt::Display) -> Self {
        self.edit().message = format!("{} ({remark})", self.0.message);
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

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(status) = self.exit_status() {
            write!(f, " ({status})")?;
        }
        if let Some(stderr) = self.stderr() {
            f.write_str("\nits stderr ends with:")?;
            let hidden = stderr.lines().count().saturating_sub(STDERR_LINES_SHOWN);
            stderr.lines().skip(hidden).try_for_each(|line| write!(f, "\n  {line}"))?;
        }
        Ok(())
    }
}

impl StdError for Fault {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}
