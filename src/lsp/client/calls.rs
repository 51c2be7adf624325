//! What a program does with a client: it keeps buffers and settings, and sends typed messages.

use std::path::Path;
use std::sync::Arc;

use gen_lsp_types as types;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::protocol::Lsp;
use super::text::Text;
use super::uri;
use crate::lsp::{caused, decode, invalid, refused};
use crate::protocol::{Fault, Protocol};
use crate::{CallOptions, Client, Error, ErrorKind, Event, Request, State};

/// More than what a notification puts around a buffer or the settings.
const ENVELOPE_SIZE: usize = 256;

impl Client<Lsp> {
    /// Opens a buffer in this server and in every later one, and returns the buffer's version.
    ///
    /// `language` is LSP's id for it, such as `python`. The text need not be on disk, and a byte
    /// order mark is no part of it. The buffer counts as open even if this fails, so the failure is
    /// never `NotSent`.
    pub fn open_document(
        &self,
        uri: &types::Uri,
        language: &str,
        text: &str,
    ) -> Result<i32, Error> {
        self.put("textDocument/didOpen", uri, Some(language), text)
    }

    /// Replaces the text of an open buffer, in the manner of [`open_document`](Self::open_document).
    pub fn change_document(&self, uri: &types::Uri, text: &str) -> Result<i32, Error> {
        self.put("textDocument/didChange", uri, None, text)
    }

    /// Closes a buffer, if it is open. This starts no server.
    pub fn close_document(&self, uri: &types::Uri) -> Result<(), Error> {
        self.protocol().documents.close_uri(uri.to_string());
        self.sync_unless_idle("textDocument/didClose")
    }

    /// Replaces the settings of this server and of every later one. They also answer the server's
    /// `workspace/configuration`. This starts no server.
    pub fn configure(&self, settings: Value) -> Result<(), Error> {
        let operation = "workspace/didChangeConfiguration";
        self.check_size(operation, &settings)?;
        self.protocol().configure(settings);
        self.sync_unless_idle(operation)
    }

    /// Sends a request. One of LSP's reads is replayed if the server is lost.
    pub fn send<R: types::Request>(&self, params: R::Params) -> Result<R::Result, Error> {
        self.send_with::<R>(params, &CallOptions::new())
    }

    /// Like [`send`](Self::send), with options. None of them replays `workspace/executeCommand`.
    pub fn send_with<R: types::Request>(
        &self,
        params: R::Params,
        options: &CallOptions,
    ) -> Result<R::Result, Error> {
        let method = R::METHOD.as_str();
        let mut request = Request::new(method).params(params);
        self.run(method, options, |attempt| {
            decode(method, &self.protocol().exchange(attempt, &mut request)?)
        })
    }

    /// Sends a notification. Success means that it was written, not that it was read.
    pub fn send_notification<N: types::Notification>(
        &self,
        params: N::Params,
    ) -> Result<(), Error> {
        self.notify(Request::new(N::METHOD.as_str()).params(params))
    }

    /// What the running server answered to `initialize`, with its capabilities. This starts a
    /// server if need be.
    pub fn initialize_result(&self) -> Result<Value, Error> {
        self.run("initialize", &CallOptions::new(), |attempt| {
            let server = self.protocol().server(attempt.epoch())?;
            Ok(server.initialize_result.get().cloned().unwrap_or_default())
        })
    }

    fn put(
        &self,
        operation: &str,
        uri: &types::Uri,
        language: Option<&str>,
        text: &str,
    ) -> Result<i32, Error> {
        self.check_size(operation, &json!([uri, language, text]))?;
        let text = Arc::new(Text::new(text));
        let version = self.protocol().documents.put_uri(uri.to_string(), language, text);
        let version = version.ok_or_else(|| {
            self.refuse(operation, &CallOptions::new(), invalid(format!("{uri} is not open")))
        })?;
        self.sync(operation).map(|()| version)
    }

    /// Every later handshake would fail on a change that cannot be sent.
    fn check_size(&self, operation: &str, change: &Value) -> Result<(), Error> {
        let limit = self.max_message_size();
        if change.to_string().len() + ENVELOPE_SIZE <= limit {
            return Ok(());
        }
        let fault = Fault::new(ErrorKind::TooLarge, format!("it does not fit in {limit} bytes"));
        Err(self.refuse(operation, &CallOptions::new(), fault))
    }

    /// A start that begins after this look at the state replays the change anyway.
    fn sync_unless_idle(&self, operation: &str) -> Result<(), Error> {
        if self.state() == State::Idle { Ok(()) } else { self.sync(operation) }
    }

    fn sync(&self, operation: &str) -> Result<(), Error> {
        // The change is recorded, so a later server gets it even if this call reaches none.
        let mut options = CallOptions::new();
        options.follows_effect = true;
        self.run(operation, &options, |attempt| self.protocol().sync(attempt))
    }
}

/// The `file:` URI of a path. A relative one starts at the current directory.
pub fn file_uri(path: impl AsRef<Path>) -> Result<types::Uri, Error> {
    let path = path.as_ref();
    let absolute = std::path::absolute(path).map_err(|error| caused(path.display(), error));
    let document = absolute.and_then(|path| uri::document(&path));
    document.map(|it| it.uri).map_err(|fault| refused("file_uri", fault))
}

/// The parameters of an event, if it is this notification from a server.
///
/// ```no_run
/// use steadfast::lsp::{self, types::PublishDiagnosticsNotification};
///
/// let client = lsp::Client::builder(steadfast::Process::new("clangd")).build();
/// let events = client.events();
/// client.open_document(&lsp::file_uri("main.c")?, "c", "int main() { return x; }")?;
/// let found = events.iter().find_map(|it| lsp::notification::<PublishDiagnosticsNotification>(&it));
/// println!("{:?}", found.transpose()?.map(|it| it.diagnostics));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn notification<N: types::Notification>(
    event: &Event,
) -> Option<serde_json::Result<N::Params>> {
    let Event::Notification { method, params } = event else { return None };
    let json = params.as_deref().map_or("null", RawValue::get);
    (method == N::METHOD.as_str()).then(|| serde_json::from_str(json))
}
