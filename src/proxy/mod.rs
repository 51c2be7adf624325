//! Stands in for a supervised server, towards a host that supervises none.
//!
//! | Module | Its job |
//! |---|---|
//! | [`upstream`] | How a relay uses its client: alone, or beside other relays |
//! | [`dispatch`] | Sorts what the host sends |
//! | [`greeting`] | `initialize` and `server/discover` |
//! | [`forward`], [`round_keys`] | One request to the server, its progress and its result |
//! | [`failure`] | The errors that the host gets |
//! | [`late`], [`replaced`] | Replies after a cancellation, and news of a new server |
//! | [`notifications`] | Notifications, both ways and in order |
//! | [`subscriptions`], [`logging`] | What the host has asked to hear of |
//! | [`host_requests`] | The requests that await the host's answer |
//! | [`server_requests`] | A legacy server's requests, on their way to the host |
//! | [`rounds`] | A modern server's `input_required`, as requests to a legacy host |
//! | [`suspended`] | A legacy server's requests, as `input_required` to a modern host |
//! | `merged` | One host in front of several relays |

mod dispatch;
mod failure;
mod forward;
mod greeting;
mod host_requests;
mod late;
mod logging;
#[cfg(feature = "config")]
mod merged;
mod notifications;
mod replaced;
mod round_keys;
mod rounds;
mod server_requests;
mod subscriptions;
mod suspended;
pub(crate) mod upstream;

use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::thread::{self, Scope};

use crossbeam_channel::{Receiver, bounded};
use parking_lot::Mutex;

use crate::mcp::{self, Origin};
use crate::serve::{self, Output};
use crate::sync::threads::named;
use upstream::{Exclusive, Upstream};

const MAX_MESSAGE_SIZE: usize = 64 << 20;

/// An MCP server that passes everything on to a supervised one, and so outlives its crashes.
///
/// The host and the server may each be of either era. `docs/proxy.md` has the details.
///
/// ```
/// use steadfast::{Process, Proxy, mcp};
///
/// let client = mcp::Client::builder(Process::new("mcp-server-git")).build();
///
/// // For a real host, these are `stdin().lock()` and `stdout()`. A ping starts no server.
/// let (input, mut output) = (r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#, Vec::new());
/// Proxy::new(client).serve(input.as_bytes(), &mut output)?;
/// assert_eq!(output.trim_ascii(), br#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Proxy {
    servers: Servers,
    max_message_size: usize,
}

#[derive(Debug)]
enum Servers {
    One(mcp::Client),
    #[cfg(feature = "config")]
    Merged(Arc<crate::registry::Registry>),
}

impl Proxy {
    /// The client's timeouts and allowlist apply. It should not have started a server yet, since a
    /// legacy server learns the host's capabilities only as it starts. The host's answers take the
    /// place of the client's handlers, so one client serves one host at a time.
    pub fn new(client: mcp::Client) -> Self {
        Self { servers: Servers::One(client), max_message_size: MAX_MESSAGE_SIZE }
    }

    /// Stands in for all servers of a registry, whose tools and prompts it lists as `server__name`.
    ///
    /// It serves the clients that the registry has when [`serve`](Self::serve) begins, and does not
    /// follow a reload.
    ///
    /// ```no_run
    /// use std::io::{stdin, stdout};
    /// use steadfast::Proxy;
    /// use steadfast::registry::{Config, Registry};
    ///
    /// let registry = Registry::new();
    /// registry.load(&Config::read(".mcp.json")?);
    /// Proxy::merged(registry).serve(stdin().lock(), stdout())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "config")]
    pub fn merged(registry: impl Into<Arc<crate::registry::Registry>>) -> Self {
        Self { servers: Servers::Merged(registry.into()), max_message_size: MAX_MESSAGE_SIZE }
    }

    /// The most bytes in one line from the host. The default is 64 MiB.
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.max_message_size = bytes;
        self
    }

    /// Serves one host, one JSON-RPC message a line.
    ///
    /// Returns once `input` has ended and every call has been answered. If either stream fails,
    /// the calls are cancelled. The server is stopped unless the client has another clone.
    pub fn serve(self, input: impl BufRead, output: impl Write + Send) -> io::Result<()> {
        let limit = self.max_message_size;
        match self.servers {
            Servers::One(client) => serve(Arc::new(Exclusive::new(client)), input, output, limit),
            #[cfg(feature = "config")]
            Servers::Merged(registry) => merged::serve(&registry, input, output, limit),
        }
    }
}

/// One host's use of one server. Each module adds the methods for its job.
struct Relay<'a> {
    upstream: Arc<dyn Upstream>,
    output: Arc<Output<'a>>,
    /// As of its `initialize`, or of its latest modern request. `None` before either.
    host: Mutex<Option<Origin>>,
    notifications: notifications::Notifications,
    host_requests: Arc<host_requests::HostRequests>,
    tokens: Arc<forward::Tokens>,
    round_keys: Arc<round_keys::RoundKeys>,
    logging: logging::Logging,
    subscriptions: Mutex<subscriptions::Subscriptions>,
    suspended: suspended::SuspendedCalls,
    deferred: late::Deferred,
    /// How many of the server's replacements this host knows of, or need not.
    replacements_told: AtomicU64,
    /// How often one of the server's lists has changed, or may have.
    list_changes: AtomicU64,
}

impl<'a> Relay<'a> {
    /// Relays that have the same host share its `output`, and the `last_id` of the requests to it.
    fn new(upstream: Arc<dyn Upstream>, output: Arc<Output<'a>>, last_id: Arc<AtomicU64>) -> Self {
        Self {
            notifications: notifications::Notifications::new(upstream.client()),
            replacements_told: upstream.replacements_told().into(),
            list_changes: 0.into(),
            deferred: Default::default(),
            upstream,
            output,
            host: Mutex::default(),
            host_requests: Arc::new(host_requests::HostRequests::new(last_id)),
            tokens: Arc::default(),
            round_keys: Arc::default(),
            logging: Default::default(),
            subscriptions: Mutex::default(),
            suspended: Default::default(),
        }
    }

    /// Both threads run until `ended` is disconnected.
    fn spawn<'s>(&'s self, scope: &'s Scope<'s, '_>, ended: &'s Receiver<()>) -> io::Result<()> {
        named("to-host").spawn_scoped(scope, || self.run_to_host(ended))?;
        named("to-server").spawn_scoped(scope, || self.run_to_server(ended)).map(drop)
    }

    fn client(&self) -> &mcp::Client {
        self.upstream.client()
    }

    /// Whether the host takes requests and notifications that it did not ask for.
    fn host_is_legacy(&self) -> bool {
        self.host.lock().as_ref().is_none_or(|host| host.legacy_version.is_some())
    }
}

/// Like [`Proxy::serve`], for any way of using the client.
pub(crate) fn serve(
    upstream: Arc<dyn Upstream>,
    input: impl BufRead,
    output: impl Write + Send,
    max_message_size: usize,
) -> io::Result<()> {
    let relay = &Relay::new(upstream, Arc::new(Output::new(output)), Arc::default());
    let (serving, ended) = bounded::<()>(0);
    thread::scope(|scope| {
        // Moved here, so that the two threads end when the serving does.
        let _serving = serving;
        relay.spawn(scope, &ended)?;
        serve::run(relay, input, &relay.output, max_message_size)
    })
}
