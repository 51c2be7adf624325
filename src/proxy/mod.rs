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

mod dispatch;
mod failure;
mod forward;
mod greeting;
mod host_requests;
mod late;
mod logging;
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
use std::thread;

use crossbeam_channel::bounded;
use parking_lot::Mutex;

use crate::mcp::{self, Origin};
use crate::serve::{self, Output};
use crate::sync::threads::named;
use upstream::{Exclusive, Upstream};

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
    client: mcp::Client,
    max_message_size: usize,
}

impl Proxy {
    /// The client's timeouts and allowlist apply. It should not have started a server yet, since a
    /// legacy server learns the host's capabilities only as it starts. The host's answers take the
    /// place of the client's handlers, so one client serves one host at a time.
    pub fn new(client: mcp::Client) -> Self {
        Self { client, max_message_size: 64 << 20 }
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
        serve(Arc::new(Exclusive::new(self.client)), input, output, self.max_message_size)
    }
}

/// One host's connection. Each module adds the methods for its job.
struct Relay<'a> {
    upstream: Arc<dyn Upstream>,
    output: Output<'a>,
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
}

impl Relay<'_> {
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
    let relay = &Relay {
        notifications: notifications::Notifications::new(upstream.client()),
        replacements_told: upstream.replacements_told().into(),
        deferred: Default::default(),
        upstream,
        output: Output::new(output),
        host: Mutex::default(),
        host_requests: Arc::default(),
        tokens: Arc::default(),
        round_keys: Arc::default(),
        logging: Default::default(),
        subscriptions: Mutex::default(),
        suspended: Default::default(),
    };
    let (serving, ended) = bounded::<()>(0);
    thread::scope(|scope| {
        // Moved here, so that the two threads end when the serving does.
        let _serving = serving;
        named("to-host").spawn_scoped(scope, || relay.run_to_host(&ended))?;
        named("to-server").spawn_scoped(scope, || relay.run_to_server(&ended))?;
        serve::run(relay, input, &relay.output, max_message_size)
    })
}
