//! Settings for a client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::guard::AskRelay;
use super::{Client, Core, Owner, Protocol, Transport};
use crate::lifecycle::Policy;

/// Probing more often than this would be a busy loop.
const MIN_HEALTH_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) timeout: Duration,
    pub(super) attempts: u32,
    pub(crate) max_message_size: usize,
    pub(crate) policy: Policy,
    pub(crate) ask_relay: Option<AskRelay>,
    /// Whether the user has chosen the name, so that it tells this server from others.
    pub(crate) is_named: bool,
    pub(super) is_traced: bool,
}

/// Sets up a [`Client`]. A protocol may add settings of its own.
///
/// ```
/// # #[cfg(feature = "mcp")] {
/// use std::time::Duration;
/// use steadfast::{Process, mcp};
///
/// let client = mcp::Client::builder(Process::new("mcp-server-memory"))
///     .timeout(Duration::from_secs(30))
///     .idle_timeout(Duration::from_secs(300))
///     .max_in_flight(1)
///     .build();
/// # }
/// ```
#[must_use]
pub struct Builder<P> {
    pub(crate) protocol: P,
    pub(crate) transport: Box<dyn Transport>,
    pub(crate) name: Option<String>,
    eager: bool,
    pub(crate) settings: Settings,
    /// Whether the user has chosen these settings, so that a `Reroute` may not give its defaults.
    pub(crate) has_idle_timeout: bool,
    pub(crate) has_max_in_flight: bool,
    pub(crate) reroute: Option<Box<dyn Reroute<P>>>,
}

/// Leads a client to its server by another way than the transport that it was given.
pub(crate) trait Reroute<P>: Send + Sync {
    /// Runs in `build`, so it sees every setting, whatever the order of the builder's calls.
    fn reroute(&self, builder: Builder<P>) -> Builder<P>;
}

impl<P: Protocol> Builder<P> {
    /// Begins with the default of every setting.
    pub fn new(transport: impl Transport, protocol: P) -> Self {
        let settings = Settings {
            timeout: Duration::from_secs(180),
            attempts: 3,
            max_message_size: 64 << 20,
            policy: Policy::default(),
            ask_relay: None,
            is_named: false,
            is_traced: false,
        };
        Self {
            protocol,
            transport: Box::new(transport),
            name: None,
            eager: false,
            settings,
            has_idle_timeout: false,
            has_max_in_flight: false,
            reroute: None,
        }
    }

    /// What errors and logs call the server. By default the transport names it.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        (self.name, self.settings.is_named) = (Some(name.into()), true);
        self
    }

    /// Whether `build` begins a start in the background. By default the first call does.
    pub fn eager(mut self, eager: bool) -> Self {
        self.eager = eager;
        self
    }

    /// The time for a whole call, unless its options say otherwise. The default is 180 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// The time for a spawn and its handshake. The default is 60 s.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.settings.policy.start_timeout = timeout;
        self
    }

    /// Stops a server that has had no call or pin for this long. It is off by default, since a
    /// stopped server loses its state.
    pub fn idle_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        (self.settings.policy.idle_timeout, self.has_idle_timeout) = (timeout.into(), true);
        self
    }

    /// Probes a server that has been silent for this long. A probe has 10 s to be answered, or
    /// this interval if it is shorter, and three misses replace the server. The default is 30 s,
    /// and `None` turns health checks off.
    pub fn health_interval(mut self, interval: impl Into<Option<Duration>>) -> Self {
        self.settings.policy.health_interval =
            interval.into().map(|span| span.max(MIN_HEALTH_INTERVAL));
        self
    }

    /// How long a shutdown or a restart lets calls in flight finish. The default is 5 s.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.policy.drain_timeout = timeout;
        self
    }

    /// The most attempts for one call, at least 1. A failed start uses one. The default is 3.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.settings.attempts = attempts.max(1);
        self
    }

    /// The most calls at a time, at least 1. Others wait in order. By default there is no limit.
    pub fn max_in_flight(mut self, calls: usize) -> Self {
        (self.settings.policy.max_in_flight, self.has_max_in_flight) = (calls.max(1), true);
        self
    }

    /// The most bytes in one message, either way. The default is 64 MiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.settings.max_message_size = bytes;
        self
    }

    /// The pause before the second restart in a row, which doubles up to `longest`. The first
    /// restart has none. The defaults are 50 ms and 5 s.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.settings.policy.backoff = (first, longest);
        self
    }

    /// How long calls fail at once after five failures in a row. Each further failure doubles it,
    /// up to `longest`. The defaults are 5 s and 30 s.
    pub fn hold(mut self, first: Duration, longest: Duration) -> Self {
        self.settings.policy.hold = (first, longest);
        self
    }

    /// Whether each message becomes an [event](crate::Event::Sending), in both directions.
    pub fn trace(mut self, trace: bool) -> Self {
        self.settings.is_traced = trace;
        self
    }

    /// Makes the client. This cannot fail: a server that does not start fails the calls.
    #[must_use]
    pub fn build(mut self) -> Client<P> {
        if let Some(route) = self.reroute.take() {
            self = route.reroute(self);
        }
        let name = self.name.unwrap_or_else(|| self.transport.name());
        let protocol = Arc::new(self.protocol);
        let core = Arc::new(Core::new(name, self.transport, protocol.clone(), self.settings));
        let client = Client(Arc::new(Owner { core, protocol }));
        if self.eager {
            // Taking a pin begins a start, and dropping it does not abort that start.
            drop(client.pin());
        }
        client
    }
}

impl<P> fmt::Debug for Builder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
