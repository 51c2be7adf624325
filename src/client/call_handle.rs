//! A call that runs on a thread of its own, for callers that must not block.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::dispatcher::JobKind;
use super::{CallOptions, Client, Protocol};
use crate::error::{Delivery, Error, Fault};
use crate::sync::{self, CancelToken, Condvar, Mutex, after};

type Callback<T> = Box<dyn FnOnce(&Result<T, Error>) + Send>;

/// A call in progress. See [`Client::spawn`].
///
/// Waiting for it never ends the call. Its own timeout does, and so does cancelling or dropping
/// the handle, neither of which blocks.
#[must_use = "dropping the handle cancels the call"]
pub struct CallHandle<T> {
    id: u64,
    cancel: CancelToken,
    shared: Arc<Shared<T>>,
    done: Receiver<()>,
}

struct Shared<T> {
    outcome: OnceLock<Result<T, Error>>,
    /// `None` once there is an outcome.
    waiting: Mutex<Option<Waiting<T>>>,
    finished: Condvar,
}

struct Waiting<T> {
    callbacks: Vec<Callback<T>>,
    /// Dropping it makes `done` ready.
    running: Sender<()>,
}

impl<P: Protocol> Client<P> {
    /// Starts any call without blocking. `call` runs on a thread of its own, and must pass on the
    /// options that it is given, since they carry the handle's cancellation.
    ///
    /// A client runs up to 1,024 such calls, and one more is `NotSent`. Until its call has ended,
    /// the thread counts as a clone of the client.
    ///
    /// ```
    /// # #[cfg(feature = "mcp")] {
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// use std::time::Duration;
    /// use steadfast::CallOptions;
    ///
    /// let tools = client.spawn(&CallOptions::new(), |client, options| client.list_tools_with(options));
    /// while tools.wait(Duration::from_millis(16)).is_none() {
    ///     // Draw a frame.
    /// }
    /// assert_eq!(tools.join()?[0].name, "add");
    /// # }
    /// # Ok::<(), steadfast::Error>(())
    /// ```
    pub fn spawn<T: Send + Sync + 'static>(
        &self,
        options: &CallOptions,
        call: impl FnOnce(&Self, &CallOptions) -> Result<T, Error> + Send + 'static,
    ) -> CallHandle<T> {
        let (handle, options) = CallHandle::new(options);
        let (client, shared, own) = (self.clone(), handle.shared.clone(), options.clone());
        let job = move || {
            let outcome = sync::contain(|| call(&client, &own)).unwrap_or_else(|panic| {
                let fault = Fault::panicked("the call", &panic);
                Err(own.error(client.name(), "spawn", Delivery::Unknown, fault))
            });
            // Given up first, so that whoever sees the outcome can drop the last clone. If this is
            // the last, the shutdown comes afterwards.
            let last = Arc::into_inner(client.0);
            shared.finish(outcome);
            drop(last);
        };
        if let Err(fault) = self.0.core.dispatcher.run(JobKind::Call, Box::new(job)) {
            handle.shared.finish(Err(self.refuse("spawn", &options, fault)));
        }
        handle
    }
}

impl<T> Shared<T> {
    fn finish(&self, outcome: Result<T, Error>) {
        let mut guard = self.waiting.lock();
        let outcome = self.outcome.get_or_init(|| outcome);
        let Some(Waiting { callbacks, running }) = guard.take() else { return };
        drop((guard, running));
        self.finished.notify_all();
        callbacks.into_iter().for_each(|callback| _ = sync::contain(|| callback(outcome)));
    }
}

impl<T> CallHandle<T> {
    fn new(options: &CallOptions) -> (Self, CallOptions) {
        let cancel = options.cancel.as_ref().map(CancelToken::child).unwrap_or_default();
        let (options, (running, done)) = (options.for_steps().cancel_token(&cancel), bounded(0));
        let waiting = Mutex::new(Some(Waiting { callbacks: Vec::new(), running }));
        let shared = Shared { outcome: OnceLock::new(), waiting, finished: Condvar::default() };
        (Self { id: options.call_id(), cancel, shared: Arc::new(shared), done }, options)
    }

    /// For a call that has failed before it had a client.
    #[cfg_attr(not(feature = "config"), allow(dead_code))]
    pub(crate) fn failed(mut error: Error) -> Self {
        let (handle, _) = Self::new(&CallOptions::new());
        error.call = Some(handle.id);
        handle.shared.finish(Err(error));
        handle
    }

    /// The call's [number](Error::call_id).
    pub fn call_id(&self) -> u64 {
        self.id
    }

    /// The outcome, if the call has ended.
    pub fn poll(&self) -> Option<&Result<T, Error>> {
        self.shared.outcome.get()
    }

    /// Waits up to `timeout` for the outcome. After `None` the call goes on.
    pub fn wait(&self, timeout: Duration) -> Option<&Result<T, Error>> {
        let (until, mut waiting) = (after(sync::now(), timeout), self.shared.waiting.lock());
        while waiting.is_some() && sync::now() < until {
            self.shared.finished.wait_until(&mut waiting, until);
        }
        self.poll()
    }

    /// Waits until the call ends, as it does at its own timeout at the latest.
    pub fn join(self) -> Result<T, Error>
    where
        T: Clone,
    {
        loop {
            if let Some(outcome) = self.wait(Duration::MAX) {
                return outcome.clone();
            }
        }
    }

    /// For a `select!`. It carries no message, and is disconnected once there is an outcome.
    pub fn done(&self) -> &Receiver<()> {
        &self.done
    }

    /// Calls back with the outcome, as to wake an event loop or to complete an async channel. That
    /// happens once, even if the handle is dropped: on the call's thread, or here if it has ended.
    pub fn on_done(&self, callback: impl FnOnce(&Result<T, Error>) + Send + 'static) {
        if let Some(waiting) = &mut *self.shared.waiting.lock() {
            return waiting.callbacks.push(Box::new(callback));
        }
        if let Some(outcome) = self.poll() {
            callback(outcome);
        }
    }

    /// Ends the call. Its outcome follows, and is the result if that came first.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }
}

impl<T> Drop for CallHandle<T> {
    fn drop(&mut self) {
        if self.poll().is_none() {
            self.cancel();
        }
    }
}

impl<T> fmt::Debug for CallHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_done = self.poll().is_some();
        f.debug_struct("CallHandle").field("id", &self.id).field("is_done", &is_done).finish()
    }
}
