//! The outcome that comes after a call has timed out or was cancelled.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Delivery, Error, ErrorKind, Fault};
use crate::sync::{self, Condvar, Mutex, after};

/// An error here has yet to be given the names of its call.
type Outcome = Result<Arc<RawValue>, Error>;

/// Filled once, when the connection's record of the request ends.
#[derive(Default)]
pub(crate) struct LateSlot {
    state: Mutex<SlotState>,
    filled: Condvar,
}

#[derive(Default)]
struct SlotState {
    outcome: Option<Outcome>,
    watcher: Option<Box<dyn FnOnce() + Send>>,
}

impl LateSlot {
    pub(crate) fn fill(&self, outcome: Outcome) {
        let mut state = self.state.lock();
        state.outcome = Some(outcome);
        let watcher = state.watcher.take();
        drop(state);
        self.filled.notify_all();
        watcher.into_iter().for_each(|watcher| watcher());
    }

    fn wait(&self, span: Duration) -> Option<Outcome> {
        let (until, mut state) = (after(sync::now(), span), self.state.lock());
        while state.outcome.is_none() && sync::now() < until {
            self.filled.wait_until(&mut state, until);
        }
        state.outcome.clone()
    }
}

/// An error's interest in the late outcome. Dropping it ends the connection's record.
pub(crate) struct Listener {
    pub(crate) slot: Arc<LateSlot>,
    pub(crate) forget: Box<dyn Fn() + Send + Sync>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        (self.forget)();
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listener")
    }
}

impl Error {
    /// Waits up to `wait` for the reply to a tool call or a raw request that timed out or was
    /// cancelled. The client listens for as long as you hold this error, or a clone of it.
    ///
    /// `None` means that a reply may still come, and you can ask again. Anything else is the last
    /// word on the call: its result, or an error with a [`Delivery`] of its own. That is this very
    /// error if no reply was to be expected.
    ///
    /// ```
    /// # #[cfg(feature = "mcp")] {
    /// # let client = steadfast::mcp::Client::builder(steadfast::Process::new("no-shop")).build();
    /// use std::time::Duration;
    /// use steadfast::mcp::ToolResult;
    ///
    /// let receipt = client.call_tool("charge", ()).or_else(|error| {
    ///     error.late_reply::<ToolResult>(Duration::from_secs(30)).unwrap_or(Err(error))
    /// });
    /// # }
    /// ```
    pub fn late_reply<T: DeserializeOwned>(&self, wait: Duration) -> Option<Result<T, Error>> {
        let Some(listener) = &self.listener else { return Some(Err(self.clone())) };
        Some(match listener.slot.wait(wait)? {
            Ok(result) => serde_json::from_str(result.get()).map_err(|error| {
                let why = format!("cannot decode the server's late result: {error}");
                let fault = Fault::new(ErrorKind::InvalidReply, why).with_source(error);
                self.amended(Delivery::Answered, fault)
            }),
            Err(Error { delivery, fault, may_take_effect, .. }) => {
                Err(Self { may_take_effect, ..self.amended(delivery, fault) })
            }
        })
    }

    /// Goes on listening, whoever holds this error, and gives `watcher` the outcome if there is a
    /// new one. It may run on the reading thread, so it must not block.
    #[allow(dead_code, reason = "only a journal needs this")]
    pub(crate) fn on_late_reply(
        &self,
        watcher: impl FnOnce(Result<Box<RawValue>, Error>) + Send + 'static,
    ) {
        let Some(listener) = &self.listener else { return };
        let error = self.clone();
        let watcher = move || _ = error.late_reply(Duration::ZERO).map(watcher);
        let mut state = listener.slot.state.lock();
        if state.outcome.is_none() {
            state.watcher = Some(Box::new(watcher));
        } else {
            drop(state);
            watcher();
        }
    }
}
