//! What the user can say about a server's OAuth.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FileStore, Store, refused};
use crate::error::Fault;

/// How to get a token for a server. The default suits one that follows the MCP specification.
///
/// ```
/// use steadfast::oauth::OAuth;
///
/// let google = OAuth::new()
///     .client_id("1234.apps.googleusercontent.com")
///     .client_secret("hunter2")
///     .issuer("https://accounts.google.com")
///     .parameter("access_type", "offline");
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct OAuth {
    pub(crate) settings: Settings,
    store: Option<Arc<dyn Store>>,
}

/// It holds secrets, so it is not `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    pub(crate) private_key: Option<String>,
    pub(crate) client_metadata_url: Option<String>,
    pub(crate) client_credentials: bool,
    pub(crate) scopes: Option<Vec<String>>,
    pub(crate) issuer: Option<String>,
    pub(crate) metadata_url: Option<String>,
    /// The authorization and the token endpoint of an issuer that has no metadata.
    pub(crate) endpoints: Option<(String, String)>,
    /// An empty one is not sent.
    pub(crate) resource: Option<String>,
    pub(crate) redirect_url: Option<String>,
    pub(crate) parameters: Vec<(String, String)>,
    /// The default store's folder, as another process has found it.
    pub(crate) folder: Option<PathBuf>,
}

impl OAuth {
    /// Discovers everything, registers by itself, and shares the command's [`FileStore`], which is
    /// `oauth` in the state directory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses a client that you have registered with the issuer.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.settings.client_id = Some(id.into());
        self
    }

    /// That client's secret.
    pub fn client_secret(mut self, secret: impl Into<String>) -> Self {
        self.settings.client_secret = Some(secret.into());
        self
    }

    /// In place of a secret, signs a JWT with this PEM key: P-256 for ES256, or RSA for RS256. It
    /// needs the feature `tls`.
    pub fn private_key(mut self, pem: impl Into<String>) -> Self {
        self.settings.private_key = Some(pem.into());
        self
    }

    /// Gets tokens as the client itself, with no user and no login.
    pub fn client_credentials(mut self) -> Self {
        self.settings.client_credentials = true;
        self
    }

    /// The `https` URL of your client's metadata document, which is its id for issuers that take one.
    pub fn client_metadata_url(mut self, url: impl Into<String>) -> Self {
        self.settings.client_metadata_url = Some(url.into());
        self
    }

    /// Asks for these scopes in place of those that the server names. A step-up still adds to them.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.scopes = Some(scopes.into_iter().map(Into::into).collect());
        self
    }

    /// The `issuer` that the metadata must have, where that is not the URL which the server names.
    /// Such an issuer also need not declare PKCE, which is used all the same.
    pub fn issuer(mut self, issuer: impl Into<String>) -> Self {
        self.settings.issuer = Some(issuer.into());
        self
    }

    /// Reads the issuer's metadata from this URL, and does not ask the server for its issuer.
    pub fn metadata_url(mut self, url: impl Into<String>) -> Self {
        self.settings.metadata_url = Some(url.into());
        self
    }

    /// Sends this as `resource` in place of the server's own, and none if it is empty.
    pub fn resource(mut self, resource: impl Into<String>) -> Self {
        self.settings.resource = Some(resource.into());
        self
    }

    /// Where the browser returns to, such as `http://localhost:8080/callback`. It must be on
    /// loopback. By default it is `/callback` on a free port of `127.0.0.1`, as port 0 asks too.
    pub fn redirect_url(mut self, url: impl Into<String>) -> Self {
        self.settings.redirect_url = Some(url.into());
        self
    }

    /// Adds a parameter to the request for authorization, or for client credentials.
    pub fn parameter(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.parameters.push((name.into(), value.into()));
        self
    }

    /// Keeps logins in a store of your own. The server is then not shared through the daemon.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    pub(super) fn has_own_store(&self) -> bool {
        self.store.is_some()
    }

    pub(super) fn find_store(&self) -> Result<Arc<dyn Store>, Fault> {
        let default = || Some(Arc::new(FileStore::new(self.folder()?)) as _);
        let none = || refused("there is no folder for logins: set HOME or STEADFAST_DIR");
        self.store.clone().or_else(default).ok_or_else(none)
    }

    fn folder(&self) -> Option<PathBuf> {
        self.settings.folder.clone().or_else(FileStore::default_folder)
    }

    /// What means the same in another process.
    #[allow(dead_code, reason = "only some builds hand a transport to another process")]
    pub(crate) fn portable(&self) -> Option<Settings> {
        self.store.is_none().then(|| Settings { folder: self.folder(), ..self.settings.clone() })
    }
}

impl Settings {
    #[allow(dead_code, reason = "only some builds have settings apart from an `OAuth`")]
    pub(crate) fn into_oauth(self) -> OAuth {
        OAuth { settings: self, store: None }
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("client_id", &self.settings.client_id).finish_non_exhaustive()
    }
}
