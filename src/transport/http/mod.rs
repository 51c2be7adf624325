//! MCP over HTTP. `docs/http.md` has the delivery table that this module implements.
//!
//! ```text
//! link      what the client calls; starts one exchange for each message
//! post      one message, from its POST to its outcome
//! listen    the legacy GET stream
//! http_sse  the transport of 2024-11-05
//! stream    event streams and their resumption
//! fetch     one HTTP request, with its redirects and its token
//! refusal   what a status other than 2xx proves
//! state     what the exchanges of one connection share
//! secrets   masks what the server quotes of our credentials
//! threads   the exchanges' threads: bounded, and joined at the end
//! exchange  whether a body has left, and how to cut one exchange off
//! pool      connections for reuse, which `dial` opens and `socket` reads and writes
//! ```

mod address;
mod contents;
mod credentials;
mod dial;
mod exchange;
mod fetch;
mod http_sse;
mod link;
mod listen;
mod pool;
mod post;
#[allow(dead_code, reason = "only some builds hand a transport to another process")]
pub(crate) mod recipe;
mod refusal;
mod response;
mod secrets;
mod socket;
mod state;
mod stream;
mod threads;
#[cfg(feature = "tls")]
mod tls;
mod token;

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Fault, Inbox, Link, Transport};
use crate::error::ErrorKind;
use address::Address;
use credentials::Credentials;
use link::HttpLink;
use pool::ConnectionPool;
use state::LinkState;
use token::TokenSource;

/// How often a wait checks whether its caller has given up, since nothing wakes it for that.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// An MCP server at a URL, over Streamable HTTP or the older HTTP+SSE, whichever it speaks.
///
/// Calls run concurrently. A call is `NotSent` only if its body never left, or if the server
/// refused it in a way that proves it did not run. `docs/http.md` lists every case.
///
/// A bad URL, header or CA file fails the first call, with [`ErrorKind::StartFailed`].
/// [`check`](Self::check) finds it sooner.
///
/// Keep the log targets `ureq` and `ureq_proto` below `trace`. At that level the HTTP library
/// prints all that it sends, credentials included.
///
/// ```no_run
/// use steadfast::{Http, mcp};
///
/// let server = Http::new("https://mcp.example.com/mcp")
///     .header("X-Tenant", "acme")
///     .bearer_token(|| std::fs::read_to_string("/run/secrets/mcp-token"));
/// let tools = mcp::Client::builder(server).build().list_tools()?;
/// # Ok::<(), steadfast::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Http {
    url: String,
    headers: Vec<(String, String)>,
    tokens: Option<Arc<TokenSource>>,
    /// Set for a transport that another process described, to which our proxy variables do not apply.
    ignores_proxy: bool,
    prefers_sse: bool,
    #[cfg(feature = "tls")]
    ca_files: Vec<std::path::PathBuf>,
    /// Until when a `Retry-After` that answered a handshake holds up the next one.
    retry_handshake_at: Arc<Mutex<Instant>>,
}

impl Http {
    /// The server at `url`, which needs the feature `tls` if it is `https`. A user name and
    /// password in it are sent as Basic authentication.
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            headers: Vec::new(),
            tokens: None,
            ignores_proxy: false,
            prefers_sse: false,
            #[cfg(feature = "tls")]
            ca_files: Vec::new(),
            retry_handshake_at: Arc::new(Mutex::new(Instant::now())),
        }
    }

    /// Adds a header to every request to the URL's origin. Its value is treated as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends `Authorization: Bearer` with the token that `provider` returns.
    ///
    /// The token is kept until the server answers it with a 401, or a 403 for `insufficient_scope`.
    /// The provider is then asked once, however many calls were refused. Those that a 401 kept from
    /// running are sent again. The provider runs on a thread of its own, so it may block: calls
    /// wait for it until their deadlines, and are `NotSent`. If it blocks for longer than the
    /// client's start timeout, the next request calls it again, up to four times at once.
    ///
    /// Its error fails them as [`ErrorKind::Unauthorized`], and is in their chain of sources.
    pub fn bearer_token<E: Into<Box<dyn Error + Send + Sync>>>(
        mut self,
        provider: impl Fn() -> Result<String, E> + Send + Sync + 'static,
    ) -> Self {
        let provider = Arc::new(move || provider().map_err(Into::into));
        self.tokens = Some(Arc::new(TokenSource::new(provider)));
        self
    }

    /// Tries HTTP+SSE first, as `"type": "sse"` in a config file asks. If the URL turns out to have
    /// no such stream, Streamable HTTP is still tried.
    pub fn prefer_sse(mut self) -> Self {
        self.prefers_sse = true;
        self
    }

    /// Trusts the certificates in a PEM file, besides Mozilla's roots. Each start reads it anew.
    #[cfg(feature = "tls")]
    pub fn ca_file(mut self, path: impl Into<std::path::PathBuf>) -> Self {
        self.ca_files.push(path.into());
        self
    }

    /// Finds a bad URL, header or CA file before the first call does. It sends nothing.
    ///
    /// ```
    /// let server = steadfast::Http::new("http://localhost/mcp").header("Content-Length", "0");
    /// let flaw = server.check().unwrap_err();
    /// assert_eq!(flaw.to_string(), "the header content-length is the transport's own");
    /// ```
    pub fn check(&self) -> Result<(), Fault> {
        self.prepare().map(drop)
    }

    fn prepare(&self) -> Result<(Address, Credentials, ConnectionPool), Fault> {
        let home = Address::parse(&self.url).map_err(misconfigured)?;
        let credentials = Credentials::new(&home, &self.headers, self.tokens.clone())?;
        let config = pool::config(&home);
        let config = if self.ignores_proxy { config.proxy(None) } else { config };
        #[cfg(feature = "tls")]
        let config = config.tls_config(tls::config(&self.ca_files)?);
        Ok((home, credentials, ConnectionPool::new(config.build())))
    }
}

impl Transport for Http {
    fn carries_headers(&self) -> bool {
        true
    }

    /// Only the origin, since services put API keys in the path as well as in the query.
    fn name(&self) -> String {
        Address::parse(&self.url).map_or_else(|_| "an invalid URL".into(), |home| home.origin())
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let link = Arc::new(LinkState::new(self, inbox)?);
        let until = link.inbox.start_deadline().min(*self.retry_handshake_at.lock());
        while Instant::now() < until && !link.inbox.is_closed() {
            thread::sleep(POLL_INTERVAL);
        }
        if self.prefers_sse {
            http_sse::open_first(&link);
        }
        Ok(Box::new(HttpLink(link)))
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").field("origin", &self.name()).finish_non_exhaustive()
    }
}

fn misconfigured(flaw: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::StartFailed, flaw).permanent()
}

/// A failure that may pass. The pause keeps a call from using up its attempts in one instant.
fn transient(what: impl Into<String>) -> Fault {
    Fault::lost(what).retry_after(Duration::from_millis(250))
}

/// Ends the work of an exchange that nobody waits for.
fn cut_off() -> Fault {
    Fault::lost("the exchange was cut off")
}
