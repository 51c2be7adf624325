//! Settings for one call.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::ServerGuard;
use super::record::DeliveryRecord;
use crate::error::{Delivery, Error, Fault};
use crate::progress::Progress;
use crate::sync::{self, CancelToken};

type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;

/// What one call does differently from the client's defaults.
///
/// ```
/// use std::time::Duration;
/// use steadfast::CallOptions;
///
/// let quick_read = CallOptions::new().timeout(Duration::from_secs(2)).idempotent(true);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct CallOptions {
    pub(super) timeout: Option<Duration>,
    pub(crate) idempotent: Option<bool>,
    pub(crate) cancel: Option<CancelToken>,
    pub(super) on_progress: Option<OnProgress>,
    pub(super) progress_cap: Option<Duration>,
    pub(crate) input_time: Duration,
    pub(crate) server: Option<ServerGuard>,
    pub(super) meta: Vec<(String, Value)>,
    /// The number of the call, if it was given one before it reached this client.
    pub(crate) id: Option<u64>,
    /// When the timeout began to count, if that was before the call reached this client.
    pub(crate) began: Option<Instant>,
    /// Whether the call continues work of which an earlier step, made by another call, may have
    /// had an effect. It then cannot fail as `NotSent`. What may be tried again stays the same.
    pub(crate) follows_effect: bool,
}

impl CallOptions {
    /// No difference yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The time for the whole call: waiting for a server, recovery and every attempt.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Allows or forbids a replay after a lost connection, whatever the client's allowlist says.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.idempotent = Some(idempotent);
        self
    }

    /// Lets another thread end the call.
    pub fn cancel_token(mut self, token: &CancelToken) -> Self {
        self.cancel = Some(token.clone());
        self
    }

    /// Asks the server for progress reports. `callback` runs on the calling thread, in order.
    ///
    /// ```
    /// # #[cfg(feature = "mcp")] {
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// let (sender, reports) = std::sync::mpsc::channel();
    /// let options = steadfast::CallOptions::new().on_progress(move |it| _ = sender.send(it.progress));
    /// client.call_tool_with("add", serde_json::json!({ "a": 2, "b": 3 }), &options)?;
    /// assert_eq!(reports.try_recv()?, 0.5);
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_progress(mut self, callback: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.on_progress = Some(Arc::new(callback));
        self
    }

    /// Restarts the timeout at each progress report, but not beyond `cap` from the call's start.
    pub fn extend_on_progress(mut self, cap: Duration) -> Self {
        self.progress_cap = Some(cap);
        self
    }

    /// Stops the timeout's clock while a handler answers a question of the server's, for up to `cap`
    /// in all. A question that names no call counts for every call that is in flight.
    pub fn exclude_input_time(mut self, cap: Duration) -> Self {
        self.input_time = cap;
        self
    }

    /// Sends the call only to the server of this [guard](crate::Client::same_server).
    pub fn same_server(mut self, guard: &ServerGuard) -> Self {
        self.server = Some(guard.clone());
        self
    }

    /// Adds a member to the `_meta` of an MCP call, such as a `traceparent`.
    pub fn meta(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.meta.push((name.into(), value.into()));
        self
    }

    /// The number that the call has, or a new one.
    pub(crate) fn call_id(&self) -> u64 {
        // Only uniqueness matters, so this orders nothing and needs no model.
        static CALLS: AtomicU64 = AtomicU64::new(1);
        self.id.unwrap_or_else(|| CALLS.fetch_add(1, Ordering::Relaxed))
    }

    /// For all the steps of a call that begins now, which then share its number and its timeout.
    pub(crate) fn for_steps(&self) -> Self {
        let began = self.began.unwrap_or_else(sync::now);
        Self { id: Some(self.call_id()), began: Some(began), ..self.clone() }
    }

    /// The error of a call with these options that ends before it has written anything.
    pub(crate) fn unsent(&self, server: &str, operation: &str, fault: Fault) -> Error {
        self.error(server, operation, DeliveryRecord::CLEAN.verdict(self.follows_effect), fault)
    }

    pub(crate) fn error(
        &self,
        server: &str,
        operation: &str,
        delivery: Delivery,
        fault: Fault,
    ) -> Error {
        let mut error = Error::new(server, operation, delivery, fault);
        error.call = Some(self.call_id());
        error
    }
}

impl fmt::Debug for CallOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallOptions")
            .field("timeout", &self.timeout)
            .field("idempotent", &self.idempotent)
            .finish_non_exhaustive()
    }
}
