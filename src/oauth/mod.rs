//! Logging in to a server that asks for OAuth, and keeping its token fresh.
//!
//! A call never starts a login. It uses the stored token, refreshes that when it must, and otherwise
//! fails as [`Unauthorized`](crate::ErrorKind::Unauthorized). Your program then asks its user.
//!
//! ```no_run
//! use std::time::Duration;
//! use steadfast::oauth::OAuth;
//! use steadfast::{Http, mcp};
//!
//! let server = Http::new("https://mcp.example.com/mcp").oauth(OAuth::new());
//! if server.logins()?.is_empty() {
//!     let login = server.login()?;
//!     println!("Open {}", login.url());
//!     login.wait(Duration::from_secs(300))?;
//! }
//! let tools = mcp::Client::builder(server).build().list_tools()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `docs/oauth.md` has the details, and the format of what is stored.

mod assertion;
mod callback;
mod challenge;
mod discovery;
mod endpoint;
mod login;
mod logout;
mod provider;
mod record;
mod refresh;
mod settings;
mod store;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use login::Login;
pub use record::StoredLogin;
pub use settings::OAuth;
pub(crate) use settings::Settings;
pub use store::{FileStore, Store};

use crate::Http;
use crate::error::{ErrorKind, Fault};

/// For one request to an issuer, or for its metadata.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE: usize = 1 << 20;

impl Http {
    /// Sends the token of a stored login, if there is one, and refreshes it when it has expired or
    /// is refused. This takes the place of a [token's provider](Self::bearer_token), and does nothing
    /// beside an `Authorization` header of your own.
    pub fn oauth(self, oauth: OAuth) -> Self {
        self.provider(Arc::new(oauth))
    }

    /// Begins a login: finds the server's issuer, registers there if need be, and listens on
    /// loopback for the browser's return. Each of its requests may take 30 s. It needs
    /// [`oauth`](Self::oauth).
    pub fn login(&self) -> Result<Login, Fault> {
        let site = self.site()?;
        let has_oauth = self.given_provider().is_some_and(|it| it.is::<OAuth>());
        if !has_oauth || site.headers.contains_key("authorization") {
            let why = "no call would use a login: OAuth is off for this server, or it has an \
                Authorization header or a helper";
            return Err(Fault::new(ErrorKind::InvalidInput, why));
        }
        Login::begin(site, self.given_oauth())
    }

    /// What is stored for this server, the newest first. This sends nothing.
    pub fn logins(&self) -> Result<Vec<StoredLogin>, Fault> {
        self.given_oauth().logins_under(&record::key(&self.site()?.home))
    }

    /// Forgets this server's logins, and asks their issuers to revoke them. Returns how many there were.
    pub fn logout(&self) -> Result<usize, Fault> {
        let site = self.site()?;
        self.given_oauth().logout_under(&record::key(&site.home), &site.dialer)
    }

    fn given_oauth(&self) -> OAuth {
        self.given_provider().and_then(<dyn Any>::downcast_ref).cloned().unwrap_or_default()
    }
}

fn refused(why: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::Unauthorized, why)
}

/// 256 bits from the system, as text that needs no escapes.
fn random_word() -> Result<String, Fault> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| refused(format!("no random bytes: {error}")))?;
    Ok(base64url(bytes))
}

fn base64url(bytes: impl AsRef<[u8]>) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_URL_SAFE_NO_PAD, bytes)
}

fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
