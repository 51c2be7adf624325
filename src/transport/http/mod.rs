//! MCP over HTTP. `docs/http.md` has the delivery table that this module implements.
//!
//! ```text
//! link      what the client calls; starts one exchange for each message
//! post      one message, from its POST to its outcome
//! listen    the legacy GET stream
//! http_sse  the transport of 2024-11-05
//! stream    event streams and their resumption
//! fetch     one HTTP request, with its redirects, its `cookies` and its `token`
//! refusal   what a status other than 2xx proves
//! state     what the exchanges of one connection share
//! secrets   masks what the server quotes of our `credentials`
//! threads   the exchanges' threads: bounded, and joined at the end
//! exchange  how to cut one exchange off
//! ```

mod contents;
mod cookies;
mod credentials;
mod exchange;
mod fetch;
mod helper;
mod http_sse;
mod link;
mod listen;
mod post;
mod refusal;
mod secrets;
mod state;
mod stream;
mod threads;
mod token;

use std::error::Error;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::net::{Address, Dialer, Network, Pool, http, misconfigured, text_of, transient};
use super::{Fault, Inbox, Link, Process, Transport};
pub(crate) use credentials::Site;
#[cfg(any(feature = "oauth", feature = "websocket"))]
pub(crate) use credentials::sensitive;
pub(crate) use helper::HeaderHelper;
use link::HttpLink;
#[cfg(feature = "oauth")]
pub(crate) use secrets::KnownSecrets;
use state::LinkState;
pub(crate) use token::Provider;
use token::{BearerToken, TokenSource};
#[cfg(feature = "oauth")]
pub(crate) use token::{Credential, Rejection};

/// How often a wait checks whether its caller has given up, since nothing wakes it for that.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// An MCP server at a URL, over Streamable HTTP or the older HTTP+SSE, whichever it speaks.
///
/// Calls run concurrently. A call is `NotSent` only if its body never left, or if the server
/// refused it in a way that proves it did not run. `docs/http.md` lists every case.
///
/// A bad URL, header or CA file fails the first call, with [`StartFailed`](crate::ErrorKind::StartFailed).
/// [`check`](Self::check) finds it sooner.
///
/// Keep the log target `ureq_proto` below `trace`. At that level the HTTP library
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
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    tokens: Option<Arc<TokenSource>>,
    pub(crate) network: Network,
    /// Set for a transport that another process described, to which our variables do not apply.
    pub(crate) ignores_variables: bool,
    pub(crate) prefers_sse: bool,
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
            network: Network::default(),
            ignores_variables: false,
            prefers_sse: false,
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
    /// Its error fails them as [`Unauthorized`](crate::ErrorKind::Unauthorized), and is in their chain of sources.
    pub fn bearer_token<E: Into<Box<dyn Error + Send + Sync>>>(
        self,
        provider: impl Fn() -> Result<String, E> + Send + Sync + 'static,
    ) -> Self {
        self.provider(Arc::new(BearerToken(provider)))
    }

    /// Adds the headers that a program prints as a JSON object, within 10 s. It runs when a
    /// [token's provider](Self::bearer_token) would be called, and takes the place of one.
    pub fn header_helper(self, program: Process) -> Self {
        self.provider(Arc::new(HeaderHelper(program)))
    }

    /// Tries HTTP+SSE first, as `"type": "sse"` in a config file asks. If the URL turns out to have
    /// no such stream, Streamable HTTP is still tried.
    pub fn prefer_sse(mut self) -> Self {
        self.prefers_sse = true;
        self
    }

    /// Trusts the certificates in a PEM file, besides Mozilla's roots and the system's. Each start
    /// reads it anew.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.network.ca_files.push(path.into());
        self
    }

    /// Presents a certificate to the server, and to its OAuth issuer. Both files are PEM, may be the
    /// same one, and are read anew at each start.
    pub fn client_certificate(
        mut self,
        chain: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        self.network.identity = Some((chain.into(), key.into()));
        self
    }

    /// Finds a bad URL, header or certificate file before the first call does. It sends nothing.
    ///
    /// ```
    /// let server = steadfast::Http::new("http://localhost/mcp").header("Content-Length", "0");
    /// let flaw = server.check().unwrap_err();
    /// assert_eq!(flaw.to_string(), "the header content-length is the transport's own");
    /// ```
    pub fn check(&self) -> Result<(), Fault> {
        self.site().map(drop)
    }

    pub(crate) fn provider(mut self, provider: Arc<dyn Provider>) -> Self {
        self.tokens = Some(Arc::new(TokenSource::new(provider)));
        self
    }

    #[allow(dead_code, reason = "only OAuth and the daemon ask")]
    pub(crate) fn given_provider(&self) -> Option<&dyn std::any::Any> {
        self.tokens.as_ref().map(|tokens| &*tokens.provider as _)
    }

    pub(crate) fn resolved_network(&self) -> Network {
        let network = self.network.clone();
        if self.ignores_variables { network } else { network.with_variables() }
    }

    pub(crate) fn site(&self) -> Result<Site, Fault> {
        Site::new(&self.url, &self.headers, self.resolved_network())
    }
}

impl Transport for Http {
    fn carries_headers(&self) -> bool {
        true
    }

    /// Only the origin, since services put API keys in the path as well as in the query.
    fn name(&self) -> String {
        Address::parse(&self.url)
            .map_or_else(|_| "an invalid URL".into(), |home| home.origin().into())
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let link = Arc::new(LinkState::new(self, inbox)?);
        let weak = Arc::downgrade(&link);
        // A reader that outlives its link has nothing to mask with, and so shows nothing.
        link.inbox.mask_traces(move |text| {
            let known = weak.upgrade().map(|link| link.secrets().mask(text));
            crate::error::secrets::Secrets::default().hide(&known.unwrap_or_default())
        });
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

/// Ends the work of an exchange that nobody waits for.
fn cut_off() -> Fault {
    Fault::lost("the exchange was cut off")
}
