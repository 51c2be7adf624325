//! How a relay uses its client. Alone, it is [`Exclusive`].

use crossbeam_channel::{Receiver, Select, TryRecvError};
use serde_json::Value;
use serde_json::value::RawValue;

use super::failure;
use crate::mcp::{self, Asked, AskedQueue, Era, Origin, ProxiedHost};
use crate::protocol::{Attempt, Fault};
use crate::serve::{Call, ErrorObject};
use crate::{CallOptions, Error, Event};

/// A result, and the era of the server that gave it.
pub(crate) type Relayed = (Box<RawValue>, Era);
/// Makes the one request of a host's call.
pub(crate) type Work<'a> = &'a dyn Fn(&mut Attempt<'_>) -> Result<Relayed, Fault>;

pub(crate) trait Upstream: Send + Sync {
    fn client(&self) -> &mcp::Client;

    /// The part of what the server sends unasked that this relay's host may hear.
    fn feed(&self) -> &Feed;

    /// Learns who the host is, before any of its calls can start a server.
    fn introduce(&self, _: &Origin) {}

    /// Whether other hosts use the server too. It then watches its lists from its start, logs at
    /// every level, and may report on resources that this host has not subscribed to.
    fn is_shared(&self) -> bool {
        false
    }

    /// Whether the host has other servers through the same connection. It is then greeted by none,
    /// and gets no tasks. The server watches its lists from its start.
    fn is_merged(&self) -> bool {
        false
    }

    /// The URI by which the host knows one of the server's resources.
    fn public_uri(&self, uri: &str) -> String {
        uri.to_owned()
    }

    /// The only server that calls may reach, if there is such a one.
    fn bound_epoch(&self) -> Option<u64> {
        None
    }

    fn restart(&self) -> Result<(), Error> {
        self.client().restart()
    }

    /// Whether the host is a client of this crate's. Such a host speaks the server's era, states
    /// each call's deadline, and keeps its own record of the rounds of input that it has made.
    fn host_is_client(&self) -> bool {
        false
    }

    /// How many of the server's replacements a new host need not be told of.
    fn replacements_told(&self) -> u64 {
        self.client().counters().replacements
    }

    fn note_told(&self, _replacements: u64) {}

    fn run(&self, operation: &str, options: &CallOptions, work: Work) -> Result<Relayed, Error> {
        self.client().run(operation, options, work)
    }

    fn encode_error(&self, _: &Call, error: &Error) -> ErrorObject {
        failure::encode(error)
    }

    /// The message that tells the host of a restart or a line of stderr. MCP has none.
    fn encode_event(&self, _: &Event) -> Option<Value> {
        None
    }
}

/// What a server sends unasked, queued for one reader.
pub(crate) struct Feed {
    pub(crate) events: Receiver<Event>,
    pub(crate) requests: Receiver<Asked>,
}

impl Feed {
    /// Also returns the sender for the requests.
    pub(crate) fn new(events: Receiver<Event>) -> (Self, AskedQueue) {
        let (asked, requests) = AskedQueue::new();
        (Self { events, requests }, asked)
    }

    pub(crate) fn select(&self) -> Select<'_> {
        let mut any = Select::new();
        any.recv(&self.events);
        any.recv(&self.requests);
        any
    }

    /// Takes all that has come so far. Returns false once the client is shut down.
    pub(crate) fn drain(&self, mut event: impl FnMut(Event), request: impl FnMut(Asked)) -> bool {
        // Counted first, so that a request follows the notifications that came before it.
        let requests = self.requests.len();
        for _ in 0..self.events.len().max(1) {
            match self.events.try_recv() {
                Ok(next) => event(next),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return false,
            }
        }
        self.requests.try_iter().take(requests).for_each(request);
        true
    }
}

/// Greets each server in the name of its one host.
pub(super) struct Exclusive {
    client: mcp::Client,
    feed: Feed,
    asked: AskedQueue,
}

impl Exclusive {
    pub(super) fn new(client: mcp::Client) -> Self {
        let (feed, asked) = Feed::new(client.events());
        Self { client, feed, asked }
    }
}

impl Upstream for Exclusive {
    fn client(&self) -> &mcp::Client {
        &self.client
    }

    fn feed(&self) -> &Feed {
        &self.feed
    }

    fn introduce(&self, host: &Origin) {
        let (origin, asked) = (host.clone(), self.asked.clone());
        self.client.set_proxied_host(Some(ProxiedHost { origin, asked }));
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        self.client.set_proxied_host(None);
    }
}
