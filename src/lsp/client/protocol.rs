//! LSP as a [`Protocol`], for one kind of server in one root.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::documents::Documents;
use super::server::RunningServer;
use super::uri;
use crate::Request;
use crate::protocol::{
    Attempt, Fault, Framing, Greeting, Incoming, Mirror, Peer, Protocol, RequestId,
};

pub(crate) struct Lsp {
    pub(crate) setup: Setup,
    pub(crate) documents: Documents,
    settings: Mutex<Value>,
    settings_mirror: Mirror<(), Value>,
    latest: Mutex<Option<Arc<RunningServer>>>,
}

/// What every start of the server needs.
pub(crate) struct Setup {
    pub(crate) name: String,
    pub(crate) root: PathBuf,
    pub(crate) initialization_options: Map<String, Value>,
    /// Runs before a new server is told anything, and may change the documents that it will get.
    pub(crate) before_start: Box<StartHook>,
}

type StartHook = dyn Fn(&mut Attempt<'_>, &Documents) -> Result<(), Fault> + Send + Sync;

impl Lsp {
    pub(crate) fn new(setup: Setup) -> Self {
        let (documents, settings, settings_mirror, latest) = Default::default();
        Self { setup, documents, settings, settings_mirror, latest }
    }

    /// The record is made on first use, since a server can speak before its handshake begins.
    pub(crate) fn server(&self, epoch: u64) -> Result<Arc<RunningServer>, Fault> {
        let mut latest = self.latest.lock();
        if latest.as_ref().is_none_or(|server| server.epoch < epoch) {
            *latest = Some(Arc::new(RunningServer { epoch, ..RunningServer::default() }));
        }
        let current = latest.clone().filter(|server| server.epoch == epoch);
        current.ok_or_else(|| Fault::lost("the server was replaced"))
    }

    pub(crate) fn configure(&self, settings: Map<String, Value>) {
        let mut current = self.settings.lock();
        let wanted = (!settings.is_empty()).then_some(Value::Object(settings));
        *current = wanted.clone().unwrap_or_default();
        self.settings_mirror.set((), wanted);
    }

    /// A section of the settings, such as `python.analysis`.
    pub(crate) fn setting(&self, section: &str) -> Value {
        let all = self.settings.lock();
        let parts = section.split('.').filter(|part| !part.is_empty());
        parts.fold(&*all, |table, part| &table[part]).clone()
    }

    /// Returns whether the server had to be told anything.
    pub(crate) fn sync_settings(&self, attempt: &mut Attempt<'_>) -> Result<bool, Fault> {
        let mut changed = false;
        self.settings_mirror.sync(attempt, |attempt, (), _, wanted| {
            changed = true;
            let notice = Request::new("workspace/didChangeConfiguration");
            attempt.notify(&notice.param("settings", wanted.unwrap_or(&json!({}))))
        })?;
        Ok(changed)
    }

    pub(crate) fn sync_documents(
        &self,
        attempt: &mut Attempt<'_>,
        server: &RunningServer,
    ) -> Result<(), Fault> {
        if !server.takes_documents() {
            return Ok(());
        }
        // A save makes rust-analyzer run cargo, which only diagnostics need.
        let saves = server.capability("/textDocumentSync/save").is_some();
        let saves = saves && !server.is_rust_analyzer();
        self.documents.mirror.sync(attempt, |attempt, path, held, wanted| {
            let uri = uri::from_path(path);
            let notice = |method, document| Request::new(method).param("textDocument", document);
            let close = notice("textDocument/didClose", json!({ "uri": uri }));
            let Some(wanted) = wanted else { return attempt.notify(&close) };
            let (version, text) = (wanted.version, wanted.text.body());
            if held.is_some() && server.takes_changes() {
                // The whole text, since servers disagree on where some lines end.
                let change =
                    notice("textDocument/didChange", json!({ "uri": uri, "version": version }));
                attempt.notify(&change.param("contentChanges", json!([{ "text": text }])))?;
            } else {
                if held.is_some() {
                    attempt.notify(&close)?;
                }
                let id = &wanted.language;
                let item =
                    json!({ "uri": uri, "languageId": id, "version": version, "text": text });
                attempt.notify(&notice("textDocument/didOpen", item))?;
            }
            if held.is_none() || !saves {
                return Ok(());
            }
            let save = notice("textDocument/didSave", json!({ "uri": uri }));
            match server.capability("/textDocumentSync/save/includeText") {
                Some(_) => attempt.notify(&save.param("text", text)),
                None => attempt.notify(&save),
            }
        })
    }
}

impl Protocol for Lsp {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        self.initialize(attempt).map(|()| Greeting::Ready)
    }

    /// LSP has no ping, but demands an error for an unknown `$/` request.
    fn probe(&self) -> Request {
        Request::new("$/steadfast/ping").params(json!({}))
    }

    fn framing(&self) -> Framing {
        Framing::ContentLength
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        let Ok(server) = self.server(peer.epoch()) else { return };
        match message {
            Incoming::Request { id, method, params } => {
                peer.respond(id, self.handle_request(&server, method, params))
            }
            Incoming::Notification { method, params } => {
                self.handle_notification(&server, method, params)
            }
            // The other kinds concern streams and lost messages, and LSP over a pipe has neither.
            _ => {}
        }
    }

    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        Some(Request::new("$/cancelRequest").param("id", id))
    }

    fn goodbye(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        match attempt.request(&Request::new("shutdown")) {
            // An error is an answer too, and the server now waits for `exit`.
            Err(fault) if fault.rpc().is_none() => Err(fault),
            _ => attempt.notify(&Request::new("exit")),
        }
    }
}
