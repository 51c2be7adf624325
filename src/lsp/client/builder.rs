//! What a client tells each new server, and how it answers the server's requests.

use std::path::PathBuf;
use std::sync::Arc;

use gen_lsp_types as types;
use serde_json::{Value, json};

use super::protocol::{Lsp, overlay};
use crate::{Builder, RpcError};

impl Builder<Lsp> {
    /// The workspace's folder. By default there is none, and the server knows only open documents.
    pub fn root(mut self, directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        self.protocol.setup.root = Some(std::path::absolute(&directory).unwrap_or(directory));
        self
    }

    /// The server's own options, which are sent with `initialize`.
    pub fn initialization_options(mut self, options: Value) -> Self {
        self.protocol.setup.initialization_options = options;
        self
    }

    /// Declares more of LSP's client capabilities. Objects are merged into those that are declared
    /// already, and other values replace theirs. Documents cannot be registered for dynamically.
    pub fn capabilities(mut self, capabilities: Value) -> Self {
        overlay(&mut self.protocol.setup.capabilities, capabilities);
        self
    }

    /// The settings to begin with. See [`Client::configure`](crate::Client::configure).
    pub fn settings(self, settings: Value) -> Self {
        self.protocol.configure(settings);
        self
    }

    /// Answers one kind of the server's requests, in place of the client's own answer.
    ///
    /// The handler runs on a thread of its own. It may block, and may call the client through a
    /// [`WeakClient`](crate::WeakClient).
    ///
    /// ```
    /// use steadfast::lsp::{self, types};
    ///
    /// let client = lsp::Client::builder(steadfast::Process::new("gopls"))
    ///     .on_request::<types::ShowMessageRequest>(|question| {
    ///         Ok(question.actions.into_iter().flatten().next())
    ///     })
    ///     .build();
    /// ```
    pub fn on_request<R: types::Request>(
        self,
        handler: impl Fn(R::Params) -> Result<R::Result, RpcError> + Send + Sync + 'static,
    ) -> Self {
        let failed = |code, error: serde_json::Error| RpcError::new(code, error.to_string());
        self.on_raw_request(R::METHOD.as_str(), move |params| {
            let params = serde_json::from_value(params);
            let result = handler(params.map_err(|it| failed(RpcError::INVALID_PARAMS, it))?)?;
            serde_json::to_value(result).map_err(|it| failed(RpcError::INTERNAL_ERROR, it))
        })
    }

    /// Like [`on_request`](Self::on_request), for any method and its JSON.
    pub fn on_raw_request(
        mut self,
        method: impl Into<String>,
        handler: impl Fn(Value) -> Result<Value, RpcError> + Send + Sync + 'static,
    ) -> Self {
        let (method, setup) = (method.into(), &mut self.protocol.setup);
        // A server sends these only to a client that declares them.
        let declared = match method.as_str() {
            "workspace/applyEdit" => json!({ "workspace": { "applyEdit": true } }),
            "window/showDocument" => {
                json!({ "window": { "showDocument": { "support": true } } })
            }
            _ => json!({}),
        };
        overlay(&mut setup.capabilities, declared);
        setup.handlers.insert(method, Arc::new(handler));
        self
    }
}
