//! Stands in for a supervised server, towards a host that supervises none.
//!
//! | Module | Its job |
//! |---|---|
//! | [`relay`] | Sorts what the host sends |
//! | [`greeting`] | `initialize` and `server/discover` |
//! | [`forward`] | One request to the server, its progress and its result |
//! | [`failure`] | The errors that the host gets |
//! | [`notices`] | Notifications, both ways and in order |
//! | [`subscriptions`], [`logging`] | What the host has asked to hear of |
//! | [`questions`] | A legacy server's requests, and the [`desk`] on which they wait |
//! | [`rounds`] | A modern server's `input_required`, as requests to a legacy host |
//! | [`suspended`] | A legacy server's requests, as `input_required` to a modern host |
//! | [`shared`], [`turn`] | The daemon's use of all this, with several hosts for one server |

mod desk;
mod failure;
mod forward;
mod greeting;
mod logging;
mod notices;
mod questions;
mod relay;
mod rounds;
#[cfg_attr(not(all(unix, feature = "daemon")), allow(dead_code))]
mod shared;
mod subscriptions;
mod suspended;
mod turn;

use std::io::{self, BufRead, Write};

use crate::mcp;
use relay::Relay;
#[cfg(all(unix, feature = "daemon"))]
pub(crate) use {
    failure::Refusal,
    shared::{Seat, Shared, Tenancy, Terms},
};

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
        Relay::new(&self.client, Box::new(output)).serve(input, self.max_message_size)
    }
}
