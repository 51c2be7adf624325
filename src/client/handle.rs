//! The handles that users hold.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use serde_json::value::RawValue;

use super::{Attempt, Builder, CallOptions, Core, Counters, Event, Protocol, Transport};
use crate::error::{Error, Fault};
use crate::lifecycle::{Pin, State};
use crate::sync::{self, Deadline, after};
use crate::wire::Request;

/// A supervised client for one server. Clones share the server, and may call it at the same time.
///
/// Dropping the last clone is a [`shutdown`](Self::shutdown).
///
/// ```
/// # #[cfg(feature = "mcp")] {
/// use steadfast::{Delivery, Process, Request, State, mcp};
///
/// let client = mcp::Client::builder(Process::new("no-such-server")).build();
/// assert_eq!(client.state(), State::Idle);
/// let error = client.request(Request::new("tools/list")).unwrap_err();
/// assert_eq!(error.delivery(), Delivery::NotSent);
/// # }
/// ```
pub struct Client<P>(pub(super) Arc<Owner<P>>);

/// Only users' handles count towards this. The client's own threads hold the core.
pub(super) struct Owner<P> {
    pub(super) core: Arc<Core>,
    pub(super) protocol: Arc<P>,
}

impl<P> Drop for Owner<P> {
    fn drop(&mut self) {
        self.core.shutdown();
    }
}

impl<P: Protocol + Default> Client<P> {
    /// Begins to set up a client that reaches its server through `transport`.
    pub fn builder(transport: impl Transport) -> Builder<P> {
        Builder::new(transport, P::default())
    }
}

impl<P: Protocol> Client<P> {
    /// Sends any request, and returns the JSON text of its result.
    pub fn request(&self, request: Request) -> Result<Box<RawValue>, Error> {
        self.request_with(request, &CallOptions::new())
    }

    /// Like [`request`](Self::request), with options.
    pub fn request_with(
        &self,
        mut request: Request,
        options: &CallOptions,
    ) -> Result<Box<RawValue>, Error> {
        let operation = request.method().to_owned();
        self.run(&operation, options, |attempt| self.protocol().exchange(attempt, &mut request))
    }

    /// Sends a notification. Success means that it was written, not that it was read.
    pub fn notify(&self, mut notification: Request) -> Result<(), Error> {
        let operation = notification.method().to_owned();
        self.run(&operation, &CallOptions::new(), |attempt| {
            self.protocol().notify(attempt, &mut notification)
        })
    }

    /// Makes a call out of several requests to one server, under one deadline.
    ///
    /// If `work` fails because the server was lost, it runs again on the next server, but only if
    /// that cannot repeat a request that is not idempotent. Errors name it as `operation`.
    ///
    /// ```
    /// # #[cfg(feature = "mcp")] {
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// use steadfast::{CallOptions, Request};
    ///
    /// let notes = client.run("read the notes", &CallOptions::new(), |attempt| {
    ///     attempt.lookup(&Request::new("resources/list"))?;
    ///     attempt.request(&Request::new("resources/read").param("uri", "file:///notes.txt"))
    /// })?;
    /// assert!(notes.get().contains("Buy milk"));
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run<T>(
        &self,
        operation: &str,
        options: &CallOptions,
        work: impl FnMut(&mut Attempt<'_>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        self.0.core.run(operation, options, work)
    }

    /// The error of a call that is refused before it asks for a server.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) fn refuse(&self, operation: &str, options: &CallOptions, fault: Fault) -> Error {
        let error = options.unsent(self.name(), operation, fault);
        self.0.core.events.call_ended(Some(error.delivery()));
        error
    }

    #[cfg_attr(not(feature = "lsp"), allow(dead_code))]
    pub(crate) fn max_message_size(&self) -> usize {
        self.0.core.settings.max_message_size
    }

    #[cfg_attr(not(feature = "proxy"), allow(dead_code))]
    pub(crate) fn default_timeout(&self) -> Duration {
        self.0.core.settings.timeout
    }

    /// The name, if the user has chosen it.
    #[cfg_attr(not(feature = "journal"), allow(dead_code))]
    pub(crate) fn given_name(&self) -> Option<&str> {
        self.0.core.settings.is_named.then(|| self.name())
    }

    /// When a call with these options ends.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) fn deadline(&self, options: &CallOptions) -> Deadline {
        let timeout = options.timeout.unwrap_or(self.0.core.settings.timeout);
        let at = after(options.began.unwrap_or_else(sync::now), timeout);
        Deadline { at, cancel: options.cancel.clone() }
    }

    /// Waits between two steps of a call, with no lease. Fails once the call or the client has ended.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) fn pause(&self, until: Instant, options: &CallOptions) -> Result<(), Fault> {
        let deadline = self.deadline(options);
        self.0.core.watch(options);
        self.0.core.pause(until.min(deadline.at), &deadline);
        if self.is_shut_down() { Err(Fault::shut_down()) } else { Ok(deadline.check()?) }
    }

    /// Reports something that was left out, as an event.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) fn skipped(&self, what: String) {
        self.0.core.events.skipped(what);
    }

    /// Waits until a server is running, starting one if need be.
    pub fn start(&self) -> Result<(), Error> {
        self.run("start", &CallOptions::new(), |_| Ok(()))
    }

    /// Keeps a server up until the guard is dropped: it is started now, restarted after every
    /// failure, and never stopped for being idle. A pin does not prevent a shutdown.
    ///
    /// ```
    /// # #[cfg(feature = "mcp")] {
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// let pin = client.pin();
    /// client.start()?;
    /// assert_eq!(client.state(), steadfast::State::Running);
    /// drop(pin);
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pin(&self) -> PinGuard {
        let pin = self.0.core.update(|guarded, now| guarded.machine.pin(now));
        PinGuard(self.0.core.clone(), Some(pin))
    }

    /// Refuses new calls, lets those in flight finish for a while, and stops the server. When this
    /// returns, the server and the client's threads are gone, but for a handler, token provider or
    /// name lookup that is still blocked. It holds for every clone, for good.
    pub fn shutdown(&self) {
        self.0.core.shutdown();
    }

    /// The state at this moment.
    pub fn state(&self) -> State {
        self.0.core.guarded.lock().machine.state()
    }

    /// Whether it was shut down for good, which its state does not tell from an idle stop.
    pub(crate) fn is_shut_down(&self) -> bool {
        self.0.core.guarded.lock().machine.is_closing()
    }

    /// How many times a server has been spawned.
    pub fn epoch(&self) -> u64 {
        self.0.core.guarded.lock().machine.epoch()
    }

    /// How many calls have a server and have not ended.
    pub fn in_flight(&self) -> usize {
        self.0.core.guarded.lock().machine.leases()
    }

    /// The server's process id, while there is one on this machine.
    pub fn pid(&self) -> Option<u32> {
        let connection = self.0.core.guarded.lock().connection.clone();
        connection?.pid()
    }

    /// What errors and logs call the server.
    pub fn name(&self) -> &str {
        &self.0.core.name
    }

    /// Totals since the client was built.
    pub fn counters(&self) -> Counters {
        self.0.core.events.counters()
    }

    /// Subscribes to events from now until shutdown.
    ///
    /// A subscriber that falls 1,024 events behind gets [`Event::Lagged`] and misses some. The
    /// client never waits for it. The receiver is from the re-exported [`crossbeam_channel`], so it
    /// works in a `select!`.
    ///
    /// ```
    /// # #[cfg(feature = "mcp")] {
    /// use steadfast::{Event, Process, State, mcp};
    ///
    /// let client = mcp::Client::builder(Process::new("mcp-server-git")).build();
    /// let events = client.events();
    /// client.shutdown();
    /// let Ok(Event::Transition(change)) = events.recv() else { panic!("no transition") };
    /// assert_eq!((change.from, change.to), (State::Idle, State::ShuttingDown));
    /// # }
    /// ```
    pub fn events(&self) -> Receiver<Event> {
        self.0.core.events.subscribe()
    }

    #[cfg(all(unix, feature = "daemon"))]
    pub(crate) fn count_replacement(&self) {
        self.0.core.events.count_replacement();
    }

    /// Gives `sink` each event until it returns false. It may run under the state lock.
    #[allow(dead_code, reason = "only some builds collect events")]
    pub(crate) fn observe(&self, sink: impl FnMut(&Event) -> bool + Send + 'static) {
        self.0.core.events.add_sink(Box::new(sink));
    }

    /// The protocol that the client was built with.
    pub fn protocol(&self) -> &P {
        &self.0.protocol
    }

    /// A handle that does not keep the client alive, for use in its own callbacks.
    pub fn downgrade(&self) -> WeakClient<P> {
        WeakClient(Arc::downgrade(&self.0))
    }
}

impl<P> Clone for Client<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Protocol> fmt::Debug for Client<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("name", &self.name()).field("state", &self.state()).finish()
    }
}

/// A [`Client`] that may have been dropped. See [`Client::downgrade`].
///
/// A handler is made before its client, so it gets the handle later:
///
/// ```
/// # #[cfg(feature = "mcp")] {
/// use std::sync::{Arc, OnceLock};
/// use steadfast::{Process, WeakClient, mcp};
///
/// let own = Arc::new(OnceLock::<WeakClient<mcp::Mcp>>::new());
/// let in_handler = own.clone();
/// let client = mcp::Client::builder(Process::new("mcp-server-everything"))
///     .on_elicitation(move |_, _| {
///         let client = in_handler.get().and_then(WeakClient::upgrade);
///         println!("{:?} asks a question", client.as_ref().map(|client| client.name()));
///         Ok(mcp::Elicited::Decline)
///     })
///     .build();
/// own.get_or_init(|| client.downgrade());
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct WeakClient<P>(Weak<Owner<P>>);

impl<P> WeakClient<P> {
    /// The client, unless its last clone is gone.
    pub fn upgrade(&self) -> Option<Client<P>> {
        self.0.upgrade().map(Client)
    }
}

impl<P> Clone for WeakClient<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P> fmt::Debug for WeakClient<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WeakClient")
    }
}

/// Keeps a server up. See [`Client::pin`].
#[must_use = "the pin ends when this is dropped"]
pub struct PinGuard(Arc<Core>, Option<Pin>);

impl Drop for PinGuard {
    fn drop(&mut self) {
        let Some(pin) = self.1.take() else { return };
        self.0.report(|guarded, now| guarded.machine.unpin(pin, now));
    }
}

impl fmt::Debug for PinGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PinGuard").field(&self.0.name).finish()
    }
}
