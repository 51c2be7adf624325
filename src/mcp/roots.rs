//! The directories that a server is told to work in.

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::handlers::{Context, handler};
use super::{Builder, Client, Era};
use crate::client::CallOptions;
use crate::error::{Error, RpcError};
use crate::lifecycle::State;

/// A directory or a file that a server may work on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[must_use]
pub struct Root {
    uri: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl Root {
    /// MCP demands a `file://` URI with no `..` in its path. Any other fails the server's request.
    pub fn new(uri: impl Into<String>) -> Self {
        Self { uri: uri.into(), name: None }
    }

    /// Gives it a name for people.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    fn check(&self) -> Result<(), RpcError> {
        let plain = self
            .uri
            .to_ascii_lowercase()
            .replace("%2e", ".")
            .replace("%2f", "/")
            .replace("%5c", "/");
        if plain.starts_with("file://") && !plain.split(['/', '\\']).any(|part| part == "..") {
            return Ok(());
        }
        let flaw = format!("the root {:?} must be a file:// URI with no `..` in it", self.uri);
        Err(RpcError::new(RpcError::INTERNAL_ERROR, flaw))
    }
}

impl Builder {
    /// Lets the server ask for its roots. [`Context`] says how handlers run.
    ///
    /// ```
    /// use steadfast::mcp::{Client, Root};
    /// use steadfast::Process;
    ///
    /// let client = Client::builder(Process::new("mcp-server-filesystem"))
    ///     .on_roots(|_context| Ok(vec![Root::new("file:///srv/notes").name("Notes")]))
    ///     .build();
    /// ```
    pub fn on_roots(
        mut self,
        answer: impl Fn(&Context) -> Result<Vec<Root>, RpcError> + Send + Sync + 'static,
    ) -> Self {
        self.protocol.handlers.roots = handler(move |_: &IgnoredAny, context| {
            let roots = answer(context)?;
            roots.iter().try_for_each(Root::check)?;
            Ok(json!({ "roots": roots }))
        });
        self
    }
}

impl Client {
    /// Tells a legacy server to ask for its roots again. A modern server asks in each call that
    /// needs them, and one that has yet to start will ask anyway, so neither is told.
    pub fn roots_changed(&self) -> Result<(), Error> {
        self.roots_changed_with(&CallOptions::new())
    }

    /// Like [`roots_changed`](Self::roots_changed), with options.
    pub fn roots_changed_with(&self, options: &CallOptions) -> Result<(), Error> {
        const METHOD: &str = "notifications/roots/list_changed";
        let mcp = self.protocol();
        if mcp.handlers.roots.is_none() || self.state() == State::Idle {
            return Ok(());
        }
        self.run(METHOD, options, |attempt| {
            let server = mcp.server()?;
            match server.info.era {
                Era::Legacy => {
                    attempt.notify(&server.metadata.notification(METHOD).idempotent(true))
                }
                Era::Modern => Ok(()),
            }
        })
    }
}
