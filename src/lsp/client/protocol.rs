//! LSP as a [`Protocol`], for one kind of server in one root.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::documents::Documents;
use super::methods;
use super::server::RunningServer;
use crate::protocol::{
    Attempt, Fault, Framing, Greeting, Incoming, Mirror, Peer, Protocol, RequestId,
};
use crate::wire::json::value;
use crate::{Request, RpcError};

/// The Language Server Protocol. Programs use it as [`lsp::Client`](crate::lsp::Client).
#[derive(Default)]
pub struct Lsp {
    pub(super) setup: Setup,
    pub(crate) documents: Documents,
    settings: Mutex<Value>,
    settings_mirror: Mirror<(), Value>,
    latest: Mutex<Option<Arc<RunningServer>>>,
}

/// What every start of the server needs.
pub(super) struct Setup {
    pub(super) root: Option<PathBuf>,
    pub(super) initialization_options: Value,
    /// Beyond those that every client has.
    pub(super) capabilities: Value,
    pub(super) handlers: BTreeMap<String, Arc<Handler>>,
    pub(super) tools: Option<ForTools>,
}

/// Marks a pool's client. Its documents are saved files, and it keeps what its servers report.
pub(super) struct ForTools {
    pub(super) name: String,
    /// Runs before a new server is told anything, and may change the documents that it will get.
    pub(super) before_start: Box<StartHook>,
}

type Handler = dyn Fn(Value) -> Result<Value, RpcError> + Send + Sync;
type StartHook = dyn Fn(&mut Attempt<'_>, &Documents) -> Result<(), Fault> + Send + Sync;

impl Default for Setup {
    fn default() -> Self {
        let (root, initialization_options, handlers, tools) = Default::default();
        Self { root, initialization_options, capabilities: json!({}), handlers, tools }
    }
}

impl Lsp {
    pub(crate) fn for_tools(name: String, before_start: Box<StartHook>) -> Self {
        let setup = Setup { tools: Some(ForTools { name, before_start }), ..Setup::default() };
        Self { setup, ..Self::default() }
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

    pub(crate) fn configure(&self, settings: Value) {
        let mut current = self.settings.lock();
        let wanted = Some(settings).filter(|it| !it.is_null() && *it != json!({}));
        *current = wanted.clone().unwrap_or_default();
        self.settings_mirror.set((), wanted);
    }

    /// A section of the settings, such as `python.analysis`.
    pub(crate) fn setting(&self, section: &str) -> Value {
        let all = self.settings.lock();
        let parts = section.split('.').filter(|part| !part.is_empty());
        parts.fold(&*all, |table, part| &table[part]).clone()
    }

    /// Tells the server of every recorded change that it does not have yet.
    pub(super) fn sync(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        self.sync_settings(attempt)?;
        self.sync_documents(attempt, &*self.server(attempt.epoch())?)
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
        let saves = saves && self.setup.tools.is_some() && !server.is_rust_analyzer();
        self.documents.mirror.sync(attempt, |attempt, uri, held, wanted| {
            let notice = |method, document| Request::new(method).param("textDocument", document);
            let close = notice("textDocument/didClose", json!({ "uri": uri }));
            let Some(wanted) = wanted else { return attempt.notify(&close) };
            let (version, text) = (wanted.version, wanted.text.body());
            if held.is_some_and(|it| it.language == wanted.language) && server.takes_changes() {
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

    fn exchange(
        &self,
        attempt: &mut Attempt<'_>,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        methods::permit(request.method())?;
        // An earlier change may have run out of time, and the answer must not be about older text.
        self.sync(attempt)?;
        attempt.expect_outcome(|_| Ok(()));
        if request.method() == methods::EXECUTE_COMMAND {
            return attempt.request_once(request);
        }
        request.set_idempotent(request.is_idempotent() || methods::is_read(request));
        attempt.request(request)
    }

    fn notify(&self, attempt: &mut Attempt<'_>, notification: &mut Request) -> Result<(), Fault> {
        methods::permit(notification.method())?;
        self.sync(attempt)?;
        attempt.notify(notification)
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        let Ok(server) = self.server(peer.epoch()) else { return };
        match message {
            Incoming::Request { id, method, params } => match self.setup.handlers.get(method) {
                Some(handler) => {
                    let (handler, params) =
                        (handler.clone(), params.map(value).unwrap_or_default());
                    peer.respond_later(id, move || handler(params))
                }
                None => peer.respond(id, self.handle_request(&server, method, params)),
            },
            // Other programs get these as events.
            Incoming::Notification { method, params } if self.setup.tools.is_some() => {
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

/// Leaves out the settings and the options, which may hold secrets.
impl fmt::Debug for Lsp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lsp").field("root", &self.setup.root).finish_non_exhaustive()
    }
}

/// Objects merge member by member. Everything else is replaced.
pub(crate) fn overlay(base: &mut Value, changes: Value) {
    match (base, changes) {
        (Value::Object(base), Value::Object(changes)) => {
            for (key, change) in changes {
                overlay(base.entry(key).or_insert(Value::Null), change);
            }
        }
        (base, change) => *base = change,
    }
}
